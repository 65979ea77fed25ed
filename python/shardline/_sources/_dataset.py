"""Samples by number."""

import bisect
import copy
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, overload

import numpy as np

from shardline import _native
from shardline._fields._field import Field, in_windows, outputs_of
from shardline._options import check_choice, field_names, name_bytes, seed_of
from shardline._sources import _keys
from shardline._sources._column import column_of
from shardline._sources._files import Files, Root
from shardline._sources._index import Index, mode_of
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._shards import Shards
from shardline._sources._subsets import Joined, Opened
from shardline._sources._windows import Windowed, stacked
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Dataset:
    """Shards as a sequence: a torch map-style dataset, and a source for `Loader`.

    They are uncompressed tar or TFRecord files, or Parquet or Arrow files. `data[i]` is a dict of
    `__key__`, `__url__` and each field's bytes or each column's value, or a TFRecord's bytes.
    `data[key]` is the sample with that key. Where Hugging Face's metadata names the classes of a
    column, `classes` has them.

    Args:
        sources: Files or URLs, as for `read_tar`.
        fields: The tar fields or columns that `data[i]` gives; by default all.
        index: A folder of index files. By default they are looked for beside the shards, and made
            in the user's cache.
        on_error: With "skip", corruption that indexing finds gives warnings, and the lost samples
            are left out. It holds for `column` too, but a corrupt `data[i]` always raises.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """

    _opened: Opened
    _fields: list[bytes] | None = None
    _has_lines = False
    _on_error: Literal["raise", "skip"] = "raise"
    # If its samples are windows: their size, and whether they share rows.
    _window: int | None = None
    _overlaps = False
    # Whether its samples are a random part of some others.
    _is_drawn = False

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
        self._fields, self._on_error = field_names(fields), on_error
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
    def __getitem__(self, index: SupportsIndex | str) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | str | slice) -> Any:
        if isinstance(index, str):
            return self.__getitems__(_keys.index_of(self._opened).find([index]))[0]
        if isinstance(index, slice):
            return self.select(np.arange(*index.indices(len(self))))
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        """Several samples at once, as torch's DataLoader asks for them."""
        return self._opened.data.get([operator.index(n) for n in indices], self._fields)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, key: object) -> bool:
        """Whether a sample has that key."""
        return _keys.index_of(self._opened).has(key) if isinstance(key, str) else key in iter(self)

    def __add__(self, other: "Dataset") -> "Dataset":
        """The samples of both, end to end. Nothing is read. Classes must be numbered alike."""
        return _Concat([self, other]) if isinstance(other, Dataset) else NotImplemented

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} samples>"

    def _fields_to_copy(self) -> list[bytes] | None:
        return self._fields

    def _check_fields(self, fields: Iterable[Field]) -> None:
        """Raise ValueError if a field would give values that the user cannot have meant."""

    def select(self, which: "ArrayLike | Iterable[str]") -> Self:
        """A subset, by a boolean mask, or by indices or keys in the order given.

        Where a mask is itself masked, as after a `column` with bad samples, it counts as false.
        Nothing is read, except that the first use of keys reads them all.
        """
        chosen, count = self._as_numbers(which), len(self)
        if chosen.ndim != 1 or (chosen.dtype == bool and len(chosen) != count):
            raise ValueError(
                f"select takes indices or a mask of {count}, not shape {chosen.shape}; to choose "
                "which by a column of text, compare np.array(column)"
            )
        if chosen.dtype != bool:
            if chosen.size and chosen.dtype.kind not in "iu":
                raise TypeError(f"select takes booleans, integers or keys, not {chosen.dtype}")
            if chosen.size and not -count <= int(chosen.min()) <= int(chosen.max()) < count:
                raise IndexError(f"an index is out of range for {count} samples")
            chosen = np.mod(chosen, count or 1, dtype=np.int64, casting="unsafe").view(np.uint64)
        subset = copy.copy(self)
        subset._opened = self._opened.select(chosen)
        return subset

    def _as_numbers(self, which: Any) -> Any:
        if hasattr(which, "filled") and which.dtype == bool:
            return which.filled(False)
        is_plain = isinstance(which, Iterable) and not isinstance(which, str | bytes)
        if is_plain and getattr(getattr(which, "dtype", None), "kind", "O") in "OUT":
            given = which if isinstance(which, Sequence) else list(which)
            if given and all(isinstance(key, str) for key in given):
                numbers = _keys.index_of(self._opened).find(given)
                return np.sort(numbers) if isinstance(which, AbstractSet) else numbers
            which = given if isinstance(which, Iterator) else which
        return np.asarray(which)

    @suggests_keywords
    def split(
        self, validation: float, *, seed: int = 0, by: Literal["index", "key"] = "index"
    ) -> tuple[Self, Self]:
        """A training part and a validation part, which has this share of the samples.

        They do not overlap, and keep the samples' order. By default they follow from the seed and
        the length alone. With `by="key"` a sample's side follows from the seed and its key, so it
        stays there as the data grows; the share is then only near the one given.
        """
        check_choice("by", by, ("index", "key"))
        if self._overlaps:
            raise ValueError(
                "these windows overlap, so both parts would have the same rows; cut the rows "
                "first, as in data[:n].windows(size) and data[n:].windows(size)"
            )
        if not 0 <= validation <= 1:
            raise ValueError(f"validation must be a share from 0 to 1, not {validation!r}")
        if by == "key":
            hashes = self._opened.data.lasting_hashes()
            held = _native.held_out_by_key(hashes, validation, seed_of(seed))
        else:
            held = _native.held_out(len(self), round(validation * len(self)), seed_of(seed))
        train, rest = self.select(~held), self.select(held)
        train._is_drawn = rest._is_drawn = True
        return train, rest

    @suggests_keywords
    def windows(self, size: int, step: int = 1, dilation: int = 1) -> "Dataset":
        """Runs of `size` samples that are `dilation` apart, of which one starts every `step`.

        Only whole windows count, and none crosses from one file into the next. Nothing is read.
        Every field gains a leading axis, of which `steps=` takes a part, except that `Key` gives
        the key of the window's first sample.
        """
        self._refuse_windows("windows", "make windows of the rows")
        if self._is_drawn:
            raise ValueError(
                "split() chose these rows at random, so they are no neighbours; for windows, cut "
                "the rows as in data[:n] and data[n:]"
            )
        return _Windows(self, size=size, step=step, dilation=dilation)

    def _refuse_windows(self, what: str, advice: str) -> None:
        if self._window is not None:
            raise ValueError(f"{what} takes no windows; {advice}")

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
        self._refuse_windows("with_files", "call it before windows()")
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        files = Files(self._opened, name, self._has_lines, root, follow_links, remote)
        return _WithFiles(self, files)

    @suggests_keywords
    def column(
        self,
        field: Field,
        *,
        threads: int | None = None,
        on_error: Literal["raise", "skip"] | None = None,
    ) -> Any:
        """One field of every sample, in order, as a `Loader` would give it in a single batch.

        `on_error` is by default that of the data set. With "skip", a bad sample gives a warning and
        keeps its place, so that the result still fits `select`: it is masked in an array, and None
        in a list.
        """
        check_choice("on_error", on_error := on_error or self._on_error, ("raise", "skip"))
        if not isinstance(field, Field):
            raise TypeError(f"column takes a field, such as sl.Float(name), not {field!r}")
        outputs_of(fields := in_windows({"column": field}, self._window))
        self._check_fields([field])
        return column_of(self._opened.data, fields["column"], threads, on_error)


