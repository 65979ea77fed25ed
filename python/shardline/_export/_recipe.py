"""A hash of fields, by which `transform` knows its own earlier output."""

import dis
import functools
import hashlib
import inspect
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardline._fields._field import Field
from shardline._settings import Settings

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


def _function(function: Any) -> Any:
    """Its name and code, with the settings that were bound to it."""
    if isinstance(function, functools.partial):
        return _function(function.func), _settings([function.args, function.keywords])
    if inspect.ismethod(function):
        return _function(function.__func__), _settings(function.__self__)
    if not inspect.isfunction(function):
        call = type(function).__call__
        return _settings(function), _function(call) if inspect.isfunction(call) else None
    code = function.__code__
    assigned, variables = _changed_by(code), inspect.getclosurevars(function)
    bound = [item for name, item in variables.nonlocals.items() if name not in assigned]
    bound += [item for name, item in sorted(variables.globals.items()) if name not in assigned]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    # A decorator's own code is the same for all that it wraps.
    inner = [_described(item.__code__) for item in bound if inspect.isfunction(item)]
    return function.__name__, _described(code), inner, _constants(bound + defaults)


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
    if isinstance(value, Mapping):
        return sorted((_text(key), repr(_settings(item, depth - 1))) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_settings(item, depth - 1) for item in value]
    if isinstance(value, np.ndarray | set | frozenset):
        return _described(value)
    if inspect.isfunction(value):
        return _described(value.__code__)
    attributes = getattr(value, "__dict__", {}) if " at 0x" in repr(value) else {}
    public = {name: item for name, item in attributes.items() if not name.startswith("_")}
    return _text(value), _settings(public, depth - 1)


def _constants(values: list[Any]) -> list[Any]:
    """Numbers, strings, and the tables that a function looks values up in."""
    found: list[Any] = []
    for value in values:
        if isinstance(value, tuple):
            found.append(_constants(list(value)))
        elif isinstance(value, int | float | str | bytes | np.generic | None):
            found.append(repr(value))
        elif isinstance(value, dict | list | set | frozenset | np.ndarray):
            found.append(_settings(value))
        elif hasattr(value, "to_csv") and not isinstance(value, type):  # pandas
            found.append(value.to_csv())
    return found


def _text(value: Any) -> str:
    text = repr(value)
    return type(value).__qualname__ if " at 0x" in text else text
