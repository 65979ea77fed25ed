"""The races over audio clips, and over windows of a time series."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benches.checks import WrongOutput
from benches.corpora import Sample
from benches.job import CLIP_BATCH, CLIP_RATE, CLIP_SECONDS, MODEL_RATE, WINDOW, WINDOW_BATCH, Job
from benches.parquet import Numbers
from benches.race import Contender, Race, Target


@dataclass
class Clips:
    """Noise whose spectrum falls as music's does, so that FLAC takes it to about 60%."""

    channels: int
    member = "flac"
    feature = ""

    def __post_init__(self) -> None:
        kind = "mono" if self.channels == 1 else "stereo"
        self.cache_key = f"clips-{kind}-1"
        self.description = f"{CLIP_SECONDS} s of {kind} noise as 16-bit FLAC at 44.1 kHz"

    def samples(self, shard: int) -> Iterator[Sample]:
        import soundfile

        count, rng = CLIP_SECONDS * CLIP_RATE, np.random.default_rng(shard)
        slope = 1 + (np.fft.rfftfreq(count, 1 / CLIP_RATE) / 300) ** 1.5
        for label in range(shard * 4 * CLIP_BATCH, (shard + 1) * 4 * CLIP_BATCH):
            noise = np.fft.irfft(np.fft.rfft(rng.normal(size=(self.channels, count))) / slope)
            noise[1:] = 0.6 * noise[:1] + 0.4 * noise[1:]
            file = io.BytesIO()
            soundfile.write(file, (0.7 * noise / abs(noise).max()).T, CLIP_RATE, format="FLAC")
            yield Sample(f"{label:06d}", file.getvalue(), label)


def _check_clips(seconds: int, job: Job, items: Iterable[Iterable[Any]]) -> int:
    seen: list[int] = []
    for clips, labels in items:
        if clips.shape[1:] != (1, seconds * MODEL_RATE) or clips.dtype != np.float32:
            raise WrongOutput(f"the clips are {clips.dtype} {clips.shape}")
        if not (((loudness := clips.std((1, 2))) > 0.05) & (loudness < 0.3)).all():
            raise WrongOutput("a clip is silent or too loud")
        seen += labels.tolist()
    if sorted(seen) != job.labels:
        raise WrongOutput("the labels are not those that were written")
    return len(seen)


def _audio(channels: int, seconds: int | None) -> Race:
    what = f"random crops of {seconds} s" if seconds else "whole clips"
    options, peer = dict[str, object](seconds=seconds), ("webdataset", "soundfile", "soxr")
    return Race(
        f"Audio: {what}, from {'mono' if channels == 1 else 'stereo'} FLAC",
        f"Shuffled mono batches of {CLIP_BATCH} at 16 kHz. webdataset runs in one persistent "
        "DataLoader worker for each core. soundfile seeks to the crop, and soxr resamples that.",
        lambda _: Clips(channels),
        lambda settings: 2 * settings.cores,
        partial(_check_clips, seconds or CLIP_SECONDS),
        (
            Contender("shardline", "shardline", "sequences:clips", ("shardline",), options=options),
            Contender(
                "webdataset",
                "webdataset, soundfile, soxr",
                "sequences:their_clips",
                peer,
                options=options,
            ),
        ),
        (Target(3 if seconds else 1.5),),
    )


def _check_windows(job: Job, items: Iterable[Iterable[Any]]) -> int:
    starts: list[int] = []
    for inputs, targets in items:
        rows = np.concatenate([inputs[:, :, 0], targets.reshape(-1, 1)], 1)
        if inputs.shape[1:] != (WINDOW, SERIES.width) or (np.diff(rows) != 1).any():
            raise WrongOutput("a window is not of neighbouring rows")
        starts += rows[:, 0].tolist()
    if sorted(starts) != job.labels[:-WINDOW]:
        raise WrongOutput("the windows are not each there once")
    return len(starts)


SERIES = Numbers("series-1", "a series of 200,000 rows of 14 float32", "float32", "", 14, 200_000)
_KERAS = ("keras", "tensorflow")

RACES = {
    "audio-crops": _audio(2, 4),
    "audio-crops-mono": _audio(1, 4),
    "audio-whole": _audio(2, None),
    "windows": Race(
        "Windows over a time series",
        f"Shuffled batches of {WINDOW_BATCH} windows of {WINDOW} rows, each with one number of the "
        "next row as its target. Keras has the series in memory.",
        lambda _: SERIES,
        lambda _: 1,
        _check_windows,
        (
            *(
                Contender(
                    f"shardline-{kind}",
                    f"shardline, {kind}",
                    "sequences:windows",
                    ("shardline",),
                    "table.parquet",
                    {"kind": kind},
                )
                for kind in ("Arrays", "Csv", "Parquet")
            ),
            Contender(
                "keras",
                "timeseries_dataset_from_array",
                "sequences:their_windows",
                _KERAS,
                "table.parquet",
                max_rounds=3,
            ),
        ),
        (Target(10, ("keras",)),),
    ),
}
