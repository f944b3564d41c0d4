"""Image and mask files give fabio's or numpy's pixels, or a message with the true cause."""

import bz2
import gzip
import struct
import zlib

import fabio
import numpy as np
import pytest
from PIL import Image

from image_support import INVALID, OVERLOAD, VALID, noise, probe_fixture  # noqa: F401
from image_writers import cbf_bytes, edf_bytes, fit2d_bytes, npy_bytes, tiff_bytes

INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
TYPES = [*INTEGERS, "f4", "f8"]


def test_corpus_images_match_fabio(probe, corpus):
    suffixes = {".tif", ".cbf", ".edf", ".azim", ".npy", ".mask", ".msk"}
    files = [file for file in corpus.rglob("*") if file.suffix in suffixes]
    assert len(files) >= 20
    for file in files:
        if file.name == "bioxtasraw__NoiseBS.msk":
            assert "BioXTAS RAW" in probe(file, "mask")["error"]
            continue
        pixels = fabio.open(file).data
        # Values only: fabio takes any compressed 32-bit TIFF as signed.
        np.testing.assert_array_equal(probe(file).frame(), pixels)
        probe(file, "mask").expect([pixels != 0])


def test_corpus_text_mask_matches_numpy(probe, corpus):
    (file,) = corpus.glob("masks/*.txt")
    probe(file, "mask").expect([np.loadtxt(file) != 0])


def test_corpus_cbf_header(probe, corpus):
    found = probe(corpus / "cbf-pilatus300k-albis" / "in16c_010001.cbf")
    assert (found["highest.0"], found["value.0.Wavelength"]) == ("1302749", "1.542")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_and_byte_order(probe, dtype, order):
    frames = noise(order + dtype)
    probe(edf_bytes(frames)).expect(frames)
    probe(npy_bytes(frames)).expect(frames)
    probe(npy_bytes(frames[0])).expect(frames[:1])
    probe(npy_bytes(np.asfortranarray(frames))).expect(frames)
    probe(cbf_bytes(frames, compress=False)).expect(frames)
    for layout in ({}, {"rows": 4}, {"rows": 4, "gap": 2}, {"tile": 16}):
        for deflate in (False, True):
            probe(tiff_bytes(frames, deflate=deflate, **layout)).expect(frames)


def test_frames_larger_than_the_working_buffers(probe):
    frames = noise(">f8", (2, 301, 403))
    probe(npy_bytes(frames)).expect(frames)
    probe(npy_bytes(np.asfortranarray(frames))).expect(frames)
    probe(gzip.compress(edf_bytes(frames), 1)).expect(frames)


def test_fortran_stack_of_more_than_one_batch(probe, tmp_path):
    """Only the chosen frames are written, so the file is sparse."""
    shape = (5000, 128, 128)
    stack = np.lib.format.open_memmap(tmp_path / "a", "w+", "u4", shape, fortran_order=True)
    stack[4095:4097, :3, -2:] = noise("u4", (2, 3, 2))
    stack.flush()
    probe(tmp_path / "a", selector="slice=4096").expect(stack[4096:4097])


def test_half_floats_and_booleans(probe):
    halves = np.arange(65536, dtype="u2").view("f2").reshape(1, 256, 256)
    probe(npy_bytes(halves)).expect(halves)
    probe(npy_bytes(noise(bool))).expect(noise(bool))


def test_largest_uint64_stays_invalid(probe):
    pixels = probe(npy_bytes(np.array([[2**64 - 1, 5]], "u8"))).frame()
    np.testing.assert_array_equal(pixels, [[np.nan, 5]])


@pytest.mark.parametrize("writer", ["edf", "cbf", "tif", "numpy"])
@pytest.mark.parametrize("dtype", ["u2", "i4"])
def test_files_written_by_fabio(probe, tmp_path, writer, dtype):
    frame = noise(dtype)[0] // 4
    image = fabio.fabioformats.factory(f"{writer}image")
    image.data = frame
    image.write(str(tmp_path / "frame.npy"))
    probe(tmp_path / "frame.npy").expect([frame])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits", "tiff_adobe_deflate"])
