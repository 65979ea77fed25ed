"""apply= and map=."""

import gc
import pickle
import sys
import threading
import time
import traceback
import weakref
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import (
    MEAN,
    STD,
    encode,
    jpeg,
    npy,
    numbered_shards,
    numbered_tfrecords,
    run_code,
    tar_shard,
    tfrecord_shard,
)
from loops import NUMBER, exactly, flat, numbers, ranks, take


@pytest.fixture
def shard(tmp_path):
    samples = [
        {"jpg": jpeg(20, 30, seed=n), "cls": b"%d" % n, "txt": b"a" + b" bc" * (n % 3)}
        for n in range(12)
    ]
    return tar_shard(tmp_path / "a.tar", samples)


def column(shard, field):
    [batch] = sl.Loader(shard, {"x": field}, 12)
    assert list(batch) == ["x"]
    return batch["x"]


def tokenize(text, rng):
    return np.array([*map(len, text.split()), 0, 0][:3], np.int32)


def draw(value, rng):
    return rng.random()


def test_results_are_stacked_if_they_are_numbers_of_one_shape(shard):
    tokens = column(shard, sl.Text("txt", apply=tokenize))
    assert (tokens.dtype, tokens[:3].tolist()) == (np.int32, [[1, 0, 0], [1, 2, 0], [1, 2, 2]])
    assert column(shard, sl.Int("cls", apply=lambda n, _: n / 2))[:2].tolist() == [0, 0.5]
    assert column(shard, sl.Text("txt", apply=lambda t, _: t.upper()))[:2] == ["A", "A BC"]
    assert column(shard, sl.Text("txt", apply=lambda t, _: t.split()))[:2] == [["a"], ["a", "bc"]]
    assert column(shard, sl.Key(apply=lambda key, _: int(key))).tolist() == list(range(12))
    assert column(shard, sl.Text("no", default="x", apply=lambda t, _: 2 * t)) == ["xx"] * 12


def test_a_ragged_field_stays_ragged(tmp_path):
    shard = tfrecord_shard(tmp_path / "a", [{"x": [1, 2, 3]}, {"x": [4]}, {"x": [5, 6]}])
    values, offsets = column(shard, sl.Int("x", ragged=True, apply=lambda row, _: list(row[1:])))
    assert (values.dtype, values.tolist(), offsets.tolist()) == (np.int64, [2, 3, 6], [0, 2, 2, 3])


def test_an_images_function_changes_the_augmented_uint8_crop_before_normalizing(shard):
    def invert(pixels, rng):
        assert (pixels.shape, pixels.dtype) == ((8, 10, 3), np.uint8)
        return PIL.Image.fromarray(255 - pixels)

    options = {"size": (8, 10), "crop": sl.RandomResizedCrop(), "hflip": 0.5, "views": 2}
    options |= {"dtype": "float32", "layout": "CHW", "mean": MEAN, "std": STD}
    darken, erase = sl.ColorJitter(brightness=(0.5, 0.5)), sl.RandomErasing()
    ours = column(shard, sl.Image("jpg", augment=[darken], apply=invert, **options))
    native = column(shard, sl.Image("jpg", augment=[darken, sl.Solarize(threshold=0)], **options))
    np.testing.assert_array_equal(ours, native)
    erased = column(shard, sl.Image("jpg", augment=[erase], apply=invert, **options))
    assert (erased == 0).any()


def test_an_images_function_works_in_decode_images_and_transform(shard, tmp_path):
    image = sl.Image("jpg", mode="L", apply=lambda pixels, _: pixels[::-1, :, 0])
    [upright], [turned] = (
        sl.decode_images([jpeg(20, 30)], one) for one in (sl.Image(mode="L"), image)
    )
    np.testing.assert_array_equal(turned, upright[::-1])
    sl.transform(shard, tmp_path / "b.tar", {"npy": image})
    np.testing.assert_array_equal(column(tmp_path / "b.tar", sl.Array("npy"))[0], turned)


@pytest.mark.parametrize("wrong", [lambda x, _: x / 2, lambda x, _: x[1:], lambda x, _: None])
def test_an_images_function_must_keep_shape_and_type(shard, wrong):
    with pytest.raises(ValueError, match=r"must give uint8 \(8, 8, 3\).*'000000'"):
        column(shard, sl.Image("jpg", size=8, apply=wrong))


def test_draws_follow_from_the_seed_epoch_output_and_sample(shard):
    def noise(pixels, rng):
        return rng.integers(0, 256, pixels.shape, np.uint8)

    def by_sample(**options):
        fields = NUMBER | {name: sl.Int("cls", apply=draw) for name in "ab"}
        fields["c"] = sl.Image("jpg", size=2, apply=noise)
        batches = exactly(sl.Loader(shard, fields, **{"batch_size": 5} | options))
        return [row for batch in batches for row in zip(*batch.values(), strict=True)]

    first = by_sample(threads=1)
    assert sorted(by_sample(threads=4, shuffle=True, batch_size=3)) == first
    rows = by_sample(epochs=2) + by_sample(seed=1)
    assert len({str(value) for row in rows for value in row[1:]}) == 36 * 3


