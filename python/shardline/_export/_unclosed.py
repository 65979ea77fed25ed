"""Ends the writers that are still open when the process exits."""

import atexit
import functools
import os
import sys
import weakref
from collections.abc import Callable

_enders: "list[weakref.WeakMethod[Callable[[bool], None]]]" = []
# The processes in which a writer has lost a shard, with no caller to tell.
_failed: set[int] = set()


def call_at_exit(method: Callable[[bool], None]) -> None:
    """`method` is told whether the exit is a normal one. Its object is not kept alive."""
    _enders.append(weakref.WeakMethod(method, _enders.remove))
    _register(os.getpid())


def end(method: Callable[[bool], None], is_normal: bool) -> None:
    """If `method` fails, so does the process when it exits."""
    try:
        method(is_normal)
    except Exception as error:
        _failed.add(os.getpid())
        print(f"A writer that was never closed has lost its last shard: {error}", file=sys.stderr)


@functools.cache
def _register(pid: int) -> None:
    # Not at import: handlers run from last to first, and this one needs the core still working.
    atexit.register(_end_all)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():  # Its children skip atexit.
        sys.modules["multiprocessing.util"].Finalize(None, _end_all, exitpriority=0)


def _end_all() -> None:
    is_interactive = hasattr(sys, "ps1")
    error = sys.exception() or (None if is_interactive else getattr(sys, "last_value", None))
    is_normal = error is None or (isinstance(error, SystemExit) and not error.code)
    for method in filter(None, [reference() for reference in list(_enders)]):
        end(method, is_normal)
    if os.getpid() in _failed:
        # An exception in a handler would leave the status at 0.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
