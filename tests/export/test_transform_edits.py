"""`where=`, `map=` and `apply=` in `transform`, and what each kind of `Dataset` becomes."""

import gzip
import io
import json

import h5py
import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import (
    STORAGE,
    delimited,
    encode,
    example_bytes,
    files_in,
    jpeg,
    numbered_shards,
    pattern,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from shardline import hdf5
from shardline._cli import main
from tables import parquet
from written import tar_samples, written

N = sl.Int("cls")
CROP = sl.Image("jpg", size=8, crop=sl.RandomResizedCrop())


def result(source, fields=None, **options):
    sl.transform(source, stream := io.BytesIO(), fields, **options)
    return stream.getvalue()


@pytest.fixture(params=["indexed", "streamed"])
def source(request, tmp_path):
    samples = [
        {"jpg": jpeg(20, 30, seed=n), "cls": b"%d" % n, "json": b'{"score": %d}' % n, "txt": b"old"}
        for n in range(6)
    ]
    path = tar_shard(tmp_path / "a.tar", samples)
    return (
        sl.Dataset(path)
        if request.param == "indexed"
        else write(path, gzip.compress(path.read_bytes()))
    )


def test_where_comes_before_map_and_that_before_the_fields(source):
    seen = []

    def edit(sample):
        seen.append(sample["__key__"])
        if sample["cls"] == b"3":
            return None
        del sample["txt"]
        return sample | {"cls": int(sample["cls"]) * 10, "__key__": f"new/{sample['__key__']}"}

    where, fields = (
        [(sl.Float("json", path="score"), ">", 1)],
        {"twice.cls": sl.Int("cls", apply=lambda n, _: 2 * n)},
    )
    done = sl.transform(source, stream := io.BytesIO(), fields, where=where, map=edit)
    assert (sorted(seen), done["samples"], done["filtered"]) == (
        [f"00000{n}" for n in range(2, 6)],
        3,
        3,
    )
    samples = tar_samples(stream.getvalue())
    assert {key: (own["twice.cls"], sorted(own)) for key, own in samples.items()} == {
        f"new/00000{n}": (b"%d" % (20 * n), ["jpg", "json", "twice.cls"]) for n in (2, 4, 5)
    }


@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_a_function_that_changes_nothing_changes_no_byte(source, format):
    fields = {"png": CROP}
    assert result(source, fields, format=format, map=dict) == result(source, fields, format=format)


@pytest.mark.parametrize("format", ["tar", "tfrecord"])
@pytest.mark.parametrize("own_key", [{}, {"__key__": b"a"}])
def test_nor_does_it_in_records(tmp_path, format, own_key):
    path = tfrecord_shard(tmp_path / "a", [{"jpg": b"x", "label": 3, "w": 0.5, **own_key}])
    keys = []
    mapped = result(path, format=format, map=lambda one: keys.append(one["__key__"]) or one)
    assert mapped == result(path, {"w": sl.Float("w")}, format=format)
    assert keys == ["a" if own_key else "a:0"]


def test_values_of_a_function_are_stored_so_that_fields_read_them(source, tmp_path):
    picture = pattern(6, 8)
    values = {
        "json": {"a": [1, None]},
        "txt": "ünï",
        "score": 0.1,
        "flag": True,
        "tokens": [1, 2, 3],
        "grid": np.eye(2, dtype="float16"),
        "meta": {"width": 5},
        "words": ["a", "b"],
        "png": picture,
        "nothing": None,
    }
    for name in ("b.tar", "b.tfrecord"):
        sl.transform(source, tmp_path / name, map=lambda _: values)
        data = sl.Dataset(tmp_path / name)[:1]
        assert data.column(sl.Json("json")) == [values["json"]]
        assert data.column(sl.Text("txt")) == ["ünï"]
        assert data.column(sl.Float("score")) == np.float32(0.1)
        assert (data.column(sl.Int("flag")), data.column(sl.Int("meta.width"))) == (1, 5)
        assert data.column(sl.Int("tokens", shape=3)).tolist() == [[1, 2, 3]]
        np.testing.assert_array_equal(data.column(sl.Array("grid"))[0], values["grid"], strict=True)
        assert np.array_equal(data.column(sl.Image("png"))[0], picture)
        assert data.column(sl.Bytes("nothing", default=None)) == [None]
    assert data.column(sl.Text("words", ragged=True))[0] == ["a", "b"]


def test_apply_on_any_field(source):
    fields = {
        "txt": sl.Text("txt", apply=lambda text, rng: f"{text} {rng.integers(1 << 30)}"),
        "json": sl.Json("json", apply=lambda own, _: own | {"seen": True}),
        "size.npy": sl.Bytes("jpg", apply=lambda data, _: np.array([len(data)])),
        "cls": sl.Int("cls", apply=lambda n, _: n if n else None),
    }
    samples = tar_samples(stream := result(source, fields))
    assert stream == result(source, fields, threads=1) != result(source, fields, seed=1)
    assert len({own["txt"] for own in samples.values()}) == 6
    assert [own.get("cls") for own in samples.values()][:2] == [None, b"1"]
    assert json.loads(samples["000002"]["json"]) == {"score": 2, "seen": True}
    assert np.load(io.BytesIO(samples["000002"]["size.npy"])) == len(jpeg(20, 30, seed=2))


def test_errors_of_a_function(source):
    def refuse(value, *_):
        raise sl.DataError("no good")

    def picky(sample):
        return refuse(sample) if sample["cls"] == b"4" else sample

    with pytest.raises(sl.DataError, match="'000004': map=: no good"):
        result(source, map=picky)
    with pytest.warns(sl.DataWarning, match="no good"):
        assert len(tar_samples(result(source, map=picky, on_error="skip"))) == 5
    with pytest.raises(sl.DataError, match='apply= of "txt": no good'):
        result(source, {"txt": sl.Text("txt", apply=refuse)})
    for function, error in [
        (lambda one: one["nope"], KeyError),
        (lambda _: 3, TypeError),
        (lambda _: {"x": object()}, TypeError),
    ]:
        with pytest.raises(error):
            result(source, map=function, on_error="skip")


def test_feature_lists_are_not_lost_to_a_function(tmp_path):
    record = example_bytes({"n": 1}) + delimited(
        2, delimited(1, delimited(1, b"x") + delimited(2, b""))
    )
    with pytest.raises(sl.DataError, match="no plain Example"):
        result(write(tmp_path / "a", tfrecord_bytes([record])), map=dict)


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_where_with_a_shard_for_each_source_can_be_run_again(tmp_path, store):
    paths, where = numbered_shards(tmp_path / "in", [3, 3], compress=store), [(N, "in", {3, 5})]
    done = sl.transform(paths, f"{tmp_path}/out/", where=where)
    assert [list(tar_samples(path)) for path in files_in(tmp_path / "out")] == [
        [],
        ["000003", "000005"],
    ]
    paths[0].touch()
    assert sl.transform(paths, f"{tmp_path}/out/", where=where)["kept"] == done["written"]


# Each kind of data set


@pytest.fixture
def folder(tmp_path):
    names = ["cat/a.JPEG", "cat/a.png", "cat/b.v2.jpg", "cat/b_v2.jpg", "dog/__x__/1.jpg"]
    for seed, name in enumerate(names):
        write(tmp_path / "photos" / name, jpeg(20, 30, seed=seed))
    return tmp_path / "photos"


@pytest.mark.parametrize("function", [None, dict])
def test_a_folder_is_written_as_pack_writes_it(folder, tmp_path, function):
    main(["pack", str(folder), f"{tmp_path}/packed/", "-q"])
    done = sl.transform(sl.Folder(folder), f"{tmp_path}/out/", shards=5, map=function)
    ours = {
        key: own for path in done["written"] for key, own in tar_samples(tmp_path / path).items()
    }
    assert ours == tar_samples(tmp_path / "packed/shard-000000.tar")
    assert json.loads((tmp_path / "out/classes.json").read_text()) == ["cat", "dog"]
    with pytest.raises(FileExistsError, match="numbers the classes differently"):
        sl.transform(sl.Folder(folder, classes=["dog", "cat"]), tmp_path / "out/val-%d.tar")


@pytest.mark.parametrize("read", [None, "data", "jpg"])
@pytest.mark.parametrize("changed", [["data"], ["jpg"], ["data", "jpg"]])
def test_a_function_replaces_a_folders_file_under_all_its_names(folder, tmp_path, changed, read):
    fields = {"jpg": sl.Bytes(read)} if read else None
    data = sl.Folder(folder)[:1]
    sl.transform(
        data, tmp_path / "a.tar", fields, map=lambda one: one | dict.fromkeys(changed, b"new")
    )
    assert [*tar_samples(tmp_path / "a.tar").values()] == [{"cls": b"0", "jpg": b"new"}]


def test_a_field_replaces_a_folders_file_under_all_its_names(folder):
    samples = tar_samples(
        result(sl.Folder(folder), {"jpg": sl.Image("data", size=8), "txt": sl.Text("class")})
    )
    assert {tuple(own) for own in samples.values()} == {("cls", "jpg", "txt")}
    assert {PIL.Image.open(io.BytesIO(own["jpg"])).size for own in samples.values()} == {(8, 8)}


def test_a_writer_takes_the_keys_of_any_source(folder, tmp_path):
    rows = sl.Csv(write(tmp_path / "t.csv", b"a\n1\n"))
    samples = [{"__key__": own["__key__"], "bin": b""} for own in [*sl.Folder(folder), *rows]]
    written(sl.TarWriter(tmp_path / "a.tar"), samples[:3] + samples[4:])
    assert list(tar_samples(tmp_path / "a.tar")) == [
        "cat/a",
        "cat/a~2",
        "cat/b_v2",
        "dog/__x__/1",
        "t_csv:2",
    ]


@pytest.mark.parametrize("function", [None, dict])
@pytest.mark.parametrize("name", ["b.tar", "b.tfrecord"])
@pytest.mark.parametrize(
    "kind", ["arrays", "hdf5", "csv", "parquet", "arrow", "files", "table of files", "joined"]
)
def test_the_same_fields_read_a_copy(tmp_path, kind, name, function):
    import pyarrow as pa

    x, fields = np.arange(12.0).reshape(4, 3), {"n": sl.Int("Label"), "x": sl.Float("x", shape=3)}
    columns = {"Label": [5, 6, 7, 8], "x": x.tolist()}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(columns)
    lines = "".join(
        f"{n},{' '.join(map(str, own))}\n" for n, own in zip(*columns.values(), strict=True)
    )
    paths = [write(tmp_path / f"{n}.txt", b"%d" % n).name for n in columns["Label"]]
    data = {
        "arrays": lambda: sl.Arrays(Label=np.array(columns["Label"]), x=x),
        "hdf5": lambda: hdf5.Rows(tmp_path / "a.h5", ["Label", "x"]),
        "csv": lambda: sl.Csv(write(tmp_path / "a.csv", f"Label,x\n{lines}".encode())),
        "parquet": lambda: sl.Dataset(parquet(tmp_path / "a.parquet", columns)),
        "arrow": lambda: sl.Arrow(pa.table(columns)),
        "files": lambda: sl.Arrays(Label=paths, x=x).with_files("Label", root=tmp_path),
        "table of files": lambda: sl.Arrow(pa.table(columns | {"Label": paths})).with_files(
            "Label", root=tmp_path
        ),
        "joined": lambda: (
            sl.Arrow(pa.table(columns))[:2] + sl.Arrays(Label=columns["Label"], x=x)[2:]
        ),
    }[kind]()
    sl.transform(data[1:], tmp_path / name, shuffle=True, map=function)
    copy = sl.Dataset(tmp_path / name)
    order = np.argsort(numbers := copy.column(fields["n"]))
    assert (numbers[order].tolist(), copy.column(fields["x"])[order].tolist()) == (
        [6, 7, 8],
        x[1:].tolist(),
    )


def test_a_row_keeps_its_structs_and_its_images_upright_through_a_function(tmp_path):
    (exif := PIL.Image.Exif())[0x0112] = 6
    image = {"bytes": encode(pattern(24, 40), "JPEG", exif=exif), "path": "a.jpg"}
    row = {"image": [image], "meta": [{"width": 4}], "objects": [[{"tag": "a"}, {"tag": "b"}]]}
    path = parquet(tmp_path / "a.parquet", row)
    assert result(path, map=dict) == result(path)
    [sample] = tar_samples(result(path, {"png": sl.Image("image")}, map=dict)).values()
    assert PIL.Image.open(io.BytesIO(sample["png"])).size == (24, 40)


def test_only_a_data_sets_own_fields_are_copied(tmp_path):
    columns = {"cls": [1], "a": [2], "packed": [3]}
    table = parquet(
        tmp_path / "a.parquet",
        columns,
        compression={"cls": "none", "a": "none", "packed": "brotli"},
    )
    shard = tar_shard(tmp_path / "a.tar", [{"cls": b"1", "a": b"2", "b": b"3"}])
    for path in (table, shard):
        stream = result(sl.Dataset(path, fields=["cls"]), {"c": sl.Int("a")})
        assert list(tar_samples(stream).values()) == [{"c": b"2", "cls": b"1"}]
