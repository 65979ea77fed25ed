"""The installed webdataset, from which all that is not replaced is inherited."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def module(name: str = "") -> Any:
    try:
        return importlib.import_module(f"webdataset.{name}".rstrip("."))
    except ModuleNotFoundError as error:
        if error.name == "webdataset":
            error.add_note("shardline.webdataset builds on it: install shardline[webdataset]")
        raise


def inherit(own: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for the module with these globals, from its namesake."""
    namesake = module(own["__name__"].removeprefix("shardline.webdataset").lstrip("."))

    def find(name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(namesake) if not name.startswith("_")]
        return getattr(namesake, name)

    return find, lambda: sorted({*dir(namesake), *own})


def share_submodules(package: str) -> None:
    """Makes each submodule that `package` lacks importable from it, as the very same module."""
    for name, loaded in list(sys.modules.items()):
        if name.startswith("webdataset."):
            sys.modules.setdefault(package + name.removeprefix("webdataset"), loaded)
    # For those that webdataset does not import itself.
    sys.modules[package].__path__ = [*sys.modules[package].__path__, *module().__path__]


Handler = Callable[[Exception], bool]
reraise: Handler = module("handlers").reraise_exception
