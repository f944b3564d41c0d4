"""Small simulated experiments, described as cases for the oracle."""

import json

import numpy as np

import support
from oracle import Case

SHAPE = (90, 110)
PIXEL = 2.0**-12  # about 0.24 mm, and exact, so that the beam can lie exactly on a corner
TILTED = {"Rot1": 0.11, "Rot2": -0.07, "Rot3": 0.3}
MODELS = {"Pilatus100k": (195, 487), "Pilatus200k": (407, 487), "Lambda60k": (256, 256)}

# What True stands for as the value of an option.
IMAGES = {
    "mask": lambda random, shape: (
        (random.random(shape) < 0.05) | (np.arange(shape[0]) < 7)[:, None]
    ),
    "dark": lambda random, shape: random.uniform(0, 8, shape).astype("f4"),
    "flat": lambda random, shape: random.uniform(0.9, 1.1, shape).astype("f4"),
    "absorption": lambda random, shape: random.uniform(0.85, 0.95, shape).astype("f4"),
    "variance": lambda random, shape: random.uniform(40, 90, shape).astype("f4"),
}


def write_geometry(path, shape=SHAPE, model=None, orientation=3, beam=None, tilt=TILTED):
    """`beam` is the point of normal incidence, in pixels."""
    config = {"orientation": orientation}
    if model is None:
        config |= {"pixel1": PIXEL, "pixel2": PIXEL, "max_shape": list(shape)}
    row, column = beam or (0.413 * shape[0], 0.571 * shape[1])
    pixel = 55e-6 if model == "Lambda60k" else 172e-6 if model else PIXEL
    fields = {"Detector": model or "Detector", "Detector_config": json.dumps(config)}
    fields |= {"Distance": 0.04, "Poni1": row * pixel, "Poni2": column * pixel}
    return support.write_poni(path, **fields, **tilt)


def draw_frames(random, count, shape, dtype, planted=()):
    """Poisson counts that vary gently along both axes. Each planted value hits 1 pixel in 100."""
    rows, columns = np.indices(shape)
    means = 60 + 6 * np.sin(rows / 9) + 5 * np.cos(columns / 13)
    frames = random.poisson(means, (count, *shape)).astype(dtype)
    if frames.dtype.kind == "f":
        frames += random.random(frames.shape)
    for value in planted:
        frames[random.random(frames.shape) < 0.01] = value
    return frames


def simulate(folder, seed=0, count=2, dtype="uint32", planted=(), geometry=None, **options):
    """Writes frames and a geometry. `options` are those of a Case."""
    random, geometry = np.random.default_rng(seed), geometry or {}
    shape = MODELS.get(geometry.get("model"), geometry.get("shape", SHAPE))
    frames = options.pop("frames", None)
    if frames is None:
        frames = draw_frames(random, count, shape, dtype, planted)
    for name, draw in IMAGES.items():
        if options.get(name) is True:
            options[name] = draw(random, shape)
    if options.get("monitor") is True:
        options["monitor"] = random.uniform(0.5, 3, len(frames))
    if "variance" in options:
        options["errors"] = None
    poni = write_geometry(folder / "geometry.poni", **geometry | {"shape": shape})
    return Case(support.write_stack(folder / "frames.h5", frames), frames, poni, **options)
