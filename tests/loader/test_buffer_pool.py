"""Batch memory: shared without copies, reused when let go, and never while held."""

import gc
import itertools

import numpy as np
import pytest
import shardline as sl
from builders import pattern, png, tar_shard

COUNT, BATCH_SIZE = 100, 2
PIXELS = np.stack([pattern(16, 16, seed=n) for n in range(COUNT)])
IMAGE = {"image": sl.Image("png", size=16)}


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    samples = [{"png": png(16, 16, seed=n), "cls": b"%d" % n} for n in range(COUNT)]
    return tar_shard(tmp_path_factory.mktemp("pool") / "a.tar", samples)


def exhaust(batches):
    for _ in batches:
        pass


@pytest.mark.parametrize(
    "hold",
    [
        pytest.param(lambda array, torch: array, id="array"),
        pytest.param(lambda array, torch: array[::-1][::-1], id="view"),
        pytest.param(lambda array, torch: memoryview(array), id="memoryview"),
        pytest.param(lambda array, torch: torch.from_numpy(array), id="torch.from_numpy"),
        pytest.param(lambda array, torch: torch.from_dlpack(array), id="torch.from_dlpack"),
        pytest.param(lambda array, torch: np.from_dlpack(array), id="numpy.from_dlpack"),
    ],
)
def test_whatever_holds_a_batch_shares_its_memory_and_keeps_it_intact(shard, torch, hold):
    with sl.Loader(shard, IMAGE, batch_size=BATCH_SIZE) as loader:
        batches = iter(loader)
        array = next(batches)["image"]
        address, held = array.ctypes.data, hold(array, torch)
        del array
        exhaust(batches)
    del loader, batches
    assert np.asarray(held).ctypes.data == address
    np.testing.assert_array_equal(np.asarray(held), PIXELS[:BATCH_SIZE])


def test_unconsumed_dlpack_capsule_keeps_its_batch_intact(shard, torch):
    batches = iter(sl.Loader(shard, IMAGE, batch_size=BATCH_SIZE))
    capsule = next(batches)["image"].__dlpack__()
    exhaust(batches)
    np.testing.assert_array_equal(torch.from_dlpack(capsule).numpy(), PIXELS[:BATCH_SIZE])


def test_holding_every_batch_allocates_and_they_outlive_the_loader(shard):
    with sl.Loader(shard, IMAGE, batch_size=BATCH_SIZE) as loader:
        held = [batch["image"] for batch in loader]
        assert loader.stats()["buffers_allocated"] >= len(held)
    del loader
    gc.collect()
    exhaust(sl.Loader(shard, IMAGE, batch_size=BATCH_SIZE, shuffle=True))
    np.testing.assert_array_equal(np.concatenate(held), PIXELS)


@pytest.mark.parametrize("prefetch", [1, 2, 5])
@pytest.mark.parametrize("threads", [1, 2, 8])
def test_steady_state_allocates_nothing(shard, prefetch, threads):
    # Seven does not divide the count, so short batches go through the pool too.
    loader = sl.Loader(shard, IMAGE, batch_size=7, epochs=10, prefetch=prefetch, threads=threads)
    addresses = {batch["image"].ctypes.data for batch in loader}
    assert len(addresses) <= loader.stats()["buffers_allocated"] <= max(prefetch, threads - 2) + 2


def test_pool_carries_over_to_the_next_loop(shard):
    loader = sl.Loader(shard, IMAGE, batch_size=4, prefetch=2, threads=2)
    for _ in range(8):
        exhaust(loader)
    assert loader.stats()["buffers_allocated"] <= 4


def test_holding_one_field_does_not_hold_the_others(shard):
    loader = sl.Loader(shard, IMAGE | {"label": sl.Int("cls")}, batch_size=4, prefetch=2, threads=2)
    labels = [batch["label"] for batch in loader]
    assert np.concatenate(labels).tolist() == list(range(COUNT))
    assert loader.stats()["buffers_allocated"] <= len(labels) + 4


def test_writing_to_a_batch_does_not_reach_later_ones(shard):
    loader = sl.Loader(shard, IMAGE | {"n": sl.Int("absent", default=7)}, batch_size=BATCH_SIZE)
    for batch, start in zip(loader, itertools.count(0, BATCH_SIZE)):
        np.testing.assert_array_equal(batch["image"], PIXELS[start : start + BATCH_SIZE])
        assert batch["n"].tolist() == [7] * BATCH_SIZE
        batch["image"][...] = batch["n"][...] = 0
