"""Detectors whose pixels are not in one plane: .geom files, NXmx modules and corner arrays."""

import pickle
from dataclasses import dataclass

import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI import detectors

import ringsum
import support
from geometry_support import Refused, probe

ROWS, COLUMNS = 12, 20  # of a module
CLEN = 0.03
GRID = ("--unit", "2th_deg", "--bins", 12, "--radial-range", 0, 48, "--device", "cpu")


@dataclass
class Module:
    corner: tuple[float, float]  # pixels
    fs: tuple[float, float, float]
    ss: tuple[float, float, float]
    coffset: float = 0
    res: float = 2000

    def at(self, down, across):
        """That spot of every pixel, in metres."""
        ss, fs = np.indices((ROWS, COLUMNS))[..., None] + np.reshape([down, across], (2, 1, 1, 1))
        return ([*self.corner, 0] + fs * self.fs + ss * self.ss) / self.res + [0, 0, self.z]

    @property
    def z(self):
        return CLEN + self.coffset


MODULES = [
    Module((2.3, 1.7), (1, 0, 0), (0, 1, 0)),
    Module((-3.1, 2.2), (-1, 0, 0), (0, 1, 0), coffset=0.005),  # mirrored
    Module((-4.2, -3.4), (-0.6, -0.8, 0), (0.768, -0.576, 0.28)),  # turned and leaning
    Module((9.5, -14.6), (1, 0, 0), (0, 1, 0), coffset=-0.002, res=1600),
]
FRAMES = support.random_frames(2, (len(MODULES), ROWS, COLUMNS), "int32", mean=200)
HEAD = f"clen = {1000 * CLEN} mm\nphoton_energy = 12.4 keV ; a remark\nadu_per_photon = 1\n"


def write_geom(path, head=HEAD, tail="", modules=MODULES, slab=False):
    """With `slab`, the modules lie below each other in one array."""
    lines = [
        head,
        "dim0 = %",
        *(["dim1 = ss", "dim2 = fs"] if slab else ["dim2 = ss", "dim3 = fs"]),
    ]
    for index, module in enumerate(modules):
        first = index * ROWS if slab else 0
        keys = {"min_fs": 0, "max_fs": COLUMNS - 1, "min_ss": first, "max_ss": first + ROWS - 1}
        keys |= {"corner_x": module.corner[0], "corner_y": module.corner[1]}
        keys |= {"res": module.res, "coffset": module.coffset} | ({} if slab else {"dim1": index})
        keys |= {key: "{:+}x {:+}y {:+}z".format(*getattr(module, key)) for key in ("fs", "ss")}
        lines += [f"m{index}/{key} = {value}" for key, value in keys.items()]
    path.write_text("\n".join([*lines, "group_all = m0,m1,m2,m3", tail]))
    return path


def exact_solid_angles(a, b, c, d):
    """Of quadrilaterals seen from the origin, as two spherical triangles."""

    def triangle(*corners):
        p, q, r = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in corners)
        return 2 * np.arctan2(
            abs(np.sum(p * np.cross(q, r), -1)), 1 + np.sum(p * q + q * r + r * p, -1)
        )

    return triangle(a, b, c) + triangle(a, c, d)


def spots(down, across):
    return np.array([module.at(down, across) for module in MODULES])


def assert_true_pattern(result, kept=True):
    """Of FRAMES on GRID, with no splitting, from the pixels that are `kept`."""
    x, y, z = np.moveaxis(spots(0.5, 0.5), -1, 0)
    angles = np.degrees(np.arctan2(np.hypot(x, y), z))
    norms = exact_solid_angles(spots(0, 0), spots(1, 0), spots(1, 1), spots(0, 1))
    norms *= (z.mean() * MODULES[0].res) ** 2
    for index, usable in enumerate(np.broadcast_to(kept, FRAMES.shape)):
        signal, norm = (
            np.histogram(angles, 12, (0, 48), weights=values * usable)[0]
            for values in (FRAMES[index], norms)
        )
        assert np.count_nonzero(norm) >= 6
        norm[norm == 0] = np.nan
        np.testing.assert_allclose(result.intensity[index], signal / norm, 1.5e-4)
        if getattr(result, "errors", None) is not None:
            np.testing.assert_allclose(result.errors[index], np.sqrt(signal) / norm, 1.5e-4)


