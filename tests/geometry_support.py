"""What the geometry tests share. geometry_probe is built with the unit tests."""

import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import support

PROBE = support.PROGRAM.with_name("geometry_probe")
POLARIZATION = (0.9, 0.3)  # as in geometry_probe.cpp
ARRAYS = {
    "radial": np.float64,
    "chi": np.float64,
    "corner_radial": np.float32,
    "corner_chi": np.float32,
    "solid_angle": np.float32,
    "polarization": np.float32,
    "across_wedge": np.uint8,
}


class Refused(Exception):
    """The probe's message."""


def probe(
    poni, rows=(), shape=(0, 0), unit="2th_rad", flip_rows=False, second="chi_rad", sample=(0, 0, 1)
):
    """`radial` and `chi` are the values of `unit` and `second`, in their base units."""
    if not PROBE.is_file():
        pytest.skip(f"{PROBE} is not built; configure with -DRINGSUM_TESTS=ON")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        units = ",".join(map(str, [unit, second, *sample]))
        words = [PROBE, poni, folder, *shape, units, int(flip_rows), *rows]
        done = subprocess.run(list(map(str, words)), capture_output=True, errors="replace")
        if done.returncode == 2:
            raise Refused(done.stderr)
        assert done.returncode == 0, done.stderr
        summary, text = done.stdout.split("\n", 1)
        height, width, flags = map(int, summary.split())
        found = SimpleNamespace(
            shape=(height, width), flags_invalid=bool(flags), poni=text, notices=done.stderr
        )
        mask = np.fromfile(folder / "mask", np.uint8)
        found.mask = mask.reshape(height, width) if mask.size else None
        for array, dtype in ARRAYS.items() if len(rows) else ():
            per_pixel = (4,) if array.startswith("corner") else ()
            setattr(found, array, np.fromfile(folder / array, dtype).reshape(-1, width, *per_pixel))
        return found


def assert_same_mask(ours, theirs):
    if ours is None or theirs is None:
        assert not np.any(ours) and not np.any(theirs)
    else:
        assert np.array_equal(ours, theirs != 0)


def assert_same_centres(found, integrator, rows):
    """Compares where the centres lie across the beam. `found` must be in the unit r_m."""
    index1, index2 = np.meshgrid(rows, np.arange(found.shape[1]), indexing="ij")
    # pyFAI evaluates splines, and holds pixels that are not contiguous, in float32.
    detector = integrator.detector
    metres = 5e-8 if not detector.IS_CONTIGUOUS else 2e-9 if detector.spline else 1e-11
    _, y, x = integrator.calc_pos_zyx(d1=index1.astype(float), d2=index2.astype(float))
    assert np.abs(found.radial * np.exp(1j * found.chi) - (x + 1j * y)).max() < metres


def assert_same_corners(found, integrator, metres=3e-8):
    """Likewise for the corners of all rows, to the precision of float32."""
    theirs = integrator.corner_array(found.shape, unit="r_m", scale=False).astype(float)
    ours = found.corner_radial * np.exp(1j * found.corner_chi.astype(float))
    assert np.abs(ours - theirs[..., 0] * np.exp(1j * theirs[..., 1])).max() < metres


def spline_text(height, width):
    """Fit2D's fixed columns, in which a minus sign touches the number before it."""
    random = np.random.default_rng(0)

    def columns(values):
        fields = [f"{value:14.7E}" for value in values]
        return "".join("".join(fields[i : i + 5]) + "\n" for i in range(0, len(fields), 5))

    def surface(inner_x, inner_y):
        x, y = [0] * 4 + inner_x + [width] * 4, [0] * 4 + inner_y + [height] * 4
        coefficients = random.uniform(-1.5, 1.5, (len(x) - 4) * (len(y) - 4))
        return f"{len(x):6}{len(y):6}\n{columns(x)}{columns(y)}{columns(coefficients)}"

    return (
        "SPATIAL DISTORTION SPLINE INTERPOLATION COEFFICIENTS\n\n"
        f"  VALID REGION\n{columns([0, 0, width, height])}\n"
        f"  GRID SPACING, X-PIXEL SIZE, Y-PIXEL SIZE\n{columns([2500, 47, 52])}\n"
        f"  X-DISTORTION\n{surface([20, 33], [25])}\n"
        f"  Y-DISTORTION\n{surface([], [10, 30])}"
    )
