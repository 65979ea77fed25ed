"""The exceptions and warnings."""

import errno as codes
import sys
import warnings
from typing import Any, Literal, TypedDict


class Error(Exception):
    """The base of shardline's own exceptions."""

    __module__ = "shardline"


class _Placed(Exception):
    def __init__(
        self,
        message: str,
        url: str | None = None,
        offset: int | None = None,
        key: str | None = None,
    ) -> None:
        super().__init__(message)
        self.url, self.offset, self.key = url, offset, key


class DataError(_Placed, Error):
    """Corrupt data. `on_error` can skip it.

    `url`, `offset` and `key` say where it is, and are None where that does not apply. In a
    compressed shard the offset counts decompressed bytes.
    """

    __module__ = "shardline"


class _TransferError(Error, OSError):
    def __init__(self, message: str, url: str | None = None, errno: int | None = None) -> None:
        super().__init__(message)
        self.url = url
        self.errno = errno

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.url, self.errno)


class ReadError(_TransferError):
    """An outage, a server's refusal or a failed `pipe:` command. No `on_error` skips it."""

    __module__ = "shardline"


class WriteError(_TransferError):
    """A shard that could not be written. What had its name before is untouched."""

    __module__ = "shardline"


class NotFoundError(ReadError, FileNotFoundError):
    """A URL that names nothing."""


class DeniedError(ReadError, PermissionError):
    """A file or URL that may not be read."""


class ExistsError(WriteError, FileExistsError):
    """A shard that was not to be replaced."""


class ClosedPipeError(WriteError, BrokenPipeError):
    """A stream whose reader has gone."""


class ProtectedError(WriteError, PermissionError):
    """A file or URL that may not be written."""


_READ_ERRORS = {codes.ENOENT: NotFoundError, codes.EACCES: DeniedError}
_WRITE_ERRORS = {
    codes.EEXIST: ExistsError,
    codes.EPIPE: ClosedPipeError,
    codes.EACCES: ProtectedError,
}


def read_error(message: str, url: str, errno: int | None) -> ReadError:
    return _READ_ERRORS.get(errno or 0, ReadError)(message, url, errno)


def write_error(message: str, url: str, errno: int | None) -> WriteError:
    return _WRITE_ERRORS.get(errno or 0, WriteError)(message, url, errno)


class DataWarning(_Placed, UserWarning):
    """Corrupt data that was skipped, as `on_error` allows, or that indexing came upon.

    `url`, `offset` and `key` say where it is, as those of a `DataError` do.
    """

    __module__ = "shardline"


class Fault(TypedDict):
    """A bad sample or shard, as plain data."""

    url: str | None
    offset: int | None
    key: str | None
    message: str


def as_fault(error: DataError | DataWarning) -> Fault:
    return Fault(url=error.url, offset=error.offset, key=error.key, message=str(error))


def log(level: Literal["debug", "info"], message: str) -> None:
    # It is slow to import, and until someone has, nobody listens at these levels.
    if logging := sys.modules.get("logging"):
        getattr(logging.getLogger("shardline"), level)(message)


def warn_of_corruption(error: DataError, prefix: str = "") -> None:
    _warn(DataWarning(f"{prefix}{error}", error.url, error.offset, error.key))


def warn_of_usage(message: str) -> None:
    _warn(UserWarning(message))


def _warn(warning: Warning) -> None:
    """Blames the first frame outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__package__")).split(".")[0] == "shardline":
        frame = frame.f_back
    # Without a registry, which would keep every loss's text for good.
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(warning, type(warning), frame.f_code.co_filename, frame.f_lineno, module)
