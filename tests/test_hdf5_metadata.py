"""What files say about their frames: masks, valid counts, motors, monitors and geometry."""

import h5py
import numpy as np
import pytest
from pyFAI.detectors import Detector
from pyFAI.geometry import Geometry

from source_support import (
    BSLZ4,
    DETECTOR,
    frames_of,
    probe,
    refusal,
    source_in,
    write_data_files,
    write_fields,
    write_master,
    write_virtual,
)
from support import write_stack

SHAPE = (12, 20)


@pytest.mark.parametrize("dtype", ["<u4", "<i4", ">u4", "<u8"])
@pytest.mark.parametrize("place", ["pixel_mask", "detectorSpecific/pixel_mask"])
def test_the_masters_mask_rejects_by_its_low_bits(tmp_path, place, dtype):
    write_data_files(tmp_path, frames_of(2), 2)
    mask = np.zeros(SHAPE, "u4")
    mask[0, :4] = 1 << 3, 1 << 31, 1 << 8, 1 << 31 | 1
    master = write_master(tmp_path, 1, pixel_mask_2=np.eye(*SHAPE, 19, dtype=bool))
    write_stack(master, mask.astype(dtype), f"{DETECTOR}/{place}", chunks=SHAPE, **BSLZ4)
    assert np.flatnonzero(probe(master).mask).tolist() == [0, 2, 3, 19]
    assert not probe(master, file_mask=False).mask.any()


def test_unusable_masks(tmp_path):
    def with_mask(name, mask):
        return write_fields(write_stack(tmp_path / name, frames_of(2)), DETECTOR, pixel_mask=mask)

    message = refusal(with_mask("transposed.h5", np.zeros((20, 12), "u4")))
    assert "20 x 12" in message and "12 x 20" in message and "--no-file-mask" in message
    assert not probe(with_mask("empty.h5", np.zeros((0, 0), "u4"))).mask.any()
    with h5py.File(
        write_fields(write_stack(tmp_path / "a.h5", frames_of(2)), DETECTOR), "a"
    ) as file:
        file[DETECTOR].create_dataset("pixel_mask", (2**27, 12, 20), "u4", chunks=(1, 12, 20))
    assert "far more masks" in refusal(tmp_path / "a.h5")


@pytest.mark.parametrize(
    "fields, valid",
    [
        ({"saturation_value": 900, "underload_value": 0}, (0, 900)),
        (
            {
                "saturation_value": h5py.Empty("u4"),
                "detectorSpecific/countrate_correction_count_cutoff": 7,
            },
            (-np.inf, 7),
        ),
        ({"saturation_value": 0}, (-np.inf, np.inf)),
    ],
)
def test_valid_counts(tmp_path, fields, valid):
    path = write_fields(write_stack(tmp_path / "a.h5", frames_of(1)), DETECTOR, **fields)
    assert probe(path).frames[0].valid == valid


def test_offset_and_scaling_are_applied_to_valid_pixels(tmp_path):
    frames = frames_of(2, dtype="uint16")
    frames[0, 0, :2] = 65535, 901
    path = write_fields(write_stack(tmp_path / "a.h5", frames), DETECTOR, saturation_value=900)
    write_fields(path, "/entry/data", data_offset=-4, data_scaling_factor=0.5)
    found = probe(path).expect(np.where(frames > 900, np.inf, (frames - 4.0) * 0.5))
    assert "off the fast path" in found.notices


def write_bliss(folder, frames):
    """Scans 2.1 and 10.1 of three frames each, over Lima files. Scan 1.1 has no detector."""
    path = write_fields(folder / "sample.h5", "/1.1/measurement", diode=np.ones(9))
    lima = "/entry_0000/ESRF-ID11/eiger/data"
    for number, scan in enumerate(["2.1", "10.1"]):
        file = write_stack(folder / f"eiger_{number}.h5", frames[3 * number :][:3], lima)
        write_fields(file, "/entry_0000/measurement", data=h5py.SoftLink(lima))
        data = f"/{scan}/instrument/eiger/data"
        mapping = (np.s_[:], source_in(file, (3, *SHAPE), lima))
        write_virtual(path, (3, *SHAPE), [mapping], dataset=data)
        diode = (np.arange(1.0, 5 - 2 * number), "mA")  # one too many, then one too few
        write_fields(
            path,
            f"/{scan}/measurement",
            eiger=h5py.SoftLink(data),
            diode=diode,
            mca=np.ones((3, 64)),
        )
        write_fields(path, f"/{scan}/instrument/positioners", dty=float(number), rot=np.arange(3.0))
    return path


