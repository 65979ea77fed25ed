"""A hash of fields, by which `transform` knows its own earlier output."""

import dis
import enum
import functools
import hashlib
import inspect
import re
import sys
import types
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardline._fields._field import Field
from shardline._settings import Settings

_Constant = int | float | str | bytes | np.generic | range | enum.Enum | None
_MUTATORS = frozenset(
    (
        "add",
        "append",
        "clear",
        "discard",
        "extend",
        "insert",
        "pop",
        "remove",
        "setdefault",
        "update",
    )
)


def hash_of(fields: Mapping[str, Field], where: list[Any], function: Any) -> str:
    # A set of operands has another order in each process.
    conditions = [(field, op, sorted(map(repr, values))) for field, op, values in where]
    whole = (fields, conditions, function) if where or function is not None else fields
    return hashlib.sha256(repr(_described(whole)).encode()).hexdigest()


def _described(value: Any) -> Any:
    """Plain data that is the same in any process."""
    if isinstance(value, Settings):
        # Only what was asked for, so that a new argument of a later release changes nothing.
        init = inspect.unwrap(type(value).__init__)
        defaults = init.__kwdefaults__ or {}
        given = {key: _described(item) for key, item in vars(value).items()}
        unusual = {
            key: item for key, item in given.items() if item != _described(defaults.get(key))
        }
        return type(value).__name__, sorted(unusual.items())
    if isinstance(value, Mapping):
        return sorted((repr(key), _described(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _described(value.co_consts)
    if callable(value) and not isinstance(value, type):
        return _function(value)
    return _text(value)


def _function(function: Any, callers: tuple[Any, ...] = ()) -> Any:
    """Its name and code, with the settings that were bound to it."""
    if isinstance(function, functools.partial):
        return _function(function.func), _settings([function.args, function.keywords])
    if inspect.ismethod(function):
        return _function(function.__func__), _settings(function.__self__)
    if not inspect.isfunction(function):
        call = type(function).__call__
        return _settings(function), _function(call) if inspect.isfunction(call) else None
    codes = list(_within(function.__code__))
    names = {name for code in codes for name in code.co_names}
    outer = {name: function.__globals__[name] for name in sorted(names & {*function.__globals__})}
    outer |= inspect.getclosurevars(function).nonlocals
    changed = set().union(*map(_changed_by, codes))
    if any(isinstance(outer.get(name), set) for name in changed) and any(map(_tests_in, codes)):
        # Its results depend on the samples that it has seen, so no later run can go on from them.
        return uuid.uuid4().hex
    bound = [item for name, item in outer.items() if name not in changed]
    bound += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    # Those of libraries count by their code alone, since they have caches and counters.
    helpers = [
        _function(item, (*callers, function))
        if item.__globals__ is function.__globals__ or item is getattr(function, "__wrapped__", 0)
        else _described(item.__code__)
        for item in bound
        if inspect.isfunction(item) and item not in (*callers, function)
    ]
    return function.__name__, _described(codes[0]), helpers, _constants(bound, names)


def _within(code: types.CodeType) -> Iterator[types.CodeType]:
    """It, and its comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        yield from _within(constant) if isinstance(constant, types.CodeType) else ()


def _tests_in(code: types.CodeType) -> bool:
    return any(step.opname == "CONTAINS_OP" for step in dis.get_instructions(code))


def _changed_by(code: types.CodeType) -> set[str]:
    """The outer variables that it changes, such as a list that counts calls, and is not made of."""
    steps = list(dis.get_instructions(code))

    def start(step: dis.Instruction) -> Any:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    # `x[...] = ` and `x.append` begin where `x` does.
    changes = {
        start(step)
        for step in steps
        if step.opname.startswith(("STORE_", "DELETE_"))
        or (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS)
    }
    outer = (step for step in steps if step.opname.endswith(("_DEREF", "_GLOBAL")))
    return {step.argval for step in outer if start(step) in changes}


def _settings(value: Any, depth: int = 5) -> Any:
    """An object's text, or if that is only its address, its public attributes."""
    if not depth:
        return None
    if isinstance(value, _Constant):
        return repr(value)
    if isinstance(value, Mapping):
        # A sum, since a table may be large, and in any order.
        entries = (repr((_text(key), _settings(item, depth - 1))) for key, item in value.items())
        return sum(int.from_bytes(hashlib.sha256(own.encode()).digest()) for own in entries)
    if isinstance(value, list | tuple):
        return [_settings(item, depth - 1) for item in value]
    if isinstance(value, np.ndarray | set | frozenset):
        return _described(value)
    if inspect.isfunction(value):
        return _described(value.__code__)
    attributes = getattr(value, "__dict__", {}) if " at 0x" in repr(value) else {}
    public = {name: item for name, item in attributes.items() if not name.startswith("_")}
    return _text(value), _settings(public, depth - 1)


def _constants(values: list[Any], attributes: set[str]) -> list[Any]:
    """Numbers, strings, the tables that a function looks values up in, and such `attributes`."""
    found: list[Any] = []
    for value in values:
        if isinstance(value, tuple):
            found.append(_constants(list(value), attributes))
        elif isinstance(value, _Constant):
            found.append(repr(value))
        elif isinstance(value, re.Pattern):
            found.append((value.pattern, value.flags))
        elif isinstance(value, dict | list | set | frozenset | np.ndarray):
            found.append(_settings(value))
        elif hasattr(value, "to_csv") and not isinstance(value, type):  # pandas
            found.append(hashlib.sha256(value.to_csv().encode()).hexdigest())
        elif not inspect.ismodule(value) or value.__name__ not in sys.stdlib_module_names:
            own = {**vars(type(value)), **getattr(value, "__dict__", {})}
            found.append(_constants([own[name] for name in sorted(attributes & {*own})], set()))
    return found


def _text(value: Any) -> str:
    text = repr(value)
    return type(value).__qualname__ if " at 0x" in text else text