@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "i4", "f4"])
def test_tiff_written_by_pillow(probe, tmp_path, compression, dtype):
    frames = noise(dtype)
    first, *rest = (Image.fromarray(frame) for frame in frames)
    first.save(tmp_path / "a.tif", compression=compression, save_all=True, append_images=rest)
    probe(tmp_path / "a.tif").expect(frames)


@pytest.mark.parametrize(
    "options", [{"big_tiff": True}, {"compression": "tiff_lzw", "tiffinfo": {317: 2}}]
)
def test_bigtiff_and_predictor(probe, tmp_path, options):
    frames = noise("u2")[:1]
    Image.fromarray(frames[0]).save(tmp_path / "a.tif", **options)
    probe(tmp_path / "a.tif").expect(frames)


def test_tiff_thumbnail_is_no_frame(probe):
    frames = noise("u2")
    pages = [frames[0], frames[0, :4, :4], frames[1]]
    probe(tiff_bytes(pages, tags={1: {254: 1}})).expect(frames[:2])


@pytest.mark.parametrize("kind", [1, 4], ids=["thumbnail", "transparency"])
def test_tiff_page_that_is_no_frame_may_come_first(probe, kind):
    frames = noise(">u2")
    pages = [frames[0, :4, :4], *frames]
    probe(tiff_bytes(pages, deflate=True, tags={0: {254: kind}})).expect(frames)


def test_tifffile_stack_with_one_directory(probe):
    frames = noise("<u2", (6, 5, 7))
    text = '{"shape": [2, 3, 5, 7], "truncated": true}'
    stack = tiff_bytes(frames[:1], text=text) + frames[1:].tobytes()
    probe(stack).expect(frames)
    assert list(probe(stack[:-1]).faults()) == ["error.5"]


def test_imagej_signed_pixels(probe):
    frames = noise("i2") // 2
    text = "ImageJ=1.54\nimages=3\ncf=0\nc0=-32768.0\nc1=1.0\n"
    stored = (frames.astype("i4") + 32768).astype("u2")
    probe(tiff_bytes(stored, tags={0: {270: text}})).expect(frames.astype("f4"))


def test_imagej_stack_with_one_directory(probe):
    frames = noise(">u2")
    stack = tiff_bytes(frames[:1], text="ImageJ=1.54\nimages=3\n") + frames[1:].tobytes()
    probe(stack).expect(frames)
    assert list(probe(stack[:-1]).faults()) == ["error.2"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_byte_offset_with_every_escape(probe, dtype):
    rng = np.random.default_rng(1)
    edges = [sign * 2**bits + off for bits in (7, 15, 31) for sign in (1, -1) for off in (-1, 0, 1)]
    for rarity in (1, 7, 60):
        steps = rng.integers(-127, 128, 29 * 41)
        steps[::rarity] = rng.choice([*edges, 2**40], len(steps[::rarity]))
        frames = (2**50 + np.cumsum(steps)).astype(dtype).reshape(1, 29, 41)
        probe(cbf_bytes(frames)).expect(frames)


def test_cbf_must_use_its_bytes_exactly(probe):
    frame = np.full((8, 8), 1, "i4")
    frame[0, 0] = 1000
    frame[-1, -1] = 9
    good = cbf_bytes([frame])
    assert "left after" in probe(good.replace(b"\xd5\x80", b"\xd5\x01"))["error.0"]
    assert "end before" in probe(good.replace(b"\0\x08\r\n", b"\0\x80\r\n"))["error.0"]


@pytest.mark.parametrize("compress", [True, False])
def test_cbf_checksum(probe, compress):
    frames = noise("i4") % 50
    good = cbf_bytes(frames, compress, checksum=True)
    probe(good).expect(frames)
    at = good.rindex(b"\x04\xd5") + 100
    faults = probe(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]).faults()
    assert list(faults) == ["error.2"] and "MD5" in faults["error.2"]


@pytest.mark.parametrize("write", [edf_bytes, cbf_bytes])
@pytest.mark.parametrize("kept", [0.2, 0.5])
def test_stack_that_ends_in_zeros(probe, write, kept):
    frames = noise("u2", (3, 100, 100)) % 50 + 1
    whole = write(frames)
    found = probe(whole[: int(kept * len(whole))].ljust(len(whole), b"\0"))
    first_lost = int(3 * kept)
    assert list(found.faults()) == [f"error.{first_lost}", f"error.{first_lost + 1}"]


