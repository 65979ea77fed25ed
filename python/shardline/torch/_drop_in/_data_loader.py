"""torch's DataLoader, with the native loader behind it where the data set allows."""

import contextlib
import copy
import logging
import sys
from typing import Any, TypeVar

import torch
from torch.utils.data import _utils, dataloader

from shardline._loader import _ranks
from shardline.torch._drop_in import _rebuilt
from shardline.torch._drop_in._batches import NativeBatches, NativeLoader
from shardline.torch._drop_in._folders import Folders, Mode, plan
from shardline.torch._drop_in._proxies import CompiledDataset

T = TypeVar("T", covariant=True)

_SAYS = {
    "native": "reads, decodes and transforms natively, on threads",
    "workers": "runs the first steps of the transform natively, and the rest in torch's workers",
    "torch": "is torch's own DataLoader here",
}


class DataLoader(torch.utils.data.DataLoader[T]):
    """`torch.utils.data.DataLoader`, with the same arguments, order and batches, but faster.

    Over `ImageFolder`, `DatasetFolder`, timm's `ImageDataset`, and `Subset` and `ConcatDataset` of
    those, it runs on native threads if `Image.from_transform` knows the whole transform. If that
    knows only the first steps, they run natively in torch's workers. Otherwise it is torch's
    DataLoader. The logger `shardline` says which, and so does `report()`.
    """

    # It has no `__init__`, since Lightning builds it anew from its signature and attributes.

    def report(self) -> str:
        """Which mode it runs in and why, and in native mode what sets the pace."""
        _, mode, sentence = self._plan()
        loader = self._native().loader if mode == "native" else None
        return sentence if loader is None else f"{sentence}\n{loader.report()}"

    def _plan(self, obstacle: str = "") -> tuple[Folders | None, Mode, str]:
        """Made for each epoch, since scripts change a data set's transform and files."""
        folders, mode, reason = plan(self.dataset)
        if mode != "torch" and self.batch_sampler is None:
            mode, reason = "torch", "batch_size is None"
        elif mode == "native" and torch.utils.data.get_worker_info():
            mode, reason = "workers", "it is itself in a worker"
        elif mode == "native" and obstacle:
            mode, reason = "workers", obstacle
        because = f", because {reason}" if reason else ""
        return folders, mode, f"shardline's DataLoader {_SAYS[mode]}{because}."

    def _announced_plan(self, obstacle: str = "") -> tuple[Any, Mode]:
        folders, mode, sentence = self._plan(obstacle)
        if vars(self).get("_said") != sentence:
            vars(self)["_said"] = sentence
            level = logging.INFO if mode == "native" else logging.WARNING
            logging.getLogger("shardline").log(level, sentence)
        return folders, mode

    def _native(self) -> NativeLoader:
        native: NativeLoader = vars(self).setdefault("_native_loader", NativeLoader())
        return native

    def _twin(self, **attributes: Any) -> "DataLoader[T]":
        """A copy that shares the native loader. torch lets nobody set these attributes."""
        twin = copy.copy(self)
        vars(twin).update(attributes, _native_loader=self._native())
        return twin

    def _get_iterator(self) -> Any:
        folders, mode = self._announced_plan()
        if mode == "native":
            return _NativeIterator(self, folders)
        twin = self._twin(dataset=CompiledDataset(self.dataset)) if mode == "workers" else self
        return super(DataLoader, twin)._get_iterator()

    def __getstate__(self) -> dict[str, Any]:
        # What Accelerate was shown is built from the loader, so it cannot be restored before it.
        return {name: value for name, value in vars(self).items() if name != "_shown"}

    def __getattribute__(self, name: str) -> Any:
        # Accelerate makes a plain DataLoader of the attributes, so it is shown ones that stay fast.
        if name in _rebuilt.NAMES and sys._getframe(1).f_globals.get("__name__") == _rebuilt.BY:
            shown, option = vars(self).setdefault("_shown", {}), _rebuilt.obstacle()
            if option not in shown:
                shown[option] = _rebuilt.attributes(self, option)
            if name in shown[option]:
                return shown[option][name]
        return super().__getattribute__(name)


class _NativeIterator(dataloader._BaseDataLoaderIter):
    """It draws from torch's generator when the iterator that it replaces would, and as often."""

    def __init__(self, loader: DataLoader[Any], folders: Folders) -> None:
        super().__init__(loader)
        # With persistent workers the loader holds on to this, so this holds a copy of the loader.
        self._loader, self._folders, self._resets = loader._twin(), folders, 0
        # How many lists torch's workers would be ahead.
        self._ahead = loader.num_workers * (loader.prefetch_factor or 0)
        if self._num_workers:
            self._reset(loader, first_iter=True)
        else:
            self._begin()

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._resets += not first_iter
        self._begin()

    def _begin(self) -> None:
        # Ranks often share a seed. Peers that are to get the same batches share a sampler's rank.
        sampler = getattr(self._index_sampler, "sampler", self._index_sampler)
        rank, count = getattr(sampler, "rank", (_ranks.announced() or (0, 1))[0]), None
        with contextlib.suppress(TypeError, NotImplementedError):
            count = len(self)
        seed = (int(self._base_seed), self._resets, rank)
        self._batches = NativeBatches(
            self._loader, self._folders, self._sampler_iter, count=count, seed=seed
        )
        self._batches.lists.take(self._ahead)

    def _next_data(self) -> Any:
        self._batches.lists.take(1 + self._ahead)
        batch = next(self._batches)
        if not self._pin_memory:
            return batch
        pin: Any = _utils.pin_memory.pin_memory
        return pin(batch, self._pin_memory_device)
