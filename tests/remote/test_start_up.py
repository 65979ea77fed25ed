"""The requests before the first read, on stores whose listings give sizes."""

import gzip
import pickle

import pytest
import shardline as sl
from builders import MANIFEST
from loops import take
from shardline._loader._peers import identity

from . import faults
from .data import SMALL, by_tarfile, loader, noisy_shards, noisy_tar, of_batches, read, upload
from .server import Blob, shard_requests

pytestmark = pytest.mark.filterwarnings("ignore:.*so the shards are streamed")

KINDS = ["s3-stand-in", "gs", "az", "hf", "hf-url", "hf-bucket", "ais"]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    return noisy_shards(folder, 100, 2, 100)


@pytest.fixture(params=KINDS)
def store(request, store_of):
    store = store_of(request.param)
    store.front.page = store.front.MAX_PAGE
    return store


one_store = pytest.mark.parametrize("store", ["s3-stand-in"], indirect=True)


def put(store, paths, *suffixes):
    for path in paths:
        for suffix in ("", *suffixes):
            store.put(path.name + suffix, path.with_name(path.name + suffix).read_bytes())


def patterns(store, count):
    yield f"{store.base}/shard-{{00..{count - 1:02}}}.tar"
    if not store.base.startswith("http"):
        yield f"{store.base}/shard-*.tar"


def is_listing(request):
    return "/tree" in request.path or "prefix" in request.query


def test_stream_of_1024_shards_starts_with_under_10_requests(store):
    for number in range(1024):
        store.put(f"shard-{number:04}.tar", SMALL[:1024] + bytes(1024))
    for pattern in patterns(store, 1024):
        for open_ in (loader, sl.read_tar, lambda *a, **k: loader(*a, **k, index=False)):
            open_(pattern, **store.options)
            assert len(store.take_log()) < 10


