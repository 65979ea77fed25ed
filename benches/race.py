"""The workload in which contenders take turns at one job, and their rates are compared."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from statistics import median

from benches.checks import Check
from benches.corpora import Corpus
from benches.job import Job
from benches.process import ContenderFailed, ContenderProcess
from benches.shards import WRITER_MODULES, Format, shards
from benches.worker import Turn
from benches.workload import Comparison, Section, Settings, progress, verdict


@dataclass(frozen=True)
class Contender:
    key: str
    """Its name on the command line."""
    label: str
    factory: str
    """`module:function` in `contenders/`: takes a `Job` and `options`, and returns a `Reader`."""
    needs: tuple[str, ...]
    """Modules without which it is listed as not installed. The first is the one that is timed."""
    format: Format = "tar"
    options: dict[str, object] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    """Variables to set for its process."""
    threads: int | None = None
    """One for each core, unless given."""
    max_rounds: int | None = None
    """For a contender so slow that more rounds would cost minutes and change no conclusion."""

    @property
    def is_peer(self) -> bool:
        return self.needs[0] != "shardline"


@dataclass(frozen=True)
class Target:
    """The first contender is `factor` times as fast as the fastest of `against`, or of all."""

    factor: float
    against: tuple[str, ...] | None = None


@dataclass
class Entry:
    """How a contender has fared."""

    contender: Contender
    turns: list[Turn] = field(default_factory=list)
    absence: str | None = None
    failed: bool = False

    @property
    def rate(self) -> float:
        return median(turn.rate for turn in self.turns)

    def ratio_to(self, other: "Entry") -> float:
        """The median of per-round ratios, which a drift in the machine's speed moves least."""
        return median(a.rate / b.rate for a, b in zip(self.turns, other.turns, strict=False))


@dataclass(frozen=True)
class Race:
    title: str
    note: str
    corpus: Callable[[Settings], Corpus]
    shard_count: Callable[[Settings], int]
    check: Check
    contenders: tuple[Contender, ...]
    """The first is the one whose ratio to each of the others is reported."""
    targets: tuple[Target, ...]

    def play(self, settings: Settings) -> tuple[list[Entry], int]:
        """How each contender fared, and the number of samples in a pass."""
        corpus = self.corpus(settings)
        entries = [Entry(c, absence=_absence(c, settings)) for c in self.contenders]
        present = [entry for entry in entries if entry.absence is None]
        jobs = [self._job(entry.contender, corpus, settings) for entry in present]
        with contextlib.ExitStack() as stack:
            running = [
                (entry, stack.enter_context(ContenderProcess(entry.contender.environment)))
                for entry in present
            ]
            _build(running, jobs)
            samples = _check(running, self.check)
            for number in range(settings.rounds):
                progress(f"  round {number + 1} of {settings.rounds}")
                _play_round(running, number)
        return entries, samples

    def run(self, settings: Settings) -> Section:
        corpus, (entries, samples) = self.corpus(settings), self.play(settings)
        return Section(
            self.title,
            ["Reader", "Samples/s", "Range", "CPU µs/sample", "Rounds", "Ratio", "Target"],
            [self._row(entry, entries) for entry in entries],
            [
                self.note,
                f"Data: {corpus.description}; {samples:,} samples a pass. Cores: {settings.cores}. "
                "Ratio is the first row's rate over that row's.",
            ],
            failed=any(entry.failed for entry in entries),
            comparisons=[
                Comparison(entries[0].rate, own.contender.label, own.rate, entries[0].ratio_to(own))
                for own in entries[1:]
                if own.turns and entries[0].turns and own.contender.is_peer
            ],
        )

    def _job(self, contender: Contender, corpus: Corpus, settings: Settings) -> Job:
        data = shards(corpus, contender.format, self.shard_count(settings))
        return Job(data, contender.threads or settings.cores)

    def _row(self, entry: Entry, entries: list[Entry]) -> list[str]:
        label, first = entry.contender.label, entries[0]
        if not entry.turns:
            return [label, entry.absence or "", "", "", "", "", ""]
        rates = [turn.rate for turn in entry.turns]
        cpu = median(turn.cpu_seconds / turn.samples for turn in entry.turns) * 1e6
        row = [
            label,
            f"{entry.rate:,.0f}",
            f"{min(rates):,.0f} to {max(rates):,.0f}",
            f"{cpu:,.0f}" if cpu >= 100 else f"{cpu:.3g}",
            str(len(rates)),
        ]
        if entry is first or not first.turns:
            return [*row, "", ""]
        return [*row, f"{first.ratio_to(entry):,.2f}x", "; ".join(self._verdicts(entry, entries))]

    def _verdicts(self, entry: Entry, entries: list[Entry]) -> Iterator[str]:
        first, *others = entries
        for target in self.targets:
            rivals = [e for e in others if not target.against or e.contender.key in target.against]
            timed = [rival for rival in rivals if rival.turns]
            if timed and entry is min(timed, key=first.ratio_to):
                goal = "ahead" if target.factor == 1 else f"{target.factor:g}x"
                scope = "" if len(timed) == len(rivals) else " (among those that ran)"
                yield f"{goal}: {verdict(first.ratio_to(entry) >= target.factor)}{scope}"


Running = list[tuple[Entry, ContenderProcess]]


def _build(running: Running, jobs: list[Job]) -> None:
    """All at once, since this is mostly imports and nothing is timed."""
    for (entry, process), job in zip(running, jobs, strict=True):
        process.ask("build", entry.contender.factory, job, entry.contender.options)
    for entry, process in running:
        with _recording_failure(entry, process):
            process.answer()


def _check(running: Running, check: Check) -> int:
    """Check every contender's output, and return the number of samples in a pass."""
    samples = 0
    for entry, process in running:
        if not entry.failed:
            progress(f"  checking {entry.contender.label}")
            with _recording_failure(entry, process):
                samples = process.call("check", check)
    return samples


def _play_round(running: Running, number: int) -> None:
    # Back and forth, so that nobody always runs early or late.
    for entry, process in reversed(running) if number % 2 else running:
        most = entry.contender.max_rounds
        if not entry.failed and (most is None or number < most):
            with _recording_failure(entry, process):
                entry.turns.append(process.call("turn"))


def _absence(contender: Contender, settings: Settings) -> str | None:
    if settings.contenders is not None and contender.key not in settings.contenders:
        return "not run"
    needs = dict.fromkeys([*contender.needs, WRITER_MODULES[contender.format]])
    if missing := [module for module in needs if not _installed(module)]:
        return f"not installed: {', '.join(missing)}"
    if contender.threads is not None and contender.threads > settings.cores:
        return f"needs {contender.threads} cores"
    return None


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


@contextlib.contextmanager
def _recording_failure(entry: Entry, process: ContenderProcess) -> Iterator[None]:
    try:
        yield
    except ContenderFailed as error:
        progress(f"{process.output()}  {entry.contender.label} failed: {error}")
        entry.turns.clear()
        entry.absence, entry.failed = "failed", True
