"""Takes a transform's steps in turn, for as long as they are native."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from shardline._fields._translation import _processors, _steps
from shardline._fields._translation._draft import Draft, Refused, name_of


class Translation(NamedTuple):
    draft: Draft
    native_steps: int
    # The steps from the first that has no native form, and why it has none.
    rest: list[Any]
    reason: str


def translate(transform: Any, check: Callable[..., Any]) -> Translation:
    """`check` takes the arguments of an `Image`, and may refuse them."""
    steps, draft = _steps.flattened(transform), Draft()
    for number, step in enumerate(steps):
        longer = dataclasses.replace(draft, options=dict(draft.options))
        is_processor = isinstance(step, _processors.Call)
        try:
            (_processors.add if is_processor else _steps.add)(longer, step)
            check(**longer.options)
        except (Refused, ValueError, TypeError, AttributeError) as error:
            name = name_of(step.processor if is_processor else step)
            reason = f"{name} has no native form" + (f" here: {error}" if str(error) else "")
            return Translation(draft, number, steps[number:], reason)
        draft = longer
    return Translation(draft, len(steps), [], "")


def as_function(transform: Any) -> Any:
    """Makes a Hugging Face image processor a function from one image to its tensor."""
    if _processors.is_processor(transform):
        return _processors.Call(transform)
    if not callable(transform):
        raise TypeError(f"a transform is a function of an image, and {transform!r:.80} is none")
    return transform
