"""One suite of sources, for every store."""

import gzip
import itertools
import json
import shutil
import tarfile
import warnings

import pytest
import shardline as sl
from builders import (
    COMPRESSORS,
    MANIFEST,
    TAR,
    TAR_END,
    TFRECORD,
    contents,
    flip_byte,
    numbered_record,
    tar_bytes,
    tar_member,
    write,
)
from loops import NUMBER, flat, loaded, numbers
from ways import read_labels, read_tar

from .data import SMALL, SMALL_SAMPLES, WAYS, by_tarfile, noisy_shards, noisy_tar, read, upload
from .server import MIB, Server
from .stand_ins import PAGE
from .stores import LISTING, STORES

listing = pytest.mark.parametrize("store", LISTING, indirect=True)
SHARD_WAYS = ["reader-auto", "dataset-index", "loader-index", "loader-stream"]


def put_named(store, *names):
    """One-sample shards, each holding its own name."""
    return [store.put(name, tar_bytes([("a.txt", name.encode())])) for name in names]


def names_read(sources, **options):
    return [bytes(sample["txt"]).decode() for sample in sl.read_tar(sources, **options)]


@pytest.mark.parametrize("indexed", [True, False], ids=["with-index", "without"])
def test_every_way_gives_what_tarfile_does(store, tmp_path, indexed):
    paths = noisy_shards(tmp_path, 3, 7, 3000, indexed=indexed)
    urls, expected = upload(store, tmp_path), by_tarfile(*(path.read_bytes() for path in paths))
    for way in WAYS:
        assert read(urls, way, **store.options) == expected, way


def test_shard_that_takes_several_requests(store):
    data = noisy_tar(9, MIB + 13)
    url = store.put("a.tar", data)
    for way in ("reader", "indexed"):
        assert read(url, way, **store.options) == by_tarfile(data), way


def test_tfrecord(store, tmp_path):
    sl.write_index(paths := TFRECORD.build(tmp_path, [5, 0, 9]))
    urls, expected = upload(store, tmp_path), list(sl.read_tfrecord(paths, copy=True))
    assert list(sl.read_tfrecord(urls, copy=True, **store.options)) == expected
    assert list(sl.Dataset(urls, **store.options)) == expected
    for index in ("auto", False):
        assert loaded(urls, index=index, **store.options) == list(range(14))


def test_compression_is_told_by_content(store):
    urls = [store.put(f"{name}.tar", compress(SMALL)) for name, compress in COMPRESSORS.items()]
    for way in ("reader", "streamed"):
        assert read(urls, way, **store.options) == SMALL_SAMPLES * len(urls)
    with pytest.raises((ValueError, sl.Error), match="compressed"):
        sl.Dataset(urls, **store.options)


def test_shard_stored_with_a_content_encoding_is_fetched_as_it_lies(seaweed):
    seaweed.client.put_object(
        Bucket="bucket", Key="encoded.tar", Body=gzip.compress(SMALL), ContentEncoding="gzip"
    )
    assert read("s3://bucket/encoded.tar", storage_options=seaweed.options) == SMALL_SAMPLES


def test_braces_and_double_colons_expand(store, tmp_path):
    urls = put_named(store, "s-08.tar", "s-09.tar", "s-10.tar", "a/v.tar", "b/v.tar")
    local = write(tmp_path / "local.tar", tar_bytes([("a.txt", b"local")]))
    source = f"{store.base}/s-{{08..10}}.tar::{store.base}/{{a,b}}/v.tar::{local}"
    samples = list(sl.read_tar(source, **store.options))
    assert [sample["__url__"] for sample in samples] == [*urls, str(local)]
    names = [url.removeprefix(f"{store.base}/") for url in urls]
    assert [bytes(sample["txt"]).decode() for sample in samples] == [*names, "local"]


