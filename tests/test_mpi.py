"""ringsum-mpi gives what the plain program gives, on any number of ranks."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import support
from faults import faulty
from scans import contents, damage, differences, make_scan, read_json
from support import wait_until

PROGRAM = support.PROGRAM.with_name("ringsum-mpi")
pytestmark = pytest.mark.skipif(
    not (PROGRAM.exists() and shutil.which("ompi_info")), reason="it needs ringsum-mpi and Open MPI"
)

# Shared memory only, so that nothing looks for a network.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", 1]
MPIRUN += ["--mca", "odls_base_sigkill_timeout", 0]


def start(ranks, *arguments, prelude=":", **popen):
    """Each rank first runs the shell command `prelude`, in which $RANK is set."""
    script = f'RANK=$OMPI_COMM_WORLD_RANK; {prelude}; exec "$0" "$@"'
    words = [*MPIRUN, "-np", ranks, "sh", "-c", script, PROGRAM, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, words)), text=True, **pipes, **popen)


def finish(process, status=0):
    """Returns standard output, and the lines that ringsum wrote to standard error."""
    try:
        printed, said = process.communicate(timeout=120)
    finally:
        process.terminate()
    assert process.returncode == status or (status is None and process.returncode != 0), said
    return printed, [line for line in said.splitlines() if line.startswith("ringsum: ")]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return make_scan(tmp_path_factory.mktemp("mpi"), support.random_frames(600))


CAKES = ["--bins", 40, "--azimuthal-bins", 8, "--with-1d", "--compression", "bitshuffle-lz4"]


@pytest.mark.parametrize(
    "ranks, flags",
    [(1, []), (2, []), (3, []), (8, []), (3, [*CAKES, "--sum", 7]), (3, ["--frames", "5:7"])],
)
def test_ranks_give_the_bits_of_the_plain_program(scan, tmp_path, ranks, flags):
    flags = ["--device", "cpu", "--errors", "poisson", *flags]
    scan.integrate(flags)
    output, report = tmp_path / "result.h5", tmp_path / "report.json"
    _, said = finish(
        start(ranks, "integrate", *scan.arguments, *flags, "-o", output, "--report", report)
    )
    assert differences(contents(output), contents(scan.folder / "result.h5")) == []
    assert sum("integrated in" in line for line in said) == 1
    report = read_json(report)
    assert [device["rank"] for device in report["devices"]] == list(range(ranks))
    assert sum(device["frames"] for device in report["devices"]) == report["frames"]
    cores = len(os.sched_getaffinity(0))
    assert sum(device["threads"] for device in report["devices"]) <= max(cores, ranks)


def test_damage_is_told_as_by_the_plain_program(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(200))
    for frame in (3, 100, 101, 199):
        damage(scan.stack, frame)
    plain = scan.run("--quiet", "--report", tmp_path / "plain.json", status=3).stderr.splitlines()
    flags = ["--quiet", "-o", tmp_path / "ranks.h5", "--report", tmp_path / "ranks.json"]
    assert finish(start(3, "integrate", *scan.arguments, *flags), 3)[1] == plain
    assert differences(contents(tmp_path / "ranks.h5"), contents(tmp_path / "result.h5")) == []
    reports = [read_json(tmp_path / name) for name in ("plain.json", "ranks.json")]
    assert reports[0]["failures"] == reports[1]["failures"]


def test_several_geometries_are_refused_by_name(scan, tmp_path):
    arguments = ["integrate", *scan.arguments, "--merge", 2, "-o", tmp_path / "result.h5"]
    (line,) = finish(start(2, *arguments), 2)[1]
    assert "ringsum-mpi works with one geometry, so it cannot take --merge" in line


def test_help_and_refusals_come_once(scan, tmp_path):
    assert finish(start(2, "--version"))[0] == support.run("--version").stdout
    arguments = ["integrate", *scan.arguments, "-o", tmp_path / "result.h5"]
    (tmp_path / "result.h5").write_text("not HDF5")
    for flags in (["--bogus"], ["--resume"], ["--overwrite", "--mask", tmp_path / "absent.npy"]):
        plain = support.run(arguments, flags, status=2).stderr.splitlines()
        assert finish(start(2, *arguments, *flags), 2)[1] == plain
    assert (tmp_path / "result.h5").read_text() == "not HDF5"


@pytest.mark.parametrize(
    "other, complaint", [("moved", "differ from rank 0's"), ("absent", "a.poni")]
)
def test_a_rank_that_sees_other_files_refuses_the_run(scan, tmp_path, other, complaint):
    for rank in "01":
        (tmp_path / rank).mkdir()
    support.write_poni(tmp_path / "0/a.poni")
    if other == "moved":
        support.write_poni(tmp_path / "1/a.poni", Distance=0.03)
    arguments = ["integrate", scan.stack, "--poni", "a.poni", "-o", tmp_path / "result.h5"]
    (line,) = finish(start(2, *arguments, prelude="cd $RANK", cwd=tmp_path), 2)[1]
    assert line.startswith("ringsum: error: rank 1: ") and complaint in line
    assert not (tmp_path / "result.h5").exists()


@pytest.mark.parametrize(
    "ranks, parts, flags", [(2, 5, [*CAKES, "--map", 20, 30]), (3, 2, ["--sum", 7])]
)
def test_ranks_write_their_own_parts(scan, tmp_path, ranks, parts, flags):
    flags = ["--device", "cpu", "--errors", "poisson", "--parts", parts, *flags]
    scan.run(flags, name=tmp_path / "plain.h5")
    output, report = tmp_path / "result.h5", tmp_path / "report.json"
    _, said = finish(
        start(ranks, "integrate", *scan.arguments, *flags, "-o", output, "--report", report)
    )
    assert differences(contents(output), contents(tmp_path / "plain.h5")) == []
    assert any("only 2 of the 3 ranks" in line for line in said) == (parts < ranks)
    frames = [device["frames"] for device in read_json(report)["devices"] if device["frames"]]
    assert len(frames) == 2
    assert frames == [301, 299] if parts == 2 else frames[0] % 120 == 0


def test_a_rank_that_cannot_see_its_part_says_so(scan, tmp_path):
    for rank in "01":
        (tmp_path / rank).mkdir()
    arguments = ["integrate", *scan.arguments, "--parts", 2, "-o", "result.h5"]
    said = finish(start(2, *arguments, prelude="cd $RANK", cwd=tmp_path), 1)[1]
    assert any("rank 1: " in line and "result.part2.h5 is missing" in line for line in said)
    assert (support.read_result(tmp_path / "0/result.h5").status[300:] != 0).all()


class LongRun:
    def __init__(self, scan):
        self.arguments = ["integrate", *[scan.stack] * 15, "--poni", scan.poni, "--resume"]
        self.arguments += ["--kernel", "reference", "--bins", 200]
        support.run(self.arguments, "-o", scan.folder / "long.h5")
        self.bytes = (scan.folder / "long.h5").stat().st_size
        self.contents = contents(scan.folder / "long.h5")

    @contextlib.contextmanager
    def signalled(self, folder, rank, number, *more):
        """Gives mpirun and that rank's process id. Rank 0 stops at each write until the signal."""
        output = folder / "result.h5"
        flags = [*self.arguments, "-o", output, "--report", folder / "report.json", *more]
        settings = faulty("stop", "write") | {"FAULT_UNTIL": "signalled"}
        preload = f"[ $RANK != 0 ] || export LD_PRELOAD='{settings.pop('LD_PRELOAD')}'"
        prelude = f"echo $$ > new$RANK; mv new$RANK pid$RANK; {preload}"
        with start(2, *flags, prelude=prelude, cwd=folder, env=settings) as process:
            try:
                files = [folder / "pid0", folder / "pid1"]
                wait_until(lambda: all(map(Path.exists, files)))
                ranks = [int(file.read_text()) for file in files]
                while wait_until(lambda: is_stopped(ranks[0])) and done_share(output) == 0:
                    os.kill(ranks[0], signal.SIGCONT)
                os.kill(ranks[rank], number)
                (folder / "signalled").touch()
                with contextlib.suppress(ProcessLookupError):
                    os.kill(ranks[0], signal.SIGCONT)
                yield process, ranks[rank]
            finally:
                process.terminate()

    def resume(self, folder, ranks):
        output = folder / "result.h5"
        assert 0 < done_share(output) < 1
        if ranks:
            finish(start(ranks, *self.arguments, "-o", output))
        else:
            support.run(self.arguments, "-o", output)
        assert differences(contents(output), self.contents) == []


