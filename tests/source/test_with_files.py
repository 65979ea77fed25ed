"""Dataset.with_files over local files, against reading them with Python."""

import csv
import functools
import json
import os
import pickle
import shutil

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, pillow_decode, png, tar_shard, tfrecord_shard, write
from loops import NUMBER, checkpoint, flat, numbers, ranks, resumed, take

COUNT = 24
PATHS = [f"{n % 3}/{n}.txt" for n in range(COUNT)]
KINDS = ["csv", "jsonl", "arrays", "tar", "tfrecord"]


@pytest.fixture
def root(tmp_path):
    for n, path in enumerate(PATHS):
        write(tmp_path / "root" / path, b"%d" % n)
    write(tmp_path / "secret.txt", b"-1")
    return tmp_path / "root"


def table(kind, folder, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    encoded = [{name: str(one or "").encode() for name, one in row.items()} for row in rows]
    match kind:
        case "csv":
            with open(folder / "table.csv", "w", newline="") as file:
                csv.writer(file).writerows([columns, *(row.values() for row in rows)])
            return sl.Csv(folder / "table.csv")
        case "jsonl":
            return sl.Lines(write(folder / "a.jsonl", "\n".join(map(json.dumps, rows)).encode()))
        case "tar":
            return sl.Dataset(tar_shard(folder / "a.tar", encoded))
        case "tfrecord":
            lists = [{name: [one] for name, one in row.items()} for row in encoded]
            return sl.Dataset(tfrecord_shard(folder / "a.tfrecord", lists))
    return sl.Arrays(columns)


def text(kind, name):
    return sl.Text("text", path=name) if kind == "jsonl" else sl.Text(name)


def content(path, root, **options):
    return sl.Arrays(path=[path]).with_files("path", root=root, **options)[0]["path"]


@pytest.mark.parametrize("kind", KINDS)
def test_images_and_masks_are_pillows_and_other_columns_stay(tmp_path, kind):
    images, masks = [f"é {n}.jpg" for n in range(3)], [f"masks/{n}.png" for n in range(3)]
    for n in range(3):
        write(tmp_path / images[n], jpeg(9, 12, seed=n))
        write(tmp_path / masks[n], png(9, 12, seed=n))
    rows = table(kind, tmp_path, image=images, mask=masks, caption=["a", "b", "c"])
    data = rows.with_files("image", root=tmp_path).with_files("mask", root=str(tmp_path))
    fields = {"image": sl.Image("image"), "mask": sl.Image("mask"), "text": text(kind, "caption")}
    [batch] = sl.Loader(data, fields, 3)
    assert batch["text"] == ["a", "b", "c"]
    for name, paths in ("image", images), ("mask", masks):
        stored = [(tmp_path / path).read_bytes() for path in paths]
        np.testing.assert_array_equal(batch[name], [pillow_decode(one) for one in stored])
        assert data.column(sl.Bytes(name)) == stored
        assert kind == "tfrecord" or [data[n][name] for n in range(-3, 0)] == stored
    assert data.column(sl.Key()) == rows.column(sl.Key())
    assert rows.column(text(kind, "image")) == images


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_cell_is_missing_and_a_missing_file_is_a_bad_sample(tmp_path, root, kind):
    paths = [PATHS[5], None, "", "gone.txt"]
    data = table(kind, tmp_path, path=paths, note=list("abcd")).with_files("path", root=root)
    assert data[:3].column(sl.Int("path", default=-7)).tolist() == [5, -7, -7]
    with pytest.raises(sl.DataError, match=r"'path' names no file.*default="):
        data[:3].column(sl.Int("path"))
    with pytest.raises(sl.DataError, match=r"'gone\.txt' is missing"):
        data.column(sl.Int("path", default=-7))
    with pytest.raises(sl.DataError, match=r"'gone\.txt' is missing"):
        data[3]
    with pytest.warns(sl.DataWarning, match=r"gone\.txt"):
        batches = list(sl.Loader(data, {"n": sl.Int("path", default=-7)}, 2, on_error="skip"))
    assert set(flat(numbers(batches))) == {5, -7}


def test_files_are_read_only_for_fields_that_name_them(tmp_path, root):
    data = table("csv", tmp_path, path=PATHS, n=range(COUNT)).with_files("path", root=root)
    shutil.rmtree(root)
    assert data.column(sl.Int("n")).tolist() == list(range(COUNT))
    with pytest.raises(sl.ReadError, match="root= has vanished"):
        list(sl.Loader(data, {"x": sl.Bytes("path")}, 4, on_error="skip"))


def test_a_corrupt_file_is_named_with_its_row(tmp_path):
    write(tmp_path / "cut.jpg", jpeg(9, 12)[:-40])
    data = table("csv", tmp_path, path=["cut.jpg"], n=[0]).with_files("path", root=tmp_path)
    with pytest.raises(sl.DataError, match=r"table\.csv:2.*cut\.jpg"):
        data.column(sl.Image("path", size=4))


def test_lines_of_paths_nested_keys_and_lines_that_are_wrong(tmp_path, root):
    plain = sl.Lines(write(tmp_path / "list.txt", "\r\n".join(PATHS).encode()))
    assert plain.with_files("text", root=root).column(sl.Int("text")).tolist() == [*range(COUNT)]
    lines = [b'{"a": {"b": "1\\/4.txt"}}', b"{}", b'{"a": {"b": 4}}', b'{"a": ']
    data = sl.Lines(write(tmp_path / "a.jsonl", b"\n".join(lines))).with_files("a.b", root=root)
    assert data[:2].column(sl.Int("a.b", default=-7)).tolist() == [4, -7]
    for number, cause in (2, "not a string"), (3, "invalid JSON"):
        with pytest.raises(sl.DataError, match=cause):
            data[number]


def test_a_name_in_another_case_is_the_file_only_where_it_is_the_column(tmp_path, root):
    data = table("csv", tmp_path, Path=PATHS[4:5], n=[0]).with_files("path", root=root)
    assert (data.column(sl.Text("PATH")), data[0]["Path"]) == (["4"], b"4")
    data = sl.Arrays(path=PATHS[4:5], Path=["other"]).with_files("path", root=root)
    assert (data.column(sl.Text("path")), data.column(sl.Text("Path"))) == (["4"], ["other"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_column_or_root_is_refused_at_once(tmp_path, root, kind):
    rows = table(kind, tmp_path, path=PATHS, n=range(COUNT))
    with pytest.raises(ValueError, match=r"with_files.*'pth'"):
        rows.with_files("pth", root=root)
    with pytest.raises(FileNotFoundError, match="no such folder"):
        rows.with_files("path", root=root / "absent")
    with pytest.raises(ValueError, match="is not a folder"):
        rows.with_files("path", root=root / PATHS[0])
    assert len(rows[:0].with_files("path", root=root)) == 0


def test_a_column_that_few_rows_fill_is_found(tmp_path, root):
    lines = b"\n".join([b"{}", b'{"path": "1/4.txt"}', *[b"{}"] * 99])
    data = sl.Lines(write(tmp_path / "a.jsonl", lines)).with_files("path", root=root)
    assert data.column(sl.Int("path", default=0)).sum() == 4


def test_paths_inside_the_root_are_literal(tmp_path, root):
    (alias := tmp_path / "alias").symlink_to(root)
    for path in "./1//4.txt", "1\\4.txt", "0/../1/4.txt", f"{root}/1/4.txt", f"{alias}/1/4.txt":
        assert content(path, alias) == b"4"
    for name in "*.txt", "{0,1}", "%2e%2e/a", "a?b#c", "pipe:echo", "-", "~/a", "a::b", "..a":
        write(root / name, name.encode())
        assert content(name, root) == name.encode()
    write(root / os.fsdecode(b"\xff.txt"), b"latin")
    assert content(b"\xff.txt", root) == b"latin"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../secret.txt", "leads outside"),
        ("0/../../secret.txt", "leads outside"),
        ("..\\secret.txt", "leads outside"),
        ("{root}/../secret.txt", "leads outside"),
        ("{root}-2/a.txt", "leads outside"),
        ("{parent}/secret.txt", "leads outside"),
        ("file://{parent}/secret.txt", "leads outside"),
        ("http://127.0.0.1:1/a.txt", "leads outside"),
        ("%2e%2e/secret.txt", "is missing"),
        ("0/*.txt", "is missing"),
        ("pipe:echo 1", "is missing"),
        ("0/0.txt/a", "is missing"),
        ("0", "is a folder"),
        (".", "is a folder"),
        ("fifo", "not a regular file"),
        ("loop", "loop of links"),
        ("a\0b", "no file's name"),
        pytest.param("a" * 5000, "too long", id="long"),
    ],
)
def test_a_path_that_names_no_file_inside_is_a_bad_sample(tmp_path, root, path, cause):
    write(tmp_path / "root-2/a.txt", b"-1")
    os.mkfifo(root / "fifo")
    (root / "loop").symlink_to("loop")
    with pytest.raises(sl.DataError, match=cause):
        content(path.format(root=root, parent=tmp_path), root)


def test_links_stay_inside_unless_they_are_trusted(tmp_path, root):
    os.mkfifo(tmp_path / "fifo")
    for name, target in {"in": "1", "file": "../secret.txt", "up": "..", "pipe": "../fifo"}.items():
        (root / name).symlink_to(target)
    assert content("in/4.txt", root) == b"4"
    for path in "file", "up/secret.txt":
        with pytest.raises(sl.DataError, match=r"by a link.*follow_links=True"):
            content(path, root)
        assert content(path, root, follow_links=True) == b"-1"
    for path, cause in ("up/../secret.txt", "after a link"), ("pipe", "not a regular file"):
        with pytest.raises(sl.DataError, match=cause):
            content(path, root, follow_links=True)


def test_a_hugging_face_snapshot_may_link_to_its_blobs_alone(tmp_path):
    write(tmp_path / "datasets--a--b/blobs/0123", b"blob")
    write(tmp_path / "token", b"secret")
    (train := tmp_path / "datasets--a--b/snapshots/abcd/train").mkdir(parents=True)
    (train / "a.jpg").symlink_to("../../../blobs/0123")
    (train / "b.jpg").symlink_to("../../../blobs/../../token")
    assert content("a.jpg", train) == content("train/a.jpg", train.parent) == b"blob"
    (tmp_path / "datasets--a--b/blobs/4567").symlink_to(tmp_path / "token")
    (train / "c.jpg").symlink_to("../../../blobs/4567")
    (other := tmp_path / "download/snapshots/abcd").mkdir(parents=True)
    (tmp_path / "download/blobs").symlink_to(tmp_path)
    (other / "d.jpg").symlink_to("../../blobs/token")
    write(tmp_path / "backup/blobs/key", b"secret")
    (backup := tmp_path / "backup/snapshots/2024").mkdir(parents=True)
    (backup / "e.jpg").symlink_to("../../blobs/key")
    assert content(f"file://{train}/a.jpg", f"file://{train}") == b"blob"
    for path, root in [("b.jpg", train), ("c.jpg", train), ("d.jpg", other), ("e.jpg", backup)]:
        with pytest.raises(sl.DataError, match="by a link"):
            content(path, root)


def test_a_file_beyond_the_limit_is_a_bad_sample(root, request):
    write(root / "large", bytes(101))
    request.addfinalizer(functools.partial(sl.set_limits, **sl.limits()))
    sl.set_limits(record_bytes=100)
    with pytest.raises(sl.DataError, match="large: a file of 101"):
        content("large", root)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "arrays"])
