"""What a file says of its pixels applies to each frame, wherever it is said, or the run stops."""

import io

import h5py
import hdf5plugin
import numpy as np
import pytest

import support
from source_support import DATA, DETECTOR, source_in, write_fields, write_virtual
from support import write_stack

SHAPE = (12, 20)
CXI = "/entry_1/instrument_1/detector_1"
HOT = 60000


@pytest.fixture(autouse=True)
def in_a_folder_with_a_geometry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = '{"pixel1": 1e-4, "pixel2": 1e-4}'
    support.write_poni("g.poni", SHAPE, Detector_config=config)


FLAGS = ["--poni", "g.poni", "--bins", 1, "--split", "none", "--no-solid-angle", "--device", "cpu"]
FLAGS += ["--threads", 1, "--radial-range", 0, 50]


def expect(arguments, means, invalid=None, status=0):
    """Returns what the run said."""
    done = support.run("integrate", arguments, FLAGS, "-o", "o.h5", "--overwrite", status=status)
    result = support.read_result("o.h5")
    np.testing.assert_allclose(result.intensity[:, 0], means, rtol=1e-5)
    if invalid is not None:
        assert result.invalid_pixels.tolist() == invalid
    return done.stderr


def refusal(*arguments):
    return support.run("integrate", *arguments, FLAGS, "-o", "no.h5", status=2).stderr


def spots(*pixels, shape=SHAPE):
    """A mask for each flat index."""
    return np.stack([np.arange(np.prod(shape)).reshape(shape) == at for at in pixels]).astype("u4")


def hot_where(masks, dtype="u2", value=HOT):
    """Frames of 10, 20 and so on."""
    levels = 10 * np.arange(1, len(masks) + 1).reshape(-1, *[1] * (masks.ndim - 1))
    return np.where(masks != 0, value, levels).astype(dtype)


def write_detector(path, frames, **fields):
    return write_fields(write_stack(path, frames), DETECTOR, **fields)


@pytest.mark.parametrize("seed", range(4))
def test_each_frame_loses_its_own_masked_pixels_and_no_others(seed):
    random = np.random.default_rng(seed)
    shared = random.random(SHAPE) < 0.1
    frames, masks = support.random_frames(9, SHAPE, seed=seed), random.random((9, *SHAPE)) < 0.3
    masks[:3], masks[3:6] = shared, masks[3]
    masks |= shared
    write_detector("s_1.h5", frames[:3], pixel_mask=masks[0])
    write_detector("s_2.h5", frames[3:6], pixel_mask=masks[3])
    write_detector("s_3.h5", frames[6:], pixel_mask=masks[6:])
    means = np.ma.array(frames, mask=masks).mean(axis=(1, 2))
    said = expect("s_*.h5", means, (masks & ~shared).sum(axis=(1, 2)).tolist())
    assert "s_2.h5::/entry/data/data (and 1 more like it) is off the fast path" in said


def test_equal_masks_stay_on_the_fast_path_beside_a_lost_file():
    for number in (1, 3):
        write_detector(f"s_{number}.h5", hot_where(spots(5)), pixel_mask=spots(5))
    open("s_2.h5", "w").close()
    assert "fast path" not in expect("s_*.h5", [10, np.nan, 10], status=3)


def test_frames_beyond_their_masks_are_flagged():
    write_detector("a.h5", hot_where(spots(1, 2, 3)), pixel_mask=spots(1, 2))
    assert "pixel_mask ends before" in expect("a.h5", [10, 20, np.nan], status=3)


@pytest.mark.parametrize(
    "place, way_through",
    [
        (f"{DETECTOR}/pixel_mask", ["--no-file-mask"]),
        (f"{DETECTOR}/pixel_mask_2", ["--no-file-mask"]),
        (f"{DETECTOR}/detectorSpecific", ["--no-file-mask"]),
        (DETECTOR, ["--no-file-mask"]),
        ("/entry/ID31", ["--no-file-mask"]),
        (f"{DETECTOR}/saturation_value", ["--trust", "pixels"]),
        (f"{DETECTOR}/underload_value", ["--trust", "pixels"]),
        (f"{DETECTOR}/bit_depth_image", ["--trust", "pixels"]),
        ("/entry/data/data_scaling_factor", ["--trust", "pixels"]),
    ],
)
def test_a_field_that_is_out_of_reach_stops_the_run(place, way_through):
    write_stack("a.h5", hot_where(spots(-1, -1)))
    write_fields("a.h5", "/", **{place: h5py.ExternalLink("meta.h5", "/x")})
    said = refusal("a.h5")
    assert "meta.h5: the file does not exist" in said and " ".join(way_through) in said
    expect(["a.h5", *way_through], [10, 20])


