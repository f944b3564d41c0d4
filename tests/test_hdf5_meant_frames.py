"""No other array, file or fill value takes the place of frames that are absent."""

import fcntl
import os
import signal

import h5py
import numpy as np
import pytest
from h5py import h5d, h5s, h5t

from source_support import (
    BSLZ4,
    DATA,
    DETECTOR,
    frames_of,
    probe,
    refusal,
    source_in,
    write_data_files,
    write_fields,
    write_master,
    write_virtual,
)
from support import write_stack

SHAPE = (12, 20)
GONE = h5py.ExternalLink("gone.h5", "/data")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "lost, other",
    [
        ("/entry/instrument/pilatus/data", "/entry/instrument/pilatus/background"),
        ("/entry/instrument/pilatus/data", "/entry/instrument/camera/data"),
        ("/entry/instrument/pilatus", "/entry/sample/positions"),
        ("/1.1/measurement/eiger", "/1.1/measurement/basler"),
        ("/scan_2", "/scan_1/data"),
    ],
)
def test_another_array_does_not_stand_in_for_lost_frames(lost, other):
    frames = frames_of(2)
    write_fields("a.h5", "/", **{lost: GONE, other: frames})
    said = refusal("a.h5")
    assert "gone.h5" in said and f"a.h5::{other}" in said
    probe(f"a.h5::{other}", file_mask=False).expect(frames)


@pytest.mark.parametrize("data", [None, h5py.Empty("u2"), np.ones((2, *SHAPE), "c8")])
def test_another_array_does_not_stand_in_for_an_unusable_signal(data):
    write_fields("a.h5", "/entry", other=frames_of(2))
    with h5py.File("a.h5", "a") as file:
        file.create_group("/entry/plot").attrs["signal"] = "image"
        if data is not None:
            file["/entry/plot/image"] = data
    assert "/entry/plot/image" in refusal("a.h5")


def test_corrections_are_not_taken_for_frames():
    frames = frames_of(2)
    assert "no frames" in refusal(write_fields("a.h5", DETECTOR, gain_setting=frames[0]))
    write_fields("a.h5", "/entry", **{"dark/data": frames + 1, "images": frames})
    assert "several sets" in refusal("a.h5")
    probe(write_fields("a.h5", "/entry/data", data=frames)).expect(frames)


def test_a_lost_log_does_not_hide_the_frames():
    frames = frames_of(2)
    probe(write_fields(write_stack("a.h5", frames), "/entry/sample", log=GONE)).expect(frames)


@pytest.mark.parametrize(
    "placeholder", [np.ones(SHAPE), np.zeros((3, *SHAPE))], ids=["one", "blank"]
)
def test_a_placeholder_is_not_taken_for_the_exposures(placeholder):
    write_fields("a.h5", "/exchange", data=placeholder, bright=frames_of(3))
    assert "a.h5::/exchange/bright" in refusal("a.h5")
    write_fields("b.h5", "/exchange", data=frames_of(3), bright=placeholder)
    probe("b.h5").expect(frames_of(3))


def test_a_strip_detectors_frames_yield_to_an_area_detectors():
    strips, frames = frames_of(3, (1, 64)), frames_of(3)
    probe(write_stack("a.h5", strips, "/entry/mythen/data")).expect(strips)
    probe(write_stack("a.h5", frames)).expect(frames)


@pytest.mark.parametrize("lost", ["/2.1", "/2.1/measurement/eiger"])
def test_a_lost_scan_keeps_its_rows(lost):
    frames = frames_of(6)
    write_fields("a.h5", "/", **{lost: GONE})
    for scan, part in (("1.1", frames[:2]), ("3.1", frames[4:])):
        write_fields("a.h5", f"/{scan}/measurement", eiger=part)
    found = probe("a.h5::/*.1/measurement/eiger").expect(frames, missing=[2, 3])
    assert found.frames[2].file == "gone.h5"


