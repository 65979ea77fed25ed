"""The arguments that several fields share: a path, a shape, padding and a default."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardline import _native
from shardline._fields._field import Fallback, Uneven, pad_text
from shardline._options import as_list, encode

Lengths = int | Sequence[int | None] | None
JsonPath = str | Sequence[str | int] | None


def path_steps(path: JsonPath) -> list[str] | None:
    if path is None:
        return None
    return path.split(".") if isinstance(path, str) else [str(step) for step in path]


def as_lengths(shape: Lengths) -> Any:
    return [None] if shape is None else as_list(shape)


def saved_default(default: Any, path: JsonPath) -> tuple[Fallback, Any]:
    if np.asarray(default).dtype.kind not in "biufc":
        raise TypeError(f"default must be an array of numbers, not {default!r}")
    file = io.BytesIO()
    if path is None:
        np.save(file, default)
    else:
        import zipfile

        name = ".".join(path_steps(path) or [])
        with (
            zipfile.ZipFile(file, "w") as npz,
            npz.open(zipfile.ZipInfo(f"{name}.npy"), "w") as own,
        ):
            np.save(own, default)
    return "stored", file.getvalue()


def uneven_options(uneven: Uneven) -> dict[str, Any]:
    return {"shape": uneven.shape, "ragged": uneven.ragged, "pad": pad_text(uneven.pad)}


def check_uneven(uneven: Uneven) -> None:
    _native.Field("Array", encode(uneven_options(uneven)), None, None)