def test_padding_and_blank_frames_are_no_damage(probe):
    frames = np.zeros((2, 40, 40), "i4")
    probe(edf_bytes(frames) + bytes(512)).expect(frames)
    probe(cbf_bytes(frames).replace(b"\0\r\n--CIF", bytes(4096) + b"\r\n--CIF")).expect(frames)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress], ids=["gzip", "bzip2"])
def test_packed_files(probe, pack):
    frames = noise("i4", (3, 70, 90))
    for write in (edf_bytes, cbf_bytes, npy_bytes, tiff_bytes):
        for count in (1, 3):
            probe(pack(write(frames[:count]))).expect(frames[:count])
    probe(b"".join(pack(edf_bytes([frame])) for frame in frames)).expect(frames)
    packed = pack(edf_bytes(frames))
    assert probe(packed[:-100]).faults()
    flipped = packed[:-900] + bytes([packed[-900] ^ 1]) + packed[-899:]
    assert probe(flipped).faults()


@pytest.mark.parametrize(
    "name, pack", [("gzip", gzip.compress), ("Z", zlib.compress), ("BZ2", bz2.compress)]
)
def test_compressed_edf(probe, tmp_path, name, pack):
    frames = noise(">u2")
    probe(edf_bytes(frames, pack=pack, Compression=name)).expect(frames)
    np.testing.assert_array_equal(fabio.open(tmp_path / "input").data, frames[0])
    short = edf_bytes(frames[:1], pack=lambda data: pack(data[2:]), Compression=name)
    assert "unpack to" in probe(short)["error.0"]
    long = edf_bytes(frames[:1], pack=lambda data: pack(data + b"."), Compression=name)
    assert "more than" in probe(long)["error.0"]


def test_edf_general_block_and_third_dimension(probe):
    frames = noise("<u2")
    general = b"{\nEDF_DataFormatVersion = 2.42 ;\nDataType = Unsigned16 ;\nflux = 3 ;\n}\n"
    found = probe(general + edf_bytes(frames, DataType=None))
    found.expect(frames)
    assert found["value.2.flux"] == "3"
    stack = edf_bytes([frames.reshape(-1, 37)], Dim_2=21, Dim_3=3)
    probe(stack + stack).expect([*frames, *frames])


def test_edf_error_blocks(probe):
    frames = noise("<f4", (4, 5, 7))
    names = ["1.Image.Psd", "1.Image.Error", "2.Image.Psd", "2.Image.Error"]
    blocks = [edf_bytes([frame], EDF_DataBlockID=n) for frame, n in zip(frames, names, strict=True)]
    probe(b"".join(blocks)).expect(frames[::2])
    probe(b"".join(blocks), selector="block=error").expect(frames[1::2])
    general = b"{\nEDF_DataFormatVersion = 2.42 ;\nEDF_DataBlocks = 4 ;\n}\n"
    probe(general + b"".join(blocks)).expect(frames[::2])
    assert list(probe(general + b"".join(blocks[:2])).faults()) == ["error.1"]


@pytest.mark.parametrize("dtype", ["<i2", ">i4", "<i8", "<f4", ">f8"])
def test_what_headers_say_is_invalid(probe, dtype):
    frames = np.array([[[-11, -10, -3, -2, -1, 0, 9]]], dtype)

    def invalid(content):
        return frames.ravel()[np.equal(probe(content).states(), INVALID)].tolist()

    assert invalid(edf_bytes(frames, Dummy=-10)) == [-10]
    assert invalid(edf_bytes(frames, Dummy=-10.5, DDummy=0.6)) == [-11, -10]
    assert invalid(tiff_bytes(frames, text="Dummy=-10\n")) == [-10]
    assert invalid(tiff_bytes(frames, tags={0: {42113: "-11"}})) == [-11]
    for content in (
        cbf_bytes(frames, compress=False, text="# Detector: Dectris EIGER2 4M\r\n"),
        tiff_bytes(frames, text="# Count_cutoff 100 counts\r\n"),
        tiff_bytes(frames, tags={0: {272: "PILATUS 300K, S/N 3-0118"}}),
        edf_bytes(frames, DetectorModel="Pilatus3 2M"),
    ):
        assert invalid(content) == [-3, -2, -1]
    for entries in ({"Dummy": 0}, {"Dummy": "None"}, {"Detector": "Geiger"}, {"Title": "pilatus"}):
        assert invalid(edf_bytes(frames, **entries)) == []


