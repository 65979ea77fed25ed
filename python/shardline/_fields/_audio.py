"""The field of audio clips."""

from typing import Any, Literal

import numpy as np

from shardline import _native
from shardline._fields._field import (
    REQUIRED,
    Apply,
    Fallback,
    Field,
    Uneven,
    array_default,
    pad_text,
)
from shardline._options import encode
from shardline._suggest import suggests_keywords


class Audio(Field):
    """WAV, FLAC, MP3 or Ogg Vorbis clips, as float32 `(batch, channels, samples)`.

    Args:
        rate: The sample rate to resample to. Without it, all clips must have the same one.
        channels: One is the mean of a clip's channels. A mono clip fills any number.
        seconds: Longer clips are cropped to this, and shorter ones padded at their end. By default
            clips are padded to the longest of their batch. `Shape` gives their lengths.
        crop: Where the crop begins: anywhere, or at the start.
        pad: The value to pad with.
        default: Without `seconds` and `rate`, an array of `(channels, samples)`, or a number for
            an empty clip.
    """

    rate: int | None
    channels: int
    seconds: float | None
    crop: Literal["random", "start"]
    pad: float

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        rate: int | None = None,
        channels: int = 1,
        seconds: float | None = None,
        crop: Literal["random", "start"] = "random",
        pad: float = 0,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            rate=rate,
            channels=channels,
            seconds=seconds,
            crop=crop,
            pad=pad,
            default=default,
            apply=apply,
        )

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"pad": pad_text(self.pad)}

    def _uneven(self) -> Uneven:
        return Uneven(self.pad)

    def _joining(self, field: _native.Field) -> str | None:
        return None if field.layout() else pad_text(self.pad)

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED or field.layout():
            return super()._fallback(field)
        is_number = isinstance(self.default, int | float)
        return array_default(
            np.empty((self.channels, 0)) if is_number else self.default, "float32", 2
        )

    def _as_wav(self) -> _native.Field:
        return _native.Field("Audio", encode(self._options() | {"as_wav": True}), None, None)
