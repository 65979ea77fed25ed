"""Opened data in which a column of paths stands for the files' bytes."""

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

from shardline import _native
from shardline._fields._field import Field
from shardline._options import name_bytes
from shardline._sources._names import Expanded
from shardline._sources._remote import Remote
from shardline._sources._subsets import Opened

Root = str | os.PathLike[str]


class Files(Opened):
    """It pickles with the size that its probes gave, so that a copy makes no request."""

    def __init__(
        self,
        rows: Opened,
        name: str,
        has_lines: bool,
        root: Root,
        follow_links: bool,
        remote: Remote,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"with_files takes the name of one column, not {name!r}")
        self.name, self._rows, self._remote = name, rows, remote
        self._options = (has_lines, _absolute(root), bool(follow_links))
        self._file_bytes: int | None = None
        self._open()

    def _open(self) -> None:
        whole, self._file_bytes = _native.with_files(
            self._rows.data,
            name_bytes(self.name),
            *self._options,
            self._remote.native,
            self._file_bytes,
        )
        self._adopt(whole)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("data", "_whole")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def files(self) -> list[Expanded | None]:
        return [*self._rows.files(), None]

    def is_read_by(self, field: Field) -> bool:
        return getattr(field, "name", None) == self.name

    def samples(
        self, indices: Sequence[SupportsIndex], rows_of: Callable[[list[int]], list[Any]]
    ) -> list[Any]:
        """The dicts that `rows_of` gives by number, each with its file's bytes for the path."""
        wanted, numbers = [operator.index(index) for index in indices], range(self.data.count())
        files = self.data.values(wanted, [name_bytes(self.name)])
        rows = rows_of([self.in_whole(numbers[index]) for index in wanted])
        return [self._with(row, file) for row, [file] in zip(rows, files, strict=True)]

    def _with(self, row: Any, file: bytes | None) -> Any:
        # A TFRecord is given as it is stored.
        if file is None or not isinstance(row, dict):
            return row
        alike = (name for name in row if name.lower() == self.name.lower())
        return row | {self.name if self.name in row else next(alike, self.name): file}


def _absolute(root: Root) -> str:
    if not isinstance(root, str | os.PathLike):
        raise TypeError(f"root must be a folder or a URL, not {root!r}")
    if isinstance(root, str) and "://" in root and not root.startswith("file://"):
        return root
    return os.path.abspath(os.path.expanduser(os.fspath(root).removeprefix("file://")))
