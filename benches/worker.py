"""The inside of a contender's process: builds its reader, checks it, and times it on request."""

import os
import pkgutil
import sys
import time
import traceback
from collections import deque
from multiprocessing.connection import Connection
from typing import NamedTuple

import psutil

from benches.checks import Check, WrongOutput
from benches.job import Job, Reader

TURN_SECONDS = 1.0
IDLE_PROBE_SECONDS = 0.2


class Turn(NamedTuple):
    """One contender's share of a round."""

    samples: int
    seconds: float
    cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.samples / self.seconds


class Session:
    """The calls that the harness may make, in the order in which it makes them."""

    _job: Job
    _reader: Reader
    _samples: int

    def build(self, factory: str, job: Job, options: dict[str, object]) -> None:
        self._job = job
        self._reader = pkgutil.resolve_name(f"benches.contenders.{factory}")(job, **options)

    def check(self, check: Check) -> int:
        """Make one untimed pass, which also starts workers and fills the page cache."""
        self._samples = check(self._job, map(self._reader.unpack, self._reader.begin()))
        pending = self._reader.begin()
        before = _cpu_seconds()
        time.sleep(IDLE_PROBE_SECONDS)
        if _cpu_seconds() - before > IDLE_PROBE_SECONDS / 4:
            raise WrongOutput("it works before the first next(), where no clock would see it")
        del pending
        return self._samples

    def turn(self) -> Turn:
        """Time whole passes, each from nothing prefetched to nothing left, for long enough."""
        samples, seconds, cpu_seconds = 0, 0.0, 0.0
        clock, cpu_clock = (
            self._reader.clock or time.perf_counter,
            self._reader.clock or _cpu_seconds,
        )
        while seconds < TURN_SECONDS:
            items = self._reader.begin()
            cpu_start = cpu_clock()
            start = clock()
            deque(items, maxlen=0)
            seconds += clock() - start
            cpu_seconds += cpu_clock() - cpu_start
            samples += self._samples
        return Turn(samples, seconds, cpu_seconds)


def _cpu_seconds() -> float:
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def serve(connection: Connection) -> None:
    session = Session()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((getattr(session, method)(*arguments), None))
        except Exception as error:
            traceback.print_exc()
            connection.send((None, f"{type(error).__name__}: {error}"))


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    serve(Connection(descriptor))