@pytest.mark.parametrize("store", ["hf", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize("count", [8, 64, 1024])
def test_so_does_one_that_is_compared_with_other_ranks(store, count):
    urls = [store.put(f"{number:04}.tar", SMALL[:1024] + bytes(1024)) for number in range(count)]
    own = identity(loader(f"{store.base}/*.tar", **store.options)._core)
    assert len(store.take_log()) < 10
    urls[1], urls[2] = urls[2], urls[1]
    assert identity(loader(urls, **store.options)._core) != own


@pytest.mark.parametrize("store", ["hf", "s3-stand-in"], indirect=True)
def test_so_does_a_large_one_whose_state_is_taken(store):
    for number in range(1024):
        store.put(f"{number:04}.tar", SMALL[:1024] + bytes(1024))
    state = loader(f"{store.base}/*.tar", **store.options).state_dict()
    assert len(store.take_log()) < 10
    swapped = [store.url(f"{number:04}.tar") for number in (0, 2, 1, *range(3, 1024))]
    with pytest.raises(ValueError, match="another order"):
        loader(swapped, **store.options).load_state_dict(state)


@pytest.mark.parametrize("store", ["hf"], indirect=True)
@pytest.mark.parametrize("pattern", ["a.tfrecord-*", "a.tfrecord-{0000..4999}"])
def test_so_do_names_without_a_suffix_and_thousands_of_names(store, pattern):
    for number in range(1024):
        store.put(f"a.tfrecord-{number:04}", SMALL[:1024] + bytes(1024))
    loader(f"{store.base}/{pattern}", **store.options)
    assert len(store.front.log) < 10


@pytest.mark.parametrize("count", [5, 32, 100])
def test_manifest_starts_with_under_10_requests(store, many, tmp_path, count):
    sl.write_index(many[:count], folder=tmp_path)
    put(store, many[:count], ".slidx")
    store.put(MANIFEST, (tmp_path / MANIFEST).read_bytes())
    for pattern in patterns(store, count):
        assert len(sl.Dataset(pattern, **store.options)) == 2 * count
        assert len(store.take_log()) < 10


def test_index_files_alone_take_one_request_each(store, many):
    put(store, many[:12], ".slidx")
    expected = list(of_batches(loader(many[:12], shuffle=True)))
    for pattern in patterns(store, 12):
        store.take_log()
        with loader(pattern, shuffle=True, **store.options) as remote:
            assert len(store.front.log) <= 12 + 4
            assert len(shard_requests(store.back.log)) <= 1
            assert list(of_batches(remote)) == expected
            assert sum(request.path.endswith(".slidx") for request in store.front.log) == 12


@one_store
def test_local_index_files_take_no_request_each(store, many):
    put(store, many[:12])
    local = loader(next(patterns(store, 12)), index=many[0].parent, **store.options)
    assert len(store.take_log()) < 10
    assert list(of_batches(local)) == read(many[:12])


@one_store
def test_shards_in_many_folders_take_one_listing(store):
    urls = [store.put(f"{number}/a.tar", SMALL) for number in range(40)]
    loader(urls, index=False, **store.options)
    assert len(store.take_log()) == 2


@one_store
def test_unpickled_dataset_starts_as_cheaply(store, many):
    put(store, many[:12], ".slidx")
    saved = pickle.dumps(sl.Dataset(f"{store.base}/*.tar", **store.options))
    store.take_log()
    assert len(pickle.loads(saved)) == 24
    assert len(store.take_log()) <= 12 + 4


@one_store
def test_listing_of_other_objects_is_given_up_early(store, many):
    store.front.page = 3
    store.front.objects |= {f"/bucket/data/shard-00-{n}.txt": Blob(b"") for n in range(300)}
    put(store, many[:8], ".slidx")
    assert read(next(patterns(store, 8)), "dataset", **store.options) == read(many[:8])
    assert sum(is_listing(own) and "unfinished" not in own.target for own in store.take_log()) == 2


def test_missing_shards_are_named_without_asking_for_each(store, many):
    put(store, many[:10])
    with pytest.raises(FileNotFoundError, match=r"(?s)shard-10\.tar.*shard-11\.tar"):
        sl.read_tar(next(patterns(store, 100)), **store.options)
    assert len(store.take_log()) < 10


@one_store
def test_listing_that_lacks_shards_which_are_there_loses_none(store, many):
    put(store, many[:8])
    listing = store.front.listing
    store.front.listing = lambda query, root: listing(query | {"prefix": "data/shard-03"}, root)
    assert read(next(patterns(store, 8)), **store.options) == read(many[:8])


def test_shards_that_can_be_listed_and_not_read_are_refused_at_once(store, many):
    put(store, many[:8])
    store.front.admits = is_listing
    with pytest.raises(PermissionError):
        loader(next(patterns(store, 8)), index=False, **store.options)


@one_store
@pytest.mark.parametrize("suffixes", [(), (".slidx",)], ids=["streamed", "indexed"])
@pytest.mark.parametrize("code", [403, 503])
def test_state_and_order_do_not_depend_on_the_listing(store, many, suffixes, code):
    put(store, many[:8], *suffixes)
    pattern, runs = next(patterns(store, 8)), []
    for _ in range(2):
        one = loader(pattern, shuffle=True, **store.options)
        runs.append((list(of_batches(take(one, 2))), one.state_dict()))
        store.front.inject(faults.status(code), when=is_listing)
    assert runs[0] == runs[1]
    assert store.front.spoiled


def test_state_does_not_take_the_stored_size_of_what_gcs_inflates(store_of):
    store, states = store_of("gs"), []
    store.front.is_transcoding, store.front.page = True, 1000
    urls = [store.put(f"{n}.tar", gzip.compress(noisy_tar(n + 1, 100))) for n in range(6)]
    for _ in range(2):
        states.append((one := loader(urls, **store.options)).state_dict())
        assert len(list(of_batches(one))) == 21
        store.front.admits = lambda request: not is_listing(request)
    assert states[0] == states[1]


@one_store
@pytest.mark.parametrize("has_manifest", [False, True])
def test_stale_index_is_made_again_or_refused(store, tmp_path, has_manifest):
    paths = noisy_shards(tmp_path, 8, 2, 100)
    if not has_manifest:
        (tmp_path / MANIFEST).unlink()
    urls, parts = upload(store, tmp_path), [path.read_bytes() for path in paths]
    store.put(paths[7].name, longer := noisy_tar(30, 100))
    assert read(urls, "indexed", **store.options) == by_tarfile(*parts[:7], longer)
    store.put(paths[6].name, same_size := noisy_tar(3, 100))
    assert len(same_size) == len(parts[6])
    with pytest.raises(sl.DataError, match=r"shard-06\.tar.*write_index"):
        read(urls, "indexed", on_error="skip", **store.options)
