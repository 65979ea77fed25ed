"""How a `Loader` makes batches: from any source, in each epoch, on any number of threads."""

import gzip
import io
import itertools
import shlex
import shutil

import numpy as np
import pytest
import shardline as sl
from builders import (
    COMPRESSORS,
    SIX,
    STORAGE,
    jpeg,
    numbered_shards,
    png,
    run_code,
    tar_shard,
    tfrecord_shard,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from loops import NUMBER, TRAINING, flat, numbers


def batch_bytes(loader):
    return [{name: array.tobytes() for name, array in batch.items()} for batch in loader]


# Batches


def test_batches_keep_the_order_and_span_shards(shards_of):
    loader = sl.Loader(shards_of(3, 0, 1, 6), NUMBER, batch_size=4)
    assert numbers(loader) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_batch_is_a_dict_of_the_outputs_in_their_order(shards_of):
    (batch,) = sl.Loader(shards_of(2), {"z": sl.Key(), "a": sl.Text("cls")}, batch_size=5)
    assert list(batch.items()) == [("z", ["000000", "000001"]), ("a", ["0", "1"])]


def test_last_drop_leaves_out_the_short_batch(shards_of):
    assert numbers(sl.Loader(shards_of(7), NUMBER, batch_size=3, last="drop")) == [
        [0, 1, 2],
        [3, 4, 5],
    ]


@pytest.mark.parametrize("count", [1, 4, 6])
def test_last_pad_fills_with_real_samples_and_masks_them(shards_of, count):
    batches = list(
        sl.Loader(shards_of(count), NUMBER | {"key": sl.Key()}, batch_size=4, last="pad")
    )
    values, mask = (np.stack([batch[name] for batch in batches]) for name in ("n", "__mask__"))
    assert (values.shape, mask.dtype) == ((-(-count // 4), 4), bool)
    assert values[mask].tolist() == list(range(count))
    assert set(values[~mask].tolist()) <= set(range(count))
    assert flat(batch["key"] for batch in batches) == [f"{n:06d}" for n in values.flat]


def test_endless_loader_whose_only_batch_is_dropped_raises(shards_of):
    with pytest.raises((ValueError, sl.DataError)):
        next(iter(sl.Loader(shards_of(3), NUMBER, batch_size=4, last="drop", epochs=None)))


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


def test_endless_loader_over_no_samples_raises(shards_of):
    with pytest.raises((ValueError, sl.DataError)):
        next(iter(sl.Loader(shards_of(0), NUMBER, batch_size=2, epochs=None)))


# Order


def order(paths, **options):
    return flat(numbers(sl.Loader(paths, NUMBER, **{"batch_size": 16, "shuffle": True} | options)))


def test_shuffle_follows_from_the_seed(shards_of):
    paths = shards_of(40, 40)
    assert order(paths, seed=1) == order(paths, seed=1) != order(paths, seed=2)


def test_each_epoch_has_its_own_order_and_is_not_the_next_seeds(shards_of):
    paths = shards_of(40, 40)
    both = order(paths, seed=0, epochs=2)
    assert both[:80] != both[80:] != order(paths, seed=1)


def test_next_loop_is_the_next_epoch(shards_of):
    paths = shards_of(40, 40)
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    assert flat(numbers(loader) + numbers(loader)) == order(paths, epochs=2)


def test_set_epoch_picks_the_next_loops_order(shards_of):
    paths = shards_of(40, 40)
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    loader.set_epoch(2)
    assert flat(numbers(loader)) == order(paths, epochs=3)[160:]


@pytest.mark.parametrize(
    "options", [{"shuffle": "global"}, {"shuffle_window": 4096}, {"index": False}], ids=str
)
def test_other_ways_to_shuffle_give_each_sample_once(tmp_path, options):
    shuffled = order(numbered_shards(tmp_path, [100, 3, 97]), **options)
    assert shuffled != sorted(shuffled) == list(range(200))


def test_endless_loop_runs_through_the_epochs(shards_of):
    paths = shards_of(20, 12)
    with sl.Loader(paths, NUMBER, batch_size=16, shuffle=True, epochs=None) as loader:
        assert flat(numbers(itertools.islice(loader, 10))) == order(paths, epochs=5)


def test_epoch_ends_with_its_last_batch_even_if_the_loop_is_left(tmp_path):
    paths = numbered_shards(tmp_path, [32])
    loader = sl.Loader(paths, NUMBER, batch_size=16, shuffle=True)
    first = numbers(itertools.islice(loader, 2))
    assert flat(first + numbers(loader)) == order(paths, epochs=2)


def test_small_data_is_fully_shuffled_across_shards(tmp_path):
    shuffled = np.array(order(numbered_shards(tmp_path, [250] * 4)))
    assert abs(np.corrcoef(shuffled, np.arange(1000))[0, 1]) < 0.13
    assert abs(np.corrcoef(shuffled[1:], shuffled[:-1])[0, 1]) < 0.13


def test_shuffle_reaches_every_permutation_about_equally(shards_of):
    epochs = numbers(sl.Loader(shards_of(3), NUMBER, batch_size=3, shuffle=True, epochs=600))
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


def test_two_loaders_run_side_by_side(shards_of):
    paths = shards_of(30)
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


def test_closed_loader_cannot_be_looped_over(shards_of):
    with sl.Loader(shards_of(8), NUMBER, batch_size=2) as loader:
        next(iter(loader))
    loader.close()
    with pytest.raises(ValueError, match="closed"):
        numbers(loader)
