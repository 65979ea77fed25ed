"""`Dataset`: random access, subsets and columns."""

import gzip
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shardline as sl
from builders import (
    contents,
    flip_byte,
    noise,
    numbered_shards,
    numbered_tfrecords,
    tar_shard,
    tfrecord_bytes,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from loops import NUMBER, checkpoint, flat, numbers, ranks, resumed, take

COUNT = 12
SAMPLES = [
    {"cls": b"%d" % n, "bin": noise(300 * n, n), "json": json.dumps({"score": n / 16}).encode()}
    for n in range(COUNT)
]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    cuts = [(0, 5), (5, 5), (5, COUNT)]
    return [tar_shard(folder / f"{a}-{b}.tar", SAMPLES[a:b], first=a) for a, b in cuts]


@pytest.fixture(scope="module")
def data(paths):
    return sl.Dataset(paths)


def labels(data):
    return [int(data[i]["cls"]) for i in range(len(data))]


def test_tar_sample_is_a_dict_of_bytes_with_its_key_and_url(data, paths):
    assert len(data) == COUNT
    for n in (7, 0, 11, 4, 5):
        assert data[n] == SAMPLES[n] | {"__key__": f"{n:06d}", "__url__": str(paths[2 * (n > 4)])}
        assert {type(data[n][field]) for field in SAMPLES[n]} == {bytes}


def test_iterating_gives_what_the_reader_gives(data, paths):
    assert contents(data) == contents(sl.read_tar(paths))


def test_tfrecord_sample_is_the_records_bytes(tmp_path):
    records = [b"first", b"", noise(5000)]
    data = sl.Dataset(write(tmp_path / "a", tfrecord_bytes(records)))
    assert [data[i] for i in (2, 0, 1)] == [records[i] for i in (2, 0, 1)]
    assert type(data[0]) is bytes


def test_fields_keeps_only_those_members(paths):
    assert set(sl.Dataset(paths, fields=["cls"])[3]) == {"__key__", "__url__", "cls"}


def test_negative_and_numpy_indices(data):
    assert (data[-1], data[-COUNT], data[np.int32(3)]) == (data[COUNT - 1], data[0], data[3])


@pytest.mark.parametrize("index", [COUNT, -COUNT - 1, 2**70])
def test_index_out_of_range(data, index):
    with pytest.raises(IndexError):
        data[index]


@pytest.mark.parametrize("index", [1.0, b"000001", None])
def test_index_that_is_no_integer(data, index):
    with pytest.raises(TypeError):
        data[index]


def test_relative_path_survives_a_change_of_directory(tmp_path, monkeypatch):
    (path,) = numbered_shards(tmp_path / "data", [3])
    monkeypatch.chdir(path.parent)
    data = sl.Dataset(path.name)
    monkeypatch.chdir(tmp_path)
    assert labels(data) == labels(pickle.loads(pickle.dumps(data))) == [0, 1, 2]


def test_threads_share_a_dataset(data):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(labels, [data] * 16)) == [list(range(COUNT))] * 16


# Subsets and columns


@given(outer=st.slices(COUNT), inner=st.slices(COUNT))
def test_slices_behave_as_a_lists(data, outer, inner):
    assert labels(data[outer][inner]) == list(range(COUNT))[outer][inner]


@given(indices=st.lists(st.integers(-COUNT, COUNT - 1)), choose=st.data())
def test_select_by_indices_and_then_by_mask_behaves_as_numpy(data, indices, choose):
    size = len(indices)
    mask = np.array(choose.draw(st.lists(st.booleans(), min_size=size, max_size=size)), bool)
    subset, expected = data.select(indices).select(mask), np.arange(COUNT)[indices][mask].tolist()
    assert labels(subset) == subset.column(sl.Int("cls")).tolist() == expected


def test_list_of_booleans_is_a_mask(data):
    assert labels(data.select([n % 5 == 0 for n in range(COUNT)])) == [0, 5, 10]


def test_subset_does_not_follow_later_changes_to_its_indices(data):
    indices = np.array([3, 1], np.uint64)
    subset = data.select(indices)
    indices[:] = 0
    assert labels(subset) == labels(pickle.loads(pickle.dumps(subset))) == [3, 1]


@pytest.mark.parametrize(
    "selection", [[COUNT], [-COUNT - 1], [True, False], [0.5], [[0, 1]], [b"a"]], ids=str
)
def test_wrong_selection_is_refused(data, selection):
    with pytest.raises((IndexError, TypeError, ValueError)):
        data.select(selection)


def test_column_is_an_array_or_a_list_as_in_a_batch(data):
    scores = data.column(sl.Float("json", path="score"))
    assert (scores.dtype, scores.tolist()) == (np.float32, [n / 16 for n in range(COUNT)])
    assert data.column(sl.Key()) == [f"{n:06d}" for n in range(COUNT)]
    assert data.column(sl.Int("absent", default=-1)).tolist() == [-1] * COUNT
    assert labels(data.select(scores > 0.5)) == [9, 10, 11]


