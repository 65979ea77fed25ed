"""A loader's state in torch.distributed.checkpoint, which loads only the keys that it saved."""

import json

import pytest
import shardline as sl
import shardline.torch
import torch
import torch.distributed.checkpoint as dcp
from builders import numbered_shards
from golden_jobs import JOBS, build_shards, golden_job, loader_of
from loops import NUMBER, numbers, take

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def test_checkpoint_loads_after_each_change_of_world_size(tmp_path):
    shards = numbered_shards(tmp_path, [40, 50])

    def loader(world_size):
        return sl.Loader(shards, NUMBER, 2, shuffle=True, rank=0, world_size=world_size)

    running = loader(2)
    for world_size in (3, 1, 4):
        take(running, 2)
        dcp.save({"loader": running}, checkpoint_id=tmp_path / str(world_size))
        expected = loader(world_size)
        expected.load_state_dict(running.state_dict())
        running, twin = loader(world_size), loader(world_size)
        for restored in (running, twin):
            dcp.load({"loader": restored}, checkpoint_id=tmp_path / str(world_size))
        assert numbers(twin) == numbers(expected)
    assert not shardline.torch.migrate_checkpoint(tmp_path / "4")


@pytest.mark.parametrize("job", JOBS)
def test_checkpoint_of_version_1_resumes_with_the_same_keys(tmp_path, job):
    golden, folder = golden_job("state-1", job), tmp_path / "checkpoint"
    dcp.save({"data": {"loader": golden["state"]}, "weights": torch.ones(3)}, checkpoint_id=folder)
    has_cursors = bool(golden["state"]["origin"]["cursors"])
    assert shardline.torch.migrate_checkpoint(folder) == has_cursors, json.dumps(golden["state"])
    assert not shardline.torch.migrate_checkpoint(folder)

    loader = loader_of(job, build_shards(tmp_path), JOBS[job][2][-1][0])
    loaded = {"data": {"loader": loader.state_dict()}, "weights": torch.zeros(3)}
    dcp.load(loaded, checkpoint_id=folder)
    loader.load_state_dict(loaded["data"]["loader"])
    assert [batch["key"] for batch in take(loader, 4)] == golden["keys"]
    assert loaded["weights"].tolist() == [1, 1, 1]
