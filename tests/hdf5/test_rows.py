"""Rows of datasets as a loader's samples."""

import io
import pickle

import h5py
import numpy as np
import pytest
import shardline as sl
from builders import numbered_shards, tar_shard
from loops import checkpoint, flat, numbers, ranks, resumed, take
from shardline import hdf5

from .files import PACKED, assert_same, corruption, values, write

FIELDS = {"x": sl.Array("g/x"), "n": sl.Int("cls")}
ROW = (16, 256)
CHUNK_BYTES = 64 * 16 * 256 * 4


def rows_file(path, count, first=0):
    """Each element of a row is its number. A chunk is 1 MiB."""
    numbers = np.arange(first, first + count)
    with h5py.File(path, "w") as file:
        data = np.broadcast_to(numbers[:, None, None], (count, *ROW)).astype(">f4")
        file.create_dataset("g/x", data=data, chunks=(64, *ROW), maxshape=(None, *ROW), **PACKED)
        file["cls"] = numbers
        file["name"] = np.char.mod(b"row %d", numbers) if count else np.zeros(0, "S1")
    return path


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """2,000 rows in 33 chunks."""
    folder = tmp_path_factory.mktemp("rows")
    spans = [(700, 0), (0, 700), (1100, 700), (200, 1800)]
    return [rows_file(folder / f"p-{n}.h5", *span) for n, span in enumerate(spans)]


