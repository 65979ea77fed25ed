"""The parts of a table, as they cross to the Rust core in JSON."""

import re
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from shardline import _native

# XML cannot hold these. The last, which is for private use, marks the code of each.
_UNFIT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff\U000f0000]")
_MARKED = re.compile("\U000f0000([0-9a-f]{5})")


class Variable(TypedDict):
    """A dataset's type, shape and storage. The core's struct of this name explains each."""

    dtype: Any
    element_bytes: int
    shape: list[int] | None
    chunk_shape: list[int] | None
    filters: list[str]
    fill: str | None
    padding: str
    obstacle: str | None


class Placed(Variable):
    inline: str | None
    # Each has its offset, size, filter mask and position.
    chunks: list[tuple[int, int, int, tuple[int, ...]]]


class Attribute(TypedDict):
    name: str
    kind: str
    values: list[str]
    hint: str | None


class Link(NamedTuple):
    """With `file`, it leads out of this one. A hard one is a second name of `target`."""

    target: str
    file: str | None = None
    is_hard: bool = False


Kind = Literal["group", "dataset", "type"] | Link


def join(group: str, name: str) -> str:
    return f"{group.rstrip('/')}/{name}"


def quoted(name: str) -> str:
    return f"'{_native.printable(name.encode(errors='backslashreplace').decode())}'"


def escaped(text: str) -> str:
    return _UNFIT.sub(lambda match: f"\U000f0000{ord(match[0]):05x}", text)


def unescaped(text: str) -> str:
    return _MARKED.sub(lambda match: chr(int(match[1], 16)), text)


def dtype_to_json(dtype: "np.dtype[Any]") -> Any:
    if dtype.subdtype:
        return [dtype_to_json(dtype.base), dtype.shape]
    if dtype.fields is not None:
        return {
            "names": dtype.names,
            "formats": [dtype_to_json(dtype.fields[name][0]) for name in dtype.names or ()],
            "offsets": [dtype.fields[name][1] for name in dtype.names or ()],
            "itemsize": dtype.itemsize,
        }
    metadata = dict[str, Any](dtype.metadata or {})
    if members := metadata.get("enum"):
        return {"base": dtype.str, "enum": {name: int(value) for name, value in members.items()}}
    if metadata.get("h5py_encoding") == "utf-8":
        return {"base": dtype.str, "text": "utf-8"}
    if metadata.get("vlen") is str or metadata.get("vlen") is bytes:
        return {"base": dtype.str, "text": "utf-8" if metadata["vlen"] is str else "ascii"}
    return dtype.str


def dtype_from_json(form: Any) -> "np.dtype[Any]":
    if isinstance(form, list):
        return np.dtype((dtype_from_json(form[0]), tuple(form[1])))
    if isinstance(form, str):
        return np.dtype(form)
    if "text" in form:  # So that `h5py.check_string_dtype` answers as for h5py's own.
        if form["base"] == "|O":
            return np.dtype("O", metadata={"vlen": str if form["text"] == "utf-8" else bytes})
        return np.dtype(str(form["base"]), metadata={"h5py_encoding": form["text"]})
    if "enum" in form:
        return np.dtype(str(form["base"]), metadata={"enum": form["enum"]})
    formats = [dtype_from_json(one) for one in form["formats"]]
    names, offsets, size = form["names"], form["offsets"], form["itemsize"]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
