"""What a `Loader` does with bad samples: `on_error` and `max_errors`."""

import itertools
import shlex
import warnings

import pytest
import shardline as sl
from builders import (
    SIX,
    STORAGE,
    example_bytes,
    flip_byte,
    jpeg,
    level_errors,
    noise,
    numbered_record,
    numbered_shards,
    pillow_decode,
    tar_shard,
    tfrecord_bytes,
    write,
)
from loops import NUMBER, flat, numbers


def test_batches_before_a_bad_sample_arrive_and_then_the_first_error(shards_of):
    batches = iter(sl.Loader(shards_of(20, bad={9, 10, 13}), NUMBER, batch_size=4, threads=7))
    assert flat(numbers(itertools.islice(batches, 2))) == list(range(8))
    with pytest.raises(sl.DataError) as caught:
        next(batches)
    assert caught.value.key == "000009"


def test_skip_shortens_that_batch_and_warns_of_each_sample(shards_of):
    fields = NUMBER | {"key": sl.Key()}
    loader = sl.Loader(shards_of(12, bad={1, 2, 11}), fields, batch_size=4, on_error="skip")
    with pytest.warns(sl.DataWarning) as warned:
        batches = list(loader)
    assert numbers(batches) == [[0, 3], [4, 5, 6, 7], [8, 9, 10]]
    assert batches[0]["key"] == ["000000", "000003"]
    for warning, key in zip(warned, ["000001", "000002", "000011"], strict=True):
        assert key in str(warning.message)
    assert (loader.stats()["samples"], loader.stats()["skipped"]) == (9, 3)


def test_skip_never_gives_an_empty_batch_or_fewer_steps(shards_of):
    with pytest.warns(sl.DataWarning):
        batches = numbers(
            sl.Loader(shards_of(12, bad={4, 5}), NUMBER, batch_size=2, on_error="skip")
        )
    assert len(batches) == 6
    assert all(batches)
    assert set(flat(batches)) == set(range(12)) - {4, 5}


def test_skip_keeps_each_image_beside_its_label(tmp_path):
    images = [jpeg(16, 16, seed=n) for n in range(8)]
    samples = [{"jpg": image, "cls": b"%d" % n} for n, image in enumerate(images)]
    samples[2]["jpg"] = images[2][:-100]
    samples[5]["cls"] = b"?"
    fields = {"image": sl.Image("jpg", size=16)} | NUMBER
    loader = sl.Loader(tar_shard(tmp_path / "a", samples), fields, batch_size=8, on_error="skip")
    with pytest.warns(sl.DataWarning):
        (batch,) = loader
    assert batch["n"].tolist() == [0, 1, 3, 4, 6, 7]
    for image, n in zip(batch["image"], batch["n"], strict=True):
        assert level_errors(image, pillow_decode(images[n])).max() == 0


def test_skip_with_last_pad_masks_exactly_the_good_samples(shards_of):
    loader = sl.Loader(shards_of(6, bad={1, 5}), NUMBER, batch_size=4, on_error="skip", last="pad")
    with pytest.warns(sl.DataWarning):
        assert flat(batch["n"][batch["__mask__"]].tolist() for batch in loader) == [0, 2, 3, 4]


def test_replace_fills_the_slot_with_a_good_sample(shards_of):
    loader = sl.Loader(shards_of(12, bad={1, 6}), NUMBER, batch_size=4, on_error="replace")
    with pytest.warns(sl.DataWarning):
        values = flat(numbers(loader))
    good = [n for n in range(12) if n not in (1, 6)]
    assert [values[n] for n in good] == good
    assert {values[1], values[6]} <= set(good)
    assert loader.stats()["skipped"] == 2


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
class TestMaxErrors:
    def test_count_is_allowed_and_one_more_is_not(self, shards_of, on_error):
        paths, options = shards_of(40, bad={3, 14, 25}), {"batch_size": 4, "on_error": on_error}
        assert len(numbers(sl.Loader(paths, NUMBER, max_errors=3, **options))) == 10
        with pytest.raises(sl.DataError, match="max_errors"):
            numbers(sl.Loader(paths, NUMBER, max_errors=2, **options))

    def test_fraction(self, shards_of, on_error):
        paths, options = (
            shards_of(400, bad=range(9, 400, 10)),
            {"batch_size": 40, "on_error": on_error},
        )
        assert len(numbers(sl.Loader(paths, NUMBER, max_errors=0.2, **options))) == 10
        with pytest.raises(sl.DataError, match="max_errors"):
            numbers(sl.Loader(paths, NUMBER, max_errors=0.02, **options))

    def test_default_stops_data_that_is_mostly_bad(self, shards_of, on_error):
        paths = shards_of(500, bad={n for n in range(500) if n % 5})
        with pytest.raises(sl.DataError):
            numbers(sl.Loader(paths, NUMBER, batch_size=10, on_error=on_error))

    def test_default_stops_tiny_data_that_is_all_bad(self, shards_of, on_error):
        with pytest.raises(sl.DataError):
            numbers(sl.Loader(shards_of(2, bad={0, 1}), NUMBER, batch_size=2, on_error=on_error))

    def test_indexed_data_with_no_good_sample_raises_whatever_the_limit(self, tmp_path, on_error):
        paths = numbered_shards(tmp_path, [4], bad=range(4))
        with pytest.raises(sl.DataError):
            numbers(sl.Loader(paths, NUMBER, batch_size=2, on_error=on_error, max_errors=10**6))


