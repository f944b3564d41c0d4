"""`ringsum export`. tests/test_export_readers.py gives its files to the programs that read them."""

import csv
import filecmp
import os
import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support

pytestmark = pytest.mark.filterwarnings("error::ringsum.RunWarning")

ROWS, BINS = 6, 12
FRAMES = support.random_frames(ROWS)
COUNTERS = {"temperature": 300 + 10.0 * np.arange(ROWS), "i0": np.arange(1.0, ROWS + 1)}
COUNTERS |= {"p201:t": np.linspace(0.5, 1, ROWS), "=cmd()": np.zeros(ROWS)}


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_poni("g.poni")  # of 1 angstrom
    with h5py.File(support.write_stack("scan.h5", FRAMES, "entry/measurement/eiger"), "a") as file:
        for name, values in COUNTERS.items():
            file[f"entry/measurement/{name}"] = values


def integrate(output="result.h5", compression="auto", **keywords):
    usual = {"bins": BINS, "errors": "poisson", "unit": "q_nm^-1", "radial_range": (1, 7)}
    ai = ringsum.Integrator("g.poni", device="cpu", **usual | keywords)
    return ai.integrate_files(
        "scan.h5", output=output, overwrite=bool(output), compression=compression
    )


def index(folder="."):
    with open(os.path.join(folder, "index.csv"), newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_names_relabels_and_lists():
    result = integrate()
    name = "xye/{stem}_{row:02}_{temperature:.0f}K_{p201_t}.xye"
    assert "3 files" in support.run("export", "result.h5", "--rows", "::2", "-o", name).stderr
    lines = index("xye")
    names = ["scan_00_300K_0.5.xye", "scan_02_320K_0.7.xye", "scan_04_340K_0.9.xye"]
    assert [line["file"] for line in lines] == names
    for line, row in zip(lines, (0, 2, 4), strict=True):
        angles, intensity, errors = np.loadtxt(f"xye/{line['file']}", unpack=True)
        assert_allclose(angles, 2 * np.degrees(np.arcsin(result.radial / (40 * np.pi))), 1e-9)
        assert_array_equal(
            np.float32([intensity, errors]), [result.intensity[row], result.sigma[row]]
        )
        numbers = [float(line[key]) for key in ("row", "point", "i0", "wavelength_A")]
        assert numbers == [row, row, row + 1, 1]


def test_folder_is_below_the_one_that_was_integrated():
    os.renames("scan.h5", "raw/cell/a/scan.h5")
    support.run("integrate", "raw", "--recursive", "--poni", "g.poni", "--sum", "all", "-o", "r.h5")
    ringsum.export("r.h5", "out/{folder}/{stem}.xy")
    assert [line["file"] for line in index("out")] == ["cell/a/scan.xy"]


@pytest.mark.parametrize("ending", ["xy", "xye", "fxye", "chi", "qye", "esg", "csv"])
def test_integrate_writes_the_same_text(ending):
    keywords = {"unit": "q_A^-1" if ending == "qye" else "2th_deg", "radial_range": None}
    keywords |= {"frames": slice(1), "polarization": 0.9, "azimuthal_bins": 3 * (ending == "esg")}
    (exported,) = integrate(**keywords).export(f"exported.{ending}")
    for _ in range(2):  # it knows its own files again
        direct = integrate(f"direct.{ending}", **keywords).path
    text = exported.read_text().replace("# Temperature (K) = 300\n", "")
    assert text.replace("; Temperature (K) = 300", "") == direct.read_text()


UNITS = {
    "q_A^-1": lambda q: q / 10,
    "2th_rad": lambda q: 2 * np.arcsin(q / (40 * np.pi)),
    "d_A": lambda q: 20 * np.pi / q,
    "d*2_nm^-2": lambda q: (q / (2 * np.pi)) ** 2,
    "log10(q.m)_None": lambda q: np.log10(q) + 9,
    "log(q.nm)_None": np.log,
    "log(1+q.nm)_None": np.log1p,
    "log(1+q.A)_None": lambda q: np.log1p(q / 10),
    "arcsinh(q.nm)_None": np.arcsinh,
    "arcsinh(q.A)_None": lambda q: np.arcsinh(q / 10),
}


def test_every_unit_there_and_back():
    result = integrate()
    for number, (unit, from_q) in enumerate(UNITS.items()):
        there = ringsum.read(*result.export(f"there{number}.h5", unit=unit))
        order = np.argsort(from_q(result.radial))
        assert there.unit == unit
        assert_allclose(there.radial, from_q(result.radial)[order], 1e-12)
        assert_allclose(there.axes[0].edges, np.sort(from_q(result.axes[0].edges)), 1e-12, 1e-12)
        assert_array_equal(there.intensity, result.intensity[:, order])
        back = ringsum.read(*there.export(f"back{number}.h5", unit="q_nm^-1"))
        assert_allclose(back.radial, result.radial, 1e-12)
        assert_array_equal(back.sigma, result.sigma)


def test_sectors_keep_their_labels():
    result = integrate(sector=[(-10, 10), (80, 100)])
    own, exported = result.axes[0], ringsum.read(*result.export("e.h5")).axes[0]
    assert (exported.kind, exported.unit) == ("sector", own.unit)
    assert_array_equal(exported.sectors, [(-10, 10), (80, 100)])


def test_a_cake_gives_a_file_for_each_sector_or_one_for_maud():
    result = integrate(
        azimuthal_bins=4,
        azimuth_range=(-180, 180),
        with_1d=True,
        frames=slice(1),
        compression="bitshuffle-lz4",
    )
    files = result.export("{chi:+04.0f}.dat")
    assert [file.name for file in files] == ["-135.dat", "-045.dat", "+045.dat", "+135.dat"]
    assert_array_equal([np.loadtxt(file, "f4")[:, 1] for file in files], result.intensity[0])
    assert all(os.path.exists(line["file"]) and line["file"][0] == "." for line in index())
    (pattern,) = result.export("whole.dat", reduction="azint1d")
    assert_array_equal(np.loadtxt(pattern, "f4")[:, 1], result.intensity_1d[0])

    blocks = result.export("cake.esg")[0].read_text().split("_pd_block_id ")[1:]
    for block, chi, sector in zip(blocks, result.azimuthal, result.intensity[0], strict=True):
        assert f"_pd_meas_angle_eta {chi:.4f}\n" in block
        points = np.loadtxt(block.splitlines()[1:], "f4", comments=["loop_", "_"])
        assert_array_equal(points[:, 1], sector[np.isfinite(sector)])


@pytest.mark.parametrize(
    "monitor, scale, factors",
    [
        (None, 0.5, [0.5 * 4 / 3, 0.5 * 2 / 3]),
        ("i0", 0.5, [0.5, 0.5]),
        ("i0", "p201:t", [0.65, 0.95]),
    ],
)
def test_a_background_is_scaled_and_its_errors_add(monitor, scale, factors):
    sample = integrate(sum=4, monitor=monitor)
    buffer = integrate("buffer.h5", sum=3, frames=slice(3), monitor=monitor)
    (file,) = sample.export("less.h5", background=buffer, background_scale=scale)
    less, factors = ringsum.read(file), np.reshape(factors, (2, 1))
    assert_allclose(less.intensity, sample.intensity - factors * buffer.intensity, 1e-6)
    assert_allclose(less.sigma, np.hypot(sample.sigma, factors * buffer.sigma), 1e-6)
    with h5py.File(file) as stored:
        assert_array_equal(stored["entry/background/I"], buffer.intensity)
        assert_array_equal(stored["entry/background/I_errors"], buffer.sigma)
        assert_allclose(stored["entry/background/scale"], factors.ravel())


def test_a_background_of_another_normalization_is_pointed_out():
    sample, buffer = integrate(), integrate("buffer.h5", sum=ROWS, normalization=4)
    said = support.run("export", "result.h5", "--background", "buffer.h5", "-o", "less.h5").stderr
    assert "--normalization 1, but its background by 4" in said
    wanted = sample.intensity - buffer.intensity / ROWS
    assert_allclose(ringsum.read("less.h5").intensity, wanted, 1e-5)


def test_an_empty_bin_of_the_background_is_not_taken_for_its_placeholder():
    mask = np.hypot(*(np.indices(FRAMES.shape[1:]) - np.reshape([20, 36], (2, 1, 1)))) < 12
    empty = np.isnan(integrate("buffer.h5", sum=ROWS, mask=mask).intensity[0])
    integrate("buffer.h5", sum=ROWS, mask=mask, empty=0)
    less = ringsum.read(*integrate().export("less.h5", background="buffer.h5"))
    assert empty.any()
    assert_array_equal(np.isnan(less.intensity[0]), empty)


@pytest.mark.parametrize(
    "keywords, words",
    [
        ({"sum": 1}, "6 rows"),
        ({"radial_range": (1, 6)}, "bins differ"),
        ({"monitor": "i0"}, "only one of them was integrated with `monitor`"),
        ({"solid_angle": False}, "only one of them"),
        ({"errors": None}, "no errors"),
    ],
)
def test_a_background_that_does_not_fit_is_refused(keywords, words):
    integrate("buffer.h5", **{"sum": ROWS} | keywords)
    with pytest.raises(ringsum.InputError, match=words):
        integrate().export("out/p.dat", background="buffer.h5")
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    "made, output, keywords, words",
    [
        ({}, "{scan}.xy", {}, "row 0 of .* and row 1 of .* would both go to"),
        ({}, "{pressure}.xy", {}, "the fields are .*{temperature}"),
        ({}, "p.fxye", {"unit": "q_A^-1"}, "2th_deg only"),
        ({}, "p.xy", {"rows": slice(9, 10)}, "none of the 6 rows"),
        ({}, "p.xy", {"absolute": True}, "needs `format` nxcansas"),
        ({}, "p.xy", {"background_scale": 2}, "needs `background`"),
        ({}, "p.xy", {"reduction": "peak"}, "no reduction named"),
        ({}, "result.h5", {"overwrite": True}, "also an input"),
        ({}, "scan.h5", {"overwrite": True}, "no record beside it"),
        ({"errors": None}, "p.xye", {}, "column of errors"),
        ({"azimuthal_bins": 2}, "{row}.xy", {}, "{chi}"),
        ({"unit": "r_mm"}, "p.dat", {"unit": "q_A^-1"}, "cannot be relabelled"),
        ({"unit": "r_mm"}, "p.h5", {"format": "nxcansas"}, "NXcanSAS holds q"),
    ],
)
def test_refusals_write_nothing(made, output, keywords, words):
    result = integrate(**made)
    before = sorted(os.listdir())
    with pytest.raises(ringsum.InputError, match=words):
        result.export(output, **keywords)
    assert sorted(os.listdir()) == before


