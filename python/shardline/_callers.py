"""Finds the framework that is calling, where it behaves in a way that it does not announce."""

import sys
from typing import Any


def find(module: str, *functions: str) -> Any:
    """The `self` of the nearest running method whose module and qualified name end and start so."""
    frame = sys._getframe(1)
    while frame := frame.f_back:  # type: ignore[assignment]
        is_in_module = str(frame.f_globals.get("__name__")).endswith(module)
        if is_in_module and frame.f_code.co_qualname.startswith(functions):
            return frame.f_locals.get("self")
    return None
