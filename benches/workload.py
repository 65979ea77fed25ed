"""What every workload takes and gives."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from benches.corpora import Corpus


@dataclass(frozen=True)
class Settings:
    photos: Corpus
    cores: int
    rounds: int
    contenders: frozenset[str] | None = None
    """The keys of the contenders to run; None runs all."""


class Comparison(NamedTuple):
    """Our rate, a peer's, and the median of each round's ratio."""

    ours: float
    peer: str
    theirs: float
    ratio: float


@dataclass(frozen=True)
class Section:
    """A workload's result: a heading, a table, and paragraphs on how to read it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    failed: bool = False
    """Something could not be measured. A missed target is a result, not a failure."""
    comparisons: Sequence[Comparison] = ()


class Workload(Protocol):
    def run(self, settings: Settings) -> Section: ...


class LinuxWorkload(ABC):
    """A workload whose gauges read /proc. Elsewhere its section says so."""

    title: str

    def run(self, settings: Settings) -> Section:
        if sys.platform != "linux":
            return Section(self.title, [], [], ["Measured on Linux only."])
        return self.measure(settings)

    @abstractmethod
    def measure(self, settings: Settings) -> Section: ...


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
