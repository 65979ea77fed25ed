"""webdataset's stages from URLs to samples, on shardline's tar reader."""

import importlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from shardline.webdataset import _upstream
from shardline.webdataset._files import Choice, Dict, Files, files_of
from shardline.webdataset._upstream import Handler, reraise

_theirs = _upstream.module("tariterators")
# In the package, the function of that name hides the module.
gopen = importlib.import_module("shardline.webdataset.gopen")


def _default(function: Any, name: str) -> Any:
    return getattr(inspect.signature(function).parameters.get(name), "default", None)


_META = _default(_theirs.tar_file_iterator, "skip_meta")
# webdataset 1.0 marks each shard's end, and 0.2.86 does not.
_AFTER_SHARD = _default(_theirs.tar_file_expander, "eof_value")

Select = Callable[[str], bool] | None
Rename = Callable[[str], str] | None


def url_opener(data: Iterable[Dict], handler: Handler = reraise, **kw: Any) -> Iterator[Dict]:
    """Adds its open `stream` to each dict that has a `url`."""
    for shard in data:
        url = shard["url"]
        try:
            shard["stream"] = gopen.gopen(url, **kw)
        except Exception as error:
            error.args += (url,)
            if not handler(error):
                return
        else:
            yield shard


def tar_file_iterator(
    fileobj: Any,
    skip_meta: str | None = _META,
    handler: Handler = reraise,
    select_files: Select = None,
    rename_files: Rename = None,
) -> Iterator[Dict]:
    """One tar's files, as dicts of `fname` and `data`."""
    if skip_meta != _META:
        arguments = fileobj, skip_meta, handler, select_files, rename_files
        return cast(Iterator[Dict], _theirs.tar_file_iterator(*arguments))
    name = getattr(fileobj, "name", None)
    url = name if isinstance(name, str) else "<file object>"
    return files_of(fileobj, url, Choice(select_files, rename_files, handler))


def tar_file_expander(
    data: Iterable[Dict],
    handler: Handler = reraise,
    select_files: Select = None,
    rename_files: Rename = None,
    eof_value: Any = _AFTER_SHARD,
) -> Iterator[Dict]:
    """The files of opened shards, as dicts of `fname`, `data` and `__url__`."""
    return Files(data, Choice(select_files, rename_files, handler), eof_value)


def group_by_keys(
    data: Iterable[Dict],
    keys: Callable[[str], Any] = _theirs.base_plus_ext,
    lcase: bool = True,
    suffixes: Any = None,
    handler: Handler = reraise,
) -> Iterator[Dict]:
    """Neighbouring files of one key, as a sample."""
    is_usual = keys is _theirs.base_plus_ext and lcase and suffixes is None
    if is_usual and isinstance(data, Files) and data.can_group():
        return data.samples(handler)
    return cast(Iterator[Dict], _theirs.group_by_keys(data, keys, lcase, suffixes, handler))


def tarfile_samples(
    src: Iterable[Dict],
    handler: Handler = reraise,
    select_files: Select = None,
    rename_files: Rename = None,
) -> Iterator[Dict]:
    """The samples of the shards that these dicts name by `url`."""
    files = tar_file_expander(url_opener(src, handler), handler, select_files, rename_files)
    return group_by_keys(files, handler=handler)


tarfile_to_samples = _upstream.module("filters").pipelinefilter(tarfile_samples)

__getattr__, __dir__ = _upstream.inherit(globals())
