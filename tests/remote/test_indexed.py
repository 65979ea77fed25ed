"""Index files at URLs, and the batches and states that remote shards share with local ones."""

import gzip
import itertools
import pickle

import pytest
import shardline as sl
from builders import (
    MANIFEST,
    TAR,
    TFRECORD,
    files_in,
    flip_byte,
    jpeg,
    numbered_tfrecords,
    tar_shard,
    write,
)
from loops import (
    NUMBER,
    TRAINING,
    checkpoint,
    exactly,
    flat,
    loaded,
    numbers,
    ranks,
    resumed,
    take,
)
from source.test_foreign_index import foreign_index

from . import faults
from .data import by_tarfile, loader, noisy_shards, noisy_tar, of_batches, read, upload
from .server import KIB, shard_bytes, shard_requests
from .stores import LOGGING

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::shardline.DataWarning")


def batches_of(loaders):
    return [exactly(one) for one in loaders]


def assert_same_batches_and_states(local, remote):
    """Each argument makes the loaders of all ranks."""
    states, whole = [], []
    for saving, loading in [(local, remote), (remote, local)]:
        running = saving()
        loops = [iter(one) for one in running]
        heads = batches_of([take(loop, 2) for loop in loops])
        states.append(checkpoint(running))
        tails = batches_of(loops)
        assert batches_of(resumed(loading(), states[-1])) == tails
        whole.append((heads, tails))
    assert whole[0] == whole[1]
    assert states[0] == states[1]


def test_training_batches_and_state_are_those_of_a_local_copy(store, tmp_path):
    samples = [{"jpg": jpeg(40, 50, seed=n), "cls": b"%d" % n} for n in range(14)]
    paths = [tar_shard(tmp_path / f"{n}.tar", samples[n::2], first=n * 7) for n in range(2)]
    sl.write_index(paths)
    urls = upload(store, tmp_path)
    assert_same_batches_and_states(
        lambda: [sl.Loader(paths, TRAINING, 3, shuffle=True)],
        lambda: [sl.Loader(urls, TRAINING, 3, shuffle=True, **store.options)],
    )


ORDERS = [
    {},
    {"shuffle": True, "seed": 5, "epochs": 2},
    {"shuffle": True, "shuffle_window": 300},
    {"shuffle": True, "shuffle_window": 9000, "threads": 3},
    {"shuffle": "global", "last": "drop"},
    {"shuffle": True, "last": "pad"},
    {"shuffle": True, "steps_per_epoch": 13, "epochs": 2},
]


@pytest.mark.parametrize(("format", "world_size"), [(TAR, 1), (TFRECORD, 3)], ids=["tar", "ranks"])
@pytest.mark.parametrize("options", ORDERS, ids=str)
def test_order_is_that_of_a_local_copy(server, tmp_path, format, options, world_size):
    sl.write_index(paths := format.build(tmp_path, [31, 0, 2, 20]))
    urls = upload(server, tmp_path)
    assert_same_batches_and_states(
        lambda: ranks(paths, world_size, batch_size=4, **options),
        lambda: ranks(urls, world_size, batch_size=4, **options),
    )


@pytest.mark.parametrize("shuffle", [False, True])
def test_streams_give_the_batches_of_a_local_copy(server, tmp_path, shuffle):
    paths = TAR.build(tmp_path, [11, 0, 7, 20], compress=gzip.compress)
    urls = upload(server, tmp_path)
    options = {"batch_size": 4, "shuffle": shuffle, "steps_per_epoch": 9, "index": False}
    assert_same_batches_and_states(
        lambda: ranks(paths, 2, **options), lambda: ranks(urls, 2, **options)
    )


def test_state_resumes_on_another_world_size(server, tmp_path):
    sl.write_index(paths := TAR.build(tmp_path, [31, 20]))
    before = ranks(paths, 2, batch_size=4, shuffle=True)
    seen = [n for one in before for n in flat(numbers(take(one, 2)))]
    after = ranks(upload(server, tmp_path), 3, batch_size=5, shuffle=True)
    seen += [n for one in resumed(after, checkpoint(before)) for n in flat(numbers(one))]
    assert sorted(seen) == list(range(51))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_bad_samples_are_handled_as_in_a_local_copy(server, tmp_path, on_error, shuffle):
    sl.write_index(paths := TAR.build(tmp_path, [30, 20], bad={0, 1, 2, 3, 17, 44}))
    urls = upload(server, tmp_path)
    options = {"batch_size": 4, "on_error": on_error, "shuffle": shuffle}
    assert_same_batches_and_states(
        lambda: ranks(paths, 2, **options), lambda: ranks(urls, 2, **options)
    )


