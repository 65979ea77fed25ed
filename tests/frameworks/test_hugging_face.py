"""Hugging Face's Trainer and Accelerate. The cases on two ranks are in jobs/hugging_face_job.py."""

import gzip

import pytest
import shardline as sl
import shardline.torch
import torch
from builders import numbered_shards
from jobs.hugging_face_model import FIELDS, Model, trainer_of
from launching import outcomes_of, torchrun
from loops import flat, numbers

COUNTS = [29, 5, 19]
EVERY_SAMPLE = list(range(sum(COUNTS)))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hugging-face")
    numbered_shards(folder, COUNTS)
    (folder / "streams").mkdir()
    numbered_shards(folder / "streams", [24, 24], compress=gzip.compress)
    status, output = torchrun("hugging_face_job.py", folder, "kill")
    assert status != 0
    assert "SIGKILL" in output, output
    return outcomes_of("hugging_face_job.py", folder)


def test_two_ranks_see_every_sample_once_in_each_epoch(outcomes):
    first, second = (outcome["seen"] for outcome in outcomes["unbroken"])
    assert len(first) == len(second) == 21
    for start in (0, 7, 14):
        assert sorted(flat(first[start : start + 7] + second[start : start + 7])) == EVERY_SAMPLE
    assert first[:7] != first[7:14]


def test_two_ranks_see_every_sample_of_streams(outcomes):
    first, second = outcomes["streamed"]
    assert sorted(flat(first + second)) == sorted(3 * list(range(48)))


def test_killed_job_resumes_to_the_weights_of_an_unbroken_run(outcomes):
    for resumed, unbroken in zip(outcomes["resumed"], outcomes["unbroken"], strict=True):
        assert resumed["seen"] == unbroken["seen"][9:]
        assert resumed["weights"] == unbroken["weights"]


@pytest.mark.parametrize("case", ["short", "padded", "whole_by_each_rank"])
def test_evaluation_counts_each_sample_once_and_in_order(outcomes, case):
    every = torch.tensor(EVERY_SAMPLE)
    loss = Model()(every, every)["loss"].item()
    for found in outcomes[f"evaluated_{case}"]:
        assert found["predict"] == found["labels"] == EVERY_SAMPLE
        assert found["evaluate"]["eval_numbers"] == EVERY_SAMPLE
        assert found["evaluate"]["eval_loss"] == pytest.approx(loss)


@pytest.mark.parametrize("case", ["plain_trainer", "prepared_data_loader"])
def test_data_that_accelerate_would_shard_again_is_refused(outcomes, case):
    for message in outcomes[case]:
        assert "would split this rank's share" in message
        assert "shardline.transformers.Trainer" in message


@pytest.mark.parametrize("case", ["linear_by_len", "cosine_by_len"])
def test_prepared_scheduler_that_would_end_early_is_refused(outcomes, case):
    for message in outcomes[case]:
        assert "would end early. Leave the scheduler out of prepare()" in message


@pytest.mark.parametrize(
    "case",
    [
        "scheduler_left_out_of_prepare",
        "scheduler_sized_for_the_processes",
        "scheduler_of_fixed_steps",
        "scheduler_of_fixed_steps_that_are_a_multiple_by_chance",
        "accumulated",
    ],
)
def test_accelerate_steps_at_the_rates_of_a_data_loader(outcomes, case):
    for outcome in outcomes[case]:
        assert isinstance(outcome, list), outcome
        ours, theirs = outcome
        assert ours == theirs
        assert ours[-1][0] == 6
        assert ours[-1][1] < ours[0][1]


@pytest.fixture
def shards(tmp_path):
    return numbered_shards(tmp_path, COUNTS)


def loader(shards, batch_size=16, **options):
    return shardline.torch.Loader(shards, FIELDS, batch_size, shuffle=True, **options)


@pytest.mark.parametrize("accumulated", [1, 3])
def test_trainer_resumes_from_any_step(tmp_path, shards_of, accumulated):
    shards = shards_of(*COUNTS)
    steps = 3 * -(-4 // accumulated)
    options = {"save_steps": 1, "max_steps": steps, "gradient_accumulation_steps": accumulated}
    whole = trainer_of(tmp_path / "whole", loader(shards), options=options)
    whole.train()
    expected = numbers(sl.Loader(shards, FIELDS, 16, shuffle=True, epochs=9))
    assert whole.model.seen == expected[: len(whole.model.seen)]
    for step in range(1, steps):
        resumed = trainer_of(tmp_path / "resumed", loader(shards), options=options)
        resumed.train(resume_from_checkpoint=str(tmp_path / "whole" / f"checkpoint-{step}"))
        assert resumed.model.seen == whole.model.seen[-len(resumed.model.seen) :], step
        assert torch.equal(resumed.model.scores.weight, whole.model.scores.weight), step


def test_checkpoint_without_the_state_of_a_loader_resumes_by_skipping(tmp_path, shards):
    whole, resumed = (trainer_of(tmp_path, loader(shards)) for _ in range(2))
    whole.train()
    (tmp_path / "checkpoint-6" / "shardline_loader.json").unlink()
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-6"))
    assert resumed.model.seen == whole.model.seen[6:]


def test_resume_with_another_batch_size_is_refused_unless_data_is_not_skipped(tmp_path, shards):
    trainer_of(tmp_path, loader(shards)).train()
    checkpoint = str(tmp_path / "checkpoint-3")
    with pytest.raises(ValueError, match=r"saved with batch_size=16.*ignore_data_skip=True"):
        trainer_of(tmp_path, loader(shards, 8)).train(resume_from_checkpoint=checkpoint)
    anew = trainer_of(tmp_path, loader(shards, 8), options={"ignore_data_skip": True})
    anew.train(resume_from_checkpoint=checkpoint)
    assert sorted(flat(anew.model.seen[:7])) == EVERY_SAMPLE


def test_collator_gets_rows_and_other_data_sets_work_as_usual(tmp_path, shards):
    def collate(rows):
        return {name: torch.tensor([int(row[name]) + 1 for row in rows]) for name in FIELDS}

    rows = [{"n": n, "labels": n} for n in EVERY_SAMPLE]
    for data in (loader(shards), rows):
        trainer = trainer_of(tmp_path, data, data_collator=collate, options={"num_train_epochs": 1})
        trainer.train()
        assert sorted(flat(trainer.model.seen)) == [n + 1 for n in EVERY_SAMPLE]