def test_data_warning_can_be_made_an_exception(shards_of):
    loader = sl.Loader(shards_of(4, bad={1}), NUMBER, batch_size=4, on_error="skip")
    with warnings.catch_warnings(action="error"), pytest.raises(sl.DataWarning):
        numbers(loader)


@pytest.mark.parametrize("storage", STORAGE)
def test_record_crc_is_checked_even_for_features_that_are_not_read(tmp_path, storage):
    records = [example_bytes({"cls": n, "unread": noise(100, n)}) for n in range(4)]
    data = tfrecord_bytes(records)
    shard = write(tmp_path / "a", STORAGE[storage](flip_byte(data, data.index(noise(100, 2)))))
    with pytest.raises(sl.DataError):
        numbers(sl.Loader(shard, NUMBER, batch_size=4))
    with pytest.warns(sl.DataWarning):
        assert flat(numbers(sl.Loader(shard, NUMBER, batch_size=4, on_error="skip"))) == [0, 1, 3]


@pytest.mark.parametrize(("format", "length"), [("tar", 4100), ("tfrecord", -3)])
def test_framing_corruption_in_a_plain_shard_is_raised_before_the_first_batch(
    tmp_path, format, length
):
    paths = [write(tmp_path / "whole", SIX[format]), write(tmp_path / "cut", SIX[format][:length])]
    with pytest.raises(sl.DataError) as caught:
        next(iter(sl.Loader(paths, NUMBER, batch_size=2)))
    assert caught.value.url == str(paths[1])


@pytest.mark.parametrize("storage", STORAGE)
def test_skip_keeps_what_precedes_a_cut_and_the_other_shards(tmp_path, storage):
    cut, whole = (STORAGE[storage](data) for data in (SIX["tfrecord"][:-3], SIX["tfrecord"]))
    paths = [write(tmp_path / "cut", cut), write(tmp_path / "whole", whole)]
    with pytest.warns(sl.DataWarning, match="cut"):
        batches = numbers(sl.Loader(paths, NUMBER, batch_size=4, on_error="skip"))
    assert flat(batches) == [*range(5), *range(6)]


@pytest.mark.parametrize("on_error", ["raise", "skip", "replace"])
def test_failed_command_is_never_skipped(tmp_path, on_error):
    pipe = f"pipe:cat {shlex.quote(str(write(tmp_path / 'a', SIX['tfrecord'])))}; exit 1"
    with pytest.raises(sl.ReadError):
        numbers(sl.Loader(pipe, NUMBER, batch_size=2, on_error=on_error))


@pytest.mark.parametrize("max_errors", [None, 0.03])
def test_corruption_found_by_indexing_is_judged_against_all_the_data(tmp_path, max_errors):
    records = [numbered_record(n) for n in range(6000)]
    records[25::50] = [flip_byte(record, 0) for record in records[25::50]]
    path = write(tmp_path / "a", b"".join(records))
    loader = sl.Loader(path, {"n": sl.Int("cls")}, 64, on_error="skip", max_errors=max_errors)
    with pytest.warns(sl.DataWarning):
        assert sum(len(batch["n"]) for batch in loader) == 5880
    assert loader.stats()["skipped"] == 120


def test_the_default_limit_stops_data_whose_shards_are_mostly_cut(tmp_path):
    shards = numbered_shards(tmp_path, [50] * 5)
    for shard in shards[1:]:
        write(shard, shard.read_bytes()[:5000])
    with pytest.raises(sl.DataError, match="max_errors"):
        list(sl.Loader(shards, {"n": sl.Int("cls")}, 8, on_error="skip"))
