"""One field of every sample."""

import itertools
from typing import Any

import numpy as np

from shardline import _native
from shardline._fields._field import Field, Uneven
from shardline._fields._image import Image
from shardline._loader._functions import Functions
from shardline._loader._results import Joiner, split
from shardline._options import encode


def column_of(data: _native.Data, field: Field, threads: int | None, on_error: str) -> Any:
    """A bad sample that is skipped keeps its place: masked, as None, or with no rows."""
    [output] = (functions := Functions({"column": field})).outputs()
    is_ragged = getattr(field, "ragged", False)
    # The whole column is one batch, so it is joined here.
    joiner = functions.joiners.get("column")
    if not joiner and (is_ragged or output.joining):
        joiner = Joiner.of(output, field)
    if isinstance(field, Image) and output.joining:
        joiner = Joiner("the Image", Uneven(field.pad))
    output = output._replace(joining=None)
    if not data.count():
        layout = output.field.layout() or output.field.row_layout()
        empty: Any = np.empty((0, *layout[1]), layout[0]) if layout else []
        return (empty, np.zeros(1, np.int64)) if is_ragged else empty
    options = {"batch_size": 4096, "threads": threads, "on_error": on_error}
    options |= {"masks_failures": on_error == "skip"}
    loader = _native.Loader([(data, 1)], [output], encode(options), (0, 1))
    parts, masks = [], []
    for batch in loader.begin(0, 1, False):
        masks.append(is_good := batch.get("__mask__", np.ones(0, bool)))
        part = split(batch["column"])
        if not is_good.all():
            part = (
                list(itertools.compress(part, is_good)) if isinstance(part, list) else part[is_good]
            )
        parts.append(part)
    del functions  # The core holds it weakly.
    is_good = np.concatenate(masks)
    if not isinstance(parts[0], list):
        return _spread(np.concatenate([part for part in parts if len(part)] or parts), is_good)
    values = list(itertools.chain(*parts))
    return _spread(joiner.join(values) if joiner and values else values, is_good)


def _spread(values: Any, is_good: Any) -> Any:
    """`values` are those of the good samples."""
    if is_good.all():
        return values
    if isinstance(values, dict):
        return {key: _spread(own, is_good) for key, own in values.items()}
    if isinstance(values, tuple):
        return values[0], values[1][np.cumsum([0, *is_good])]
    if isinstance(values, list):
        rest = iter(values)
        return [next(rest) if good else None for good in is_good]
    shape = (len(is_good), *values.shape[1:])
    filler = np.nan if values.dtype.kind == "f" else 0
    column = np.ma.MaskedArray(np.full(shape, filler, values.dtype), mask=True)
    column[is_good] = values
    return column
