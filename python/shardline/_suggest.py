"""Suggests the right name for a mistyped one, and names an argument of the wrong type."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from shardline import _native

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# What other loaders call the same things.
_SYNONYMS = {
    "num_workers": "threads",
    "num_threads": "threads",
    "prefetch_factor": "prefetch",
    "drop_last": "last",
    "drop_remainder": "last",
    "handler": "on_error",
    "String": "Text",
    "DataLoader": "Loader",
    "RandomGrayscale": "Grayscale",
    "RandomSolarize": "Solarize",
    "collate_fn": "map",
    "size": "resize",
}


def hint(given: str, names: Iterable[str]) -> str:
    """The end of a message about `given`, which is none of `names`."""
    # Surrogates, as in a name that is not UTF-8, cannot go to the core.
    known = {ascii(name)[1:-1]: name for name in names}
    meant = _SYNONYMS[given] if _SYNONYMS.get(given) in known else given
    nearest = _native.nearest(ascii(meant)[1:-1], list(known))
    return "" if nearest is None else f"; did you mean {known[nearest]!r}?"


def suggests_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    code = function.__code__
    names = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - {"self"}
    title = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if len(args) > code.co_argcount and title.endswith("Crop"):  # As in torchvision.
            raise TypeError(f"{title}() takes no size; write sl.Image(size=..., crop=sl.{title}())")
        for name in kwargs.keys() - names:
            called = type(args[0]).__name__ if function.__name__ == "__init__" else title
            raise TypeError(f"{called}() has no argument {name!r}{hint(name, sorted(names))}")
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError, AttributeError) as error:
            if type(error).__module__ != "builtins" or isinstance(error, UnicodeError):
                raise
            given = dict(zip(code.co_varnames, args, strict=False)) | kwargs
            if blame := _blame(error, given, function.__annotations__):
                raise blame from error
            raise

    return checked


def _blame(
    error: Exception, given: dict[str, Any], annotations: dict[str, Any]
) -> Exception | None:
    """For an argument of the wrong type, unless `error` names that already."""
    import reprlib

    from shardline._annotations import fits

    # A note marks what the user's own function has raised.
    if any(note.startswith("in ") for note in getattr(error, "__notes__", ())):
        return None
    wrong = [name for name, value in given.items() if not fits(value, annotations.get(name, Any))]
    if not wrong or any(re.search(rf"\b{name.removesuffix('s')}", str(error)) for name in wrong):
        return None
    kind = TypeError if isinstance(error, AttributeError) else type(error)
    return kind(f"{wrong[0]}={reprlib.repr(given[wrong[0]])}: {error}")