@pytest.fixture
def stack(tmp_path):
    return support.write_stack(tmp_path / "run.h5", FRAMES)


def pattern(stack, *flags):
    return support.integrate(stack.with_name("result.h5"), stack, *GRID, "--split", "none", *flags)


def refusal(stack, *flags):
    return support.run("integrate", stack, *flags, "-o", stack.with_name("no.h5"), status=2).stderr


def test_a_geom_gives_the_true_pattern(tmp_path, stack, engine):
    flags = ("--poni", write_geom(tmp_path / "a.geom"), "--errors", "poisson", "--split", "none")
    assert_true_pattern(support.integrate(tmp_path / "out.h5", stack, *flags, *GRID[:-2], engine))


def write_masking_geom(folder):
    """Returns the file, and the pixels of FRAMES that it keeps."""
    bits = np.random.default_rng(1).choice(
        [0x80000001, 0x80000003, 1], FRAMES.shape[1:], p=[0.8, 0.1, 0.1]
    )
    with h5py.File(folder / "bad.h5", "w") as file:
        file["pixels"] = bits.astype("u4")
    head = (
        f"{HEAD}mask3_file = bad.h5\nmask3_data = /pixels\nmask3_goodbits = 0x80000001\n"
        "mask3_badbits = 2\nflag_lessthan = 180\nflag_morethan = 220\nflag_equal = 201\n"
    )
    tail = (
        "m1/mask_edge_pixels = 2\nm3/no_index = true\n"
        "bad_a/min_fs = 3\nbad_a/max_fs = 5\nbad_a/min_ss = 1\nbad_a/max_ss = 8\nbad_a/panel = m2\n"
        "bad_b/min_x = -9\nbad_b/max_x = 8\nbad_b/min_y = 3\nbad_b/max_y = 7\n"
    )
    kept = bits == 0x80000001
    kept[1] &= np.pad(np.ones((ROWS - 4, COLUMNS - 4), bool), 2)
    kept[3] = kept[2, 1:9, 3:6] = False
    x, y, _ = np.moveaxis(spots(0, 0) * 2000, -1, 0)
    kept &= (abs(x + 0.5) >= 8.5) | (abs(y - 5) >= 2)
    is_count = (abs(FRAMES - 200) <= 20) & (FRAMES != 201)
    return write_geom(folder / "a.geom", head, tail), kept & is_count


def test_masks_and_flags_apply_and_are_recorded(tmp_path, stack):
    geom, kept = write_masking_geom(tmp_path)
    first = pattern(stack, "--poni", geom)
    assert_true_pattern(first, kept)
    with h5py.File(tmp_path / "result.h5") as file:
        assert file["entry/reduction/geometry_source"].asstr()[()] == geom.read_text()
        (tmp_path / "again.poni").write_bytes(file["entry/reduction/geometry"][()])
    again = pattern(stack, "--poni", tmp_path / "again.poni")
    np.testing.assert_array_equal(again.intensity, first.intensity)


def test_a_dummy_does_not_displace_a_geoms_flag(tmp_path, stack):
    flags = "--poni", write_geom(tmp_path / "a.geom", HEAD + "flag_equal = 201"), "--dummy"
    assert "flag_equal = 201 and --dummy is 200" in refusal(stack, *flags, 200)
    assert_true_pattern(pattern(stack, *flags, 200, "--dummy-tolerance", 1), abs(FRAMES - 200) > 1)