def test_map_replaces_the_batch_and_draws_by_step_epoch_and_rank(shard):
    def with_draw(batch, rng):
        return batch["n"].tolist(), rng.random()

    options = {"batch_size": 2, "epochs": 2}
    steps = flat(ranks(shard, 2, map=with_draw, **options))
    assert [n for n, _ in steps] == flat(map(numbers, ranks(shard, 2, **options)))
    assert len({drawn for _, drawn in steps}) == 12
    assert flat(ranks(shard, 2, map=with_draw, threads=3, **options)) == steps


def test_map_gets_a_generator_only_if_it_asks_and_sees_the_applied_values(shard):
    def first(function, **options):
        fields = {"x": sl.Text("txt", apply=tokenize)}
        return next(iter(sl.Loader(shard, fields, 2, map=function, **options)))

    assert first(list, last="pad") == ["x", "__mask__"]
    assert first(lambda batch, scale=2: batch["x"].sum() * scale) == 8
    assert first(lambda batch, *, rng=None: type(rng)) is np.random.Generator
    assert first(lambda batch, generator: type(generator)) is np.random.Generator
    with pytest.raises(TypeError, match="gave None"):
        first(lambda batch: batch.update(y=1))


def test_functions_run_ahead_of_the_consumer_on_other_threads(shard):
    threads, third = set(), threading.Event()

    def note(batch):
        threads.add(threading.get_ident())
        if batch["n"][0] == 2:
            third.set()
        return batch

    loader = sl.Loader(shard, NUMBER, 1, map=note, prefetch=2)
    batches = iter(loader)
    next(batches)
    assert third.wait(60)
    assert threading.get_ident() not in threads
    assert loader.state_dict()["step"] == 1


def failing(error):
    calls = []

    def the_users_function(value, rng=None):
        calls.append(value)
        if len(calls) == 5:
            raise error
        return value

    return the_users_function


PLACES = {
    "field": lambda function: ({"n": sl.Int("cls", apply=function)}, None),
    "image": lambda function: ({"x": sl.Image("jpg", size=4, apply=function)}, None),
    "map": lambda function: (NUMBER, function),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("error", [KeyError("mine"), sl.ReadError("mine")], ids=repr)
def test_an_exception_keeps_its_place_and_traceback_and_is_never_skipped(shard, place, error):
    fields, function = PLACES[place](failing(error))
    batches = iter(sl.Loader(shard, fields, 1, map=function, threads=1, on_error="skip"))
    take(batches, 4)
    with pytest.raises(type(error)) as caught:
        next(batches)
    assert caught.value is error
    assert "the_users_function" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert ("map=" if place == "map" else "'000004'") in error.__notes__[-1]


@pytest.mark.parametrize("place", PLACES)
def test_stop_iteration_does_not_end_the_epoch_in_silence(shard, place):
    fields, function = PLACES[place](failing(StopIteration()))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(sl.Loader(shard, fields, 1, map=function))


@pytest.mark.parametrize("place", PLACES)
def test_an_owner_whose_method_is_the_function_is_collected(shard, place):
    class Owner:
        def method(self, value, rng):
            return value

    owner = Owner()
    fields, function = PLACES[place](owner.method)
    owner.loader = sl.Loader(shard, fields, 4, map=function)
    gc.collect()
    assert len(list(owner.loader)) == 3
    alive = weakref.ref(owner)
    del owner, fields, function
    gc.collect()
    assert alive() is None


def test_a_loader_with_functions_pickles(shard):
    loader = sl.Loader(shard, {"x": sl.Int("cls", apply=draw)}, 5, map=dict)
    assert exactly(pickle.loads(pickle.dumps(loader))) == exactly(loader)


def test_column_of_a_dataset_applies_the_function(shard):
    assert sl.Dataset(shard).column(sl.Text("txt", apply=tokenize)).shape == (12, 3)


def test_exit_while_a_function_runs_is_clean(tmp_path):
    code = """
        import sys, threading, time
        import shardline as sl

        is_running = threading.Event()

        def busy(batch):
            if batch["n"][0]:
                is_running.set()
                end = time.monotonic() + 1.5
                while time.monotonic() < end:
                    pass
            return batch

        batches = iter(sl.Loader(sys.argv[1], {"n": sl.Int("cls")}, 1, map=busy))
        print(next(batches)["n"], is_running.wait())
    """
    assert "[0] True" in str(run_code(code, *numbered_shards(tmp_path, [9])))


def test_what_cannot_be_called_is_refused(shard):
    with pytest.raises(TypeError, match="apply must be a function"):
        sl.Text("txt", apply="lower")
    with pytest.raises(TypeError, match="map must be a function"):
        sl.Loader(shard, NUMBER, 1, map=[])


def test_a_ragged_field_takes_the_kind_of_its_results(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"json": b'{"a": ["x", "yz"], "b": []}'}] * 2)

    def applied(kind, path, function):
        return column(shard, kind("json", path=path, ragged=True, apply=function))

    assert applied(sl.Text, "a", lambda texts, _: texts[1]) == ["yz", "yz"]
    assert applied(sl.Text, "a", lambda texts, _: len(texts)).tolist() == [2, 2]
    tokens, offsets = applied(sl.Text, "a", lambda texts, _: np.int32([*map(len, texts)]))
    assert (tokens.dtype, tokens.tolist(), offsets.tolist()) == (np.int32, [1, 2] * 2, [0, 2, 4])
    assert applied(sl.Text, "a", lambda texts, _: texts[:1])[0] == ["x", "x"]
    assert applied(sl.Int, "b", lambda ids, _: ids + 0.5)[0].dtype == np.float64


