"""A loader's conditions, as the Rust core takes them."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from shardline._fields._field import Field, Output
from shardline._fields._image import ImageSize
from shardline._fields._numbers import Float, Int
from shardline._fields._strings import Key, Text
from shardline._options import as_list, encode

Operator = Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in"]
Condition = tuple[Field, Operator, Any]


def checked(where: Sequence[Condition] | None) -> list[Condition]:
    """The conditions, each with a list of operands."""
    example = 'as in [(sl.Int("json", path="width"), ">=", 512)]'
    conditions = [] if where is None else where
    if not isinstance(conditions, list | tuple) or not all(
        isinstance(one, list | tuple) and len(one) == 3 for one in conditions
    ):
        raise TypeError(f"where is a list of (field, operator, value), {example}")
    return [(_compared(field), op, _operands(op, value)) for field, op, value in conditions]


def for_core(conditions: list[Condition]) -> list[tuple[Output, str]]:
    return [
        (condition[0]._output("where", {}), _comparison(*condition)) for condition in conditions
    ]


def _comparison(field: Field, operator: Operator, operands: list[Any]) -> str:
    is_bytes = isinstance(field.default, bytes) and not isinstance(field, ImageSize)
    default = field.default.decode() if is_bytes else field.default
    return encode(
        {
            "where": operator,
            "operands": [int(x) if isinstance(x, bool | np.bool_) else x for x in operands],
            "default": default if isinstance(default, str) else None,
            "path": [str(field.side), str(field.exif_transpose)]
            if isinstance(field, ImageSize)
            else field._options().get("path"),
        }
    )


def _compared(field: Field) -> Field:
    if not isinstance(field, Int | Float | Text | Key | ImageSize):
        raise TypeError(f"where= compares an Int, Float, Text, Key or ImageSize, not {field!r}")
    is_list = isinstance(field, Text) and as_list(field.shape)
    if (
        field.apply
        or is_list
        or field.steps
        or field.like
        or isinstance(field.name, list)
        or field._joining(field._build())
    ):
        raise ValueError(f"where= compares one stored value of each sample, not {field!r}")
    return field


def _operands(operator: Operator, value: Any) -> list[Any]:
    if operator not in ("in", "not in"):
        return [value]
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise TypeError(f'"{operator}" takes a list or set of values, not {value!r}')
    return list(value)
