"""Hugging Face's Trainer, for a `shardline.torch.Loader` as its train or eval data set."""

from shardline.transformers._trainer import Trainer

__all__ = ["Trainer"]