def test_query_is_literal(server):
    url = server.put("a.tar", SMALL)
    assert read(f"{url}?parts={{1..3}}&glob=*&scope=a::b%2Fc") == SMALL_SAMPLES
    queries = [request.query for request in server.log]
    assert queries == [{"parts": "{1..3}", "glob": "*", "scope": "a::b/c"}] * len(queries)


def test_http_has_no_globs(server):
    put_named(server, "a.tar")
    with pytest.raises((FileNotFoundError, ValueError)):
        names_read(f"{server.url}/*.tar")


@listing
def test_glob_matches_are_sorted_bytewise_over_pages(store):
    put_named(store, "a9.tar", "a10.tar", "B.tar", "é.tar", "z.tar", "other.bin", "deep/a.tar")
    found = names_read(f"{store.base}/*.tar", **store.options)
    assert found == ["B.tar", "a10.tar", "a9.tar", "z.tar", "é.tar"]


@listing
def test_globs_match_what_they_do_on_disk(store, tmp_path):
    names = [
        "x/a.tar",
        "x/b.tar",
        "x/long.tar",
        "x/.hid.tar",
        "x/deep/a.tar",
        "xy/a.tar",
        "y/c.tar",
    ]
    put_named(store, *names)
    for name in names:
        write(tmp_path / name, tar_bytes([("a.txt", name.encode())]))
    for glob in ["x/?.tar", "x/*.tar", "*/[ac].tar", "{y,x}/?.tar", "x*/a.tar", "x/lo*", "*/*/a*"]:
        found = names_read(f"{store.base}/{glob}", **store.options)
        assert found == names_read(f"{tmp_path}/{glob}"), glob


@listing
def test_glob_finds_index_files_and_takes_none_for_a_shard(store, tmp_path):
    sl.write_index(TAR.build(tmp_path, [3, 4]))
    upload(store, tmp_path)
    loader = sl.Loader(f"{store.base}/*", NUMBER, batch_size=2, **store.options)
    assert (len(loader), flat(numbers(loader))) == (4, list(range(7)))


@listing
@pytest.mark.parametrize("glob", ["train-*.tar", "absent/*.tar"])
def test_glob_without_a_match_is_an_error(store, glob):
    put_named(store, "a.tar")
    with pytest.raises(FileNotFoundError, match=glob.partition("*")[0]):
        sl.read_tar(f"{store.base}/{glob}", **store.options)


ODD_NAMES = ["a b.tar", "a+b.tar", "a%20b.tar", "é日本.tar", "k=v&w.tar", "a~'(1),@;.tar"]


def test_odd_names(store):
    assert names_read(put_named(store, *ODD_NAMES), **store.options) == ODD_NAMES


@listing
def test_listed_names_are_literal(store):
    names = sorted([*ODD_NAMES, "s{0,1}.tar", "s[01].tar", "a::b.tar", "q?.tar", "h#1.tar"])
    put_named(store, *names)
    assert names_read(f"{store.base}/*.tar", **store.options) == names


def test_missing_shards_are_all_named_at_construction(store):
    put_named(store, "s-1.tar")
    for open_ in WAYS.values():
        with pytest.raises(FileNotFoundError, match=r"(?s)s-0\.tar.*s-2\.tar") as caught:
            open_(f"{store.base}/s-{{0..2}}.tar", **store.options)
        assert isinstance(caught.value, sl.ReadError)
        assert "s-1.tar" not in str(caught.value)


def test_links_give_their_targets_bytes(store, tmp_path):
    data = (
        tar_member("a.txt", type=tarfile.SYMTYPE, linkname="b.txt")
        + tar_member("b.txt", b"shared")
        + tar_member("c.txt", bytes(100_000))
        + tar_member("d.txt", type=tarfile.LNKTYPE, linkname="b.txt")
        + TAR_END
    )
    url, expected = store.put("a.tar", data), contents(sl.read_tar(write(tmp_path / "a.tar", data)))
    assert [sample["txt"] for sample in expected].count(b"shared") == 3
    for way in SHARD_WAYS:
        assert result(read_tar, way, url, **store.options)[:3] == (expected, None, 0), way