def test_rows_come_in_order_in_native_byte_order(parts):
    fields = {**FIELDS, "name": sl.Text("/name"), "key": sl.Key(), "w": sl.Float("w;cls")}
    batches = list(sl.Loader(str(parts[0].parent / "p-{0..3}.h5"), fields, 300))
    assert flat(numbers(batches)) == list(range(2000))
    for batch in batches:
        assert_same(batch["x"], np.ones((1, *ROW), "f4") * batch["n"].astype("f4")[:, None, None])
        assert batch["name"] == [f"row {n}" for n in batch["n"]]
        assert batch["key"] == [str(n) for n in batch["n"]]
        assert batch["w"].tolist() == batch["n"].tolist()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_window": 6 * CHUNK_BYTES}]
)
def test_epoch_decodes_each_chunk_about_once(parts, options, threads):
    rows = hdf5.Rows(parts, ["g/x", "cls"], chunk_cache_size=0)
    loader = sl.Loader(rows, FIELDS, 50, threads=threads, **options)
    batches = [(batch["x"][:, 3, 5].tolist(), batch["n"].tolist()) for batch in loader]
    assert all(xs == ns for xs, ns in batches)
    assert sorted(flat(ns for _, ns in batches)) == list(range(2000))
    assert 33 <= loader.stats()["chunks_decoded"] <= 40
    assert (len({n // 64 for n in batches[0][1]}) > 3) == bool(options)


@pytest.mark.parametrize("world_size", [1, 3])
def test_ranks_share_the_chunks(parts, world_size):
    options = {"shuffle": True, "shuffle_window": 4 * CHUNK_BYTES, "world_size": world_size}
    loaders = [sl.Loader(parts, FIELDS, 40, rank=rank, **options) for rank in range(world_size)]
    seen = [numbers(loader) for loader in loaders]
    assert len({len(batches) for batches in seen}) == 1
    assert sorted(flat(flat(seen))) == list(range(2000))
    assert sum(loader.stats()["chunks_decoded"] for loader in loaders) <= 33 + 4 * world_size


@pytest.mark.parametrize("shuffle", [False, True, "global"])
def test_resume_is_exact_and_survives_another_world_size(parts, shuffle):
    options = {"batch_size": 30, "shuffle": shuffle, "shuffle_window": 2000, "seed": 3}
    whole = [numbers(loader) for loader in ranks(parts, 2, **options)]
    first = ranks(parts, 2, **options)
    seen = flat(flat(numbers(take(loader, 7)) for loader in first))
    state = checkpoint(first)
    again = resumed(ranks(parts, 2, **options), state)
    assert [numbers(loader) for loader in again] == [batches[7:] for batches in whole]
    rest = flat(flat(map(numbers, resumed(ranks(parts, 3, **options), state))))
    assert sorted(seen + rest) == list(range(2000))
    with pytest.raises(ValueError, match="data"):
        resumed(ranks(parts[:3], 2, **options), state)


def test_order_is_pinned(parts):
    """Saved states rely on it."""
    loader = sl.Loader(parts, FIELDS, 6, shuffle=True, shuffle_window=4 * CHUNK_BYTES, seed=1)
    assert numbers(take(loader, 1)) == [[83, 1111, 1099, 1091, 99, 1014]]


def test_open_groups_mixes_conditions_and_defaults(parts, tmp_path):
    group = hdf5.open(parts[3])["g"]
    fields = {"x": sl.Array("x"), "n": sl.Int("/cls"), "w": sl.Float("weight", default=2)}
    [batch] = sl.Loader(group, fields, 500)
    assert (batch["x"].shape, batch["n"][0], batch["w"][0]) == ((200, *ROW), 1800, 2)
    chosen = sl.Loader(parts, {"n": sl.Int("cls")}, 9, where=[(sl.Text("name"), "==", "row 801")])
    assert numbers(chosen) == [[801]]
    mix = sl.Mix([hdf5.open(parts[3]), numbered_shards(tmp_path, [10]), parts[2]])
    [drawn] = numbers(sl.Loader(mix, {"n": sl.Int("cls")}, 6, steps_per_epoch=1))
    assert sorted(drawn) == [0, 1, 700, 701, 1800, 1801]


def test_rows_are_a_dataset(parts):
    rows = hdf5.Rows(parts, ["cls", "g/x", "name"])
    odd = pickle.loads(pickle.dumps(rows.select(rows.column(sl.Int("cls")) % 2 == 1)))
    assert (len(odd), odd[-1]["cls"], odd[400]["name"]) == (1000, 1999, b"row 801")
    assert_same(odd[2]["g/x"], np.full(ROW, 5, "f4"))
    loader = sl.Loader(odd, FIELDS, 64, shuffle=True, shuffle_window=4 * CHUNK_BYTES)
    assert sorted(flat(numbers(loader))) == list(range(1, 2000, 2))
    assert loader.stats()["chunks_decoded"] <= 40


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_share_the_rows(parts, torch, start):
    import shardline.torch

    data = shardline.torch.IterableDataset(parts, FIELDS, 100, shuffle=True)
    batches = torch.utils.data.DataLoader(
        data, batch_size=None, num_workers=2, multiprocessing_context=start
    )
    assert sorted(flat(numbers(batches))) == list(range(2000))


def test_corrupt_chunk_costs_only_its_rows():
    corruption(rows_file("a.h5", 1000), "g/x", 1)
    with pytest.raises(sl.DataError, match=r"'/g/x', chunk at \[64, 0, 0\]") as caught:
        list(sl.Loader("a.h5", FIELDS, 100))
    assert caught.value.key == "64"
    loader = sl.Loader("a.h5", FIELDS, 100, on_error="skip", max_errors=64)
    with pytest.warns(sl.DataWarning):
        assert flat(numbers(loader)) == [*range(64), *range(128, 1000)]
    assert loader.stats()["skipped"] == 64


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("clss", "did you mean 'cls'"),
        ("short", "has 2 rows, but .* has 3"),
        ("words", "variable-length strings"),
        ("records", "a row must be numbers or one string"),
        ("group", "not a dataset"),
    ],
)
def test_what_cannot_be_rows_is_refused_at_once(name, cause):
    write("a.h5", cls=[1, 2, 3], short=[1, 2], words=[["a"]] * 3, records=values(3, "u1,u1"))
    with h5py.File("a.h5", "a") as file:
        file.create_group("group")
    with pytest.raises(sl.Error, match=rf"a\.h5.*{cause}"):
        sl.Loader("a.h5", {"n": sl.Int("cls"), "x": sl.Array(name)}, 2)


def test_tar_that_begins_with_an_hdf5_member_is_a_tar(tmp_path):
    with h5py.File(member := io.BytesIO(), "w") as file:
        file["cls"] = [7, 8]
    path = tar_shard(tmp_path / "a.tar", [{"h5": member.getvalue(), "cls": b"1"}])
    assert numbers(sl.Loader(path, {"n": sl.Int("cls")}, 9)) == [[1]]


def test_state_is_refused_for_files_in_another_order_and_loads_after_a_move(tmp_path):
    def loader(folder, names):
        return sl.Loader([folder / name for name in names], FIELDS, 4, shuffle=True)

    first = tmp_path / "first"
    first.mkdir()
    rows_file(first / "a.h5", 10)
    rows_file(first / "b.h5", 10, first=10)
    saved = loader(first, ["a.h5", "b.h5"])
    take(saved, 2)
    state, rest = saved.state_dict(), numbers(loader(first, ["a.h5", "b.h5"]))[2:]
    with pytest.raises(ValueError, match="data"):
        loader(first, ["b.h5", "a.h5"]).load_state_dict(state)
    moved = loader(first.rename(tmp_path / "moved"), ["a.h5", "b.h5"])
    moved.load_state_dict(state)
    assert numbers(moved) == rest