def is_stopped(process):
    return "State:\tT" in Path(f"/proc/{process}/status").read_text()


def done_share(output):
    """0 if the file is absent, or grew while it was being opened."""
    with contextlib.suppress(OSError), h5py.File(output, locking=False) as file:
        return np.mean(file["entry/frames/status"][()] == support.INTEGRATED)
    return 0


@pytest.fixture(scope="module")
def long_run(scan):
    return LongRun(scan)


@pytest.mark.parametrize("lost, resuming_ranks", [(1, 3), (0, 0)])
def test_a_lost_rank_leaves_an_output_to_resume(long_run, tmp_path, lost, resuming_ranks):
    with long_run.signalled(tmp_path, lost, signal.SIGKILL) as (process, _):
        finish(process, None)
    long_run.resume(tmp_path, resuming_ranks)


def test_parts_resume_on_any_number_of_ranks(long_run, tmp_path):
    flags, output = ["--frames", ":1600"], tmp_path / "result.h5"
    with long_run.signalled(tmp_path, 1, signal.SIGKILL, *flags, "--parts", 4) as (process, _):
        finish(process, None)
    found = support.read_result(output)
    whole = np.frombuffer(long_run.contents["entry/data/I"], "f4").reshape(9000, -1)[:1600]
    done = found.status == support.INTEGRATED
    assert 0 < done.mean() < 1 and found.intensity[done].tobytes() == whole[done].tobytes()
    copy = shutil.copytree(tmp_path, tmp_path / "copy") / output.name
    finish(start(3, *long_run.arguments, *flags, "-o", output))
    support.run(long_run.arguments, flags, "-o", copy)
    for resumed in (output, copy):
        assert support.read_result(resumed).intensity.tobytes() == whole.tobytes()
    assert len(list(tmp_path.glob("result*"))) == 5


