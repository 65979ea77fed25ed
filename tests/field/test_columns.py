"""Fields over the lists and structs of a table, and `Int(classes=)`."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
import shardline as sl
from builders import encode, pattern, png, tar_shard, tfrecord_shard, write
from PIL import Image, ImageOps
from tables import FILE, every_type, parquet


@pytest.fixture(params=["parquet", "arrow"])
def data_of(request, tmp_path):
    def make(**columns):
        if request.param == "arrow":
            return sl.Arrow(pa.table(columns))
        return sl.Dataset(parquet(tmp_path / "a.parquet", columns))

    return make


def ragged(column):
    values, offsets = column
    values = values.tolist() if isinstance(values, np.ndarray) else values
    return [values[start:end] for start, end in itertools.pairwise(offsets)]


@pytest.mark.parametrize("stored", ["int8", "uint16", "int32", "int64", "float32"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_lists_of_numbers(data_of, stored, dtype):
    data = data_of(x=pa.array([[1, 2, 3], [], None, [4]], pa.list_(getattr(pa, stored)())))
    padded = data.column(sl.Int("x", shape=2, pad=-1, default=9, dtype=dtype))
    assert padded.tolist() == [[1, 2], [-1, -1], [9, 9], [4, -1]]
    assert ragged(data.column(sl.Int("x", ragged=True, default=[], dtype=dtype))) == [
        [1, 2, 3],
        [],
        [],
        [4],
    ]
    with pytest.raises(sl.DataError, match="holds 3 numbers, but shape"):
        data.column(sl.Int("x", shape=2, dtype=dtype))
    with pytest.raises(sl.DataError, match=r"null for 'x'.*default="):
        data.column(sl.Int("x", ragged=True))


def test_lists_of_lists(data_of):
    cube = np.arange(24).reshape(2, 2, 3, 2)
    data = data_of(cube=cube.tolist(), rows=[[[1], [2, 3, 4]], [[5, 6]]])
    assert np.array_equal(data.column(sl.Array("cube")), cube)
    assert np.array_equal(data.column(sl.Float("cube", shape=(2, 3, 2))), cube)
    padded = data.column(sl.Int("rows", shape=(2, 2), pad=0))
    assert padded.tolist() == [[[1, 0], [2, 3]], [[5, 6], [0, 0]]]
    for field in (sl.Int("cube", shape=(2, 2, 3)), sl.Int("rows", shape=(2, 2)), sl.Array("rows")):
        with pytest.raises(sl.DataError, match=r"row 0|differ in length"):
            data.column(field)


def test_null_in_a_list_is_no_number(data_of):
    data = data_of(x=[[1, None]])
    with pytest.raises(sl.DataError, match="holds a null"):
        data.column(sl.Int("x", ragged=True))
    assert data.column(sl.Json("x")) == [[1, None]]


def test_dots_lead_into_structs_and_stars_into_lists(data_of):
    table = every_type(60, nulls=0)
    data, rows = (
        data_of(**{name: table[name] for name in ("box", "boxes", "deep")}),
        table.to_pylist(),
    )
    assert data.column(sl.Text("deep.inner.name")) == [row["deep"]["inner"]["name"] for row in rows]
    assert data.column(sl.Text("box", path="name")) == [row["box"]["name"] for row in rows]
    names = [[box["name"] for box in row["boxes"]] for row in rows]
    for name in ("boxes.*.name", "boxes.name"):
        assert ragged(data.column(sl.Text(name, ragged=True))) == names
    assert data.column(sl.Json("deep")) == [row["deep"] for row in rows]
    with pytest.raises(sl.DataError, match="a struct of 'bbox', 'name'"):
        data.column(sl.Int("box"))
    with pytest.raises(sl.DataError, match=r"columns are .*'boxes\.\*\.bbox'"):
        data.column(sl.Int("boxes.*.box"))


def test_field_of_a_null_struct_is_missing_and_a_name_may_have_dots(data_of):
    data = data_of(**{"a": [{"b": 1}, None], "a.c": [2, 3]})
    assert data.column(sl.Int("a.b", default=0)).tolist() == [1, 0]
    assert data.column(sl.Int("a.c")).tolist() == [2, 3]


def test_image_struct_is_upright_unless_told_otherwise(data_of):
    (exif := Image.Exif())[0x0112] = 6
    stored, picture = (
        encode(pattern(8, 12), "PNG", exif=exif),
        Image.fromarray(np.array(pattern(8, 12))),
    )
    picture.getexif()[0x0112] = 6
    data = data_of(image=pa.array([{"bytes": stored, "path": "a.png"}], FILE))
    assert np.array_equal(data.column(sl.Image("image"))[0], ImageOps.exif_transpose(picture))
    for field in (sl.Image("image", exif_transpose=False), sl.Image("image.bytes")):
        assert np.array_equal(data.column(field)[0], picture)
    assert data.column(sl.Bytes("image")) == [stored]
    fields = {"x": sl.Image("image", size=(12, 8)), "mask": sl.Mask("mask", like="x")}
    ids = np.arange(96, dtype=np.uint8).reshape(8, 12)
    mask = encode(Image.fromarray(ids), "PNG", exif=exif)
    files = {"image": stored, "mask": mask}
    data = data_of(**{name: pa.array([{"bytes": own}], FILE) for name, own in files.items()})
    [batch] = sl.Loader(data, fields, 1, memory_cache_size=1 << 20)
    assert np.array_equal(batch["mask"][0], np.rot90(ids, -1))


def test_struct_with_only_a_path_needs_with_files(data_of, tmp_path):
    path = write(tmp_path / "photos/a.png", png(4, 4))
    structs = [{"path": str(path)}, {"bytes": png(2, 2), "path": "gone.png"}, None]
    data = data_of(image=pa.array(structs, FILE), name=["a.png", None, None])
    with pytest.raises(sl.DataError, match=r"only the path .*with_files"):
        data.column(sl.Image("image"))
    files = data.with_files("image", root=path.parent)
    assert files.column(sl.Bytes("image", default=b"")) == [png(4, 4), png(2, 2), b""]
    assert [row["image"] for row in files] == [png(4, 4), png(2, 2), None]
    (exif := Image.Exif())[0x0112] = 6
    write(path.with_name("b.png"), encode(pattern(2, 3), "PNG", exif=exif))
    turned = sl.Arrow(pa.table({"x": pa.array([{"path": "b.png"}], FILE)}))
    assert turned.with_files("x", root=path.parent).column(sl.Image("x"))[0].shape == (3, 2, 3)
    files = data.with_files("name", root=path.parent)
    assert files.column(sl.Bytes("name", default=b"")) == [png(4, 4), b"", b""]
    assert files[0]["name"] == png(4, 4)


def test_classes_in_a_table(data_of):
    data = data_of(one=["dog", "cat", None], many=[["cat", "dog"], [], ["dog"]], code=[7, 3, 7])
    classes = ["cat", "dog"]
    assert data.column(sl.Int("one", classes=classes, default=-1)).tolist() == [1, 0, -1]
    assert ragged(data.column(sl.Int("many", classes=classes, ragged=True))) == [[0, 1], [], [1]]
    assert data.column(sl.Int("code", classes=np.array([3, 7]), one_hot=2)).tolist() == [
        [0, 1],
        [1, 0],
        [0, 1],
    ]
    with pytest.raises(sl.DataError, match="'dog' is not among the classes, which are 'cat'"):
        data.column(sl.Int("one", classes=["cat"]))


def test_classes_in_other_formats(tmp_path):
    classes = ["cat", "guide dog", "1"]
    tar = tar_shard(tmp_path / "a.tar", [{"txt": b"guide dog\n", "json": b'{"a": "1"}'}])
    records = tfrecord_shard(tmp_path / "a.tfrecord", [{"text": [b"cat"], "int": [1]}])
    table = sl.Csv(write(tmp_path / "a.csv", b"label,x\n1,1\nguide dog,1\n"))
    for data, name, path, expected in [
        (sl.Dataset(tar), "txt", None, [1]),
        (sl.Dataset(tar), "json", "a", [2]),
        (sl.Dataset(records), "text", None, [0]),
        (sl.Dataset(records), "int", None, [2]),
        (table, "label", None, [2, 1]),
    ]:
        assert data.column(sl.Int(name, path=path, classes=classes)).tolist() == expected
    where = [(sl.Int("label", classes=classes), "==", 1)]
    [batch] = sl.Loader(table, {"x": sl.Text("label")}, 2, where=where)
    assert batch["x"] == ["guide dog"]


@pytest.mark.parametrize("classes", ["cat", {"a", "b"}, [], [1.5], ["a", "a"]])
def test_wrong_classes(classes):
    with pytest.raises((TypeError, ValueError), match="classes"):
        sl.Int("label", classes=classes)