def test_an_image_heeds_a_geoms_flags(tmp_path, stack):
    geom = write_geom(tmp_path / "a.geom", HEAD + "flag_morethan = 210")
    support.run("image", stack, "--poni", geom, "--stat", "max", "-o", tmp_path / "max.npy")
    expected = np.fmax.reduce(np.where(FRAMES > 210, np.nan, FRAMES))
    np.testing.assert_array_equal(np.load(tmp_path / "max.npy"), expected.reshape(-1, COLUMNS))


def test_resume_notices_a_moved_panel_and_another_mask(tmp_path, stack):
    geom, _ = write_masking_geom(tmp_path)
    command = ("integrate", stack, "--poni", geom, *GRID, "-o", tmp_path / "out.h5", "--resume")
    support.run(*command)
    support.run(*command)
    text = geom.read_text()
    geom.write_text(text.replace("corner_x = -3.1", "corner_x = -3.2"))
    assert "made with 'detector" in support.run(*command, status=2).stderr
    geom.write_text(text)
    with h5py.File(tmp_path / "bad.h5", "r+") as file:
        file["pixels"][0, 11] = 0
    assert "made with 'detector" in support.run(*command, status=2).stderr


def test_python_takes_frames_shaped_as_modules(tmp_path, stack):
    geom = write_geom(tmp_path / "a.geom")
    options = {"unit": "2th_deg", "bins": 12, "radial_range": (0, 48), "split": "none"}
    integrator = ringsum.Integrator(geom, device="cpu", **options)
    with h5py.File(stack) as file:
        for frames in (FRAMES, list(FRAMES), file["entry/data/data"]):
            assert_true_pattern(integrator.integrate(frames))
    one, sums = integrator.integrate(FRAMES[0]), integrator.sums(FRAMES[0])
    assert one.intensity.shape == (12,) and sums.signal.sum() > 0.5 * FRAMES[0].sum()
    assert integrator.shape == (4 * ROWS, COLUMNS) and integrator.geometry is None
    with pytest.raises(ringsum.InputError, match="no PONI values"):
        ringsum.read_geometry(geom)


def test_an_integrator_with_a_geom_survives_pickling(tmp_path, stack):
    geom = write_geom(tmp_path / "a.geom")
    settings = {"unit": "2th_deg", "bins": 12, "radial_range": (0, 48), "split": "none"}
    pickled = pickle.dumps(ringsum.Integrator(geom, device="cpu", **settings))
    geom.unlink()
    integrator = pickle.loads(pickled)
    assert_true_pattern(integrator.integrate(stack))
    assert_true_pattern(integrator.integrate(FRAMES.reshape(2, -1, COLUMNS)))


@pytest.mark.parametrize("split", ["full", "bbox"])
def test_a_mirrored_panel_gives_the_cake_of_its_plain_twin(tmp_path, split):
    """Both lie across the seam at 180 degrees. Pixels in no panel count for nothing."""
    frames = FRAMES.reshape(2, -1, COLUMNS)
    cakes = []
    for name, corner, step in [("plain", -25.2, 1), ("mirrored", -5.2, -1)]:
        module = Module((corner, -5.4), (step, 0, 0), (0, 1, 0))
        geom = write_geom(tmp_path / f"{name}.geom", modules=[module], slab=True)
        stack = support.write_stack(tmp_path / f"{name}.h5", frames[..., ::step])
        flags = ("--poni", geom, "--azimuthal-bins", 36, "--split", split, "--bins", 9)
        flags += ("--no-detector-gaps",) * (step < 0)
        cakes.append(support.integrate(tmp_path / "out.h5", stack, *flags, "--device", "cpu"))
    assert np.isfinite(cakes[0].intensity[:, [0, -1]]).all()
    np.testing.assert_allclose(cakes[1].intensity, cakes[0].intensity, 1e-5)