def test_edf_value_offset(probe):
    frames = np.array([[[0, 30, 65535]]], "u2")
    found = probe(edf_bytes(frames, DataValueOffset=-10, Dummy=-10))
    assert (found.states(), found.frame()[0, 1]) == ([INVALID, VALID, OVERLOAD], 20)


def test_wide_pixels_are_judged_as_stored(probe):
    counts = np.array([[[2**24, 2**24 + 1]]], "i8")
    text = f"# Count_cutoff {2**24} counts\r\n"
    assert probe(cbf_bytes(counts, text=text)).states() == [VALID, OVERLOAD]
    near = np.array([[[-1, -1 - 1e-12]]])
    assert probe(edf_bytes(near, Detector="Pilatus")).states() == [INVALID, VALID]


def test_frame_in_another_orientation_is_flagged(probe):
    frames = noise("u2")
    edf = edf_bytes(frames[:2]) + edf_bytes(frames[2:], DataRasterConfiguration=3)
    for content in (edf, tiff_bytes(frames, tags={2: {274: 4}})):
        assert list(probe(content).faults()) == ["error.2"]


def test_header_values(probe):
    frames = noise("i4")[:1]
    edf = edf_bytes(frames, counter_mne="mon det", counter_pos="1200 1e3", time="0.5 s", title="a")
    values = {key: text for key, text in probe(edf).items() if key.startswith("value")}
    assert values == {"value.0.time": "0.5", "value.0.mon": "1200", "value.0.det": "1000"}
    text = "# Exposure_time 0.25 s\r\n# Count_cutoff 5000 counts\r\n"
    for found in (probe(cbf_bytes(frames, text=text)), probe(tiff_bytes(frames, text=text))):
        assert (found["value.0.Exposure_time"], found["highest.0"]) == ("0.25", "5000")
    assert probe(tiff_bytes(frames, text="i0=17\n"))["value.0.i0"] == "17"


@pytest.mark.parametrize("write", [edf_bytes, cbf_bytes, tiff_bytes])
def test_frame_of_another_shape_costs_only_itself(probe, write):
    frames = noise("u2")
    found = probe(write([frames[0], frames[1].T, frames[2]]))
    assert found.faults() == {
        "error.1": "the frame is 37 x 21, but the first of its file is 21 x 37"
    }
    np.testing.assert_array_equal(found.frame(2), frames[2])


@pytest.mark.parametrize("write", [edf_bytes, cbf_bytes, npy_bytes, tiff_bytes])
def test_cut_file_is_never_taken_as_whole(probe, write):
    frames = noise("u2")
    whole = write(frames)
    for cut in np.random.default_rng(2).integers(1, len(whole) - 60, 40):
        found = probe(whole[:cut])
        # EDF and CBF state no frame count, so a cut between two frames cannot be seen.
        between = write is cbf_bytes and b"Content-Type" not in whole[:cut].split(b"----")[-1]
        assert found.faults() or between, cut
        for index in range(3):
            if f"type.{index}" in found:
                np.testing.assert_array_equal(found.frame(index), frames[index])


def test_masks_are_judged_before_any_cast(probe):
    wanted = [np.array([[False, True, True, True]])]
    for values, dtype in (([0, 256, 2**32, -1], "i8"), ([-0.0, 1e-60, np.nan, 0.5], "f8")):
        probe(npy_bytes(np.array([values], dtype)), "mask").expect(wanted)
    probe(b"0 1e-60 nan -3\n", "mask").expect(wanted)


@pytest.mark.parametrize("columns", [1, 31, 32, 33, 100])
def test_fit2d_mask(probe, tmp_path, columns):
    mask = noise(bool, (5, columns))
    probe(fit2d_bytes(mask), "mask").expect([mask])
    np.testing.assert_array_equal(fabio.open(tmp_path / "input").data, mask)


