"""Folder and with_files over URLs, against local copies of the same files."""

import contextlib
import pickle
import threading

import pytest
import shardline as sl
from builders import noise, write
from loops import flat, numbers

from . import faults
from .server import HANG, KIB
from .stores import LOGGING

LISTED = ["s3-stand-in", "gs", "az", "hf", "hf-bucket", "ais"]
NAMES = [
    "train/dog/10.jpg",
    "train/dog/9.JPEG",
    "train/dog/young/a.b.png",
    "train/dog/young-2/a.png",
    "train/dog-2/a.png",
    "train/dog/.hidden/a.png",
    "train/Zebra/1.jpeg",
    "train/cat/é 1+%20.png",
    "train/.cache/a.jpg",
    "train-2/yak/a.jpg",
    "val/dog/1.jpg",
    "val/ant/1.jpg",
    "test/cat/1.jpg",
    "test/bee/1.jpg",
    "pairs/0.jpg",
    "pairs/0.txt",
    "pairs/1.jpg",
    "pairs/1.txt",
]
FIELDS = {"n": sl.Int("path")}


def copy_to(store, folder):
    for name in NAMES:
        store.put(name, name.encode())
        write(folder / name, name.encode())


def described(data):
    samples = [{name: one for name, one in own.items() if name != "__url__"} for own in data]
    loader = sl.Loader(data, {"key": sl.Key()}, 2, shuffle=True)
    return data.classes, samples, loader.state_dict(), list(loader)


def is_for_file(request):
    return request.path.endswith(".txt")


def numbered(store, count):
    paths = [f"{n % 2}/{n}.txt" for n in range(count)]
    for n, path in enumerate(paths):
        store.put(path, b"%d" % n)
    return paths


@pytest.mark.parametrize("kind", LISTED)
def test_a_folder_is_like_its_local_copy(store_of, tmp_path, kind):
    copy_to(store := store_of(kind), tmp_path)
    for name, options in [
        ("train/", {}),
        ("train", {"extensions": "png", "classes": ["dog-2", "dog", "cat"]}),
        ("val/", {}),
        ("", {"split": "val"}),
        ("", {"split": "train", "by": "stem"}),
        ("pairs", {"by": "stem"}),
        ("val/*/*.jpg", {}),
        ("train/**/*.png", {}),
        ("pairs/{0,1}.{jpg,txt}", {"by": "stem"}),
    ]:
        with pytest.warns() if "extensions" in options else contextlib.nullcontext():
            local = sl.Folder(f"{tmp_path}/{name}", **options)
            remote = sl.Folder(f"{store.base}/{name}", **options, **store.options)
        assert described(remote) == described(local), name
        assert list(pickle.loads(pickle.dumps(remote))) == list(remote)
    assert remote[0]["__url__"] == store.url("pairs/0")


@pytest.mark.parametrize("kind", LISTED)
def test_a_folder_that_is_wrong_is_refused(store_of, tmp_path, kind):
    copy_to(store := store_of(kind), tmp_path)
    with pytest.raises(ValueError, match="are splits, not classes"):
        sl.Folder(store.base, **store.options)
    with pytest.raises(FileNotFoundError, match=r'no split "dev".*"val"'):
        sl.Folder(store.base, split="dev", **store.options)
    with pytest.raises(FileNotFoundError, match=r"trian.*has no samples"):
        sl.Folder(store.url("trian/"), **store.options)


@pytest.mark.parametrize("kind", LISTED)
def test_a_folder_is_listed_once_and_each_wanted_file_takes_one_request(store_of, kind):
    store = store_of(kind)
    for path in numbered(store, 8):
        store.put(path.replace("txt", "jpg"), b"")
    data = sl.Folder(store.base, by="stem", **store.options)
    assert not any(map(is_for_file, store.take_log()))
    assert data.column(sl.Int("cls")).tolist() == [0] * 4 + [1] * 4
    assert store.take_log() == []
    assert sorted(flat(numbers(sl.Loader(data, {"n": sl.Int("txt")}, 3)))) == list(range(8))
    assert [is_for_file(request) for request in store.front.take_log()] == [True] * 8


