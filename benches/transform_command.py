"""The workload that times offline preprocessing as a whole command, from stdin to stdout."""

import io
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benches.checks import WrongOutput
from benches.corpora import Corpus, Sample
from benches.job import MEAN, SIZE, STD, Shard
from benches.process import CALL_TIMEOUT_SECONDS, ROOT
from benches.shards import cache_dir, shards
from benches.workload import Section, Settings, progress, verdict
from benches.writing import members

SAMPLES = 1536
TARGET = 10
MAX_ROUNDS = 3
SCRIPT_ROUNDS = 2
NPY_BYTES = 301_184

OURS = ["-m", "shardline", "transform", "-", "-", "--imagenet-train"]
SCRIPT = ["-m", "benches.contenders.usual_script"]


class OneShard:
    """The first samples of a corpus, however many of its shards they fill."""

    def __init__(self, corpus: Corpus, count: int) -> None:
        self._corpus, self._count = corpus, count
        self.cache_key = f"first-{count}-{corpus.cache_key}"
        self.description = corpus.description
        self.member, self.feature = corpus.member, corpus.feature

    def samples(self, shard: int) -> Iterator[Sample]:
        endless = itertools.chain.from_iterable(map(self._corpus.samples, itertools.count()))
        return itertools.islice(endless, shard * self._count, (shard + 1) * self._count)


class TransformCommand:
    def run(self, settings: Settings) -> Section:
        [whole], [tiny] = (shards(OneShard(settings.photos, n), "tar", 1) for n in (SAMPLES, 1))
        rounds = min(settings.rounds, MAX_ROUNDS)
        commands = {
            "shardline transform": (OURS, rounds),
            "the same, one thread": ([*OURS, "--threads", "1"], rounds),
            "the usual script": (SCRIPT, min(rounds, SCRIPT_ROUNDS)),
        }
        for command in (OURS, SCRIPT):
            _seconds(command, tiny)  # Compiles the bytecode and fills the page cache.
        Path(whole.path).read_bytes()
        starts = [_seconds(command, tiny) for command, _ in commands.values()]
        times: list[list[float]] = [[] for _ in commands]
        for number in range(rounds):
            progress(f"  round {number + 1} of {rounds}")
            for (command, most), own in zip(commands.values(), times, strict=True):
                if number < most:
                    own.append(_seconds(command, whole))

        rows = []
        for label, own, start in zip(commands, times, starts, strict=True):
            seconds, script = median(own), median(times[-1])
            ratios = [script / seconds, (script - starts[-1]) / (seconds - start)]
            row = [label, f"{SAMPLES / seconds:,.0f}", f"{seconds:.2f}", f"{start:.2f}"]
            row += [str(len(own)), *("" if own is times[-1] else f"{r:.2f}x" for r in ratios)]
            row += [f"{TARGET}x: {verdict(ratios[0] >= TARGET)}" if own is times[0] else ""]
            rows.append(row)
        header = ["Command", "Images/s", "Seconds", "Start-up", "Rounds", "Ratio", "Once started"]
        return Section(
            "Transform a shard from stdin to stdout",
            [*header, "Target"],
            rows,
            [
                f"Each `jpg` gets RandomResizedCrop({SIZE}), a flip and normalization, and becomes "
                "a float16 CHW `npy`; `cls` is kept. The script is webdataset, Pillow and "
                "torchvision in one process. Both streams are files in the page cache, and every "
                "output is checked.",
                "Seconds are medians, from the start of the process to its end. Ratio is that "
                "row's rate over the script's. Start-up is the same command on one sample, and the "
                "last ratio takes it from both sides, as a very large shard would.",
                f"Data: {settings.photos.description}; one shard of {SAMPLES:,}. "
                f"Cores: {settings.cores}.",
            ],
        )


def _seconds(arguments: list[str], shard: Shard) -> float:
    with open(shard.path, "rb") as source, tempfile.NamedTemporaryFile(dir=cache_dir()) as output:
        start = time.perf_counter()
        # With a timeout but no pipe to wait on, run() would poll, and add up to 50 ms.
        done = subprocess.run(
            [sys.executable, *arguments],
            stdin=source,
            stdout=output,
            stderr=subprocess.PIPE,
            cwd=ROOT,
            timeout=CALL_TIMEOUT_SECONDS,
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            raise WrongOutput(f"{' '.join(arguments)} failed: {done.stderr.decode()}")
        _check(output.name, shard)
    return seconds


def _check(path: str, shard: Shard) -> None:
    """Every key and label in order, each with a crop of its own in normalized levels."""
    mean, std = (np.array(values, np.float32)[:, None, None] for values in (MEAN, STD))
    found, crops = members(path), set()
    for number, label in enumerate(shard.labels):
        sample = dict(itertools.islice(found, 2))
        npy = sample.get(f"{number:08d}.npy", b"")
        if sample.get(f"{number:08d}.cls") != b"%d" % label or len(npy) != NPY_BYTES:
            raise WrongOutput(f"sample {number} has the wrong members: {list(sample)}")
        image = np.load(io.BytesIO(npy))
        if (image.dtype, image.shape) != (np.float16, (3, SIZE, SIZE)):
            raise WrongOutput(f"sample {number} is {image.dtype} of shape {image.shape}")
        # Undoing the right normalization gives whole numbers from 0 to 255.
        levels = (image[:, ::16, ::16] * std + mean) * 255
        if np.abs(levels - levels.round().clip(0, 255)).max() > 0.25:
            raise WrongOutput(f"sample {number} is not normalized as asked")
        crops.add(levels.tobytes())
    if next(found, None):
        raise WrongOutput("there are more samples than were given")
    if len(crops) < 0.9 * len(shard.labels):
        raise WrongOutput("repeats of a photo have the same crop")
