"""webdataset's chained interface, with our stages in place of its own."""

import copy
from typing import Any

from shardline.webdataset import _upstream, cache, tariterators
from shardline.webdataset.autodecode import _with_our_images

_theirs = _upstream.module("compat")
_REPLACED = {"webdataset.cache": cache, "webdataset.tariterators": tariterators}


class FluidInterface(_theirs.FluidInterface):  # type: ignore[misc,name-defined]
    def decode(self, *args: Any, **kw: Any) -> Any:
        return super().decode(*_with_our_images(args), **kw)


class WebDataset(_theirs.WebDataset, FluidInterface):  # type: ignore[misc,name-defined]
    """Takes the arguments of webdataset's class of this name."""

    def __init__(self, *args: Any, **kw: Any) -> None:
        super().__init__(*args, **kw)
        self.pipeline: list[Any] = [_ours(stage) for stage in self.pipeline]


class WebLoader(_theirs.WebLoader, FluidInterface):  # type: ignore[misc,name-defined]
    """Takes the arguments of torch's DataLoader."""


class FluidWrapper(_theirs.FluidWrapper, FluidInterface):  # type: ignore[misc,name-defined]
    """Gives any pipeline the chained interface."""


def _ours(stage: Any) -> Any:
    if type(stage) is getattr(_upstream.module("cache"), "StreamingOpen", None):
        return cache.StreamingOpen(stage.verbose, stage.handler)
    if type(stage) is getattr(_upstream.module("cache"), "FileCache", None):
        stage.url_to_name = cache._cache_name
    function = getattr(stage, "f", None)
    if module := _REPLACED.get(getattr(function, "__module__", "")):
        stage = copy.copy(stage)
        stage.f = getattr(module, getattr(function, "__name__", ""))
    return stage


__getattr__, __dir__ = _upstream.inherit(globals())
