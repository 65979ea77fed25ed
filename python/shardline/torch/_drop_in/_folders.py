"""Looks into a torch data set for folders of images, and for how much of their work is native."""

import bisect
import itertools
import operator
import sys
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import shardline as sl
from shardline._fields._translation._draft import name_of
from shardline.torch._drop_in._compile import Compiled

Mode = Literal["native", "workers", "torch"]

_TORCHVISION = "torchvision.datasets.folder.DatasetFolder"
_TIMM = "timm.data.dataset.ImageDataset"
_SUBSET = "torch.utils.data.dataset.Subset"
_CONCAT = "torch.utils.data.dataset.ConcatDataset"


class Part:
    """A data set that is made of no others. `reason` says why it is not all native, if so."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.reason = dataset, _why_unknown(dataset)
        self.transform: Compiled | None = None
        if self.reason:
            return
        self._is_timm = _works_as(dataset, _TIMM)
        self.samples: list[tuple[Any, Any]] = (dataset.reader if self._is_timm else dataset).samples
        given = dataset.transform
        transform = given if isinstance(given, Compiled) else Compiled(given)
        self.transform = transform if transform.native_steps else None
        is_pillow = transform.draft.form == "pillow"
        self.reason = transform.reason or ("the transform makes no tensor" if is_pillow else "")

    def target(self, index: int) -> Any:
        target, change = self.samples[index][1], self.dataset.target_transform
        if target is None and self._is_timm:
            return -1
        return target if change is None else change(target)

    def get(self, index: int) -> Any:
        if self.transform is None:
            return self.dataset[index]
        try:
            with open(self.samples[index][0], "rb", buffering=0) as file:
                pixels = self.transform.decode(file.read())
        except (sl.DataError, OSError):
            # It may load the image after all, or skip it, or raise what its callers expect.
            return self.dataset[index]
        return self.transform.finish(pixels), self.target(index)


class Folders:
    """A data set as it is now, with its transforms compiled. An id counts in all its parts."""

    def __init__(self, dataset: Any) -> None:
        datasets: list[Any] = []
        self._ids = _ids_in(dataset, datasets)
        self.parts = [Part(one) for one in datasets]
        self._starts = [0, *itertools.accumulate(map(len, datasets))]

    def get(self, index: int) -> Any:
        part, own = self.locate(int(self._ids[operator.index(index)]))
        return part.get(own)

    def ids_of(self, indices: Iterable[int]) -> list[int]:
        ids: list[int] = self._ids[[operator.index(index) for index in indices]].tolist()
        return ids

    def locate(self, id: int) -> tuple[Part, int]:
        part = bisect.bisect_right(self._starts, id) - 1
        return self.parts[part], id - self._starts[part]

    @property
    def transform(self) -> Compiled:
        """That of all parts, where the mode is native."""
        assert self.parts[0].transform
        return self.parts[0].transform


def plan(dataset: Any) -> tuple[Folders | None, Mode, str]:
    """Where a data set's samples can be made, and why not natively."""
    if not _holds_folder(dataset):
        return None, "torch", _why_unknown(dataset)
    folders = Folders(dataset)
    transforms = [part.transform for part in folders.parts]
    reason = next((part.reason for part in folders.parts if part.reason), "")
    if not reason and len({repr(one and one.draft) for one in transforms}) > 1:
        reason = "the parts of the data set have different transforms"
    return folders, "torch" if not any(transforms) else "workers" if reason else "native", reason


def _works_as(dataset: Any, known: str) -> bool:
    """Whether it gets its samples as that class does. A subclass may find its files otherwise."""
    base = next((one for one in type(dataset).__mro__ if name_of(one) == known), None)
    return base is not None and all(
        getattr(type(dataset), method, None) is getattr(base, method, None)
        for method in ("__getitem__", "__getitems__", "__len__")
    )


def _holds_folder(dataset: Any) -> bool:
    if _works_as(dataset, _SUBSET):
        return _holds_folder(dataset.dataset)
    if _works_as(dataset, _CONCAT):
        return any(map(_holds_folder, dataset.datasets))
    return _works_as(dataset, _TORCHVISION) or _works_as(dataset, _TIMM)


def _ids_in(dataset: Any, parts: list[Any]) -> NDArray[np.int64]:
    """The id of each of its samples. Data sets that `parts` lacks are added to it."""
    if _works_as(dataset, _SUBSET) and _holds_folder(dataset):
        return _ids_in(dataset.dataset, parts)[np.asarray(dataset.indices, np.int64)]
    if _works_as(dataset, _CONCAT) and _holds_folder(dataset):
        return np.concatenate([_ids_in(one, parts) for one in dataset.datasets])
    before = list(itertools.takewhile(lambda part: part is not dataset, parts))
    if len(before) == len(parts):
        parts.append(dataset)
    return sum(map(len, before)) + np.arange(len(dataset))


def _why_unknown(dataset: Any) -> str:
    """Empty for a folder data set that reads RGB images with Pillow, and has a transform."""
    if _works_as(dataset, _SUBSET):
        return _why_unknown(dataset.dataset)
    if _works_as(dataset, _TORCHVISION):
        module = sys.modules["torchvision.datasets.folder"]
        has_pillow = sys.modules["torchvision"].get_image_backend() == "PIL"
        if dataset.loader not in (module.pil_loader, *[module.default_loader] * has_pillow):
            return f"the data set reads its files with {name_of(dataset.loader)}"
        if name_of(module.pil_loader) != f"{module.__name__}.pil_loader":
            return f"the data set reads its files with {name_of(module.pil_loader)}"
    elif _works_as(dataset, _TIMM):
        if name_of(dataset.reader) != "timm.data.readers.reader_image_folder.ReaderImageFolder":
            return f"the data set reads with {name_of(dataset.reader)}"
        has_more = getattr(dataset, "additional_features", None) is not None
        if dataset.load_bytes or has_more or dataset.input_img_mode != "RGB":
            return "the data set's samples are not just RGB images and targets"
    else:
        return f"{name_of(dataset)} is no folder data set that it knows"
    return "the data set has no transform" if dataset.transform is None else ""
