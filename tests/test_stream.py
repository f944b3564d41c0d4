"""`ringsum live` on streams that this process sends: the numbers, and each fault's outcome."""

import os
import re
import resource
import signal
from pathlib import Path

import cbor2
import h5py
import numpy as np
import pytest
import zmq
from numpy.testing import assert_allclose, assert_array_equal

import support
from stream_support import SHAPE, V1, V2, chunk_of, live, tagged, text, zmq_socket
from support import DAMAGED, MISSING, NOT_YET_DONE, wait_until

OVERRUN = 6
PLAIN = ["--bins", "8", "--errors", "poisson", "--device", "cpu", "--threads", "2"]
FLAGS = ["--poni", "a.poni", *PLAIN]
ONE = [*FLAGS, "--sole-reader", "-o", "1.h5"]
FRAMES = support.random_frames(12)
VERSIONS = pytest.mark.parametrize("version", [V1, V2])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_poni("a.poni", SHAPE)


def scans(count):
    return [*FLAGS, "--sole-reader", "-o", "{scan}.h5", "--stop-after", count]


def from_file(frames, flags=FLAGS, **detector):
    """What `integrate` makes of the frames, in a file whose detector has these fields."""
    Path("stack.h5").unlink(missing_ok=True)
    support.write_stack("stack.h5", frames)
    with h5py.File("stack.h5", "a") as file:
        group = file.create_group("entry/instrument/detector")
        group.attrs["NX_class"] = "NXdetector"
        group.update(detector)
    return support.integrate(Path("wanted.h5"), "stack.h5", flags)


def expect(name, wanted, count=None, flagged=None):
    """Each row is flagged as `flagged` says, or else has the bits of its own frame's."""
    found = support.read_result(f"{name}.h5")
    status = np.array([(flagged or {}).get(row, 0) for row in range(count or len(wanted.status))])
    assert_array_equal(found.status, status)
    good = np.flatnonzero(status == 0)
    assert_array_equal(found.intensity[good], wanted.intensity[good])
    assert_array_equal(found.errors[good], wanted.errors[good])
    assert np.isnan(found.intensity[status != 0]).all()


def statuses(name="1.h5"):
    try:
        with h5py.File(name, locking=False) as file:
            return list(file["entry/frames/status"])
    except (OSError, KeyError):
        return []


def test_every_codec_and_type_gives_the_bits_of_integrate():
    makers = [V2(0, codec) for codec in ("bslz4", "bszstd", "lz4", "raw")]
    makers += [V1(0, codec) for codec in ("bslz4", "lz4", "raw")]
    cases = [(maker, "uint32") for maker in makers] + [(V1(), "uint8"), (V1(), "uint16")]
    cases += [(V2(0, "raw"), kind) for kind in ("uint8", "uint16", "int8", "int16", "float32")]
    cases += [(V2(), "int32")]
    with live(*scans(len(cases))) as running:
        for number, (maker, kind) in enumerate(cases):
            maker.series = number
            running.send(*maker.whole(FRAMES.astype(kind)))
    wanted = {kind: from_file(FRAMES.astype(kind)) for kind in {kind for _, kind in cases}}
    for number, (_, kind) in enumerate(cases):
        expect(number, wanted[kind])
        with h5py.File(f"{number}.h5") as file:
            assert_array_equal(file["entry/frames/motors/elapsed_time"], np.arange(12) / 4)
            assert file["entry/live/finished"][()] == 1
    assert [report["latency"]["rows"] for report in running.reports] == [12] * len(cases)


@pytest.mark.parametrize("codec", ["bslz4", "raw"])
def test_each_engine_reads_a_message_in_place(engine, codec):
    flags = ["--poni", "a.poni", "--bins", "8", *engine]
    with live(*flags, "--sole-reader", "-o", "1.h5", address="ipc://detector") as running:
        running.send(*V2(codec=codec).whole(FRAMES)[:-1])
    wanted = from_file(FRAMES, flags).intensity
    assert_allclose(support.read_result("1.h5").intensity, wanted, rtol=1e-6)


