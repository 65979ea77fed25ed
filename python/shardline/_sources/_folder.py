"""Files as samples."""

import functools
import operator
import os
import re
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any, Literal

from shardline import _native
from shardline._options import check_choice
from shardline._sources._dataset import Dataset
from shardline._sources._names import Expanded
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._subsets import Reopened
from shardline._suggest import suggests_keywords

Path = str | os.PathLike[str]


class Folder(Dataset):
    """A `Dataset` in which each file is a sample, and each subfolder a class.

    A sample has the file's bytes as `data`, and also under its suffix in lower case, with `jpg`
    for `jpeg` too. `cls` is its class's number, and `class` the name. Classes and samples are in
    the order of torchvision's ImageFolder. Hidden files and folders are ignored; in a list, only
    files that are hidden or lie directly in a hidden folder.

    Args:
        sources: A folder or a bucket's prefix, or a glob or list of files or URLs, whose classes
            are the folders that hold them.
        by: With "stem", files whose names agree up to the first dot are one sample, as in a tar,
            and what follows that dot names each one's field.
        split: The subfolder to read of a `train/`, `val/`, `test/` layout. The classes are the
            training split's, followed by any that only the other splits have.
        classes: The classes' names, by number. By default they are in sorted order, and a `val/` or
            `test/` folder has the numbers of the `train/` beside it.
        extensions: Those of a folder's samples. By default images, or `txt` if most files are that,
            or else audio. By stem, those of the files to take; by default all.
        labels: For each of a list of files, its `cls`, or the name of its class.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """

    _opened: Reopened

    @suggests_keywords
    def __init__(
        self,
        sources: Path | Iterable[Path],
        *,
        by: Literal["file", "stem"] = "file",
        split: str | None = None,
        classes: Iterable[str] | None = None,
        extensions: str | Iterable[str] | None = None,
        labels: Iterable[int] | Iterable[str] | None = None,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        check_choice("by", by, ("file", "stem"))
        names, by_stem = _names(classes), by == "stem"
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        if root := _root(sources):
            if labels is not None:
                raise ValueError("labels= is for a list of files; a folder's are its subfolders")
            options = (split, names, _suffixes(extensions), by_stem)
            opener = functools.partial(_open_folder, root, remote, *options)
            self._opened = Reopened(opener, folders=[root])
        elif extensions is not None or split is not None:
            shown = _native.Sources.shown(sources) if isinstance(sources, str) else "the source"
            name = "extensions" if split is None else "split"
            raise ValueError(f"{name}= is for a folder, and {shown} is none")
        else:
            files = Expanded(sources, remote)
            if not files.are_files:
                raise ValueError("a Folder takes files or URLs, not pipes or file objects")
            self._opened = Reopened(
                functools.partial(_open_files, files, _labels(labels), names, by_stem)
            )

    @property
    def classes(self) -> list[str]:
        """The classes' names, by number."""
        return list(self._opened.names)


def _root(sources: Path | Iterable[Path]) -> str | None:
    """The absolute path or the URL of a folder, if `sources` is one."""
    path = re.sub(r"^file:(//)?(?=/)", "", sources) if isinstance(sources, str) else sources
    if isinstance(path, str | os.PathLike) and os.path.isdir(os.path.expanduser(path)):
        return os.path.abspath(os.path.expanduser(path))
    is_url = isinstance(sources, str) and "://" in sources
    return str(sources) if is_url and _native.is_remote_folder(str(sources)) else None


def _labels(labels: Iterable[Any] | None) -> list[int] | list[str] | None:
    if labels is None:
        return None
    given = list(labels)
    names = [str.__str__(label) for label in given if isinstance(label, str)]
    if isinstance(labels, str | bytes | Mapping | AbstractSet) or 0 < len(names) < len(given):
        raise TypeError("labels must be a list with a number for each file, or a name for each")
    return names or [operator.index(label) for label in given]


def _names(classes: Iterable[str] | None) -> list[str] | None:
    if classes is None:
        return None
    names = (
        sorted(classes, key=classes.__getitem__) if isinstance(classes, Mapping) else list(classes)
    )
    is_ordered = not isinstance(classes, str | AbstractSet)
    if isinstance(classes, Mapping):  # as torchvision's class_to_idx
        is_ordered = sorted(classes.values()) == list(range(len(names)))
    if not is_ordered or not all(isinstance(name, str) for name in names):
        raise TypeError("classes must be a list of names, in the order of their numbers")
    return names


def _suffixes(extensions: str | Iterable[str] | None) -> list[str] | None:
    if extensions is None:
        return None
    given = [extensions] if isinstance(extensions, str) else extensions
    return [extension.removeprefix(".").lower() for extension in given]


def _open_folder(root: str, remote: Remote, *options: Any) -> tuple[_native.Data, list[str]]:
    return _native.open_folder(root, remote.native, *options)


def _open_files(files: Expanded, *options: Any) -> tuple[_native.Data, list[str]]:
    return _native.open_files(files.native, *options)
