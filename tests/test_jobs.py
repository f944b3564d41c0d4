"""A result for each scan: output names with fields, --update and --dry-run."""

import json
import os
import resource
import signal
import subprocess

import h5py
import numpy as np
import pytest

import support
from bliss_files import SHAPE, add_camera, add_scan, frames_of_scan

NAME = "out/{folder}/{stem}_{scan:04}.h5"


@pytest.fixture
def beamtime(tmp_path, monkeypatch):
    """Two samples, with scans of 3, 7, 11 and 15 frames."""
    monkeypatch.chdir(tmp_path)
    for sample in "ab":
        for number in range(1, 5):
            add_scan(tmp_path / f"raw/{sample}/{sample}.h5", number, points=4 * number - 1)
    support.write_poni(tmp_path / "g.poni", SHAPE)
    return tmp_path


def arguments(*flags, output=NAME):
    fixed = "integrate raw --recursive --poni g.poni --report report.json"
    return [*fixed.split(), *flags, "-o", output]


def actions(*flags, status=0, output=NAME):
    support.run(arguments(*flags, output=output), status=status)
    with open("report.json") as report:
        return {job["output"]: job["action"] for job in json.load(report)["jobs"]}


def changed(*flags, status=0):
    found = actions("--update", *flags, status=status)
    return {os.path.basename(name): action for name, action in found.items() if action != "skip"}


def read(path, *names):
    with h5py.File(path) as file:
        return [file["entry"][name][()] for name in names]


@pytest.mark.parametrize(
    "flags",
    ["", "--monitor mon --errors poisson", "--sum 4 --monitor mon", "--sum scan --frames 1::2"],
)
def test_scans_that_share_batches_get_the_bits_of_runs_of_their_own(beamtime, flags):
    flags = [*flags.split(), "--device", "cpu", "--bins", "8"]
    assert len(actions(*flags, "--threads", "3")) == 8
    for number in (1, 3, 4):
        alone = f"alone{number}.h5"
        fixed = ["integrate", f"raw/b/b.h5::/{number}.1", "--poni", "g.poni"]
        support.run(fixed, flags, "-o", alone)
        names = ("data/I", "frames/status", "frames/point")
        ours, theirs = read(f"out/b/b_{number:04}.h5", *names), read(alone, *names)
        assert np.isfinite(ours[0]).all()
        for one, other in zip(ours, theirs, strict=True):
            assert one.tobytes() == other.tobytes()


def test_each_engine_gives_each_scan_its_own_frames(beamtime, engine):
    actions(*engine, "--bins", "1", "--no-solid-angle", "--split", "none")
    for number in range(1, 5):
        means = frames_of_scan(number, 4 * number - 1).mean(axis=(1, 2))
        assert read(f"out/a/a_{number:04}.h5", "data/I")[0][:, 0] == pytest.approx(means, 1e-6)


def test_scans_with_one_name_form_one_job(beamtime):
    assert list(actions("--scans", "2-3", output="out/{stem}.h5")) == ["out/a.h5", "out/b.h5"]
    assert read("out/a.h5", "frames/scan")[0].tolist() == [0] * 7 + [1] * 11


def test_update_does_only_what_is_new_or_stale(beamtime):
    assert set(changed("--scans", "1-3").values()) == {"create"}
    before = (beamtime / "out/a/a_0001.h5").stat()
    assert changed() == {"a_0004.h5": "create", "b_0004.h5": "create"}
    add_scan(beamtime / "raw/a/a.h5", 5)
    assert changed() == {"a_0005.h5": "create"}
    with h5py.File("raw/b/scan0002/eiger_0000.h5", "a") as file:
        file["entry/data/data"][0] = 0
    with h5py.File("raw/b/b.h5", "a") as file:
        file["3.1/measurement/mon"][0] = 99
    set_status("out/a/a_0002.h5", 1, support.NOT_YET_DONE)
    assert changed() == {"a_0002.h5": "finish", "b_0002.h5": "replace", "b_0003.h5": "replace"}
    assert np.nanmax(read("out/b/b_0002.h5", "data/I")[0][0]) == 0
    assert not read("out/a/a_0002.h5", "frames/status")[0].any()
    assert changed() == {}
    assert (beamtime / "out/a/a_0001.h5").stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize(
    "name, first, second",
    [
        ("saturation_value", 10**6, 2),
        ("underload_value", 0, 10**6),
        ("bit_depth_image", 16, 2),
        ("data_scaling_factor", 2, 3),
        ("data_offset", 2, 3),
        ("pixel_mask", np.eye(*SHAPE, dtype="u4"), np.eye(*SHAPE, 1, dtype="u4")),
    ],
)
@pytest.mark.parametrize("output", [NAME, "out/{stem}.h5"])
def test_update_sees_what_is_edited_in_a_bliss_file(beamtime, name, first, second, output):
    def update(flag="--update"):
        support.run(arguments(flag, "--bins", "1", output=output), status=None)
        with open("report.json") as report:
            jobs = [job for job in json.load(report)["jobs"] if job["action"] != "skip"]
        return {job["output"]: read(job["output"], "data/I")[0].tobytes() for job in jobs}

    update()
    for value in (first, second):
        with h5py.File("raw/b/b.h5", "a") as file:
            file["3.1/instrument/eiger"].pop(name, None)
            file["3.1/instrument/eiger"][name] = value
        updated = update()
        assert list(updated) == [output.format(folder="b", stem="b", scan=3)]
    assert update() == {}
    assert updated.items() <= update("--overwrite").items()


