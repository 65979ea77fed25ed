"""Gathers an evaluation's results from all ranks: each sample's once, in the data's order."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import find_batch_size, gather_object, recursively_apply

from shardline._loader import _peers
from shardline.torch import Loader
from shardline.torch._transfer import each


class Evaluation:
    """One pass over a loader, whose ranks may differ in the size of a batch."""

    def __init__(
        self,
        loader: Loader,
        to_inputs: Callable[[Any], Any],
        accelerator: Accelerator,
        loss_repeats: int,
    ) -> None:
        self.loader, self._to_inputs = loader, to_inputs
        self._accelerator, self._loss_repeats = accelerator, loss_repeats
        self._samples, self._is_duplicate = 0, False
        # For each gathered row, the process that it came from.
        self._owners: list[int] = []

    def __len__(self) -> int:
        return self.loader._steps()

    def __iter__(self) -> Iterator[Any]:
        # Model-parallel peers, and ranks that each read everything, have the same samples.
        share = self.loader._placement()[:2], _peers.identity(self.loader._ready())
        self.loader.set_epoch(0)
        self._owners = []
        for step, batch in enumerate(self.loader):
            if step == 0:
                shares = gather_object([(share, self.loader._core.stream_heads())])
                own = shares[self._accelerator.process_index]
                self._is_duplicate = any(
                    other[0] == own[0] and not self.loader._core.heads_differ(other[1], own[1])
                    for other in shares[: self._accelerator.process_index]
                )
            batch, is_padding = _without_padding(batch)
            inputs = self._to_inputs(batch)
            self._samples = 0 if is_padding or self._is_duplicate else find_batch_size(inputs)
            for process, count in enumerate(self._gather_count(self._samples)):
                self._owners += [process] * count
            yield inputs

    def total(self) -> int:
        return len(self._owners)

    def gather(self, data: Any) -> Any:
        return recursively_apply(self._gather_tensor, data)

    def in_order(self, results: Any) -> Any:
        """Each rank has a run of the data, and the runs were gathered a batch at a time."""
        order = np.argsort(self._owners, kind="stable")
        return each(
            np.ndarray, lambda rows: rows[order] if rows.shape[:1] == order.shape else rows, results
        )

    def _gather_count(self, count: int) -> list[int]:
        own = torch.tensor([count], device=self._accelerator.device)
        return list(self._accelerator.gather(own).tolist())

    def _gather_tensor(self, rows: torch.Tensor) -> torch.Tensor:
        rows = torch.atleast_1d(rows)  # type: ignore[no-untyped-call]
        # The Trainer weights a batch's loss by repeating it for its own batch size, not ours.
        if rows.shape == (self._loss_repeats,) and ((rows == rows[0]) | rows.isnan()).all():
            rows = rows[:1].repeat(self._samples)
        counts = self._gather_count(len(rows) if self._samples else 0)
        padded = rows.new_zeros(max(1, *counts), *rows.shape[1:])
        own = counts[self._accelerator.process_index]
        padded[:own] = rows[:own]
        parts = self._accelerator.gather(padded).split(len(padded))
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])


def _without_padding(batch: Any) -> tuple[Any, bool]:
    """A batch that is all padding keeps it, since every rank must run the model."""
    if not isinstance(batch, Mapping) or "__mask__" not in batch:
        return batch, False
    mask = batch["__mask__"]
    if mask.all() or not mask.any():
        return batch, not mask.any()

    def real(column: Any) -> Any:
        if isinstance(column, list) and len(column) == len(mask):
            return [item for item, is_real in zip(column, mask.tolist(), strict=True) if is_real]
        is_rows = isinstance(column, torch.Tensor) and column.shape[:1] == mask.shape
        return column[mask] if is_rows else column

    return {name: real(column) for name, column in batch.items()}, False