def test_the_top_of_a_bucket_and_the_marker_of_an_empty_folder(store_of):
    store = store_of("s3-stand-in")
    for key in "ant/", "dog/", "dog/1.jpg":
        store.front.put(f"val/{key}", b"")
    with pytest.warns(UserWarning, match="ant.*has no samples"):
        data = sl.Folder("s3://val", **store.options)
    assert (data.classes, data[0]["cls"], data[0]["__key__"]) == (["ant", "dog"], b"1", "dog/1.jpg")


def test_neighbours_that_may_not_be_listed_are_told_and_an_outage_is_an_error(store_of, tmp_path):
    copy_to(store := store_of("s3-stand-in"), tmp_path)
    store.front.admits = lambda request: request.query["prefix"].startswith("data/val/")
    for name, split in ("val/", None), ("", "val"):
        with pytest.warns(UserWarning, match="may not be listed.*classes="):
            assert sl.Folder(store.url(name), split=split, **store.options).classes == [
                "ant",
                "dog",
            ]
    with pytest.raises(sl.ReadError, match="403"):
        sl.Folder(store.url("train/"), **store.options)
    store.front.refusal = 503
    with pytest.raises(sl.ReadError, match="503"):
        sl.Folder(store.url("val/"), retries=0, **store.options)


def test_a_list_of_urls_keeps_each_query_and_a_vanished_file_is_never_skipped(server):
    urls = [server.put(f"{name}/a b.txt", name.encode()) + f"?sig={name}" for name in ("y", "x")]
    server.admits = lambda request: request.path.startswith(f"/{request.query['sig']}/")
    data = sl.Folder(urls)
    assert [(own["__key__"], own["data"], own["cls"]) for own in data] == [
        ("y/a b.txt", b"y", b"1"),
        ("x/a b.txt", b"x", b"0"),
    ]
    server.objects.clear()
    with pytest.raises(FileNotFoundError, match="404"):
        list(sl.Loader(data, {"x": sl.Bytes("data")}, 2, on_error="skip"))
    with pytest.raises(ValueError, match="cannot list its files"):
        sl.Folder(f"{server.url}/x/")


@pytest.mark.parametrize("kind", LOGGING)
def test_each_path_takes_one_request_and_a_missing_file_is_a_bad_sample(store_of, kind):
    store = store_of(kind)
    rows = sl.Arrays(path=[*numbered(store, 20), "gone.txt"], label=range(21))
    data = rows.with_files("path", root=store.base, **store.options)
    assert len(store.front.take_log()) <= 16
    data = pickle.loads(pickle.dumps(data))
    assert data.column(sl.Int("label")).tolist() == list(range(21))
    assert store.front.take_log() == []
    assert sorted(flat(numbers(sl.Loader(data[:20], FIELDS, 3, shuffle=True)))) == list(range(20))
    assert len(store.front.take_log()) == 20
    with pytest.raises(sl.DataError, match=r"gone\.txt is missing"):
        data[20]
    with pytest.warns(sl.DataWarning, match=r"gone\.txt"):
        assert set(flat(numbers(sl.Loader(data, FIELDS, 3, on_error="skip")))) == set(range(20))


@pytest.mark.parametrize("kind", LOGGING)
def test_paths_are_literal_and_stay_below_the_root(store_of, kind):
    store, names = store_of(kind), ["a b?c=d#e", "%2e%2e/é*{1,2}", "pipe:x+y"]
    inside = [store.put(f"in/{name}", name.encode()) for name in names]
    secret = store.put("in-2/secret", b"-1")
    outside = ["../in-2/secret", "a/../../in-2/secret", "..\\in-2\\secret", "/in-2/secret", secret]
    outside += [f"{store.base}/in/../in-2/secret", "a\nb", "a" * 2000, b"\xff", "."]
    rows = sl.Arrays(path=names + inside + outside)
    data = rows.with_files("path", root=store.url("in/"), **store.options)
    assert data[:6].column(sl.Text("path")) == names * 2
    for number in range(6, len(data)):
        with pytest.raises(sl.DataError, match="the path"):
            data[number]
    assert not any("secret" in request.target for request in store.take_log())


