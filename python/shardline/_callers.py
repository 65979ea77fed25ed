"""Finds the framework that is calling, where it behaves in a way that it does not announce."""

import sys
import traceback
from types import CodeType, FrameType
from typing import Any


def find(module: str, *functions: str, name: str = "self") -> Any:
    """A variable of the nearest running function in a module whose name ends so.

    A function is given by its name, or by the start of its qualified name.
    """
    frame = _nearest(sys._getframe(1), module, functions)
    return frame and frame.f_locals.get(name)


def find_on_all_threads(module: str, *functions: str, name: str = "self") -> list[Any]:
    """Like `find`, for each thread that is running such a function."""
    frames = (_nearest(top, module, functions) for top in sys._current_frames().values())
    return [frame.f_locals.get(name) for frame in frames if frame]


def codes_of(module: str) -> list[CodeType]:
    """What is running of a module."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return [frame.f_code for frame in frames if frame.f_globals.get("__name__") == module]


def _nearest(frame: FrameType | None, module: str, functions: tuple[str, ...]) -> FrameType | None:
    while frame:
        is_in_module = str(frame.f_globals.get("__name__")).endswith(module)
        code = frame.f_code
        is_named = code.co_name in functions or code.co_qualname.startswith(functions)
        # Before Python 3.12 a comprehension has a frame, which lacks its function's variables.
        if is_in_module and is_named and not code.co_name.endswith("comp>"):
            return frame
        frame = frame.f_back
    return None
