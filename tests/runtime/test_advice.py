"""Messages name the cause, and their advice follows from it."""

import io
import re
import zipfile

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, npy, png, tar_bytes, tar_shard, write


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
    return file.getvalue()


def failure(source, fields=None, size=4, **options):
    with pytest.raises((sl.DataError, ValueError)) as caught:
        list(sl.Loader(source, fields or {"key": sl.Key()}, size, **options))
    return str(caught.value)


@pytest.mark.parametrize("index", ["auto", False])
@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.csv", b"id,label\n1,cat\n2,dog\n", "CSV table.*sl.Csv"),
        ("a.txt", b"one line\nand another\n", "text that begins with 'one line'.*sl.Lines"),
        ("a.jsonl", b'{"a": 1}\n{"a": 2}\n', "sl.Lines"),
        ("a.npy", npy(np.ones(999)), ".npy array.*sl.Arrays"),
        ("records.bin", np.arange(1, 999, dtype="u2").tobytes(), r"begins with '.u.1.*np.memmap"),
        ("a.cdf", b"CDF\1" + bytes(999), "netCDF.*nccopy"),
        ("a.zip", zipped(), "zip archive"),
        ("a.tar.slidx", b"SLINDEX\0" + bytes(99), "index files"),
    ],
)
def test_a_healthy_file_of_another_kind(tmp_path, name, data, words, index):
    path = write(tmp_path / name, data)
    for _ in range(2):
        message = failure(path, index=index)
        assert re.search(words, message)
        assert not re.search("CRC|skip", message.removeprefix(str(path)))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["cat/a.jpg", "dog/b.JPEG", "labels.csv"], r'images; read it with sl.Folder\(".*/in"\)'),
        (["train.tfrecord-00000-of-00001"], r"in/\*.tfrecord\*"),
        (["a.jsonl.gz"], r'sl.Lines\(".*in/\*.jsonl.gz"\)'),
        (["a.csv"], "sl.Csv"),
        (["data/a.parquet", "cover.png"], r"in/\*/\*.parquet"),
        (["a.tar", "a.tar.slidx"], r'in/\*.tar"'),
        (["1.0.0/features.json", "1.0.0/a-train.tfrecord-00000-of-00001"], "sl.Tfds"),
        (["notes.md"], "has no shards"),
    ],
)
def test_a_folder_is_told_what_reads_it(tmp_path, names, words):
    for name in names:
        write(tmp_path / "in" / name, b"x")
    assert re.search(words, failure(tmp_path / "in"))


@pytest.mark.parametrize("size", [1, 4])
def test_skipping_is_advised_only_where_it_helps(tmp_path, size):
    samples = [
        {"cls": b"%d" % n, "ids": b"1 2", "jpg": jpeg(8, 8)[: 99 if n == 2 else None]}
        for n in range(4)
    ]
    path = tar_shard(tmp_path / "a.tar", samples)
    assert "on_error" in failure(path, {"x": sl.Image("jpg")}, size)
    for field in sl.Int("label"), sl.Int("jpg"), sl.Image("cls"), sl.Int("ids"):
        assert not re.search("on_error|--sort", failure(path, {"x": field}, size))
    assert "ragged=True" in failure(path, {"x": sl.Int("ids")}, size)


def test_an_unsorted_stream(tmp_path):
    path = write(tmp_path / "a.tar", tar_bytes([(name, b"x") for name in ("0.a", "1.a", "0.b")]))
    assert "--sort=name" in failure(path, {"x": sl.Bytes("b")}, index=False)


def test_a_png_chunk_is_not_shown_as_a_structure():
    data = png(8, 8)
    with pytest.raises(sl.DataError, match=r"^[^{]*$"):
        sl.decode_image(data[:33] + data[8:])


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("shuffel", "shuffle"),
        ("sampler", "batch_sampler"),
        ("pin", None),
        ("size", "batch_size"),
        ("rate", None),
        ("model", None),
    ],
)
def test_a_name_is_suggested_only_for_a_likely_typo(given, meant):
    with pytest.raises(TypeError) as caught:
        sl.Loader("a.tar", {}, 1, **{given: 1})
    assert ("did you mean" in str(caught.value)) == bool(meant)
