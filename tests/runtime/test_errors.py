"""The error classes, and what they tell."""

import gzip
import pickle

import pytest
import shardline as sl
from builders import TAR_END, example_bytes, flip_byte, tar_member, tfrecord_bytes, write

# Each member is a header block and a data block.
ARCHIVE = tar_member("good.cls", b"1") + tar_member("train/bad.cls", b"?") + TAR_END


def raised(kind, iterable):
    with pytest.raises(kind) as caught:
        list(iterable)
    return caught.value


def labels(shard):
    return sl.Loader(shard, {"label": sl.Int("cls")}, batch_size=2)


def test_hierarchy():
    assert issubclass(sl.DataError, sl.Error)
    assert issubclass(sl.ReadError, sl.Error)
    assert issubclass(sl.ReadError, OSError)
    assert not issubclass(sl.DataError, OSError)
    assert issubclass(sl.DataWarning, Warning)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_bad_value_in_a_tar_gives_url_offset_and_key(tmp_path, compress):
    shard = write(tmp_path / "a.tar", compress(ARCHIVE))
    error = raised(sl.DataError, labels(shard))
    assert (error.url, error.key) == (str(shard), "train/bad")
    assert 1024 <= error.offset < 2048
    for part in (error.url, error.key, str(error.offset), "cls"):
        assert part in str(error)


def test_bad_value_message_says_what_to_do(tmp_path):
    assert "on_error" in str(raised(sl.DataError, labels(write(tmp_path / "a.tar", ARCHIVE))))


def test_bad_value_in_a_record_gives_url_offset_and_key(tmp_path):
    good, bad = (tfrecord_bytes([example_bytes({"cls": value})]) for value in (1, b"?"))
    shard = write(tmp_path / "a.tfrecord", good + bad)
    error = raised(sl.DataError, labels(shard))
    assert (error.url, error.offset) == (str(shard), len(good))
    assert error.key == f"a.tfrecord:{len(good)}"


def test_corrupt_header_gives_url_offset_and_cause(tmp_path):
    shard = write(tmp_path / "a.tar", flip_byte(ARCHIVE, 1030))
    error = raised(sl.DataError, sl.read_tar(shard))
    assert (error.url, error.offset) == (str(shard), 1024)
    for part in (error.url, "1024", "checksum"):
        assert part in str(error)


def test_bytes_from_no_shard_have_no_url_or_key():
    with pytest.raises(sl.DataError) as caught:
        sl.decode_image(b"no image")
    assert (caught.value.url, caught.value.key) == (None, None)


def test_data_error_pickles_with_its_place(tmp_path):
    error = raised(sl.DataError, labels(write(tmp_path / "a.tar", ARCHIVE)))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (sl.DataError, str(error))
    assert (copy.url, copy.offset, copy.key) == (error.url, error.offset, "train/bad")


def test_read_error_pickles():
    error = raised(sl.ReadError, sl.read_tar("pipe:exit 3"))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (sl.ReadError, str(error))


@pytest.mark.parametrize(
    "url", ["https://me:hunter2@localhost/a.tar", "https://localhost/a.tar?Signature=hunter2"]
)
def test_credentials_in_a_command_appear_in_no_url_or_message(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.tar", ARCHIVE)
    # `true` ignores its argument, so nothing is fetched.
    command = f"pipe:true '{url}'; cat a.tar"
    shown = [
        next(sl.read_tar(command))["__url__"],
        str(raised(sl.ReadError, sl.read_tar(f"{command}; exit 1"))),
        str(raised(sl.DataError, labels(command))),
    ]
    for text in shown:
        assert "localhost/a.tar" in text
        assert "hunter2" not in text
