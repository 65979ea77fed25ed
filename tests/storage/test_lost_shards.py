"""A shard that is empty or missing where it should not be is an error with a way out."""

import gzip

import pytest
import shardline as sl
from builders import TAR, flip_byte, numbered_tfrecords, overwrite_unnoticed, write
from loops import loaded

pytestmark = pytest.mark.usefixtures("cache")


def by_reader(sources):
    return len(list(sl.read_tfrecord(sources)))


def by_loader(sources):
    return len(loaded(sources))


def by_data_set(sources):
    return len(sl.Dataset(sources))


every_way = pytest.mark.parametrize("count", [by_reader, by_loader, by_data_set])


@pytest.mark.parametrize("count", [by_reader, by_loader])
def test_pipe_that_gives_nothing(tmp_path, count):
    [whole] = numbered_tfrecords(tmp_path, [3])
    with pytest.raises(sl.DataError, match=r"0 bytes.*pipefail"):
        count([f"pipe:cat {whole}", "pipe:false | cat"])


@pytest.mark.parametrize("count", [by_reader, by_loader])
@pytest.mark.parametrize("suffix", ["gz", "zst", "tfrecord.gz"])
def test_empty_file_under_a_compressed_name(tmp_path, count, suffix):
    whole, empty = numbered_tfrecords(tmp_path, [3, 0], compress=gzip.compress)
    assert count([whole, empty]) == 3
    with pytest.raises(sl.DataError, match=rf"lost\.{suffix}.*0 bytes.*fetch it again"):
        count([whole, write(tmp_path / f"lost.{suffix}", b"")])


def test_lost_shard_is_skipped_with_a_warning_if_asked(tmp_path):
    [whole] = numbered_tfrecords(tmp_path, [3])
    with pytest.warns(sl.DataWarning, match="0 bytes"):
        assert loaded([write(tmp_path / "lost.gz", b""), whole], on_error="skip") == [0, 1, 2]


@every_way
def test_empty_file_in_which_the_manifest_counts_samples(tmp_path, count):
    paths = numbered_tfrecords(tmp_path, [3, 0, 4])
    sl.write_index(paths)
    assert count(paths) == 7
    write(paths[2], b"")
    with pytest.raises(sl.DataError, match="manifest lists 4 samples"):
        count(paths)


@every_way
def test_empty_parts_and_markers_of_spark_pass(tmp_path, count):
    for number, path in enumerate(numbered_tfrecords(tmp_path, [3, 0, 4])):
        path.rename(tmp_path / f"part-r-{number:05d}")
    write(tmp_path / "_SUCCESS", b"")
    assert count(f"{tmp_path}/*") == 7


@pytest.mark.parametrize("count", [by_loader, by_data_set])
def test_shorter_file_of_other_records_is_no_cut(tmp_path, count):
    assert count(numbered_tfrecords(tmp_path, [900])) == 900
    assert count(numbered_tfrecords(tmp_path, [700], first=5000)) == 700


@every_way
def test_name_that_the_manifest_lists_and_a_glob_would_match(tmp_path, count):
    paths = numbered_tfrecords(tmp_path, [1, 2, 4])
    sl.write_index(paths)
    paths.pop().unlink()
    with pytest.raises(FileNotFoundError, match=r"shard-2.*write_index"):
        count(f"{tmp_path}/*.tfrecord")
    assert count(f"{tmp_path}/shard-[01].tfrecord") == count(paths) == 3
    sl.write_index(f"{tmp_path}/*.tfrecord")
    assert count(f"{tmp_path}/*.tfrecord") == 3


@every_way
def test_gap_between_numbered_names(tmp_path, count):
    for number, path in zip((0, 1, 3), numbered_tfrecords(tmp_path, [1, 2, 4]), strict=True):
        path.rename(tmp_path / f"train-{number:05d}-of-00009")
    with pytest.raises(FileNotFoundError, match=r"train-00002-of-00009.*list or with braces"):
        count(f"{tmp_path}/train-*")
    assert count(f"{tmp_path}/train-0000[013]-*") == 7
    assert count(f"{tmp_path}/train-0000{{0,1,3}}-of-00009") == 7
    (tmp_path / "train-00003-of-00009").unlink()
    assert count(f"{tmp_path}/train-*") == 3


def test_manifest_does_not_hide_a_shard_that_changed_under_its_size_and_time(tmp_path):
    path = TAR.shard(tmp_path)
    sl.write_index(path)
    overwrite_unnoticed(path, flip_byte(path.read_bytes(), 512))
    with pytest.raises(sl.DataError, match=r"shard-0.*(changed|stale)"):
        list(sl.Loader(path, {"key": sl.Key()}, 100))


def by_stream(sources):
    return len(loaded(sources, index=False))


def by_transform(sources):
    return sl.transform(sources, sources[0].with_name("out.tar"), overwrite=True)["samples"]


@pytest.mark.parametrize("count", [by_reader, by_stream, by_transform])
@pytest.mark.parametrize("index", [sl.write_index, sl.Dataset], ids=["beside", "cached"])
def test_stream_of_a_file_that_was_cut_between_records(tmp_path, count, index):
    [path], [start] = numbered_tfrecords(tmp_path, [6]), numbered_tfrecords(tmp_path / "b", [3])
    index(path)
    assert count([path]) == 6
    write(path, start.read_bytes())
    with pytest.raises(sl.DataError, match="3 of the 6 records"):
        count([path])
    write(path, numbered_tfrecords(tmp_path / "c", [3], first=7)[0].read_bytes())
    assert count([path]) == 3


@pytest.mark.parametrize(
    "name",
    ["disk{odd}/a-{n:05d}-of-00004", "disk0/a-{n:05d}-of-00004-{hash}", "disk0/a-{n}-of-4.{odd}"],
)
def test_series_in_several_folders_or_with_several_endings(tmp_path, name):
    names = [tmp_path / name.format(n=n, odd=n % 2, hash="wxyz"[n]) for n in range(4)]
    for path, shard in zip(names, numbered_tfrecords(tmp_path / "all", [2] * 4), strict=True):
        write(path, shard.read_bytes())
    assert by_loader(f"{tmp_path}/disk*/a-*") == 8
    names[2].unlink()
    with pytest.raises(FileNotFoundError, match=r"2-of-0*4.* is missing"):
        by_loader(f"{tmp_path}/disk*/a-*")