def test_a_geom_takes_its_dataset_distance_energy_and_mask_from_the_input(tmp_path):
    frames, kept = FRAMES.reshape(2, -1, COLUMNS), FRAMES[0] > 190
    stack = support.write_stack(tmp_path / "run.h5", frames[::-1])
    support.write_stack(stack, frames, "/corrected")
    with h5py.File(stack, "r+") as file:
        file["stage"], file["energy"] = [1000 * CLEN] * 2, [12400, 12400.1]
        file["good"] = [kept.reshape(-1, COLUMNS)] * 2
    head = "clen = /stage\nphoton_energy = /energy\ndata = /corrected\nmask = /good\nmask_good = 1"
    geom = write_geom(tmp_path / "a.geom", head, slab=True)
    assert_true_pattern(pattern(stack, "--poni", geom), kept)
    with h5py.File(tmp_path / "result.h5") as file:
        assert "Wavelength: 9.998725" in file["entry/reduction/geometry"].asstr()[()]

    def change(name, place):
        with h5py.File(stack, "r+") as file:
            file[name][place] = 0
        return refusal(stack, "--poni", geom, "--unit", "q_A^-1" if name == "energy" else "r_mm")

    assert "/energy changes from frame to frame" in change("energy", 1)
    assert_true_pattern(pattern(stack, "--poni", geom, "--wavelength", 1e-10), kept)
    assert "/good changes from frame to frame" in change("good", 1)
    assert "/stage changes from frame to frame" in change("stage", 1)


def test_max_adu_marks_overloads(tmp_path, stack):
    geom = write_geom(tmp_path / "a.geom", HEAD + "max_adu = 230")
    result = pattern(stack, "--poni", geom, "--overloads", "skip")
    assert_true_pattern(result, FRAMES <= 230)
    assert list(result.overloads) == list((FRAMES > 230).sum((1, 2, 3)))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("30.0 mm", "95.3", "write mm or m"),
        ("30.0 mm", "30,5 mm", "comma"),
        ("12.4 keV", "12.4", "write keV or eV"),
        ("m1/coffset", "m1/cofset", "line 25, 'm1/cofset = 0.005': that key is unknown"),
        ("m2/res = 2000", "", "'m2' needs res"),
        ("m0/fs = +1x +0y", "m0/fs = +0x +1y", "directions in line"),
        ("m1/min_ss = 12", "m1/min_ss = 11", "'m1' shares pixels"),
        ("m3/max_fs = 19", "m3/max_fs = 20", "the frames are 48 x 20"),
        ("m3/res", "m3/data = /other\nm3/res", "differ in data"),
        ("m3/res", "m3/flag_equal = 0\nm3/res", "differ in their flags"),
        ("dim0", "flag_equal = 1\nflag_equal = 2\ndim0", "only one flag_equal"),
        ("dim0", "saturation_map = /map\ndim0", "not supported"),
        ("dim0", "mask = /nowhere\ndim0", "no dataset '/nowhere'"),
        ("dim1 = ss\ndim2 = fs", "dim1 = fs\ndim2 = ss", "in this order"),
        ("group_all", "coffset = 1\ngroup_all", "move it before the panels"),
        ("group_all", "".join(f"p{n}/res = 1\n" for n in range(4096)) + "group", "limit is 4096"),
    ],
    ids=lambda value: value[:20],
)
def test_a_geom_that_cannot_be_honoured_is_refused(tmp_path, old, new, words):
    stack = support.write_stack(tmp_path / "run.h5", FRAMES.reshape(2, -1, COLUMNS))
    geom = write_geom(tmp_path / "a.geom", slab=True)
    geom.write_text(geom.read_text().replace(old, new, 1))
    assert words in refusal(stack, "--poni", geom)


