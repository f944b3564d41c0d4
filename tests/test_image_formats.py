"""The formats of CCDs, image plates and flat panels give fabio's pixels; raw files give NumPy's."""

import gzip

import fabio
import numpy as np
import pytest
from fabio.bruker100image import Bruker100Image
from fabio.brukerimage import BrukerImage
from fabio.ext.mar345_IO import uncompress_pck
from fabio.mar345image import Mar345Image
from fabio.speimage import SpeImage

from image_support import INVALID, OVERLOAD, VALID, noise, probe_fixture  # noqa: F401
from image_writers import (
    PCK_DIALECTS,
    adept_bytes,
    bruker_bytes,
    edf_bytes,
    ge_edf_bytes,
    mar345_bytes,
    smv_bytes,
    spe_bytes,
)


def spotty(shape=(24, 24), dtype="u4"):
    """Counts on both sides of every width's end."""
    rng = np.random.default_rng(3)
    counts = rng.poisson(40, shape)
    edges = [0, 254, 255, 256, 32767, 32768, 65534, 65535, 65536, 3000000]
    counts.flat[rng.choice(counts.size, 3 * len(edges), replace=False)] = 3 * edges
    return counts.astype(dtype)


def agrees_with_fabio(found, frames):
    found.expect(frames)
    for index, frame in enumerate(frames):
        np.testing.assert_array_equal(fabio.open(found.file, index).data, frame)


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", ">i2", "<i4", ">u4", ">f4"])
def test_smv(probe, dtype):
    frames = noise(dtype)
    agrees_with_fabio(probe(smv_bytes(frames[0])), frames[:1])
    probe(smv_bytes(frames)).expect(frames)


@pytest.mark.parametrize("entries", [{}, {"RAXIS_COMPRESSION_RATIO": 8}])
def test_dtrek_mask_bitmap(probe, entries):
    frame = np.array([[5, 6, 7], [8, 9, 100]], "u2")
    bitmap = b"BRLE" + np.array([0x8001, 2, 0x8003], ">u2").tobytes()
    header = {"BitmapSize": len(bitmap), "BitmapType": "BitmapRLE", "SATURATED_VALUE": 100}
    found = probe(smv_bytes(frame, **header, **entries) + bitmap)
    assert found.states() == [VALID, INVALID, INVALID, VALID, VALID, OVERLOAD]


@pytest.mark.parametrize("dtype, state", [("i4", OVERLOAD), ("f4", VALID)])
def test_edf_count_cutoff(probe, dtype, state):
    frames = np.array([[[100, 101]]], dtype)
    assert probe(edf_bytes(frames, Count_cutoff="100 counts")).states() == [VALID, state]


def test_smv_header(probe):
    frame = np.array([[5, 15999, 16000]], "u2")
    entries = {"Data_type": None, "TYPE": "unsigned_short", "CCD_IMAGE_SATURATION": 16000}
    found = probe(smv_bytes(frame, DISTANCE=250, WAVELENGTH=0.97, TIME=2, **entries))
    assert found.states() == [VALID, VALID, OVERLOAD]
    assert (
        found.values().items() >= {"Detector_distance": 0.25, "Wavelength": 0.97, "TIME": 2}.items()
    )
    assert probe(smv_bytes(frame, SOURCE_WAVELENGTH="1 1.54")).values()["Wavelength"] == 1.54


@pytest.mark.parametrize("order", "<>")
def test_raxis_compression(probe, order):
    stored = np.array([[7, 0x7FFF, 0x8400, 0xFFFF]], order + "u2")
    found = probe(smv_bytes(stored, RAXIS_COMPRESSION_RATIO=32, SATURATED_VALUE=1048544))
    found.expect([np.array([[7, 32767, 32768, 1048544]], "u4")])
    assert found.states() == [VALID, VALID, VALID, OVERLOAD]


def test_mar345_written_by_fabio(probe, tmp_path):
    image = Mar345Image(data=spotty())
    image.byteorder = "<"
    image.write(str(tmp_path / "a"))
    agrees_with_fabio(probe(tmp_path / "a"), [spotty()])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dialect", PCK_DIALECTS)
