"""Writes scans as ESRF's Bliss and Lima do."""

from pathlib import Path

import h5py
import numpy as np

import support

START = 1.7e9
SHAPE = (12, 20)


def frames_of_scan(number, count=4):
    return support.random_frames(count, SHAPE, "uint32", number)


def add_camera(entry, name, frames, link=True):
    folder, scan = Path(entry.file.filename).parent, int(float(entry.name[1:]))
    lima = Path(f"scan{scan:04}", f"{name}_0000.h5")
    (folder / lima.parent).mkdir(exist_ok=True)
    support.write_stack(folder / lima, frames)
    if link:
        layout = h5py.VirtualLayout(frames.shape, frames.dtype)
        layout[:] = h5py.VirtualSource(str(lima), "/entry/data/data", frames.shape)
        entry.require_group(f"instrument/{name}").attrs["NX_class"] = "NXdetector"
        data = entry.create_virtual_dataset(f"instrument/{name}/data", layout)
        entry[f"measurement/{name}"] = h5py.SoftLink(data.name)


def add_scan(path, number, cameras=("eiger",), points=4, saved=None, running=False, asked=None):
    """Its frames are frames_of_scan(number), and its monitor is 10 x number + point."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        entry = file.create_group(f"{number}.1")
        entry["title"], entry["sample/name"] = f"loopscan {number}", "LaB6"
        entry["start_time"] = "2024-03-01T09:30:00+01:00"
        if not running:
            entry["end_time"] = "2024-03-01T09:31:00+01:00"
        entry["measurement/epoch"] = START + 100 * number + np.arange(points)
        entry["measurement/mon"] = 10.0 * number + np.arange(points)
        entry["instrument/positioners/hry"] = number / 2
        for name in cameras:
            add_camera(entry, name, frames_of_scan(number, points)[:saved], link=not running)
            if asked is not None:
                entry[f"instrument/{name}/acq_parameters/acq_nb_frames"] = asked
    return path


def link_scans(index, dataset):
    """As a proposal's or a sample's file lists them."""
    with h5py.File(dataset) as scans, h5py.File(index, "a") as file:
        for name in scans:
            target = str(dataset.relative_to(index.parent))
            file[f"{dataset.stem}_{name}"] = h5py.ExternalLink(target, "/" + name)
