"""A job for torchrun: python torchrun_job.py FOLDER RUN...

Each run trains for three epochs on FOLDER's shards, from its checkpoint if it has one, and logs
what every rank received. A run written as NAME:STEP is killed at that step.
"""

import json
import os
import signal
import sys
from pathlib import Path

import shardline as sl
import shardline.torch
import torch
import torch.distributed as dist

# If it is imported after init_process_group, its default arguments keep the group alive. Gloo's
# threads then outlast destroy_process_group, and can abort the process while Python shuts down.
import torch.distributed.nn

EPOCHS = 3
CHECKPOINT_EVERY = 4
FIELDS = {"n": sl.Int("cls")}


def train(loader, folder, kill_at):
    torch.manual_seed(0)
    layers = torch.nn.Embedding(100, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    parts = {"model": model.module, "optimizer": optimizer, "loader": loader}
    step, checkpoint = 0, folder / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    for epoch in range(step // len(loader), EPOCHS):
        loader.set_epoch(epoch)
        for batch in loader:
            if step == kill_at:
                dist.barrier()
                os.kill(os.getpid(), signal.SIGKILL)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(batch["n"]), batch["n"] % 3).backward()
            optimizer.step()
            step += 1
            with open(folder / f"rank-{dist.get_rank()}.jsonl", "a") as log:
                print(json.dumps(batch["n"].tolist()), file=log)
            if step % CHECKPOINT_EVERY == 0 and dist.get_rank() == 0:
                saved = {name: part.state_dict() for name, part in parts.items()}
                torch.save(saved | {"step": step}, checkpoint)
    torch.save(model.module.state_dict(), folder / f"weights-{dist.get_rank()}.pt")


def main():
    folder = Path(sys.argv[1])
    shards = sorted(folder.glob("*.tar"))
    dist.init_process_group("gloo")
    for run in sys.argv[2:]:
        name, _, kill_at = run.partition(":")
        (folder / name).mkdir(exist_ok=True)
        loader = shardline.torch.Loader(shards, FIELDS, 4, shuffle=True, seed=5)
        train(loader, folder / name, int(kill_at) if kill_at else None)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