def test_mar345(probe, order, dialect):
    frame = spotty((30, 41))
    content = mar345_bytes(frame, order, dialect)
    found = probe(content)
    found.expect([frame])
    assert found.values() == {
        **{"TIME": 60, "COUNTS_START": 12.5, "COUNTS_END": 11.5},
        **{"Wavelength": 1.54178, "Detector_distance": 0.2505},
    }
    assert probe(content[:-800].ljust(len(content), b"\0")).faults()


@pytest.mark.parametrize("dialect, highest", [("1", 65535), ("2 of fabio", 32767)])
def test_pck_writer_agrees_with_fabio(dialect, highest):
    frame = np.minimum(spotty(), highest)
    content = mar345_bytes(frame, dialect=dialect) + bytes(64)
    unpacked = uncompress_pck(content, 24, 24, 0, int(dialect[0]), None, "<", use_CCP4=True)
    np.testing.assert_array_equal(unpacked, frame)


def test_ge_with_a_header(probe):
    for dtype in ("u2", "u4"):
        agrees_with_fabio(probe(adept_bytes(noise(dtype))), noise(dtype))
    found = probe(ge_edf_bytes(noise("u2"), ExposureTime=0.5))
    found.expect(noise("u2"))
    assert found.values(2)["ExposureTime"] == 0.5
    probe(edf_bytes(noise("u2"), Num_Images=3)).expect(noise("u2"))


def test_ge_panel(probe):
    frames = noise("u2", (2, 2048, 2048))
    blank = bytes(8192) + frames.tobytes()
    for content, name in ((blank, "a"), (ge_edf_bytes(frames), "a.edf.ge5")):
        found = probe(content, name=name, selector="slice=1")
        found.expect(frames[1:])
        np.testing.assert_array_equal(fabio.open(found.file, 1).data, frames[1])
    assert "cut short" in probe(blank[:-2], name="a.ge2", selector="slice=1")["error.0"]


@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize("version, baseline", [(86, None), (100, None), (100, 32)])
def test_bruker(probe, version, width, baseline):
    frame = spotty(dtype="u4" if (version, width) == (86, 4) else "i4")
    if baseline:
        frame[3, 3:6] = -300, -1, 32
    agrees_with_fabio(probe(bruker_bytes(frame, version, width, baseline)), [frame])


def test_bruker_written_by_fabio(probe, tmp_path):
    frame = spotty(dtype="i4")
    header = {"NOVERFL": "0 0 0", "NEXP": "1 0 32 0 0"}
    for image in (BrukerImage(data=frame), Bruker100Image(data=frame, header=header)):
        image.write(str(tmp_path / "a"))
        np.testing.assert_array_equal(probe(tmp_path / "a").frame(), frame)


def test_bruker_header(probe):
    frame = np.array([[255, 1000, 1001]])
    found = probe(
        bruker_bytes(frame, WAVELEN="0.71 0.70 0.72", DISTANC="5 5.5", CCDPARM="1 2 3 0 1000")
    )
    assert found.states() == [VALID, VALID, OVERLOAD]
    assert (found.values()["Wavelength"], found.values()["Detector_distance"]) == (0.71, 0.05)
    agrees_with_fabio(probe(bruker_bytes(frame, 86, LINEAR="0.5 3")), [frame * 0.5 + 3])
    assert "table has 2" in probe(bruker_bytes(frame, NOVERFL="-1 2 0"))["error.0"]


@pytest.mark.parametrize("dtype", ["f4", "i4", "i2", "u2", "u1", "u4", "f8"])
def test_spe(probe, dtype):
    frames = noise(dtype)
    for content in (spe_bytes(frames, 3), spe_bytes(frames, 3, stamps=16), spe_bytes(frames)):
        found = probe(content, name="a.spe")
        found.expect(frames)
        assert found.values(1) == {"Exposure_time": 0.25}
    if dtype in ("f4", "i4", "i2", "u2"):
        np.testing.assert_array_equal(SpeImage().read(found.file, 2).data, frames[2])


def test_empad(probe):
    frames = noise("f4", (6, 130, 128))
    content = frames.tobytes()
    probe(content, name="scan_x3_y2.raw").expect(frames[:, :128])
    assert list(probe(content[:-70000], name="scan_x3_y2.raw").faults()) == ["error.4", "error.5"]
    for other in (frames[:, :128].tobytes(), 2 * content):
        assert "shape=ROWSxCOLUMNS" in probe(other, name="scan_x3_y2.raw")["error"]


