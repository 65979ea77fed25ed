"""The map over threads that the command line and the HDF5 code share."""

import itertools
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from shardline import _native

HANG = 60


def in_order(work, items, threads, results=None):
    results = [] if results is None else results
    _native.in_order(work, items, threads, results.append)
    return results


def test_results_keep_their_order_when_the_first_ends_last():
    others = threading.Semaphore(0)

    def work(n):
        if n == 0:
            assert all(others.acquire(timeout=HANG) for _ in range(3))
        others.release()
        return -n

    assert list(in_order(work, range(20), 2)) == [-n for n in range(20)]


def test_it_takes_only_a_few_items_ahead():
    items = itertools.count()
    with pytest.raises(ZeroDivisionError):
        _native.in_order(str, items, 3, lambda result: 1 / (1 - int(result)))
    assert next(items) == 1 + 4 * 3


def test_an_error_comes_in_its_turn_and_after_the_work_that_has_begun():
    begun, ended, results = [], [], []

    def work(n):
        begun.append(n)
        threading.Event().wait(0.01)
        ended.append(n)
        return 1 / (n - 2)

    with pytest.raises(ZeroDivisionError):
        in_order(work, range(100), 4, results)
    assert results == [-0.5, -1]
    assert sorted(begun) == sorted(ended)


def interrupt_at_each_step():
    """Python handles a signal where a function begins, and after a call of C code."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for step in itertools.count():
        steps = itertools.count()

        def interrupt(frame, event, arg, steps=steps, step=step):
            if event in ("call", "c_return") and next(steps) == step:
                signal.raise_signal(signal.SIGINT)

        try:
            sys.setprofile(interrupt)
            results = []
            _native.in_order(str, (n for n in range(8)), 2, lambda x, to=results: to.append(x))
            sys.setprofile(None)
        except KeyboardInterrupt:
            continue
        assert next(steps) <= step, "an interrupt was lost"
        return print(step, *results)


def test_ctrl_c_at_any_step_is_a_keyboard_interrupt():
    command = [sys.executable, "-c", "import test_threads as t; t.interrupt_at_each_step()"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, timeout=HANG)
    assert (done.returncode, done.stderr) == (0, b"")
    steps, *results = map(int, done.stdout.split())
    assert steps > 20
    assert results == [*range(8)]
