"""The commands, and `transform`, on Parquet."""

import json

import numpy as np
import pyarrow as pa
import pytest
import shardline as sl
from PIL import Image
from tables import FILE, corrupt, parquet

FIELDS = {
    "image": sl.Bytes("image"),
    "label": sl.Int("label"),
    "score": sl.Float("score", default=-1),
    "name": sl.Text("meta.name"),
    "box": sl.Int("box", shape=(2, 2)),
    "padded": sl.Int("box", shape=(3, 3), pad=-1),
    "uneven": sl.Int("objects.*.ids", shape=(2, 4), pad=0),
}


@pytest.fixture
def table(tmp_path, photos):
    columns = {
        "image": pa.array([{"bytes": data, "path": "x.jpg"} for data in photos], FILE),
        "label": range(6),
        "objects": [[{"ids": [1]}, {"ids": [2, 3, 4]}], [{"ids": []}]] * 3,
        "score": [0.5, None] * 3,
        "meta": [{"name": f"n{n}"} for n in range(6)],
        "box": np.arange(24).reshape(6, 2, 2).tolist(),
    }
    return parquet(
        tmp_path / "a.parquet",
        columns,
        row_group_size=2,
        write_page_checksum=True,
        write_statistics=False,
    )


def test_ls(cli, table, photos):
    report = json.loads(cli("ls --json a.parquet").out)
    assert [(one["format"], one["samples"]) for one in report["shards"]] == [("parquet", 6)]
    types = {name: own["types"] for name, own in report["fields"].items()}
    assert (types["image"], types["box"], types["score"]) == (
        {"jpeg": 6},
        {"int64[4]": 6},
        {"float64": 3},
    )
    assert report["fields"]["image"]["bytes"] == sum(map(len, photos))
    assert cli("ls -l a.parquet").out.startswith("a.parquet:0  image: jpeg")


def test_verify_names_each_corrupt_page_once(cli, table):
    assert "6 samples in 1 shard, with 6 images: no faults" in cli("verify --decode a.parquet").err
    corrupt(table, 1, 0)
    [fault] = cli("verify a.parquet", 1).out.splitlines()
    assert "row group 1, column 'image.bytes'" in fault
    table.write_bytes(table.read_bytes()[:-9])
    assert "truncated" in cli("verify a.parquet", 1).out


def test_peek_bench_and_index(cli, table):
    assert "drew 6 samples" in cli("peek a.parquet").err
    assert Image.open("peek.png").width > 192
    assert (
        "Image('image'" in json.loads(cli("bench --json --seconds 0.1 a.parquet").out)["fields"][0]
    )
    cli("index a.parquet")
    assert (
        json.loads(table.with_name("_shardline-manifest.json").read_text())["shards"]["a.parquet"][
            "count"
        ]
        == 6
    )


@pytest.mark.parametrize(("flags", "name"), [("", "a.tar"), ("--format tfrecord", "a.tfrecord")])
def test_converted_copy_loads_with_the_same_fields(cli, table, flags, name):
    cli(f"convert a.parquet out/ {flags}")
    [ours], [theirs] = (sl.Loader(source, FIELDS, 6) for source in (f"out/{name}", table))
    np.testing.assert_equal(ours, theirs)
    table.touch()
    assert "kept 1 finished shard" in cli(f"convert a.parquet out/ {flags}").err


def test_transform(cli, table):
    cli("transform a.parquet out.tar --size 16")
    data = sl.Dataset("out.tar")
    assert data.column(sl.Image("jpg"))[0].shape == (16, 16, 3)
    assert "image" not in data[0]
    assert data.column(sl.Int("label")).tolist() == list(range(6))
    corrupt(table, 1, 0)
    with pytest.warns(sl.DataWarning, match="row group 1"):
        report = sl.transform(table, "rest.tar", {}, on_error="skip")
    assert (report["samples"], report["skipped"]) == (4, 2)