def test_a_signal_to_one_rank_stops_them_all(long_run, tmp_path):
    with long_run.signalled(tmp_path, 1, signal.SIGTERM) as (process, _):
        assert "interrupted with" in finish(process, 1)[1][0]
    assert read_json(tmp_path / "report.json")["frames_ok"] == round(
        9000 * done_share(tmp_path / "result.h5")
    )
    long_run.resume(tmp_path, 0)


def test_a_full_disk_stops_them_all(long_run, tmp_path):
    limit = f"ulimit -f {long_run.bytes * 7 // 10 // 512}"
    process = start(2, *long_run.arguments, "-o", tmp_path / "result.h5", prelude=limit)
    assert "File too large" in finish(process, 1)[1][0]
    long_run.resume(tmp_path, 0)


def test_a_rank_that_stalls_leaves_the_work_to_the_others(long_run, tmp_path):
    with long_run.signalled(tmp_path, 1, signal.SIGSTOP) as (process, stalled):
        wait_until(lambda: done_share(tmp_path / "result.h5") >= 0.7)
        os.kill(stalled, signal.SIGCONT)
        finish(process)
    first, second = read_json(tmp_path / "report.json")["devices"]
    assert first["frames"] > 1.5 * second["frames"]
    assert differences(contents(tmp_path / "result.h5"), long_run.contents) == []


def run_alone(scan, output, variables):
    """As a launcher that this MPI does not know would start it."""
    quiet = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    words = [PROGRAM, "integrate", *scan.arguments, "--frames", "0:2", "-o", output]
    environment = os.environ | quiet | dict(word.split("=") for word in variables.split())
    return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "variables, status",
    [
        ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0", 2),
        ("PMI_SIZE=4 PMI_RANK=0", 2),
        ("SLURM_NTASKS=4 SLURM_PROCID=0", 0),
        ("SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4", 0),
        ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 PMI_SIZE=1", 0),
    ],
    ids=["srun", "another mpirun", "batch script", "salloc", "one rank within a step"],
)
def test_a_world_of_one_among_several_tasks_is_refused(scan, tmp_path, variables, status):
    done = run_alone(scan, tmp_path / "result.h5", variables)
    assert done.returncode == status, done.stderr
    assert ("the launcher started several tasks" in done.stderr) == (status == 2)
    assert (tmp_path / "result.h5").exists() == (status == 0)


def test_a_file_that_crashes_libhdf5_is_named(scan, tmp_path):
    settings = faulty("crash", "chunk", scan.stack.name)
    prelude = f"export LD_PRELOAD='{settings.pop('LD_PRELOAD')}'"
    flags = ["-o", tmp_path / "result.h5"]
    process = start(2, "integrate", *scan.arguments, *flags, prelude=prelude, env=settings)
    assert any("stack.h5: reading it crashed libhdf5" in line for line in finish(process, 1)[1])


def test_overloads_come_back_from_every_rank(tmp_path):
    frames = support.random_frames(300)
    frames[::3, 20, 30] = 5000
    scan = make_scan(tmp_path, frames)
    with h5py.File(scan.stack, "a") as file:
        file["entry/instrument/detector/saturation_value"] = 1000
    flags = ["--overloads", "skip", "-o", tmp_path / "result.h5"]
    finish(start(2, "integrate", *scan.arguments, *flags))
    with h5py.File(tmp_path / "result.h5") as file:
        assert file["entry/frames/overloads"][()].tolist() == [1, 0, 0] * 100
