"""A map over threads, for work that releases the GIL, which Ctrl-C can end at any point.

`concurrent.futures` and `Thread.start` take locks in Python code. An interrupt between its lines
leaves a lock held, which hangs the process, or has it released twice, which is a RuntimeError.
So all waiting here is done by `SimpleQueue`, whose steps cannot be divided.
"""

import _thread
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_Reply = SimpleQueue[tuple[Any, BaseException | None]]


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """It runs only a few items ahead. However it ends, it waits for the work that has begun."""
    tasks, ended = SimpleQueue[tuple[Item, _Reply] | None](), SimpleQueue[None]()
    pending, started, is_wanted = deque[_Reply](), 0, True

    def serve() -> None:
        while (task := tasks.get()) and is_wanted:
            item, reply = task
            try:
                reply.put((work(item), None))
            except BaseException as error:
                reply.put((None, error))
        tasks.put(None)
        ended.put(None)

    try:
        for item in items:
            if started < threads:
                _thread.start_new_thread(serve, ())
                started += 1
            pending.append(reply := _Reply())
            tasks.put((item, reply))
            if len(pending) > 2 * threads:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())
    finally:
        is_wanted = False
        tasks.put(None)
        for _ in range(started):
            ended.get()


def _result(reply: _Reply) -> Any:
    result, error = reply.get()
    if error is not None:
        raise error
    return result
