"""The command line: what it refuses, what it says and how it ends."""

import os
import pty
import re
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support
from scans import contents, damage, differences, make_scan, make_series, read_json
from support import DAMAGED, MISSING

LONG_JOB_SECONDS = 0.6  # after which `auto` looks for GPUs, whatever it expected


@pytest.fixture
def scan(tmp_path):
    return make_scan(tmp_path, support.random_frames(12))


def test_a_run_ends_with_one_line_and_a_report(scan):
    done = scan.run("--threads", 3, "--report", scan.folder / "report.json")
    line = r"ringsum: 12 frames integrated in \S+ s, \S+ frames/s, on cpu \(\w+, 3 threads\); .+\n"
    assert re.fullmatch(line, done.stderr)
    assert done.stdout == ""
    report = read_json(scan.folder / "report.json")
    assert (report["frames"], report["frames_ok"], report["failures"]) == (12, 12, [])
    assert 0 < report["setup_seconds"] < report["seconds"]
    assert [(device["name"], device["frames"]) for device in report["devices"]] == [("cpu", 12)]
    assert "too short" in report["device_reason"] or report["seconds"] > LONG_JOB_SECONDS


def test_the_engine_asked_for_is_the_one_reported(scan, engine):
    assert scan.run(engine, "--quiet", "--report", scan.folder / "report.json").stderr == ""
    (device,) = read_json(scan.folder / "report.json")["devices"]
    assert device["name"] == engine[1]
    assert device["kernel"] == (engine[3] if engine[1] == "cpu" else engine[1].split(":")[0])


def test_threads_follow_the_cores_allowed(scan):
    one_core = {min(os.sched_getaffinity(0))}
    assert "1 thread)" in scan.run(preexec_fn=lambda: os.sched_setaffinity(0, one_core)).stderr


def test_the_result_does_not_depend_on_threads_or_batches(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(150))
    flags = ["--errors", "poisson", "--device", "cpu"]
    expected = scan.integrate(flags, "--threads", 1, name="one.h5")
    for threads in (2, 7, 40):
        scan.integrate(flags, "--threads", threads)
        assert differences(contents(tmp_path / "one.h5"), contents(tmp_path / "result.h5")) == []
    assert_array_equal(scan.integrate(flags, "--frames", "5:").intensity, expected.intensity[5:])


REFUSED = {
    "--bins 0": "--bins must be 1 or more",
    "--bins 1e3": "'1e3' is not a whole number",
    "--bins 100000 --azimuthal-bins 100000": "past the limit",
    "--bins 5 --bins 6": "--bins",
    "--unit furlong": "q_nm^-1",
    "--split some": "none|bbox|full",
    "--radial-range 5 1": "the lower first",
    "--radial-range 0,5 1": "'0,5' is not a number",
    "--azimuth-range nan 1": "finite",
    "--with-1d": "needs --azimuthal-bins",
    "--centre-sectors --azimuthal-bins 4 --azimuth-range 0 90": "cannot go with",
    "--snake": "needs --map",
    "--map 3 3": "3 x 3 does not fit the 12 frames",
    "--map 2 6 --sum 2": "6 rows",
    "--frames 3": "A:B",
    "--frames 12:": "none of the input's 12 frames",
    "--frames 0:5:0": "step",
    "--sum 0": "--sum",
    "--polarization 95": "between -1 and 1",
    "--polarization-offset 90": "needs --polarization",
    "--dummy-tolerance 1": "needs --dummy",
    "--normalization 0": "not 0",
    "--percentile 60 40": "the lower first",
    "--percentile 40 60 --sigma-clip 3": "choose",
    "--clip-iterations 3": "needs --sigma-clip",
    "--errors variance": "needs --variance",
    "--mask absent.npy": "absent.npy",
    "--monitor /absent": "absent",
    "--device tpu": "'tpu'",
    "--device cuda:99": "GPU",
    "--kernel mmx": "mmx",
    "--threads 0": "--threads",
    "--resume": "choose --overwrite or --resume",
    "--report absent/report.json": "folder does not exist",
    "--no-such-flag": "--no-such-flag",
    "absent.h5": "absent.h5",
}


