"""`Tfds` as a Dataset, and on folders that are incomplete or corrupt."""

import json
import pickle
import zlib

import numpy as np
import pytest
import shardline as sl
from builders import example_bytes, flip_byte, tfrecord_bytes, write
from tfds_folders import feature, files_of, lay_out, numbered_files, shard_name, tensor

ID = {"id": sl.Int("id")}


@pytest.fixture
def folder(tmp_path):
    return lay_out(tmp_path / "toy" / "small" / "1.0.0", numbered_files())


def ids(data):
    return data.column(sl.Int("id")).tolist()


def change_info(folder, split=(), **changes):
    info = json.loads((folder / "dataset_info.json").read_text()) | changes
    info["splits"][0].update(split)
    (folder / "dataset_info.json").write_text(json.dumps(info))


def test_it_is_a_dataset(folder):
    data = sl.Tfds(folder, split="train[5:25]")
    assert (len(data), data.classes) == (20, ["even", "odd"])
    assert data[-1] == example_bytes({"id": [24], "label": [0]})
    assert ids(data.select([19, 0])) == ids(data[19::-19]) == [24, 5]
    train, held = data.split(0.25)
    assert (len(held), sorted(ids(train + held))) == (5, list(range(5, 25)))
    assert (train + held).classes == held.classes == data.classes
    copy = pickle.loads(pickle.dumps(held + data))
    assert (ids(copy), copy.classes) == (ids(held) + ids(data), data.classes)


def test_where_tests_a_feature(folder):
    loader = sl.Loader(
        sl.Tfds(folder), {"id": sl.Array("id")}, 30, where=[(sl.Int("label"), "==", 1)]
    )
    [batch] = loader
    np.testing.assert_array_equal(batch["id"], np.arange(1, 30, 2, dtype="int32"), strict=True)


def test_a_state_resumes_on_the_same_slice_alone(folder):
    def loader(split):
        return sl.Loader(sl.Tfds(folder, split=split), ID, 4, shuffle=True)

    first, second = loader("train[1:28]"), loader("train[1:28]")
    batches = iter(first)
    next(batches)
    second.load_state_dict(state := first.state_dict())
    rest = [batch["id"].tolist() for batch in batches]
    assert [batch["id"].tolist() for batch in second] == rest != []
    with pytest.raises(ValueError, match="data"):
        loader("train[2:29]").load_state_dict(state)


def test_the_one_version_below_a_folder_is_found_and_kept(folder, tmp_path, monkeypatch):
    lay_out(folder.with_name("incomplete.a1b2_2.0.0"), numbered_files())
    monkeypatch.chdir(tmp_path)
    assert [len(sl.Tfds(name)) for name in (".", "toy", "toy/small/")] == [30] * 3
    pickled = pickle.dumps(sl.Tfds("toy"))
    lay_out(tmp_path / "toy" / "large" / "1.0.0", numbered_files())
    with pytest.raises(ValueError, match=r"several.*'large/1.0.0', 'small/1.0.0'"):
        sl.Tfds("toy")
    monkeypatch.chdir(folder)
    assert len(pickle.loads(pickled)) == 30


def test_a_folder_without_a_dataset(tmp_path):
    for name in tmp_path, tmp_path / "absent":
        with pytest.raises(FileNotFoundError, match=r"found no dataset_info\.json"):
            sl.Tfds(name)


def test_only_the_shards_of_a_slice_are_opened(folder):
    (folder / shard_name(1, 3)).unlink()
    assert ids(sl.Tfds(folder, split="train[8:10]+train[20:22]")) == [8, 9, 20, 21]
    with pytest.raises(FileNotFoundError, match=shard_name(1, 3)):
        sl.Tfds(folder, on_error="skip")


def test_index_files_in_a_folder_of_their_own(folder, tmp_path, cache):
    sl.write_index(f"{folder}/*.tfrecord-*", folder=tmp_path / "indexes")
    assert ids(sl.Tfds(folder, split="train[1shard]", index=tmp_path / "indexes")) == [
        *range(10, 20)
    ]
    assert not list(cache.rglob("*.slidx"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"split": "trian"}, ValueError, "no split 'trian', only 'train'; did you mean"),
        ({"split": "train[:31]"}, ValueError, "has only 30 samples"),
        ({"split": "train[:1%]"}, ValueError, "selects no samples"),
        ({"split": "train[9:3]"}, ValueError, "starts at sample 9, after its end at 3"),
        ({"split": ["train"]}, TypeError, "one string"),
        ({"index": False}, ValueError, "needs an index"),
        ({"on_error": "skipp"}, ValueError, "on_error must be"),
    ],
)
def test_wrong_arguments(folder, options, error, message):
    with pytest.raises(error, match=message):
        sl.Tfds(folder, **options)