@VERSIONS
def test_the_start_gives_mask_saturation_and_geometry_and_one_plan_serves_all(version):
    mask = np.zeros(SHAPE, "uint32")
    mask[5:9], mask[20, 20], mask[30] = 1, 16, 1 << 31  # the last only tags its pixels
    frames = FRAMES.copy()
    frames[:, 40, 7] = 5000
    geometry = [30.5, 20.25, 1e-4, 2e-4, 0.9, 0.02]
    with live(*PLAIN, "--sole-reader", "-o", "{scan}.h5", "--stop-after", 5, status=3) as running:
        for series, stated in enumerate(
            [geometry, None, geometry, [*geometry[:5], 0.03], geometry]
        ):
            running.send(*version(series).whole(frames, mask=mask, saturation=999, geometry=stated))
    config = '{"pixel1": 2e-4, "pixel2": 1e-4, "max_shape": [48, 64], "orientation": 3}'
    place = {"Poni1": 20.25 * 2e-4, "Poni2": 30.5 * 1e-4, "Wavelength": 0.9 * 1e-10}
    support.write_poni("a.poni", Detector_config=config, **place)
    wanted = from_file(frames, pixel_mask=mask & 0xFFFF, saturation_value=999)
    assert wanted.overloads.all()
    for series in (0, 2, 4):
        expect(series, wanted)
    assert "--poni" in running.reports[1]["refusal"] and not Path("1.h5").exists()
    assert running.said.count("no --poni is given") == 2  # said as a plan is built


def test_one_calibration_serves_no_series_of_another_wavelength_or_distance():
    with live(*FLAGS, "--sole-reader", "-o", "{scan}.h5", "--stop-after", 4, status=3) as running:
        for series, stated in enumerate([(0.9, 0.02), (0.8, 0.02), (0.9, 0.03), (0.9, 0.02)]):
            running.send(*V2(series).whole(FRAMES, geometry=[30.5, 20.25, 1e-4, 1e-4, *stated]))
    assert "wavelength changes" in running.reports[1]["refusal"]
    assert "distance changes" in running.reports[2]["refusal"]
    assert sorted(path.name for path in Path().glob("*.h5")) == ["0.h5", "3.h5"]


def test_sums_and_selected_frames():
    flags = ["--frames", "1:11:2", "--sum", "2"]
    with live(*ONE, *flags) as running:
        running.send(*V2().whole(FRAMES)[:-2])
    wanted = from_file(FRAMES, FLAGS + flags)
    assert_array_equal(support.read_result("1.h5").intensity, wanted.intensity)


@pytest.mark.parametrize("flags", [[], ["--channel", "two"], ["--channel", "1"]])
def test_a_channel_has_its_own_mask(flags):
    masks = np.zeros((2, *SHAPE), "uint32")
    masks[0, :9] = masks[1, 30:] = 1
    maker, names = V2(), ["one", "two"]
    both = {name: tagged(mask) for name, mask in zip(names, masks, strict=True)}
    with live(*ONE, *flags) as running:
        running.send(maker.start(2, channels=names, pixel_mask=both))
        for number in range(2):
            data = {"one": tagged(FRAMES[number]), "two": tagged(FRAMES[2 + number])}
            running.send(maker.image(number, FRAMES[0], data=data))
    taken = 1 if flags else 0
    expect(1, from_file(FRAMES[2 * taken :][:2], pixel_mask=masks[taken]))


def test_jungfraujochs_dialect():
    maker = V2(codec="bszstd", everywhere={"magic_number": 0x52320000})
    frames = FRAMES.astype("int16") - 15
    frames[:, 7, 7], frames[:, 9, 9] = -32768, -999
    mask = np.zeros(SHAPE, "uint32")
    mask[:4] = 1
    place = {"beam_center_x": 0.56 * 64, "beam_center_y": 0.43 * 48, "detector_distance": 0.02}
    place |= {"pixel_size_x": 1e-4, "pixel_size_y": 1e-4, "incident_wavelength": 1.0}
    with live(*PLAIN, "--sole-reader", "-o", "1.h5") as running:
        running.send(
            maker.start(12, pixel_mask={"default": tagged(mask)}, error_value=-999, **place)
        )
        running.send(maker.message("calibration", data={"pedestal": tagged(frames[0])}))
        for number, frame in enumerate(frames):
            running.send(maker.message("metadata", images=[{"image_id": 0}]))
            running.send(maker.image(number, frame, end_time=[1, 1], spots=[{"x": 1.5}] * 5000))
    mask[7, 7] = mask[9, 9] = 1
    wanted = from_file(frames, pixel_mask=mask)
    assert_allclose(support.read_result("1.h5").intensity, wanted.intensity, rtol=1e-5)