def test_a_master_that_lacks_a_link_or_a_true_count(tmp_path):
    frames = frames_of(8)
    files = write_data_files(tmp_path, frames, 2, numbered=False)
    with h5py.File(write_master(tmp_path, 4, promised=1), "a") as file:
        del file["/entry/data/data_000002"]
    files[3].unlink()
    probe("scan_master.h5").expect(frames, missing=[2, 3, 6, 7])


def write_run(kind, folder, frames, prefix=""):
    """A master of two files, which it names with `prefix` in front."""
    os.makedirs(folder, exist_ok=True)
    master, names = f"{folder}/master.h5", [f"{prefix}part_{number}" for number in (1, 2)]
    for number, frame in enumerate(frames, 1):
        path = f"{folder}/part_{number}"
        frame.tofile(path) if kind == "EXTFILE" else write_stack(path, frame[None])
    if kind == "EXT":
        links = {f"data_00000{n}": h5py.ExternalLink(name, DATA) for n, name in enumerate(names, 1)}
        return write_fields(master, "/entry/data", **links)
    if kind == "VDS":
        sources = [h5py.VirtualSource(name, DATA, (1, *SHAPE))[0] for name in names]
        return write_virtual(master, frames.shape, enumerate(sources))
    with h5py.File(master, "w") as file:
        parts = [(name, 0, frames[0].nbytes) for name in names]
        file.create_dataset(DATA, frames.shape, frames.dtype, external=parts)
    return master


@pytest.mark.parametrize("kind", ["EXT", "VDS", "EXTFILE"])
def test_another_runs_file_does_not_fill_a_gap(kind, tmp_path):
    frames, others = frames_of(2), frames_of(2, seed=1)
    write_run(kind, ".", others)
    master = write_run(kind, "run", frames)
    os.remove("run/part_2")
    found = probe(master).expect(frames, missing=[1])
    assert f"set HDF5_{kind}_PREFIX=." in found.frames[1].cause
    probe(master, env={f"HDF5_{kind}_PREFIX": "."}).expect(others)

    os.replace(write_run(kind, "raw", frames, f"{tmp_path}/raw/"), "absolute.h5")
    os.remove("raw/part_2")
    probe("absolute.h5").expect(frames, missing=[1])


@pytest.mark.parametrize("kind", ["EXT", "VDS", "EXTFILE"])
def test_names_from_the_folder_above_and_through_a_linked_folder(kind):
    frames = frames_of(2)
    probe(write_run(kind, "run", frames, "run/")).expect(frames)
    os.makedirs("real/processed")
    os.replace(write_run(kind, "real/raw", frames, "../raw/"), "real/processed/master.h5")
    os.symlink("real/processed", "processed")
    write_run(kind, "raw", frames_of(2, seed=1))
    probe("processed/master.h5").expect(frames)


@pytest.mark.parametrize("dtype", ["<u2", ">u4", "f2", "f8"])
def test_raw_files_cut_anywhere(dtype):
    frames = frames_of(5).astype(dtype)
    raw, cut = frames.tobytes(), frames[0].nbytes * 3 // 2 + 1
    with open("a.bin", "wb") as first, open("b.bin", "wb") as second:
        first.write(b"head" + raw[:cut])
        second.write(raw[cut : -frames[0].nbytes - 1])
    with h5py.File("a.h5", "w") as file:
        parts = [("a.bin", 4, cut), ("b.bin", 0, h5py.h5f.UNLIMITED)]
        file.create_dataset(DATA, frames.shape, dtype, external=parts)
    assert probe("a.h5").expect(frames, damaged=[3, 4]).files == ["a.h5", "a.bin", "b.bin"]