def test_flagged_rows_are_named_and_get_no_file():
    with pytest.warns(ringsum.FrameWarning):
        integrate(monitor=[1, 1, 0, 1, 1, 1])
    assert "row 2: flagged" in support.run("export", "result.h5", "-o", "p.xy", status=3).stderr
    assert [line["file"] for line in index()] == [f"p_000{row}.xy" for row in (0, 1, 3, 4, 5)]
    support.run("export", "result.h5", "--format", "nxcansas", "-o", "sas.h5", status=3)
    with h5py.File("sas.h5") as file:
        assert [int(entry["run"][()]) for entry in file.values()] == [0, 1, 3, 4, 5]
    assert "not a NeXus output" in support.run("export", "scan.h5", "-o", "s.xy", status=2).stderr


def test_only_its_own_unchanged_files_are_replaced_and_exports_add_up():
    result = integrate()
    files = result.export("out/a.xy")
    with pytest.raises(ringsum.InputError, match="it exists"):
        result.export("out/a.xy")
    shutil.copy("result.h5", "other.h5")
    ringsum.export(["result.h5", "other.h5"], "out/{result}_{row}.dat", rows=slice(1))
    assert len(index("out")) == ROWS + 2
    integrate(normalization=2).export("out/a.xy", overwrite=True)
    assert_array_equal(np.loadtxt(files[0], "f4")[:, 1], result.intensity[0] / 2)

    files[3].write_text("1 2\n")
    kept = files[0].read_text()
    with pytest.raises(ringsum.InputError, match="has been changed"):
        integrate().export("out/a.xy", overwrite=True)
    assert (files[0].read_text(), files[3].read_text()) == (kept, "1 2\n")

    os.remove("out/.ringsum-export.json")  # as after a kill, but for the index
    with pytest.warns(ringsum.RunWarning, match="index.csv is not as ringsum wrote it"):
        ringsum.export("other.h5", "out/{result}_{row}.dat", rows=slice(1), overwrite=True)
    assert len(index("out")) == ROWS + 2


