"""The fields that give Python objects: text, bytes, JSON and keys."""

from typing import Any

import numpy as np

from shardline import _native
from shardline._fields._arguments import JsonPath, Lengths, check_uneven, path_steps
from shardline._fields._field import REQUIRED, Apply, Fallback, Field, Uneven
from shardline._options import as_list, encode
from shardline._suggest import suggests_keywords


class _Strings(Field):
    path: JsonPath = None
    shape: Lengths
    ragged: bool
    pad: str | bytes | float | None

    def _all_steps(self) -> dict[str, Any]:
        return {"ragged": True, "keeps_one": False}

    def _pads_results(self) -> bool:
        return bool(self.apply) and isinstance(self.pad, int | float | np.number)

    def _check(self) -> None:
        if self._pads_results():
            check_uneven(self._uneven())
        elif not isinstance(self.pad, str | bytes | None):
            raise TypeError(
                f"pad must be a string, or a number for the results of apply=, not {self.pad!r}"
            )
        super()._check()

    def _options(self) -> dict[str, Any]:
        pad = self.pad.encode() if isinstance(self.pad, str) else self.pad
        return {
            "path": path_steps(self.path),
            "shape": [] if self._pads_results() else as_list(self.shape),
            "pad": list(pad) if isinstance(pad, bytes) else None,
            "ragged": self.ragged,
            "keeps_one": bool(self.apply),
            "unpacks": False,
        }

    def _uneven(self) -> Uneven:
        pad: Any = self.pad
        if not self._pads_results():
            return Uneven(ragged=self.ragged)
        return Uneven(pad, self.ragged, as_list(self.shape) or None)

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        shape, default = self._options()["shape"], self.default
        if self.apply and isinstance(default, str | bytes) and not shape:
            return "object", default
        if default is REQUIRED or not (shape or self.ragged):
            return super()._fallback(field)
        if shape and isinstance(default, str | bytes):
            default = [default] * shape[0]
        if not isinstance(default, list | tuple):
            raise TypeError(f"default must be a list, such as [], not {default!r}")
        if shape and self.pad is not None:
            default = [*default, *[self.pad] * shape[0]][: shape[0]]
        if shape and len(default) != shape[0]:
            raise ValueError(f"default has {len(default)} strings, not {shape[0]}")
        return "object", list(default)


class Text(_Strings):
    """UTF-8 text, or with `path` a string out of JSON, as a list of str.

    Where a sample has a list of strings, `ragged=True` gives `(strings, offsets)`, and `shape=N`
    a list of N for each sample, which `pad` fills up or cuts. `like` is as for `Int`.

    With a tokenizer as `apply`, `ragged`, or a number as `pad` with or without `shape`, holds for
    its results.
    """

    _holds = "text"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        path: JsonPath = None,
        shape: Lengths = (),
        ragged: bool = False,
        pad: str | float | None = None,
        like: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            path=path,
            shape=shape,
            ragged=ragged,
            pad=pad,
            like=like,
            default=default,
            apply=apply,
        )


class Bytes(_Strings):
    """The stored values, as a list of bytes. `shape`, `ragged` and `pad` are as for `Text`."""

    _holds = "bytes"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Lengths = (),
        ragged: bool = False,
        pad: bytes | float | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, shape=shape, ragged=ragged, pad=pad, default=default, apply=apply)

    def _unpacking(self) -> _native.Field:
        """One that decompresses its value, as the other fields do."""
        return _native.Field("Bytes", encode(self._options() | {"unpacks": True}), None, None)


class Json(Field):
    """JSON documents, as a list of Python objects.

    `ragged` and `pad` are for the results of `apply`, as with `Array`.
    """

    ragged: bool
    pad: float | None
    _holds = "objects"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        ragged: bool = False,
        pad: float | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, ragged=ragged, pad=pad, default=default, apply=apply)

    def _check(self) -> None:
        check_uneven(self._uneven())
        if self._uneven().joining() and not self.apply:
            raise ValueError(
                "a Json's ragged= and pad= need apply=; or use Int or Float with path="
            )
        super()._check()

    def _options(self) -> dict[str, Any]:
        return {}

    def _uneven(self) -> Uneven:
        return Uneven(self.pad, self.ragged)


class Key(Field):
    """The samples' keys, as a list of str. A TFRecord sample's is `FILE_NAME:OFFSET`."""

    name = None
    default = REQUIRED
    _holds = "text"

    @suggests_keywords
    def __init__(self, *, apply: Apply = None) -> None:
        self._set(apply=apply)

    def _may_lack_name(self) -> bool:
        return True

    def _sources(self) -> list[bytes]:
        return []
