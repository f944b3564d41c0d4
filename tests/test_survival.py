"""Signals, full disks and kills leave true statuses, and --resume finishes the run."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import support
from scans import contents, damage, differences, make_scan, make_series, read_json
from support import MISSING, NOT_YET_DONE

CAKES = ["--bins", 40, "--azimuthal-bins", 8, "--with-1d", "--errors", "poisson"]
LAYOUTS = {
    "patterns": ["--bins", 200, "--errors", "poisson"],
    "compressed": [*CAKES, "--compression", "bitshuffle-lz4"],
    "sums": [*CAKES, "--sum", 3],
    "parts": [*CAKES, "--compression", "bitshuffle-lz4", "--parts", 2],
}


@dataclass
class LongRun:
    """A run long enough to be caught half way, and what it gives when left alone."""

    arguments: list
    result: support.Result
    contents: dict
    bytes: int
    largest: int  # of its files
    setup_seconds: float

    def start(self, output):
        words = [support.PROGRAM, "integrate", *self.arguments, "-o", output, "--resume"]
        return subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True)

    def check_statuses(self, output, rest_is_nan):
        """Returns the share of rows that are done."""
        found = support.read_result(output)
        assert set(found.status) <= {0, NOT_YET_DONE}
        done = np.zeros(len(found.intensity), bool)
        done[np.flatnonzero(found.status == 0) * len(done) // len(found.status)] = True
        for name in ("intensity", "errors", "pattern", "pattern_errors"):
            if (values := getattr(found, name)) is not None:
                assert values[done].tobytes() == getattr(self.result, name)[done].tobytes()
                assert not rest_is_nan or np.isnan(values[~done]).all()
        return done.mean()

    def finish(self, output):
        support.run("integrate", self.arguments, "-o", output, "--resume")
        assert differences(contents(output), self.contents) == []
        assert set(output.parent.iterdir()) == set(files_of(output))


@pytest.fixture(scope="module")
def long_runs(tmp_path_factory):
    scan = make_scan(tmp_path_factory.mktemp("long"), support.random_frames(300))
    runs = {}
    for layout, flags in LAYOUTS.items():
        arguments = [*[scan.stack] * 6, "--poni", scan.poni, "--device", "cpu", *flags]
        arguments += ["--threads", 2]
        output, report = scan.folder / f"{layout}.h5", scan.folder / "report.json"
        result = support.integrate(output, arguments, "--report", report)
        setup = read_json(report)["setup_seconds"]
        sizes = bytes_written(output), max(file.stat().st_size for file in files_of(output))
        runs[layout] = LongRun(arguments, result, contents(output), *sizes, setup)
    return runs


def files_of(output):
    return [output, *output.parent.glob(f"{output.stem}.part?.h5")]


def bytes_written(output):
    """A growing output has its length at once, as a hole."""
    return sum(file.stat().st_blocks for file in files_of(output)) * 512 if output.exists() else -1


def remove(output):
    for file in files_of(output):
        file.unlink()


def freeze_at(process, output, size):
    """Lets the run go on in short steps until it has written so much, and leaves it stopped."""
    while True:
        os.kill(process.pid, signal.SIGSTOP)
        change = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if change.si_code != os.CLD_STOPPED or bytes_written(output) >= size:
            return
        os.kill(process.pid, signal.SIGCONT)
        time.sleep(0.0002)


def frozen_half_way(run, output):
    """A stopped run with rows both done and to do. A busy machine may need several tries."""
    for _ in range(30):
        process = run.start(output)
        freeze_at(process, output, run.bytes * 6 // 10)
        if 0 < (support.read_result(output).status == 0).mean() < 0.8:
            return process
        process.kill()
        process.communicate()
        remove(output)
    pytest.fail("the run is too quick to be caught half way")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_leaves_true_statuses_and_nan(long_runs, tmp_path, layout, number):
    run, output = long_runs[layout], tmp_path / "result.h5"
    with frozen_half_way(run, output) as process:
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        assert "--resume" in process.communicate()[1]
    assert process.returncode == 1
    assert 0 < run.check_statuses(output, rest_is_nan=True) < 1
    run.finish(output)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_full_disk_leaves_true_statuses_and_nan(ringsum, long_runs, tmp_path, layout):
    run, output = long_runs[layout], tmp_path / "result.h5"
    shares = []
    for limit in (1000, run.largest * 6 // 10, run.largest * 8 // 10):

        def fill_disk(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        flags = ["-o", output, "--resume"]
        said = ringsum("integrate", run.arguments, flags, status=1, preexec_fn=fill_disk).stderr
        assert re.search(rf"cannot write {tmp_path}/result(\.part.)?\.h5: File too large", said)
        if os.listdir(tmp_path):
            shares.append(run.check_statuses(output, rest_is_nan=True))
    assert 0 < shares[0] < shares[1] < 1
    run.finish(output)


def test_fifty_kills_each_resume_to_the_same_bits(long_runs, tmp_path):
    rng = np.random.default_rng(50)
    output = tmp_path / "result.h5"
    shares = []
    for trial in range(50):
        run = list(long_runs.values())[trial % len(long_runs)]
        # The second kill falls on a run that is itself resuming.
        for moment in np.sort(rng.uniform(-0.3, 1, 1 + trial % 2)):
            with run.start(output) as process:
                if moment < 0:
                    time.sleep(rng.uniform(0, 2 * run.setup_seconds))
                else:
                    freeze_at(process, output, moment * run.bytes)
                    os.kill(process.pid, signal.SIGCONT)
                    time.sleep(rng.uniform(0, 0.002))
                process.kill()
            shares.append(run.check_statuses(output, rest_is_nan=False) if output.exists() else 0)
        run.finish(output)
        remove(output)
    assert sum(0 < share < 1 for share in shares) >= 15


def test_an_output_can_be_read_but_not_written_while_its_run_goes_on(ringsum, long_runs, tmp_path):
    run, output = long_runs["patterns"], tmp_path / "result.h5"
    with frozen_half_way(run, output) as process:
        try:
            run.check_statuses(output, rest_is_nan=False)
            for flag in ("--resume", "--overwrite"):
                said = ringsum("integrate", run.arguments, "-o", output, flag, status=2).stderr
                assert "another program" in said
        finally:
            process.send_signal(signal.SIGCONT)
    assert differences(contents(output), run.contents) == []


def test_a_signal_during_set_up_spares_the_output_to_be_overwritten(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(2))
    output = tmp_path / "result.h5"
    output.write_text("earlier")

    def signal_is_pending():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    assert "interrupted" in scan.run("--overwrite", status=1, preexec_fn=signal_is_pending).stderr
    assert output.read_text() == "earlier"


@pytest.fixture
def gap(tmp_path):
    """A series whose middle file is away for now, and a function that brings it back."""
    scan, data_files = make_series(tmp_path, support.random_frames(12), files=3)
    away = data_files[1].rename(tmp_path / "away")
    return scan, data_files, lambda: away.rename(data_files[1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_resume_retries_frames_that_were_missing(gap, layout):
    scan, _, bring_back = gap
    flags = [*LAYOUTS[layout], "--report", scan.folder / "report.json"]
    scan.run(flags, status=3)
    scan.run(flags, "--resume", status=3)
    assert support.read_result(scan.folder / "result.h5").status[4:8].tolist() == [MISSING] * 4
    bring_back()
    scan.run(flags, "--resume")
    report = read_json(scan.folder / "report.json")
    assert report["devices"][0]["frames"] == (6 if layout == "sums" else 4)
    assert report["frames_ok"] == 12
    scan.run(flags, name="whole.h5")
    assert differences(*(contents(scan.folder / name) for name in ("result.h5", "whole.h5"))) == []


def test_resume_takes_a_better_copy_of_a_file_that_gave_nothing(gap):
    scan, data_files, bring_back = gap
    data_files[1].write_bytes((scan.folder / "away").read_bytes()[:500])
    scan.run(status=3)
    bring_back()
    scan.run("--resume")
    resumed = support.read_result(scan.folder / "result.h5")
    assert_array_equal(resumed.intensity, scan.integrate().intensity)


@pytest.mark.parametrize("name", ["result.h5", "result.dat"])
def test_resume_refuses_whatever_has_changed(gap, name):
    scan, data_files, _ = gap
    dark = scan.save("dark.npy", np.ones((48, 64)))
    counters = scan.folder / "counters.h5"
    with h5py.File(counters, "w") as file:
        file["i0"] = np.ones(12)
    flags = ["--dark", dark, "--monitor", f"{counters}::/i0"]
    scan.run(flags, name=name, status=3)
    before = {path: path.read_bytes() for path in scan.folder.glob("result*")}

    def refusal(*more):
        said = scan.run(flags, "--resume", *more, name=name, status=2).stderr
        assert {path: path.read_bytes() for path in scan.folder.glob("result*")} == before
        return said

    assert "'--bins: 1000' where this run has '--bins: 500'" in refusal("--bins", 500)
    assert "--polarization" in refusal("--polarization", 0.9)
    more = support.write_stack(scan.folder / "more.h5", scan.frames)
    assert "more.h5" in refusal(more, "--trust", "numbering")
    # Each change below is found ahead of those before it.
    with h5py.File(counters, "a") as file:
        file["i0"][2] = 5
    assert "the monitor of frame 2 has changed" in refusal()
    damage(data_files[0], 1)
    assert f"{data_files[0]} has changed" in refusal()
    scan.save("dark.npy", np.zeros((48, 64)))
    assert "dark: CRC" in refusal()
    support.write_poni(scan.poni, Distance=0.021)
    assert "Distance: 0.021" in refusal()


def test_resume_tells_two_scans_of_one_file_apart(ringsum, tmp_path):
    for seed, dataset in enumerate(("a", "b")):
        stack = support.write_stack(tmp_path / "s.h5", support.random_frames(3, seed=seed), dataset)
    flags = ["--poni", support.write_poni(tmp_path / "a.poni"), "-o", tmp_path / "r.h5", "--resume"]
    ringsum("integrate", f"{stack}::/a", flags)
    assert "(3 earlier)" in ringsum("integrate", f"{stack}::/a", flags).stderr
    assert "dataset: /b" in ringsum("integrate", f"{stack}::/b", flags, status=2).stderr


def test_resume_leaves_alone_a_file_that_is_not_its_own(gap):
    scan, data_files, _ = gap
    folder = scan.folder
    scan.run(status=3)
    (folder / "text.h5").write_text("notes")
    shutil.copy(data_files[0], folder / "frames.h5")
    (folder / "cut.h5").write_bytes((folder / "result.h5").read_bytes()[:-100])
    with h5py.File(folder / "result.h5") as file, h5py.File(folder / "copy.h5", "w") as copy:
        file.copy("entry", copy)
    causes = {
        "text": "not an output",
        "frames": "not an output",
        "cut": "truncated",
        "copy": "rewritten",
    }
    for stem, cause in causes.items():
        before = (folder / f"{stem}.h5").read_bytes()
        assert cause in scan.run("--resume", name=f"{stem}.h5", status=2).stderr
        assert (folder / f"{stem}.h5").read_bytes() == before


def test_resume_keeps_what_a_user_has_added(gap):
    scan, _, bring_back = gap
    scan.run(LAYOUTS["compressed"], status=3)
    with h5py.File(scan.folder / "result.h5", "a") as file:
        file["notes"] = np.arange(5000)
    bring_back()
    scan.run(LAYOUTS["compressed"], "--resume")
    scan.run(LAYOUTS["compressed"], name="whole.h5")
    resumed = contents(scan.folder / "result.h5")
    assert resumed.pop("notes") == np.arange(5000).tobytes()
    assert differences(resumed, contents(scan.folder / "whole.h5")) == []


def test_text_resumes_with_the_files_that_are_lacking(gap):
    scan, _, bring_back = gap
    scan.run(name="p.dat", status=3)
    bring_back()
    assert "(8 earlier)" in scan.run("--resume", name="p.dat").stderr
    scan.run(name="whole.dat")
    for frame in range(12):
        resumed, whole = (scan.folder / f"{stem}_{frame:04}.dat" for stem in ("p", "whole"))
        assert resumed.read_text() == whole.read_text()
