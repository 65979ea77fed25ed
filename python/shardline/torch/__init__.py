"""Batches as PyTorch tensors: a `Loader` in place of a DataLoader, or a data set to put in one."""

from shardline.torch._checkpoints import migrate_checkpoint
from shardline.torch._iterable_dataset import IterableDataset
from shardline.torch._loader import Loader

__all__ = ["IterableDataset", "Loader", "migrate_checkpoint"]
