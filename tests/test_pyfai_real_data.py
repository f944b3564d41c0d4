"""Whole detectors against pyFAI on every engine: the workloads and the corpus's real files."""

import json
from dataclasses import replace

import fabio
import h5py
import pyFAI
import pytest

import support
from oracle import SPLITS, Case

PAIRS = [
    "ti64-pixium",
    "lab6-pilatus100k",
    "agbh-pilatus1m-ssrl",
    "lab6-pilatus300kw-tilt87",
    "lab6-pilatus300kw-tth",
    "agbh-pilatus1m-hdf5-nowavelength",
    "ti64-pixium-dioptas",
    "diffuse-pilatus300kw-dioptas",
    "lab6-normal-0042-eiger2",
    "lab6-tilt5comb-0047-eiger2",
]

STATISTICS = {
    **{f"cake-{split}": {"split": split, "bins": 500, "azimuthal_bins": 90} for split in SPLITS},
    "azimuthal": {"errors": "azimuthal"},
    "clip": {"split": "none", "sigma_clip": 4},
    "percentiles": {"split": "none", "percentile": (10, 90)},
}

# With each, the dataset that h5py reads and the detector; None is a plain grid.
BITSHUFFLED = {
    "h5-arina-master-data/test_00_master.h5": ("entry/data/data_000001", None, "full"),  # zeros
    "h5-eiger-ansto/ANSTOtest_303_data_000001.h5": ("entry/data/data", "Eiger2_1M", "bbox"),
    "h5-eiger-biocat/vac_007_data_000001.h5": ("entry/data/data", "Eiger2_9M", "none"),
    "h5-hdf5plugin/bitshuffle.h5": ("entry/data/data", "Eiger4M", "none"),
}


def read_frames(path, dataset=None):
    if dataset is None:
        return fabio.open(path).data[None]
    with h5py.File(path) as file:
        return file[dataset][()].reshape(-1, *file[dataset].shape[-2:])


@pytest.fixture(scope="module", params=["ramp", "powder", "sparse"])
def workload(request, ringsum, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workload")
    ringsum("synth", folder, "--workload", request.param, "--frames", 2)
    source = folder / f"{request.param}.h5"
    frames, poni = read_frames(source, "data"), source.with_suffix(".poni")
    geometry = pyFAI.load(str(poni))
    return {
        split: Case(source, frames, poni, split, bins=1000, geometry=geometry) for split in SPLITS
    }


@pytest.mark.parametrize("split", SPLITS)
def test_workloads(workload, split, engine, tmp_path):
    workload[split].check(tmp_path, engine)


def read_pairs(corpus):
    return {pair["name"]: pair for pair in json.loads((corpus / "pairs.json").read_text())}


def test_every_pair_is_listed(corpus):
    assert set(read_pairs(corpus)) == set(PAIRS)


def pair_case(corpus, name):
    pair = read_pairs(corpus)[name]
    image, poni = corpus / pair["image"], corpus / pair["poni"]
    return Case(
        f"{image}::{pair['dataset']}" if pair["dataset"] else image,
        read_frames(image, pair["dataset"]),
        poni,
        bins=1000,
        unit="2th_deg" if "nowavelength" in name else "q_nm^-1",
        mask=pair["mask"] and fabio.open(corpus / pair["mask"]).data,
        flip_rows=pair["flip_rows"],
        polarization=0.99,
        geometry=pyFAI.load(str(poni)),
    )


@pytest.fixture(scope="module", params=PAIRS)
def pair(request, corpus):
    case = pair_case(corpus, request.param)
    return {split: replace(case, split=split) for split in SPLITS}


@pytest.mark.parametrize("split", SPLITS)
def test_real_images(pair, split, engine, tmp_path):
    pair[split].check(tmp_path, engine)


@pytest.fixture(scope="module", params=STATISTICS)
def lab6(request, corpus):
    case = replace(pair_case(corpus, "lab6-tilt5comb-0047-eiger2"), **STATISTICS[request.param])
    if case.percentile:  # dummies upset the order into which pyFAI sorts the other pixels
        return replace(case, mask=case.frames[0] >= 2**32 - 128)
    return case


def test_statistics_of_a_real_image(lab6, engine, tmp_path):
    lab6.check(tmp_path, engine)


@pytest.fixture(scope="module", params=BITSHUFFLED)
def bitshuffled(request, corpus, tmp_path_factory):
    dataset, model, split = BITSHUFFLED[request.param]
    frames = read_frames(corpus / request.param, dataset)
    fields = {"Detector": model, "Detector_config": "{}", "Distance": 0.2} if model else {}
    poni = tmp_path_factory.mktemp("geometry") / "geometry.poni"
    support.write_poni(poni, frames.shape[1:], 75e-6, Rot1=0.02, **fields)
    return Case(corpus / request.param, frames, poni, split, bins=500)


def test_real_bitshuffle_files(bitshuffled, engine, ringsum, tmp_path):
    info = json.loads(ringsum("info", bitshuffled.source, "--json").stdout)
    assert info["fast_path"]
    assert {part["codec"] for part in info["parts"]} == {"bitshuffle-LZ4"}
    bitshuffled.check(tmp_path, engine)
