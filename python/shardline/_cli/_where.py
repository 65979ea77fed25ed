"""`--where`: a condition as text."""

import re
from argparse import ArgumentTypeError
from typing import Any

import shardline as sl
from shardline._fields._where import Condition

_FORM = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|=|\snot in\s|\sin\s)\s*(.+?)\s*", re.DOTALL)
_JOINED = re.compile(r"(\s(and|or)\s|[&|]).*([=<>]|\sin\s)", re.IGNORECASE | re.DOTALL)
_JSON_FIELD = re.compile(r"((?:[^:]*\.)?(?:json|jsn))\.(.+)", re.IGNORECASE)


def condition(text: str) -> Condition:
    if not (match := _FORM.fullmatch(text)):
        raise ArgumentTypeError(f"{text!r} is not a condition such as 'json.score > 0.5'")
    name, value = match[1], match[3]
    if _JOINED.search(re.sub(r"""\s*("[^"]*"|'[^']*')""", " _", value)):
        raise ArgumentTypeError(
            f"{text!r} is several conditions; repeat --where for all to hold, use 'in' for "
            "alternatives, or put a text in quotes"
        )
    operator: Any = {"=": "=="}.get(match[2], match[2].strip())
    is_list = operator.endswith("in")
    operands = [_operand(own, name == "__key__") for own in (_items(value) if is_list else [value])]
    if len({isinstance(own, str) for own in operands}) > 1:
        raise ArgumentTypeError(f"{text!r} has both numbers and text; put the numbers in quotes")
    within = _JSON_FIELD.fullmatch(name)
    name, _, path = (within[1], "", within[2]) if within else name.partition(":")
    field: sl.Field
    if name == "__key__":
        field = sl.Key()
    elif isinstance(operands[0], str):
        field = sl.Text(name, path=path or None)
    elif all(abs(own) <= 2**53 for own in operands):
        field = sl.Float(name, path=path or None, dtype="float64")
    else:
        field = sl.Int(name, path=path or None)
    return field, operator, operands if is_list else operands[0]


def _items(text: str) -> list[str]:
    return re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+?)\s*(?:,|$)""", text.strip("[]()")) or [""]


def _operand(text: str, is_text: bool) -> Any:
    if len(text) > 1 and text[0] == text[-1] in "'\"":
        return text[1:-1]
    if is_text:
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    return (
        float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text.lower()) else text
    )