def test_bliss_scans_are_listed_and_chosen(tmp_path):
    frames = frames_of(6)
    path = write_bliss(tmp_path, frames)
    listed = [line.split()[0] for line in refusal(path).splitlines()[1:]]
    assert listed == [f"{path}::/{scan}/measurement/eiger" for scan in ("2.1", "10.1")]
    probe(listed[1]).expect(frames[3:])
    probe(f"{path}::2.1").expect(frames[:3])
    probe(tmp_path / "eiger_1.h5").expect(frames[3:])
    assert "holds no frames" in refusal(f"{path}::/1.1")
    assert "has no /3.1" in refusal(f"{path}::/3.1/measurement/eiger")


def test_motors_counters_and_monitors(tmp_path):
    frames = frames_of(6)
    path = write_bliss(tmp_path, frames)
    scans = f"{path}::/*.1/measurement/eiger"
    found = probe(scans, monitor="diode").expect(frames)
    diode = [1, 2, 3, 1, 2, np.nan]
    expected = {"diode": diode, "monitor": diode, "dty": [0, 0, 0, 1, 1, 1], "rot": [0, 1, 2] * 2}
    np.testing.assert_equal(found.values, {k: np.array(v) for k, v in expected.items()})
    assert found.units["diode"] == "mA"
    for monitor in ("measurement/diode", "/2.1/measurement/diode"):
        assert probe(f"{path}::/2.1", monitor=monitor).values["monitor"].tolist() == [1, 2, 3]
    other = write_fields(tmp_path / "log.h5", "/", i0=np.arange(6))
    assert probe(scans, monitor=f"{other}::/i0").values["monitor"].tolist() == [0, 1, 2, 3, 4, 5]
    assert "no monitor i1; it has diode" in refusal(scans, monitor="i1")
    assert "2 axes" in refusal(scans, monitor="mca")


def test_two_detectors_keep_their_own_fields(tmp_path):
    path = tmp_path / "a.h5"
    for name, saturation in {"saxs": 100, "waxs": 200}.items():
        write_stack(path, frames_of(2), f"/entry/instrument/{name}/data")
        write_fields(path, f"/entry/instrument/{name}", saturation_value=saturation)
        write_fields(path, f"/entry/{name}", data=h5py.SoftLink(f"/entry/instrument/{name}/data"))
        with h5py.File(path, "a") as file:
            file[f"/entry/instrument/{name}"].attrs["NX_class"] = "NXdetector"
    assert len(refusal(path).splitlines()) == 3
    assert probe(f"{path}::/entry/waxs").frames[0].valid[1] == 200


def motion(kind, value, units, vector, depends_on, **more):
    attributes = {"transformation_type": kind, "units": units, "vector": vector}
    return value, attributes | {"depends_on": depends_on} | more


def write_chain(path, fast, slow, corner, arm=(0.0, (1, 0, 0)), distance=150.0):
    write_stack(path, frames_of(2))
    write_fields(path, "/entry/instrument/beam", incident_wavelength=(0.9, "angstrom"))
    write_fields(path, DETECTOR, depends_on="transformations/z")
    arm = motion("rotation", arm[0], "deg", arm[1], ".", offset=(1, 2, 3), offset_units="mm")
    z = motion("translation", distance, "mm", (0, 0, 1), "arm")
    write_fields(path, DETECTOR + "/transformations", arm=arm, z=z)
    return write_fields(
        path,
        DETECTOR + "/module",
        module_offset=motion("translation", 1.0, "m", corner, DETECTOR + "/transformations/z"),
        fast_pixel_direction=motion("translation", 75.0, "um", fast, "module_offset"),
        slow_pixel_direction=motion("translation", 1e-4, "m", slow, "module_offset"),
    )


