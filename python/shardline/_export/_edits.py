"""Runs the user's `map` and `apply` for `transform`, and makes storable values of their results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from shardline import _native
from shardline._export import _encoders
from shardline._loader._functions import call, call_apply
from shardline._loader._results import Joiner, split
from shardline._options import name_bytes

Entries = list[tuple[bytes, Any]]


def mapped(function: Callable[[dict[str, Any]], Any], key: str, stored: Any) -> Entries | None:
    """`stored` is a dict, or the bytes of an Example."""
    is_record = not isinstance(stored, dict)
    sample = _native.parse_example(stored) if is_record else stored
    own_key = sample.pop("__key__", None) if is_record else None
    if own_key is not None and len(own_key) == 1:
        first = own_key[0]
        key = first.decode(errors="surrogateescape") if isinstance(first, bytes) else str(first)
    sample = {"__key__": key} | {name: _scalar(value) for name, value in sample.items()}
    if (result := call("map=", key, function, sample)) is None:
        return None
    if not isinstance(result, Mapping):
        kind = type(result).__name__
        raise TypeError(f"map= must return a dict, or None, but gave a {kind} for sample {key!r}")
    if not isinstance(new_key := result.get("__key__", key), str | bytes):
        raise TypeError(f"map= must give a string as __key__, not {new_key!r}")
    entries = [(b"__key__", own_key if new_key == key else new_key)]
    for name, value in result.items():
        if not isinstance(name, str):
            raise TypeError(f"the names in a sample are strings, not {name!r}")
        if name not in ("__key__", "__url__"):
            entries += call("map=", key, list, _entries(name, value))
    return entries


def applied(name: str, function: Callable[..., Any], value: Any, key: str, seed: int) -> Entries:
    result = call_apply(name, function, value, key, seed)
    result = dict(result) if isinstance(result, Mapping) else result
    return list(call(f"apply= of {name!r}", key, list, _entries(name, result)))


def fitted(joiner: Joiner, function: Callable[..., Any], value: Any, rng: Any) -> Any:
    """Padded and cut to the field's shape, as in a batch of one."""
    result = function(value, rng)
    return None if result is None else split(joiner.join([result]))[0]


def as_json(function: Callable[..., Any], value: Any, rng: Any) -> Any:
    """A string would otherwise be stored as the text of the document."""
    result = function(value, rng)
    return _encoders.json_bytes(result) if isinstance(result, str) else result


def as_wav(function: Callable[..., Any], rate: int, clip: Any, rng: Any) -> bytes | None:
    if (result := function(clip, rng)) is None:
        return None
    samples = np.atleast_2d(result)
    if samples.ndim > 2 or samples.dtype.kind != "f":
        raise TypeError(
            f"a wav takes floats of (channels, samples), not {samples.dtype} {samples.shape}"
        )
    return _native.encode_wav(samples.astype(np.float32), rate)


def _scalar(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def _entries(name: str, value: Any, stars: str = "") -> Iterator[tuple[bytes, Any]]:
    """A dict gives a value for each entry, as a table's struct does. `stars` has its lists."""
    suffix = name.lower().rpartition(".")[2]
    is_list = isinstance(value, list | tuple)
    if value is None or isinstance(value, bytes | bytearray | memoryview):
        yield name_bytes(name), value
    elif is_list and len(value) == 1 and isinstance(value[0], bytes):  # As an Example has it.
        yield name_bytes(name), value[0]
    elif suffix in _encoders.DOCUMENTS or hasattr(value, "getpalette"):
        is_named = suffix in _encoders.DOCUMENTS or suffix in _encoders.PILLOW_FORMATS
        is_photo = suffix in ("jpg", "jpeg") and getattr(value, "mode", None) == "RGB"
        own = value if is_photo else _encoders.tar_value(name if is_named else "png", value)
        yield name_bytes(name), own
    elif isinstance(value, Mapping):
        is_file = value.keys() == {"bytes", "path"}
        for part, inner in value.items():
            if is_file and part == "bytes":
                yield from _entries(name, _upright(inner))
            else:
                yield from _entries(f"{name}{stars}.{part}", inner)
    elif is_list and value and all(isinstance(item, Mapping) for item in value):
        parts = dict.fromkeys(part for item in value for part in item)
        yield from _entries(
            name, {part: [item.get(part) for item in value] for part in parts}, ".*"
        )
    elif suffix in _encoders.PILLOW_FORMATS and suffix not in ("jpg", "jpeg", "png"):
        yield name_bytes(name), _encoders.tar_value(name, value)
    else:
        is_grey = suffix in ("jpg", "jpeg") and getattr(value, "ndim", 0) == 2
        yield name_bytes(name), value[..., None] if is_grey else value


def _upright(images: Any) -> Any:
    if isinstance(images, list):
        return [_upright(image) for image in images]
    return _native.marked_upright(images) if isinstance(images, bytes) else images
