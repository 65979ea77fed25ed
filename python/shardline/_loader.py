"""The Loader."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from shardline import _native
from shardline._fields import Field, Output
from shardline._options import encode, seed_of
from shardline._sources import Sources, expand


class Loader:
    """Batches from tar or TFRecord shards, as dicts of NumPy arrays and lists.

    A batch's memory is reused only after it, and every view or tensor over it, is gone.

    Args:
        sources: As for `read_tar`. The format is told by content.
        fields: For each key of a batch, what to put there.
        batch_size: Samples in a batch.
        shuffle: True shuffles blocks of all shards, and samples within a window of blocks.
            "global" is a full permutation.
        seed: With the epoch, decides the order and every random draw.
        shuffle_window: The window in bytes: 1 GiB by default, or 256 MiB for streamed data.
        epochs: Epochs in one `for` loop; None is endless.
        last: An epoch's last batch is "short", or is dropped ("drop"), or is filled with repeats
            ("pad"), in which case every batch has a boolean `__mask__`.
        threads: By default, the cores that this process may use.
        prefetch: Batches prepared ahead of the consumer.
        index: False streams even those files that could be indexed.
        on_error: A bad sample raises, or is left out ("skip"), or gives its place to another
            ("replace").
        max_errors: A count or a fraction of bad samples in one epoch, past which they raise.
    """

    def __init__(
        self,
        sources: Sources,
        fields: Mapping[str, Field],
        batch_size: int,
        *,
        shuffle: bool | Literal["global"] = False,
        seed: int = 0,
        shuffle_window: int | None = None,
        epochs: int | None = 1,
        last: Literal["short", "drop", "pad"] = "short",
        threads: int | None = None,
        prefetch: int = 2,
        index: bool | Literal["auto"] = "auto",
        rank: int | None = None,
        world_size: int | None = None,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        max_errors: float | None = None,
    ) -> None:
        if shuffle not in (False, True, "global"):
            raise ValueError(f'shuffle must be False, True or "global", not {shuffle!r}')
        if rank not in (None, 0) or world_size not in (None, 1):
            raise ValueError("only one rank is supported")
        options = encode(
            {
                "batch_size": batch_size,
                "shuffle": "global" if shuffle == "global" else "window" if shuffle else "none",
                "shuffle_window": shuffle_window,
                "seed": seed_of(seed),
                "epochs": epochs,
                "last": last,
                "threads": threads,
                "prefetch": prefetch,
                "on_error": on_error,
                "max_errors": max_errors,
            }
        )
        _native.Loader.check_options(options)
        outputs = _outputs(fields)
        self._core = _native.Loader(_native.Data(expand(sources), bool(index)), outputs, options)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # A generator, so that a loop takes its epoch at its first batch and not at iter().
        yield from self._core.begin()

    def __len__(self) -> int:
        """The steps of one whole loop."""
        return self._core.steps()

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop start with this epoch."""
        if not 0 <= operator.index(epoch) < 2**32:
            raise ValueError(f"epoch must be from 0 to 2**32 - 1, not {epoch}")
        self._core.set_epoch(epoch)

    def stats(self) -> dict[str, float]:
        """Counts and seconds so far. A stage's seconds are summed over all threads."""
        return self._core.stats()

    def close(self) -> None:
        """Stop the threads and free the idle buffers. Batches already received stay valid."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def _outputs(fields: Mapping[str, Field]) -> list[Output]:
    if not isinstance(fields, Mapping):
        raise TypeError('fields must be a dict, as in {"label": sl.Int("cls")}')
    for name, field in fields.items():
        if not isinstance(name, str) or not isinstance(field, Field):
            raise TypeError(
                f'fields must map names to fields such as sl.Int("cls"), not {name!r} to {field!r}'
            )
        if name == "__mask__":
            raise ValueError('"__mask__" is reserved for last="pad"')
    return [field._output(name) for name, field in fields.items()]
