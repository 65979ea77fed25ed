"""Suggests the right name for a mistyped one."""

import functools
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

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
        return function(*args, **kwargs)

    return checked