def test_update_sees_the_model_that_decides_whether_negative_pixels_count(beamtime):
    frames = np.where(np.eye(*SHAPE), -1, np.full((2, *SHAPE), 7, "i4"))
    with h5py.File(add_scan(beamtime / "raw/b/b.h5", 5, cameras=(), points=2), "a") as file:
        add_camera(file["5.1"], "eiger", frames)

    def intensity():
        return read("out/b/b_0005.h5", "data/I")[0]

    changed("--bins", "1")
    without_them = intensity()
    with h5py.File("raw/b/b.h5", "a") as file:
        file["5.1/instrument/eiger/model"] = "Jungfrau 1M"
    refused = support.run(arguments("--bins", "1", "--resume"), status=None)
    assert refused.returncode != 0 and "kind of detector" in refused.stderr
    assert changed("--bins", "1") == {"b_0005.h5": "replace"}
    assert (intensity() < without_them).all()


def test_update_replaces_all_after_a_new_calibration_or_mask(beamtime):
    np.save("mask.npy", np.eye(*SHAPE, dtype="uint8"))
    changed("--mask", "mask.npy")
    support.write_poni(beamtime / "g.poni", SHAPE, Distance=0.021)
    assert list(changed("--mask", "mask.npy").values()) == ["replace"] * 8
    np.save("mask.npy", np.eye(*SHAPE, 1, dtype="uint8"))
    assert list(changed("--mask", "mask.npy").values()) == ["replace"] * 8
    assert list(changed("--mask", "mask.npy", "--normalization", "2").values()) == ["replace"] * 8


def set_status(path, frame, status):
    with h5py.File(path) as file:
        offset = file["entry/frames/status"].id.get_offset()
    with open(path, "r+b") as file:
        file.seek(offset + frame)
        file.write(bytes([status]))


def test_an_equal_reason_is_given_once(beamtime):
    changed()
    said = support.run(arguments("--update", "--normalization", "2")).stderr
    assert said.count("--normalization: 2") == 2
    assert "7 more are replaced" in said


def test_update_tries_frames_that_were_missing_only_for_a_time(beamtime):
    changed("--scans", "2")
    set_status("out/a/a_0002.h5", 1, support.MISSING)  # as after a permission that was lacking
    assert changed("--scans", "2") == {"a_0002.h5": "finish"}
    assert not read("out/a/a_0002.h5", "frames/status")[0].any()

    with h5py.File("holes.h5", "w") as file:
        file.create_dataset("data", (3, *SHAPE), "u2", chunks=(1, *SHAPE))[0] = 1
    one = ["integrate", "holes.h5", "--poni", "g.poni", "--update", "-o", "one.h5"]
    support.run(one, status=3)
    assert "up to date" in support.run(one, status=3).stderr


@pytest.mark.parametrize("ending", ["h5", "xy"])
def test_update_keeps_results_that_it_cannot_make_again(beamtime, ending):
    def update(sample, status):
        fixed = ["integrate", sample, "--poni", "g.poni", "--update"]
        return support.run(fixed, "-o", "out/{stem:.0}." + ending, status=status).stderr

    def contents():
        return {path.name: path.read_bytes() for path in (beamtime / "out").iterdir()}

    update("raw/a/a.h5", 0)
    os.rename("raw/a", "raw/moved")
    assert "1 replaced" in update("raw/moved/a.h5", 0)
    before = contents()
    assert "none of this job's inputs" in update("raw/b/b.h5", 2)
    os.remove("raw/moved/scan0002/eiger_0000.h5")
    assert "scan0002/eiger_0000.h5, which is gone" in update("raw/moved/a.h5", 2)
    assert contents() == before


@pytest.mark.parametrize("again", ["--resume", "--update"])
def test_a_text_row_that_lacks_a_frame_is_made_again(beamtime, again):
    for number in range(2):
        np.save(f"f_{number:03}.npy", np.full(SHAPE, number + 1, "u2"))
    whole = (beamtime / "f_001.npy").read_bytes()
    (beamtime / "f_001.npy").write_bytes(whole[:-9])
    flags = "f_000.npy f_001.npy --poni g.poni --bins 1 --no-solid-angle --sum 2 --skip-flagged"
    for _ in range(2):
        support.run("integrate", flags.split(), again, "-o", "p.xy", status=3)
        assert np.loadtxt("p.xy")[1] == pytest.approx(1)
    (beamtime / "f_001.npy").write_bytes(whole)
    support.run("integrate", flags.split(), again, "-o", "p.xy")
    assert np.loadtxt("p.xy")[1] == pytest.approx(3)


