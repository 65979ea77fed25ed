"""The files of opened shards, one by one or as samples."""

import contextlib
import functools
import io
import os
import pathlib
import stat
import tarfile
from collections.abc import Callable, Generator, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from shardline import _native
from shardline._errors import DataError, warn_of_corruption
from shardline._sources._remote import RETRIES, TIMEOUT, Remote
from shardline.webdataset._upstream import Handler, module
from shardline.webdataset.gopen import _Download

_key_and_field = module("tariterators").base_plus_ext

Dict = dict[str, Any]
Run = list[tuple[str, bytes | None]]


class TarError(DataError, tarfile.ReadError):
    """A corrupt shard, as handlers that were written for webdataset expect it."""


class Choice(NamedTuple):
    """Which files are wanted, and under which names."""

    select: Callable[[str], bool] | None
    rename: Callable[[str], str] | None
    handler: Handler


def files_of(stream: Any, url: Any, choice: Choice) -> Iterator[Dict]:
    # The keys of half samples, after renaming, of which some file was wanted.
    halves: set[str | None] = set()
    with _runs(stream, url, by_name=True) as runs:
        for _, run, half in runs:
            files = []
            for name, data in run:
                if data is None:
                    _warn_of_link(url, name)
                    continue
                try:
                    fname = choice.rename(name) if choice.rename else name
                    if choice.select is None or choice.select(fname):
                        files.append({"fname": fname, "data": data})
                except Exception as error:
                    if not choice.handler(error):
                        yield from files
                        return
            if half and files:
                # Other names, or fewer files, may make whole samples.
                keys = {_key_and_field(file["fname"])[0] for file in files}
                is_half = keys & halves or not (choice.rename or choice.select)
                halves |= keys
                if is_half and not choice.handler(_for_handlers(half)):
                    return
                files = [] if is_half else files
            yield from files


class Files:
    """An iterator over the files of shards. Until it has begun, it can give samples instead."""

    def __init__(self, shards: Iterable[Dict], choice: Choice, after_shard: Any) -> None:
        self._shards, self._choice, self._after_shard = shards, choice, after_shard
        self._files: Generator[Dict, None, None] | None = None

    def __iter__(self) -> Generator[Dict, None, None]:
        self._files = self._files or self._each_file()
        return self._files

    def __next__(self) -> Dict:
        return next(iter(self))

    def close(self) -> None:
        self.__iter__().close()

    def can_group(self) -> bool:
        is_plain = self._choice.select is None and self._choice.rename is None
        return is_plain and self._files is None and not self._after_shard

    def samples(self, handler: Handler) -> Iterator[Dict]:
        """What webdataset's `group_by_keys` would make of the files."""
        # A member of this name is how a shard's writer withdraws a sample.
        return (sample for sample in self._grouped(handler) if not sample.get("__bad__"))

    def _grouped(self, handler: Handler) -> Iterator[Dict]:
        sample: Dict = {}
        for shard, key, run in self._each_run():
            if key is None:
                if sample:
                    yield sample
                    sample = {}
                continue
            if key != sample.get("__key__") and run[0][1] is not None:
                if sample:
                    yield sample
                url, path = shard["url"], shard.get("local_path")
                sample = {"__key__": key, "__url__": url}
                if path is not None:
                    sample[run[0][0]], sample["__local_path__"] = None, path
                sample.update(run)
                has_no_repeats = len(sample) - len(run) == 2 + (path is not None)
                if has_no_repeats and None not in sample.values():
                    continue
                sample = {}
            for field, data in run:
                if data is None:
                    _warn_of_link(shard["url"], f"{key}.{field}")
                    continue
                if key != sample.get("__key__"):
                    yield from filter(None, [sample])
                    sample = {"__key__": key, "__url__": shard["url"]}
                if field not in sample:
                    sample[field] = data
                    if shard.get("local_path") is not None:
                        sample["__local_path__"] = shard["local_path"]
                elif not handler(_duplicate(shard["url"], key, field)):
                    yield sample
                    return
        if sample:
            yield sample

    def _each_run(self) -> Iterator[tuple[Dict, str | None, Run]]:
        """One without a key follows where no sample can go on."""
        for shard in self._shards:
            for key, run, error in _runs_or_errors(shard):
                if key is not None or error:
                    yield shard, None if error else key, run
                if error and not self._choice.handler(_for_handlers(error)):
                    return
            if self._after_shard is not None:
                yield shard, None, []

    def _each_file(self) -> Generator[Dict, None, None]:
        for shard in self._shards:
            origin = {"__url__": shard["url"]}
            if shard.get("local_path") is not None:
                origin["__local_path__"] = shard["local_path"]
            try:
                for file in files_of(shard["stream"], shard["url"], self._choice):
                    yield file | origin
            except Exception as error:
                if not self._choice.handler(error):
                    return
            else:
                if self._after_shard is not None:
                    yield self._after_shard


@contextlib.contextmanager
def _runs(stream: Any, url: Any, *, by_name: bool) -> Iterator[_native.RunReader]:
    try:
        with _native.RunReader(_sources(stream, url), by_name) as runs:
            yield runs
    except DataError as error:
        raise _for_handlers(error) from None


def _runs_or_errors(shard: Dict) -> Iterator[tuple[str | None, Run, Exception | None]]:
    try:
        with _runs(shard["stream"], shard["url"], by_name=False) as runs:
            yield from runs
    except Exception as error:
        yield None, [], error


def _for_handlers(error: Exception) -> Exception:
    if type(error) is not DataError:
        return error
    return TarError(str(error), error.url, error.offset, error.key)


def _sources(stream: Any, url: Any) -> _native.Sources:
    """The stream's file or URL where that is the same thing, so that no byte passes Python."""
    if isinstance(stream, _Download) and stream.body.stream is None:
        return stream.sources
    if _is_unread_file(stream):
        source: Any = pathlib.Path(stream.name)
    else:
        source = SimpleNamespace(read=stream.read, name=str(url))
    return _native.Sources([source], _no_remote(), False)


@functools.cache
def _no_remote() -> _native.Remote:
    return Remote(None, TIMEOUT, RETRIES).native


def _is_unread_file(stream: Any) -> bool:
    if type(stream) is not io.BufferedReader:
        return False
    try:
        opened = os.fstat(stream.fileno())
        is_named = isinstance(stream.name, str) and os.path.samestat(opened, os.stat(stream.name))
        return is_named and stat.S_ISREG(opened.st_mode) and stream.tell() == 0
    except (OSError, AttributeError):
        return False


def _shown(url: Any) -> str:
    return _native.printable(_native.Sources.shown(str(url)))


def _warn_of_link(url: Any, name: str) -> None:
    cause = f"{name!r} is a link, which webdataset leaves out; sl.read_tar follows it"
    warn_of_corruption(DataError(f"{_shown(url)}: {cause}", _shown(url)))


def _duplicate(url: Any, key: str, field: str) -> ValueError:
    return ValueError(f"{_shown(url)}: {f'{key}.{field}'!r} is a duplicate file name in tar file")