@VERSIONS
def test_lost_and_disordered_images_shift_no_row(version):
    def series(number, order):
        return version(number).whole(FRAMES, order)

    with live(*scans(6), status=3) as running:
        running.send(*series(1, [1, 2, 3, 5, 6, 7, 8, 9]))
        running.send(*series(2, [2, 0, 1, 3, 4, 11, 5, 6, 7, 8, 10, 9]))
        start, *rest = series(3, range(1, 12))
        running.send(start, version(3).image(0, FRAMES[0]), version(3).image(0, FRAMES[1]), *rest)
        running.send(*series(4, range(0, 12, 2)))
        running.send(*series(5, range(3, 9))[1:])
        running.send(*series(6, []))
    wanted = from_file(FRAMES)
    expect(1, wanted, flagged=dict.fromkeys([0, 4, 10, 11], MISSING))
    expect(2, wanted)
    expect(3, wanted)
    expect(4, wanted, flagged=dict.fromkeys(range(1, 12, 2), MISSING))
    expect(5, wanted, 9, dict.fromkeys(range(3), MISSING))
    expect(6, wanted, flagged=dict.fromkeys(range(12), MISSING))
    assert "series 3: image 0 came twice" in running.said
    assert re.findall(r"series (\d): .* another consumer", running.said) == ["4"]
    assert "series 5: its start did not come" in running.said


def test_a_gap_holds_up_no_row_for_good():
    with live(*ONE, status=3) as running:
        running.send(*V2().whole(FRAMES, [0, 2, 3])[:-1])
        wait_until(lambda: statuses()[:5] == [0, MISSING, 0, 0, NOT_YET_DONE])
        running.send(*V2().whole(FRAMES, [1, *range(4, 12)])[1:-1])
    expect(1, from_file(FRAMES), flagged={1: MISSING})
    assert "too late" in running.said


@VERSIONS
def test_bad_pixel_data_are_damaged(version):
    maker, raw, lz4 = version(), version(codec="raw"), version(codec="lz4")
    start, *images, end = maker.whole(FRAMES)
    images[1] = maker.image(1, FRAMES[1], chunk_of(FRAMES[1], "bslz4")[:-99])
    images[2] = maker.image(2, FRAMES[2].reshape(64, 48))
    images[3] = raw.image(3, FRAMES[3], FRAMES[3].tobytes()[4:])
    images[4] = lz4.image(4, FRAMES[4], chunk_of(FRAMES[4, :24], "lz4")[16 * (version is V1) :])
    if version is V1:
        images[5] = maker.image(5, FRAMES[5], encoding="bs32-lz4>")
        images[6] = images[6][:2]
        images[7] = maker.image(7, FRAMES[7], shape=[2**40, 2**40])
    else:
        images[5] = V2(codec="trpx").image(5, FRAMES[5], b"")
        images[6] = maker.image(6, FRAMES[6], data=None)
        huge = cbor2.CBORTag(40, [[2**40, 2**40], cbor2.CBORTag(70, b"")])
        images[7] = maker.image(7, FRAMES[7], data={"one": huge})
    with live(*ONE, status=3) as running:
        running.send(start, *images)
    expect(1, from_file(FRAMES), flagged=dict.fromkeys(range(1, 8), DAMAGED))
    assert "0 messages discarded" in running.said


def test_unparsable_messages_and_those_past_limits_are_discarded():
    start, *images, end = V2().whole(FRAMES)
    head = b"\xa2\x64type\x63end\x61x"
    bad = {
        "cut short": [[images[0][0][:99]], [head + b"\x5b" + b"\xff" * 8]],
        "is empty": [[b""]],
        "not CBOR": [[head + b"\x1c"]],
        "with a type": [[b"\x01"]],
        "with an htype": [[b'{"htype": "dim']],
        "beyond the 12": [V2().image(12, FRAMES[0])],
        "from 0 up": [V2().image(-1, FRAMES[0]), V1().image(0.5, FRAMES[0])],
        "over 32 deep": [[head + b"\x81" * 10**6], [b'{"a":' + b"[" * 10**5]],
        "over 4194304 CBOR items": [[head + b"\x9f" + bytes(2**22)]],
        "over 4096 entries": [V2().message("end", **{f"{key}": 0 for key in range(5000)})],
        "over 16 parts": [V1().end() * 17],
        "bytes of JSON": [[text(htype="x" * 2**20)]],
    }
    with live(*ONE, status=3) as running:
        running.send(start, *(message for some in bad.values() for message in some), *images)
    expect(1, from_file(FRAMES))
    assert {words: running.said.count(words) for words in bad} == {
        words: len(some) for words, some in bad.items()
    }


