"""Samples by key, splits by key, and columns with bad samples."""

import pickle

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, npy, numbered_shards, tar_shard, tfrecord_shard, write

N = sl.Int("cls")


def test_look_up_and_select(tmp_path):
    data = sl.Dataset(numbered_shards(tmp_path, [4, 4]))
    assert (data["000005"]["cls"], "000005" in data, "5" in data) == (b"5", True, False)
    keys = ["000006", "000001", "000006"]
    for given in (keys, np.array(keys), np.array(keys, object), iter(keys)):
        assert data.select(given).column(N).tolist() == [6, 1, 6]
    subset = pickle.loads(pickle.dumps(data.select(set(keys))))
    assert (subset.column(N).tolist(), subset["000006"]["cls"]) == ([1, 6], b"6")
    with pytest.raises(KeyError, match="no sample has the key '000002', nor 1 of the other"):
        subset.select(["000001", "000002", "x"])
    with pytest.raises(ValueError, match="2 samples have the key '000001', such as 1 and 8"):
        (data + subset)["000001"]


def test_a_record_has_its_own_key_and_that_of_its_place(tmp_path):
    data = sl.Dataset(tfrecord_shard(tmp_path / "a", [{"n": 0}, {"n": 1, "__key__": b"b"}]))
    assert (data["a:0"], data["b"], data[data.column(sl.Key())[1]]) == (data[0], data[1], data[1])


@pytest.mark.parametrize("name", ["%d.tar", "%d.tfrecord"])
def test_a_sample_keeps_its_side_as_the_data_grows_and_is_reshuffled(tmp_path, name):
    paths = numbered_shards(tmp_path, [400, 100])
    train, held = (set(own.column(N)) for own in sl.Dataset(paths[0]).split(0.2, by="key"))
    assert (train | held, train & held, 60 < len(held) < 100) == (set(range(400)), set(), True)
    grown = sl.Dataset(sl.transform(paths, tmp_path / "out" / name, shuffle=True)["written"])
    assert {n for n in grown.split(0.2, by="key")[1].column(N) if n < 400} == held
    assert {n for n in grown.split(0.2, by="key", seed=1)[1].column(N) if n < 400} != held
    assert [len(grown.split(share, by="key")[1]) for share in (0, 1)] == [0, 500]


def test_the_split_of_a_seed_stays(tmp_path):
    held = sl.Dataset(numbered_shards(tmp_path, [20])).split(0.3, by="key")[1]
    assert held.column(N).tolist() == [0, 2, 3, 8, 9, 17, 19]


@pytest.fixture
def spoiled(tmp_path):
    def sample(n):
        values = {
            "json": b'{"score": %d, "tags": [%d]}' % (n, n),
            "jpg": jpeg(8, 8),
            "npy": npy(np.full(2, n)),
        }
        return {name: data[:5] if n == 2 else data for name, data in values.items()}

    return tar_shard(tmp_path / "a.tar", map(sample, range(5)))


def test_a_bad_sample_keeps_its_place_in_a_column_and_is_never_selected(spoiled):
    score = sl.Float("json", path="score")
    with pytest.raises(sl.DataError, match="000002"):
        sl.Dataset(spoiled).column(score)
    data = sl.Dataset(spoiled, on_error="skip")[:]
    with pytest.warns(sl.DataWarning, match="000002") as caught:
        scores = data.column(score)
    assert (scores.tolist(), len(caught)) == ([0, 1, None, 3, 4], 1)
    assert data.select(scores > 0.5).column(score).tolist() == [1, 3, 4]
    assert data.select(~(scores > 0.5)).column(score).tolist() == [0]
    with pytest.raises(sl.DataError):
        data.column(score, on_error="raise")


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_each_kind_of_column_with_a_bad_sample(spoiled):
    def column(field):
        return sl.Dataset(spoiled)[1:4].column(field, on_error="skip")

    assert [own and own["score"] for own in column(sl.Json("json"))] == [1, None, 3]
    assert column(sl.Array("npy")).tolist() == [[1, 1], [None, None], [3, 3]]
    assert column(sl.Json("json", apply=lambda own, _: own["score"])).tolist() == [1, None, 3]
    assert column(sl.Image("jpg", size=2)).mask.all((1, 2, 3)).tolist() == [False, True, False]
    for options in ({}, {"apply": lambda tags, _: tags}):
        values, ends = column(sl.Int("json", path="tags", ragged=True, **options))
        assert (values.tolist(), ends.tolist()) == ([1, 3], [0, 1, 1, 2])
    with pytest.raises(sl.DataError, match="max_errors"):
        column(sl.Int("missing"))


def test_rows_of_files_of_one_name_have_keys_of_their_own_and_keep_their_side(tmp_path):
    def held_out():
        data = sl.Csv(f"{tmp_path}/*/rows.csv")
        assert len(set(data.column(sl.Key()))) == len(data)
        return {n for n in data.split(0.3, by="key")[1].column(sl.Int("n")) if n < 100}

    write(tmp_path / "a/rows.csv", b"n\n" + b"".join(b"%d\n" % n for n in range(100)))
    before = held_out()
    write(tmp_path / "b/rows.csv", b"n\n100\n101\n")
    assert held_out() == before != set()


def test_a_folder_and_its_shards_are_split_alike(tmp_path):
    for n in range(40):
        write(tmp_path / f"in/{n}/a.{n}.jpg", b"x")
    sl.transform(folder := sl.Folder(tmp_path / "in"), tmp_path / "a.tar")
    one, other = (
        data.split(0.5, by="key")[1].column(sl.Int("cls")).tolist()
        for data in (folder, sl.Dataset(tmp_path / "a.tar"))
    )
    assert one == other != []
