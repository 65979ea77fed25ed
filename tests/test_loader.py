"""`Loader`: batches, order, epochs, threads, bad samples and statistics."""

import gzip
import io
import itertools
import os
import shlex
import shutil
import warnings

import numpy as np
import pytest
import shardline as sl
from builders import (
    COMPRESSORS,
    MEAN,
    STD,
    example_bytes,
    flip_byte,
    jpeg,
    level_errors,
    noise,
    numbered_record,
    numbered_shards,
    pillow_decode,
    png,
    run_code,
    tar_bytes,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from loops import NUMBER, flat, numbers

TRAINING = {
    "image": sl.Image(
        "jpg",
        size=24,
        crop=sl.RandomResizedCrop(),
        hflip=0.5,
        mean=MEAN,
        std=STD,
        dtype="float16",
        layout="CHW",
    ),
    "label": sl.Int("cls"),
}
STORAGE = {"indexed": bytes, "streamed": gzip.compress}


@pytest.fixture(params=STORAGE)
def shards(request, tmp_path):
    """Makes numbered shards that can seek, or compressed ones that must be streamed."""
    compress = STORAGE[request.param]
    return lambda *counts, bad=(): numbered_shards(tmp_path, counts, bad=bad, compress=compress)


def batch_bytes(loader):
    return [{name: array.tobytes() for name, array in batch.items()} for batch in loader]


# Batches


def test_batches_keep_the_order_and_span_shards(shards):
    loader = sl.Loader(shards(3, 0, 1, 6), NUMBER, batch_size=4)
    assert numbers(loader) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_batch_is_a_dict_of_the_outputs_in_their_order(shards):
    (batch,) = sl.Loader(shards(2), {"z": sl.Key(), "a": sl.Text("cls")}, batch_size=5)
    assert list(batch.items()) == [("z", ["000000", "000001"]), ("a", ["0", "1"])]


def test_last_drop_leaves_out_the_short_batch(shards):
    assert numbers(sl.Loader(shards(7), NUMBER, batch_size=3, last="drop")) == [
        [0, 1, 2],
        [3, 4, 5],
    ]


@pytest.mark.parametrize("count", [1, 4, 6])
def test_last_pad_fills_with_real_samples_and_masks_them(shards, count):
    batches = list(sl.Loader(shards(count), NUMBER | {"key": sl.Key()}, batch_size=4, last="pad"))
    values, mask = (np.stack([batch[name] for batch in batches]) for name in ("n", "__mask__"))
    assert (values.shape, mask.dtype) == ((-(-count // 4), 4), bool)
    assert values[mask].tolist() == list(range(count))
    assert set(values[~mask].tolist()) <= set(range(count))
    assert flat(batch["key"] for batch in batches) == [f"{n:06d}" for n in values.flat]


def test_endless_loader_whose_only_batch_is_dropped_raises(shards):
    with pytest.raises((ValueError, sl.DataError)):
        next(iter(sl.Loader(shards(3), NUMBER, batch_size=4, last="drop", epochs=None)))


@given(
    counts=st.lists(st.integers(0, 12), min_size=1, max_size=4).filter(any),
    batch_size=st.integers(1, 9),
    shuffle=st.booleans(),
    storage=st.sampled_from(list(STORAGE)),
)
def test_each_epoch_gives_each_sample_once(scratch, counts, batch_size, shuffle, storage):
    paths = numbered_shards(scratch, counts, compress=STORAGE[storage])
    batches = numbers(sl.Loader(paths, NUMBER, batch_size=batch_size, shuffle=shuffle, epochs=2))
    total = sum(counts)
    sizes = [min(batch_size, total - start) for start in range(0, total, batch_size)]
    assert list(map(len, batches)) == sizes * 2
    for epoch in (batches[: len(sizes)], batches[len(sizes) :]):
        assert sorted(flat(epoch)) == list(range(total))


@pytest.mark.parametrize(("last", "steps"), [("short", 6), ("drop", 4), ("pad", 6)])
def test_len_is_the_steps_of_one_loop(tmp_path, last, steps):
    loader = sl.Loader(numbered_shards(tmp_path, [4, 6]), NUMBER, batch_size=4, epochs=2, last=last)
    assert len(loader) == len(numbers(loader)) == steps


@pytest.mark.parametrize(("compress", "epochs"), [(gzip.compress, 1), (bytes, None)])
def test_streamed_or_endless_loader_has_no_len(tmp_path, compress, epochs):
    paths = numbered_shards(tmp_path, [4], compress=compress)
    loader = sl.Loader(paths, NUMBER, batch_size=2, epochs=epochs)
    with pytest.raises(TypeError):
        len(loader)


# Sources

SIX = {
    "tar": tar_bytes((f"{n}.cls", b"%d" % n) for n in range(6)),
    "tfrecord": tfrecord_bytes(example_bytes({"cls": n}) for n in range(6)),
}


@pytest.mark.parametrize("format", SIX)
@pytest.mark.parametrize("compression", [None, *COMPRESSORS])
@pytest.mark.parametrize("kind", ["path", "pipe", "file-object"])
def test_format_and_compression_are_told_by_content(tmp_path, format, compression, kind):
    data = COMPRESSORS.get(compression, bytes)(SIX[format])
    path = write(tmp_path / "shard", data)
    pipe = f"pipe:cat {shlex.quote(str(path))}"
    source = {"path": path, "pipe": pipe, "file-object": io.BytesIO(data)}[kind]
    assert numbers(sl.Loader(source, NUMBER, batch_size=4)) == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize("format", SIX)
def test_stdin(format):
    code = """
        import shardline as sl
        print([batch["n"].tolist() for batch in sl.Loader("-", {"n": sl.Int("cls")}, batch_size=4)])
    """
    assert run_code(code, stdin=gzip.compress(SIX[format])) == "[[0, 1, 2, 3], [4, 5]]\n"


def test_plain_and_compressed_shards_mix(tmp_path):
    paths = [write(tmp_path / "a", SIX["tar"]), write(tmp_path / "b", gzip.compress(SIX["tar"]))]
    assert flat(numbers(sl.Loader(paths, NUMBER, batch_size=4))) == [*range(6)] * 2


def test_pipe_runs_again_for_each_epoch(tmp_path):
    pipe = f"pipe:cat {shlex.quote(str(write(tmp_path / 'a', SIX['tar'])))}"
    assert numbers(sl.Loader(pipe, NUMBER, batch_size=6, epochs=2)) == [[*range(6)]] * 2


def test_source_that_cannot_rewind_does_not_end_a_second_epoch_in_silence():
    class Once:
        read = io.BytesIO(SIX["tfrecord"]).read

    with pytest.raises((ValueError, sl.Error)):
        numbers(sl.Loader(Once(), NUMBER, batch_size=6, epochs=2))


def test_endless_loader_over_no_samples_raises(shards):
    with pytest.raises((ValueError, sl.DataError)):
        next(iter(sl.Loader(shards(0), NUMBER, batch_size=2, epochs=None)))


# Order


def order(paths, **options):
    return flat(numbers(sl.Loader(paths, NUMBER, **{"batch_size": 16, "shuffle": True} | options)))


def test_shuffle_follows_from_the_seed(shards):
    paths = shards(40, 40)
    assert order(paths, seed=1) == order(paths, seed=1) != order(paths, seed=2)


def test_each_epoch_has_its_own_order_and_is_not_the_next_seeds(shards):
    paths = shards(40, 40)
    both = order(paths, seed=0, epochs=2)
    assert both[:80] != both[80:] != order(paths, seed=1)


def test_next_loop_is_the_next_epoch(shards):
    paths = shards(40, 40)
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    assert flat(numbers(loader) + numbers(loader)) == order(paths, epochs=2)


def test_set_epoch_picks_the_next_loops_order(shards):
    paths = shards(40, 40)
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    loader.set_epoch(2)
    assert flat(numbers(loader)) == order(paths, epochs=3)[160:]


@pytest.mark.parametrize(
    "options", [{"shuffle": "global"}, {"shuffle_window": 4096}, {"index": False}], ids=str
)
def test_other_ways_to_shuffle_give_each_sample_once(tmp_path, options):
    shuffled = order(numbered_shards(tmp_path, [100, 3, 97]), **options)
    assert shuffled != sorted(shuffled) == list(range(200))


def test_endless_loop_runs_through_the_epochs(shards):
    paths = shards(20, 12)
    with sl.Loader(paths, NUMBER, batch_size=16, shuffle=True, epochs=None) as loader:
        assert flat(numbers(itertools.islice(loader, 10))) == order(paths, epochs=5)


def test_loop_after_a_break_starts_that_epoch_again_with_a_warning(shards):
    paths = shards(40, 40)
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    next(iter(loader))
    with pytest.warns(Warning, match="epoch"):
        again = numbers(loader)
    assert flat(again) == order(paths)


def test_epoch_ends_with_its_last_batch_even_if_the_loop_is_left(tmp_path):
    paths = numbered_shards(tmp_path, [32])
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    first = numbers(itertools.islice(loader, 2))
    assert flat(first + numbers(loader)) == order(paths, epochs=2)


def test_small_data_is_fully_shuffled_across_shards(tmp_path):
    shuffled = np.array(order(numbered_shards(tmp_path, [250] * 4)))
    assert abs(np.corrcoef(shuffled, np.arange(1000))[0, 1]) < 0.13
    assert abs(np.corrcoef(shuffled[1:], shuffled[:-1])[0, 1]) < 0.13


def test_shuffle_reaches_every_permutation_about_equally(shards):
    epochs = numbers(sl.Loader(shards(3), NUMBER, batch_size=3, shuffle=True, epochs=600))
    counts = [epochs.count(list(permutation)) for permutation in itertools.permutations(range(3))]
    assert 60 < min(counts) <= max(counts) < 140


def test_indexed_order_does_not_depend_on_where_the_files_lie(tmp_path):
    paths = numbered_shards(tmp_path, [30, 30])
    moved = [shutil.copy(path, tmp_path / name) for path, name in zip(paths, "za", strict=True)]
    assert order(paths) == order(moved)


def test_crops_change_with_the_sample_the_epoch_and_the_seed(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(120, 160), "cls": b"0"}] * 4)
    loaders = [sl.Loader(shard, TRAINING, batch_size=2, epochs=2, seed=seed) for seed in (0, 1)]
    images = [image.tobytes() for batch in flat(loaders) for image in batch["image"]]
    assert len(set(images)) == len(images) == 16


# Threads


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("build", [tar_shard, tfrecord_shard])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_batches_are_byte_identical_for_1_2_and_7_threads(tmp_path, storage, build, on_error):
    # Uneven sizes make the workers finish out of order.
    images = [jpeg(20, 30), jpeg(200, 260), png(40, 25), jpeg(64, 64, progressive=True)]
    samples = [{"jpg": b"bad" if n == 17 else images[n % 4], "cls": b"%d" % n} for n in range(45)]
    paths = [build(tmp_path / str(n), samples[n : n + 15]) for n in (0, 15, 30)]
    paths = [write(path, STORAGE[storage](path.read_bytes())) for path in paths]
    options = {"batch_size": 8, "shuffle": True, "epochs": 2, "on_error": on_error}
    one, two, seven = (
        batch_bytes(sl.Loader(paths, TRAINING, threads=threads, prefetch=prefetch, **options))
        for threads, prefetch in [(1, 1), (2, 2), (7, 5)]
    )
    assert len(one) == 12
    assert one == two == seven


def test_two_loaders_run_side_by_side(shards):
    paths = shards(30)
    first, second = (sl.Loader(paths, NUMBER, batch_size=1) for _ in range(2))
    pairs = [(a["n"].item(), b["n"].item()) for a, b in zip(first, second, strict=True)]
    assert pairs == [(n, n) for n in range(30)]


def test_process_exits_cleanly_with_a_loader_running(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(64, 64)}] * 16)
    code = """
        import sys
        import shardline as sl

        fields = {"image": sl.Image("jpg", size=32)}
        from_path = iter(sl.Loader(sys.argv[1], fields, batch_size=2, epochs=None))
        from_file = iter(sl.Loader(open(sys.argv[1], "rb"), fields, batch_size=2))
        print(next(from_path)["image"].shape == next(from_file)["image"].shape)
    """
    assert run_code(code, shard) == "True\n"