def test_large_integers_stay_exact(shard):
    for pair in [2**62 + 1, 2**63 + 1], [-1, 2**63 + 1]:
        found = column(shard, sl.Int("cls", apply=lambda n, _, pair=pair: pair[n % 2]))
        assert [int(number) for number in found] == pair * 6


def test_map_may_take_its_generator_by_position_only(shard):
    by_position = sl.Loader(shard, NUMBER, 6, map=lambda _, rng, /: rng.random())
    assert list(by_position) == list(sl.Loader(shard, NUMBER, 6, map=draw))


@pytest.mark.parametrize("place", ["apply", "map"])
def test_functions_run_on_all_threads_whatever_prefetch_is(tmp_path, place):
    barrier = threading.Barrier(8, timeout=60)

    def meet(value, rng):
        barrier.wait()
        time.sleep(0.001)  # Calls that take only microseconds would be grouped on one thread.
        return value

    path = tar_shard(tmp_path / "a.tar", [{"cls": b"1"}] * 64)
    fields = {"n": sl.Int("cls", apply=meet if place == "apply" else None)}
    loader = sl.Loader(path, fields, 8, threads=8, prefetch=1, map=meet if place == "map" else None)
    assert len(list(loader)) == 8


def test_apply_runs_on_all_threads_within_one_batch(tmp_path):
    barrier = threading.Barrier(16)
    path = tar_shard(tmp_path / "a.tar", [{"cls": b"1"}] * 16)
    field = sl.Int("cls", apply=lambda value, rng: barrier.wait(60))
    [batch] = sl.Loader(path, {"n": field}, 16, threads=16)
    assert sorted(batch["n"]) == list(range(16))


def test_apply_may_even_out_arrays_of_several_lengths(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"npy": npy(np.arange(n))} for n in (2, 3, 4)])
    [batch] = sl.Loader(path, {"x": sl.Array("npy", apply=lambda x, rng: x[-2:])}, 3)
    assert batch["x"].tolist() == [[0, 1], [1, 2], [2, 3]]


@pytest.mark.parametrize("kind", ["number", "image"])
def test_data_error_in_apply_makes_a_bad_sample(tmp_path, kind):
    def check(value, rng):
        if np.max(value) == 3:
            raise sl.DataError("too \x1b dark")
        return value

    pixels = [encode(PIL.Image.new("L", (8, 8), n), "PNG") for n in range(8)]
    path = tar_shard(tmp_path / "a.tar", [{"cls": b"%d" % n, "png": pixels[n]} for n in range(8)])
    field = sl.Int("cls", apply=check) if kind == "number" else sl.Image("png", size=4, apply=check)

    def load(on_error):
        loader = sl.Loader(path, {"x": field, "n": sl.Int("cls")}, 4, on_error=on_error)
        batches = list(loader)
        assert all([np.max(x) for x in one["x"]] == list(one["n"]) for one in batches)
        return [n for batch in batches for n in batch["n"]]

    with pytest.raises(sl.DataError, match=r"a\.tar.*000003.*apply=.*too \S+ dark") as raised:
        load("raise")
    assert (raised.value.key, "\x1b" in str(raised.value)) == ("000003", False)
    with pytest.warns(sl.DataWarning, match="dark"):
        assert load("skip") == [0, 1, 2, 4, 5, 6, 7]
    with pytest.warns(sl.DataWarning, match="dark"):
        replaced = load("replace")
    assert (len(replaced), 3 in replaced) == (8, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_no_function_starts_after_close(tmp_path):
    calls, maps, has_begun, may_go_on = [], [], threading.Event(), threading.Event()

    def apply(value, rng):
        calls.append(threading.get_native_id())
        if len(calls) == 9:
            has_begun.set()
            may_go_on.wait()
        return value

    fields = {"n": sl.Int("cls", apply=apply)}
    paths = numbered_tfrecords(tmp_path, [64])
    with sl.Loader(paths, fields, 8, threads=1, map=lambda b: maps.append(1) or b) as loader:
        batches = iter(loader)
        next(batches)
        has_begun.wait()
    may_go_on.set()
    while Path(f"/proc/self/task/{calls[-1]}").exists():
        time.sleep(0.01)
    assert (len(calls), len(maps)) == (9, 1)
