"""Reading and transforming shards on a Ray cluster."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import ray
import ray.data
from ray.data.block import Block, BlockAccessor, BlockMetadata

from shardline import _dtypes, _native
from shardline._errors import DataError
from shardline._export._ray import threads_for, transform
from shardline._fields._boxes import Boxes
from shardline._fields._field import Field, in_windows, outputs_of
from shardline._fields._strings import Key
from shardline._loader._functions import Functions
from shardline._loader._results import split
from shardline._options import check_choice, encode, seed_of
from shardline._sources._dataset import Dataset, window_of
from shardline._sources._index import Index, mode_of
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._shards import Shards
from shardline._sources._subsets import Opened
from shardline._suggest import suggests_keywords

__all__ = ["Datasource", "transform"]


class Datasource(ray.data.Datasource):
    """Decoded samples for `ray.data.read_datasource`: a row for each, and a column for each field.

    Indexed data is split into ranges of samples, and has the crops of a `Loader`'s first epoch.
    Streamed data is split by shard. Each task decodes with as many threads as it has CPUs.

    Args:
        sources: Files or URLs that every node can reach, or a `Dataset`.
        fields: As for `Loader`, except `Json` and bfloat16, which Arrow cannot hold.
        batch_size: Samples that are decoded together. Ray joins them into blocks.
        seed: Decides every random draw, however Ray splits the work.
        on_error: With "skip", each bad sample is left out, with a warning in its worker's log.
        index: With `storage_options`, `timeout`, `retries`, `cache_dir` and `cache_size`, as for
            `Loader`.
    """

    @suggests_keywords
    def __init__(
        self,
        sources: Sources | Dataset,
        fields: Mapping[str, Field],
        *,
        batch_size: int = 64,
        seed: int = 0,
        on_error: Literal["raise", "skip"] = "raise",
        index: Index = "auto",
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        check_choice("on_error", on_error, ("raise", "skip"))
        options = {
            "batch_size": batch_size,
            "seed": seed_of(seed),
            "on_error": on_error,
            # A budget would hold for each task alone, and so depend on the split.
            "max_errors": 1.0 if on_error == "skip" else None,
            # The mask tells samples from the repeats with which a loader avoids empty batches.
            "last": "pad" if on_error == "skip" or batch_size == 1 else "short",
        }
        _native.Loader.check_options(encode(options))
        self._row_bytes = _row_bytes(fields := in_windows(fields, window_of([sources])))
        self._decoder = _Decoder(dict(fields), options)
        if isinstance(sources, Dataset):
            self._shards = sources._opened
        else:
            remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
            self._shards = Shards(Expanded(sources, remote), mode_of(index))
        if isinstance(self._shards, Shards) and not self._shards.sources.are_files:
            raise ValueError(
                "Ray's workers can read only files and URLs, not standard input, pipes or file "
                "objects"
            )
        if self._shards.data.is_indexed():
            # Corruption that indexing found is raised or warned of here, and not by every task.
            self._shards.data.settled(on_error == "skip", quiet=False)

    def __repr__(self) -> str:
        return f"<Datasource of {list(self._decoder.fields)}>"

    def get_name(self) -> str:
        return "Shardline"

    def estimate_inmemory_data_size(self) -> int | None:
        data = self._shards.data
        return self._row_bytes and data.count() * self._row_bytes if data.is_indexed() else None

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: ray.data.DataContext | None = None,
    ) -> list[ray.data.ReadTask]:
        shards, tasks = self._shards, []
        if shards.data.is_indexed():
            ranges = _shares(shards.data.count(), parallelism)
            fingerprint = shards.data.fingerprint()
            for rank, samples in enumerate(ranges):
                read = functools.partial(
                    self._decoder.read_range, shards, fingerprint, (rank, len(ranges))
                )
                # Ray answers count() from this, so it must be exact or absent.
                rows = len(samples) if self._decoder.options["on_error"] == "raise" else None
                tasks.append((read, rows, self._row_bytes and len(samples) * self._row_bytes))
        elif isinstance(shards, Shards):
            files = shards.sources.each()
            for numbers in _shares(len(files), parallelism):
                own = {number: files[number] for number in numbers}
                read = functools.partial(self._decoder.read_streams, own)
                tasks.append((read, None, None))
        return [
            ray.data.ReadTask(
                read,
                BlockMetadata(num_rows=rows, size_bytes=size, input_files=None, exec_stats=None),
                per_task_row_limit=per_task_row_limit,
            )
            for read, rows, size in tasks
        ]


@dataclass(frozen=True)
class _Decoder:
    """The part of a data source that runs in Ray's workers."""

    fields: dict[str, Field]
    options: dict[str, Any]

    def read_range(
        self, shards: Opened, fingerprint: int, ranks: tuple[int, int]
    ) -> Iterator[Block]:
        """A task reads what a rank would, since draws do not depend on the number of ranks."""
        if shards.data.fingerprint() != fingerprint:
            raise DataError("the shards on this node differ from those that the driver saw")
        yield from self._blocks(shards.data.settled(True, quiet=True), ranks, epoch=0)

    def read_streams(self, files: Mapping[int, Expanded]) -> Iterator[Block]:
        """A stream draws by epoch and position, so each shard is read as an epoch of its own."""
        for number, file in files.items():
            yield from self._blocks(_native.Data(file.native, False), (0, 1), epoch=number)

    def _blocks(self, data: _native.Data, ranks: tuple[int, int], *, epoch: int) -> Iterator[Block]:
        resources = ray.get_runtime_context().get_assigned_resources()  # type: ignore[no-untyped-call]
        options = encode({**self.options, "threads": threads_for(resources.get("CPU", 1))})
        functions = Functions(self.fields)
        loader = _native.Loader(
            [(data, 1)], functions.outputs(), options, ranks, finish=functions.for_core()
        )
        try:
            loader.set_epoch(epoch)
            for batch in loader.begin(0, 1, False):
                mask = batch.pop("__mask__", None)
                batch = {name: split(column) for name, column in batch.items()}
                if mask is None or mask.all():
                    yield BlockAccessor.batch_to_block(batch)
                elif mask.any():
                    real = {name: _masked(column, mask) for name, column in batch.items()}
                    yield BlockAccessor.batch_to_block(real)
        finally:
            loader.close()