def turned(vector, degrees, axis):
    cross = np.cross(np.eye(3), np.array(axis) / np.linalg.norm(axis))
    angle = np.radians(degrees)
    return (np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross) @ vector


@pytest.mark.parametrize(
    "fast, slow",
    [
        ((-1, 0, 0), (0, -1, 0)),
        ((1, 0, 0), (0, -1, 0)),
        ((0, 1, 0), (1, 0, 0)),
        ((0, 1, 0), (-1, 0, 0)),
    ],
)
@pytest.mark.parametrize(
    "arm", [(0.0, (1, 0, 0)), (25.0, (1, 2, 3)), (90.0, (-1, 0, 0)), (140.0, (0, 1, 0))]
)
def test_pyfai_puts_each_pixel_where_the_chain_does(tmp_path, fast, slow, arm):
    corner = np.array([0.004, 0.007, 0.001])
    stated = probe(write_chain(tmp_path / "a.h5", fast, slow, corner, arm), geometry=True).geometry
    assert stated.pop("wavelength") == pytest.approx(0.9e-10, rel=1e-12, abs=0)
    sizes = stated.pop("pixel1"), stated.pop("pixel2")
    detector = Detector(*sizes, max_shape=SHAPE, orientation=int(stated.pop("orientation")))
    downstream, down, right = Geometry(detector=detector, **stated).position_array(SHAPE).T

    rows, columns = np.indices(SHAPE)[..., None] + 0.5
    pixels = corner + (0, 0, 0.15) + rows * 1e-4 * slow + columns * 75e-6 * fast
    expected = turned(pixels.reshape(-1, 3).T, *arm).T + (0.001, 0.002, 0.003)
    found = np.stack([-right.T, -down.T, downstream.T], -1).reshape(-1, 3)
    np.testing.assert_allclose(found, expected, atol=1e-7, rtol=0)


def write_beam_centre(path, **changes):
    fields = {
        "detector_distance": (200.0, "mm"),
        "beam_center_x": (7.5, "pixel"),
        "beam_center_y": (0.4, "mm"),
        "x_pixel_size": (75e-6, "m"),
        "y_pixel_size": (100.0, "micrometers"),
    } | changes
    present = {name: value for name, value in fields.items() if value is not None}
    return write_fields(write_stack(path, frames_of(2)), DETECTOR, **present)


def test_geometry_from_the_beam_centre(tmp_path):
    stated = probe(write_beam_centre(tmp_path / "a.h5"), geometry=True).geometry
    expected = [0.2, 4e-4, 7.5 * 75e-6, 0, 0, 0, 1e-4, 75e-6, 3, 0]
    np.testing.assert_allclose(list(stated.values()), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"detector_distance": 200.0}, "detector_distance has no units"),
        ({"detector_distance": (0.0, "m")}, "its distance is 0"),
        ({"detector_distance": ([0.2, 0.3], "m")}, "changes from frame to frame"),
        ({"x_pixel_size": (1.0, "furlong")}, "unknown units, furlong"),
        ({"beam_center_x": None}, "beam_center_x is absent"),
        ({"depends_on": "a", "a": motion("rotation", 5.0, "deg", (1, 0, 0), ".")}, "tilted"),
        ({"depends_on": "a", "a": motion("rotation", 0.0, "deg", (1, 0, 0), "a")}, "cycle"),
    ],
)
def test_doubtful_geometry_is_refused(tmp_path, changes, words):
    message = refusal(write_beam_centre(tmp_path / "a.h5", **changes), geometry=True)
    assert words in message and "--poni" in message


def test_contradictory_geometry_is_refused(tmp_path):
    path = write_chain(tmp_path / "a.h5", (-1, 0, 0), (0, -1, 0), (0.004, 0.007, 0))
    write_fields(path, DETECTOR, beam_center_x=5.0, beam_center_y=6.0)
    assert "puts the beam at pixel x 66.7, y 90.0" in refusal(path, geometry=True)
    near = write_beam_centre(tmp_path / "near.h5", detector_distance=(0.1, "m"))
    far = write_beam_centre(tmp_path / "far.h5")
    assert "another geometry" in refusal(near, far, geometry=True)
