"""A Lightning model that records its batches, and a quiet trainer for it."""

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.scores = torch.nn.Embedding(100, 3)
        self.seen, self.validated = [], []

    def training_step(self, batch):
        self.seen.append(batch["n"].tolist())
        return torch.nn.functional.cross_entropy(self.scores(batch["n"]), batch["n"] % 3)

    def validation_step(self, batch):
        self.validated.extend(batch["n"].tolist())

    def predict_step(self, batch):
        return batch["n"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


def trainer(folder, **options):
    return lightning.Trainer(
        accelerator="cpu",
        default_root_dir=folder,
        logger=False,
        enable_checkpointing="callbacks" in options,
        enable_model_summary=False,
        enable_progress_bar=False,
        **options,
    )