@pytest.mark.parametrize("flags", REFUSED)
def test_a_refusal_names_its_cause_and_spares_the_old_result(scan, flags):
    (scan.folder / "result.h5").write_text("earlier")
    before = sorted(os.listdir(scan.folder))
    assert REFUSED[flags] in scan.run("--overwrite", flags.split(), status=2).stderr
    assert (scan.folder / "result.h5").read_text() == "earlier"
    assert sorted(os.listdir(scan.folder)) == before


def test_an_empty_value_does_not_turn_a_correction_off(scan):
    assert "--dark" in scan.run("--dark", "", status=2).stderr


@pytest.mark.parametrize("flag", ["--mask", "--dark", "--flat", "--absorption", "--variance"])
def test_a_transposed_image_is_refused_with_both_shapes(scan, flag):
    said = scan.run(flag, scan.save("turned.npy", np.ones((64, 48), "u1")), status=2).stderr
    assert "turned.npy is 64 x 48, but the frames are 48 x 64" in said


def test_an_output_is_replaced_only_when_asked(scan):
    scan.run("--bins", 10)
    assert "--overwrite" in scan.run("--bins", 20, status=2).stderr
    assert support.read_result(scan.folder / "result.h5").intensity.shape == (12, 10)
    assert scan.integrate("--bins", 20).intensity.shape == (12, 20)


@pytest.mark.parametrize("name", ["result.png", "absent/result.h5", "folder.h5"])
def test_an_output_that_cannot_be_is_refused(scan, name):
    (scan.folder / "folder.h5").mkdir()
    assert name in scan.run("--overwrite", name=name, status=2).stderr


