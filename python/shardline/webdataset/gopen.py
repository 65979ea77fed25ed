"""webdataset's `gopen`, without child processes for the URLs that shardline reads."""

import io
import os
from typing import Any
from urllib.parse import urlparse

from shardline import _native
from shardline._sources._remote import RETRIES, TIMEOUT, Remote
from shardline.webdataset import _upstream

_theirs = _upstream.module("gopen")
_SCHEMES = ("http", "https", "s3", "gs", "az", "hf", "ais")


def gopen(url: str, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> Any:
    """Open a file or URL. A scheme that the user has set in `gopen_schemes` is left to that."""
    if mode == "rb" and not kw and (stream := _open(url)):
        return stream
    return _theirs.gopen(url, mode, bufsize, **kw)


class _Download(io.BufferedReader):
    """`sources` lets a tar reader fetch the URL itself, if nothing has been read."""

    def __init__(self, url: str) -> None:
        remote = Remote(None, TIMEOUT, RETRIES)
        remote.admit([url])
        shown = _native.Sources.shown(url)
        self.sources = _native.Sources.from_files([(url, shown)], remote.native)
        self.body = _Body(self.sources, shown)
        super().__init__(self.body)


class _Body(io.RawIOBase):
    def __init__(self, sources: _native.Sources, name: str) -> None:
        self._sources, self.name = sources, name
        self.stream: _native.ByteStream | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.stream = self.stream or _native.ByteStream(self._sources)
        data = self.stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self.stream = None
        super().close()


def _open(url: str) -> io.BufferedReader | None:
    """None leaves it to webdataset."""
    if not isinstance(url, str):
        return None
    if url.startswith("pipe:") and os.path.lexists(url):  # A file's name is never run.
        return open(url, "rb")
    if "://" not in url:
        return None
    url = _theirs.rewrite_url(url)
    scheme = urlparse(url).scheme
    opener = _theirs.gopen_schemes.get(scheme, _theirs.gopen_schemes["__default__"])
    # USE_AIS_FOR sends other schemes through AIStore.
    is_redirected = opener is _theirs.gopen_ais and scheme != "ais"
    is_theirs = getattr(opener, "__module__", None) == _theirs.__name__
    return _Download(url) if scheme in _SCHEMES and is_theirs and not is_redirected else None


__getattr__, __dir__ = _upstream.inherit(globals())
