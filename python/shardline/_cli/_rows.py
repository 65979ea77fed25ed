"""A table's row in the shape of an Example, which is what the commands know how to show."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def flattened(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """For each name that a field could have, a list of bytes or an array of numbers."""
    found: dict[str, list[Any]] = {}
    for name, value in row.items():
        _add(name, name, value, found)
    for name, values in found.items():
        if isinstance(values[0], str | bytes):
            yield name, [_encoded(one) for one in values]
        else:
            yield name, np.array(values)


def _encoded(string: str | bytes) -> bytes:
    return string.encode(errors="surrogateescape") if isinstance(string, str) else string


def _add(name: str, prefix: str, value: Any, found: dict[str, list[Any]]) -> None:
    """`prefix` is `name` with a `*` for each list that has been entered since."""
    if isinstance(value, dict):
        is_file = value.keys() == {"bytes", "path"}
        for field, inner in value.items():
            own = name if is_file and field == "bytes" else f"{prefix}.{field}"
            _add(own, own, inner, found)
    elif isinstance(value, list):
        if value and isinstance(value[0], int | float) and None not in value:
            found.setdefault(name, []).extend(value)
        else:
            for item in value:
                _add(name, f"{prefix}.*", item, found)
    elif value is not None:
        found.setdefault(name, []).append(value)
