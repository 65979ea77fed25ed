"""Writers that share a folder's manifest, and shards that are written again, here and remote."""

import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shardline as sl
from builders import MANIFEST, TAR, TFRECORD, write
from loops import loaded
from source.test_foreign_index import foreign_index
from tables import parquet
from written import numbered, writer_of, written

from . import faults
from .server import HANG, Reply
from .stores import Store

pytestmark = pytest.mark.filterwarnings("ignore:.*so the shards are streamed")


@pytest.fixture(params=["local", "http", "s3-stand-in", "gs", "az", "ais"])
def store(request, store_of, tmp_path):
    if request.param != "local":
        return store_of(request.param)
    (folder := tmp_path / "data").mkdir()
    return Store(str(folder), lambda name, data: write(folder / name, data))


def files_of(store):
    if store.back:
        return {path.rpartition("/")[2]: blob.data for path, blob in store.back.objects.items()}
    return {path.name: path.read_bytes() for path in Path(store.base).iterdir()}


def listed(store):
    return sorted(json.loads(files_of(store)[MANIFEST])["shards"])


def write_one(store, name, count=1, format=TAR, **options):
    writer = writer_of(format)(store.url(name), **{"index": True} | options, **store.options)
    written(writer, numbered(count))


def write_side_by_side(store, writers=4, shards=3):
    gate = threading.Barrier(writers, timeout=HANG)

    def work(number):
        for shard in range(shards):
            with sl.TarWriter(
                store.url(f"{number}{shard}.tar"), index=True, **store.options
            ) as one:
                one.write({"__key__": "a", "cls": 0})
                gate.wait()

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(work, range(writers)))
    return [f"{number}{shard}.tar" for number in range(writers) for shard in range(shards)]


def reads_manifest(request):
    return request.method == "GET" and request.path.endswith(MANIFEST)


def writes_manifest(request):
    return request.method == "PUT" and request.path.endswith(MANIFEST)


def test_writers_side_by_side_lose_no_entry(store):
    names = write_side_by_side(store)
    assert listed(store) == names
    assert len(files_of(store)) == 2 * len(names) + 1


