"""Several devices in one run, and the machine's layout."""

import json
import os

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support
from scans import make_scan, read_json


def machine(**variables):
    return json.loads(support.run("devices", "--json", env=os.environ | variables).stdout)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return make_scan(tmp_path_factory.mktemp("devices"), support.random_frames(400))


@pytest.fixture(scope="module")
def has_hwloc():
    if machine()["topology"]["origin"] != "hwloc":
        pytest.skip("this ringsum has no hwloc")


@pytest.mark.parametrize("others", [[], ["cpu"]], ids=["alone", "with the CPU"])
def test_a_card_can_be_opened_twice(scan, others):
    gpus = [gpu["name"] for gpu in machine()["gpus"]]
    if not gpus:
        pytest.skip("there is no GPU, and no OpenCL on the CPU")
    names = [*others, gpus[0], gpus[0]]
    wanted = scan.integrate("--device", "cpu")
    found = scan.integrate("--device", ",".join(names), "--report", scan.folder / "report.json")
    assert_allclose(found.intensity, wanted.intensity, rtol=1e-5)
    assert_array_equal(found.status, 0)
    devices = read_json(scan.folder / "report.json")["devices"]
    assert [device["name"] for device in devices] == names
    assert sum(device["frames"] for device in devices) == 400


def test_devices_shows_two_sockets_of_32_cores(has_hwloc):
    synthetic = {"HWLOC_SYNTHETIC": "pack:2 numa:1 core:32 pu:2"}
    layout = machine(**synthetic)["topology"]
    assert (layout["sockets"], layout["cores"], layout["cpus"]) == (2, 64, 128)
    assert layout["numa_nodes"][1] == {"index": 1, "cores": 32, "cpus": list(range(64, 128))}
    printed = support.run("devices", env=os.environ | synthetic).stdout
    assert "NUMA node 1: 32 cores, CPUs 64-127" in printed


def test_slurm_limits_the_threads(scan):
    environment = support.environment() | {"SLURM_CPUS_PER_TASK": "1"}
    flags = ["--device", "cpu", "--overwrite", "--report", scan.folder / "report.json"]
    scan.run(flags, env=environment)
    assert read_json(scan.folder / "report.json")["devices"][0]["threads"] == 1


def test_a_plan_for_each_node_gives_the_same_bits(scan, has_hwloc):
    """Only a job of over a second moves to the nodes, so a quick machine needs a longer one."""
    report = scan.folder / "report.json"
    synthetic = support.environment() | {"HWLOC_SYNTHETIC": "pack:2 numa:1 core:32 pu:1"}
    one_core = {min(os.sched_getaffinity(0))}
    flags = ["--device", "cpu", "--percentile", 50, 50, "--bins", 50]
    wanted = scan.integrate(flags).intensity
    for copies in (16, 32, 64, 128, 256):
        longer = [*[scan.stack] * (copies - 1), *flags, "--threads", 64, "--report", report]
        pinned = {"env": synthetic, "preexec_fn": lambda: os.sched_setaffinity(0, one_core)}
        scan.run(longer, "--overwrite", **pinned)
        if read_json(report)["numa_nodes"] == 2:
            break
    assert read_json(report)["numa_nodes"] == 2
    found = support.read_result(scan.folder / "result.h5").intensity
    assert found.tobytes() == wanted.tobytes() * copies


def test_cards_are_told_apart_by_uuid(tmp_path):
    fake = support.PROGRAM.with_name("libfake_opencl.so")
    if not fake.exists():
        pytest.skip("it needs a build with RINGSUM_TESTS")
    (tmp_path / "libOpenCL.so.1").symlink_to(fake)
    found = machine(LD_LIBRARY_PATH=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    if "without" in (found["why_no_gpu"] or "").rpartition(", and ")[2]:
        pytest.skip("this ringsum has no OpenCL")
    assert [gpu["automatic"] for gpu in found["gpus"]] == [True, True, True, False]
    assert found["gpus"][1]["uuid"] == "ab000000-0000-0000-0000-000000000002"
