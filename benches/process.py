"""The processes that do the measured work, seen from the harness."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

ROOT = Path(__file__).resolve().parent.parent
CALL_TIMEOUT_SECONDS = 600

T = TypeVar("T")


def in_fresh_process(function: Callable[..., T], *arguments: object) -> T:
    """For work that must start with nothing in memory, or that changes its process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class ContenderFailed(Exception):
    """A contender raised, gave wrong output, died or hung."""


class ContenderProcess:
    """Runs a `worker.Session`.

    Between calls the process and its workers are stopped by signal, so that no library's
    prefetching or spinning threads can take time from the contender whose turn it is.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._connection, theirs = multiprocessing.Pipe()
        program = "from benches.worker import main; main()"
        with theirs:
            # Its own group, but our session: should we be killed, the kernel hangs up on it.
            self._process = subprocess.Popen(
                [sys.executable, "-c", program, str(theirs.fileno())],
                cwd=ROOT,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def call(self, method: str, *arguments: object) -> Any:
        self.ask(method, *arguments)
        return self.answer()

    def ask(self, method: str, *arguments: object) -> None:
        """Start a call, and leave the process running until `answer`."""
        self._signal(signal.SIGCONT)
        with contextlib.suppress(OSError):  # `answer` reports a dead process.
            self._connection.send((method, arguments))

    def answer(self) -> Any:
        try:
            if not self._connection.poll(CALL_TIMEOUT_SECONDS):
                raise ContenderFailed(f"no answer in {CALL_TIMEOUT_SECONDS} s")
            result, error = self._connection.recv()
        except (EOFError, OSError) as cause:
            raise ContenderFailed("its process died") from cause
        finally:
            self._signal(signal.SIGSTOP)
        if error is not None:
            raise ContenderFailed(error)
        return result

    def output(self) -> str:
        """What the process has printed."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._connection.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
