"""A model for Hugging Face's Trainer that records its batches, and a quiet trainer for it."""

import shardline as sl
import torch
import transformers
from shardline.transformers import Trainer

FIELDS = {"n": sl.Int("cls"), "labels": sl.Int("cls")}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.scores = torch.nn.Embedding(100, 3)
        self.seen = []

    def forward(self, n, labels):
        if self.training:
            self.seen.append(n.tolist())
        loss = torch.nn.functional.cross_entropy(self.scores(n), labels % 3)
        return {"loss": loss, "logits": self.scores(n), "n": n}


def arguments(folder, **options):
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "logging_strategy": "no"}
    usual = {"num_train_epochs": 3, "learning_rate": 0.1, "save_steps": 3}
    return transformers.TrainingArguments(str(folder), **quiet | usual | options)


def trainer_of(folder, train, *, options=None, **others):
    return Trainer(Model(), arguments(folder, **options or {}), train_dataset=train, **others)
