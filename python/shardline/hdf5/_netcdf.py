"""What netCDF-4 keeps in attributes: its marks, its dimensions, and how values are packed."""

import functools
import os
from typing import Any, NamedTuple

import numpy as np

from shardline._errors import DataError
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._table import quoted

_MARKS = {"_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates"}
_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")


def is_netcdf(file: Catalog, names: list[str]) -> bool:
    """Old libraries may have left no mark, so a name counts too."""
    if any(name.partition("?")[0].lower().endswith(_SUFFIXES) for name in names):
        return True
    return any(_MARKS & file.attribute_names(path).keys() for path in ["/", *file.datasets("/")])


def dimensions(file: Catalog, path: str) -> list[set[str]]:
    """The names of each axis of a dataset: those of its dimension scales, and its label."""
    axes = [set(map(os.path.basename, own)) for own in _scales(file, path)]
    for axis, label in zip(axes, _listed(file, path, "DIMENSION_LABELS"), strict=False):
        axis.add(_text(label))
    return [axis - {""} for axis in axes]


def full_shapes(file: Catalog, paths: list[str]) -> list[list[int]]:
    """An unlimited dimension is as long as the longest variable that has it."""
    lengths: dict[str, int] = {}
    scales_of = functools.cache(functools.partial(_scales, file))
    used = {scale for path in paths for axis in scales_of(path) for scale in axis}
    # Only what is chunked can be unlimited.
    if any(file.variable(own)["chunk_shape"] for own in used) and is_netcdf(file, [file.url]):
        for path in file.datasets("/"):
            if (own := file.variable(path))["chunk_shape"]:
                for scales, length in zip(scales_of(path), own["shape"] or (), strict=True):
                    lengths |= {scale: max(length, lengths.get(scale, 0)) for scale in scales}

    def full(path: str) -> list[int]:
        axes = zip(scales_of(path), file.variable(path)["shape"] or (), strict=True)
        return [max([length, *(lengths.get(own, 0) for own in scales)]) for scales, length in axes]

    return [*map(full, paths)]


def _scales(file: Catalog, path: str) -> list[list[str]]:
    """The paths of the dimension scales of each axis."""
    axes = [list[str]() for _ in file.variable(path)["shape"] or ()]
    is_scale = [*map(_text, _listed(file, path, "CLASS"))] == ["DIMENSION_SCALE"]
    stored = [path] if is_scale else _listed(file, path, "DIMENSION_LIST")
    for axis, scales in zip(axes, stored, strict=False):
        axis += (own for own in np.ravel(scales).tolist() if isinstance(own, str))
    return axes


def _listed(file: Catalog, path: str, name: str) -> list[Any]:
    has_it = name in file.attribute_names(path)
    return [*np.atleast_1d(file.attribute(path, name))] if has_it else []


class Packing(NamedTuple):
    """As the core's struct of this name."""

    scale: tuple[float, bool] | None = None
    offset: tuple[float, bool] | None = None
    fills: tuple[float, ...] = ()
    is_unsigned: bool | None = None


def packing(file: Catalog, path: str, *, is_asked: bool = False) -> Packing:
    """Unless it `is_asked` for, attributes that break the conventions mean something else."""
    names = file.attribute_names(path)

    def numbers(name: str) -> Any:
        return np.ravel(file.attribute(path, name) if name in names else [])

    def factor(name: str) -> tuple[float, bool] | None:
        if name not in names:
            return None
        if (own := numbers(name)).size == 1 and own.dtype.kind in "iuf":
            return float(own[0]), own.dtype.name == "float32"
        if not is_asked:
            return None
        cause = f"the {name} of {quoted(path)} is not one number; pass decode_cf=False to Rows"
        raise DataError(f"{file.url}: {cause}", file.url)

    fills = (
        own for own in map(numbers, ("_FillValue", "missing_value")) if own.dtype.kind in "iuf"
    )
    return Packing(
        factor("scale_factor"),
        factor("add_offset"),
        tuple(float(fill) for own in fills for fill in own if not np.isnan(fill)),
        {"true": True, "false": False}.get("".join(map(_text, numbers("_Unsigned"))).lower()),
    )


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
