"""A detector of panels on one core: ringsum with a .geom file, against pyFAI with the same corners.

The frames are `powder`'s. Each of the eight modules is shifted, turned and set at its own distance.
ringsum is timed as a whole command, file to file; pyFAI without its set-up, and writing nothing.
"""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import harness

# isort: split
import numpy as np
from pyFAI.detectors import Detector

from peers import CpuPeer, Task

MODULE, GAP, SHAPE = (512, 1028), (38, 12), (2162, 2068)
PIXEL, WAVELENGTH, DISTANCE, BEAM = 75e-6, 4e-11, 0.2, (1020, 935)
DISTINCT_FRAMES, FRAMES = 256, 4096


def write_geometry(folder: Path) -> np.ndarray:
    """Writes panels.geom, and panels.poni for pyFAI. Returns the true solid angles."""
    lines = [f"clen = {DISTANCE} m", f"wavelength = {WAVELENGTH} m", f"res = {1 / PIXEL}"]
    corners, solid_angle = np.zeros((*SHAPE, 4, 3), "f4"), np.zeros(SHAPE, "f4")
    random = np.random.default_rng(0)
    for index, place in enumerate(itertools.product(range(4), range(2))):
        top, left = np.multiply(place, np.add(MODULE, GAP))
        x, y = [left - BEAM[1], top - BEAM[0]] + random.uniform(-2, 2, 2)
        turn, height = random.uniform(-2e-3, 2e-3), (index - 3.5) * 2e-4
        cosine, sine = np.cos(turn), np.sin(turn)
        keys = {"min_ss": top, "max_ss": top + MODULE[0] - 1, "corner_y": y, "coffset": height}
        keys |= {"min_fs": left, "max_fs": left + MODULE[1] - 1, "corner_x": x}
        keys |= {"fs": f"{cosine:+.15f}x {sine:+.15f}y", "ss": f"{-sine:+.15f}x {cosine:+.15f}y"}
        lines += [f"m{index}/{key} = {value}" for key, value in keys.items()]

        ss, fs = np.indices(MODULE)[..., None] + np.reshape([0, 1, 1, 0, 0, 0, 1, 1], (2, 1, 1, 4))
        u, v = PIXEL * (y + fs * sine + ss * cosine), PIXEL * (x + fs * cosine - ss * sine)
        part = np.s_[top : top + MODULE[0], left : left + MODULE[1]]
        corners[part] = np.stack([np.full_like(u, height), u, v], -1)
        z = DISTANCE + height
        solid_angle[part] = z * DISTANCE**2 / (u.mean(-1) ** 2 + v.mean(-1) ** 2 + z**2) ** 1.5
    (folder / "panels.geom").write_text("\n".join(lines))

    detector = Detector(PIXEL, PIXEL, max_shape=SHAPE)
    detector.set_pixel_corners(corners)
    detector.mask = solid_angle == 0
    detector.save(str(folder / "panels.h5"))
    (folder / "panels.poni").write_text(
        f"Detector: {folder / 'panels.h5'}\nDistance: {DISTANCE}\nWavelength: {WAVELENGTH}\n"
    )
    return solid_angle


def measure(folder: Path, scale: float) -> None:
    distinct = max(2, round(DISTINCT_FRAMES * min(scale, 1)))
    stack, _ = harness.synthesise(folder, "powder", distinct)
    copies = max(1, round(FRAMES / DISTINCT_FRAMES * scale))
    harness.link_series([stack], folder / "series", copies)
    solid_angle = write_geometry(folder)
    with np.errstate(invalid="ignore"):  # the gaps have no corners, and so no normals
        peer = CpuPeer(stack, folder / "panels.poni", Task())
    peer.options["solidangle"] = solid_angle  # pyFAI's own ignores a module's distance
    ours = theirs = 0.0
    with harness.pinned({min(os.sched_getaffinity(0))}):
        for _ in range(3 if scale >= 1 else 1):
            run = harness.integrate(
                folder / "series", folder / "panels.geom", rows=[0, distinct - 1]
            )
            ours, theirs = max(ours, run.rate), max(theirs, peer.rate(2))
    peer.check(0, run.intensity[0], "ringsum")
    peer.check(distinct - 1, run.intensity[1], "ringsum")
    harness.print_head("One core", "Frames", "ringsum, frames/s", "pyFAI, frames/s", "Ratio")
    cells = (f"{distinct * copies:,}", f"{ours:,.0f}", f"{theirs:.1f}", f"{ours / theirs:.1f}")
    harness.print_row("8 panels, `powder`", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="make the scratch folder here")
    parser.add_argument("--scale", type=float, default=1, help="factor on the length of the runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        measure(Path(scratch), arguments.scale)


if __name__ == "__main__":
    main()