@pytest.mark.parametrize(
    "text", [b"0 1\n1 0", b"\xef\xbb\xbf# x\r\n0,1\r\n\r\n1,0\r\n", b" 0.0e+00\t+1\r1;0 # y\r"]
)
def test_text_mask(probe, text):
    probe(text, "mask").expect([np.array([[False, True], [True, False]])])


@pytest.mark.parametrize(
    "text",
    [
        b"20,5;3\n1,250;-1,5e1\n",
        b"20,5\t3\n1,250\t-15\n",
        b'"20,5",3\n"1,250",-15\n,\n',
        b"20.5, 3,\n1.25, -15,\n",
    ],
)
def test_commas_in_text(probe, text):
    probe(text).expect([np.array([[20.5, 3], [1.25, -15]])])


ONE = np.ones((1, 4, 6), "<i4")
REFUSED = {
    "the file is empty": b"",
    "shape=ROWSxCOLUMNS": b'{"Dim_1": 4}\n',
    "a PNG picture": b"\x89PNG\r\n",
    'comma in "4,500" may mark': b"1,000;2\n3;4,500\n",
    "table with decimal commas": b"1.000,5;2,5\n",
    "line 2 has an empty cell": b"1,2,3\n1,,3,4\n",
    'line 2 holds "#DIV/0!"': b"1,2\n#DIV/0!,3\n4,5\n",
    'line 1 holds "mask"': b"mask of May\n0 1\n",
    "only a thumbnail": tiff_bytes(ONE, tags={0: {254: 1}}),
    "block=error names": edf_bytes(ONE, EDF_DataBlockID="1.Image.Error"),
    "line 2 has 1 values": b"0 1\n1\n",
    'line 2 holds "x"': b"0 1\n1 x\n",
    "an image has 2 dimensions": npy_bytes(np.ones(5)),
    'type "<c8" is not': npy_bytes(ONE.astype("c8")),
    "records": npy_bytes(np.zeros((2, 2), "i4,f4")),
    "several arrays": npy_bytes(ONE) * 2,
    "has no pixels": npy_bytes(np.ones((0, 4))),
    "a header of 2147483648 bytes is past": b"\x93NUMPY\2\0" + struct.pack("<I", 2**31),
    "lacks DataType": edf_bytes(ONE, DataType=None),
    "lacks ByteOrder": edf_bytes(ONE, ByteOrder=None),
    "its pixels need 96": edf_bytes(ONE, Size=95),
    "another file": edf_bytes(ONE, EDF_BinaryFileName="a.raw"),
    'compression "rle"': edf_bytes(ONE, Compression="rle"),
    "4 x 4611686018427387904 is past the limit": edf_bytes(ONE, Dim_1=2**62),
    "frames are past the limit": edf_bytes(ONE, Dim_3=2**40),
    "x-CBF_PACKED": cbf_bytes(ONE).replace(b"x-CBF_BYTE_OFFSET", b"x-CBF_PACKED"),
    "BASE64": cbf_bytes(ONE).replace(b": BINARY", b": BASE64").replace(b"\x0c\x1a", b""),
    "states 25 elements": cbf_bytes(ONE).replace(b"Elements: 24", b"Elements: 25"),
    "3 samples": tiff_bytes(ONE, tags={0: {277: 3}}),
    "12-bit": tiff_bytes(ONE, tags={0: {258: 12}}),
    "number 60000": tiff_bytes(ONE, tags={0: {259: 60000}}),
    "4 x 100000000 is past the limit": tiff_bytes(ONE, tags={0: {256: 10**8}}),
    "cut short": fit2d_bytes(ONE[0])[:-1],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusal_names_the_cause(probe, cause):
    assert cause in probe(REFUSED[cause], "mask")["error"]


def test_endless_header_and_missing_file(probe, tmp_path):
    assert "within the limit" in probe(b"{\nDim_1 = 1 ;" + b" " * 2**24)["error"]
    assert "No such file" in probe(tmp_path / "absent")["error"]
    assert "not a regular file" in probe(tmp_path)["error"]
