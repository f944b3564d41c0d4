"""Fixtures for the tests that drive the program as a user would."""

import os
import re
import sys
from pathlib import Path

import pytest

import support

# The package of the build under test, here and in child processes.
BUILD = support.PROGRAM.parent
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.getenv("PYTHONPATH")]))


def pytest_ignore_collect(collection_path):
    """Python cannot load a module that is built with a sanitizer, so such builds have none."""
    if "RINGSUM_SANITIZED" in os.environ and collection_path.suffix == ".py":
        return bool(re.search(r"^(import|from) ringsum", collection_path.read_text(), re.M)) or None


def pytest_generate_tests(metafunc):
    """A test that takes `engine` runs once for each kernel and GPU, given its list of flags."""
    if "engine" in metafunc.fixturenames:
        engines = support.engines()
        metafunc.parametrize("engine", engines.values(), ids=list(engines))


@pytest.fixture(scope="session")
def ringsum():
    """ringsum("integrate", ..., status=0) runs $RINGSUM, or else build/ringsum."""
    assert support.PROGRAM.is_file(), f"{support.PROGRAM} is not built"
    return support.run


@pytest.fixture(scope="session")
def corpus():
    """The folder of real detector files, which is not part of the project."""
    if "RINGSUM_CORPUS" in os.environ:
        return Path(os.environ["RINGSUM_CORPUS"])
    for folder in (support.ROOT, *support.ROOT.parents[:2]):
        if (folder / "shared" / "corpus").is_dir():
            return folder / "shared" / "corpus"
    pytest.skip("the corpus of real files is absent; RINGSUM_CORPUS can name it")
