"""PyTorch: a `DataLoader` and transforms for code that you have, and a `Loader` of tensors."""

from shardline.torch._checkpoints import migrate_checkpoint
from shardline.torch._drop_in._compile import compile_transform
from shardline.torch._drop_in._data_loader import DataLoader
from shardline.torch._iterable_dataset import IterableDataset
from shardline.torch._loader import Loader

__all__ = ["DataLoader", "IterableDataset", "Loader", "compile_transform", "migrate_checkpoint"]
