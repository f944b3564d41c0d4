"""`ringsum info`, and what `integrate` makes of frames that a source cannot give."""

import json

import numpy as np
import pytest

import support
from source_support import frames_of, write_data_files, write_fields, write_master


@pytest.fixture
def master_with_hole(tmp_path):
    write_data_files(tmp_path, frames_of(6), 2)[1].unlink()
    return write_master(tmp_path, 3, 6, pixel_mask=np.eye(12, 20, dtype="u4"), saturation_value=99)


def test_for_people(ringsum, master_with_hole):
    text = ringsum("info", master_with_hole).stdout
    assert "6 of 12 x 20 pixels, 2 of them missing" in text
    assert "uint32, codec bitshuffle-LZ4" in text
    assert f"frames 2 to 3 are missing: {master_with_hole.parent}/scan_data_000002.h5" in text
    assert "Fast path  yes" in text and "Mask       12 pixels" in text and "--poni" in text


def test_as_json(ringsum, master_with_hole):
    info = json.loads(ringsum("info", master_with_hole, "--json").stdout)
    assert (info["frames"], info["frames_lost"], info["shape"]) == (6, 2, [12, 20])
    assert [part["codec"] for part in info["parts"]] == ["bitshuffle-LZ4", None, "bitshuffle-LZ4"]
    assert [(gap["first_frame"], gap["frames"], gap["status"]) for gap in info["gaps"]] == [
        (2, 2, "missing")
    ]
    assert (info["fast_path"], info["masked_pixels"], info["refusal"]) == (True, 12, None)
    assert info["inputs"][0]["saturation"] == 99


def test_the_reason_for_leaving_the_fast_path(ringsum, tmp_path):
    path = support.write_stack(
        tmp_path / "a.h5", frames_of(2), chunks=(1, 12, 20), compression="gzip"
    )
    info = json.loads(ringsum("info", path, "--json").stdout)
    assert not info["fast_path"] and "stored with gzip" in info["fast_path_problems"][0]


def test_a_files_text_stays_text(ringsum, tmp_path):
    path = support.write_stack(tmp_path / "a.h5", frames_of(2))
    write_fields(path, "/entry/measurement", **{"a\x1b[2J\nb": [1, 2]})
    assert "a?[2J?b" in ringsum("info", path).stdout


@pytest.mark.parametrize(
    "name, distance, x, y, wavelength",
    [
        ("h5-nxmx-vds-hyperion/ins_8_5.nxs", 0.34, 2099.92, 2189.502, 0.97625354),
        ("h5-nxmx-vds-nexgen/xrc_209_master.h5", 0.39122842, 1005.4534, 1050.7524, 0.97625353),
        ("h5-eiger-ansto/example_1_master.h5", 0.21000875, 1517.6508, 1635.1816, 0.95372595),
    ],
)
def test_real_masters_without_their_data(ringsum, corpus, name, distance, x, y, wavelength):
    """The figures are the files' own distance and beam centre, which a chain does not use."""
    info = json.loads(ringsum("info", corpus / name, "--json").stdout)
    assert info["frames_lost"] == info["frames"] and "does not exist" in info["refusal"]
    stated = info["geometry"]
    found = [
        stated[key] for key in ("distance", "poni2", "poni1", "wavelength", "rot1", "rot2", "rot3")
    ]
    expected = [distance, x * 75e-6, y * 75e-6, wavelength * 1e-10, 0, 0, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_hole_gives_nan_rows_and_exit_status_3(ringsum, master_with_hole, tmp_path):
    poni = support.write_poni(tmp_path / "a.poni", (12, 20))
    output = tmp_path / "result.h5"
    done = ringsum(
        "integrate", master_with_hole, "--poni", poni, "--bins", 4, "-o", output, status=3
    )
    result = support.read_result(output)
    assert "scan_data_000002.h5" in done.stderr
    assert result.status.tolist() == [0, 0, support.MISSING, support.MISSING, 0, 0]
    assert np.isnan(result.intensity).all(axis=1).tolist() == [
        False,
        False,
        True,
        True,
        False,
        False,
    ]
    # The output now lies among the inputs.
    assert json.loads(ringsum("info", tmp_path, "--json").stdout)["frames"] == 6