def test_ranks_resume_from_a_pickle_or_a_copy_of_the_files(tmp_path, root, kind):
    rows, options = table(kind, tmp_path, cls=PATHS, n=PATHS), {"batch_size": 2, "shuffle": True}
    first = ranks(rows.with_files("cls", root=root), 2, **options)
    seen = [n for loader in first for n in flat(numbers(take(loader, 3)))]
    moved = rows.with_files("cls", root=shutil.copytree(root, tmp_path / "copy"))
    rest = resumed(ranks(pickle.loads(pickle.dumps(moved)), 3, **options), checkpoint(first))
    seen += [n for loader in rest for n in flat(numbers(loader))]
    assert sorted(seen) == list(range(COUNT)) != seen


def test_selections_and_sums_before_and_after(tmp_path, root):
    one, two = table("csv", tmp_path, cls=PATHS, n=PATHS), table("jsonl", tmp_path, cls=PATHS)
    before = (one[2:5] + two.select([9, 7])).with_files("cls", root=root)
    after = one.with_files("cls", root=root)[2:5] + two.with_files("cls", root=root).select([9, 7])
    for data in before, after, pickle.loads(pickle.dumps(before[::-1]))[::-1]:
        assert data.column(sl.Int("cls")).tolist() == [2, 3, 4, 9, 7]
        assert [int(sample["cls"]) for sample in data] == [2, 3, 4, 9, 7]
    parts = [part.column(sl.Int("cls")).tolist() for part in before.split(0.4)]
    assert parts == [part.column(sl.Int("cls")).tolist() for part in after.split(0.4)]


