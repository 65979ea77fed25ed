"""Hands options to the Rust core, which checks them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from shardline._suggest import hint


def encode(options: Mapping[str, Any]) -> str:
    return json.dumps({name: _plain(name, value) for name, value in options.items()})


def _plain(name: str, value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays, and tensors
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(key, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{name} cannot be a {type(value).__name__}")


def as_list(value: Any) -> Any:
    """A lone number as a list of one; anything else as it is."""
    return [value] if isinstance(value, int | float | np.number) else value


def repeated(name: str, value: Any, count: int) -> Any:
    """A lone number, or a sequence whose length divides `count`, as a list of `count`."""
    values = as_list(_plain(name, value))
    if not isinstance(values, list):
        return values
    if not values or count % len(values):
        raise ValueError(f"{name} must be one number or {count}, not {value!r}")
    return values * (count // len(values))


def seed_of(seed: int) -> int:
    """Any integer as the 64 bits that the core takes."""
    if not isinstance(seed, int | np.integer):
        raise TypeError(f"seed must be an integer, not {type(seed).__name__}")
    return int(seed) % 2**64


def name_bytes(name: str) -> bytes:
    try:
        return name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # Half a surrogate pair, as JSON can hold.
        return name.encode("utf-8", "surrogatepass")


def field_names(fields: Iterable[str] | None) -> list[bytes] | None:
    if fields is None:
        return None
    given = [fields] if isinstance(fields, str) else list(fields)
    if not all(isinstance(field, str) for field in given):
        raise TypeError("fields must be strings, as in ['jpg', 'cls']")
    return [name_bytes(name) for field in given for name in field.split(";")]


def check_choice(name: str, given: object, choices: tuple[str, str]) -> None:
    if given not in choices:
        advice = hint(str(given), list(choices))
        raise ValueError(f'{name} must be "{choices[0]}" or "{choices[1]}", not {given!r}{advice}')
