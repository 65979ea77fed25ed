"""The workload that measures how far `scaled_decode` moves pixels from the exact path."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benches.contenders.common import jpegs
from benches.corpora import Corpus
from benches.job import RESIZE, SIZE
from benches.process import in_fresh_process
from benches.shards import shards
from benches.workload import Section, Settings

CROPS_PER_PHOTO = 4


@dataclass(frozen=True)
class ScaledError:
    corpus: Callable[[Settings], Corpus]

    def run(self, settings: Settings) -> Section:
        corpus = self.corpus(settings)
        [shard] = shards(corpus, "tar", 1)
        return Section(
            "The error of `scaled_decode`",
            ["Output", "Mean", "99.9th percentile", "Maximum"],
            in_fresh_process(_rows, shard.path),
            [f"The distance from the exact path, in levels of 255. Data: {corpus.description}."],
        )


def _rows(path: str) -> list[list[str]]:
    import shardline as sl

    photos = list(jpegs([path]))
    cases: list[tuple[str, int, sl.RandomResizedCrop | sl.CenterCrop, int]] = [
        (f"Train, {SIZE}", SIZE, sl.RandomResizedCrop(), CROPS_PER_PHOTO),
        (f"Eval, {SIZE}", SIZE, sl.CenterCrop(resize=RESIZE), 1),
        *((f"Centre crop, {size}", size, sl.CenterCrop(), 1) for size in (512, 1024)),
    ]
    rows = []
    for label, size, crop, copies in cases:
        exact, scaled = (
            sl.decode_images(photos * copies, sl.Image(size=size, crop=crop, scaled_decode=scaled))
            for scaled in (False, True)
        )
        errors = np.abs(exact.astype(np.int16) - scaled)
        tail = np.percentile(errors, 99.9)
        rows.append([label, f"{errors.mean():.2f}", f"{tail:.0f}", str(errors.max())])
    return rows