def test_classes_and_names_carry_over(tmp_path, root):
    write(tmp_path / "lists/rose/a.txt", PATHS[4].encode())
    data = sl.Folder(tmp_path / "lists").with_files("txt", root=root)
    assert (data[:1].classes, data.column(sl.Int("txt")).tolist()) == (["rose"], [4])
    assert table("csv", tmp_path, a=PATHS, b=PATHS).with_files("a", root=root).names == ["a", "b"]


@pytest.mark.parametrize("padding", [0, 100_000])
def test_where_leaves_out_rows_whose_files_are_missing(root, padding):
    for n, path in enumerate(PATHS):
        write(root / path, b"%d" % n + b" " * padding)
    paths = [path if n % 8 else "gone" for n, path in enumerate(PATHS)]
    rows = sl.Arrays(cls=paths, other=paths, ok=[int(path != "gone") for path in paths])
    data = rows.with_files("cls", root=root).with_files("other", root=root)
    fields = NUMBER | {"other": sl.Int("other")}
    loader = sl.Loader(data, fields, 5, where=[(sl.Int("ok"), "==", 1)])
    assert flat(numbers(loader)) == [n for n in range(COUNT) if n % 8]
    loader = sl.Loader(data[1:8], fields, 5, where=[(sl.Int("cls"), ">", 4)])
    assert flat(numbers(loader)) == [5, 6, 7]
    with pytest.raises(sl.DataError, match="'gone' is missing"):
        list(sl.Loader(data, fields, 5, where=[(sl.Int("ok"), "==", 0)]))


def test_a_mix_and_the_memory_cache(root):
    data = sl.Arrays(cls=PATHS).with_files("cls", root=root)
    plain = sl.Arrays(cls=np.arange(COUNT))
    mixed, expected = (
        numbers(sl.Loader(sl.Mix([own[:9], own[9:]], weights=[1, 2]), NUMBER, 4, steps_per_epoch=9))
        for own in (data, plain)
    )
    assert mixed == expected
    loader = sl.Loader(data, NUMBER, 4, cache="memory", memory_cache_size=2**20)
    assert flat(numbers(loader)) == list(range(COUNT))
    shutil.rmtree(root)
    assert flat(numbers(loader)) == list(range(COUNT))


def test_a_sorted_table_is_shuffled_as_a_whole(root):
    data = sl.Arrays(cls=PATHS).with_files("cls", root=root)
    windowed = sl.Loader(data, NUMBER, 4, shuffle=True, shuffle_window=32)
    assert numbers(windowed) == numbers(sl.Loader(data, NUMBER, 4, shuffle="global"))
