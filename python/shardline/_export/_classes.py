"""The file of class names that lies beside shards."""

import contextlib
import json
import os
import posixpath
from collections.abc import Callable, Iterable

from shardline import _native
from shardline._sources._remote import Remote

CLASSES = "classes.json"


def folder_of(destination: object) -> str | None:
    """None for a stream, or a URL that is signed for one name."""
    name = os.fspath(destination) if isinstance(destination, str | os.PathLike) else "-"
    if name == "-" or name.startswith(("pipe:", "/dev/")) or "?" in name:
        return None
    name = os.path.expanduser(name.removeprefix("file://"))
    return name if os.path.isdir(name) else os.path.dirname(name) or os.curdir


def beside(destination: object) -> str | None:
    return (folder := folder_of(destination)) and posixpath.join(folder, CLASSES)


def of_shards(urls: Iterable[str], remote: Remote) -> list[str]:
    """The names beside them, if all their folders number the classes alike."""
    found = []
    for name in {beside(own) for own in {posixpath.dirname(url): url for url in urls}.values()}:
        try:
            found.append(NamesFile(name, remote).names)
        except (OSError, ValueError):  # The file may be closed to us, or another program's.
            return []
    most = max(found, key=len, default=[])
    return most if all(own and own == most[: len(own)] for own in found) else []


def shards_beside(destination: object, remote: Remote) -> list[str]:
    """The names of those in its folder."""
    folder = folder_of(destination)
    if not folder or not ("://" in folder or os.path.isdir(folder)):
        return []
    return _native.shard_names(posixpath.join(folder, ""), remote.native)


class NamesFile:
    """`known` is what it holds, if it exists, and `names` what `save` would put there."""

    def __init__(self, name: str | None, remote: Remote) -> None:
        self._name, self._remote = name, remote
        self.shown = name and _native.Sources.shown(name)
        saved = _native.read_file(name, remote.native) if name else None
        self.known = None if saved is None else self._parse(saved)
        self.names = self.known or []

    def _parse(self, saved: bytes) -> list[str]:
        with contextlib.suppress(ValueError):
            names = json.loads(saved)
            if isinstance(names, list) and all(isinstance(name, str) for name in names):
                return names
        raise ValueError(
            f"{self.shown} is not a list of class names, so its numbers cannot be kept; delete it, "
            "or write to another folder"
        )

    def agree_with(self, classes: list[str], may_replace: Callable[[], bool]) -> None:
        """For labels that are numbered already."""
        if all(a == b for a, b in zip(classes, self.names, strict=False)):
            self.names = max(self.names, classes, key=len)
        elif may_replace():
            self.names = classes
        else:
            raise FileExistsError(
                f"{self.shown} exists, and numbers the classes differently; write to another "
                "folder, or replace all the shards in this one with "
                + _native.term("overwrite=True", "--force")
            )

    def save(self) -> None:
        if self._name and self.names != (self.known or []):
            text = f"{json.dumps(self.names, indent=0)}\n"
            _native.write_file(self._name, text.encode(), self._remote.native)