@pytest.mark.parametrize("seed", range(6))
def test_lists_of_frames_in_a_virtual_dataset(seed):
    random = np.random.default_rng(seed)
    frames = frames_of(12)
    taken, places = (np.sort(random.choice(12, 7, replace=False)).tolist() for _ in range(2))
    source = source_in(write_stack("a.h5", frames), frames.shape)
    write_virtual("v.h5", frames.shape, [(places, source[taken] if seed % 2 else source[:7])])
    with h5py.File("v.h5") as file:
        found = probe("v.h5").expect(file[DATA][()], missing=set(range(12)) - set(places))
    assert found.routes == {("bitshuffle", "file")}


def test_gaps_between_mappings_that_are_not_rectangles():
    frames = frames_of(2, (12, 10))
    source = source_in(write_stack("a.h5", frames), frames.shape)
    write_virtual("v.h5", (3, *SHAPE), [(np.s_[::2, :, ::2], source)])
    with h5py.File("v.h5") as file:
        expected = file[DATA][()]
    np.testing.assert_array_equal(
        probe("v.h5").expect(expected, missing=[1]).mask, expected[0] == 0
    )


def test_a_lambda_that_lacks_a_module():
    frames = frames_of(2)
    for module in (2, 3):
        path = write_stack(f"run_m{module}.nxs", frames, f"{DETECTOR}/data")
        shift = {"translation/distance": [0, 12.0 * (module - 1), 0]}
        write_fields(path, DETECTOR, description="Lambda", **shift)
    assert "module 1 " in refusal("run_m*.nxs")
    probe("run_m*.nxs", trust_numbering=True).expect(np.concatenate([frames, frames], axis=1))
    probe("run_m3.nxs").expect(frames)
    os.remove("run_m2.nxs")
    assert "module 1 " in refusal("run_m*.nxs")


def test_bitshuffle_parameters_that_were_copied_from_another_dataset():
    frames = frames_of(2)
    with h5py.File(write_stack("model.h5", frames)) as model, h5py.File("a.h5", "w") as file:
        properties = model[DATA].id.get_create_plist()
        made = h5d.create(
            file.id, b"data", h5t.STD_U32LE, h5s.create_simple(frames.shape), properties
        )
        h5py.Dataset(made)[...] = frames
    probe("a.h5").expect(frames)


STORAGES = {
    "contiguous": {},
    "bitshuffle": {"chunks": (1, *SHAPE), **BSLZ4},
    "gzip": {"chunks": (2, *SHAPE), "compression": "gzip"},
    "library": {"chunks": (1, *SHAPE), "scaleoffset": 0},
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("change", ["cp new.h5 a.h5", "truncate -s -9 a.h5", "mv new.h5 a.h5"])
def test_a_file_that_changes_during_the_run_gives_its_own_frames_or_none(storage, change):
    frames = frames_of(40)
    for name, content in (("a.h5", frames), ("new.h5", frames_of(41, seed=1))):
        with h5py.File(name, "w") as file:
            file.create_dataset(DATA, data=content, **STORAGES[storage])
    os.utime("a.h5", (1, 1))
    found = probe("a.h5", once_open=change)
    still_open = change.startswith("mv") and storage in ("contiguous", "gzip")  # no look-up is left
    found.expect(frames, damaged=[] if still_open else range(40))


@pytest.mark.parametrize("storage", STORAGES)
def test_a_file_that_only_grows_keeps_its_frames(storage):
    frames = frames_of(40)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(DATA, data=frames, **STORAGES[storage])
    os.utime("a.h5", (1, 1))
    probe("a.h5", once_open="truncate -s +5000 a.h5").expect(frames)


def test_a_leased_file_is_waited_for():
    frames = frames_of(2)
    held = os.open(write_stack("a.h5", frames), os.O_RDWR)
    asked = []

    def give_way(*_):
        asked.append(True)
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    before = signal.signal(signal.SIGIO, give_way)
    try:
        try:
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("this file system has no leases")
        probe("a.h5").expect(frames)
        assert asked
    finally:
        os.close(held)
        signal.signal(signal.SIGIO, before)
