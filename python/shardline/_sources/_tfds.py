"""Folders that TensorFlow Datasets prepared."""

import functools
import os
from typing import Literal

from shardline import _native
from shardline._options import check_choice
from shardline._sources._dataset import Dataset
from shardline._sources._index import Index, mode_of
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._subsets import Reopened
from shardline._suggest import suggests_keywords


class Tfds(Dataset):
    """A `Dataset` over a folder that TensorFlow Datasets prepared. It needs no TensorFlow.

    A field names a feature, and a nested one as `objects.bbox` or `objects/bbox`. `Array` gives a
    tensor the dtype and shape that TFDS gives it. `data[i]` is the serialized Example.

    Args:
        folder: The path or URL of a version, such as `mnist/3.0.1`, or of a folder that has only
            one below it.
        split: As in TFDS: "train", "train+test", "all", "train[:90%]", "train[100:-5]" or
            "train[:4shard]". It may be left out if the dataset has only one.
        index: As for `Dataset`. Only the shards that `split` needs are opened.
        on_error: As for `Dataset`. A shard with fewer samples than dataset_info.json lists is
            corrupt too.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """

    _opened: Reopened

    @suggests_keywords
    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        split: str | None = None,
        index: Index = "auto",
        on_error: Literal["raise", "skip"] = "raise",
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        if not isinstance(split, str | None):
            raise TypeError(f'split must be one string, such as "train+test", not {split!r}')
        check_choice("on_error", on_error, ("raise", "skip"))
        if (mode := mode_of(index)) is False:
            raise ValueError("a Tfds needs an index; to stream, give a Loader the shards")
        indexes = mode if isinstance(mode, str) else None
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        remote.admit([name := os.fspath(folder), indexes])
        # A copy in another process opens this version, even if another has been prepared since.
        found = _native.find_tfds(name, remote.native)
        self._on_error = on_error
        self._opened = Reopened(
            functools.partial(_open, found, split, indexes, remote, on_error == "skip")
        )

    @property
    def classes(self) -> list[str]:
        """The names of a ClassLabel's classes, by number.

        That is the ClassLabel `label`, or else the supervised target, the only one, or the only
        nested `label`. Without any such, the list is empty.
        """
        return list(self._opened.names)


def _open(
    folder: str, split: str | None, indexes: str | None, remote: Remote, skips: bool, is_again: bool
) -> tuple[_native.Data, list[str]]:
    data, classes = _native.open_tfds(folder, split, indexes, remote.native, is_again)
    return data.settled(skips, quiet=is_again), classes
