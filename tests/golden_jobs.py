"""The shards and the jobs from which the files in golden/ were saved."""

import json
import os
from pathlib import Path

import shardline as sl
from builders import TAR_END, numbered_tfrecords, tar_member, write
from loops import take

GOLDEN = Path(__file__).parent / "golden"
MODIFIED_NS = 1_700_000_000 * 10**9


def build_shards(folder):
    members = [
        tar_member(f"{n:06d}.bin", bytes(n * 37 % 1500)) + tar_member(f"{n:06d}.cls", b"%d" % n)
        for n in range(400)
    ]
    tar = write(folder / "shard-0.tar", b"".join(members) + TAR_END)
    (tfrecord,) = numbered_tfrecords(folder, [1000], first=400)
    for path in (tar, tfrecord):
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    return tar, tfrecord


WINDOWED = {"shuffle": True, "shuffle_window": 800_000}
# For each job: its sources, its options, and the world size and steps of each run before the save.
JOBS = {
    "windows": (list, WINDOWED, [(2, 130)]),
    "global": (list, {"shuffle": "global"}, [(2, 30)]),
    "resized": (list, WINDOWED, [(3, 20), (5, 7), (2, 9)]),
    "fixed-steps": (list, WINDOWED | {"steps_per_epoch": 40}, [(2, 115)]),
    "streamed": (list, {"shuffle": True, "shuffle_window": 4000, "index": False}, [(1, 250)]),
    "mix": (
        lambda shards: sl.Mix(shards, weights=[0.7, 0.3]),
        WINDOWED | {"steps_per_epoch": 40},
        [(2, 55)],
    ),
}


def loader_of(job, shards, world_size):
    sources, options, _ = JOBS[job]
    options = options | {"seed": 5, "epochs": None, "rank": world_size - 1}
    return sl.Loader(sources(shards), {"key": sl.Key()}, 6, world_size=world_size, **options)


def saved_by(job, shards):
    state = None
    for world_size, steps in JOBS[job][2]:
        loader = loader_of(job, shards, world_size)
        if state is not None:
            loader.load_state_dict(state)
        take(loader, steps)
        state = loader.state_dict()
    return state


def keys_after(job, shards, state):
    world_size, _ = JOBS[job][2][-1]
    loader = loader_of(job, shards, world_size)
    loader.load_state_dict(state)
    return [batch["key"] for batch in take(loader, 4)]


def golden_job(folder, job):
    return json.loads((GOLDEN / folder / f"{job}.json").read_text())