def write_nxmx(path, slab=False):
    """MODULES, under a turned support. The NeXus frame is half a turn from CrystFEL's here."""
    frames = FRAMES.reshape(2, -1, COLUMNS) if slab else FRAMES
    support.write_stack(path, frames)
    cosine, sine = np.cos(np.radians(20)), np.sin(np.radians(20))
    local = np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]]) * [-1, -1, 1]

    def step(group, name, value, units, vector, depends_on, kind="translation", **more):
        attributes = {"units": units, "vector": vector, "transformation_type": kind}
        group[name] = value
        group[name].attrs.update(attributes, depends_on=depends_on, **more)
        return group[name].name

    with h5py.File(path, "r+") as file:
        detector = file.create_group("entry/instrument/detector")
        for name in ("entry", "entry/data", "entry/instrument", "entry/instrument/detector"):
            file[name].attrs["NX_class"] = "NX" + name.split("/")[-1]
        rail = step(detector, "rail", 1000 * CLEN, "mm", [0, 0, 1], ".")
        arm = step(detector, "arm", 20, "deg", [0, 1, 0], rail, "rotation")
        for index, module in enumerate(MODULES):
            group = detector.create_group(f"module{index}")
            group.attrs["NX_class"] = "NXdetector_module"
            group["data_origin"] = [index * ROWS, 0] if slab else [index, 0, 0]
            group["data_size"] = [ROWS, COLUMNS] if slab else [1, ROWS, COLUMNS]
            offset = local @ (module.at(0, 0)[0, 0] - [0, 0, CLEN])
            for name, vector in (("fast", module.fs), ("slow", module.ss)):
                along = local @ vector
                step(
                    group, f"{name}_pixel_direction", 1 / module.res, "m", along, arm, offset=offset
                )
    return path


@pytest.mark.parametrize("slab", [False, True])
def test_nxmx_modules_give_the_true_pattern_and_a_geoms_cake(tmp_path, slab):
    stack = write_nxmx(tmp_path / "run.nxs", slab)
    assert_true_pattern(pattern(stack))
    geom = write_geom(tmp_path / "a.geom", slab=slab)
    own, given = (pattern(stack, "--azimuthal-bins", 7, *more) for more in ((), ("--poni", geom)))
    np.testing.assert_allclose(own.intensity, given.intensity, 1e-6)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("data_size", [COLUMNS, ROWS], "from slow to fast"),
        ("data_origin", [30, 0], "shares pixels"),
    ],
)
def test_nxmx_modules_that_do_not_fit_are_refused(tmp_path, field, value, words):
    stack = write_nxmx(tmp_path / "run.nxs", slab=True)
    with h5py.File(stack, "r+") as file:
        file[f"entry/instrument/detector/module3/{field}"][:] = value
    assert words in refusal(stack, "--unit", "2th_deg")


def test_a_corner_array_with_heights(tmp_path):
    corners = np.stack([spots(0, 0), spots(1, 0), spots(1, 1), spots(0, 1)], -2)[:3] - [0, 0, CLEN]
    corners = corners.reshape(-1, COLUMNS, 4, 3)[..., ::-1] + [0, 0.02, 0.02]
    detector = detectors.Detector(5e-4, 5e-4, max_shape=corners.shape[:2])
    detector.set_pixel_corners(corners.astype("f4"))
    detector.save(str(tmp_path / "steps.h5"))
    fields = {"Distance": CLEN, "Poni1": 0.02, "Poni2": 0.02, "Rot1": 0.3, "Rot2": -0.2}
    fields |= {"Detector": tmp_path / "steps.h5", "Detector_config": "{}"}
    poni = support.write_poni(tmp_path / "a.poni", **fields)
    found = probe(poni, range(3 * ROWS))
    theirs = pyFAI.load(str(poni))
    assert abs(found.radial - theirs.center_array(unit="2th_rad")).max() < 2e-7
    assert abs(found.corner_radial - theirs.corner_array(unit="2th_rad")[..., 0]).max() < 2e-7
    exact = exact_solid_angles(spots(0, 0), spots(1, 0), spots(1, 1), spots(0, 1))[:3]
    np.testing.assert_allclose(
        found.solid_angle.ravel(), exact.ravel() * (CLEN / 5e-4) ** 2, 1.5e-4
    )
    with pytest.raises(Refused, match="needs a flat detector"):
        probe(support.write_poni(poni, **fields, Parallax=True))