def window_of(sources: Iterable[object]) -> int | None:
    """The size of their samples, if those are windows."""
    size, *others = {own._window if isinstance(own, Dataset) else None for own in sources}
    if others:
        raise ValueError("windows go only with other windows of the same size")
    return size


class _Windows(Dataset):
    _opened: Windowed

    def __init__(self, rows: Dataset, **geometry: int) -> None:
        for name, number in geometry.items():
            if not isinstance(number, SupportsIndex):
                raise TypeError(f"{name} must be an integer, not {number!r}")
            if not 1 <= number < 2**31:
                raise ValueError(f"{name} must be from 1 to 2**31 - 1, not {number}")
        size, step, dilation = map(operator.index, geometry.values())
        self._rows, self._window, self._on_error = rows, size, rows._on_error
        self._opened = Windowed(rows._opened, (size, step, dilation))
        self._overlaps = step <= (size - 1) * dilation
        vars(self).update({n: getattr(rows, n) for n in ("classes", "names") if hasattr(rows, n)})

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        numbers = range(len(self))
        return [stacked(self._rows.__getitems__(self._opened.rows_of(numbers[n]))) for n in indices]

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} windows of {self._window}>"

    def _check_fields(self, fields: Iterable[Field]) -> None:
        self._rows._check_fields(fields)


class _WithFiles(Dataset):
    _opened: Files

    def __init__(self, rows: Dataset, files: Files) -> None:
        self._rows, self._opened, self._has_lines = rows, files, rows._has_lines
        self._on_error = rows._on_error
        self._fields = rows._fields and [*rows._fields, name_bytes(files.name)]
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
        self._window = window_of(self._parts)
        self._overlaps = any(part._overlaps for part in self._parts)
        self._starts = [0, *itertools.accumulate(map(len, self._parts))]
        self._opened = Joined([part._opened for part in self._parts])
        self._has_lines = any(part._has_lines for part in self._parts)
        if all(part._on_error == "skip" for part in self._parts):
            self._on_error = "skip"
        if all(part._fields is not None for part in self._parts):
            self._fields = sorted({name for part in self._parts for name in part._fields or []})
        if known := [names for part in datasets if (names := getattr(part, "classes", None))]:
            self.classes = max(known, key=len)
        if any(names != self.classes[: len(names)] for names in known):
            raise ValueError(
                "the two number their classes differently; give both the same Folder(classes=)"
            )

    @staticmethod
    def _parts_of(data: Dataset) -> list[Dataset]:
        return data._parts if isinstance(data, _Concat) and data._opened._ids is None else [data]

    def _fields_to_copy(self) -> list[bytes] | None:
        kinds = (part._fields_to_copy() for part in self._parts)
        if len({own and frozenset(own) for own in kinds}) > 1:
            raise ValueError("these Datasets differ in fields=; give all of them the same")
        return self._fields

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