def test_text_from_a_result_stays_text():
    integrate(frames=slice(1))
    with h5py.File("result.h5", "a") as file:
        for name, text in (("name", "../../up\n.h5::/entry"), ("title", '=A1,"b"\nc')):
            file["entry/scans"].pop(name, None)
            file[f"entry/scans/{name}"] = [text]
    (written,) = ringsum.export("result.h5", "out/{folder}/{stem}.xy")
    assert written.resolve().parent == written.cwd() / "out"
    (line,) = index("out")
    assert line["title"] == '\'=A1,"b" c'
    assert "'=cmd()" in line


def test_a_result_in_memory_or_edited_is_exported_as_it_is():
    stored, held = (integrate(name, map=(2, 3), snake=True) for name in ("result.h5", None))
    for result, folder in ((stored, "stored"), (held, "held")):
        result.export(folder + "/{row}_{temperature}.fxye")
    for name in (line["file"] for line in index("stored")):
        assert filecmp.cmp(f"stored/{name}", f"held/{name}", shallow=False)
    some = ringsum.read("result.h5", slice(1, None, 2)).export("{i0}.xy", rows=slice(1, None))
    assert [file.name for file in some] == ["4.xy", "6.xy"]
    stored.intensity[:] = 7
    assert (np.loadtxt(stored.export("edited.xy")[0])[:, 1] == 7).all()


