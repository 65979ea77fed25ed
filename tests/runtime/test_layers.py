"""Imports go one way, in Rust and in Python."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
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
    flow = ["format", "storage", "source", "field", "loader", "export"]
    assert [module for module in order if module in flow] == flow


@pytest.mark.parametrize(
    ("module", "barred"),
    [
        ("format", {"storage"}),
        ("sampler", {"storage", "format", "source"}),
        ("image", {"storage", "source"}),
        ("loader", {"storage", "format"}),
    ],
)
def test_a_stage_knows_nothing_of(module, barred):
    assert {module, *barred} <= {path.stem for path in CORE.iterdir()}
    assert not uses(module) & barred


def paths_in(text):
    """Every path that a Rust file imports, or spells out from `crate` or `super`."""
    for tree in re.findall(r"\buse ([^;]+);", text):
        tree = re.sub(r"\s+as\s+\w+|\s", "", tree)
        while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
            names = ",".join(group[1] + name for name in group[2].split(",") if name)
            tree = tree[: group.start()] + names + tree[group.end() :]
        yield from tree.split(",")
    yield from re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;|//.*", "", text))


@pytest.mark.parametrize("crate", ["core", "hdf5", "jpeg", "bindings"])
def test_no_rust_files_import_each_other_in_a_circle(crate):
    """A file may use what the `mod.rs` above it defines."""
    source, imports = ROOT / "rust" / crate / "src", {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        module = tuple(part for part in parts if part not in ("mod", "lib"))
        imports[module] = []
        for path in paths_in(file.read_text().partition("#[cfg(test)]")[0]):
            names = [name for name in path.split("::") if name != "self"]
            base = () if names[0] == "crate" else module[: len(module) - names.count("super")]
            imports[module].append((*base, *(n for n in names if n not in ("crate", "super"))))

    def home(path):
        module = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in imports)
        name = path[len(module) :][:1]
        exported = (own for own in imports[module] if own[-1:] == name and own[: len(path)] != path)
        return next(map(home, exported), module)

    graph = {
        module: {other for other in map(home, paths) if other != module[: len(other)]}
        for module, paths in imports.items()
    }
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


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
        order.index("shardline._loader._loader")
        < order.index("shardline")
        < order.index("shardline.torch")
    )