def test_ctrl_c_interrupts_a_wait_for_a_silent_source():
    code = """
        import signal
        import shardline as sl

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            list(sl.Loader("pipe:exec sleep 130", {"key": sl.Key()}, batch_size=1))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_code(code) == "interrupted\n"


def test_closed_loader_cannot_be_looped_over(shards):
    with sl.Loader(shards(8), NUMBER, batch_size=2) as loader:
        next(iter(loader))
    loader.close()
    with pytest.raises(ValueError, match="closed"):
        numbers(loader)


# Bad samples


def test_batches_before_a_bad_sample_arrive_and_then_the_first_error(shards):
    batches = iter(sl.Loader(shards(20, bad={9, 10, 13}), NUMBER, batch_size=4, threads=7))
    assert flat(numbers(itertools.islice(batches, 2))) == list(range(8))
    with pytest.raises(sl.DataError) as caught:
        next(batches)
    assert caught.value.key == "000009"


def test_skip_shortens_that_batch_and_warns_of_each_sample(shards):
    fields = NUMBER | {"key": sl.Key()}
    loader = sl.Loader(shards(12, bad={1, 2, 11}), fields, batch_size=4, on_error="skip")
    with pytest.warns(sl.DataWarning) as warned:
        batches = list(loader)
    assert numbers(batches) == [[0, 3], [4, 5, 6, 7], [8, 9, 10]]
    assert batches[0]["key"] == ["000000", "000003"]
    for warning, key in zip(warned, ["000001", "000002", "000011"], strict=True):
        assert key in str(warning.message)
    assert (loader.stats()["samples"], loader.stats()["skipped"]) == (9, 3)


def test_skip_never_gives_an_empty_batch_or_fewer_steps(shards):
    with pytest.warns(sl.DataWarning):
        batches = numbers(sl.Loader(shards(12, bad={4, 5}), NUMBER, batch_size=2, on_error="skip"))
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


def test_skip_with_last_pad_masks_exactly_the_good_samples(shards):
    loader = sl.Loader(shards(6, bad={1, 5}), NUMBER, batch_size=4, on_error="skip", last="pad")
    with pytest.warns(sl.DataWarning):
        assert flat(batch["n"][batch["__mask__"]].tolist() for batch in loader) == [0, 2, 3, 4]


def test_replace_fills_the_slot_with_a_good_sample(shards):
    loader = sl.Loader(shards(12, bad={1, 6}), NUMBER, batch_size=4, on_error="replace")
    with pytest.warns(sl.DataWarning):
        values = flat(numbers(loader))
    good = [n for n in range(12) if n not in (1, 6)]
    assert [values[n] for n in good] == good
    assert {values[1], values[6]} <= set(good)
    assert loader.stats()["skipped"] == 2


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
class TestMaxErrors:
    def test_count_is_allowed_and_one_more_is_not(self, shards, on_error):
        paths, options = shards(40, bad={3, 14, 25}), {"batch_size": 4, "on_error": on_error}
        assert len(numbers(sl.Loader(paths, NUMBER, max_errors=3, **options))) == 10
        with pytest.raises(sl.DataError, match="max_errors"):
            numbers(sl.Loader(paths, NUMBER, max_errors=2, **options))

    def test_fraction(self, shards, on_error):
        paths, options = (
            shards(400, bad=range(9, 400, 10)),
            {"batch_size": 40, "on_error": on_error},
        )
        assert len(numbers(sl.Loader(paths, NUMBER, max_errors=0.2, **options))) == 10
        with pytest.raises(sl.DataError, match="max_errors"):
            numbers(sl.Loader(paths, NUMBER, max_errors=0.02, **options))

    def test_default_stops_data_that_is_mostly_bad(self, shards, on_error):
        paths = shards(500, bad={n for n in range(500) if n % 5})
        with pytest.raises(sl.DataError):
            numbers(sl.Loader(paths, NUMBER, batch_size=10, on_error=on_error))

    def test_default_stops_tiny_data_that_is_all_bad(self, shards, on_error):
        with pytest.raises(sl.DataError):
            numbers(sl.Loader(shards(2, bad={0, 1}), NUMBER, batch_size=2, on_error=on_error))

    def test_indexed_data_with_no_good_sample_raises_whatever_the_limit(self, tmp_path, on_error):
        paths = numbered_shards(tmp_path, [4], bad=range(4))
        with pytest.raises(sl.DataError):
            numbers(sl.Loader(paths, NUMBER, batch_size=2, on_error=on_error, max_errors=10**6))


def test_data_warning_can_be_made_an_exception(shards):
    loader = sl.Loader(shards(4, bad={1}), NUMBER, batch_size=4, on_error="skip")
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
def test_framing_damage_in_a_plain_shard_is_raised_before_the_first_batch(tmp_path, format, length):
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


# Statistics


def test_stats_count_what_was_delivered_not_what_was_prefetched(shards):
    loader = sl.Loader(shards(100), NUMBER, batch_size=4, threads=3, prefetch=8)
    assert (loader.stats()["samples"], loader.stats()["batches"]) == (0, 0)
    numbers(itertools.islice(loader, 2))
    expected = {"samples": 8, "batches": 2, "skipped": 0, "threads": 3}
    assert loader.stats().items() >= expected.items()


def test_stats_account_for_each_stage_and_survive_closing(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(200, 200), "cls": b"0"}] * 10)
    with sl.Loader(shard, TRAINING, batch_size=4, epochs=2) as loader:
        list(loader)
    stats = loader.stats()
    assert (stats["samples"], stats["batches"]) == (20, 6)
    for stage in ("read", "decode", "resize", "wait"):
        assert stats[f"{stage}_seconds"] > 0, stage


def test_threads_default_to_the_cores_that_the_process_may_use(tmp_path):
    code = """
        import os, sys
        import shardline as sl

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(sl.Loader(sys.argv[1], {"key": sl.Key()}, batch_size=1).stats()["threads"])
    """
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system has no processor affinity")
    assert run_code(code, *numbered_shards(tmp_path, [1])) == "1\n"


# Arguments


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": -1},
        {"batch_size": 2.5},
        {"shuffle": "yes"},
        {"seed": "zero"},
        {"epochs": 0},
        {"last": "keep"},
        {"threads": 0},
        {"prefetch": -1},
        {"on_error": "ignore"},
        {"on_error": "skip", "max_errors": -1},
        {"on_error": "skip", "max_errors": 1.5},
        {"workers": 2},
    ],
    ids=str,
)
def test_wrong_option_is_refused_at_construction_by_name(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=list(options)[-1]):
        sl.Loader(numbered_shards(tmp_path, [4]), NUMBER, **{"batch_size": 2} | options)


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({}, id="none"),
        pytest.param([sl.Key()], id="list"),
        pytest.param({"n": "cls"}, id="str-for-a-field"),
        pytest.param({"image": sl.Image(size=8)}, id="image-without-a-name"),
        pytest.param({"__mask__": sl.Key()}, id="name-of-the-mask"),
    ],
)
def test_wrong_fields_are_refused_at_construction(tmp_path, fields):
    with pytest.raises((TypeError, ValueError)):
        sl.Loader(numbered_shards(tmp_path, [4]), fields, batch_size=2, last="pad")


def test_missing_file_is_reported_at_construction(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.tar"):
        sl.Loader(tmp_path / "gone.tar", NUMBER, batch_size=2)


@pytest.mark.parametrize("max_errors", [None, 0.03])
def test_damage_found_by_indexing_is_judged_against_all_the_data(tmp_path, max_errors):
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


def test_a_window_that_looks_like_a_sample_count_warns_for_a_stream(tmp_path):
    shards, fields = numbered_shards(tmp_path, [4]), {"n": sl.Int("cls")}
    with pytest.warns(UserWarning, match="in bytes"):
        sl.Loader(shards, fields, 2, shuffle=True, shuffle_window=1000, index=False)
