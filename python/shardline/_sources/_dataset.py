"""Samples by number."""

import bisect
import copy
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, overload

import numpy as np

from shardline import _native
from shardline._fields._field import Field, outputs_of
from shardline._loader._functions import Functions, join, join_ragged, split
from shardline._options import check_choice, encode, field_names, seed_of
from shardline._sources._files import Files, Root
from shardline._sources._index import Index, mode_of
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._shards import Shards
from shardline._sources._subsets import Joined, Opened
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Dataset:
    """Shards as a sequence: a torch map-style dataset, and a source for `Loader`.

    They are uncompressed tar or TFRecord files, or Parquet or Arrow files. `data[i]` is a dict of
    `__key__`, `__url__` and each field's bytes or each column's value, or a TFRecord's bytes. Where
    Hugging Face's metadata names the classes of a column, `classes` has them.

    Args:
        sources: Files or URLs, as for `read_tar`.
        fields: The tar fields or columns that `data[i]` gives; by default all.
        index: A folder of index files. By default they are looked for beside the shards, and made
            in the user's cache.
        on_error: With "skip", corruption that indexing finds gives warnings, and the lost samples
            are left out. A corrupt sample always raises when it is asked for.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """

    _opened: Opened
    _fields: list[bytes] | None = None
    _has_lines = False

    @suggests_keywords
    def __init__(
        self,
        sources: Sources,
        *,
        fields: Iterable[str] | None = None,
        index: Index = "auto",
        on_error: Literal["raise", "skip"] = "raise",
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        check_choice("on_error", on_error, ("raise", "skip"))
        if (mode := mode_of(index)) is False:
            raise ValueError("a Dataset needs an index; to stream, use a Loader or a reader")
        self._fields = field_names(fields)
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        expanded = Expanded(sources, remote)
        self._opened = Shards(expanded, mode or True, accepts_corruption=on_error == "skip")
        self._take_classes()

    def _take_classes(self) -> None:
        """Those of the only column that has any among the chosen ones, or else of `label`."""
        named = dict(self._opened.data.classes())
        chosen = [name for name in named if self._fields and name.encode() in self._fields]
        columns = chosen or list(named)
        if len(columns) == 1 or "label" in columns:
            vars(self)["classes"] = named["label" if "label" in columns else columns[0]]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            if name == "classes" and (named := self._opened.data.classes()):
                columns = [column for column, _ in named]
                message += f": {columns} each have classes; choose one with fields=[{columns[0]!r}]"
            raise AttributeError(message)

    def __len__(self) -> int:
        return self._opened.data.count()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return self.select(np.arange(*index.indices(len(self))))
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        """Several samples at once, as torch's DataLoader asks for them."""
        return self._opened.data.get([operator.index(n) for n in indices], self._fields)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: "Dataset") -> "Dataset":
        """The samples of both, end to end. Nothing is read. Classes must be numbered alike."""
        return _Concat([self, other]) if isinstance(other, Dataset) else NotImplemented

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} samples>"

    def _check_fields(self, fields: Iterable[Field]) -> None:
        """Raise ValueError if a field would give values that the user cannot have meant."""

    def select(self, which: "ArrayLike") -> Self:
        """A subset, by a boolean mask or by indices in the order given. Nothing is read."""
        chosen, count = np.asarray(which), len(self)
        if chosen.ndim != 1 or (chosen.dtype == bool and len(chosen) != count):
            raise ValueError(f"select takes indices or a mask of {count}, not shape {chosen.shape}")
        if chosen.dtype == bool:
            chosen = np.flatnonzero(chosen)
        elif chosen.size and chosen.dtype.kind not in "iu":
            raise TypeError(f"select takes booleans or integers, not {chosen.dtype}")
        if chosen.size and not -count <= int(chosen.min()) <= int(chosen.max()) < count:
            raise IndexError(f"an index is out of range for {count} samples")
        subset = copy.copy(self)
        subset._opened = self._opened.select(
            (chosen.astype(np.int64) % (count or 1)).view(np.uint64)
        )
        return subset

    @suggests_keywords
    def split(self, validation: float, *, seed: int = 0) -> tuple[Self, Self]:
        """A training part and a validation part, which has this share of the samples.

        They do not overlap, keep the samples' order, and follow from the seed and the length alone.
        """
        if not 0 <= validation <= 1:
            raise ValueError(f"validation must be a share from 0 to 1, not {validation!r}")
        held = _native.held_out(len(self), round(validation * len(self)), seed_of(seed))
        return self.select(~held), self.select(held)

    @suggests_keywords
    def with_files(
        self,
        name: str,
        *,
        root: Root,
        follow_links: bool = False,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> "Dataset":
        """The same samples, in which a column of paths stands for the bytes of those files.

        A file is read only if a field names the column. A missing file, or a path that leads
        outside `root`, makes a bad sample. An empty cell counts as missing, so `default=` applies.

        Args:
            name: The column, or for `Lines` of JSON the key. Lines that are paths are `"text"`.
            root: The folder or URL that the paths are relative to.
            follow_links: Whether symbolic links may lead outside `root`. Those of a Hugging Face
                cache always may, to its blobs.
            storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for a URL, as
                for `read_tar`.
        """
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        files = Files(self._opened, name, self._has_lines, root, follow_links, remote)
        return _WithFiles(self, files)

    @suggests_keywords
    def column(self, field: Field, *, threads: int | None = None) -> Any:
        """One field of every sample, in order, as a `Loader` would give it in a single batch."""
        native = outputs_of(fields := {"column": field})[0].field
        self._check_fields([field])
        if not len(self):
            layout = native.layout() or native.row_layout()
            empty: Any = np.empty((0, *layout[1]), layout[0]) if layout else []
            return (empty, np.zeros(1, np.int64)) if getattr(field, "ragged", False) else empty
        functions, options = Functions(fields), encode({"batch_size": 4096, "threads": threads})
        loader = _native.Loader(
            [(self._opened.data, 1)],
            functions.outputs(),
            options,
            (0, 1),
            finish=functions.for_core(),
        )
        parts = [batch["column"] for batch in loader.begin(0, 1, False)]
        if isinstance(parts[0], tuple):
            return join_ragged([row for part in parts for row in split(part)], parts[0][0])
        if field._apply_to_column():
            return join(list(itertools.chain(*parts)))
        return (
            list(itertools.chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        )


class _WithFiles(Dataset):
    _opened: Files

    def __init__(self, rows: Dataset, files: Files) -> None:
        self._rows, self._opened, self._has_lines = rows, files, rows._has_lines
        vars(self).update({n: getattr(rows, n) for n in ("classes", "names") if hasattr(rows, n)})

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        return self._opened.samples(indices, self._rows.__getitems__)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} samples, with the files of {self._opened.name!r}>"

    def _check_fields(self, fields: Iterable[Field]) -> None:
        self._rows._check_fields(one for one in fields if not self._opened.is_read_by(one))


class _Concat(Dataset):
    def __init__(self, datasets: list[Dataset]) -> None:
        self._parts = [part for one in datasets for part in _Concat._parts_of(one)]
        self._starts = [0, *itertools.accumulate(map(len, self._parts))]
        self._opened = Joined([part._opened for part in self._parts])
        self._has_lines = any(part._has_lines for part in self._parts)
        if known := [names for part in datasets if (names := getattr(part, "classes", None))]:
            self.classes = max(known, key=len)
        if any(names != self.classes[: len(names)] for names in known):
            raise ValueError(
                "the two number their classes differently; give both the same Folder(classes=)"
            )

    @staticmethod
    def _parts_of(data: Dataset) -> list[Dataset]:
        return data._parts if isinstance(data, _Concat) and data._opened._ids is None else [data]

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        numbers, wanted = range(len(self)), dict[int, dict[int, int]]()
        for place, index in enumerate(indices):
            number = self._opened.in_whole(numbers[index])
            part = bisect.bisect_right(self._starts, number) - 1
            wanted.setdefault(part, {})[place] = number - self._starts[part]
        samples: dict[int, Any] = {}
        for part, own in wanted.items():
            samples.update(zip(own, self._parts[part].__getitems__([*own.values()]), strict=True))
        return [samples[place] for place in range(len(indices))]

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} samples, from {len(self._parts)} parts>"

    def _check_fields(self, fields: Iterable[Field]) -> None:
        listed = list(fields)
        for part in self._parts:
            part._check_fields(listed)