@pytest.mark.parametrize("store", ["ais", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize("is_first", [True, False])
def test_slow_writer_restores_what_it_undid_where_conditions_are_ignored(store, is_first):
    store.back.honours_preconditions, earlier = False, [] if is_first else ["0.tar"]
    for name in earlier:
        write_one(store, name)
    before = Reply(404)
    if older := next((v for k, v in store.back.objects.items() if k.endswith(MANIFEST)), None):
        before = Reply(200, older.data, store.back.headers_of(older))
    write_one(store, "b.tar", 2)
    # Neither an index without its shard nor a file without an index makes an entry.
    store.put("notes.tar", b"notes")
    store.put("gone.tar.slidx", b"SLINDEX")
    store.back.inject(lambda *_: before, times=1, when=reads_manifest)
    write_one(store, "a.tar")
    assert listed(store) == [*earlier, "a.tar", "b.tar"]
    assert json.loads(files_of(store)[MANIFEST])["shards"]["b.tar"]["count"] == 2


@pytest.mark.parametrize("store", ["s3-stand-in", "gs", "az"], indirect=True)
def test_store_that_enforces_conditions_is_not_searched_for_index_files(store):
    write_one(store, "a.tar")
    store.put(MANIFEST, b'{"version": 1, "shards": {}}')
    write_one(store, "b.tar")
    assert listed(store) == ["b.tar"]


@pytest.mark.parametrize("store", ["s3-stand-in"], indirect=True)
@pytest.mark.parametrize("count", [2, 50])
def test_so_it_does_the_entry_of_a_shard_that_was_rewritten_meanwhile(store, count):
    store.back.honours_preconditions = False
    write_one(store, "b.tar")
    before = Reply(200, files_of(store)[MANIFEST], {"ETag": '"old"'})
    write_one(store, "b.tar", count, overwrite=True)
    store.back.inject(lambda *_: before, times=1, when=reads_manifest)
    write_one(store, "a.tar")
    assert json.loads(files_of(store)[MANIFEST])["shards"]["b.tar"]["count"] == count


@pytest.mark.parametrize("store", ["ais", "s3-stand-in"], indirect=True)
def test_and_the_entries_of_parquet_files(store, tmp_path):
    store.back.honours_preconditions = False
    data = parquet(tmp_path / "rows", {"n": [1]}).read_bytes()
    first, second = (store.put(name, data) for name in ("a.parquet", "b.parquet"))
    store.put("corrupt.parquet", data[:-9])
    sl.write_index(second, **store.options)
    store.back.inject(lambda *_: Reply(404), times=1, when=reads_manifest)
    sl.write_index(first, **store.options)
    assert [*json.loads(files_of(store)[f"_{MANIFEST}"])["shards"]] == ["a.parquet", "b.parquet"]


def test_writers_lose_no_entry_on_a_real_server(store_of, seaweed):
    names = write_side_by_side(store := store_of("s3"))
    key = store.url(MANIFEST).removeprefix("s3://bucket/")
    manifest = json.load(seaweed.client.get_object(Bucket="bucket", Key=key)["Body"])
    assert sorted(manifest["shards"]) == names


@pytest.mark.parametrize("store", ["http", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize("answer", [400, 501])
def test_store_that_refuses_every_condition_still_gets_the_manifest(store, answer):
    store.back.admits, store.back.refusal = lambda one: not one.headers["If-Match"], answer
    write_one(store, "a.tar")
    write_one(store, "b.tar")
    assert listed(store) == ["a.tar", "b.tar"]


@pytest.mark.parametrize("store", ["http"], indirect=True)
def test_entry_that_another_writer_undid_is_written_again(store):
    write_one(store, "a.tar")
    store.back.honours_preconditions, older = False, files_of(store)[MANIFEST]

    def undo(request, reply):
        store.put(MANIFEST, older)
        return reply

    store.back.inject(undo, times=2, when=writes_manifest)
    write_one(store, "b.tar")
    assert listed(store) == ["a.tar", "b.tar"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"version": 1, "shards": {"a.t', "corrupt.*delete it"),
        (b'{"version": 1, "shards": {"a.tar": 3}}', "corrupt.*delete it"),
        (b'{"version": 2, "parts": []}', "version 2"),
        (b"\xff\xfe", "corrupt"),
    ],
)
@pytest.mark.parametrize("store", ["local", "s3-stand-in"], indirect=True)
def test_manifest_that_cannot_be_parsed_is_not_replaced(store, text, cause):
    store.put(MANIFEST, text)
    with pytest.raises(sl.WriteError, match=f"{MANIFEST}.*{cause}"):
        write_one(store, "b.tar")
    with pytest.raises(sl.WriteError, match=cause):
        sl.write_index(store.url("b.tar"), **store.options)
    write_one(store, "c.tar", index=False)
    assert files_of(store)[MANIFEST] == text
    assert loaded(store.url("*.tar"), **store.options) == [0, 0]


@pytest.mark.parametrize("store", ["http", "s3-stand-in", "gs", "az", "ais"], indirect=True)
@pytest.mark.parametrize("code", [403, 503])
def test_manifest_that_cannot_be_fetched_is_not_replaced(store, code):
    write_one(store, "a.tar")
    store.back.honours_preconditions = False
    store.back.inject(faults.status(code), when=reads_manifest)
    with pytest.raises(sl.WriteError, match=f"{MANIFEST}.*{code}"):
        write_one(store, "b.tar", retries=0)
    assert listed(store) == ["a.tar"]


@pytest.mark.parametrize("store", ["s3-stand-in"], indirect=True)
def test_credentials_that_can_only_write_make_the_first_manifest(store):
    store.back.admits = lambda request: request.method == "PUT"
    write_one(store, "a.tar")
    assert listed(store) == ["a.tar"]


@pytest.mark.parametrize("index", [False, True])
def test_rewritten_shard_leaves_no_stale_index(store, tmp_path, index):
    write_one(store, "a.tfrecord", 10, TFRECORD)
    path = write(tmp_path / "copy", files_of(store)["a.tfrecord"])
    for name in ("a.tfrecord.idx", "a.tfindex"):
        store.put(name, foreign_index(TFRECORD, path))
    store.put("a.idx", foreign_index(TAR, TAR.shard(tmp_path, 3)))
    store.put("a.index", b"notes")
    write_one(store, "a.tfrecord", 5, TFRECORD, index=index, overwrite=True)
    own = {"a.tfrecord.slidx"} if index else set()
    assert set(files_of(store)) == {"a.tfrecord", "a.idx", "a.index", MANIFEST} | own
    assert listed(store) == ["a.tfrecord"] * index
    assert loaded(store.url("a.tfrecord"), **store.options) == list(range(5))


@pytest.mark.parametrize("store", ["http"], indirect=True)
def test_index_of_a_shard_that_was_deleted_by_hand_goes_with_the_new_one(store):
    write_one(store, "a.tfrecord", 10, TFRECORD)
    urllib.request.urlopen(urllib.request.Request(store.url("a.tfrecord"), method="DELETE")).close()
    write_one(store, "a.tfrecord", 5, TFRECORD, index=False)
    assert (loaded(store.url("a.tfrecord")), listed(store)) == (list(range(5)), [])


@pytest.mark.parametrize("store", ["s3-stand-in"], indirect=True)
def test_store_that_wants_etags_without_quotes(store):
    def may_write(request, old):
        return request.headers["If-Match"] == (old and old.digest)

    store.back.may_write = may_write
    write_one(store, "a.tar")
    write_one(store, "b.tar")
    assert listed(store) == ["a.tar", "b.tar"]


@pytest.mark.parametrize("store", ["http"], indirect=True)
def test_stale_copy_from_a_cache_undoes_no_entry(store):
    write_one(store, "a.tar")
    older = store.back.objects[f"/{MANIFEST}"]
    write_one(store, "b.tar")
    stale = Reply(200, older.data, older.validators)
    store.back.inject(lambda *_: stale, times=3, when=reads_manifest)
    write_one(store, "c.tar")
    assert listed(store) == ["a.tar", "b.tar", "c.tar"]


@pytest.mark.parametrize("store", ["http"], indirect=True)
def test_server_that_refuses_missing_files_gets_its_first_manifest(store):
    store.back.admits = lambda one: one.method != "GET" or one.path in store.back.objects
    write_one(store, "a.tar")
    assert listed(store) == ["a.tar"]


@pytest.mark.parametrize("store", ["s3-stand-in"], indirect=True)
def test_rewriting_with_an_index_needs_no_right_to_delete(store, tmp_path):
    write_one(store, "a.tar", 3)
    store.put("a.idx", foreign_index(TAR, TAR.shard(tmp_path, 3)))
    store.back.admits = lambda request: request.method != "DELETE"
    write_one(store, "a.tar", 2, overwrite=True)
    assert len(sl.Dataset(store.url("a.tar"), **store.options)) == 2
