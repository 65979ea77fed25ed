"""A writer replaces nothing unless asked, and then leaves nothing of the earlier run."""

import pytest
import shardline as sl
from builders import MANIFEST, files_in, write
from loops import NUMBER, loaded
from written import names_in, numbered, writer_of, written


@pytest.mark.parametrize(
    ("name", "destination"), [("a.x", "a.x"), ("0.x", "%d.x"), ("1.x", "%d.x"), ("7.x", "%d.x")]
)
def test_file_of_an_earlier_run_is_an_error(tmp_path, format, name, destination):
    old, options = write(tmp_path / name, b"old"), {"max_samples": 3} if "%" in destination else {}
    with pytest.raises(FileExistsError, match=rf"{name}.*overwrite=True"):
        written(writer_of(format)(tmp_path / destination, **options), numbered(5))
    assert (files_in(tmp_path), old.read_bytes()) == ([old], b"old")


def test_file_that_appears_meanwhile_is_not_replaced(tmp_path, format):
    writer = writer_of(format)(path := tmp_path / "a.x")
    writer.write(*numbered(1))
    path.write_bytes(b"theirs")
    with pytest.raises(FileExistsError):
        writer.close()
    assert (path.read_bytes(), names_in(tmp_path)) == (b"theirs", ["a.x"])


@pytest.mark.parametrize("overwrite", [False, True])
def test_files_of_other_series_are_left_alone(tmp_path, format, overwrite):
    others = ["val-07.x", "train-07.x.bak", "train-7.x", "train-b07.x", "train-01-07.x"]
    for name in others:
        write(tmp_path / name, b"other")
    writer = writer_of(format)(tmp_path / "train-%02d.x", max_samples=3, overwrite=overwrite)
    written(writer, numbered(2))
    assert names_in(tmp_path) == sorted([*others, "train-00.x"])


def test_shorter_run_leaves_no_shard_or_index_of_a_longer_one(tmp_path, format):
    for count in (11, 4):
        writer = writer_of(format)(tmp_path / "%d.x", max_samples=3, index=True, overwrite=True)
        written(writer, numbered(count))
    assert names_in(tmp_path) == ["0.x", "0.x.slidx", "1.x", "1.x.slidx", MANIFEST]
    assert loaded(f"{tmp_path}/*.x") == list(range(4))


@pytest.mark.parametrize("way", ["reader", "loader"])
def test_shards_can_be_rewritten_while_they_are_read(tmp_path, way):
    padding = bytes(200_000)
    old = written(sl.TarWriter(tmp_path / "%d.tar", max_samples=10), numbered(40, bin=padding))
    if way == "reader":
        found = (int(bytes(sample["cls"])) for sample in sl.read_tar(old.shards))
    else:
        found = (int(batch["n"][0]) for batch in sl.Loader(old.shards, NUMBER, 1))
    new = sl.TarWriter(tmp_path / "%d.tar", max_samples=2, overwrite=True)
    written(new, ({"__key__": str(n), "cls": n + 100} for n in found))
    assert loaded(new.shards) == list(range(100, 140))
    assert len(names_in(tmp_path)) == 20


def test_failed_run_leaves_the_earlier_one_whole(tmp_path, format):
    def samples():
        yield from ({"__key__": str(n), "cls": 100 + n} for n in range(5))
        raise KeyError

    written(writer_of(format)(pattern := tmp_path / "%d.x", max_samples=3), numbered(7))
    with pytest.raises(KeyError):
        written(writer_of(format)(pattern, max_samples=2, overwrite=True), samples())
    assert loaded(files_in(tmp_path)) == list(range(7))