_TAR = tar_bytes((f"{n}.cls", b"%d" % n) for n in range(40))
SHARDS = {
    "no-bytes": (read_tar, b""),
    "no-members": (read_tar, TAR_END),
    "cut-tar": (read_tar, _TAR[:20_700]),
    "bad-header": (read_tar, flip_byte(_TAR, 7 * 1024 + 1)),
    "cut-gzip": (read_tar, gzip.compress(_TAR)[:-30]),
    "web-page": (read_tar, b"<!DOCTYPE html><html>Sign in</html>"),
    "no-records": (read_labels, b""),
    "cut-record": (read_labels, b"".join(map(numbered_record, range(9)))[:-5]),
    "bad-record": (read_labels, flip_byte(b"".join(map(numbered_record, range(9))), 100)),
}


def result(read_with, way, source, **options):
    """All that a way of reading shows of a shard, but for its name."""
    try:
        found = read_with(
            way, None, source, **options | ({"index": True} if "index" in way else {})
        )
    except ValueError:
        return "refused"
    if found.error:
        assert found.error.url in (str(source), None)
    place = found.error and (found.error.offset, found.error.key)
    return found.samples, place, len(found.warnings), found.skipped


@pytest.mark.parametrize(
    ("store", "name", "on_error"),
    [
        *itertools.product(["http"], SHARDS, ["raise", "skip"]),
        *itertools.product(STORES[1:], ["no-bytes", "no-records", "cut-tar"], ["raise"]),
    ],
    indirect=["store"],
)
def test_empty_or_corrupt_shard_does_as_on_disk(store, tmp_path, name, on_error):
    read_with, data = SHARDS[name]
    path, url = write(tmp_path / name, data), store.put(name, data)
    for way in SHARD_WAYS:
        remote = result(read_with, way, url, on_error=on_error, **store.options)
        assert remote == result(read_with, way, path, on_error=on_error), way


