"""Prints docs/api.md: all that the packages export, from its signature and docstring."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import shardline as sl
from shardline._fields._crops import Crop

HEAD = """\
# API reference

These names are the public interface, and later releases keep them. `make api` writes this page from
the docstrings. `shardline.webdataset` has [webdataset's interface](from-webdataset.md)."""

ARGUMENTS = "\nArgs:\n"
KINDS: dict[str, Any] = {
    "Loading": (sl.Loader, sl.Mix, sl.Dataset, sl.Buckets, sl.Budget),
    "Fields": sl.Field,
    "Crops": Crop,
    "Augmentations": sl.Augmentation,
    "Writers": (sl.TarWriter, sl.TFRecordWriter),
    "Errors": Exception,
}
PACKAGES = [
    "shardline.torch",
    "shardline.transformers",
    "shardline.tensorflow",
    "shardline.ray",
    "shardline.hdf5",
]


def fill(text: str, first: str = "", rest: str = "") -> str:
    wrapper = textwrap.TextWrapper(100, first, rest, break_on_hyphens=False, break_long_words=False)
    return wrapper.fill(" ".join(text.split()))


def signature(name: str, function: Any) -> str:
    own = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty) for p in own.parameters.values() if p.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def listed_arguments(arguments: str, indent: str = "") -> Iterator[str]:
    if entries := re.findall(r"^    (\w+): (.*(?:\n        .*)*)", arguments, re.MULTILINE):
        marks = f"{indent}- ", f"{indent}  "
        yield "\n".join(fill(f"`{name}`: {meaning}", *marks) for name, meaning in entries)


def prose(docstring: str) -> Iterator[str]:
    text, _, arguments = docstring.partition(ARGUMENTS)
    yield from map(fill, text.strip().split("\n\n"))
    yield from listed_arguments(arguments)


def documented(name: str, thing: Any) -> str:
    if not thing.__doc__:
        raise ValueError(f"{name} has no docstring")
    return inspect.cleandoc(thing.__doc__)


def members(cls: type, exported: list[Any]) -> Iterator[str]:
    """Those that no exported or foreign base has."""
    bases = [base for base in cls.__mro__[1:] if base in exported or "shardline" not in str(base)]
    for name in dict.fromkeys(name for base in cls.__mro__ for name in vars(base)):
        if not name.startswith("_") and not any(hasattr(base, name) for base in bases):
            member = getattr(cls, name)
            if callable(member) or isinstance(member, property):
                shown = signature(name, member) if callable(member) else name
                docstring = documented(f"{cls.__name__}.{name}", member)
                text, _, arguments = docstring.partition(ARGUMENTS)
                yield fill(f"`.{shown}`: {text}", "- ", "  ")
                yield from listed_arguments(arguments, "    ")


def entry(name: str, thing: Any, exported: list[Any]) -> Iterator[str]:
    yield f"### {name}"
    is_class = inspect.isclass(thing)
    function = thing.__init__ if is_class else thing
    is_called = not (is_class and issubclass(thing, Exception)) and function is not object.__init__
    if is_called and "catalog" not in inspect.signature(function).parameters:
        yield fill(f"`{signature(name, function)}`")
    bases = [b for b in getattr(thing, "__mro__", ())[1:] if b in exported or b is OSError]
    if bases and not issubclass(thing, sl.Field | sl.Augmentation):
        package = "shardline." if "." in name and bases[0].__name__ in sl.__all__ else ""
        yield f"Extends {' and '.join(f'`{package}{base.__name__}`' for base in bases)}."
    yield from prose(documented(name, thing))
    if is_class and is_called and function.__doc__:
        yield from prose(inspect.cleandoc(function.__doc__))
    if is_class and (listed := list(members(thing, exported))):
        yield "\n".join(listed)


def kind_of(thing: Any) -> str:
    kinds = (k for k, bases in KINDS.items() if inspect.isclass(thing) and issubclass(thing, bases))
    return next(kinds, "Functions")


def page() -> str:
    sections: dict[str, dict[str, Any]] = {kind: {} for kind in ["Loading", "Functions", *KINDS]}
    for name in sorted(
        set(sl.__all__) - {"__version__"}, key=lambda name: (name != "Loader", name)
    ):
        sections[kind_of(getattr(sl, name))][name] = getattr(sl, name)
    for package in map(importlib.import_module, PACKAGES):
        prefix = package.__name__.removeprefix("shardline.")
        sections[package.__name__] = {f"{prefix}.{n}": getattr(package, n) for n in package.__all__}
    exported = [thing for section in sections.values() for thing in section.values()]
    blocks = [HEAD, " · ".join(f"[{s}](#{s.lower().replace('.', '')})" for s in sections)]
    for title, section in sections.items():
        blocks.append(f"## {title}")
        for name, thing in section.items():
            blocks += entry(name, thing, exported)
    return "\n\n".join(blocks)


if __name__ == "__main__":
    print(page())
