"""The fields that load some samples, as Python's source."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import shardline as sl
from shardline import _native
from shardline._cli._samples import Steps, Value, clip_of, images_in, kind_of, strings_of

_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-?inf|NaN|nan")
_INTEGER = re.compile(rb"[-+]?(0|[1-9]\d{0,18})|True|False|true|false|TRUE|FALSE")
# From here on float32 has hardly a fraction, as for a Unix time.
_LARGE = 2**20


def fields_for(samples: Sequence[dict[str, Value]], *, has_text_numbers: bool) -> list[str]:
    """The lines of `fields = {...}`. With `has_text_numbers`, decimal text is taken for numbers."""
    names = sorted({name for sample in samples for name in sample})
    unnamed = [name for name in names if ";" in name or name.endswith(" (list)")]
    lines = [f"    # No field can name {_literal(name)}." for name in unnamed]
    for group in _alternatives(samples, [name for name in names if name not in unnamed]):
        name = ";".join(group)
        values = [sample[own] for sample in samples for own in group if own in sample]
        is_optional = len(values) < len(samples)
        for key, kind, options, default in _fields(group[0], values, is_optional, has_text_numbers):
            if is_optional:
                options = options | {"default": default}
            arguments = [_literal(name), *(f"{own}={_literal(options[own])}" for own in options)]
            lines.append(f"    {_literal(key)}: sl.{kind}({', '.join(arguments)}),")
    return ["fields = {", *lines, "}"]


def _alternatives(samples: Sequence[dict[str, Value]], names: list[str]) -> list[list[str]]:
    """Images or clips of which no sample has two are one value in several formats."""
    by_kind: dict[str, list[str]] = {}
    for name in names:
        values = [sample[name] for sample in samples if name in sample]
        if len(values) < len(samples):
            by_kind.setdefault(_fields(name, values, True, False)[0][1], []).append(name)
    joined = [by_kind.get(kind, []) for kind in ("Image", "Audio")]
    joined = [own for own in joined if own and all(len(one.keys() & own) < 2 for one in samples)]
    return sorted([*joined, *([name] for name in names if not any(name in own for own in joined))])


def _literal(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) and value.isascii() else repr(value)


# An output's key, the kind of its field, the options, and a default that fits.
Suggestion = tuple[str, str, dict[str, Any], Any]


def _fields(
    name: str, values: list[Value], is_optional: bool, has_text_numbers: bool
) -> list[Suggestion]:
    steps = [step for own in values if isinstance(own, Steps) for step in own]
    if any(isinstance(step, np.ndarray) for step in steps):
        widths = {np.size(step) * (step is not None) for step in steps}
        options: dict[str, Any] = {"shape": (None, None), "pad": 0}
        if len(widths) == 1 and (width := int(widths.pop())):
            options = {"ragged": True} if width == 1 else {"shape": width, "ragged": True}
        return [(name, _number_kind(steps), options, [])]
    if any(isinstance(own, np.ndarray) for own in values):
        return [_numbers(name, [np.empty(0, int) if own is None else own for own in values])]
    lists = [[_content(name, data) for data in strings_of(own)] for own in values]
    strings = [data for own in lists for data in own]
    is_text = all(map(_is_text, strings)) and not any(images_in({name: strings[:1]}))
    if any(isinstance(own, Steps) for own in values) or any(len(own) != 1 for own in lists):
        return [(name, "Text" if is_text else "Bytes", {"ragged": True}, [])]
    kinds = {kind_of(data) for data in strings}
    if all(any(images_in({name: [data]})) for data in strings) and kinds != {"text"}:
        return [(name, "Image", {"size": 224}, 0)]
    if clips := [*filter(None, map(clip_of, strings))]:
        return [(name, "Audio", {"rate": min(clip[0] for clip in clips)}, 0)]
    if len(kinds) == 1 and kinds < {"npy", "npz", "safetensors", "tensor"}:
        return _arrays(name, strings, is_optional) or [(name, "Bytes", {}, None)]
    words = [bytes(data).split() for data in strings] if is_text and has_text_numbers else []
    flat = [word for own in words for word in own]
    if flat and all(_is_integer(word) or (name == "cls" and word.isdigit()) for word in flat):
        return [_numbers(name, [np.zeros(len(own), int) for own in words])]
    # Codes and long ids would lose digits as floats.
    has_codes = any(word.lstrip(b"-").isdigit() and not _is_integer(word) for word in flat)
    if flat and not has_codes and all(map(_NUMBER.fullmatch, flat)):
        return [_numbers(name, [np.array([*map(float, own)]) for own in words])]
    if is_text and kinds == {"json"} and all(map(_is_json, strings)):
        return [(name, "Json", {}, None)]
    return [(name, "Text", {}, "") if is_text else (name, "Bytes", {}, None)]


def _is_integer(word: bytes) -> bool:
    return bool(_INTEGER.fullmatch(word)) and (word.isalpha() or -(2**63) <= int(word) < 2**63)


def _content(name: str, data: Any) -> Any:
    try:
        return _native.unpacked(name, data) or data
    except sl.DataError:
        return data


def _is_text(data: Any) -> bool:
    try:
        return kind_of(data) in ("text", "json", "int", "empty") and str(data, "utf-8") is not None
    except UnicodeDecodeError:
        return False


def _is_json(data: Any) -> bool:
    try:
        json.loads(bytes(data))
    except (ValueError, RecursionError):
        return False
    return True


def _number_kind(arrays: list[Any]) -> str:
    return "Float" if any(own is not None and own.dtype.kind == "f" for own in arrays) else "Int"


def _numbers(name: str, arrays: list[Any]) -> Suggestion:
    lengths, kind = {len(own) for own in arrays}, _number_kind(arrays)
    options: dict[str, Any] = {}
    if any(own.dtype == np.uint64 for own in arrays):
        options["dtype"] = "uint64"
    elif kind == "Float" and any(own.itemsize == 8 and (abs(own) > _LARGE).any() for own in arrays):
        options["dtype"] = "float64"
    if len(lengths) > 1 or lengths == {0}:
        return name, kind, options | {"ragged": True}, []
    return name, kind, options | ({} if lengths == {1} else {"shape": lengths.pop()}), 0


def _arrays(name: str, files: list[Any], is_optional: bool) -> list[Suggestion]:
    """None where no one field would take them all."""
    names = {tuple((_native.saved_arrays(file) or ("", []))[1]) for file in files}
    suggestions = list[Suggestion]()
    for path in names.pop() or [None] if len(names) == 1 else ():
        layouts = {_native.array_layout(file, path) for file in files}
        if None in layouts or len({len(own[1]) for own in layouts if own}) > 1:
            return []
        dtypes, shapes = (set(part) for part in zip(*filter(None, layouts), strict=True))
        options: dict[str, Any] = {"path": path} if path else {}
        if len(dtypes) > 1 or dtypes == {"bfloat16"}:
            dtypes = {np.result_type(*(own.replace("bfloat16", "float32") for own in dtypes)).name}
            options["dtype"] = min(dtypes)
        shape = shapes.pop()
        options |= {"pad": 0} if shapes else {}
        if is_optional:
            options |= {"dtype": dtypes.pop(), "shape": (None,) * len(shape), "pad": 0}
        suggestions.append(
            (f"{name}.{path}" if path else name, "Array", options, [] if shape else 0)
        )
    return suggestions
