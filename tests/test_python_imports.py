"""The package's modules depend on each other in one direction only."""

import ast
import graphlib
from pathlib import Path

import pytest

PYTHON = Path(__file__).parent.parent / "python"


def import_graph(folder):
    """Imports inside functions and under TYPE_CHECKING count too."""
    paths = {
        ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): path
        for path in folder.rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    graph = {}
    for module, path in paths.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                imported |= {name if name in paths else node.module for name in names}
        graph[module] = imported & paths.keys() if path.suffix == ".py" else set()
    return graph


def test_no_modules_import_each_other():
    graph = import_graph(PYTHON)
    # Its methods forward to these.
    graph["ringsum._result"] -= {"ringsum.plot", "ringsum._export", "ringsum._xarray"}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("ringsum.pyfai._call") < order.index("ringsum.pyfai._integrator")


def test_a_cycle_of_annotations_is_found(tmp_path):
    (tmp_path / "a.py").write_text("import b")
    (tmp_path / "b.py").write_text("if TYPE_CHECKING:\n    from a import A")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path)).prepare()
