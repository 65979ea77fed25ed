"""Right and wrong ways to give two ranks their loaders. See test_peers.py."""

import itertools
import os
import random
import shutil
import sys
import time
from pathlib import Path

import shardline as sl
import shardline.torch
import torch
import torch.distributed as dist
from jobs.cases import RANK, case, run
from loops import NUMBER, flat, numbers
from torch.distributed.device_mesh import init_device_mesh

FOLDER = Path(sys.argv[1])
SHARDS = sorted(FOLDER.glob("*.tar"))
ALONE = {"rank": 0, "world_size": 1}
os.environ["SHARDLINE_PEER_TIMEOUT"] = "3"
BUILT_EARLY = sl.Loader(SHARDS, NUMBER, 2, shuffle=True, seed=99)


def loader(sources=SHARDS, **options):
    return sl.Loader(sources, NUMBER, 2, **options)


def train(batches):
    """Goes in step with the other rank, as gradients make it, and ends with it if it raises."""
    seen, batches, failure = [], iter(batches), None
    while True:
        try:
            batch = next(batches, None)
        except ValueError as error:
            batch, failure = None, error
        running = torch.tensor(int(batch is not None))
        dist.all_reduce(running)
        if failure:
            raise failure
        if running < 2:
            return seen
        seen += batch["n"].tolist()


class Stream:
    def __init__(self, order):
        self.order = list(order)

    def __iter__(self):
        return ({"__key__": f"{n:06d}", "cls": b"%d" % n} for n in self.order)


def shuffled(seed):
    return Stream(random.Random(seed).sample(range(96), 96))


def in_workers(sources, context):
    dataset = shardline.torch.IterableDataset(sources, NUMBER, 2)
    return torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=1, multiprocessing_context=context
    )


@case
def built_before_the_process_group():
    return train(BUILT_EARLY)


@case
def same_loader():
    return train(loader(shuffle=True))


@case
def copies_in_other_folders():
    (folder := FOLDER / f"copy-{RANK}").mkdir()
    return train(loader([shutil.copy(shard, folder) for shard in SHARDS], shuffle=True))


@case
def extra_loader_on_one_rank():
    if RANK == 0:
        next(iter(loader(SHARDS[:1])))
    else:
        list(loader(SHARDS[1:2], shuffle=True, seed=7))
    return train(loader())


@case
def late_peer():
    time.sleep(RANK)
    return flat(numbers(loader()))


@case
def one_rank_is_epochs_ahead():
    batches = loader(shuffle=True)
    for turn in (0, 1):
        if turn == RANK:
            epochs = [flat(numbers(batches)) for _ in range(1 + RANK * 2)]
        dist.barrier()
    if RANK == 0:
        epochs += [flat(numbers(batches)) for _ in range(2)]
    return epochs[2]


@case
def unused_seed_by_rank():
    return train(loader(seed=RANK))


@case
def split_shards_read_alone():
    return train(loader(SHARDS[RANK::2], **ALONE))


@case
def split_stream_read_alone():
    return train(loader(Stream(range(RANK, 96, 2)), **ALONE))


@case
def stream_with_one_seed():
    return train(loader(shuffled(0), steps_per_epoch=24))


@case
def validation_read_alone():
    return flat(numbers(loader(**ALONE))) if RANK == 0 else []


@case
def same_loader_in_workers():
    return train(in_workers(SHARDS, "fork"))


@case
def split_shards():
    return train(loader(SHARDS[RANK::2]))


@case
def split_shards_in_forked_workers():
    return train(in_workers(SHARDS[RANK::2], "fork"))


@case
def split_shards_in_spawned_workers():
    return train(in_workers(SHARDS[RANK::2], "spawn"))


@case
def shards_in_another_order():
    return train(loader(SHARDS[:: 1 - 2 * RANK]))


@case
def split_stream():
    return train(loader(Stream(range(RANK, 96, 2)), steps_per_epoch=12))


@case
def stream_with_a_seed_by_rank():
    return train(loader(shuffled(RANK), steps_per_epoch=24))


@case
def seed_by_rank():
    return train(loader(shuffle=True, seed=RANK))


@case
def epoch_by_rank():
    batches = loader(shuffle=True)
    batches.set_epoch(RANK)
    return train(batches)


@case
def seed_by_rank_after_a_shared_pass():
    train(loader(shuffle=True))
    return train(loader(shuffle=True, seed=RANK))


def after_a_look_on_rank_0(sets_epoch):
    batches = loader(shuffle=True)
    if RANK == 0:
        list(itertools.islice(batches, 10))
    if sets_epoch:
        batches.set_epoch(0)
    return train(batches)


@case
def look_on_one_rank():
    return after_a_look_on_rank_0(sets_epoch=False)


@case
def look_on_one_rank_and_set_epoch():
    return after_a_look_on_rank_0(sets_epoch=True)


@case
def break_on_all_ranks():
    batches = loader(shuffle=True)
    train(itertools.islice(batches, 10))
    return train(batches)


@case
def state_loaded_on_one_rank():
    earlier, batches = loader(shuffle=True), loader(shuffle=True)
    numbers(batch for _, batch in zip(range(3), earlier, strict=False))
    if RANK == 0:
        batches.load_state_dict(earlier.state_dict())
    return train(batches)


@case
def validation_on_rank_0():
    train(loader(SHARDS[:3]))
    return flat(numbers(loader(SHARDS[3:]))) if RANK == 0 else []


@case
def validation_built_everywhere_and_read_on_rank_0():
    validation = loader(SHARDS[3:])
    dist.barrier()
    return [numbers(validation) for _ in range(2)] if RANK == 0 else []


def with_mesh(shape, part):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp"))
    return train(shardline.torch.Loader(SHARDS, NUMBER, 2, shuffle=True, mesh=part(mesh)))


@case
def tensor_parallel_mesh():
    return with_mesh((1, 2), lambda mesh: mesh["dp"])


@case
def tensor_parallel_group():
    return with_mesh((1, 2), lambda mesh: mesh.get_group("dp"))


@case
def data_parallel_mesh():
    return with_mesh((2, 1), lambda mesh: mesh)


@case
def whole_mesh():
    return with_mesh((1, 2), lambda mesh: mesh)


if __name__ == "__main__":
    run()
