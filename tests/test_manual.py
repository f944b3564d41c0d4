"""Runs the manual: each page's `sh` and `python` blocks in order, and the examples."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import ringsum  # noqa: F401  (the pages need the package)
import support

PAGES = [
    support.ROOT / "README.md",
    support.ROOT / "CHANGELOG.md",
    *sorted((support.ROOT / "docs").glob("*.md")),
]
# test_python_live.py runs the simulated detector.
EXAMPLES = sorted(p for p in (support.ROOT / "examples").glob("*.py") if "detector" not in p.name)
SHAPE = (48, 64)


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Small files under the names that the manual uses."""
    folder = tmp_path_factory.mktemp("manual")
    frames = support.random_frames(16, SHAPE)
    for number, part in enumerate(np.split(frames, 2)):
        with h5py.File(support.write_stack(folder / f"scan_{number:04}.h5", part), "a") as file:
            file["entry/measurement/i0"] = np.linspace(1, 2, len(part))
    support.write_poni(folder / "geometry.poni", SHAPE)
    images = {"mask": np.eye(*SHAPE), "flat": np.ones(SHAPE), "dark": np.ones(SHAPE)}
    for name, image in (images | {"frame": frames[0]}).items():
        np.save(folder / f"{name}.npy", image)
    config = {"version": 5, "poni": "geometry.poni", "nbpt_rad": 50}
    (folder / ".azimint.json").write_text(json.dumps(config))
    support.run("integrate", "scan_*.h5", "--poni", "geometry.poni", "-o", "result.h5", cwd=folder)
    return folder


@pytest.fixture
def run(stand_ins, tmp_path, monkeypatch):
    """Sets up a user's folder and shell, and runs a command there."""
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "data"))
    monkeypatch.setenv("PATH", str(support.PROGRAM.parent), prepend=os.pathsep)
    monkeypatch.setenv("RINGSUM_PYTHON", sys.executable)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(*words):
        done = subprocess.run(words, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, f"{words}\n{done.stderr}"
        return done.stdout

    return run


# test_guides.py runs the practice data's script, and the pages that use it.
GUIDES = {"tutorial", "operando", "tomography", "saxs", "thin-film", "cluster-job"}
REFERENCE = [page for page in PAGES if page.stem not in GUIDES]
INTEGRATING = [path for path in EXAMPLES if path.stem != "practice_data"]


@pytest.mark.parametrize("page", list(filter(blocks, REFERENCE)), ids=lambda page: page.stem)
def test_a_pages_examples_run(page, run):
    if any(re.search(r'(-o |output=")result\.h5', code) for _, code in blocks(page)):
        Path("result.h5").unlink()
    names = {}
    for language, code in blocks(page):
        if language == "sh":
            run("bash", "-e", "-c", code)
        elif '__name__ == "__main__"' in code:
            Path("script.py").write_text(code)
            run(sys.executable, "script.py")
        else:
            exec(compile(code, f"<{page.name}>", "exec"), names)


@pytest.mark.parametrize("example", INTEGRATING, ids=lambda path: path.stem)
def test_an_example_integrates_every_frame(example, run):
    said = run(sys.executable, example, "geometry.poni", "scan_0000.h5", "scan_0001.h5")
    assert said.startswith("16 patterns")


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]

    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    docs = support.ROOT / "docs"
    listed = set(re.findall(r"\]\(([\w-]+\.md)", (docs / "index.md").read_text()))
    assert listed == {page.name for page in docs.glob("*.md")} - {"index.md"}
