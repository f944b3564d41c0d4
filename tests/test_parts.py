"""--parts gives what one file gives, and a part that is not right is never taken for good rows."""

import contextlib
import os
import resource
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringsum
import support
from scans import contents, damage, differences, differences_but_for_parts, make_scan, make_series

CAKES = ["--bins", 10, "--azimuthal-bins", 4, "--device", "cpu", "--threads", 2]
COMPRESSED = [*CAKES, "--with-1d", "--errors", "poisson", "--compression", "bitshuffle-lz4"]
PARTS = ["--parts", 3]
FILES = ["r.h5", "r.part1.h5", "r.part2.h5", "r.part3.h5"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A scan, with outputs that the tests only read: one.h5, out/r.h5 and other/r.h5."""
    scan = make_scan(tmp_path_factory.mktemp("parts"), support.random_frames(110, (12, 16)))
    scan.run(COMPRESSED, name="one.h5")
    for folder, normalization in (("out", 1), ("other", 2)):
        (scan.folder / folder).mkdir()
        scan.run(COMPRESSED, PARTS, "--normalization", normalization, name=f"{folder}/r.h5")
    return scan


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("out")
    return make_scan(tmp_path, support.random_frames(110, (12, 16)))


def listed(folder="out"):
    return sorted(os.listdir(folder))


def snapshot():
    return {name: Path("out", name).read_bytes() for name in listed()}


@pytest.mark.parametrize(
    "flags",
    [
        COMPRESSED,
        ["--bins", 10, "--device", "cpu"],
        [*CAKES, "--sum", 3, "--skip-flagged"],
        [*COMPRESSED, "--map", 10, 11, "--snake", "--unit", "2th_deg"],
    ],
    ids=["cakes", "patterns", "sums", "map"],
)
def test_parts_give_what_one_file_does_wherever_their_folder_is(scan, flags):
    damage(scan.stack, 40)
    scan.run(flags, name="one.h5", status=3)
    scan.run(flags, PARTS, name="out/r.h5", status=3)
    os.rename("out", "moved")
    assert listed("moved") == FILES
    assert differences_but_for_parts(contents("moved/r.h5"), contents("one.h5")) == []
    with h5py.File("moved/r.h5") as file:
        assert file["entry/data/I"].is_virtual
        assert file["entry/reduction/format_version"][()] == 2
        assert "azint1d" not in file["entry"] or not file["entry/azint1d/data/I"].is_virtual


def test_every_reader_takes_parts_of_any_name(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("out")
    name, one = "out/100%b %% é:.h5", made.folder / "one.h5"
    ai = ringsum.Integrator(made.poni, bins=10, azimuthal_bins=4, device="cpu", errors="poisson")
    whole = ringsum.read(one)
    found = ai.integrate_files(made.stack, output=name, parts=3)
    assert_array_equal(found.intensity, whole.intensity)
    assert_array_equal(support.read_result(name).intensity, whole.intensity)
    # libhdf5 would look beside the link first, or under its prefix, and find another run's parts.
    ai.integrate_files(made.stack, output=Path(name).name, parts=3)
    os.symlink(name, "link.h5")
    monkeypatch.setenv("HDF5_VDS_PREFIX", str(tmp_path))
    for rows in (slice(5, 90, 7), slice(15, None, 40)):
        assert_array_equal(ringsum.read("link.h5", rows).sigma, whole.sigma[rows])
    for results, folder in (([one], "a"), (["link.h5"], "b"), (Path("out").iterdir(), "c")):
        support.run("export", list(results), "--rows", "37:38", "-o", f"{folder}/p_{{chi}}.csv")
    exported = [[p.read_text() for p in sorted(Path(folder).glob("p_*"))] for folder in "abc"]
    assert exported[0] == exported[1] == exported[2] != []
    with pytest.raises(ringsum.InputError, match="only a part of an output; name 100%b"):
        ringsum.read("out/100%b %% é:.part2.h5")


def allow_descriptors(most):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def test_more_parts_than_descriptors_are_read_whole(made, tmp_path):
    output, whole = tmp_path / "r.h5", ringsum.read(made.folder / "one.h5").intensity
    made.run(COMPRESSED, "--parts", 24, name=output)
    support.run("export", output, "-o", tmp_path / "e.h5", preexec_fn=lambda: allow_descriptors(20))
    assert_array_equal(ringsum.read(tmp_path / "e.h5").intensity, whole)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    allow_descriptors(len(os.listdir("/proc/self/fd")) + 10)
    try:
        found = ringsum.read(output).intensity
    finally:
        allow_descriptors(usual)
    assert_array_equal(found, whole)


def test_many_outputs_resume_without_all_their_parts_open_at_once(made, tmp_path):
    for name in "abcdef":
        shutil.copy(made.stack, tmp_path / f"{name}_1.h5")
    flags = [*tmp_path.iterdir(), "--poni", made.poni, *CAKES, "--frames", ":16"]
    flags += ["-o", tmp_path / "{stem}_r.h5"]
    for more in (["--parts", 16], ["--resume"]):
        said = support.run(
            "integrate", flags, more, preexec_fn=lambda: allow_descriptors(80)
        ).stderr
    assert "(96 earlier)" in said


def test_rows_that_a_gpu_compresses_reach_each_of_several_outputs(made, engine, tmp_path):
    """Short scans share their batches. Frame 40 is damaged, so floats come among the chunks."""
    stacks = {"a": slice(0, 5), "b": slice(5, 50), "c": slice(50, 53)}
    for name, frames in stacks.items():
        support.write_stack(tmp_path / f"{name}_1.h5", made.frames[frames])
    damage(tmp_path / "b_1.h5", 35)
    flags = [*tmp_path.iterdir(), "--poni", made.poni, *COMPRESSED[:4], *COMPRESSED[6:], *engine]
    support.run("integrate", flags, "--parts", 2, "-o", tmp_path / "{stem}_r.h5", status=3)
    right = support.read_result(made.folder / "one.h5")
    found = [support.read_result(tmp_path / f"{name}_1_r.h5") for name in stacks]
    for array in ("intensity", "errors", "pattern", "pattern_errors"):
        wanted = getattr(right, array)[:53]
        wanted[40] = np.nan
        assert_allclose(np.concatenate([getattr(one, array) for one in found]), wanted, rtol=1e-5)


def test_a_long_series_is_a_few_mappings_and_takes_no_more_space(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(500, (4, 4)))
    flags = [*[scan.stack] * 3, "--bins", 200, "--azimuthal-bins", 4, "--device", "cpu"]
    scan.run(flags, "--parts", 4)
    with h5py.File(tmp_path / "result.h5") as file:
        assert len(file["entry/data/I"].virtual_sources()) <= 4 + 1
    sizes = [path.stat().st_size for path in tmp_path.glob("result.part*")]
    assert max(sizes) < 1.1 * 2000 * 3200 / 4 + 64_000


def cut_short(path):
    os.truncate(path, os.path.getsize(path) - 1)


HARMS = {
    "is missing": os.remove,
    "is truncated": cut_short,
    "is empty": lambda path: os.truncate(path, 0),
    "is of another run": "other/r.part2.h5",
    "or another part": "out/r.part1.h5",
    "is some other file": "stack.h5",
}


@pytest.mark.parametrize("fault", HARMS)
def test_a_wrong_part_is_named_and_its_rows_can_be_made_again(made, tmp_path, monkeypatch, fault):
    monkeypatch.chdir(tmp_path)
    output = shutil.copytree(made.folder / "out", tmp_path / "out") / "r.h5"
    whole, cakes = contents(output), support.read_result(output).intensity
    harm, is_in_the_way = HARMS[fault], "other" in fault
    shutil.copy(made.folder / harm, "out/r.part2.h5") if is_in_the_way else harm("out/r.part2.h5")

    with pytest.raises(ringsum.InputError, match=f"r.part2.h5 .*{fault}"):
        ringsum.read(output)
    assert_array_equal(ringsum.read(output, slice(16)).intensity, cakes[:16])
    with contextlib.suppress(OSError):  # libhdf5 gives NaN or an error, and never other numbers
        assert np.isnan(support.read_result(output).intensity[16:32]).all()
    if "missing" in fault:
        assert fault in support.run("export", output, "-o", "p_{chi}.xy", status=2).stderr

    flags = [*COMPRESSED, "--normalization", 1]
    flags += ["--update" if fault in ("is empty", "or another part") else "--resume"]
    if is_in_the_way:
        before = snapshot()
        said = made.run(flags, PARTS, name=output, status=2).stderr
        assert "r.part2.h5" in said and fault in said and snapshot() == before
        return
    said = made.run(flags, name=output).stderr
    assert "r.part2.h5" in said and "32 of its rows" in said and "(78 earlier)" in said
    assert differences(contents(output), whole) == [] and listed() == FILES


@pytest.mark.parametrize("flags", [[], ["--sum", 3, "--skip-flagged"]], ids=["frames", "sums"])
def test_a_copy_of_a_part_from_before_a_resume_is_noticed(tmp_path, flags):
    scan, data_files = make_series(tmp_path, support.random_frames(12, (12, 16)), files=3)
    away = data_files[0].rename(tmp_path / "away")
    flags = [*CAKES, "--parts", 2, "--frames", "2:", "--resume", *flags]
    scan.run(flags, status=3)
    early = (tmp_path / "result.part1.h5").read_bytes()
    away.rename(data_files[0])
    scan.run(flags)
    whole = contents(tmp_path / "result.h5")
    (tmp_path / "result.part1.h5").write_bytes(early)
    with pytest.raises(ringsum.InputError, match="result.part1.h5 is an unfinished copy"):
        ringsum.read(tmp_path / "result.h5")
    assert "unfinished copy" in scan.run(flags).stderr
    assert differences(contents(tmp_path / "result.h5"), whole) == []


def test_overwrite_leaves_just_the_new_parts_as_private_as_the_output(scan):
    scan.run(CAKES, "--parts", 5, name="out/r.h5")
    os.chmod("out/r.h5", 0o600)
    assert "in 5 parts" in scan.run(CAKES, PARTS, "--resume", name="out/r.h5").stderr
    before = snapshot()
    assert "up to date" in scan.run(CAKES, PARTS, "--update", name="out/r.h5").stderr
    assert snapshot() == before
    cut_short("out/r.part1.h5")
    scan.run(CAKES, PARTS, "--overwrite", name="out/r.h5")
    assert listed() == FILES and np.isfinite(ringsum.read("out/r.h5").intensity).any()
    assert {os.stat(f"out/{name}").st_mode & 0o777 for name in FILES} == {0o600}
    scan.run(CAKES, "--normalization", 2, "--update", name="out/r.h5")
    assert listed() == ["r.h5"]


def test_what_is_not_the_outputs_own_part_stays(scan):
    def refusal(*flags):
        before = snapshot()
        said = scan.run(CAKES, PARTS, "--overwrite", *flags, name="out/r.h5", status=2).stderr
        assert snapshot() == before
        return said

    shutil.copy("stack.h5", "out/r.part3.h5")
    assert "r.part3.h5: it is not a part" in refusal()
    assert "r.part3.h5: it is also an input" in refusal("out/r.part3.h5", "--trust", "numbering")
    os.remove("out/r.part3.h5")
    assert "also the report" in refusal("--report", "out/r.part1.h5")
    scan.run(CAKES, PARTS, name="out/r.h5")
    shutil.copy("out/r.h5", "out/copy.h5")
    scan.run(CAKES, "--overwrite", name="out/copy.h5")
    os.rename("out/r.h5", "out/kept.h5")
    assert "renamed or deleted" in refusal()
    assert_array_equal(*(ringsum.read(f"out/{name}.h5").intensity for name in ("kept", "copy")))
    os.rename("out/kept.h5", "out/r.h5")
    with h5py.File("out/r.part2.h5", "r+") as file:
        file["notes"] = 1
    assert "it holds /notes" in refusal()


def test_parts_are_not_taken_for_frames(scan):
    shutil.copy("stack.h5", "out/a_1.h5")
    shutil.copy("stack.h5", "out/b_1.h5")
    flags = ["--poni", scan.poni, *CAKES, "--parts", 2]
    for _ in range(2):
        support.run("integrate", "out", flags, "-o", "out/{stem}_r.h5", "--update")
    assert len(listed()) == 8
    for _ in range(2):
        inputs = ["stack.h5", *Path().glob("r*.h5")]
        support.run("integrate", inputs, flags, "-o", "r.h5", "--overwrite")
    assert len(listed()) == 8
    assert_array_equal(*(ringsum.read(path).intensity for path in ("r.h5", "out/" + listed()[-3])))


def test_what_cannot_have_parts_is_refused_and_no_part_is_empty(scan):
    assert "between 1 and 256" in scan.run("--parts", 0, status=2).stderr
    assert "--parts is for NeXus" in scan.run(PARTS, name="p.xy", status=2).stderr
    live = support.run("live", scan.arguments, PARTS, "-o", "r.h5", status=2)
    assert "live has no --parts" in live.stderr
    for frames, files in ((":2", FILES[:3]), (":1", FILES[:1])):
        scan.run(CAKES, "--parts", 8, "--frames", frames, "--overwrite", name="out/r.h5")
        assert listed() == files
