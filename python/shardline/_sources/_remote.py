"""The options for remote sources, and the caller's own way to credentials."""

import datetime
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from shardline import _native
from shardline._options import encode

StorageOptions = Mapping[str, Any] | None
CacheDir = str | os.PathLike[str] | None

TIMEOUT = 30.0
RETRIES = 10

# The names that boto3 and AWS's token service use.
_SYNONYMS = {
    "access_key": "access_key_id",
    "accesskeyid": "access_key_id",
    "aws_access_key_id": "access_key_id",
    "aws_secret_access_key": "secret_access_key",
    "secret_key": "secret_access_key",
    "secretaccesskey": "secret_access_key",
    "aws_session_token": "token",
    "session_token": "token",
    "sessiontoken": "token",
    "expiration": "expires_at",
}
_NAMES = {*_SYNONYMS.values(), "sas_token", "account_key", "headers"}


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
        self.native = _native.Remote(self._options, self._callbacks)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._options, self._callbacks

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._options, self._callbacks = state
        self.native = _native.Remote(*state)

    def admit(self, sources: Iterable[object]) -> None:
        """Refuse, before any request, options that would take one store's secrets to another."""
        urls = (one for one in sources if isinstance(one, str) and "://" in one)
        self.native.admit([url.encode(errors="replace").decode() for url in urls])

    def _without_callbacks(self, options: Mapping[str, Any], scheme: str) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for name, value in options.items():
            if name == "credentials" and value is not None:
                if not (callable(value) or hasattr(value, "get_credentials")):
                    raise TypeError("credentials must be a function or a boto3 session")
                self._callbacks[scheme] = functools.partial(_ask, value)
            elif isinstance(value, Mapping) and not scheme and name != "headers":
                plain[name] = self._without_callbacks(value, name)
            else:
                plain[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return plain


def _ask(source: Any) -> str:
    """Fresh credentials, as JSON under the names of `storage_options`."""
    given = source.get_credentials() if hasattr(source, "get_credentials") else source()
    if hasattr(given, "get_frozen_credentials"):
        given = given.get_frozen_credentials()
    if hasattr(given, "_asdict"):
        given = given._asdict()
    if isinstance(given, str):
        given = {"token": given}
    if not isinstance(given, Mapping):
        raise TypeError(f"credentials gave a {type(given).__name__}, not a token or a dict")
    renamed = {_SYNONYMS.get(name.lower(), name): value for name, value in given.items()}
    known = {name: value for name, value in renamed.items() if name in _NAMES}
    if isinstance(known.get("expires_at"), datetime.datetime):
        known["expires_at"] = known["expires_at"].timestamp()
    if not known.keys() - {"expires_at"}:
        raise ValueError(f"credentials gave a dict with none of {sorted(_NAMES)}")
    return encode(known)