def test_a_virtual_mask_without_its_source_stops_the_run():
    write_stack("a.h5", hot_where(spots(5)))
    mapping = (np.s_[:], source_in("meta.h5", SHAPE))
    write_virtual("a.h5", SHAPE, [mapping], dataset=f"{DETECTOR}/pixel_mask")
    assert "meta.h5: the file does not exist" in refusal("a.h5")
    write_stack("meta.h5", spots(5)[0])
    expect("a.h5", [10])


def test_masters_bring_their_masks_and_limits_through_links_and_virtual_datasets():
    frames = hot_where(spots(5, 30))
    frames[1, 7, 7] = 3
    write_stack("data.h5", frames[:1])
    write_fields("first.h5", "/entry/data", data=h5py.ExternalLink("data.h5", DATA))
    write_fields("first.h5", DETECTOR, pixel_mask=spots(5)[0])
    write_detector("second.h5", frames[1:], pixel_mask=spots(30)[0], underload_value=4)
    write_fields("link.h5", "/scan", eiger=h5py.ExternalLink("first.h5", "/entry/data"))
    expect("link.h5", [10], [0])
    sources = [source_in(name, (1, *SHAPE)) for name in ("first.h5", "second.h5")]
    write_virtual("whole.h5", (2, *SHAPE), enumerate(source[0] for source in sources))
    expect("whole.h5", [10, 20], [1, 2])
    parts = [
        (np.s_[:, :9, :8], sources[0][:, :9, 2:10]),
        (np.s_[:, 3:, 8:16], sources[1][:, :9, 5:13]),
    ]
    expect(write_virtual("parts.h5", (1, *SHAPE), parts), [(71 * 10 + 70 * 20) / 141], [1])


def test_each_channel_has_its_own_mask_and_limits():
    frames = np.stack([hot_where(spots(5, 5)), hot_where(spots(9, 9)) + 1], axis=1)
    frames[:, 1, 8, 8] = 10
    write_fields(write_stack("a.h5", frames), "/entry/data", channel=[b"low", b"high"])
    write_fields("a.h5", f"{DETECTOR}/low_channel", pixel_mask=spots(5)[0])
    write_fields("a.h5", f"{DETECTOR}/high_channel", pixel_mask=spots(9)[0], underload_value=11)
    expect(["a.h5", "--channel", "all"], [10, 11, 20, 21], [1, 2, 1, 2])
    assert "fast path" not in expect(["a.h5", "--channel", "high"], [11, 21], [1, 1])


@pytest.mark.parametrize("dtype", ["i2", ">i4", "i8", "u8", "f8", "f2"])
def test_a_dectris_files_flags_are_found_before_conversion_and_scaling(dtype):
    frames = hot_where(spots(5, 6), "i8", -2).astype(dtype)
    write_detector("a.h5", frames, description="Dectris PILATUS3")
    write_fields("a.h5", "/entry/data", data_offset=2, data_scaling_factor=[0.5, 2])
    expect("a.h5", [6, 44], [1, 1])


def test_modules_of_different_types_are_judged_as_stored():
    top, bottom = (spots(5, shape=(6, 20)) for _ in range(2))
    write_stack("top.h5", hot_where(top, "u2", 65534))
    write_stack("bottom.h5", hot_where(bottom, "u4", 2**32 - 2))
    halves = [source_in(name, (1, 6, 20)) for name in ("top.h5", "bottom.h5")]
    write_virtual("a.h5", (1, *SHAPE), zip([np.s_[:, :6], np.s_[:, 6:]], halves, strict=True))
    expect(write_fields("a.h5", DETECTOR, description="EIGER2"), [10], [2])