def test_long_column_is_whole_and_in_order_on_every_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    data = sl.Dataset(numbered_tfrecords(tmp_path, [9000, 1, 11000]))
    assert data.column(sl.Int("cls")).tolist() == list(range(20_001))


def test_bad_value_in_a_column_raises_with_its_key(tmp_path):
    with pytest.raises(sl.DataError) as caught:
        sl.Dataset(numbered_shards(tmp_path, [6], bad={4})).column(sl.Int("cls"))
    assert caught.value.key == "000004"


# With loaders


def test_loader_gives_the_same_order_for_a_dataset_as_for_its_shards(data, paths):
    options = {"batch_size": 5, "shuffle": True, "epochs": 2}
    assert numbers(sl.Loader(data, NUMBER, **options)) == numbers(
        sl.Loader(paths, NUMBER, **options)
    )


def test_subset_keeps_the_promises_of_indexed_data(data):
    chosen = [11, 0, 7, 2, 9, 4, 5, 1, 8]
    subset = data.select(chosen)
    assert flat(numbers(sl.Loader(subset, NUMBER, batch_size=4))) == chosen
    before = ranks(subset, 2, batch_size=2, shuffle=True)
    assert list(map(len, before)) == [3, 3]
    seen = flat(take(loader, 1) for loader in before)
    seen += flat(resumed(ranks(subset, 3, batch_size=2, shuffle=True), checkpoint(before)))
    assert sorted(flat(numbers(seen))) == sorted(chosen)


def test_state_from_another_subset_of_the_same_length_is_refused(data):
    state = sl.Loader(data[:6], NUMBER, batch_size=2).state_dict()
    with pytest.raises(ValueError, match="data"):
        sl.Loader(data[6:], NUMBER, batch_size=2).load_state_dict(state)


def test_pickle_keeps_fields_and_subset_and_holds_no_samples(paths):
    subset = sl.Dataset(paths, fields=["cls", "bin"])[::-2]
    pickled = pickle.dumps(subset)
    assert list(pickle.loads(pickled)) == list(subset)
    assert len(pickled) < len(SAMPLES[-1]["bin"])


def test_pickle_keeps_the_shards_that_a_glob_matched(tmp_path):
    *_, last = numbered_shards(tmp_path, [2, 2, 2])
    hidden = last.rename(tmp_path / "hidden")
    pickled = pickle.dumps(sl.Dataset(f"{tmp_path}/*.tar"))
    hidden.rename(last)
    assert labels(pickle.loads(pickled)) == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("workers", "context"), [(0, None), (2, "fork"), (1, "spawn")])
def test_torch_dataloader(data, torch, workers, context):
    data[0]  # A forked worker then inherits an open shard.
    loader = torch.utils.data.DataLoader(
        data, batch_size=5, shuffle=True, num_workers=workers, multiprocessing_context=context
    )
    pairs = flat(zip(batch["cls"], batch["bin"], strict=True) for batch in loader)
    assert sorted(pairs) == sorted((sample["cls"], sample["bin"]) for sample in SAMPLES)


# What cannot be a Dataset


def test_compressed_shard_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match=r"shard-0\.tar"):
        sl.Dataset(numbered_shards(tmp_path, [3], compress=gzip.compress))


def test_pipe_is_refused_without_being_run(tmp_path):
    with pytest.raises(ValueError, match="pipe"):
        sl.Dataset(f"pipe:touch '{tmp_path}/ran'")
    assert not (tmp_path / "ran").exists()


def test_missing_file_is_reported_at_construction(tmp_path):
    with pytest.raises(FileNotFoundError):
        sl.Dataset(tmp_path / "gone.tar")


def test_framing_corruption_raises_at_construction_unless_skipped(tmp_path):
    cut, whole = numbered_shards(tmp_path, [6, 2])
    write(cut, cut.read_bytes()[: 4 * 1024 + 513])
    for _scanned_or_cached in range(2):
        with pytest.raises(sl.DataError) as caught:
            sl.Dataset([cut, whole])
        assert caught.value.url == str(cut)
        with pytest.warns(sl.DataWarning):
            assert labels(sl.Dataset([cut, whole], on_error="skip")) == [0, 1, 2, 3, 6, 7]


def test_record_with_a_wrong_crc_raises_alone(tmp_path):
    records = [noise(50, seed) for seed in range(3)]
    stored = tfrecord_bytes(records)
    data = sl.Dataset(write(tmp_path / "a", flip_byte(stored, stored.index(records[1]))))
    with pytest.raises(sl.DataError):
        data[1]
    assert (data[0], data[2]) == (records[0], records[2])
