"""Readers of audio clips and of windows: shardline, webdataset with soundfile, and Keras."""

import io
import random
from pathlib import Path
from typing import Any

import numpy as np

from benches.contenders.common import deferred
from benches.job import CLIP_BATCH, MODEL_RATE, WINDOW, WINDOW_BATCH, Job, Reader


def clips(job: Job, *, seconds: int | None) -> Reader:
    import shardline as sl

    fields = {"clip": sl.Audio("flac", rate=MODEL_RATE, seconds=seconds), "label": sl.Int("cls")}
    loader = sl.Loader(job.paths, fields, CLIP_BATCH, shuffle=True, threads=job.threads)
    return Reader(deferred(lambda: loader), dict.values)


def their_clips(job: Job, *, seconds: int | None) -> Reader:
    import soundfile
    import soxr
    import torch
    import webdataset

    def decode(sample: dict[str, Any]) -> tuple[Any, int]:
        with soundfile.SoundFile(io.BytesIO(sample["flac"])) as file:
            count = seconds * file.samplerate if seconds else file.frames
            file.seek(random.randint(0, file.frames - count))
            samples = file.read(count, "float32")
            # Far faster than `mean` over so short an axis.
            mono = (samples[:, 0] + samples[:, 1]) / 2 if samples.ndim == 2 else samples
            return soxr.resample(mono, file.samplerate, MODEL_RATE)[None], int(sample["cls"])

    torch.set_num_threads(1)
    dataset = webdataset.WebDataset(job.paths, shardshuffle=False).shuffle(CLIP_BATCH)
    loader = torch.utils.data.DataLoader(
        dataset.map(decode).batched(CLIP_BATCH),
        batch_size=None,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return Reader(deferred(lambda: ([own.numpy() for own in batch] for batch in loader)))


def _series(job: Job) -> Any:
    import pandas as pd

    return pd.read_parquet(job.paths[0]).drop(columns="label")


def windows(job: Job, *, kind: str) -> Reader:
    import shardline as sl

    series, inputs, last = _series(job), slice(WINDOW), slice(WINDOW, None)
    fields = {"x": sl.Float(series.columns, steps=inputs), "y": sl.Float("x0", steps=last)}
    if kind == "Arrays":
        rows: sl.Dataset = sl.Arrays(x=np.ascontiguousarray(series), x0=series["x0"])
        fields["x"] = sl.Float("x", shape=series.shape[1], steps=inputs)
    elif kind == "Csv":
        series.to_csv(path := Path(job.paths[0]).with_suffix(".csv"), index=False)
        rows = sl.Csv(path)
    else:
        rows = sl.Dataset(job.paths)
    loader = sl.Loader(
        rows.windows(WINDOW + 1), fields, WINDOW_BATCH, shuffle=True, threads=job.threads
    )
    return Reader(deferred(lambda: loader), dict.values)


def their_windows(job: Job) -> Reader:
    import keras

    series = np.ascontiguousarray(_series(job))
    dataset = keras.utils.timeseries_dataset_from_array(
        series[:-1], series[WINDOW:, 0], WINDOW, batch_size=WINDOW_BATCH, shuffle=True
    )
    return Reader(deferred(dataset.as_numpy_iterator))
