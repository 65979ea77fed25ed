"""Files as samples."""

import functools
import operator
import os
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet

from shardline import _native
from shardline._sources._dataset import Dataset
from shardline._sources._names import Expanded
from shardline._sources._remote import RETRIES, TIMEOUT, Remote
from shardline._sources._subsets import Reopened
from shardline._suggest import suggests_keywords

Path = str | os.PathLike[str]


class Folder(Dataset):
    """A `Dataset` in which each local file is a sample, and each subfolder a class.

    A sample has the file's bytes as `data`, and also under its suffix in lower case, with `jpg`
    for `jpeg` too. `cls` is its class's number, and `class` the name. Classes and samples are in
    the order of torchvision's ImageFolder. Hidden files and folders are ignored; in a list, only
    files that are hidden or lie directly in a hidden folder.

    Args:
        sources: A folder, or a glob or list of files, whose classes are the folders that hold them.
        split: The subfolder to read of a `train/`, `val/`, `test/` layout. The classes are the
            training split's, followed by any that only the other splits have.
        classes: The classes' names, by number. By default they are in sorted order, and a `val/` or
            `test/` folder has the numbers of the `train/` beside it.
        extensions: Those of a folder's samples. By default images, or `txt` if most files are that.
        labels: For each of a list of files, its `cls`.
    """

    _opened: Reopened

    @suggests_keywords
    def __init__(
        self,
        sources: Path | Iterable[Path],
        *,
        split: str | None = None,
        classes: Iterable[str] | None = None,
        extensions: str | Iterable[str] | None = None,
        labels: Iterable[int] | None = None,
    ) -> None:
        names = _names(classes)
        if isinstance(sources, str | os.PathLike) and os.path.isdir(os.path.expanduser(sources)):
            if labels is not None:
                raise ValueError("labels= is for a list of files; a folder's are its subfolders")
            root = os.path.abspath(os.path.expanduser(sources))
            self._opened = Reopened(
                functools.partial(_native.open_folder, root, split, names, _suffixes(extensions))
            )
        elif extensions is not None or split is not None:
            shown = _native.Sources.shown(sources) if isinstance(sources, str) else "the source"
            name = "extensions" if split is None else "split"
            raise ValueError(f"{name}= is for a folder, and {shown} is none")
        else:
            files = Expanded(sources, Remote(None, TIMEOUT, RETRIES))
            if not files.are_files:
                raise ValueError("a Folder takes local files, not pipes or file objects")
            numbers = None if labels is None else [operator.index(label) for label in labels]
            self._opened = Reopened(functools.partial(_open_files, files, numbers, names))

    @property
    def classes(self) -> list[str]:
        """The classes' names, by number."""
        return list(self._opened.names)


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


def _open_files(
    files: Expanded, labels: list[int] | None, classes: list[str] | None, is_again: bool
) -> tuple[_native.Data, list[str]]:
    return _native.open_files(files.native, labels, classes)