def test_mix_of_urls_subsets_and_paths(server, tmp_path):
    sl.write_index(paths := TAR.build(tmp_path, [9, 20, 6]))
    urls = upload(server, tmp_path)

    def mixed(first, second):
        parts = [first, sl.Dataset(second).select([17, 3, 3, 8]), paths[2]]
        mix = sl.Mix(parts, weights=[3, 2, 1])
        return lambda: ranks(mix, 2, batch_size=4, shuffle=True, steps_per_epoch=8)

    assert_same_batches_and_states(mixed(*paths[:2]), mixed(*urls[:2]))


def test_one_data_set_may_lie_partly_on_disk(server, tmp_path):
    sl.write_index(paths := TAR.build(tmp_path, [9, 20, 6]))
    urls = upload(server, tmp_path)
    both = [urls[0], paths[1], urls[2]]
    assert loaded(both, shuffle=True) == loaded(paths, shuffle=True)
    assert sl.Dataset(both).column(sl.Int("cls")).tolist() == list(range(35))


def test_index_of_several_pages(server, tmp_path):
    sl.write_index(paths := TFRECORD.build(tmp_path, [9000]))
    assert loaded(upload(server, tmp_path), shuffle=True) == loaded(paths, shuffle=True)


# Finding and believing index files


def assert_is_indexed_unscanned(server, urls, count, **options):
    server.take_log()
    assert len(sl.Loader(urls, NUMBER, batch_size=1, **options)) == count
    size = sum(len(blob.data) for path, blob in server.objects.items() if path.endswith(".tar"))
    assert shard_bytes(server.log) < size / 4


@pytest.mark.parametrize(
    ("place", "name"),
    [
        *(("beside", name) for name in ("a.tar.slidx", "a.tar.idx", "a.idx", "a.tfindex")),
        *itertools.product(["local-folder", "url-folder"], ["a.tar.slidx", "a.index"]),
    ],
)
def test_index_file_is_found(server, tmp_path, place, name):
    path = write(tmp_path / "a.tar", data := noisy_tar(60, 40 * KIB))
    sl.write_index(path)
    index = (tmp_path / name).read_bytes() if "slidx" in name else foreign_index(TAR, path)
    url = server.put("a.tar", data)
    folders = {"local-folder": tmp_path / "indexes", "url-folder": f"{server.url}/indexes"}
    write(tmp_path / "indexes" / name, index)
    server.put(name if place == "beside" else f"indexes/{name}", index)
    options = {"index": folders.get(place, "auto")}
    assert_is_indexed_unscanned(server, url, 60, **options)
    assert list(of_batches(loader(url, **options))) == by_tarfile(data)


def test_tfrecord_index_of_dali(server, tmp_path):
    path = TFRECORD.shard(tmp_path)
    write(path.with_suffix(".idx"), foreign_index(TFRECORD, path))
    urls = upload(server, tmp_path)
    assert len(sl.Loader(urls, NUMBER, batch_size=10)) == 100
    assert loaded(urls, shuffle=True) == loaded(path, shuffle=True)


def test_dali_index_is_spot_checked_only_once(server, tmp_path):
    (path,) = noisy_shards(tmp_path, 1, 100, 20 * KIB, indexed=False)
    write(path.with_suffix(".idx"), foreign_index(TAR, path))
    urls, requests = upload(server, tmp_path), []
    for _ in range(2):
        assert len(sl.Dataset(urls)) == 100
        requests.append(len(shard_requests(server.take_log())))
    # The look-up and the three samples that any index is believed by.
    assert requests[1] <= 4 < requests[0]


def test_urls_that_differ_only_in_their_query_have_an_index_each(server, cache):
    server.answer = lambda request: server.serve(request, request.path + request.query["id"])
    shards = [noisy_tar(60 + n, 40 * KIB, first=100 * n) for n in range(3)]
    for number, data in enumerate(shards):
        server.put(f"get.tar{number}", data)
    urls = [f"{server.url}/get.tar?id={number}" for number in range(3)]
    assert read(urls, "dataset") == by_tarfile(*shards)
    assert len(files_in(cache)) == 3
    server.take_log()
    assert len(sl.Dataset(urls)) == 183
    assert shard_bytes(server.log) < len(shards[0]) / 4


