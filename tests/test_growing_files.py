"""`ringsum live` on files that this process is still writing."""

import contextlib
import io
import json
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import support
from bliss_files import SHAPE, START, add_camera, add_scan, frames_of_scan
from source_support import BSLZ4, DATA, frames_of, write_data_files, write_master

FLAGS = ["--poni", "a.poni", "--bins", "8", "--device", "cpu", "--threads", "1"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_poni("a.poni", SHAPE)


@contextlib.contextmanager
def live(*words, status=0):
    """Yields a list that holds each scan's report once the command has ended by itself."""
    command = [support.PROGRAM, "live", *map(str, words), *FLAGS]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=support.environment(), **pipes) as process:
        try:
            assert "ready" in process.stdout.readline(), process.stderr.read()
            reports = []
            yield reports
            output, said = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == status, said
    reports += map(json.loads, output.splitlines())


def rows_done(path):
    try:
        with h5py.File(path, locking=False) as file:
            return np.count_nonzero(file["entry/frames/status"][()] == support.INTEGRATED)
    except (OSError, KeyError):
        return 0


def wait_for_rows(count, path="o.h5"):
    deadline = time.monotonic() + 60
    while rows_done(path) < count:
        assert time.monotonic() < deadline, f"{rows_done(path)} of {count} rows came"
        time.sleep(0.02)
    assert rows_done(path) == count


def stall():
    """A writer's pause, long enough for its file to seem settled."""
    time.sleep(0.8)


def expect_as_integrate(*inputs, path="o.h5", status=0):
    wanted = support.integrate(Path("wanted.h5"), *inputs, FLAGS, status=status)
    found = support.read_result(path)
    assert_array_equal(found.status, wanted.status)
    assert_array_equal(found.intensity, wanted.intensity)


def test_a_master_and_data_files_that_are_downloaded():
    Path("detector").mkdir()
    files = write_data_files(Path("detector"), frames_of(6), 2)
    mask = np.zeros(SHAPE, "u4")
    mask[3:6] = 1
    with live("scan_master.h5", "-o", "o.h5"):
        write_master(Path("."), 3, promised=6, pixel_mask=mask)
        Path(files[0].name).write_bytes(files[0].read_bytes())
        wait_for_rows(2)
        assert list(support.read_result("o.h5").status[2:]) == [4] * 4
        with open(files[1].name, "wb", buffering=0) as file:
            file.write(files[1].read_bytes()[:-100])
            stall()
            file.write(files[1].read_bytes()[-100:])
        Path(files[2].name).write_bytes(files[2].read_bytes())
    expect_as_integrate("scan_master.h5")


def test_a_folder_goes_from_master_to_master_past_an_aborted_one():
    Path("ready").mkdir()
    with live("raw", "-o", "{stem}.h5", "--stop-after", 2, "--idle", 1, status=3) as reports:
        for run, saved in ((1, 2), (2, 4)):
            with h5py.File(f"ready/run_{run}_master.h5", "w") as master:
                master["entry/instrument/detector/detectorSpecific/nimages"] = 4
                for number, part in enumerate(np.split(frames_of_scan(run), 2), 1):
                    name = f"run_{run}_data_{number:06}.h5"
                    master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, DATA)
                    if 2 * number <= saved:
                        support.write_stack(Path("ready", name), part)
        Path("ready").rename("raw")  # all at once, or a slow disk would be taken for silence
    assert [report["scan"] for report in reports] == [1, 2]
    expect_as_integrate("raw/run_1_master.h5", path="run_1_master.h5", status=3)
    expect_as_integrate("raw/run_2_master.h5", path="run_2_master.h5")


@pytest.mark.parametrize("swmr", [True, False], ids=["SWMR", "flushed"])
def test_a_frame_of_an_open_file_exists_once_its_chunk_does(swmr):
    frames = frames_of(5)
    with (
        live("a.h5", "-o", "o.h5"),
        h5py.File("a.h5", "w", libver="latest" if swmr else None) as file,
    ):
        data = file.create_dataset(
            DATA, (0, *SHAPE), "u4", maxshape=(None, *SHAPE), chunks=(1, *SHAPE), **BSLZ4
        )
        if swmr:
            file.swmr_mode = True
        for end, written in ((3, 2), (5, 4)):
            data.resize(end, axis=0)
            data[written - 2 : written] = frames[written - 2 : written]
            file.flush()
            wait_for_rows(written)
        data[4] = frames[4]
    expect_as_integrate("a.h5")


def test_contiguous_frames_wait_until_the_file_is_closed():
    with live("a.h5", "-o", "o.h5"), h5py.File("a.h5", "w") as file:
        data = file.create_dataset(DATA, data=np.zeros((3, *SHAPE), "u4"))
        file.flush()
        stall()
        data[:] = frames_of(3)
    expect_as_integrate("a.h5")


def test_one_calibration_serves_no_scan_whose_detector_has_moved():
    for number, position in enumerate((250.0, 400.0, 250.0), 1):
        with h5py.File(dataset := add_scan(Path("a_0001/a_0001.h5"), number), "a") as file:
            file[f"{number}.1/instrument/positioners/detx"] = position
    with live(dataset, "-o", "{scan}.h5", "--stop-after", 3, status=3) as reports:
        pass
    assert "detx is 400" in reports[1]["refusal"]
    assert sorted(path.name for path in Path().glob("*.h5")) == ["1.h5", "3.h5"]


