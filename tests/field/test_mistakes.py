"""Slips in a field's arguments that would give wrong values, and right uses that look alike."""

import json

import pytest
import shardline as sl
from builders import tar_shard, tfrecord_shard, write


def values(source, **fields):
    return [value for batch in sl.Loader(source, fields, 50) for value in batch["value"]]


@pytest.fixture(params=[tar_shard, tfrecord_shard])
def shard_of(request, tmp_path):
    return lambda samples: request.param(tmp_path / "shard", samples)


def test_mistyped_name_under_a_default_raises_after_a_pass(shard_of):
    shard = shard_of([{"label": b"3"}] * 20)
    with pytest.raises(ValueError, match=r"lable.*did you mean .label"):
        values(shard, value=sl.Int("lable", default=-1))


def test_mistyped_name_warns_after_a_thousand_samples(shard_of):
    batches = iter(
        sl.Loader(shard_of([{"label": b"3"}] * 3000), {"n": sl.Int("lable", default=0)}, 600)
    )
    with pytest.warns(UserWarning, match="did you mean"):
        assert [len(next(batches)["n"]) for _ in range(3)] == [600] * 3


def test_mistyped_path_under_a_default_raises(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"json": b'{"meta": {"width": 3}}'}] * 20)
    with pytest.raises(ValueError, match=r"did you mean .meta\.width"):
        values(shard, value=sl.Int("json", path="meta.widht", default=0))


def test_name_that_only_the_last_sample_has_is_no_mistake(shard_of):
    shard = shard_of([{"label": b"3"}] * 200 + [{"label2": b"5"}])
    assert values(shard, value=sl.Int("label2", default=-1)) == [-1] * 200 + [5]


def test_absent_name_is_no_mistake_if_none_is_near_or_the_near_one_is_read(shard_of):
    shard = shard_of([{"label": b"3"}] * 20)
    assert values(shard, value=sl.Int("weight", default=1)) == [1] * 20
    assert values(shard, value=sl.Int("label2", default=1), other=sl.Int("label")) == [1] * 20


@pytest.mark.parametrize(
    "options",
    [{"mean": (123.7, 116.3, 103.5), "std": (58.4, 57.1, 57.4)}, {"mean": 127.5}],
    ids=str,
)
def test_mean_on_the_scale_of_255_raises(options):
    with pytest.raises(ValueError, match="255"):
        sl.Image("jpg", size=8, dtype="float32", **options)


def test_text_of_json_lines_that_have_such_a_key_raises(tmp_path):
    line = json.dumps({"id": 1, "text": "words"})
    lines = sl.Lines(write(tmp_path / "a.jsonl", f"{line}\n".encode() * 3))
    with pytest.raises(ValueError, match='path="text"'):
        values(lines, value=sl.Text("text"))
    assert values(lines, value=sl.Text("text", path="text")) == ["words"] * 3
    assert list(map(bytes, values(lines, value=sl.Bytes("text")))) == [line.encode()] * 3


@pytest.mark.parametrize("line", ['{"body": "words"}', '{"text": no JSON', 'the "text": key'])
def test_text_of_other_lines_is_the_line(tmp_path, line):
    lines = sl.Lines(write(tmp_path / "a.txt", f"{line}\n".encode()))
    assert values(lines, value=sl.Text("text")) == [line]


def test_name_that_only_another_rank_has_is_no_mistake(shard_of):
    shard = shard_of([{"task": b"1", "mask": b"5"}] + [{"task": b"1"}] * 19)

    def of_rank(rank, name):
        loader = sl.Loader(shard, {"n": sl.Int(name, default=0)}, 5, rank=rank, world_size=2)
        return sum(batch["n"].sum() for batch in loader)

    assert [of_rank(rank, "mask") for rank in (0, 1)] == [5, 0]
    with pytest.raises(ValueError, match="did you mean"):
        of_rank(1, "tasks")


@pytest.mark.parametrize("name_of", [str, "pipe:cat {}".format], ids=["files", "pipes"])
@pytest.mark.parametrize("length", [{"last": "uneven"}, {"steps_per_epoch": 12}], ids=str)
def test_stream_on_several_ranks_is_searched_before_a_name_is_refused(tmp_path, name_of, length):
    shards = [
        name_of(tar_shard(tmp_path / f"{n}.tar", [{"task": b"1"} | more] * 20))
        for n, more in enumerate([{"mask": b"5"}, {}])
    ]

    def first_batch_of_second_rank(name):
        fields = {"n": sl.Int(name, default=0)}
        batches = list(sl.Loader(shards, fields, 5, index=False, rank=1, world_size=2, **length))
        return batches[0]["n"].tolist()

    assert first_batch_of_second_rank("mask") == [0] * 5
    with pytest.raises(ValueError, match=r"did you mean .task"):
        first_batch_of_second_rank("tasks")