def test_index_of_a_url_with_a_query_is_asked_for_with_it(server, tmp_path):
    noisy_shards(tmp_path, 1, 60, 40 * KIB)
    (url,) = upload(server, tmp_path)
    server.admits = lambda request: request.query == {"sig": "x"}
    assert_is_indexed_unscanned(server, f"{url}?sig=x", 60)


@pytest.mark.parametrize("dali", [False, True], ids=["slidx", "dali"])
@pytest.mark.parametrize("new", [(40, 1536), (25, 3072), (50, 1536)], ids=str)
def test_stale_index_is_made_again(server, tmp_path, dali, new):
    (path,) = noisy_shards(tmp_path, 1, 30, 2560, indexed=not dali)
    if dali:
        write(path.with_suffix(".idx"), foreign_index(TAR, path))
    upload(server, tmp_path)
    url = server.put(path.name, data := noisy_tar(*new))
    assert (len(data) == path.stat().st_size) == (new == (40, 1536))
    remade = loader(url, batch_size=1)
    assert (len(remade), list(of_batches(remade))) == (new[0], by_tarfile(data))


@pytest.mark.parametrize(
    "corruption",
    [lambda data: b"", lambda data: data[:-9], lambda data: flip_byte(data, len(data) - 12)],
    ids=["empty", "cut", "flipped-page"],
)
def test_corrupt_index_is_made_again(server, tmp_path, corruption):
    sl.write_index(path := TAR.shard(tmp_path, 50))
    (url,) = upload(server, tmp_path)
    server.put(f"{path.name}.slidx", corruption((tmp_path / f"{path.name}.slidx").read_bytes()))
    assert loaded(url, shuffle=True, index=True) == loaded(path, shuffle=True)


@pytest.mark.parametrize("way", ["dataset", "indexed"])
def test_scan_downloads_a_shard_once_and_is_kept_until_it_changes(server, cache, way):
    url = server.put("a.tar", data := noisy_tar(60, 40 * KIB))
    sl.Dataset(url) if way == "dataset" else loader(url, index=True)
    assert len(data) / 2 < shard_bytes(server.log) < 1.1 * len(data)
    assert len(files_in(cache)) == 1
    assert_is_indexed_unscanned(server, url, 60, index=True)
    server.put("a.tar", other := noisy_tar(30, 80 * KIB + 1536))
    assert read(url, way) == by_tarfile(other)


def test_order_does_not_depend_on_what_the_users_cache_holds(server, tmp_path, cache):
    TAR.build(tmp_path, [30, 20])
    urls = upload(server, tmp_path)
    with pytest.warns(UserWarning, match="stream"):
        before = loaded(urls, shuffle=True)
    sl.Dataset(urls)
    with pytest.warns(UserWarning, match="stream"):
        assert loaded(urls, shuffle=True) == before


@pytest.mark.parametrize("store", LOGGING, indirect=True)
@pytest.mark.parametrize(
    "fault", [faults.status(503), faults.before_headers("reset")], ids=["503", "reset"]
)
def test_outage_while_fetching_an_index_is_no_reason_to_stream(store, tmp_path, fault):
    sl.write_index(TAR.build(tmp_path, [3, 4]))
    (tmp_path / MANIFEST).unlink()
    urls = upload(store, tmp_path)
    store.back.inject(fault, when=lambda request: request.path.endswith("1.tar.slidx"))
    with pytest.raises(sl.ReadError, match="slidx"):
        loaded(urls, retries=0, on_error="skip", **store.options)


