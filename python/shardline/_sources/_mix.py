"""Several sources as one."""

import math
from collections.abc import Iterable

from shardline import _native
from shardline._settings import Settings
from shardline._sources._dataset import Dataset
from shardline._sources._iterables import Dicts, Stream, stream_or_shards
from shardline._sources._names import Source, Sources
from shardline._sources._subsets import Columns
from shardline._suggest import suggests_keywords


class Mix(Settings):
    """Sources that each give a share of the samples, for a `Loader` with `steps_per_epoch`.

    Every run of samples has the shares almost exactly, and each source cycles at its own pace.

    Args:
        sources: Each is a `Dataset`, shards as for `read_tar`, or an iterable of dicts.
        weights: The shares, in any unit. By default they are equal.
    """

    sources: "list[Dataset | Stream | list[Source]]"
    weights: list[float]

    @suggests_keywords
    def __init__(
        self,
        sources: "Iterable[Dataset | Sources | Dicts | Columns]",
        *,
        weights: Iterable[float] | None = None,
    ) -> None:
        if isinstance(sources, str | Dataset | Columns):
            raise TypeError("a Mix takes a list of sources")
        parts = [
            one if isinstance(one, Dataset | Stream) else stream_or_shards(one) for one in sources
        ]
        shares = [1.0] * len(parts) if weights is None else [float(one) for one in weights]
        self._set(sources=parts, weights=shares)

    def __repr__(self) -> str:
        sources = [[*map(_shown, one)] if isinstance(one, list) else one for one in self.sources]
        return f"Mix({sources!r}, weights={self.weights!r})"

    def _check(self) -> None:
        if len(self.weights) != len(self.sources) or not self.sources:
            raise ValueError("a Mix needs at least one source, and as many weights as sources")
        if not (min(self.weights) >= 0 and 0 < sum(self.weights) < math.inf):
            raise ValueError("weights must be finite and not negative, and one must be positive")


def _shown(source: object) -> object:
    return _native.Sources.shown(source) if isinstance(source, str) and ":" in source else source
