"""Training and resuming under torchrun, Lightning and Accelerate."""

import json
from itertools import chain

import pytest
import shardline as sl
import shardline.torch
import torch
from accelerate import Accelerator
from builders import numbered_shards
from jobs.lightning_model import Model, trainer
from launching import TESTS, free_port, launch, torchrun
from lightning.pytorch.callbacks import ModelCheckpoint
from loops import NUMBER, numbers
from torchdata.stateful_dataloader import StatefulDataLoader

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

COUNTS = [37, 5, 19]
EVERY_SAMPLE = list(range(sum(COUNTS)))


@pytest.fixture
def shards(tmp_path):
    return numbered_shards(tmp_path, COUNTS)


@pytest.mark.usefixtures("shards")
def test_torchrun_job_killed_mid_epoch_ends_with_the_same_weights(tmp_path):
    def received(run, rank):
        lines = (tmp_path / run / f"rank-{rank}.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def weights(run, rank):
        return torch.load(tmp_path / run / f"weights-{rank}.pt")

    # An epoch has 8 steps. The last checkpoint is that of step 12.
    status, output = torchrun("torchrun_job.py", tmp_path, "whole", "killed:14")
    assert status != 0
    assert "SIGKILL" in output, output
    assert [len(received("killed", rank)) for rank in (0, 1)] == [14, 14]
    status, output = torchrun("torchrun_job.py", tmp_path, "killed")
    assert status == 0, output

    whole = [received("whole", rank) for rank in (0, 1)]
    for first in (0, 8, 16):
        assert sorted(chain(*whole[0][first : first + 8], *whole[1][first : first + 8])) == (
            EVERY_SAMPLE
        )
    for rank in (0, 1):
        assert received("killed", rank) == whole[rank][:14] + whole[rank][12:]
        torch.testing.assert_close(weights("killed", rank), weights("whole", 0), rtol=0, atol=0)


def test_lightning_ranks_each_get_their_share(tmp_path, shards):
    address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    status, output = launch(TESTS / "jobs" / "lightning_job.py", tmp_path, **address)
    assert status == 0, output
    for rank in (0, 1):
        loader = sl.Loader(shards, NUMBER, 4, shuffle=True, rank=rank, world_size=2)
        first, second = numbers(loader), numbers(loader)
        received = json.loads((tmp_path / f"rank-{rank}.json").read_text())
        assert received == {"loader": first + second, "worker": first}


@pytest.mark.parametrize("device", [None, "cpu"])
def test_lightning_resumes_from_any_step_to_the_same_weights(tmp_path, shards_of, device):
    shards = shards_of(*COUNTS)

    def fit(checkpoint=None, **options):
        model = Model()
        loader = shardline.torch.Loader(shards, NUMBER, 16, shuffle=True, device=device)
        trainer(tmp_path, max_epochs=3, **options).fit(model, loader, ckpt_path=checkpoint)
        return model

    every_step = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    every_epoch = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole = fit(callbacks=[every_step, every_epoch])
    assert whole.seen == numbers(sl.Loader(shards, NUMBER, 16, shuffle=True, epochs=3))

    checkpoints = {f"step={step}": step for step in range(1, 12)} | {"epoch=0": 4, "epoch=1": 8}
    for name, step in checkpoints.items():
        resumed = fit(tmp_path / f"{name}.ckpt")
        assert resumed.seen == whole.seen[step:], name
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_lightning_moves_on_from_epochs_that_it_cuts_short_and_validates_in_full(tmp_path, shards):
    model = Model()
    train = shardline.torch.Loader(shards, NUMBER, 4, shuffle=True)
    validation = shardline.torch.Loader(shards, NUMBER, 4)
    trainer(tmp_path, max_epochs=2, limit_train_batches=3).fit(model, train, validation)
    reference = sl.Loader(shards, NUMBER, 4, shuffle=True)
    assert model.seen == numbers(reference)[:3] + numbers(reference)[:3]
    sanity_check = EVERY_SAMPLE[:8]
    assert model.validated == sanity_check + 2 * EVERY_SAMPLE


@pytest.mark.parametrize("interval", [1.0, 2])
def test_lightning_resumes_from_checkpoints_taken_at_validation(tmp_path, shards, interval):
    def fit(checkpoint=None, **options):
        model = Model()
        loaders = (shardline.torch.Loader(shards, NUMBER, 16, shuffle=s) for s in (True, False))
        fitter = trainer(tmp_path, max_epochs=3, val_check_interval=interval, **options)
        fitter.fit(model, *loaders, ckpt_path=checkpoint)
        return model.seen

    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, save_on_train_epoch_end=False)
    whole = fit(callbacks=[saver])
    for step in (4, 8) if isinstance(interval, float) else (2, 4, 6):
        assert fit(tmp_path / f"step={step}.ckpt") == whole[step:], step


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_lightning_resumes_a_data_loader_by_epoch(tmp_path, shards, start):
    options = {"num_workers": 1, "multiprocessing_context": start, "persistent_workers": True}

    class WithData(Model):
        def train_dataloader(self):
            dataset = shardline.torch.IterableDataset(shards, NUMBER, 16, shuffle=True)
            return torch.utils.data.DataLoader(dataset, None, **options if start else {})

    whole, resumed = WithData(), WithData()
    saver = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    trainer(tmp_path, max_epochs=3, callbacks=[saver]).fit(whole)
    trainer(tmp_path, max_epochs=3).fit(resumed, ckpt_path=tmp_path / "epoch=0.ckpt")
    assert whole.seen == numbers(sl.Loader(shards, NUMBER, 16, shuffle=True, epochs=3))
    assert resumed.seen == whole.seen[4:]


