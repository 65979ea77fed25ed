"""The rows of another library's Arrow table as samples."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

from shardline import _native
from shardline._options import field_names
from shardline._sources._dataset import Dataset
from shardline._sources._subsets import Reopened
from shardline._suggest import suggests_keywords


class Arrow(Dataset):
    """A `Dataset` in which each row of an Arrow table is a sample, and each column a field.

    Numbers and strings are read where they lie, in memory or in the files that `datasets` has
    mapped. `data[i]` and `classes` are as for Parquet files.

    Args:
        table: A Hugging Face `datasets.Dataset`, whose `select` and `shuffle` are kept, or anything
            with `__arrow_c_stream__`: a pyarrow Table, a polars DataFrame, a DuckDB query.
        fields: The columns that `data[i]` gives; by default all.
    """

    @suggests_keywords
    def __init__(self, table: Any, *, fields: Iterable[str] | None = None) -> None:
        self._fields = field_names(fields)
        self._opened = Reopened(functools.partial(_open, table))
        self._take_classes()


def _open(table: Any, is_again: bool) -> tuple[_native.Data, list[str]]:
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(table, datasets.Dataset):
        return _open_hugging_face(table), []
    if datasets and isinstance(table, datasets.DatasetDict):
        raise TypeError(f"this has the splits {list(table)}; pass one, as in data['train']")
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            f"Arrow takes a datasets.Dataset or an Arrow table, not {type(table).__name__}; "
            "give files to a Loader or a Dataset"
        )
    return _native.open_arrow(table.__arrow_c_stream__()), []


def _open_hugging_face(data: Any) -> _native.Data:
    if data.format["type"] == "custom":
        raise ValueError(
            "this data set has a transform, which Arrow would not run; pass "
            "data.with_format(None), and use fields or apply= instead"
        )
    # The table's own metadata may be older than the features.
    table = data.data.table.replace_schema_metadata(data.features.arrow_schema.metadata)
    whole = _native.open_arrow(table.__arrow_c_stream__())
    if data._indices is None:
        return whole
    return whole.select(_native.Ids(data._indices.column(0).to_numpy().astype("uint64")))
