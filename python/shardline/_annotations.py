"""Tells whether a value is of the type that an annotation names, to blame the right argument."""

import numbers
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

# What passes for these, too.
_WIDER: dict[Any, Any] = {int: numbers.Integral, float: numbers.Real, bool: bool | np.bool_}


def fits(value: Any, annotation: Any) -> bool:
    """It says yes wherever it cannot tell."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in ("ReadableBuffer", typing.ForwardRef("ReadableBuffer")):
        return _is_buffer(value)
    if annotation == "Iterable[ReadableBuffer]":
        return (
            isinstance(value, Iterable)
            and not isinstance(value, Mapping)
            and (not isinstance(value, list | tuple | str | bytes) or all(map(_is_buffer, value)))
        )
    if isinstance(annotation, str) and annotation.startswith(("Iterable[", "Sequence[")):
        return isinstance(value, Iterable)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin is Literal:
        return any(isinstance(value, type(choice)) for choice in parts)
    kind = type(None) if annotation is None else origin or annotation
    if kind is Any or not isinstance(kind, type):
        return True
    if getattr(kind, "_is_protocol", False) or kind is typing.BinaryIO:
        return hasattr(value, "read") or hasattr(value, "write")
    if not isinstance(value, _WIDER.get(kind, kind)):
        return False
    has_items = len(parts) == 1 and isinstance(
        value, list | tuple | str | bytes | dict | np.ndarray
    )
    has_items &= getattr(value, "ndim", 1) > 0
    return not has_items or all(fits(item, parts[0]) for item in value)


def _is_buffer(value: Any) -> bool:
    try:
        return memoryview(value).ndim < 2
    except TypeError:
        return False
