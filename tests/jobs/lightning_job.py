"""Two ranks that Lightning launches itself: python lightning_job.py FOLDER

Each writes what it received from FOLDER's shards, through a Loader and through a spawned worker.
Both are made before there is a process group, and Lightning sets WORLD_SIZE but not RANK.
"""

import json
import sys
from pathlib import Path

import shardline as sl
import shardline.torch
import torch


def main():
    # Not at the top, where each spawned worker would import it too.
    from lightning_model import Model, trainer

    folder = Path(sys.argv[1])
    arguments = sorted(folder.glob("*.tar")), {"n": sl.Int("cls")}, 4
    loader = shardline.torch.Loader(*arguments, shuffle=True)
    dataset = shardline.torch.IterableDataset(*arguments, shuffle=True)

    model, fitter = Model(), trainer(folder, devices=2, strategy="ddp", max_epochs=2)
    fitter.fit(model, loader)

    workers = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=1, multiprocessing_context="spawn"
    )
    received = {"loader": model.seen, "worker": [batch["n"].tolist() for batch in workers]}
    (folder / f"rank-{fitter.global_rank}.json").write_text(json.dumps(received))
    fitter.strategy.barrier()


if __name__ == "__main__":
    main()