@pytest.mark.filterwarnings("ignore::ringsum.FrameWarning")
@pytest.mark.parametrize("name", ["cakes.h5", "map.h5", "sums.h5"])
def test_outputs_of_format_1_are_exported(name, corpus):
    path = corpus.parent / "released" / "format-1" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    copy = ringsum.read(*ringsum.export(path, "copy.h5"))
    with h5py.File(path) as file:
        assert_array_equal(copy.intensity, file["entry/data/I"])


def test_integrate_names_text_files_after_their_images():
    for number, frame in enumerate(FRAMES):
        np.save(f"{'ab'[number // 3]}_{number:03}.npy", frame)
    np.save("stack.npy", FRAMES[:2])
    ai = ringsum.Integrator("g.poni", bins=BINS, unit="2th_deg", device="cpu")

    def run(inputs, *flags, status=0):
        flags = ["--poni", "g.poni", "--bins", BINS, "--device", "cpu", *flags]
        return support.run("integrate", inputs, "-o", "xy/{stem}_1d.xy", *flags, status=status)

    for inputs in ("a_*.npy", "b_*.npy", "stack.npy"):
        run(inputs)
    run("a_001.npy", "--overwrite", "--normalization", 2)
    stems = ["a_000", "a_001", "a_002", "b_003", "b_004", "b_005", "stack_0000", "stack_0001"]
    found = [np.loadtxt(f"xy/{stem}_1d.xy", "f4")[:, 1] for stem in stems]
    wanted = ai.integrate(np.concatenate([FRAMES, FRAMES[:2]])).intensity
    wanted[1] /= 2
    assert_array_equal(found, wanted)
    assert len(os.listdir("xy")) == len(stems) + 1  # the record
    assert "it exists" in run("b_*.npy", status=2).stderr
    run("b_*.npy", "--overwrite")
    os.remove("xy/b_004_1d.xy")
    run("b_*.npy", "--resume")
    assert_array_equal(np.loadtxt("xy/b_004_1d.xy", "f4")[:, 1], wanted[4])