def test_a_signature_goes_with_every_file_and_into_no_message(server):
    server.put("in/a.txt", b"4")
    server.admits = lambda request: request.query == {"sig": "hunter2"}
    rows = sl.Arrays(path=["a.txt", "b.txt", "../a.txt", f"{server.url}/in/%2e%2e/a.txt"])
    data = rows.with_files("path", root=f"{server.url}/in?sig=hunter2")
    assert data[0]["path"] == b"4"
    for number, cause in (1, "is missing"), (2, "leads outside"), (3, "leads outside"):
        with pytest.raises(sl.DataError, match=cause) as caught:
            data[number]
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "fault",
    [faults.status(503), faults.status(403), faults.s3_error(404, "NoSuchBucket")],
    ids=["outage", "denial", "no bucket"],
)
def test_a_failure_of_the_store_is_never_skipped(store_of, fault):
    store = store_of("s3-stand-in")
    rows, options = sl.Arrays(path=numbered(store, 4)), {"retries": 0, **store.options}
    data = rows.with_files("path", root=store.base, **options)
    store.front.inject(fault, when=is_for_file)
    with pytest.raises(sl.ReadError):
        list(sl.Loader(data, FIELDS, 2, on_error="skip"))
    with pytest.raises(sl.ReadError):
        rows.with_files("path", root=store.base, **options)


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_a_truncated_reply_is_read_again_and_a_large_one_is_refused(server, framing, start):
    server.framing = framing
    server.put("a.txt", stored := noise(200 * KIB))
    data = sl.Arrays(path=["a.txt"]).with_files("path", root=server.url)
    server.inject(faults.in_body("close"), times=2, when=is_for_file)
    assert (data[0]["path"], server.spoiled) == (stored, 2)
    start(contextlib.ExitStack()).callback(sl.set_limits, **sl.limits())
    sl.set_limits(record_bytes=KIB)
    with pytest.raises(sl.DataError, match="record_bytes"):
        data[0]


def test_the_disk_cache_gives_files_until_they_change(server, tmp_path):
    server.put("a.txt", stored := noise(40 * KIB))
    server.put("empty.txt", b"")
    rows = sl.Arrays(path=["a.txt", "empty.txt"])
    data = rows.with_files("path", root=server.url, cache_dir=tmp_path)
    assert data.column(sl.Bytes("path")) == [stored, b""]
    server.take_log()
    assert data.column(sl.Bytes("path")) == [stored, b""]
    assert sum(request.size for request in server.take_log()) == 1
    server.put("a.txt", b"new")
    assert data[0]["path"] == b"new"


@pytest.mark.parametrize("source", ["folder", "table"])
def test_files_are_read_concurrently_whatever_the_threads(store_of, source):
    store = store_of("s3-stand-in")
    rows = sl.Arrays(txt=numbered(store, 8))
    if source == "folder":
        data = sl.Folder(store.base, **store.options)
    else:
        data = rows.with_files("txt", root=store.base, **store.options)
    together, reply_to = threading.Barrier(8, timeout=HANG), store.front.reply_to
    store.front.reply_to = lambda request: (together.wait(), reply_to(request))[1]
    loader = sl.Loader(data, {"n": sl.Int("txt")}, 8, threads=1, shuffle=True)
    assert sorted(flat(numbers(loader))) == list(range(8))


def test_reading_ahead_keeps_to_its_budget(server):
    server.put("a.txt", bytes(100 * KIB))
    for n in range(400):
        server.objects[f"/{n}.txt"] = server.objects["/a.txt"]
    data = sl.Arrays(path=[f"{n}.txt" for n in range(400)]).with_files("path", root=server.url)
    server.take_log()
    batches = iter(sl.Loader(data, {"x": sl.Bytes("path")}, 2, threads=1, read_ahead=2048 * KIB))
    next(batches)
    server.wait_until_quiet()
    assert 2 < len(server.take_log()) < 60


@pytest.mark.parametrize("odd", ["cat//0.jpg", "/cat/0.jpg"])
def test_key_with_two_slashes_is_named_and_shifts_no_label(store_of, odd):
    store = store_of("s3-stand-in")
    for name in (f"train/{odd}", "train/cat/1.jpg", "train/dog/2.jpg"):
        store.put(name, b"x")
    with pytest.raises(sl.ReadError, match=r"0\.jpg' in it has two slashes"):
        sl.Folder(store.url("train/"), **store.options)