def test_bit_depth_dummy_and_plain_negative_counts():
    expect(write_detector("a.h5", hot_where(spots(5), "i4", 2**20 - 1), bit_depth_image=20), [10])
    expect(write_detector("b.h5", hot_where(spots(5), "f4", 99.2), dummy=99, delta_dummy=0.5), [10])
    expect(write_detector("c.h5", np.full((1, *SHAPE), -1, "i2"), description="a CCD"), [-1])


def test_scaling_goes_with_the_dataset_that_it_is_named_after():
    frames = hot_where(spots(-1))
    write_fields("a.h5", "/entry/data", data=frames, counts=frames, other=frames)
    factors = 1 + spots(0)[0] * 240.0
    write_fields("a.h5", "/entry/data", data_scaling_factor=factors, counts_offset=5)
    for name, mean in {"data": 20, "counts": 15, "other": 10}.items():
        expect(f"a.h5::/entry/data/{name}", [mean])


def write_cxi(frames, axes=None, **fields):
    write_fields("a.cxi", CXI, data=(frames, {"axes": axes} if axes else {}), **fields)
    return write_fields("a.cxi", "/entry_1/data_1", data=h5py.SoftLink(f"{CXI}/data"))


def test_cxi_bits_mask_or_only_tag():
    frames, mask = hot_where(spots(3, 3), "f4"), spots(3, 3) * 4
    frames[0, 5, 5], mask[0, 5, 5] = 10 + 239, 0x1000  # it has signal
    frames[1, 6, 6], mask[1, 6, 6] = HOT, 2  # saturated
    expect([write_cxi(frames, mask=mask), "--overloads", "skip"], [11, 20])
    assert support.read_result("o.h5").overloads.tolist() == [0, 1]


def test_a_cxi_mask_of_the_good_pixels_is_refused():
    assert "--trust mask" in refusal(write_cxi(hot_where(spots(3)), mask=1 - spots(3)[0]))


@pytest.mark.parametrize("mask_shape", [SHAPE, (3, 4, 20), (2, 3, 4, 20)], ids=str)
def test_modules_lie_one_above_the_other(mask_shape):
    masks = spots(90, 200 if len(mask_shape) == 4 else 90)
    frames = hot_where(masks) + np.repeat([0, 3, 6], 4)[:, None].astype("u2")
    means = np.ma.array(frames, mask=masks).mean(axis=(1, 2))
    mask = (masks if len(mask_shape) == 4 else masks[0]).reshape(mask_shape)
    axes = "experiment_identifier:module_identifier:y:x"
    expect(write_cxi(frames.reshape(2, 3, 4, 20), axes, mask=mask), means)


def test_unnamed_modules_need_a_word():
    write_cxi(hot_where(spots(-1, -1)).reshape(2, 12, 1, 20))
    assert "--channel modules" in refusal("a.cxi")
    expect(["a.cxi", "--channel", "modules"], [10, 20])


def test_a_flat_field_that_the_detector_has_not_applied():
    frames, flat = hot_where(spots(-1)), np.full(SHAPE, 2, "f4")
    np.save("flat.npy", 5 * flat)
    fields = {"flatfield": flat, "description": "Dectris EIGER2"}
    expect(write_detector("applied.h5", frames, flatfield_applied=True, **fields), [10])
    expect(write_detector("eiger.h5", frames, flatfield_correction_applied=0, **fields), [20])
    expect(["eiger.h5", "--flat", "flat.npy"], [1])
    assert "do not have the same one" in refusal("applied.h5", "eiger.h5")
    write_detector("other.h5", frames, flatfield=flat, flatfield_applied=False)
    assert "multiplies or divides" in refusal("other.h5")
    expect(["other.h5", "--flat", f"other.h5::{DETECTOR}/flatfield"], [5])
    expect(["other.h5", "--trust", "pixels"], [10])


def test_the_detector_is_found_among_others():
    write_stack("a.h5", hot_where(spots(5)))
    masks = {"saxs": spots(5)[0], "waxs": np.ones((3, 3), "u4"), "twin": spots(6)[0]}
    for name, mask in masks.items():
        with h5py.File(write_fields("a.h5", f"/entry/ID02/{name}", pixel_mask=mask), "a") as file:
            file["/entry/ID02"].attrs["NX_class"] = "NXinstrument"
            file[f"/entry/ID02/{name}"].attrs["NX_class"] = "NXdetector"
        if name != "twin":
            expect("a.h5", [10])
    assert "which of /entry/ID02/saxs and /entry/ID02/twin" in refusal("a.h5")


