"""The Loader that gives tensors."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

import shardline as sl
from shardline import _dtypes
from shardline._loader import LoaderOptions, LoaderSources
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
        options: Those of `shardline.Loader`. `map` is given tensors on the CPU, and the arrays and
            tensors in its result go to `device`.
    """

    _bfloat16_as_bits = True
    # Lightning reads this of anything that has a `sampler`.
    batch_sampler = None

    def __init__(
        self,
        sources: LoaderSources,
        fields: Mapping[str, sl.Field],
        batch_size: int,
        *,
        device: torch.device | str | int | None = None,
        pin_memory: bool | None = None,
        **options: Unpack[LoaderOptions],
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
        self._array_fields = _array_fields(fields)

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls `loader.sampler.set_epoch()`."""
        return self

    def __iter__(self) -> Iterator[Any]:
        # A generator: Lightning calls iter() before set_epoch().
        if self._pinned is not None:
            self._pinned.choose_gpu(self._device)
        if self._device is None:
            for batch in self._loop():
                yield self._tensors(batch, self._lender())
            return
        loop = self._loop(ahead=True)
        transfer = Transfer(self._device, None if self._map else self._array_fields)
        lender = self._lender()
        try:
            for copy in one_ahead(transfer.start(self._tensors(batch, lender)) for batch in loop):
                batch = transfer.finish(copy)
                loop.confirm()
                yield batch
        finally:
            transfer.wait()

    def _allocator(self) -> Callable[[int], NDArray[np.uint8]] | None:
        return None if self._pinned is None else self._pinned.allocate

    def _converter(self) -> Callable[[Batch], Batch]:
        return partial(_tensors, _array_fields(self._fields), self._lender())

    def _lender(self) -> PinnedMemory | None:
        # Only a CUDA transfer is sure to have finished with the host's memory when it hands over.
        return None if self._device is not None and self._device.type == "cuda" else self._pinned

    def _tensors(self, batch: Batch, lender: PinnedMemory | None = None) -> Any:
        if lender is not None:
            lender.reclaim()
        if self._map:
            return each(np.ndarray, partial(_tensor, False, None), batch)
        return _tensors(self._array_fields, lender, batch)


def _array_fields(fields: Mapping[str, sl.Field]) -> dict[str, bool]:
    """The columns that can hold arrays, and whether those are the bits of bfloat16."""
    found = {"__mask__": False}
    for name, field in fields.items():
        is_bfloat16 = _dtypes.is_bfloat16(field._options().get("dtype"))
        if isinstance(field, sl.Packed) and field.dtype is None:
            is_bfloat16 = (field._build().layout() or [""])[0] == "bfloat16"
        if is_bfloat16 and field._apply_to_column():
            raise ValueError(f"{name!r}: apply= cannot take bfloat16 here; use float32, or map=")
        if field._holds == "numbers" or field.apply or getattr(field, "ragged", False):
            found[name] = is_bfloat16
    return found


def _tensors(fields: Mapping[str, bool], lender: PinnedMemory | None, batch: Batch) -> Batch:
    return batch | {
        name: each(np.ndarray, partial(_tensor, bfloat16, lender), batch[name])
        for name, bfloat16 in fields.items()
        if name in batch
    }


def _tensor(bfloat16: bool, lender: PinnedMemory | None, array: NDArray[Any]) -> Any:
    if array.dtype.kind not in "biufc":
        return array
    if min(array.strides, default=0) < 0:  # A function's result may be a reversed view.
        array = array.copy()
    tensor = torch.from_numpy(array if lender is None else lender.lend(array))
    return tensor.view(torch.bfloat16) if bfloat16 and array.dtype == np.uint16 else tensor