def test_bliss_frames_come_from_lima_and_wait_for_their_monitor():
    dataset = add_scan(Path("a_0001/a_0001.h5"), 1, cameras=())
    add_scan(dataset, 2, saved=3, asked=4)
    flags = ["--camera", "eiger", "--monitor", "mon"]
    run = live(dataset, *flags, "-o", "{scan}.h5", "--stop-after", 2, status=3)
    with run as reports, h5py.File(dataset, "a") as file:
        entry = file.create_group("3.1")
        entry["start_time"] = "2024-03-01T09:30:00+01:00"
        entry["instrument/eiger/acq_parameters/acq_nb_frames"] = 4
        entry["measurement/epoch"] = START + np.arange(4)
        monitor = entry.create_dataset("measurement/mon", data=[2.0, 3.0], maxshape=(None,))
        add_camera(entry, "eiger", frames_of_scan(3), link=False)
        file.flush()
        wait_for_rows(2, "3.h5")
        monitor.resize((4,))
        monitor[2:] = 4, 5
        file.flush()
        wait_for_rows(4, "3.h5")
        layout = h5py.VirtualLayout((4, *SHAPE), "u4")
        layout[:] = h5py.VirtualSource("scan0003/eiger_0000.h5", DATA, layout.shape)
        data = entry.create_virtual_dataset("instrument/eiger/data", layout)
        entry["measurement/eiger"] = h5py.SoftLink(data.name)
        entry["end_time"] = "2024-03-01T09:31:00+01:00"
    assert [report["scan"] for report in reports] == [2, 3]
    expect_as_integrate(dataset, flags, "--scans", 2, path="2.h5", status=3)
    expect_as_integrate(dataset, flags, "--scans", 3, path="3.h5")


@pytest.mark.parametrize("is_linked", [True, False], ids=["linked", "from Lima's files"])
def test_a_bliss_scan_that_states_limits_is_resumed_after_live(is_linked):
    dataset = add_scan(Path("a_0001/a_0001.h5"), 1, cameras=(), running=True)
    frames = frames_of_scan(1)
    with h5py.File(dataset, "a") as file:
        detector = file.require_group("1.1/instrument/eiger")
        detector.attrs["NX_class"] = "NXdetector"
        detector.update({"saturation_value": 10**6, "data_offset": 2, "pixel_mask": np.eye(*SHAPE)})
        detector["acq_parameters/acq_nb_frames"] = 4
        add_camera(file["1.1"], "eiger", frames, link=is_linked)
    with live(dataset, "--camera", "eiger", "-o", "o.h5"):
        pass
    with h5py.File(dataset, "a") as file:
        if not is_linked:
            layout = h5py.VirtualLayout(frames.shape, frames.dtype)
            layout[:] = h5py.VirtualSource("scan0001/eiger_0000.h5", DATA, frames.shape)
            data = file.create_virtual_dataset("1.1/instrument/eiger/data", layout)
            file["1.1/measurement/eiger"] = h5py.SoftLink(data.name)
        file["1.1/end_time"] = "2024-03-01T09:31:00+01:00"
    flags = [f"{dataset}::/1.1", "--camera", "eiger"]
    support.run("integrate", flags, FLAGS, "-o", "o.h5", "--resume")
    expect_as_integrate(flags)


def test_an_image_that_is_slow_keeps_its_row():
    frames = frames_of(3)
    np.save(buffer := io.BytesIO(), frames[1])
    with live("raw", "-o", "o.h5", "--max-frames", 3):
        Path("raw").mkdir()
        np.save("raw/mask.npy", frames[0])
        np.save("raw/Ni_000.npy", frames[0])
        wait_for_rows(1)
        with open("raw/Ni_001.npy", "wb", buffering=0) as file:
            file.write(buffer.getvalue()[:-8])
            stall()
            file.write(buffer.getvalue()[-8:])
        np.save("raw/Ni_002.npy", frames[2])
    expect_as_integrate("raw/Ni_*.npy")


def test_an_image_that_never_comes_keeps_its_row():
    Path("ready").mkdir()
    with live("raw", "-o", "o.h5", "--idle", 0.5, status=3):
        for number, frame in zip((0, 1, 2, 4), frames_of(4), strict=True):
            np.save(f"ready/Ni_{number:03}.npy", frame)
        Path("ready").rename("raw")
    assert list(support.read_result("o.h5").status) == [0, 0, 0, support.MISSING, 0]
    expect_as_integrate("raw/Ni_*.npy", status=3)


def test_update_brings_in_counters_that_came_after_their_frames():
    dataset = Path("a_0001/a_0001.h5")
    add_scan(dataset, 1, cameras=())
    flags = [dataset, "--camera", "eiger", "-o", "o.h5"]
    with live(*flags), h5py.File(dataset, "a") as file:
        entry = file.create_group("2.1")
        entry["start_time"] = "2024-03-01T09:30:00+01:00"
        entry["instrument/eiger/acq_parameters/acq_nb_frames"] = 4
        entry["measurement/heat"] = np.zeros(4)  # laid out ahead
        frames = frames_of_scan(2)
        lima = support.write_stack(Path("a_0001/eiger_0000.h5"), frames[:2])
        layout = h5py.VirtualLayout(frames.shape, frames.dtype)
        layout[:2] = h5py.VirtualSource(lima.name, DATA, (2, *SHAPE))
        layout[2:] = h5py.VirtualSource("eiger_0001.h5", DATA, (2, *SHAPE))
        entry.create_virtual_dataset("measurement/eiger", layout)
        file.flush()
        wait_for_rows(2)
        entry["measurement/heat"][:] = 5, 6, 7, 8
        support.write_stack(Path("a_0001/eiger_0001.h5"), frames[2:])
        entry["end_time"] = "2024-03-01T09:31:00+01:00"
    support.run("integrate", f"{dataset}::/2.1", flags[1:], FLAGS, "--update")
    with h5py.File("o.h5") as file:
        assert file["entry/frames/motors/heat"][()].tolist() == [5, 6, 7, 8]
