"""Objects that torch's own DataLoader is given in place of the user's."""

import copy
import os
from typing import Any

from shardline.torch._drop_in._folders import Folders


class Proxy:
    """Its public attributes are those of the object that it stands for."""

    _own: Any

    def __len__(self) -> int:
        return len(self._own)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            setattr(self._own, name, value)


class DatasetProxy(Proxy):
    def __copy__(self) -> Any:
        """A second proxy would write to the same data set."""
        return copy.copy(self._own)

    def __add__(self, other: Any) -> Any:
        return self._own + other


class CompiledDataset(DatasetProxy):
    """Each worker looks into the data set at its first sample, and so after `worker_init_fn`."""

    _pid: int | None

    def __init__(self, dataset: Any) -> None:
        self._own = dataset
        self._forget()

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledDataset, (self._own,)

    def __getitem__(self, index: int) -> Any:
        if self._pid != os.getpid():
            self._folders, self._pid = Folders(self._own), os.getpid()
        return self._folders.get(index)

    def _forget(self) -> None:
        self._pid = None