@pytest.mark.parametrize("dtype", ["uint16", "int8", ">u2", "<i4", "|u1", "f4", ">f8", "float16"])
def test_raw(probe, dtype):
    frames = noise(dtype)
    layout = f"shape=21x37,dtype={dtype}"
    probe(frames.tobytes(), selector=layout).expect(frames)
    probe(gzip.compress(frames.tobytes()), name="a.raw.gz", selector=layout).expect(frames)
    spaced = b"\x1f\x8b\x08" + b"12345".join(frame.tobytes() for frame in frames)
    for content in (spaced, spaced + b"12345"):
        probe(content, selector=layout + ",offset=3,gap=5").expect(frames)


def test_raw_layout_as_people_type_it(probe):
    frames = noise("u2")
    for layout in ("dtype='<u2', shape=(21, 37)", "Shape = 21 X 37, dtype = UInt16,"):
        probe(frames.tobytes(), selector=layout).expect(frames)


def test_raw_file_of_the_wrong_length(probe):
    frames, layout = noise("u2"), "shape=21x37,dtype=u2"
    cut = frames.tobytes()[:-2]
    assert "not a whole number of frames" in probe(cut, selector=layout)["error"]
    assert list(probe(cut, selector=layout + ",frames=3").faults()) == ["error.2"]
    probe(cut, selector=layout + ",frames=2").expect(frames[:2])


WRITERS = {
    "smv": smv_bytes,
    "adept": adept_bytes,
    "ge5": ge_edf_bytes,
    "spe": spe_bytes,
    "spe3": lambda frames: spe_bytes(frames, 3, stamps=8),
    "mar345": lambda frames: mar345_bytes(frames[0].astype("u4")),
    "bruker86": lambda frames: bruker_bytes(frames[0], 86),
    "bruker100": lambda frames: bruker_bytes(frames[0]),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_cut_file_loses_only_what_is_cut(probe, kind):
    frames = noise("u2")
    whole = WRITERS[kind](frames)
    assert not probe(gzip.compress(whole)).faults()
    for cut in np.random.default_rng(2).integers(1, len(whole) - 130, 12):
        found = probe(whole[:cut], name=f"a.{kind}")
        assert found.faults(), cut
        for index in range(3):
            if f"type.{index}" in found:
                np.testing.assert_array_equal(found.frame(index), frames[index])


ONE = np.ones((1, 4, 6), "<u2")
REFUSED = {
    "lacks BYTE_ORDER": (smv_bytes(ONE[0], BYTE_ORDER=None), ""),
    'type "Compressed"': (smv_bytes(ONE[0], Data_type="Compressed"), ""),
    "mask bitmap": (smv_bytes(ONE[0], BitmapSize=6), ""),
    "header accounts for 560": (smv_bytes(ONE[0]) + bytes(5000), ""),
    "4 x 4000000000 is past the limit": (smv_bytes(ONE[0], SIZE1=4 * 10**9), ""),
    "2 regions": (spe_bytes(ONE, 3, regions=2), ""),
    "3 regions": (spe_bytes(ONE, regions=3), ""),
    "the file holds more": (adept_bytes(ONE) + ONE.tobytes(), ""),
    "Bruker format 90": (bruker_bytes(ONE[0], FORMAT=90), ""),
    "lacks dtype": (b"1234", "shape=2x2"),
    'dtype "float" is unknown': (b"1234", "shape=1x1,dtype=float"),
    '"ofset" is no part': (b"1234", "shape=1x1,dtype=u1,ofset=1"),
    'offset is "1,024"': (b"1234", "shape=1x1,dtype=u1,offset=1,024"),
    "not ROWSxCOLUMNS": (b"1234", "shape=1x2x2,dtype=u1"),
    "states shape twice": (b"1234", "shape=1x2,shape=2x1,dtype=u1"),
    "no frame follows byte 4": (b"1234", "shape=1x1,dtype=u1,offset=4"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusal_names_the_cause(probe, cause):
    content, selector = REFUSED[cause]
    assert cause in probe(content, selector=selector)["error"]
