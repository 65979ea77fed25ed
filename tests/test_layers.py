"""Imports go one way, in Rust and in Python."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ROOT / "rust" / "core" / "src"


def uses(module):
    """The core's other top-level modules that this one names."""
    text = "".join(
        p.read_text() for p in [*CORE.glob(f"{module}.rs"), *CORE.glob(f"{module}/**/*.rs")]
    )
    paths = re.findall(r"\bcrate::(\{[^;]*\}|\w+)", text)
    names = {name for path in paths for name in re.findall(r"\w+", path)}
    names = {{"Error": "error", "Result": "error", "Interrupt": "runtime"}.get(n, n) for n in names}
    return names & {path.stem for path in CORE.iterdir()} - {module}


def test_the_core_has_no_cycles():
    graph = {path.stem: uses(path.stem) for path in CORE.iterdir() if path.stem != "lib"}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    flow = ["storage", "reader", "source", "field", "loader", "export"]
    assert [module for module in order if module in flow] == flow


@pytest.mark.parametrize(
    ("module", "barred"),
    [
        ("format", {"storage"}),
        ("sampler", {"storage", "format", "source"}),
        ("image", {"storage", "source"}),
        ("loader", {"storage", "format", "reader"}),
    ],
)
def test_a_stage_knows_nothing_of(module, barred):
    assert {module, *barred} <= {path.stem for path in CORE.iterdir()}
    assert not uses(module) & barred


def test_python_has_no_cycles():
    files = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in (ROOT / "python").rglob("*.py")
    }
    known, graph = {*files, "shardline._native"}, {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
                parent = getattr(node, "module", alias.name)
                graph[name].add(own if (own := f"{parent}.{alias.name}") in known else parent)
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert (
        order.index("shardline._loader") < order.index("shardline") < order.index("shardline.torch")
    )
