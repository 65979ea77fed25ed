"""`Tfds` on folders that TFDS prepared, against what TFDS reads from them."""

import importlib.util
import pickle
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
from builders import run_code, run_python
from docs.pages import Page

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    if not importlib.util.find_spec("tensorflow_datasets"):
        pytest.skip("tensorflow-datasets is not installed")
    folder = tmp_path_factory.mktemp("tfds")
    run_python(Path(__file__).parents[1] / "jobs" / "tfds_job.py", folder)
    return folder


@pytest.fixture(scope="session")
def theirs(root):
    return pickle.loads((root / "results.pickle").read_bytes())


def assert_reads_as(data, examples, spell=str):
    def field(name, value):
        if name == "image":
            return sl.Image(name, size=None)
        is_strings = np.asarray(value).dtype.kind in "OS"
        return sl.Bytes(name, ragged=not isinstance(value, bytes)) if is_strings else sl.Array(name)

    fields = {name: field(spell(name), value) for name, value in examples[0].items()}
    for batch, example in zip(sl.Loader(data, fields, 1), examples, strict=True):
        for name, value in example.items():
            if isinstance(value, bytes):
                assert batch[name] == [value], name
            elif value.dtype == object:
                assert batch[name][0] == value.tolist(), name
            else:
                np.testing.assert_array_equal(batch[name][0], value, name, strict=True)


def test_every_feature_has_the_values_dtype_and_shape_that_tfds_gives(root, theirs):
    assert_reads_as(sl.Tfds(root / "rich"), theirs["rich"])


def test_dots_stand_for_slashes(root, theirs):
    data = sl.Tfds(root / "rich")
    assert_reads_as(data, theirs["rich"], lambda name: name.replace("/", "."))
    fields = {"dots": sl.Int("meta.size.width"), "slashes": sl.Int("meta/size/width")}
    [batch] = sl.Loader(data, fields, 6)
    assert sorted(batch["dots"]) == sorted(batch["slashes"]) == list(range(6))


def test_int_and_float_take_tensors(root, theirs):
    data, examples = sl.Tfds(root / "rich"), theirs["rich"]
    for name, field in {
        "uint64": sl.Int("uint64", dtype="uint64"),
        "bool": sl.Int("bool"),
        "uint64_zlib": sl.Int("uint64_zlib", shape=(2, 3), dtype="uint64"),
        "float16_bytes": sl.Float("float16_bytes", shape=(2, 3)),
        "float64_zlib": sl.Float("float64_zlib", shape=(2, 3), dtype="float64"),
    }.items():
        assert data.column(field).tolist() == [example[name].tolist() for example in examples]
    boxes, ends = data.column(sl.Float("objects.bbox", shape=4, ragged=True))
    ours = [part.tolist() for part in np.split(boxes, ends[1:-1])]
    assert ours == [example["objects/bbox"].tolist() for example in examples]


def test_a_sequence_of_sequences_is_refused_with_the_names_of_its_parts(root):
    with pytest.raises(ValueError, match=r"'lists' is a sequence of seq.*lists/ragged_flat_values"):
        sl.Loader(sl.Tfds(root / "rich"), {"x": sl.Int("lists", ragged=True, default=[])}, 1)


def test_an_optional_feature_without_a_value_is_missing(root):
    data = sl.Tfds(root / "optional")
    assert data.column(sl.Int("x", default=7)).tolist() == [7]
    with pytest.raises(sl.DataError, match="'x' is missing"):
        data.column(sl.Int("x"))


@pytest.mark.parametrize("form", ["classes", "messages", "mixed", "json_feature"])
def test_older_forms_of_features_json(root, theirs, form):
    data = sl.Tfds(root / f"form-{form}")
    assert_reads_as(data, theirs["forms"][form])
    assert data.classes == ["no", "yes"]


def test_splits_select_and_refuse_what_tfds_does(root, theirs):
    def select(split):
        try:
            return sl.Tfds(root / "numbered", split=split).column(sl.Int("id")).tolist()
        except ValueError:
            return None

    assert {split: select(split) for split in theirs["slices"]} == theirs["slices"]
    assert sum(ids is not None for ids in theirs["slices"].values()) > 30


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("rich", ["cat", "dog", "red fox"]),
        ("supervised", ["b 0", "b 1"]),
        ("only", ["kind 0", "kind 1"]),
        ("nested", ["label 0", "label 1"]),
        ("unnamed", ["0", "1", "2"]),
        ("undecided", []),
        ("optional", []),
    ],
)
def test_classes(root, name, classes):
    assert sl.Tfds(root / name).classes == classes


def test_several_splits_need_a_choice(root):
    with pytest.raises(ValueError, match="pass split= with one of 'train', 'test', 'extra-1'"):
        sl.Tfds(root / "numbered")


@pytest.mark.parametrize(
    ("name", "shown"), [("array_record", "ArrayRecord"), ("parquet", "Parquet")]
)
def test_other_file_formats_are_refused_by_name(root, name, shown):
    with pytest.raises(ValueError, match=f'format is {shown}.*file_format="tfrecord"'):
        sl.Tfds(root / name)


def test_a_loader_names_an_array_record_file(root):
    [shard] = root.glob("array_record/*/*.array_record-*")
    with pytest.raises(sl.DataError, match="not a shard but an ArrayRecord file"):
        list(sl.Loader(shard, {"id": sl.Int("id")}, 1))


def test_no_tensorflow_is_imported(root):
    code = """
        import sys, shardline as sl
        print(len(sl.Tfds(sys.argv[1]).column(sl.Array("int8_zlib"))))
        print(*(name for name in sys.modules if name.startswith("tensorflow")))
    """
    assert run_code(code, root / "rich").split() == ["6"]


def test_the_manual(root, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "tensorflow_datasets").symlink_to(root)
    page = Page("from-tf-data.md")
    del page.left[:-1]
    names = page.python()
    [batch] = names["loader"]
    assert batch["image"].shape == (18, 224, 224, 3)
    assert names["names"] == ["flower 0", "flower 1"]
