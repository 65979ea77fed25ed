"""webdataset's filters, with a `decode` that uses our image handler."""

from collections.abc import Iterable
from typing import Any

from shardline.webdataset import _upstream
from shardline.webdataset.autodecode import _with_our_images

_theirs = _upstream.module("filters")


def _decode(data: Iterable[Any], *args: Any, **kw: Any) -> Any:
    return _theirs._decode(data, *_with_our_images(args), **kw)


decode = _theirs.pipelinefilter(_decode)

__getattr__, __dir__ = _upstream.inherit(globals())