@pytest.mark.parametrize("route", ["filter", "file object", "memory", "virtual"])
def test_h5py_reads_what_the_core_cannot_under_the_same_rules(route):
    ringsum = pytest.importorskip("ringsum")
    frames = hot_where(spots(5, 6))
    frames[:, 8, 8] = 999
    write_stack("a.h5" if route != "virtual" else "b.h5", frames, **hdf5plugin.BZip2())
    if route == "virtual":
        write_virtual("a.h5", frames.shape, [(np.s_[:], source_in("b.h5", frames.shape))], "u2")
    write_fields("a.h5", DETECTOR, pixel_mask=spots(5, 6), saturation_value=900)
    write_fields("a.h5", "/entry/data", data_scaling_factor=0.5)
    keywords = {"bins": 1, "solid_angle": False, "device": "cpu", "overloads": "skip"}
    with open("a.h5", "rb") as stream:
        name = io.BytesIO(stream.read()) if route == "file object" else "a.h5"
    with h5py.File(name, driver="core" if route == "memory" else None) as file:
        result = ringsum.Integrator("g.poni", **keywords).integrate(file[DATA])
        np.testing.assert_allclose(result.intensity[:, 0], [5, 10], rtol=1e-5)
        unmasked = ringsum.Integrator("g.poni", file_mask=False, **keywords).integrate(file[DATA])
        assert unmasked.overloads.tolist() == [2, 2]


def test_frames_that_h5py_reads_keep_to_one_wavelength():
    ringsum = pytest.importorskip("ringsum")
    write_stack("a.h5", hot_where(spots(-1, -1)), **hdf5plugin.BZip2())
    write_fields("a.h5", "/entry/instrument/beam", incident_wavelength=([1.0, 1.2], "angstrom"))
    with h5py.File("a.h5") as file, pytest.raises(ringsum.InputError, match="wavelength"):
        ringsum.Integrator("g.poni", device="cpu").integrate(file[DATA])


def test_a_masked_array_hides_pixels_without_making_overloads():
    ringsum = pytest.importorskip("ringsum")
    frames = np.ma.array(hot_where(spots(5, 6)), mask=spots(5, 6))
    ai = ringsum.Integrator("g.poni", bins=1, solid_angle=False, device="cpu", overloads="keep")
    result = ai.integrate(frames)
    np.testing.assert_allclose(result.intensity[:, 0], [10, 20], rtol=1e-5)
    assert result.invalid_pixels.tolist() == [1, 1]


@pytest.mark.parametrize(
    "group, fields",
    [
        ("/entry/instrument/eiger", {"pixel_mask": spots(5)[0]}),
        ("/entry/instrument/eiger", {"saturation_value": 99}),
        ("/entry/instrument/arm/detector", {"pixel_mask": spots(5)[0]}),
        ("/entry/data", {"mask": spots(5)[0]}),
        ("/entry/data", {"saturation_value": 99}),
        (DETECTOR, {"pixel_mask": 0, "detectorSpecific/pixel_mask": spots(5)[0]}),
        (DETECTOR, {"pixel_mask": spots(5)[0], "saturation_value": "", "dummy": "None"}),
    ],
)
def test_fields_apply_in_less_usual_places(group, fields):
    write_fields(write_stack("a.h5", hot_where(spots(5, 5))), group, **fields)
    expect(["a.h5", "--overloads", "skip"], [10, 20])


@pytest.mark.parametrize("link", ["hard", "soft"])
@pytest.mark.parametrize("path", ["/entry/plot/image", f"{DETECTOR}/data"])
def test_fields_apply_under_each_name_of_the_frames(link, path):
    write_fields("a.h5", DETECTOR, data=hot_where(spots(5, 5)), data_offset=1)
    write_fields("a.h5", "/entry/plot", image_scaling_factor=[2, 3], mask=spots(5)[0])
    with h5py.File("a.h5", "a") as file:
        frames = file[f"{DETECTOR}/data"]
        file["/entry/plot/image"] = frames if link == "hard" else h5py.SoftLink(frames.name)
        file["/entry/plot"].attrs["signal"] = "image"
    expect(f"a.h5::{path}", [22, 63])


