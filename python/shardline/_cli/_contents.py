"""`verify --decode`: whether each value of a sample is what its name or its start says."""

import json
from collections import Counter
from typing import Any

import shardline as sl
from shardline import _native
from shardline._cli._samples import AUDIO, Sample, images_in, kind_of, strings_of

_AUDIO_SUFFIXES = _native.audio_suffixes()


def check(sample: Sample) -> tuple[str | None, Counter[str], list[sl.DataError]]:
    """Its key, how many images and clips it has, and its faults."""
    try:
        key, fields = sample.contents(strict=True)
    except sl.DataError as error:
        return None, Counter(), [sample.blame(None, error)]
    decoded, faults = Counter[str](), []
    for name, value in fields.items():
        strings = strings_of(value)
        # In a list that has images, a value that is none is a corrupt one.
        has_images = any(images_in({name: value}))
        decoded["image"] += len(strings) * has_images
        decoded["clip"] += sum(kind_of(data) in AUDIO for data in strings)
        for number, data in enumerate(strings):
            try:
                sl.decode_image(data) if has_images else _parse(name, data)
            except (sl.DataError, ValueError, RecursionError) as error:
                item = f", item {number}" if len(strings) > 1 else ""
                faults.append(sample.blame(key, f"field '{name}'{item}: {error}"))
    return key, decoded, faults


def _parse(name: str, data: Any) -> None:
    parts = name.lower().replace("/", ".").split(".")
    if (content := _native.unpacked(name, data)) is not None:
        data, parts = content, parts[:-1] or parts
    suffix = parts[-1]
    if suffix in ("json", "jsn"):
        try:
            json.loads(bytes(data))
        except ValueError as error:
            raise ValueError(f"invalid JSON: {error}") from None
    elif suffix == "npy" or kind_of(data) == "npy":
        _native.check_npy(data)
    elif suffix in _AUDIO_SUFFIXES or kind_of(data) in AUDIO:
        _native.audio_info(data, True)