def test_the_habits_of_other_senders_are_no_faults():
    unsigned = V2(1, signature=b"", everywhere={"user_data": {7: [None, True, {"a": b""}]}})
    with live(*scans(5)) as running:
        running.send(*unsigned.whole(FRAMES, channels=["other"], pixel_mask={"one": None}))
        running.send(unsigned.end(), unsigned.message("new"), [text(htype="dnew-1.0")])
        start, *rest = V2(2).whole(FRAMES)
        # A map of no stated length.
        running.send([b"\xbf" + start[0][4:] + b"\xff"], unsigned.end(), *rest)
        running.send(*V2(2).whole(FRAMES))
        running.send([text(htype="dheader-1.0", series=3, header_detail="none"), b"{appendix"])
        running.send(*V1(3).whole(FRAMES)[1:])
        running.send(*V1(4).whole(FRAMES, nimages=5, ntrigger=12, trigger_mode="exte")[:-1])
    wanted = from_file(FRAMES)
    for name in (1, 2, "2_2", 3, 4):
        expect(name, wanted)
    assert "warning" not in running.said


@VERSIONS
def test_an_unusable_mask_or_shape(version):
    other = version(3, shape=(8, 8))
    with live(*scans(4), status=3) as running:
        running.send(*version(1).whole(FRAMES, mask=np.ones((8, 8), "uint32")))
        running.send(*version(2, shape=(2**20, 2**20)).whole(FRAMES))
        running.send(*other.whole(support.random_frames(3, (8, 8))))
        running.send(*version(4).whole(FRAMES)[:-1])
    wanted = from_file(FRAMES)
    expect(1, wanted)
    expect(4, wanted)
    assert "pixel mask is left out" in running.said
    assert [bool(report["refusal"]) for report in running.reports] == [False, True, True, False]


def test_a_series_with_no_end_is_closed_by_the_next_or_by_its_last_frame():
    with live(*scans(2), status=3) as running:
        running.send(*V2(1).whole(FRAMES, range(5))[:-1], *V2(2).whole(FRAMES, range(1, 12))[:-1])
    wanted = from_file(FRAMES)
    expect(1, wanted, flagged=dict.fromkeys(range(5, 12), MISSING))
    expect(2, wanted, flagged={0: MISSING})


def test_idle_ends_a_series_and_what_follows_keeps_its_mask():
    mask = np.zeros(SHAPE, "uint32")
    mask[:20] = 1
    start, *images, end = V2().whole(FRAMES, mask=mask)
    with live(*scans(2), "--idle", 1, status=3) as running:
        running.send(start, *images[:5])
        running.wait_for_scan()
        running.send(*images[5:])
    wanted = from_file(FRAMES, pixel_mask=mask)
    expect(1, wanted, flagged=dict.fromkeys(range(5, 12), MISSING))
    expect("1_2", wanted, flagged=dict.fromkeys(range(5), MISSING))


def test_max_frames_ends_a_series():
    with live(*scans(3), "--max-frames", 5) as running:
        running.send(*V2(1).whole(FRAMES), *V2(2).whole(FRAMES, number_of_images=None))
        running.send(*V2(3).whole(FRAMES[:3], number_of_images=0))
    wanted = from_file(FRAMES)
    for series, count in ((1, 5), (2, 5), (3, 3)):
        expect(series, wanted, count)
    assert running.said.count("ended at --max-frames") == 2


def test_a_sender_that_restarts_or_sends_too_much_is_connected_to_again():
    start, *images, end = V2().whole(FRAMES)
    with zmq_socket(zmq.PUSH) as second, live(*ONE, status=3, address="ipc://detector") as running:
        running.send(start, *images[:4])
        wait_until(lambda: statuses()[:4] == [0] * 4)
        running.socket.close()
        running.wait_to_hear("has disconnected")
        running.socket = second
        second.bind("ipc://detector")
        running.send([bytes(2**30 + 1)])  # its pages are never touched
        running.wait_to_hear("over 1024 MiB")
        running.send(*images[4:])
    expect(1, from_file(FRAMES))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_finishes_what_has_arrived(stop):
    with live(*ONE, status=1) as running:
        running.send(*V2().whole(FRAMES, [0, 1, 2, 2])[:-1])
        running.wait_to_hear("twice")
        wait_until(statuses)
        running.process.send_signal(stop)
    expect(1, from_file(FRAMES), flagged=dict.fromkeys(range(3, 12), NOT_YET_DONE))