def test_a_data_file_takes_the_fields_of_the_master_that_links_to_it():
    for name in ("a_data_000001.h5", "a_data_000002.h5"):
        write_stack(name, hot_where(spots(5)))
    write_fields(
        "a_master.h5", "/entry/data", data_000001=h5py.ExternalLink("a_data_000001.h5", DATA)
    )
    write_fields("a_master.h5", DETECTOR, pixel_mask=spots(5)[0])
    expect("a_data_000001.h5", [10])
    expect(["a_data_000001.h5", "a_master.h5"], [10])
    expect("a_data_000002.h5", [hot_where(spots(5)).mean()])


def test_a_diode_does_not_stand_in_for_a_lost_detector():
    write_stack("a.h5", hot_where(spots(5)))
    write_fields("a.h5", "/entry/instrument", eiger=h5py.ExternalLink("gone.h5", "/detector"))
    with h5py.File("a.h5", "a") as file:
        file.create_group("/entry/instrument/diode").attrs["NX_class"] = "NXdetector"
    assert "gone.h5" in refusal("a.h5")


def test_frames_named_after_a_pilatus_have_its_flags():
    write_fields("a.h5", "/1.1/measurement", pilatus=hot_where(spots(5), "i4", -2), dummy=10)
    expect("a.h5", [10], invalid=[1])


def test_a_view_or_list_of_datasets_does_not_drop_the_mask():
    ringsum = pytest.importorskip("ringsum")
    write_detector("a.h5", hot_where(spots(5)), pixel_mask=spots(5)[0])
    ai = ringsum.Integrator("g.poni", bins=1, solid_angle=False, device="cpu")
    with h5py.File("a.h5") as file:
        np.testing.assert_allclose(ai.integrate(file[DATA].astype("f4")).intensity, 10, rtol=1e-5)
        with pytest.raises(ringsum.InputError, match="pixel_mask"):
            ai.integrate([file[DATA], file[DATA]])


@pytest.mark.parametrize("name", ["a.h5", "virtual.h5"])
def test_h5py_does_not_fill_in_absent_frames(name):
    ringsum = pytest.importorskip("ringsum")
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (1, 8, 8), **hdf5plugin.BZip2()}
        file.create_dataset(DATA, (3, *SHAPE), "u2", **options)[::2] = 10
    lost = (np.s_[1], source_in("gone.h5", SHAPE))
    kept = (np.s_[::2], source_in("a.h5", (3, *SHAPE))[::2])
    write_virtual("virtual.h5", (3, *SHAPE), [kept, lost], "u2")
    ai = ringsum.Integrator("g.poni", bins=1, solid_angle=False, device="cpu")
    with h5py.File(name, driver="core") as file, pytest.warns(match="missing"):
        result = ai.integrate(file[DATA])
    np.testing.assert_allclose(result.intensity[:, 0], [10, np.nan, 10], rtol=1e-5)


def test_the_only_detector_speaks_for_a_copy_of_its_frames():
    frames = hot_where(spots(5))
    write_fields(write_stack("a.h5", frames), "/entry/instrument/eiger", data=frames)
    expect(
        write_fields("a.h5", "/entry/instrument/eiger", pixel_mask=spots(5)[0]) + f"::{DATA}", [10]
    )


def test_h5py_does_not_read_past_the_mask_of_a_source():
    ringsum = pytest.importorskip("ringsum")
    frames = hot_where(spots(5))
    write_fields(write_stack("b.h5", frames, **hdf5plugin.BZip2()), DETECTOR, pixel_mask=spots(5))
    write_virtual("a.h5", frames.shape, [(np.s_[:], source_in("b.h5", frames.shape))], "u2")
    with h5py.File("a.h5") as file, pytest.raises(ringsum.InputError, match="HDF5_PLUGIN_PATH"):
        ringsum.Integrator("g.poni", device="cpu").integrate(file[DATA])