def _masked(column: Any, mask: Any) -> Any:
    return list(itertools.compress(column, mask)) if isinstance(column, list) else column[mask]


def _shares(count: int, most: int) -> list[range]:
    """Runs that are not empty, with the longer ones first, as ranks get them."""
    parts = min(count, most)
    starts = [part * (count // parts) + min(part, count % parts) for part in range(parts)]
    return [range(*ends) for ends in itertools.pairwise([*starts, count])]


def _row_bytes(fields: Mapping[str, Field]) -> int | None:
    """The size of a row, if the fields tell it. Keys are too short to matter."""
    total, is_known = 0, True
    for output in outputs_of(fields):
        field, layout = fields[output.name], output.field.layout()
        if field._holds == "objects" and not field.apply:
            raise TypeError(
                f"{output.name!r}: Arrow would force all documents into one shape; take them as "
                "sl.Text, or single values with sl.Int, sl.Float or sl.Text and path="
            )
        if isinstance(field, Boxes) and not field.apply:
            raise TypeError(f"{output.name!r}: Boxes are for a Loader, or need apply= here")
        if _dtypes.is_bfloat16(getattr(field, "dtype", None)):
            raise TypeError(f"{output.name!r}: Arrow has no bfloat16; use float16 or float32")
        if layout and not field._apply_to_column():
            total += np.dtype(layout[0]).itemsize * math.prod(layout[1])
        elif not isinstance(field, Key):
            is_known = False
    return total if is_known and total else None
