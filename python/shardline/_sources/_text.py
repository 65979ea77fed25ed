"""The lines and rows of text files as samples."""

import contextlib
import functools
import json
import operator
from collections.abc import Iterable
from typing import Any, Literal

from shardline import _native
from shardline._fields._field import Field
from shardline._fields._strings import Text
from shardline._options import check_choice, encode
from shardline._sources._dataset import Dataset
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._subsets import Reopened
from shardline._suggest import suggests_keywords

_LINES_TRIED = 16


class Lines(Dataset):
    """A `Dataset` in which each line of some text files is a sample, with the one field `text`.

    Args:
        sources: As for `read_tar`. They are read once now, to find where each line begins.
        skip: Lines to skip at the start of each file.
        keep_empty: Whether a line with nothing but spaces is a sample.
        encoding: That of files without a byte order mark; by default UTF-8.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """

    _has_lines = True

    @suggests_keywords
    def __init__(
        self,
        sources: Sources,
        *,
        skip: int = 0,
        keep_empty: bool = False,
        encoding: str | None = None,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        options = {"skip": skip, "encoding": encoding, "keep_empty": keep_empty, "table": None}
        self._opened = _open(sources, remote, options)

    def _check_fields(self, fields: Iterable[Field]) -> None:
        takes_lines = any(
            isinstance(one, Text) and one.path is None and not one.apply for one in fields
        )
        if takes_lines and self._has_text_key():
            raise ValueError(
                'these lines are JSON with the key "text", and sl.Text("text") would give whole '
                'lines; write sl.Text("text", path="text"). For whole lines, use sl.Bytes("text")'
            )

    def _has_text_key(self) -> bool:
        numbers = range(0, len(self), len(self) // _LINES_TRIED + 1)
        documents = []
        for sample in self.__getitems__(numbers):
            with contextlib.suppress(ValueError, RecursionError):
                documents.append(json.loads(bytes(sample["text"])))
        objects = [document for document in documents if isinstance(document, dict)]
        return 2 * len(objects) > len(numbers) and any("text" in one for one in objects)


class Csv(Dataset):
    """A `Dataset` in which each row of some tables is a sample, and each column a field.

    A name finds its column in another case too. An empty cell counts as missing, so a field's
    `default` is used. Empty rows are left out.

    Args:
        sources: As for `read_tar`. They are read once now, to find and check each row.
        delimiter: By default the one of comma, semicolon, tab and bar that fits the first rows.
        decimal: "." or ",". By default, a number that could be read both ways is an error.
        thousands: The mark between groups of digits, if numbers have one.
        skip: Lines above the header, in each file.
        names: The columns' names, for files that have no header.
        missing: Cells that count as empty, such as "NA".
        quotes: Whether double quotes enclose cells, or are plain text.
        on_error: With "skip", a malformed row is left out with a `DataWarning`.
        encoding: That of files without a byte order mark; by default UTF-8.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """

    _opened: Reopened

    @suggests_keywords
    def __init__(
        self,
        sources: Sources,
        *,
        delimiter: str | None = None,
        decimal: Literal[".", ","] | None = None,
        thousands: str | None = None,
        skip: int = 0,
        names: Iterable[str] | None = None,
        missing: str | Iterable[str] = (),
        quotes: bool = True,
        on_error: Literal["raise", "skip"] = "raise",
        encoding: str | None = None,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        if isinstance(names, str):
            raise TypeError(f"names must be a list of the columns' names, not {names!r}")
        check_choice("on_error", on_error, ("raise", "skip"))
        table = {
            "delimiter": delimiter,
            "decimal": decimal,
            "thousands": thousands,
            "names": None if names is None else list(names),
            "missing": [missing] if isinstance(missing, str) else list(missing),
            "quotes": quotes,
            "on_error": on_error,
        }
        self._on_error = on_error
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        options = {"skip": skip, "encoding": encoding, "keep_empty": False, "table": table}
        self._opened = _open(sources, remote, options)

    @property
    def names(self) -> list[str]:
        """The columns of the first file."""
        return list(self._opened.names)


def _open(sources: Sources, remote: Remote, options: dict[str, Any]) -> Reopened:
    if operator.index(options["skip"]) < 0:
        raise ValueError(f"skip must be a number of lines, not {options['skip']}")
    files = Expanded(sources, remote)
    return Reopened(functools.partial(_read, encode(options), files), [files])


def _read(options: str, sources: Expanded, is_again: bool) -> tuple[_native.Data, list[str]]:
    data, names = _native.open_text(sources.native, options)
    return data.settled(True, quiet=is_again), names