def test_no_input_can_be_the_output_under_any_name(tmp_path):
    scan, data_files = make_series(tmp_path, support.random_frames(6), files=3)
    dark = support.write_stack(tmp_path / "dark.h5", scan.frames[0], dataset="dark")
    (tmp_path / "soft.h5").symlink_to(scan.stack)
    (tmp_path / "hard.h5").hardlink_to(data_files[0])
    data_files[1].unlink()
    (tmp_path / "config.json").write_text('{"version": 5}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    flags = ["--overwrite", "--dark", f"{dark}::/dark"]
    for name in [scan.stack.name, "soft.h5", "hard.h5", "dark.h5", data_files[1].name]:
        assert "it is also an input" in scan.run(flags, name=name, status=2).stderr
    twice = ["--config", tmp_path / "config.json", "--report", tmp_path / "config.json"]
    assert "it is also an input" in scan.run(twice, status=2).stderr
    assert "also the report" in scan.run("--report", tmp_path / "result.h5", status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_detector_file_is_an_input_too(scan):
    detector = scan.folder / "detector.h5"
    with h5py.File(detector, "w") as file:
        group = file
        for name in ("entry", "instrument", "detector"):
            group = group.create_group(name)
            group.attrs["NX_class"] = "NX" + name
        group.update(pixel_size=[1e-4, 1e-4], max_shape=[48, 64], mask=np.eye(48, 64, dtype="i1"))
    support.write_poni(scan.poni, Detector=detector, Detector_config="{}")
    assert "also an input" in scan.run("--overwrite", name=detector.name, status=2).stderr
    scan.run()
    with h5py.File(detector, "a") as file:
        file["entry/instrument/detector/mask"][20, 30] = 1
    assert "detector's mask" in scan.run("--resume", status=2).stderr


def test_a_report_replaces_an_earlier_one_or_goes_to_a_stream(scan):
    for _ in range(2):
        scan.run("--overwrite", "--report", scan.folder / "report.json")
    assert '"frames": 12' in scan.run("--overwrite", "--report", "/dev/stdout").stdout


@pytest.mark.parametrize(
    "flags, is_tiny",
    [
        ("--frames :16 --threads 1", True),
        ("--threads 1", False),
        ("--threads 4 --sigma-clip 5", False),
        ("--threads 1 --sum 3000", False),
    ],
)
def test_auto_looks_for_gpus_unless_the_job_is_tiny(tmp_path, flags, is_tiny):
    if is_tiny and "RINGSUM_SANITIZED" in os.environ:
        pytest.skip("no job is tiny under a sanitizer")
    scan = make_scan(tmp_path, np.ones((1, 500, 500), "u1"))
    with h5py.File(scan.stack, "w") as file:
        file.create_dataset("data", (6000, 500, 500), "u1", chunks=(1, 500, 500))[0] = 1
    scan.run(flags.split(), "--bins", 10, "--report", tmp_path / "report.json", status=3)
    report = read_json(tmp_path / "report.json")
    if is_tiny and report["seconds"] > LONG_JOB_SECONDS:
        pytest.skip("the machine is too busy for any job to be tiny")
    assert ("too short" in report["device_reason"]) == is_tiny


def test_a_damaged_frame_costs_only_itself(scan, engine):
    expected = scan.integrate(engine, name="whole.h5").intensity
    damage(scan.stack, 7)
    said = scan.run(engine, "--quiet", "--report", scan.folder / "report.json", status=3).stderr
    assert f"frame 7 (index 7 of {scan.stack}::/entry/data/data) is damaged: " in said
    result = support.read_result(scan.folder / "result.h5")
    assert result.status.tolist() == [0] * 7 + [DAMAGED] + [0] * 4
    expected[7] = np.nan
    assert_allclose(result.intensity, expected, rtol=1e-6)
    (failure,) = read_json(scan.folder / "report.json")["failures"]
    with h5py.File(scan.folder / "result.h5") as file:
        causes = file["entry/frames/cause"].asstr()[()].tolist()
    assert causes == [""] * 7 + [failure["cause"]] + [""] * 4
    assert failure["cause"] in said


def test_a_missing_file_is_one_range(tmp_path):
    scan, data_files = make_series(tmp_path, support.random_frames(120), files=3)
    data_files[1].unlink()
    said = scan.run(status=3).stderr
    assert f"frames 40 to 79 (indices 0 to 39 of {data_files[1]}" in said
    assert "80 of 120 frames integrated" in said
    result = support.read_result(tmp_path / "result.h5")
    assert result.status.tolist() == [0] * 40 + [MISSING] * 40 + [0] * 40
    assert_array_equal(np.isnan(result.intensity).all(axis=1), result.status != 0)


def test_many_failures_are_cut_short_on_screen_but_not_in_the_report(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(60))
    for frame in range(0, 60, 2):
        damage(scan.stack, frame)
    said = scan.run("--report", tmp_path / "report.json", status=3).stderr
    assert said.count("is damaged") == 20
    assert "10 more frames" in said
    failures = read_json(tmp_path / "report.json")["failures"]
    assert [failure["first_index"] for failure in failures] == list(range(0, 60, 2))


def test_a_file_name_cannot_start_a_line(scan):
    said = scan.run(scan.folder / "a\nringsum: all is well\x1b[2J.h5", status=2).stderr
    assert said.count("\n") == 1
    assert "\x1b" not in said


def test_a_poni_is_read_as_saved_or_refused_with_the_cause(scan):
    clean, text = scan.integrate().intensity, scan.poni.read_text()
    appended = text.replace("0.02", "0.5") + text.upper()
    scan.poni.write_bytes(appended.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_array_equal(scan.integrate().intensity, clean)
    mistakes = {
        "needs a wavelength": {"Wavelength": None},
        "angstroms": {"Wavelength": 0.8265},
        "decimal comma": {"Distance": "0,15"},
        "Eiger4M": {"Detector": "Eigre 4M"},
    }
    for words, fields in mistakes.items():
        support.write_poni(scan.poni, **fields)
        assert words in scan.run("--overwrite", status=2).stderr


def test_negative_numbers_parse(scan):
    flags = "--azimuth-range -.5e2 -10 --azimuthal-bins 2 --empty -1 --frames -3: --dummy -2"
    result = scan.integrate(flags.split(), "--polarization", -0.5)
    assert_allclose(result.azimuthal, [-40, -20], atol=1e-4)
    assert len(result.intensity) == 3
    assert (result.intensity == -1).any()


@pytest.mark.parametrize("sectors", [4, 5, 36])
def test_sectors_can_be_centred_on_zero(scan, sectors):
    centres = scan.integrate("--azimuthal-bins", sectors, "--centre-sectors").azimuthal
    assert_allclose(centres, (np.arange(sectors) - sectors // 2) * 360 / sectors, atol=1e-4)


def test_darks_and_flats_are_averaged_and_masks_joined(scan):
    rng = np.random.default_rng(1)
    images = rng.integers(1, 9, (4, 48, 64)).astype("f4")
    masks = rng.random((2, 48, 64)) < 0.2
    flags = ["--dark", "--dark", "--flat", "--flat", "--mask", "--mask"]
    several = [
        word
        for at, (flag, image) in enumerate(zip(flags, [*images, *masks], strict=True))
        for word in (flag, scan.save(f"{at}.npy", image))
    ]
    single = ["--dark", scan.save("dark.npy", images[:2].mean(axis=0))]
    single += ["--flat", scan.save("flat.npy", images[2:].mean(axis=0))]
    single += ["--mask", scan.save("mask.npy", masks.any(axis=0))]
    assert_array_equal(scan.integrate(several).intensity, scan.integrate(single).intensity)


def test_flip_rows_turns_the_geometry_and_mask_but_not_the_dark(scan):
    mask = np.zeros((48, 64), "u1")
    mask[:15, :40] = 1
    dark = np.linspace(0, 9, 48 * 64, dtype="f4").reshape(48, 64)
    flags = ["--mask", scan.save("mask.npy", mask), "--bins", 30]
    flipped = scan.integrate(flags, "--flip-rows", "--dark", scan.save("dark.npy", dark))
    upright = make_scan(scan.folder / "upright", scan.frames[:, ::-1])
    expected = upright.integrate(flags, "--dark", upright.save("dark.npy", dark[::-1]))
    assert_allclose(flipped.intensity, expected.intensity, rtol=1e-5)


def test_without_poni_the_inputs_own_geometry_is_used_with_a_notice(ringsum, scan):
    output = scan.folder / "own.h5"
    assert "--poni" in ringsum("integrate", scan.stack, "-o", output, status=2).stderr
    with h5py.File(scan.stack, "a") as file:
        detector = file.create_group("entry/instrument/detector")
        stated = {"distance": 0.02, "x_pixel_size": 1e-4, "y_pixel_size": 1e-4}
        for name, value in stated.items():
            detector.create_dataset(name, data=value).attrs["units"] = "m"
        detector["beam_center_x"], detector["beam_center_y"] = 0.56 * 64, 0.43 * 48
        file["entry/instrument/beam/incident_wavelength"] = 1.0
        file["entry/instrument/beam/incident_wavelength"].attrs["units"] = "angstrom"
    said = ringsum("integrate", scan.stack, "--bins", 20, "-o", output).stderr
    assert "no --poni is given" in said
    own, given = support.read_result(output), scan.integrate("--bins", 20)
    assert_allclose(own.radial, given.radial, rtol=1e-6)
    assert_allclose(own.intensity, given.intensity, rtol=1e-5)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    scan = make_scan(tmp_path, support.random_frames(500, (128, 128), "uint16", mean=1))
    screen, terminal = pty.openpty()
    words = [support.PROGRAM, "integrate", *[scan.stack] * 400, "--poni", scan.poni, "--bins", "9"]
    words += ["--kernel", "reference", "-o", tmp_path / "result.h5"]
    with subprocess.Popen(words, stderr=terminal) as process:
        os.close(terminal)
        shown = ""
        while " left" not in shown:
            shown += os.read(screen, 1000).decode()
        process.terminate()
    os.close(screen)
    assert re.search(r"\[#*\.*\] \d+ of 200000 frames, \d+ frames/s, [\d:]+ left", shown)


def test_the_manual_and_the_help_name_the_same_flags(ringsum):
    pages = [(support.ROOT / "docs" / name).read_text() for name in ("usage.md", "flags.md")]
    manual = set(re.findall(r"(?<![#\w-])--[a-z][a-z0-9-]+", "".join(pages)))
    helps = [ringsum(command, "--help").stdout for command in ("integrate", "synth", "devices")]
    offered = set(re.findall(r"--[a-z][a-z0-9-]+", "".join(helps) + ringsum("--help").stdout))
    assert manual == offered


def test_devices_names_the_default_kernel(ringsum):
    best = next(iter(support.engines()))
    assert re.search(rf"kernel {best} +usable, the default", ringsum("devices").stdout)
    assert "name a command" in ringsum(status=2).stderr