@pytest.mark.parametrize("store", ["http", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize(
    "refusal", [(400, "RequestTimeout"), (400, "ExpiredToken"), (401, "Unauthorized")], ids=str
)
def test_one_refusal_of_an_index_is_no_reason_to_stream(store, tmp_path, refusal):
    sl.write_index(path := TAR.shard(tmp_path, 20))
    (tmp_path / MANIFEST).unlink()
    urls = upload(store, tmp_path)
    store.back.inject(faults.s3_error(*refusal), times=1, when=lambda r: r.path.endswith("slidx"))
    assert loaded(urls, shuffle=True, **store.options) == loaded(path, shuffle=True)
    assert store.back.spoiled == 1


def test_outage_while_fetching_a_dali_index_is_no_reason_to_stream(server, tmp_path):
    path = TAR.shard(tmp_path, 5)
    write(path.with_suffix(".idx"), foreign_index(TAR, path))
    server.inject(faults.status(503), when=lambda request: request.path == "/shard-0.idx")
    with pytest.raises(sl.ReadError):
        loaded(upload(server, tmp_path), retries=0)


def test_outage_while_fetching_the_manifest_is_no_reason_to_stream(server, forty):
    urls = upload(server, forty[0])
    server.inject(faults.status(503), when=lambda request: not request.is_for_shard)
    with pytest.raises(sl.ReadError):
        loader(urls, retries=0)


def test_outage_of_an_index_that_is_fetched_late_is_not_skipped(server, forty):
    lazy = loader(upload(server, forty[0]), retries=0, on_error="skip")
    server.inject(faults.status(503), when=lambda request: request.path == "/shard-20.tar.slidx")
    with pytest.raises(sl.ReadError, match="shard-20"):
        list(lazy)


def test_pickled_dataset_refuses_shards_that_have_changed(server):
    url = server.put("a.tar", noisy_tar(12, 5000))
    saved = pickle.dumps(sl.Dataset(url))
    server.put("a.tar", noisy_tar(12, 5000, seed=1))
    with pytest.raises(sl.Error):
        pickle.loads(saved)[0]


# Many shards


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forty")
    return folder, noisy_shards(folder, 40, 4, 100)


def test_manifest_of_over_32_shards_spares_the_look_ups(server, forty):
    folder, paths = forty
    urls = upload(server, folder)
    first = loader(urls, rank=0, world_size=4)
    assert len(first) == 10
    assert len(server.log) < 10
    assert list(of_batches(first)) == list(of_batches(loader(paths, rank=0, world_size=4)))
    assert len({request.path for request in shard_requests(server.log)}) < 20
    assert_same_batches_and_states(
        lambda: ranks(paths, 1, batch_size=7, shuffle=True),
        lambda: ranks(urls, 1, batch_size=7, shuffle=True),
    )


def test_shard_missing_from_a_manifests_folder(server, forty):
    urls = upload(server, forty[0])
    del server.objects["/shard-20.tar"]
    with pytest.raises(FileNotFoundError, match="shard-20"):
        loader(urls[:32])
    lazy = loader(urls[:33], on_error="skip")
    with pytest.raises(FileNotFoundError, match="shard-20"):
        list(lazy)


@pytest.mark.parametrize("count", [4, 3], ids=["same-size", "other-count"])
def test_shard_that_differs_from_the_manifest_is_an_error_when_read(server, forty, count):
    urls = upload(server, forty[0])
    server.put("shard-20.tar", noisy_tar(count, 100, seed=1))
    lazy = loader(urls, on_error="skip")
    with pytest.raises(sl.Error, match="shard-20"):
        list(lazy)


def test_manifest_serves_for_shards_whose_index_files_are_gone(server, forty):
    urls = upload(server, forty[0])
    del server.objects["/shard-20.tar.slidx"]
    assert loaded(urls, shuffle=True) == loaded(forty[1], shuffle=True)


def test_corrupt_manifest_is_ignored(server, forty):
    urls = upload(server, forty[0])
    server.put(MANIFEST, (forty[0] / MANIFEST).read_bytes()[:-20])
    assert loaded(urls, shuffle=True) == loaded(forty[1], shuffle=True)


def test_over_4096_streamed_shards_are_looked_up_when_they_are_read(server):
    server.put("0000.tar", noisy_tar(4, 100))
    samples = sl.read_tar(f"{server.url}/{{0000..4096}}.tar", on_error="skip")
    assert next(samples)["__key__"] == "000000"
    with pytest.raises(FileNotFoundError, match=r"0001\.tar"):
        list(samples)
    assert len(server.log) < 100


def test_stream_of_an_object_that_was_cut_between_records(store, tmp_path):
    [path], [start] = (numbered_tfrecords(tmp_path / str(n), [n]) for n in (6, 3))
    sl.write_index(path)
    [url] = upload(store, path.parent)
    assert len(list(sl.read_tfrecord(url, **store.options))) == 6
    store.put(path.name, start.read_bytes())
    with pytest.raises(sl.DataError, match="3 of the 6 records"):
        list(sl.read_tfrecord(url, **store.options))
    with pytest.raises(sl.DataError, match="3 of the 6 records"):
        loaded(url, index=False, **store.options)


def test_stream_does_without_an_index_that_the_server_fails_to_give(server, tmp_path):
    numbered_tfrecords(tmp_path, [6])
    [url] = upload(server, tmp_path)
    server.inject(faults.status(500), when=lambda request: not request.is_for_shard)
    assert len(list(sl.read_tfrecord(url))) == 6