def test_a_default_does_not_hide_a_wrong_name(folder):
    data = sl.Tfds(folder)
    with pytest.raises(ValueError, match="no feature 'lable', only 'id', 'label'; did you mean"):
        data.column(sl.Int("lable", default=0))
    assert data.column(sl.Int("number;id")).tolist() == list(range(30))


def test_a_shard_that_ends_between_records_is_corrupt(folder):
    write(folder / shard_name(1, 3), tfrecord_bytes([example_bytes({"id": [10]})]))
    message = rf"{shard_name(1, 3)}: the shard has 1 samples, but dataset_info.json lists 10"
    with pytest.raises(sl.DataError, match=message):
        sl.Tfds(folder)
    with pytest.warns(sl.DataWarning, match=message):
        data = sl.Tfds(folder, on_error="skip")
    assert ids(pickle.loads(pickle.dumps(data))) == [*range(11), *range(20, 30)]


def test_a_lost_record_moves_no_sample_into_another_slice(folder):
    shard = folder / shard_name(1, 3)
    write(shard, flip_byte(data := shard.read_bytes(), len(data) // 10 * 2))
    with pytest.warns(sl.DataWarning):
        train, held = [
            sl.Tfds(folder, split=split, on_error="skip") for split in ("train[:15]", "train[15:]")
        ]
    assert (ids(train), ids(held)) == ([*range(12), 13, 14], [*range(16, 30)])


def test_a_shard_with_too_many_samples_cannot_be_skipped(folder):
    change_info(folder, {"shardLengths": [10, 9, 10]})
    with pytest.raises(sl.DataError, match=r"has 10 samples, but dataset_info\.json lists 9"):
        sl.Tfds(folder, on_error="skip")


def test_a_template_is_taken_literally(folder):
    change_info(folder, {"filepathTemplate": "{SPLIT}/[a]*{SHARD_INDEX}.{NUM_SHARDS}"})
    (folder / "train").mkdir()
    for n in range(3):
        (folder / shard_name(n, 3)).rename(folder / f"train/[a]*{n:05}.00003")
    assert ids(sl.Tfds(folder)) == list(range(30))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": {"filepathTemplate": "../{SHARD_INDEX}"}}, "not a file in its folder"),
        ({"split": {"filepathTemplate": "/{SHARD_INDEX}"}}, "not a file in its folder"),
        ({"name": "../toy"}, "not a file in its folder"),
        ({"name": "..\\toy"}, "not a file in its folder"),
        ({"split": {"filepathTemplate": "{SHARD}"}}, "unknown variable"),
        ({"split": {"filepathTemplate": "{SPLIT}"}}, "all shards the same name"),
        ({"split": {"shardLengths": ["-1"]}}, "not counts of samples"),
        ({"split": {"shardLengths": None, "numShards": "3"}}, "has no shardLengths"),
    ],
)
def test_wrong_dataset_info(folder, changes, message):
    change_info(folder, **changes)
    with pytest.raises(sl.DataError, match=rf"dataset_info\.json: .*{message}"):
        sl.Tfds(folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dataset_info.json", b'{"name": ', "not valid JSON"),
        ("dataset_info.json", b"[]", "lists no splits"),
        ("features.json", b"{}", "not described as TFDS describes one"),
        ("label.labels.txt", b"even\n", "has 1 names, but features.json says there are 2"),
        ("label.labels.txt", b"\xff\nodd\n", "not UTF-8"),
    ],
)
def test_corrupt_descriptions(folder, name, content, message):
    write(folder / name, content)
    with pytest.raises(sl.DataError, match=f"{name}: .*{message}"):
        sl.Tfds(folder)


def test_an_empty_class_name_keeps_its_number(folder):
    write(folder / "label.labels.txt", b"\r\nodd\r\n")
    assert sl.Tfds(folder).classes == ["", "odd"]


