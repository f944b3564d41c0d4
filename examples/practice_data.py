"""Write the made-up measurements that the tutorial and the guides use: `practice_data.py FOLDER`.

Frames are EDF files with Poisson noise, and with their counters and motors in the header. Each
experiment's function states its true answer. Needs only NumPy.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]

FULL_BEAM = 1e5  # the i0 at which a pixel gets the counts that the formulas below give
HOT_PIXELS = ((40, 171), (150, 33), (201, 190))


class Station:
    """A square detector at right angles to a horizontally polarised beam, with row 0 on top."""

    def __init__(
        self, size: int, pixel: float, distance: float, wavelength: float, beam_row: float
    ) -> None:
        self.poni = (
            "poni_version: 2.1\nDetector: Detector\n"
            f'Detector_config: {{"pixel1": {pixel}, "pixel2": {pixel}, '
            f'"max_shape": [{size}, {size}]}}\n'
            f"Distance: {distance}\nPoni1: {beam_row * pixel:g}\nPoni2: {size / 2 * pixel:g}\n"
            f"Rot1: 0\nRot2: 0\nRot3: 0\nWavelength: {wavelength}\n"
        )
        rows, columns = np.indices((size, size)) + 0.5
        self.beamstop = np.hypot(rows - beam_row, columns - size / 2) < size / 32
        right, up = (columns - size / 2) * pixel, (beam_row - rows) * pixel
        path = np.sqrt(right**2 + up**2 + distance**2)
        k = 2 * np.pi / (wavelength * 1e10)  # 1/angstrom, as are all q
        self.q_right, self.q_up = k * right / path, k * up / path
        self.q_beam = k * (distance / path - 1)
        self.q: Array = np.sqrt(self.q_right**2 + self.q_up**2 + self.q_beam**2)
        solid_angle, polarization = (distance / path) ** 3, 1 - (right / path) ** 2
        self.response = solid_angle * polarization * ~self.beamstop
        self.hot_pixels: tuple[tuple[int, int], ...] = ()
        self.random = np.random.default_rng(size)

    def save(self, folder: Path, name: str) -> None:
        (folder / f"{name}.poni").write_text(self.poni)
        np.save(folder / f"{name}_beamstop.npy", self.beamstop)

    def expose(self, file: Path, scattering: Array, beam: float = 1, **header: float) -> None:
        i0 = round(FULL_BEAM * beam * self.random.uniform(0.8, 1.2))
        flux = i0 / FULL_BEAM * header.get("transmission", 1)
        frame = self.random.poisson(scattering * self.response * flux).astype("<i4")
        for pixel in self.hot_pixels:
            frame[pixel] = 60_000
        write_edf(file, frame, {"i0": i0, **header})


def write_edf(file: Path, frame: npt.NDArray[np.int32], header: Mapping[str, float]) -> None:
    keys = {
        "ByteOrder": "LowByteFirst",
        "DataType": "SignedInteger",
        "Dim_1": frame.shape[1],
        "Dim_2": frame.shape[0],
        "Size": frame.nbytes,
        **header,
    }
    text = "{\n" + "".join(f"{key} = {value} ;\n" for key, value in keys.items())
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((text.ljust(510) + "}\n").encode() + frame.tobytes())


def peak(x: Array, centre: float, width: float) -> Array:
    return np.exp(-(((x - centre) / width) ** 2) / 2)


def capillary(q: Array) -> Array:
    return 30 + 80 * peak(q, 1.6, 0.6)


def ceria(station: Station, raw: Path) -> None:
    """CeO2, a = 5.4116 angstrom, in a capillary. Frame 3 has no beam, and frame 7 is cut short."""
    heights = {3: 1000, 4: 280, 8: 560, 11: 450, 12: 90, 16: 80, 19: 170}  # by h² + k² + l²
    q = station.q
    rings = sum(h * peak(q, 2 * np.pi * n**0.5 / 5.4116, 0.05) for n, h in heights.items())
    for n in range(10):
        station.expose(raw / f"empty/empty_{n:04}.edf", capillary(q))
        beam = 0.001 if n == 3 else 1
        station.expose(raw / f"ceria/ceria_{n:04}.edf", capillary(q) + rings, beam)
    cut = raw / "ceria/ceria_0007.edf"
    cut.write_bytes(cut.read_bytes()[:100_000])


def heating(station: Station, raw: Path) -> None:
    """A lattice that expands by 2e-5 per kelvin, and a second phase that is half grown at 500 K."""
    q = station.q
    for n, kelvin in enumerate(range(300, 620, 10)):
        host = 800 * peak(q, 3 / (1 + 2e-5 * (kelvin - 300)), 0.05)
        grown = 400 / (1 + np.exp((500 - kelvin) / 20)) * peak(q, 3.6, 0.05)
        file = raw / f"heating/scan{n // 8 + 1}_{n % 8:04}.edf"
        station.expose(file, capillary(q) + host + grown, temperature=kelvin)


def tomogram(station: Station, raw: Path) -> None:
    """Two rods of different phases, which give 500 counts for each mm that the beam crosses."""
    rods = ((2.0, 0.4, 0.0, 0.4), (3.2, -0.4, 0.4, 0.3))  # q, then x, y and the radius in mm
    for line, shift in enumerate(np.linspace(-1, 1, 21).round(1)):
        angles = np.arange(0, 180, 10.0)[:: -1 if line % 2 else 1]
        for n, omega in enumerate(angles):
            scattering = np.full_like(station.q, 20)
            for q, x, y, radius in rods:
                miss = shift - x * np.cos(np.radians(omega)) - y * np.sin(np.radians(omega))
                chord = 2 * max(radius**2 - miss**2, 0) ** 0.5
                scattering += 500 * chord * peak(station.q, q, 0.15)
            file = raw / f"tomo/line{line + 1:02}_{n:04}.edf"
            station.expose(file, scattering, shift=shift, omega=omega)


def solution(station: Station, raw: Path) -> None:
    """Spheres of 50 angstrom radius with I(0) = 2000, in a buffer that transmits more alone."""
    x = station.q * 50
    spheres = 2000 * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    buffer = 50 + 0.02 / station.q**2
    for n in range(5):
        station.expose(raw / f"buffer/buffer_{n:04}.edf", buffer, transmission=0.8)
        station.expose(raw / f"spheres/spheres_{n:04}.edf", buffer + spheres, transmission=0.6)


def film(station: Station, raw: Path) -> None:
    """At 0.2 degrees: flat lamellae 16 angstrom apart, and 3.8 angstrom stacking in them."""
    cos, sin = np.cos(np.radians(0.2)), np.sin(np.radians(0.2))
    normal = station.q_up * cos - station.q_beam * sin
    in_plane = np.sqrt(station.q**2 - normal**2)
    scattering = 10 + 300 * peak(in_plane, 2 * np.pi / 3.8, 0.05) * peak(normal, 0, 0.3)
    for order in (1, 2, 3):
        lamellae = peak(normal, order * 2 * np.pi / 16, 0.03) * peak(in_plane, 0, 0.1)
        scattering += 3000 / order**2 * lamellae
    above_horizon = normal > 2 * np.pi * sin
    station.expose(raw / "film/film.edf", scattering * above_horizon, incidence=0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="must not exist yet")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists already")
    folder.mkdir(parents=True)

    powder = Station(256, 3e-4, 0.2, 2.5e-11, beam_row=128)
    powder.hot_pixels = HOT_PIXELS
    experiments = {
        "powder": (powder, [ceria, heating]),
        "tomo": (Station(64, 1.2e-3, 0.2, 2.5e-11, beam_row=32), [tomogram]),
        "saxs": (Station(256, 3e-4, 2.0, 1e-10, beam_row=128), [solution]),
        "film": (Station(256, 3e-4, 0.11, 1e-10, beam_row=240), [film]),
    }
    for name, (station, measurements) in experiments.items():
        station.save(folder, name)
        for measure in measurements:
            measure(station, folder / "raw")


if __name__ == "__main__":
    main()
