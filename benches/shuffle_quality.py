"""The workload that counts the labels in each batch, when the shards are sorted by label."""

import random
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benches.checks import WrongOutput
from benches.hollow import SAMPLE_BYTES, hollow_shards
from benches.process import in_fresh_process
from benches.workload import Section, Settings, verdict

SAMPLES = 1_281_167
LABELS = 1000
SHARDS = 1024
BATCH = 256
RANKS = 8
BUFFER = 1000
TARGET = 0.8

Ids = NDArray[np.int64]


class ShuffleQuality:
    def run(self, settings: Settings) -> Section:
        shards = np.array_split(np.arange(SAMPLES), SHARDS)
        with hollow_shards([len(shard) for shard in shards]) as pattern:
            default = _planned(pattern, shuffle=True, world_size=1)
            orders = {
                f"shardline, `shuffle=True`, {RANKS} ranks": _planned(pattern, True, RANKS),
                'shardline, `shuffle="global"`': _planned(pattern, "global", 1),
                f"webdataset, shuffled shards and a buffer of {BUFFER:,}": [
                    in_fresh_process(_buffered, shards)
                ],
            }
        ideal = _labels_per_batch([np.random.default_rng(0).permutation(SAMPLES)])
        ours = _labels_per_batch(default)
        target = f"{TARGET:.0%}: {verdict(bool(ours.mean() >= TARGET * ideal.mean()))}"
        rows = [
            [*_row("shardline, `shuffle=True`", ours, ideal), target],
            *([*_row(name, _labels_per_batch(ids), ideal), ""] for name, ids in orders.items()),
            [*_row("a true permutation", ideal, ideal), ""],
        ]
        note = (
            f"Distinct labels in each full batch of {BATCH}, over one epoch at ImageNet's size: "
            f"{SAMPLES:,} samples of {SAMPLE_BYTES / 1000:.0f} kB, sorted by {LABELS:,} equally "
            f"common labels, in {SHARDS:,} shards. No sample is read: shardline's rows are the "
            "Loader's plan, and webdataset's is its own `shuffle` filter run on sample numbers, as "
            "in one worker."
        )
        header = ["Order", "Mean", "Fewest", "Of a true permutation", "Target"]
        return Section("Shuffle quality", header, rows, [note])


def _planned(pattern: str, shuffle: Any, world_size: int) -> list[Ids]:
    """Each rank's samples for the first epoch."""
    import shardline as sl

    orders = []
    for rank in range(world_size):
        loader = sl.Loader(
            pattern, {"key": sl.Key()}, BATCH, shuffle=shuffle, rank=rank, world_size=world_size
        )
        steps = (loader._ready().planned_ids(0, step) for step in range(len(loader)))
        orders.append(np.fromiter(chain.from_iterable(steps), np.int64))
    return orders


def _buffered(shards: list[Ids]) -> Ids:
    import webdataset

    rng = random.Random(0)
    stream = chain.from_iterable(shard.tolist() for shard in rng.sample(shards, len(shards)))
    return np.fromiter(webdataset.shuffle(BUFFER, rng=rng)(stream), np.int64)


def _labels_per_batch(orders: list[Ids]) -> Ids:
    if not np.array_equal(np.sort(np.concatenate(orders)), np.arange(SAMPLES)):
        raise WrongOutput("the epoch does not give each sample once")
    batches = np.concatenate([ids[: len(ids) // BATCH * BATCH] for ids in orders])
    labels = np.sort(batches.reshape(-1, BATCH) * LABELS // SAMPLES)
    return np.asarray(1 + np.count_nonzero(np.diff(labels), axis=1))


def _row(name: str, labels: Ids, ideal: Ids) -> list[str]:
    return [name, f"{labels.mean():.1f}", str(labels.min()), f"{labels.mean() / ideal.mean():.1%}"]
