"""`ls --values`, and the fields that it suggests."""

import gzip
import io
import json
from pathlib import Path

import h5py
import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import (
    delimited,
    feature_bytes,
    jpeg,
    npy,
    png,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from tables import parquet


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def sequence(**lists):
    def entry(name, steps):
        steps = b"".join(delimited(1, feature_bytes(step)) for step in steps)
        return delimited(1, delimited(1, name.encode()) + delimited(2, steps))

    return delimited(2, b"".join(entry(*own) for own in lists.items()))


def a_tar():
    def sample(n):
        arrays = {"npy": npy(np.ones((n, 2))), "npz": npz(a=[n], b=np.ones((2, 2)))}
        texts = {
            "cls": b"%d" % n,
            "box": b"1.5 2",
            "txt": b"a \x1b[2J",
            "caption": "é\u202e".encode(),
        }
        rare = {"rare.npy": npy(np.ones(3)), "rare.jpg": jpeg(8, 8), "n": b"1"} if n == 2 else {}
        return (
            {"jpg": jpeg(9, 9), "json.gz": gzip.compress(b'{"a": 1}'), '"\x07': b"\0"}
            | arrays
            | texts
            | rare
        )

    return tar_shard(Path("a.tar"), map(sample, [1, 2, 3]))


def examples():
    samples = [
        {"image/encoded": jpeg(8, 8), "n": n, "ids": [1] * n, "f": [0.5, 1.0], "tags": [b"a"] * n}
        for n in (1, 2, 3)
    ]
    return tfrecord_shard(Path("a.tfrecord"), samples)


def sequences():
    steps = [
        sequence(frames=[jpeg(8, 8)] * n, xy=[[0.5, 1.0]] * n, ids=[[1] * n, [2]])
        for n in (1, 2, 3)
    ]
    return write(Path("a.tfrecord"), tfrecord_bytes(steps))


def other_messages():
    entries = [
        b"".join(delimited(1, delimited(1, bytes([8, n, 16, m]))) for m in range(40))
        for n in range(3)
    ]
    return write(Path("a.tfrecord"), tfrecord_bytes([delimited(1, own) for own in entries]))


def table():
    image = {"bytes": jpeg(8, 8), "path": "a.jpg"}
    rows = {"image": [image] * 3, "n": [1, None, 3], "t": ["1", "b", ""], "ids": [[1], [2, 3], []]}
    return parquet(Path("a.parquet"), rows | {"o": [[{"x": 0.5}], [], [{"x": 1.0}] * 2]})


def folder():
    for n in range(3):
        write(Path(f"photos/{n}/a.jpg"), jpeg(8, 8))
    return Path("photos")


def hdf5():
    with h5py.File("a.h5", "w") as file:
        file["g/x"], file["y"], file["t"] = np.ones((3, 4)), [1, 2, 3], ["a", "b", "c"]
        file["jpeg"], file["other"] = [np.frombuffer(jpeg(8, 8), "u1")] * 3, [0.5]
    return "a.h5"


SOURCES = {
    hdf5: "Array Int Text Image",
    a_tar: "Image Int Float Json Array Bytes Text",
    examples: "Image Int Float Text",
    sequences: "Bytes Float Int",
    other_messages: "Bytes",
    table: "Image Int Float Text",
    folder: "Image Int",
    (
        lambda: write(Path("a.csv"), b"n,x,t,b\n1,0.5,a,True\n2,,b,False\n3,1,c,True\n")
    ): "Int Float Text",
    (lambda: write(Path("a.jsonl"), b'{"text": "a"}\n' * 3)): "Json",
    (lambda: write(Path("a.txt"), b"a line\n" * 3)): "Text",
}


@pytest.mark.parametrize("make", SOURCES)
def test_the_suggestion_loads_the_samples(cli, make):
    out = cli(["ls", "--values", path := make()]).out
    assert all(line.isprintable() for line in out.splitlines())
    exec(out.rpartition("\n\n")[2], names := {"sl": sl, "data": path})
    [batch] = sl.Loader(names["data"], names["fields"] | {"key": sl.Key()}, 4)
    assert len(batch["key"]) == 3
    assert {type(own).__name__ for own in names["fields"].values()} == {*SOURCES[make].split()}
    assert json.loads(cli(["ls", "--values", "--json", path]).out)["fields"] in out


def test_one_image_in_several_formats_is_one_field(cli):
    tar_shard(Path("a.tar"), [{"jpg": jpeg(9, 9)}, {"png": png(9, 9)}])
    assert '"jpg": sl.Image("jpg;png", size=224),' in cli("ls --values a.tar").out
    tar_shard(Path("b.tar"), [{"jpg": jpeg(9, 9), "png": png(9, 9)}])
    assert '"png": sl.Image("png", size=224),' in cli("ls --values b.tar").out


def test_codes_and_long_ids_are_not_made_floats(cli):
    path = write(Path("a.csv"), b"id,zip,time\n12345678901234567890,00501,1700000000.5\n")
    out = cli(["ls", "--values", path]).out
    assert (out.count("sl.Text"), out.count("float64")) == (2, 1)


def test_values_are_shown(cli):
    out = cli(["ls", "--values", "-n1", a_tar()]).out
    for words in ['{"a": 1}', "float64[1,2] [1.0, 1.0]", "a int64[1], b float64[2, 2]", "1.5 2"]:
        assert words in out
    assert "000001" not in out


def test_feature_lists_are_seen(cli):
    path = sequences()
    assert "steps of jpeg" in cli(["ls", path]).out
    cli(["peek", path])
    assert PIL.Image.open("peek.png").width > 0
    report = json.loads(cli(["bench", path, "--seconds=0.01", "--batch-size=2", "--json"]).out)
    assert "'frames'" in report["fields"][0]


def test_other_messages_take_one_line(cli):
    out = cli(["ls", other_messages()]).out
    assert ("no tf.train.Example" in out, len(out.splitlines()) < 10) == (True, True)


def test_a_shells_glob_may_have_our_own_files(cli, tar):
    cli(["index", tar])
    assert "6 samples in 1 shard" in cli(["ls", *Path().iterdir()]).out