def test_one_calibration_serves_no_scan_whose_detector_has_moved(beamtime):
    for sample, position in (("a", 250.0), ("b", 400.0)):
        with h5py.File(f"raw/{sample}/{sample}.h5", "a") as file:
            for entry in file.values():
                entry["instrument/positioners/detx"] = position
    said = support.run(arguments("--update"), status=3).stderr
    assert "detx is 250" in said and "detx is 400" in said
    assert "4 created, 4 refused" in said
    assert not (beamtime / "out/b").exists()
    assert "refuse" not in actions("--update", "--trust", "geometry").values()


def test_many_short_jobs_need_few_descriptors(beamtime):
    for number in range(5, 30):
        add_scan(beamtime / "raw/a/a.h5", number, points=2)
    done = subprocess.run(
        [support.PROGRAM, *arguments("--device", "cpu", "--threads", "2")],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "33 created" in done.stderr


def test_one_bad_scan_or_foreign_file_stops_no_other(beamtime):
    (beamtime / "out/a").mkdir(parents=True)
    (beamtime / "out/a/a_0002.h5").write_text("my notes")
    with h5py.File("raw/b/b.h5", "a") as file:
        del file["1.1/measurement/mon"]
    add_scan(beamtime / "raw/b/b.h5", 5, saved=2, asked=4)
    said = support.run(arguments("--update", "--monitor", "mon"), status=3).stderr
    assert "a.h5::/2.1 is refused" in said
    assert "b.h5::/1.1 is refused" in said
    assert "b.h5::/5.1 was aborted" in said
    assert "9 jobs: 7 created, 2 refused" in said
    assert (beamtime / "out/a/a_0002.h5").read_text() == "my notes"
    assert read("out/b/b_0005.h5", "frames/status")[0].tolist() == [0, 0, 1, 1]
    assert changed("--monitor", "mon", "--scans", "3-5", status=3) == {}


def test_a_dry_run_says_why_and_writes_nothing(beamtime):
    changed("--scans", "1-2")
    os.utime("raw/a/scan0002/eiger_0000.h5", (1, 1))
    files = {path: path.stat().st_mtime_ns for path in beamtime.rglob("*")}
    lines = support.run(arguments("--update", "--dry-run")).stdout.splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["skip", "replace", "create", "create"]
    assert "eiger_0000.h5" in lines[1]
    assert {path: path.stat().st_mtime_ns for path in beamtime.rglob("*")} == files


def test_one_output_is_updated_too(beamtime):
    one = ["integrate", "raw/a/a.h5::/2.1", "--poni", "g.poni", "--update", "-o", "one.h5"]
    support.run(one)
    assert "up to date" in support.run(one).stderr
    assert support.run(one, "--bins", 5, "--dry-run").stdout.startswith("replace one.h5")
    support.run(one, "--bins", 5)
    assert read("one.h5", "data/I")[0].shape == (7, 5)


@pytest.mark.parametrize(
    ("flags", "output", "cause"),
    [
        ([], "out/{scna}.h5", "the fields are"),
        ([], "raw/{folder}/{stem}.h5", "also an input|it exists"),
        (["--overwrite"], "raw/{folder}/{stem}.h5", "also an input"),
        (["--monitor", "i0.npy"], NAME, "belongs to one job"),
    ],
)
def test_slips_are_refused(beamtime, flags, output, cause):
    np.save("i0.npy", np.ones(3))
    said = support.run(arguments(*flags, output=output), status=2).stderr
    assert any(words in said for words in cause.split("|"))
    assert not (beamtime / "out").exists()


def test_names_from_files_stay_inside_the_output_folder(beamtime):
    add_scan(beamtime / "raw/c/c.h5", 1, cameras=("...\n",))
    found = actions("--camera", "...\n", output="out/{camera}/{scan}.h5")
    assert list(found) == ["out/____/1.h5"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_update_finishes_a_run_that_was_cut_short(beamtime, stop):
    for number in range(5, 30):
        add_scan(beamtime / "raw/a/a.h5", number, points=40)
    flags = ["--update", "--device", "cpu", "--threads", "1"]
    with subprocess.Popen([support.PROGRAM, *arguments(*flags)], stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not (beamtime / "out/a/a_0006.h5").exists():
            os.sched_yield()
        run.send_signal(stop)
    assert set(actions(*flags).values()) <= {"create", "finish", "skip"}
    actions(*flags, output="whole/{folder}/{stem}_{scan:04}.h5")
    whole = list(beamtime.glob("whole/*/*.h5"))
    assert len(whole) == 33
    for path in whole:
        ours = read(beamtime / "out" / path.parent.name / path.name, "data/I")[0]
        assert ours.tobytes() == read(path, "data/I")[0].tobytes()
