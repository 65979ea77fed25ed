"""Attribute values to DAP4's lists of numbers or strings, and back.

A hint holds what DAP4 cannot say: a dtype and shape, or that the one string is JSON.
"""

import base64
import json
import math
from typing import Any

import numpy as np

from shardline.hdf5._table import Attribute, dtype_from_json, dtype_to_json, escaped, unescaped

_NUMBERS = {
    name: np.dtype(name.lower())
    for stem, sizes in (("Int", "8 16 32 64"), ("UInt", "8 16 32 64"), ("Float", "32 64"))
    for name in (stem + size for size in sizes.split())
}
_KINDS = {dtype.name: name for name, dtype in _NUMBERS.items()}


class Unreadable(Exception):
    """An attribute of a type that NumPy lacks."""


def encode(name: str, value: Any) -> Attribute:
    hint: dict[str, Any] | None
    kind, values, hint = "String", [value], None
    dtype = value.dtype if isinstance(value, np.ndarray | np.generic) else None
    if isinstance(value, Unreadable):
        values, hint = [str(value)], {"unreadable": True}
    elif dtype is not None and (dtype.name in _KINDS or dtype.kind == "S"):
        items = np.ravel(value).tolist()
        if dtype.kind == "S":
            values = [item.decode(errors="surrogateescape") for item in items]
        else:
            kind, values = _KINDS[dtype.name], [repr(item) for item in items]
        is_usual = dtype.kind != "S" and dtype.isnative and value.ndim == int(len(items) != 1)
        hint = None if is_usual else {"dtype": dtype.str, "shape": value.shape}
    elif dtype is not None and dtype.kind == "O" and all(type(x) is str for x in value.flat):
        values, hint = list(value.flat), {"dtype": "O", "shape": value.shape}
    elif not isinstance(value, str):
        values, hint = [json.dumps(packed(value))], {"json": True}
    return {
        "name": escaped(name),
        "kind": kind,
        "values": [escaped(text) for text in values],
        "hint": json.dumps(hint) if hint else None,
    }


def decode(attribute: Attribute) -> Any:
    hint, values = json.loads(attribute["hint"] or "{}"), [*map(unescaped, attribute["values"])]
    if "unreadable" in hint:
        return Unreadable(*values)
    if "json" in hint:
        return _unpacked(json.loads(values[0]))
    usual = _NUMBERS.get("UInt8" if attribute["kind"] == "Byte" else attribute["kind"], "O")
    dtype = np.dtype(hint.get("dtype", usual))
    parsers: dict[str, Any] = {
        "f": float,
        "O": str,
        "S": lambda text: text.encode(errors="surrogateescape"),
    }
    array = np.array([*map(parsers.get(dtype.kind, int), values)], dtype)
    return array.reshape(hint.get("shape", () if len(values) == 1 else len(values)))[()]


def packed(value: Any) -> Any:
    """Any value that h5py gives, with references as paths, in a form for JSON."""
    if not isinstance(value, np.ndarray | np.generic):
        return {"bytes": value.decode("latin-1")} if isinstance(value, bytes) else value
    array: Any = np.asarray(value)
    form = {"dtype": dtype_to_json(array.dtype), "shape": array.shape}
    if array.dtype.names:
        return {**form, "fields": [packed(array[name]) for name in array.dtype.names]}
    if array.dtype.hasobject:
        return {**form, "items": [packed(item) for item in array.flat]}
    return {**form, "raw": base64.b64encode(array.tobytes()).decode()}


def _unpacked(form: Any) -> Any:
    if not isinstance(form, dict):
        return form
    if "bytes" in form:
        return form["bytes"].encode("latin-1")
    dtype, shape = dtype_from_json(form["dtype"]), form["shape"]
    if "raw" in form:  # NumPy refuses to make objects of bytes.
        return np.frombuffer(base64.b64decode(form["raw"]), dtype).reshape(shape).copy()[()]
    if "items" in form:
        items = np.fromiter(map(_unpacked, form["items"]), object, math.prod(shape))
        return items.reshape(shape)[()]
    fields = [_unpacked(field) for field in form["fields"]]
    if shape and any(np.shape(field)[: len(shape)] != tuple(shape) for field in fields):
        raise ValueError("a field lacks its structure's shape")
    array = np.zeros(shape, dtype)
    for name, field in zip(dtype.names or (), fields, strict=True):
        array[name][() if dtype[name].kind == "O" and not shape else ...] = field
    return array[()]
