"""The Loader that gives tensors."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

import shardline as sl
from shardline._sources import Sources
from shardline.torch._transfer import Batch, PinnedMemory, Transfer, each, one_ahead


class Loader(sl.Loader):
    """`shardline.Loader`, with tensors over the same memory in place of arrays.

    It splits the data among ranks itself. It is not a `DataLoader`, so that frameworks do not
    split it again.

    Args:
        device: Where to put the tensors. A copy to a CUDA device runs on a stream of its own, one
            batch ahead. "cuda" is the device that is current when a loop starts.
        pin_memory: Decode straight into page-locked memory. The default is to do so for a CUDA
            `device`.
        options: Those of `shardline.Loader`.
    """

    _bfloat16_as_bits = True
    # Lightning reads this of anything that has a `sampler`.
    batch_sampler = None

    def __init__(
        self,
        sources: Sources | sl.Dataset | sl.Mix,
        fields: Mapping[str, sl.Field],
        batch_size: int,
        *,
        device: torch.device | str | int | None = None,
        pin_memory: bool | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(pin_memory, bool | None):
            raise TypeError(f"pin_memory must be True, False or None, not {pin_memory!r}")
        try:
            self._device = None if device is None else torch.device(device)
        except RuntimeError as error:
            raise ValueError(f"device={device!r}: {error}") from None
        if pin_memory is None:
            pin_memory = self._device is not None and self._device.type == "cuda"
        self._pinned = PinnedMemory() if pin_memory else None
        super().__init__(sources, fields, batch_size, **options)
        self._array_fields = {
            name: _is_bfloat16(field)
            for name, field in fields.items()
            if not isinstance(field, sl.Text | sl.Json | sl.Bytes | sl.Key)
        } | {"__mask__": False}

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls `loader.sampler.set_epoch()`."""
        return self

    def __iter__(self) -> Iterator[Batch]:
        # A generator: Lightning calls iter() before set_epoch().
        if self._pinned is not None:
            self._pinned.choose_gpu(self._device)
        if self._device is None:
            for batch in self._loop():
                yield self._tensors(batch, self._pinned)
            return
        loop = self._loop(ahead=True)
        transfer = Transfer(self._device, self._array_fields)
        # Only a CUDA transfer is sure to have finished with the host's memory when it hands over.
        lender = None if self._device.type == "cuda" else self._pinned
        try:
            for copy in one_ahead(transfer.start(self._tensors(batch, lender)) for batch in loop):
                batch = transfer.finish(copy)
                loop.confirm()
                yield batch
        finally:
            transfer.wait()

    def _allocator(self) -> Callable[[int], NDArray[np.uint8]] | None:
        return None if self._pinned is None else self._pinned.allocate

    def _tensors(self, batch: Batch, lender: PinnedMemory | None = None) -> Batch:
        if lender is not None:
            lender.reclaim()
        return batch | {
            name: each(np.ndarray, partial(_tensor, bfloat16, lender), batch[name])
            for name, bfloat16 in self._array_fields.items()
            if name in batch
        }


def _is_bfloat16(field: sl.Field) -> bool:
    layout = field._build().layout()
    return (layout[0] if layout else field._options().get("dtype")) == "bfloat16"


def _tensor(bfloat16: bool, lender: PinnedMemory | None, array: NDArray[Any]) -> torch.Tensor:
    tensor = torch.from_numpy(array if lender is None else lender.lend(array))
    return tensor.view(torch.bfloat16) if bfloat16 and array.dtype == np.uint16 else tensor
