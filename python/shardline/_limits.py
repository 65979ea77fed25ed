"""Bounds on what one sample can make this process allocate or compute."""

import os
from typing import SupportsIndex

from shardline import _native
from shardline._suggest import suggests_keywords


def limits() -> dict[str, int]:
    """The present limits, by the names that `set_limits` takes."""
    return dict(_native.swap_limits({}))


@suggests_keywords
def set_limits(
    *,
    pixels: int | None = None,
    scans: int | None = None,
    name_bytes: int | None = None,
    header_bytes: int | None = None,
    record_bytes: int | None = None,
    decompressed_bytes: int | None = None,
    line_bytes: int | None = None,
    audio_seconds: int | None = None,
    sample_rate: int | None = None,
) -> dict[str, int]:
    """Change limits for the whole process, and return all as they were.

    Data past a limit is a `DataError`. Environment variables such as SHARDLINE_MAX_PIXELS give the
    starting values, and so reach spawned workers too.

    Args:
        pixels: In one image.
        scans: In one progressive JPEG.
        name_bytes: In a tar member's name.
        header_bytes: In one PAX header or GNU long name.
        record_bytes: In one record or member that has to be held in memory.
        decompressed_bytes: Likewise, within a compressed shard, or if it is compressed by itself;
            and in the decoded part of an audio clip.
        line_bytes: In one line of text, or one row of a CSV file.
        audio_seconds: In one audio clip.
        sample_rate: Of an audio clip, in Hz.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, SupportsIndex):
            raise TypeError(f"{name} must be an integer, not {value!r}")
        if not 1 <= int(value) < 2**63:
            raise ValueError(f"{name} must be from 1 to 2**63 - 1, not {value}")
    return dict(_native.swap_limits(given))


def _read_environment() -> None:
    for name in limits():
        variable = f"SHARDLINE_MAX_{name.upper()}"
        if text := os.environ.get(variable):
            try:
                set_limits(**{name: int(text)})
            except ValueError:
                raise ValueError(f"{variable} must be a positive integer, not {text!r}") from None


_read_environment()
