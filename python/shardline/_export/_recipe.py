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


def hash_of(fields: Mapping[str, Field]) -> str:
    return hashlib.sha256(repr(_described(fields)).encode()).hexdigest()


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
    stores = "STORE_DEREF", "STORE_GLOBAL"
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname in stores}
    variables = inspect.getclosurevars(function)
    bound = [item for name, item in variables.nonlocals.items() if name not in assigned]
    bound += [item for name, item in sorted(variables.globals.items()) if name not in assigned]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    # A decorator's own code is the same for all that it wraps.
    inner = [_described(item.__code__) for item in bound if inspect.isfunction(item)]
    return function.__name__, _described(code), inner, _constants(bound + defaults)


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
    """What can change, such as a list that counts calls, is no part of a function."""
    return [
        _constants(list(value)) if isinstance(value, tuple) else repr(value)
        for value in values
        if isinstance(value, int | float | str | bytes | np.generic | tuple | None)
    ]


def _text(value: Any) -> str:
    text = repr(value)
    return type(value).__qualname__ if " at 0x" in text else text
