"""Names of element types, bfloat16 included, which NumPy lacks."""

import importlib
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline._suggest import hint

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def is_bfloat16(dtype: object) -> bool:
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.") == "bfloat16"


def name_of(dtype: "DTypeLike", argument: str = "dtype") -> str:
    if is_bfloat16(dtype):
        return "bfloat16"
    try:
        is_torch = type(dtype).__module__ == "torch"
        return np.dtype(str(dtype).removeprefix("torch.") if is_torch else dtype).name
    except TypeError:
        error = ValueError if isinstance(dtype, str) else TypeError
        advice = hint(str(dtype), ["uint8", "int32", "int64", "float16", "bfloat16", "float32"])
        raise error(f"{argument}: {dtype!r} is not a NumPy type{advice}") from None


def resolve(name: str) -> "np.dtype[Any]":
    return bfloat16() if name == "bfloat16" else np.dtype(name)


def bfloat16() -> "np.dtype[Any]":
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise ValueError("dtype='bfloat16' needs the ml_dtypes package") from None
    return dtype


def bfloat16_bits(values: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any]":
    """Rounded to the nearest, with ties to even."""
    bits = values.astype(np.float32).view(np.uint32).astype(np.uint64)
    rounded: np.ndarray[Any, Any] = (bits + 0x7FFF + (bits // 0x10000 % 2)) // 0x10000
    return rounded.astype(np.uint16)
