"""`ringsum bench`, and the energy in a run's report. No rate is held to a figure."""

import json
import signal
import subprocess

import h5py
import numpy as np
import pytest

import support

QUICK = ["--seconds", "0.05"]


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def stack(tmp_path):
    return support.write_stack(tmp_path / "scan.h5", support.random_frames(5))


@pytest.fixture
def bench(ringsum, tmp_path, scratch):
    poni = support.write_poni(tmp_path / "geometry.poni")

    def run(*arguments, status=0):
        done = ringsum(
            "bench", *arguments, "--poni", poni, "--scratch", scratch, QUICK, status=status
        )
        assert not list(scratch.iterdir())
        return done

    return run


def rates_of(report, device="cpu"):
    rates = [rate for rate in report["rates"] if rate["device"] == device]
    return {(rate["stage"], rate["threads"]): rate for rate in rates}


def test_every_stage_at_every_thread_count(bench, stack):
    before = stack.read_bytes()
    report = json.loads(bench(stack, "--device", "cpu", "--threads", 3, "--json").stdout)
    with h5py.File(stack) as file:
        stored = file["entry/data/data"].id.get_storage_size() / 5
    assert report["input"] == {
        "name": str(stack),
        "frames": 5,
        "shape": [48, 64],
        "bytes_per_frame": stored,
    }
    rates = rates_of(report)
    stages = ["whole", "read", "read_decode", "write"]
    assert set(rates) - {("storage", 16)} == {(s, n) for s in stages for n in (1, 2, 3)}
    assert all(rate["frames_per_second"] > 0 for rate in rates.values())
    whole = rates["whole", 3]
    assert whole["bytes_per_second"] == pytest.approx(whole["frames_per_second"] * stored)
    assert whole["energy"]["parts"][0]["source"] == "RAPL"
    assert report["stages"]["read"] == pytest.approx(1 / rates["read", 1]["frames_per_second"])
    assert "is the limit" in report["limit"]["words"]
    omitted = [entry["what"] for entry in report["not_measured"]]
    assert (("storage", 16) in rates) != ("storage" in omitted)
    assert stack.read_bytes() == before


def test_the_table_shows_what_the_report_holds(bench, stack, tmp_path):
    flags = ["--kernel", "portable", "--threads", 1, "--azimuthal-bins", 4, "--sum", 2]
    table = bench(stack, flags, "--report", tmp_path / "bench.json").stdout
    report = json.loads((tmp_path / "bench.json").read_text())
    [row] = [line for line in table.splitlines() if line.startswith("cpu (portable), file to file")]
    rate = rates_of(report)["whole", 1]["frames_per_second"]
    assert float(row.split()[-2]) == pytest.approx(rate, abs=0.5)
    assert table.endswith(report["limit"]["words"] + "\n")


def test_a_synthetic_stack(ringsum, scratch):
    flags = ["--workload", "sparse", "--frames", ":2", "--threads", 1, "--split", "none"]
    done = ringsum("bench", flags, "--device", "cpu", "--scratch", scratch, "--json", QUICK)
    found = json.loads(done.stdout)["input"]
    assert (found["name"], found["frames"]) == ("synthetic sparse", 2)
    assert not list(scratch.iterdir())


def test_reading_is_not_told_from_decoding_off_the_fast_path(bench, tmp_path):
    frames = support.random_frames(4)
    path = support.write_stack(tmp_path / "a.h5", frames, chunks=(1, 48, 64), compression="gzip")
    report = json.loads(bench(path, "--device", "cpu", "--json").stdout)
    assert report["stages"]["read"] is None
    assert "read" in [entry["what"] for entry in report["not_measured"]]
    assert report["input"]["bytes_per_frame"] == path.stat().st_size / 4


def test_damaged_frames_are_left_out_and_named(bench, stack):
    with h5py.File(stack, "a") as file:
        chunks = file["entry/data/data"].id
        chunks.write_direct_chunk((3, 0, 0), chunks.read_direct_chunk((3, 0, 0))[1][:200])
    done = bench(stack, "--device", "cpu", "--json")
    assert json.loads(done.stdout)["input"]["frames"] == 4
    assert f"frame 3, in {stack}" in done.stderr
    assert "no frame can be read" in bench(stack, "--frames", "3:4", status=2).stderr


def test_a_gpu_has_limits_of_its_own(bench, stack):
    gpus = [name for name in support.engines() if ":" in name]
    if not gpus:
        pytest.skip("there is no GPU, and no OpenCL on the CPU")
    report = json.loads(bench(stack, "--device", f"cpu,{gpus[0]}", "--threads", 2, "--json").stdout)
    rates = rates_of(report, gpus[0])
    for stage in ("whole", "feed", "bus", "kernel"):
        assert np.isfinite(rates[stage, 2]["frames_per_second"])
    assert ("whole", 2) in rates_of(report, f"cpu,{gpus[0]}")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--workload", "ramp"], "cannot go with an input"),
        (["--device", "cuda:99"], "--device"),
        (["--kernel", "sse"], "--kernel sse"),
        (["--bins", 0], "--bins"),
    ],
)
def test_refusals(bench, stack, flags, complaint):
    assert complaint in bench(stack, flags, status=2).stderr


def test_refusals_of_its_own_flags(ringsum, stack, tmp_path):
    assert "--seconds" in ringsum("bench", "--seconds", "nan", status=2).stderr
    assert "--scratch" in ringsum("bench", "--scratch", tmp_path / "absent", status=2).stderr
    assert "not a report" in ringsum("bench", stack, "--report", stack, status=2).stderr


def test_an_interrupt_leaves_nothing_behind(stack, scratch, tmp_path):
    poni = support.write_poni(tmp_path / "geometry.poni")
    command = [support.PROGRAM, "bench", stack, "--poni", poni, "--scratch", scratch]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "measuring cpu" in line)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 1
    assert not list(scratch.iterdir())


def test_a_report_gives_each_part_joules_or_a_reason(ringsum, stack, tmp_path):
    poni, report = support.write_poni(tmp_path / "geometry.poni"), tmp_path / "report.json"
    ringsum("integrate", stack, "--poni", poni, "-o", tmp_path / "out.h5", "--report", report)
    energy = json.loads(report.read_text())["energy"]
    assert energy["parts"]
    assert all((p["joules"] is None) != (p["not_measured"] is None) for p in energy["parts"])
    total = sum(part["joules"] or 0 for part in energy["parts"])
    assert energy["joules_per_frame"] == (pytest.approx(total / 5) if total else None)