def test_only_old_folders_may_lack_features_json(folder):
    (folder / "features.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"features\.json: no such file"):
        sl.Tfds(folder)
    change_info(folder, fileFormat=None)
    data = sl.Tfds(folder)
    assert (ids(data), data.classes) == (list(range(30)), ["even", "odd"])


def test_a_tfrecord_copy_of_another_format_is_read(folder):
    change_info(folder, fileFormat="array_record", alternativeFileFormats=["tfrecord"])
    assert len(sl.Tfds(folder)) == 30


def test_a_feature_of_an_unknown_class_is_read_as_it_is_stored(tmp_path):
    features = {"own": feature("jsonFeature", json="{}")}
    data = sl.Tfds(lay_out(tmp_path, files_of([[{"own/part": [3]}]], features)))
    assert data.column(sl.Int("own/part")).tolist() == [3]


@pytest.mark.parametrize(
    ("described", "message"),
    [
        (tensor("uint8", 4, encoding="lz4"), "unknown encoding 'lz4'"),
        (feature("sequence", feature=tensor("int8", None), length="-1"), "shape is not stored"),
    ],
)
def test_tensors_that_cannot_be_read_are_refused_by_name(tmp_path, described, message):
    data = sl.Tfds(lay_out(tmp_path, files_of([[{"x": [1]}]], {"x": described})))
    with pytest.raises(ValueError, match=f"the feature 'x' .*{message}"):
        data.column(sl.Array("x"))


FOUR = zlib.compress(bytes(4))
FIXED, ROWS = tensor("uint8", 4, encoding="zlib"), tensor("uint8", None, encoding="zlib")
DYNAMIC = tensor("uint8", None, None, encoding="bytes")
SQUARE = {"x/value": [bytes(4)], "x/shape": [2, 2]}


@pytest.mark.parametrize(
    ("described", "good", "bad", "message"),
    [
        (FIXED, {"x": [FOUR]}, {"x": [b"no zlib"]}, "cannot be decompressed"),
        (FIXED, {"x": [FOUR]}, {"x": [flip_byte(FOUR, len(FOUR) - 1)]}, "cannot be decompressed"),
        (ROWS, {"x": [FOUR]}, {"x": [FOUR[:-2]]}, "cannot be decompressed"),
        (FIXED, {"x": [FOUR]}, {"x": [zlib.compress(bytes(1 << 20))]}, "more bytes than uint8"),
        (FIXED, {"x": [FOUR]}, {"x": [zlib.compress(bytes(3))]}, "its 3 numbers .* do not fit"),
        (FIXED, {"x": [FOUR]}, {"x": [FOUR, FOUR]}, "2 encoded tensors, not 1"),
        (FIXED, {"x": [FOUR]}, {"x": [1]}, "holds integers"),
        (tensor("uint8", 2), {"x": [1, 2]}, {"x": [1, 256]}, "256 is out of the range of uint8"),
        (tensor("uint8", None, 2), {"x": [1, 2]}, {"x": [1]}, r"do not fit shape \[None, 2\]"),
        (DYNAMIC, SQUARE, SQUARE | {"x/shape": [-2, -2]}, "stored shape .* does not fit"),
        (DYNAMIC, SQUARE, SQUARE | {"x/shape": [1 << 62] * 2}, "do not fit shape"),
        (DYNAMIC, SQUARE, {"x/value": [bytes(4)]}, "shape is missing"),
    ],
)
def test_a_corrupt_tensor_is_a_bad_sample(tmp_path, described, good, bad, message):
    examples = [one | {"id": [n]} for n, one in enumerate([good, bad, good])]
    data = sl.Tfds(lay_out(tmp_path, files_of([examples], {"x": described, "id": tensor("int8")})))
    fields = ID | {"x": sl.Array("x")}
    with pytest.raises(sl.DataError, match=f"{shard_name(0, 1)}, offset .*'x': .*{message}"):
        list(sl.Loader(data, fields, 3))
    with pytest.warns(sl.DataWarning, match=message):
        [batch] = sl.Loader(data, fields, 3, on_error="skip", max_errors=1)
    assert set(batch["id"]) == {0, 2}
    assert ids(data) == [0, 1, 2]


@pytest.mark.parametrize(
    ("described", "count"),
    [(FIXED, 1), (ROWS, 1), (feature("sequence", feature=ROWS, length="-1"), 3)],
)
def test_decompression_is_limited(tmp_path, described, count):
    data = sl.Tfds(lay_out(tmp_path, files_of([[{"x": [FOUR] * count}]], {"x": described})))
    before = sl.set_limits(decompressed_bytes=4 * count)
    try:
        assert data.column(sl.Array("x")).size == 4 * count
        sl.set_limits(decompressed_bytes=4 * count - 1)
        with pytest.raises(sl.DataError, match=r"exceeds the limit.*decompressed_bytes"):
            data.column(sl.Array("x"))
    finally:
        sl.set_limits(**before)


def test_where_decodes_no_tensor_of_a_rejected_sample(tmp_path):
    examples = [{"x": [b"no zlib"], "id": [0]}, {"x": [FOUR], "id": [1]}]
    data = sl.Tfds(lay_out(tmp_path, files_of([examples], {"x": FIXED, "id": tensor("int8")})))
    [batch] = sl.Loader(data, {"x": sl.Array("x")}, 2, where=[(sl.Int("id"), "==", 1)])
    assert batch["x"].tolist() == [[0] * 4]