def test_a_stop_between_series_is_no_failure():
    with live(*scans(9)) as running:
        running.send(*V2().whole(FRAMES))
        running.wait_for_scan()
        running.process.terminate()


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "--sole-reader"),
        (["--forward", "99999"], "takes a port"),
        (["--forward", "writer:5"], "takes a port"),
        (["--forward", "ipc://a.poni"], "would replace a file"),
        (["--forward", "ADDRESS"], "the stream itself"),
    ],
)
def test_a_refused_stream_is_not_connected_to(flags, words):
    with zmq_socket(zmq.PUSH) as socket, socket.get_monitor_socket(zmq.EVENT_ACCEPTED) as events:
        socket.bind("tcp://127.0.0.1:*")
        address = socket.last_endpoint.decode()
        flags = [flag.replace("ADDRESS", address) for flag in flags]
        assert words in support.run("live", address, FLAGS, flags, "-o", "o.h5", status=2).stderr
        assert not events.poll(0)
        socket.disable_monitor()
    assert Path("a.poni").is_file()


def connect_writer(running, writer):
    running.wait_to_hear("forwarding on")
    address = re.search(r"forwarding on (\S+)", running.said)[1]
    assert address.startswith("tcp://127.0.0.1:")
    writer.connect(address)


def test_forwarding_waits_for_its_consumer_and_changes_nothing():
    messages = [[b"no CBOR", b""], *V1().whole(FRAMES), *V2(2).whole(FRAMES)]
    with zmq_socket(zmq.PULL) as writer:
        with live(*FLAGS, "--forward", 0, "-o", "1.h5", status=3) as running:
            running.send(*messages)
            running.wait_to_hear("waiting for a consumer")
            connect_writer(running, writer)
        assert [writer.recv_multipart() for _ in messages] == messages
    expect(1, from_file(FRAMES))


def test_a_stop_within_a_series_forwards_what_has_come_and_says_so():
    messages = V2().whole(FRAMES)[:5]
    with zmq_socket(zmq.PULL) as writer:
        with live(*FLAGS, "--forward", 0, "-o", "1.h5", status=1) as running:
            connect_writer(running, writer)
            running.send(*messages)
            wait_until(lambda: statuses()[:4] == [0] * 4)
            running.process.terminate()
        assert [writer.recv_multipart() for _ in messages] == messages
    assert "whose rest is not forwarded" in running.said


def peak_bytes(process):
    return 1024 * int(
        re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    )


def test_a_full_buffer_loses_rows_but_no_forwarded_message():
    """A row of --sum waits for all its frames, so until the last one nothing is integrated."""
    shape, count, buffer = (512, 512), 200, 32 << 20
    support.write_poni("a.poni", shape)
    frames, maker = support.random_frames(2, shape), V2(codec="raw", shape=shape)
    flags = ["--forward", 0, "-o", "{scan}.h5", "--sum", count, "--buffer", buffer]
    with zmq_socket(zmq.PULL) as writer, live(*FLAGS, *flags, status=3) as running:
        connect_writer(running, writer)

        def pass_through(*messages):
            for message in messages:
                running.send(message)
                assert writer.recv_multipart() == message

        pass_through(*maker.whole(frames))
        running.wait_for_scan()
        before = peak_bytes(running.process)
        maker.series = 2
        pass_through(maker.start(count))
        for number in range(count):
            pass_through(maker.image(number, frames[0]))
        pass_through(maker.end())
        report = running.wait_for_scan()
        if "RINGSUM_SANITIZED" not in os.environ:
            assert peak_bytes(running.process) - before < buffer
        maker.series = 3
        pass_through(*maker.whole(frames))
        assert running.wait_for_scan()["frames_failed"] == 0
        running.process.terminate()
    found = statuses("2.h5")
    kept = found.index(OVERRUN)
    assert 15 <= kept < 32 and found[kept:] == [OVERRUN] * (count - kept)
    assert report["frames_failed"] == count - kept
    assert "--buffer is full" in running.said


def test_a_full_disk_ends_the_run_once_the_series_is_forwarded():
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    messages = V2().whole(FRAMES)
    flags = ["--forward", 0, "-o", "{scan}.h5"]
    with zmq_socket(zmq.PULL) as writer:
        with live(*FLAGS, *flags, status=1, preexec_fn=fill_disk) as running:
            connect_writer(running, writer)
            running.send(*messages[:3])
            assert running.wait_for_scan()["error"]
            running.send(*messages[3:])
        assert [writer.recv_multipart() for _ in messages] == messages
