"""Real HDF5 files give h5py's pixels, or the true reason why they cannot."""

import h5py
import numpy as np
import pytest

from source_support import DATA, DETECTOR, probe, refusal

# The dataset that must be found, and whether it must be on the fast path.
READABLE = {
    "h5-areadetector-adcore/test2_branch_fix1_014.h5": (DATA, True),
    "h5-areadetector-adcore/test2_master_012.h5": (DATA, True),
    "h5-arina-master-data/test_00_data_000001.h5": (DATA, True),
    "h5-arina-master-data/test_00_master.h5": ("/entry/data/data_000001", True),
    "h5-eiger-ansto/ANSTOtest_303_data_000001.h5": (DATA, True),
    "h5-eiger-biocat/vac_007_data_000001.h5": (DATA, True),
    "h5-hdf5plugin/bitshuffle.h5": (DATA, True),
    "h5-hdf5plugin/blosc.h5": ("/dset", False),
    "h5-pilatus1m-esrf/Pilatus1M.hdf5": ("/data", True),
    "h5-usaxs-aps/LaB6_Normal_0042.hdf": (DATA, False),
    "h5-usaxs-aps/LaB6_tilt5comb_0047.hdf": (DATA, False),
    "h5-usaxs-aps/SAXS.hdf": (DATA, False),
    "lambda-desy/testasapo1_1009_00002_m2_part00001.nxs": (DETECTOR + "/data", False),
}
UNREADABLE = {
    "detector-h5/dioptas__detector.h5": "holds no frames",
    "detector-h5/xrdpy__eiger_stitch_1-2.h5": "holds no frames",
    "detector-h5/xrdpy__eiger_stitch_1-2_older.h5": "holds no frames",
    "h5-bitshuffle-regression/regression_0.1.3.h5": "holds no frames",
    "h5-bitshuffle-regression/regression_0.4.0.h5": "holds no frames",
    "h5-bliss-esrf/ma4500_demoh5.h5": "::/demoh5_dataset_2.1/measurement/marana  5 x 2048 x 2048",
    "h5-bliss-esrf/ma4500_demoh5.h5::/demoh5_dataset_1.1": "scan0001/marana_0000.h5: the file",
    "h5-bliss-esrf/demoh5_dataset/demoh5_dataset.h5::/2.1": "scan0002/marana_0000.h5: the file",
    "h5-eiger-ansto/example_1_master.h5": "example_1_data_000001.h5: the file does not exist",
    "h5-nxmx-vds-hyperion/ins_8_5.nxs": "ins_8_5_000001.h5: the file does not exist",
    "h5-nxmx-vds-nexgen/xrc_209_master.h5": "xrc_209_000001.h5: the file does not exist",
}


def read(path, dataset):
    with h5py.File(path) as file:
        return file[dataset][()]


@pytest.mark.parametrize("name", READABLE)
def test_pixels(corpus, name):
    dataset, fast = READABLE[name]
    frames = read(corpus / name, dataset)
    found = probe(corpus / name).expect(frames.reshape(-1, *frames.shape[-2:]))
    assert found.frames[0].pixels.dtype == frames.dtype
    assert ("off the fast path" not in found.notices) == fast
    assert {place for _, place in found.routes} == {"file" if fast else "memory"}


@pytest.mark.parametrize("name", UNREADABLE)
def test_causes(corpus, name):
    assert UNREADABLE[name] in refusal(corpus / name)


def test_lambda_modules(corpus):
    expected, mask = np.zeros((20, 1833, 1556), "i2"), np.ones((1833, 1556), bool)
    for path in (corpus / "lambda-desy").glob("*.nxs"):
        x, y, _ = read(path, DETECTOR + "/translation/distance").astype(int)
        place = np.s_[y : y + 516, x + 2 : x + 1556]
        numbers = read(path, DETECTOR + "/sequence_number") - 1
        expected[(numbers, *place)] = read(path, DETECTOR + "/data")
        mask[place] = read(path, DETECTOR + "/pixel_mask")[0] & 0xFFFF
    found = probe(corpus / "lambda-desy").expect(expected)
    np.testing.assert_array_equal(found.mask, mask)


def test_mask(corpus):
    path = corpus / "masks/cheetah__mask_jungfrau1M.h5"
    np.testing.assert_array_equal(probe(path, as_="mask").mask, read(path, "/data/data"))


@pytest.mark.parametrize("version", ["0.1.3", "0.4.0"])
def test_old_bitshuffle_chunks(corpus, tmp_path, version):
    """They hold rows of strings, so those of a pixel's width are rewrapped as frames of one row."""
    cases = 0
    with h5py.File(corpus / f"h5-bitshuffle-regression/regression_{version}.h5") as old:
        for group in sorted(set(old) - {"original"}):
            for name, row in old[group].items():
                if row.dtype.itemsize not in (1, 2, 4):
                    continue
                dtype, path = f"u{row.dtype.itemsize}", tmp_path / f"{cases}.h5"
                options = row.id.get_create_plist().get_filter(0)[2][3:]
                with h5py.File(path, "w") as new:
                    data = new.create_dataset(
                        "data",
                        (1, *row.shape),
                        dtype,
                        chunks=(1, *row.chunks),
                        compression=32008,
                        compression_opts=options,
                    )
                    for start in range(0, row.size, row.chunks[0]):
                        data.id.write_direct_chunk(
                            (0, start), row.id.read_direct_chunk((start,))[1]
                        )
                probe(f"{path}::/data").expect(old["original"][name][()].view(dtype)[None, None])
                cases += 1
    assert cases > 0
