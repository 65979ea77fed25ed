"""The options for remote sources."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np

from shardline import _native
from shardline._options import encode
from shardline._sources._credentials import callback_for, from_sdk, options_of

StorageOptions = Mapping[str, Any] | None
CacheDir = str | os.PathLike[str] | None

TIMEOUT = 30.0
RETRIES = 10


class RemoteOptions(TypedDict, total=False):
    """The keywords that make a `Remote`."""

    storage_options: StorageOptions
    timeout: float
    retries: int
    cache_dir: CacheDir
    cache_size: int | None


class Remote:
    """Checked options that can be pickled. Its repr shows none of them."""

    def __init__(
        self,
        storage_options: StorageOptions,
        timeout: float,
        retries: int,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, not {type(storage_options).__name__}")
        self._callbacks: dict[str, Callable[[], str]] = {}
        options = {
            "storage_options": self._without_callbacks(storage_options or {}, ""),
            "timeout": timeout,
            "retries": retries,
            "cache_dir": cache_dir and os.path.abspath(os.path.expanduser(cache_dir)),
            "cache_size": cache_size,
        }
        self._options = encode(options)
        self.native = _native.Remote(self._options, self._callbacks, from_sdk)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._options, self._callbacks

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._options, self._callbacks = state
        self.native = _native.Remote(self._options, self._callbacks, from_sdk)

    def admit(self, sources: Iterable[object]) -> None:
        """Refuse, before any request, options that would take one store's secrets to another."""
        urls = (one for one in sources if isinstance(one, str) and "://" in one)
        self.native.admit([url.encode(errors="replace").decode() for url in urls])

    def _without_callbacks(self, options: Mapping[str, Any], scheme: str) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for name, value in options.items():
            if name == "credentials" and value is not None:
                self._callbacks[scheme] = callback_for(value)
                plain = options_of(value) | plain
            elif name == "headers":
                plain[name] = value
            elif isinstance(value, Mapping):
                plain[name] = self._without_callbacks(value, scheme or name)
            elif isinstance(value, os.PathLike):
                plain[name] = os.fspath(value)
            else:
                # No option takes a list, so the core answers any other object by its option's name.
                is_plain = isinstance(value, str | int | float | np.generic | None)
                plain[name] = value if is_plain else []
        return plain
