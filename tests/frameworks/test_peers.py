"""Two gloo ranks that must run the same loader. The cases are in jobs/peers_job.py."""

import pytest
from builders import numbered_shards
from launching import outcomes_of

pytestmark = pytest.mark.slow

EVERY_SAMPLE = list(range(96))
WAY_OUT = "rank=0, world_size=1"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    numbered_shards(folder, [24] * 4)
    return outcomes_of("peers_job.py", folder)


@pytest.mark.parametrize(
    "case",
    [
        "built_before_the_process_group",
        "same_loader",
        "copies_in_other_folders",
        "extra_loader_on_one_rank",
        "late_peer",
        "look_on_one_rank_and_set_epoch",
        "break_on_all_ranks",
        "one_rank_is_epochs_ahead",
        "unused_seed_by_rank",
        "split_shards_read_alone",
        "split_stream_read_alone",
        "stream_with_one_seed",
        "validation_read_alone",
        "same_loader_in_workers",
        "data_parallel_mesh",
    ],
)
def test_correct_job_sees_every_sample_once(outcomes, case):
    first, second = outcomes[case]
    assert type(first) is type(second) is list, outcomes[case]
    assert sorted(first + second) == EVERY_SAMPLE


@pytest.mark.parametrize(
    ("case", "cause", "way_out"),
    [
        ("split_shards", "differ in their data", WAY_OUT),
        ("split_shards_in_forked_workers", "differ in their data", WAY_OUT),
        ("split_shards_in_spawned_workers", "differ in their data", WAY_OUT),
        ("shards_in_another_order", "differ in their data", "in the same order"),
        ("split_stream", "first samples of a stream differ", WAY_OUT),
        ("stream_with_a_seed_by_rank", "first samples of a stream differ", "one seed"),
        ("seed_by_rank", "differ in their seed=", "the same seed="),
        ("seed_by_rank_after_a_shared_pass", "differ in their seed=", "the same seed="),
        ("look_on_one_rank", "after 10 batches and went on", "set_epoch"),
        ("epoch_by_rank", "differ in where they start", "set_epoch"),
        ("state_loaded_on_one_rank", "differ in where they start", "saved state on all"),
        ("validation_on_rank_0", "constructed the same loader within 3 seconds", WAY_OUT),
        ("validation_built_everywhere_and_read_on_rank_0", "no other rank has read", WAY_OUT),
        ("whole_mesh", "the dimension 'tp'", 'mesh["dp"]'),
    ],
)
def test_job_that_would_lose_samples_is_told_the_cause_and_the_way_out(
    outcomes, case, cause, way_out
):
    messages = [outcome for outcome in outcomes[case] if isinstance(outcome, str)]
    assert messages, outcomes[case]
    assert all(cause in message and way_out in message for message in messages), messages


@pytest.mark.parametrize("case", ["tensor_parallel_mesh", "tensor_parallel_group"])
def test_model_parallel_peers_get_the_same_batches(outcomes, case):
    first, second = outcomes[case]
    assert first == second
    assert sorted(first) == EVERY_SAMPLE
