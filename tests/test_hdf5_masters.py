"""Masters, links and virtual datasets: frames come from the right file, and none is lost unseen."""

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

from source_support import (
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

FAST = {("bitshuffle", "file")}
SHAPE = (12, 20)


def virtual_over(folder, files, per_file, total):
    mappings = []
    for number, file in enumerate(files):
        first = number * per_file
        count = min(per_file, total - first)
        mappings.append((np.s_[first : first + count], source_in(file, (count, *SHAPE))))
    return write_virtual(folder / "virtual.h5", (total, *SHAPE), mappings)


@pytest.mark.parametrize("kind", ["master", "master without numbers", "old master", "virtual"])
@pytest.mark.parametrize("lost", [[], [0], [1], [1, 2], [3]], ids=str)
def test_deleted_data_files_keep_their_rows(tmp_path, kind, lost):
    frames = frames_of(14)
    files = write_data_files(tmp_path, frames, 4, numbered=kind == "master")
    if kind == "virtual":
        master = virtual_over(tmp_path, files, 4, 14)
    else:
        master = write_master(tmp_path, 4, 14, "/entry" if kind == "old master" else "/entry/data")
    for number in lost:
        files[number].unlink()
    found = probe(master).expect(frames, missing=[n for n in range(14) if n // 4 in lost])
    origins = [(frame.file, frame.index) for frame in found.frames]
    assert origins == [(files[n // 4].name, n % 4) for n in range(14)]
    assert found.files == [master.name, *(file.name for file in files)]
    assert found.routes == FAST
    assert ("ends early" in found.notices) == (lost == [3] and kind != "virtual")


@pytest.mark.parametrize("promised", [None, 6, 20])
def test_an_aborted_series_is_told_from_a_hole(tmp_path, promised):
    frames = frames_of(20)
    write_data_files(tmp_path, frames[:6], 2)
    found = probe(write_master(tmp_path, 10, promised))
    found.expect(frames[: promised or 20], missing=range(6, promised or 20))
    assert "aborted" in found.notices and "3 of its 10 data files" in found.notices


def test_only_the_short_last_file_is_left(tmp_path):
    frames = frames_of(9)
    for file in write_data_files(tmp_path, frames, 4)[:2]:
        file.unlink()
    probe(write_master(tmp_path, 3, 9)).expect(frames, missing=range(8))


@pytest.mark.parametrize("kind", ["master", "virtual"])
def test_short_and_unreadable_data_files(tmp_path, kind):
    frames = frames_of(16)
    files = write_data_files(tmp_path, frames, 4)
    master = (
        write_master(tmp_path, 4, 16) if kind == "master" else virtual_over(tmp_path, files, 4, 16)
    )
    for number in (0, 3):
        with h5py.File(files[number], "a") as file:
            file[DATA].resize(3, axis=0)
    files[2].write_bytes(files[2].read_bytes()[:300])
    probe(master).expect(frames, missing=[3, 15], damaged=range(8, 12))


def test_no_data_file_at_all_is_refused(tmp_path):
    assert "scan_data_000001.h5: the file does not exist" in refusal(write_master(tmp_path, 2, 8))


def test_a_virtual_dataset_over_links_in_its_own_file(tmp_path):
    frames = frames_of(6, dtype="uint16")
    files = write_data_files(tmp_path, frames, 3)
    master = write_master(tmp_path, 2)
    links = [h5py.VirtualSource(".", f"/entry/data/data_00000{n}", (3, *SHAPE)) for n in (1, 2)]
    write_virtual(master, frames.shape, zip([np.s_[:3], np.s_[3:]], links, strict=True), "int32")
    files[0].unlink()
    found = probe(master).expect(frames, missing=range(3))
    assert found.frames[0].file == files[0].name
    assert found.routes == FAST


def test_interleaved_reshaped_and_nested_mappings(tmp_path):
    frames = frames_of(24)
    writers = [write_stack(tmp_path / f"writer{n}.h5", frames[n::3]) for n in range(3)]
    mappings = [(np.s_[n::3], source_in(writers[n], (8, *SHAPE))) for n in range(3)]
    inner = write_virtual(tmp_path / "inner.h5", frames.shape, mappings)
    source = source_in(inner, frames.shape)[2:22]
    outer = write_virtual(tmp_path / "outer.h5", (2, 10, *SHAPE), [(np.s_[...], source)])
    assert probe(outer).expect(frames[2:22]).routes == FAST
    writers[1].unlink()
    probe(outer).expect(frames[2:22], missing=range(2, 20, 3))


def test_frames_that_no_mapping_fills_are_missing(tmp_path):
    frames = frames_of(5)
    source = source_in(write_stack(tmp_path / "a.h5", frames), frames.shape)
    mappings = [(np.s_[:2], source[:2]), (np.s_[3:4], source[3:4])]
    probe(write_virtual(tmp_path / "v.h5", frames.shape, mappings)).expect(frames, missing=[2, 4])


def test_modules_side_by_side(tmp_path):
    left, right = frames_of(4, seed=1), frames_of(4, (14, 20), seed=2)
    a = source_in(write_stack(tmp_path / "left.h5", left), left.shape)
    b = source_in(write_stack(tmp_path / "right.h5", right, compression="gzip"), right.shape)
    mappings = [(np.s_[:, :12, :20], a), (np.s_[:3, 1:13, 23:], b[:3, 2:])]
    path = write_virtual(tmp_path / "v.h5", (4, 13, 43), mappings)
    with h5py.File(path) as file:
        expected = file[DATA][()]
    found = probe(path, file_mask=False).expect(expected, missing=[3])
    np.testing.assert_array_equal(found.mask, expected[0] == 0)
    assert "pieced together" in found.notices
    (tmp_path / "right.h5").unlink()
    assert "right.h5: the file does not exist" in refusal(path)


def test_irregular_mappings_go_through_libhdf5_but_absent_sources_are_seen(tmp_path):
    frames = frames_of(4)
    files = write_data_files(tmp_path, frames, 2)
    halves = [source_in(file, (2, *SHAPE))[:, :, ::2] for file in files]
    path = write_virtual(
        tmp_path / "v.h5", (4, 12, 10), zip([np.s_[:2], np.s_[2:]], halves, strict=True)
    )
    files[1].unlink()
    assert "libhdf5 decodes it" in probe(path).expect(frames[:, :, ::2], missing=[2, 3]).notices


def write_endless(path, pattern, block, source_space):
    space = h5s.create_simple((0, *SHAPE), (h5s.UNLIMITED, *SHAPE))
    space.select_hyperslab((0, 0, 0), (h5s.UNLIMITED, 1, 1), (block, 1, 1), (block, *SHAPE))
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_virtual(space, pattern, DATA.encode(), source_space or space)
    with h5py.File(path, "w") as file:
        h5d.create(file.id, b"data", h5t.NATIVE_UINT32, space, dcpl=properties)
    return path


def test_numbered_sources_go_on_after_a_hole(tmp_path):
    frames = frames_of(8)
    for number in (0, 1, 3):
        write_stack(tmp_path / f"block{number}.h5", frames[2 * number : 2 * number + 2])
    path = write_endless(tmp_path / "v.h5", b"block%b.h5", 2, h5s.create_simple((2, *SHAPE)))
    assert probe(path).expect(frames, missing=[4, 5]).routes == FAST


def test_an_unlimited_mapping_follows_its_source(tmp_path):
    frames = frames_of(5)
    write_stack(tmp_path / "a.h5", frames)
    assert probe(write_endless(tmp_path / "v.h5", b"a.h5", 1, None)).expect(frames).routes == FAST


def test_sources_are_found_after_a_move_and_under_a_prefix(tmp_path):
    frames = frames_of(2)
    (tmp_path / "elsewhere").mkdir()
    source = h5py.VirtualSource("/no/longer/here/a.h5", DATA, frames.shape)
    path = write_virtual(tmp_path / "v.h5", frames.shape, [(np.s_[:], source)])
    data = write_stack(tmp_path / "elsewhere" / "a.h5", frames)
    probe(path, env={"HDF5_VDS_PREFIX": "${ORIGIN}/elsewhere"}).expect(frames)
    data.rename(tmp_path / "a.h5")
    probe(path).expect(frames)


def test_cycles_end_in_a_message(tmp_path):
    write_fields(tmp_path / "soft.h5", "/", data=h5py.SoftLink("/b"), b=h5py.SoftLink("/data"))
    for this, other in ("ab", "ba"):
        write_fields(tmp_path / f"{this}.h5", "/", data=h5py.ExternalLink(f"{other}.h5", "/data"))
        mapping = (np.s_[:], source_in(f"v{other}.h5", (2, *SHAPE)))
        write_virtual(tmp_path / f"v{this}.h5", (2, *SHAPE), [mapping])
    for name in ("soft.h5", "soft.h5::/data", "a.h5", "va.h5"):
        assert "cycle" in refusal(tmp_path / name)


def test_a_group_that_contains_itself_is_searched_once(tmp_path):
    frames = frames_of(2)
    path = write_stack(tmp_path / "a.h5", frames)
    write_fields(path, "/entry", again=h5py.SoftLink("/"), self=h5py.ExternalLink("./a.h5", "/"))
    probe(path).expect(frames)


def write_channels(folder, frames, default="threshold_2"):
    """A master of DECTRIS's second FileWriter format."""
    files = write_data_files(folder, frames, 2, numbered=False)
    mappings = [
        (np.s_[2 * n : 2 * n + 2], source_in(f, (2, 2, *SHAPE))) for n, f in enumerate(files)
    ]
    path = write_virtual(folder / "scan_master.h5", frames.shape, mappings)
    names = np.array([b"threshold_1", b"threshold_2"])
    write_fields(path, "/entry/data", channel=names, start_time=(np.arange(4.0), "s"))
    write_fields(path, DETECTOR)
    for number in (1, 2):
        mask = np.zeros(SHAPE, "u4")
        mask[number, 0] = 2
        write_fields(path, f"{DETECTOR}/threshold_{number}_channel", pixel_mask=mask)
    with h5py.File(path, "a") as file:
        if default:
            file["/entry/data"].attrs["default_slice"] = [".", default, ".", "."]
    return path


@pytest.mark.parametrize(
    "keys, number", [({}, 1), ({"channel": "threshold_1"}, 0), ({"channel": 1}, 1)]
)
def test_channels(tmp_path, keys, number):
    frames = frames_of(8).reshape(4, 2, *SHAPE)
    found = probe(write_channels(tmp_path, frames), **keys).expect(frames[:, number])
    assert np.argwhere(found.mask).tolist() == [[number + 1, 0]]
    assert [frame.index for frame in found.frames] == [0, 1, 0, 1]
    assert found.routes == FAST
    assert found.values["start_time"].tolist() == [0, 1, 2, 3]


def test_a_frames_origin_is_the_same_whether_or_not_its_source_is_there(tmp_path):
    master = write_channels(tmp_path, frames_of(8).reshape(4, 2, *SHAPE))
    data = write_stack(tmp_path / "a.h5", frames_of(9))
    mapping = (np.s_[:], source_in(data, (9, *SHAPE))[3::2])
    inputs = master, write_virtual(tmp_path / "v.h5", (3, *SHAPE), [mapping])

    def origins(*paths):
        return [(frame.file, frame.index) for frame in probe(*paths).frames]

    intact = write_stack(tmp_path / "intact.h5", frames_of(1))
    before = [origins(path, intact) for path in inputs]
    data.unlink()
    (tmp_path / "scan_data_000002.h5").unlink()
    assert [origins(path, intact) for path in inputs] == before


def test_an_unclear_channel_is_refused_with_the_choices(tmp_path):
    frames = frames_of(8).reshape(4, 2, *SHAPE)
    master = write_channels(tmp_path, frames, default=None)
    assert "--channel: threshold_1, threshold_2" in refusal(master)
    assert "none called difference" in refusal(master, channel="difference")
    bare = write_stack(tmp_path / "bare.h5", frames)
    assert "--channel: 0 to 1, or --channel all" in refusal(bare)
    probe(bare, channel=0).expect(frames[:, 0])
    probe(bare, channel="all").expect(frames.reshape(8, *SHAPE))
    assert "has no channels" in refusal(write_stack(tmp_path / "c.h5", frames[0]), channel=0)
