"""The Loader that gives tensors."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

import shardline as sl
from shardline import _dtypes
from shardline._loader import _accelerate
from shardline._loader._loader import LoaderOptions, LoaderSources
from shardline._loader._peers import Loop
from shardline._objects import as_array
from shardline.torch._mesh import Mesh, group_of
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
        mesh: The data-parallel part of a `DeviceMesh`, such as `mesh["dp"]`, or its process group.
            The rank and world size come from it, so that tensor-, context- and pipeline-parallel
            peers get the same batches.
        options: Those of `shardline.Loader`. `map` is given tensors on the CPU, and the arrays and
            tensors in its result go to `device`.
    """

    _bfloat16_as_bits = True
    # Lightning reads this of anything that has a `sampler`.
    batch_sampler = None
    # Whether Accelerate's `prepare` has seen the loader, and what `len()` gave before that.
    _is_prepared = False
    _unprepared_length: int | None = None

    def __init__(
        self,
        sources: LoaderSources,
        fields: Mapping[str, sl.Field],
        batch_size: int | None = None,
        *,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        device: torch.device | str | int | None = None,
        pin_memory: bool | None = None,
        mesh: Mesh | None = None,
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
        if mesh is not None:
            if options.get("rank") is not None or options.get("world_size") is not None:
                raise ValueError("mesh= gives the rank and world size; pass it or them, not both")
            self._group = group_of(mesh)
        super().__init__(sources, fields, batch_size, batch_sampler=batch_sampler, **options)
        self._array_fields = _array_fields(fields)

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls `loader.sampler.set_epoch()`."""
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type[Self]:
        # `prepare` returns what it does not know. Its `isinstance` is the only sign that it ran.
        if sys._getframe(1).f_globals.get("__name__") == "accelerate.accelerator":
            self._is_prepared = True
        return type(self)

    def __len__(self) -> int:
        """The steps of one whole loop."""
        length = super().__len__()
        if not self._is_prepared:
            self._unprepared_length = length
        return length

    def _looks_ahead(self) -> bool:
        return self._device is not None

    def _loop(self, *, confirms: bool = False) -> Loop:
        if self._pinned is not None:
            self._pinned.choose_gpu(self._device)
        return super()._loop(confirms=confirms)

    @contextlib.contextmanager
    def _presenting(self, loop: Loop) -> Iterator[Iterator[Any]]:
        batches: Iterator[Any] = map(partial(self._tensors, lender=self._lender()), loop)
        with contextlib.ExitStack() as stack:
            stack.enter_context(_accelerate.as_active_loader(loop.ended_epoch))
            if self._placement().world_size > 1:
                length, is_prepared = self._unprepared_length, self._is_prepared
                stack.enter_context(_accelerate.guarding_schedulers(length, is_prepared))
            if self._device is not None:
                transfer = Transfer(self._device, None if self._map else self._array_fields)
                stack.callback(transfer.wait)
                batches = map(transfer.finish, one_ahead(map(transfer.start, batches)))
            yield batches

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
            is_bfloat16 = field._dtype_name() == "bfloat16"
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
    if type(array) is not np.ndarray:
        array = as_array(array)
    if min(array.strides, default=0) < 0:  # A function's result may be a reversed view.
        array = array.copy()
    tensor = torch.from_numpy(array if lender is None else lender.lend(array))
    return tensor.view(torch.bfloat16) if bfloat16 and array.dtype == np.uint16 else tensor
