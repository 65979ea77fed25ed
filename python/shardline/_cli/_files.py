"""Writing the small local files that are not shards."""

import os
from pathlib import Path


def refuse_to_replace(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists")


def save(path: Path, data: bytes) -> None:
    """The file appears only when it is whole."""
    if path.exists() and not path.is_file():  # A device or a pipe must not be renamed over.
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".shardline-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