@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:.*set_vital.*")
@pytest.mark.parametrize("workers", [0, 2, 3])
def test_lightning_resumes_a_stateful_data_loader_from_any_step(tmp_path, shards, workers):
    def fit(checkpoint=None, **options):
        model = Model()
        dataset = shardline.torch.IterableDataset(shards, NUMBER, 16, shuffle=True)
        batches = StatefulDataLoader(dataset, batch_size=None, num_workers=workers)
        trainer(tmp_path, max_epochs=3, **options).fit(model, batches, ckpt_path=checkpoint)
        return model.seen

    every_step = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    every_epoch = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole = fit(callbacks=[every_step, every_epoch])
    assert whole == numbers(sl.Loader(shards, NUMBER, 16, shuffle=True, epochs=3))
    for name, step in {"step=3": 3, "step=4": 4, "step=6": 6, "epoch=1": 8}.items():
        assert fit(tmp_path / f"{name}.ckpt") == whole[step:], name


def test_lightning_predicts_every_sample(tmp_path, shards):
    batches = trainer(tmp_path).predict(Model(), shardline.torch.Loader(shards, NUMBER, 4))
    assert torch.cat(batches).tolist() == EVERY_SAMPLE


def test_accelerate_leaves_the_loader_alone_and_checkpoints_it(tmp_path, shards):
    def train(*, save_at=None, resume=False):
        accelerator, model = Accelerator(cpu=True), Model()
        loader = shardline.torch.Loader(shards, NUMBER, 8, shuffle=True, device=accelerator.device)
        model, optimizer, prepared = accelerator.prepare(
            model, model.configure_optimizers(), loader
        )
        assert prepared is loader
        accelerator.register_for_checkpointing(loader)
        if resume:
            accelerator.load_state(tmp_path / "checkpoint")
        for _ in range(2):
            for batch in loader:
                optimizer.zero_grad()
                accelerator.backward(model.training_step(batch))
                optimizer.step()
                if len(model.seen) == save_at:
                    accelerator.save_state(tmp_path / "checkpoint")
        return model

    whole, resumed = train(save_at=3), train(resume=True)
    assert len(whole.seen) == 16
    assert resumed.seen == whole.seen[3:]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
