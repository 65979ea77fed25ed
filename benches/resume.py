"""The workload that times resuming at an epoch's first step and at its last."""

import time
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from benches.checks import WrongOutput
from benches.corpora import Digits
from benches.job import MNIST_PIXELS, Job
from benches.shards import shards
from benches.workload import Section, Settings, verdict

if TYPE_CHECKING:
    import shardline as sl

BATCH = 250
WINDOW_BYTES = 16 * 2**20
RUNS_PER_ROUND = 9
NOISE = 0.1


class Save(NamedTuple):
    state: dict[str, Any]
    next_keys: list[str]


class Resume:
    def run(self, settings: Settings) -> Section:
        corpus = Digits()
        job = Job(shards(corpus, "tar", 1), settings.cores)
        runs = RUNS_PER_ROUND * settings.rounds
        rows = []
        for name, index in [("Indexed", True), ("Streamed", False)]:
            saves = _first_and_last(job, index)
            pairs = [[_seconds(job, index, save) for save in saves] for _ in range(runs)]
            ratio = median(last / first for first, last in pairs)
            times = [f"{median(column) * 1000:.2f} ms" for column in zip(*pairs, strict=True)]
            target = f"at most {1 + NOISE:g}x: {verdict(ratio <= 1 + NOISE)}" if index else ""
            rows.append([name, *times, f"{ratio:.2f}x", target])
        note = (
            "From `load_state_dict` on a new Loader to the first batch, which is checked against "
            f"the run that saved the state; the median of {runs} pairs. The target is no more "
            f"cost, with {NOISE:.0%} allowed for noise. Streamed data has to read past what was "
            f"seen. Data: {job.samples:,} {corpus.description}, in batches of {BATCH}, with a "
            f"shuffle window of {WINDOW_BYTES / 2**20:.0f} MiB."
        )
        header = ["Data", "At the first step", "At the last step", "Ratio", "Target"]
        return Section("Resuming", header, rows, [note])


def _loader(job: Job, index: bool) -> "sl.Loader":
    import shardline as sl

    return sl.Loader(
        job.paths,
        {"key": sl.Key(), "image": sl.Packed("raw", "uint8", (MNIST_PIXELS,))},
        BATCH,
        shuffle=True,
        shuffle_window=WINDOW_BYTES,
        # So that there is as much to prefetch after the last step as after the first.
        epochs=None,
        index=index,
        threads=job.threads,
    )


def _first_and_last(job: Job, index: bool) -> list[Save]:
    with _loader(job, index) as loader:
        batches = iter(loader)
        saves = [
            Save(loader.state_dict(), next(batches)["key"]) for _ in range(job.samples // BATCH)
        ]
    return [saves[0], saves[-1]]


def _seconds(job: Job, index: bool, save: Save) -> float:
    with _loader(job, index) as loader:
        start = time.perf_counter()
        loader.load_state_dict(save.state)
        batches = iter(loader)
        keys = next(batches)["key"]
        seconds = time.perf_counter() - start
    if keys != save.next_keys:
        raise WrongOutput("the batch after resuming is not the one that would have come")
    return seconds