def test_loader_without_index_files_streams_and_says_so_once(store, tmp_path):
    TAR.build(tmp_path, [3, 4, 5])
    urls = upload(store, tmp_path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loader = sl.Loader(urls, NUMBER, batch_size=4, **store.options)
        assert flat(numbers(loader)) == flat(numbers(loader)) == list(range(12))
        assert loaded(urls, index=False, **store.options) == list(range(12))
    (notice,) = [str(one.message) for one in caught if one.category is UserWarning]
    assert "stream" in notice
    with pytest.raises(TypeError):
        len(loader)


@pytest.mark.parametrize("store", ["s3", "gs", "az"], indirect=True)
def test_write_index_writes_beside_shards_in_the_clouds(store, tmp_path, cache):
    TAR.build(tmp_path, [3, 4])
    urls = upload(store, tmp_path)
    for url in urls:
        sl.write_index(url, **store.options)
    shutil.rmtree(cache, ignore_errors=True)
    loader = sl.Loader(urls, NUMBER, batch_size=2, **store.options)
    assert (len(loader), flat(numbers(loader))) == (4, list(range(7)))
    if store.back:
        files = {path.rsplit("/")[-1]: blob.data for path, blob in store.back.objects.items()}
        assert {"shard-0.tar.slidx", "shard-1.tar.slidx"} < set(files)
        assert list(json.loads(files[MANIFEST])["shards"]) == ["shard-0.tar", "shard-1.tar"]


@pytest.mark.parametrize("store", ["hf"], indirect=True)
def test_write_index_asks_for_a_folder_where_it_cannot_write(store):
    with pytest.raises(ValueError, match="folder="):
        sl.write_index(store.put("a.tar", SMALL), **store.options)


@pytest.mark.parametrize("store", ["http", "hf", "ais"], indirect=True)
def test_index_files_of_remote_shards_may_be_local(store, tmp_path):
    url, folder = store.put("a.tar", SMALL), tmp_path / "indexes"
    sl.write_index(url, folder=folder, **store.options)
    assert (folder / "a.tar.slidx").exists()
    assert len(sl.Loader(url, NUMBER, batch_size=4, index=folder, **store.options)) == 3


@pytest.mark.parametrize(
    ("store", "variable"),
    [
        ("s3-stand-in", "AWS_ENDPOINT_URL"),
        ("gs", "STORAGE_EMULATOR_HOST"),
        ("hf", "HF_ENDPOINT"),
        ("ais", "AIS_ENDPOINT"),
    ],
    indirect=["store"],
)
def test_endpoint_comes_from_the_options_and_then_the_environment(
    store, server, monkeypatch, variable
):
    url = store.put("a.tar", SMALL)
    monkeypatch.setenv(variable, store.front.url)
    assert read(url, retries=0) == SMALL_SAMPLES
    monkeypatch.setenv(variable, server.url)
    assert read(url, **store.options) == SMALL_SAMPLES
    assert server.log == []


def test_tls_trusts_a_bundle_only_when_it_is_given(nginx):
    write(nginx.root / "tls.tar", SMALL)
    url = f"{nginx.tls_url}/tls.tar"
    for way in WAYS:
        assert read(url, way, storage_options={"ca_bundle": nginx.ca_bundle}) == SMALL_SAMPLES
    with pytest.raises(sl.ReadError, match="ca_bundle"):
        read(url, retries=0)


def test_proxy_variables(server, start, monkeypatch):
    proxy = start(Server())
    url = server.put("a.tar", SMALL)
    put_named(proxy, "a.tar")
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert read(url) == SMALL_SAMPLES
    monkeypatch.delenv("NO_PROXY")
    assert names_read(url) == ["a.tar"]
    assert {request.target for request in proxy.log} == {url}

    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    with pytest.raises(sl.ReadError):
        read(url.replace("http:", "https:"), retries=0)
    assert (proxy.log[-1].method, proxy.log[-1].target) == ("CONNECT", f"127.0.0.1:{server.port}")


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0},
        {"timeout": -1},
        {"timeout": float("nan")},
        {"timeout": "30"},
        {"retries": -1},
        {"retries": 1.5},
        {"cache_dir": 3},
        {"cache_dir": "cache", "cache_size": -1},
        {"storage_options": "token"},
        {"storage_options": {"tokn": "x"}},
        {"storage_options": {"credentials": 3}},
        {"storage_options": {"headers": {"Bad Name": "x"}}},
    ],
    ids=str,
)
def test_wrong_option_is_refused_at_construction(server, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    url = server.put("a.tar", SMALL)
    for open_ in WAYS.values():
        with pytest.raises((TypeError, ValueError)):
            open_(url, **options)


@pytest.mark.parametrize("url", ["s3://", "s3:///a.tar", "hf://datasets/owner", "gs://bucket"])
def test_url_that_names_no_object_is_refused(server, url):
    with pytest.raises((ValueError, FileNotFoundError)):
        sl.read_tar(url, storage_options={"endpoint": server.url})


def test_listing_that_repeats_a_page_is_not_taken_for_whole(store_of):
    store = store_of("s3-stand-in")
    for n in range(PAGE + 1):
        store.put(f"{n}.tar", SMALL)
    listing = store.front.listing
    store.front.listing = lambda query, root: listing(query | {"continuation-token": None}, root)
    with pytest.raises(sl.ReadError, match="repeats a page"):
        sl.read_tar(f"{store.base}/*.tar", **store.options)


def test_keys_of_lines_do_not_depend_on_where_the_file_lies(store):
    lines = sl.Lines(store.put("a b.txt", b"text\n"), **store.options)
    assert lines.column(sl.Key()) == ["a b.txt:1"]
