"""Writers and transforms whose destination is a URL."""

import gzip
import io
import tempfile

import pytest
import shardline as sl
from builders import MANIFEST, TAR, noise
from loops import loaded
from written import names_in, numbered, writer_of, written

from . import faults
from .data import SMALL, SMALL_SAMPLES, read, upload
from .keys import TOKEN, assert_shows_no_secret, authorizations, require
from .server import MIB, Relay, Server, is_large, shard_bytes

SAMPLES = numbered(5, bin=noise(50_000))

writable = pytest.mark.parametrize("store", ["http", "s3", "gs", "az", "ais"], indirect=True)


def tar_of(samples):
    written(sl.TarWriter(buffer := io.BytesIO()), samples)
    return buffer.getvalue()


def is_put(request):
    return request.method == "PUT"


def puts(server):
    return list(filter(is_put, server.log))


@pytest.fixture(autouse=True)
def _leave_no_temporary_file(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield
    assert names_in(folder) == []


@writable
@pytest.mark.filterwarnings("error::UserWarning")
def test_shards_and_their_indexes_are_uploaded(store, format):
    pattern = f"{store.base}/a-%02d.{format.name}"
    writer = writer_of(format)(pattern, max_samples=3, index=True, **store.options)
    assert list(written(writer, SAMPLES).shards) == [pattern % 0, pattern % 1]
    assert loaded(writer.shards, **store.options) == list(range(5))
    if store.back:
        names = {path.rpartition("/")[2] for path in store.back.objects}
        assert names >= {MANIFEST, f"a-00.{format.name}.slidx", f"a-01.{format.name}.slidx"}


def test_http_server_gets_one_put_when_the_shard_is_whole(server):
    require(server, f"Bearer {TOKEN}")
    with sl.TarWriter(f"{server.url}/a.tar.gz", storage_options={"token": TOKEN}) as writer:
        for sample in (samples := numbered(20, bin=bytes(MIB))):
            writer.write(sample)
        assert puts(server) == []
    (request,) = puts(server)
    assert gzip.decompress(request.body) == tar_of(samples)


def test_escapes_in_a_url_are_no_shard_numbers(server):
    url = f"{server.url}/my%20data/%d.tar?sig=a%3db%2d"
    written(sl.TarWriter(url, max_samples=3), SAMPLES)
    assert [(request.path, request.query) for request in puts(server)] == [
        (f"/my data/{number}.tar", {"sig": "a=b-"}) for number in range(2)
    ]


def test_large_shard_goes_to_s3_in_parts(seaweed):
    samples = [sample | {"bin": noise(MIB, sample["cls"])} for sample in numbered(40)]
    written(sl.TarWriter("s3://bucket/parts/a.tar", storage_options=seaweed.options), samples)
    reply = seaweed.client.get_object(Bucket="bucket", Key="parts/a.tar")
    assert reply["Body"].read() == tar_of(samples)
    assert int(reply["ETag"].strip('"').partition("-")[2]) > 1
    with pytest.raises(FileExistsError):
        written(sl.TarWriter("s3://bucket/parts/a.tar", storage_options=seaweed.options), samples)
    assert not seaweed.client.list_multipart_uploads(Bucket="bucket").get("Uploads")


def test_presigned_put(seaweed):
    place = {"Bucket": "bucket", "Key": "presigned/put.tar"}
    url = seaweed.client.generate_presigned_url("put_object", place)
    writer = written(sl.TarWriter(url), SAMPLES)
    assert seaweed.client.get_object(**place)["Body"].read() == tar_of(SAMPLES)
    assert list(writer.shards) == [url.partition("?")[0]]
    with pytest.raises(FileExistsError):
        written(sl.TarWriter(url), SAMPLES[:1])
    assert seaweed.client.get_object(**place)["Body"].read() == tar_of(SAMPLES)


@writable
def test_object_is_replaced_only_if_asked_and_by_a_whole_shard(store):
    def samples():
        yield from SAMPLES
        raise KeyError

    url = store.put("a.tar", SMALL)
    with pytest.raises(KeyError):
        written(sl.TarWriter(url, overwrite=True, **store.options), samples())
    with pytest.raises(FileExistsError, match=r"a\.tar"):
        written(sl.TarWriter(url, **store.options), SAMPLES)
    assert read(url, **store.options) == SMALL_SAMPLES
    written(sl.TarWriter(store.url("b.tar"), **store.options), SAMPLES)
    written(sl.TarWriter(url, overwrite=True, **store.options), SAMPLES[:2])
    assert loaded([url, store.url("b.tar")], index=True, **store.options) == [0, 1, *range(5)]


@pytest.mark.parametrize("store", ["http", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize(
    "fault",
    [faults.status(503), faults.before_headers("reset"), faults.before_headers("stall")],
    ids=["503", "reset", "silence"],
)
def test_passing_failure_sends_the_whole_shard_again(store, fault):
    store.back.inject(fault, times=1, when=is_put)
    written(sl.TarWriter(store.url("a.tar"), timeout=0.5, **store.options), numbered(5))
    bodies = [request.body for request in puts(store.back) if request.path.endswith(".tar")]
    assert len(bodies) >= 2
    assert set(bodies) == {tar_of(numbered(5))}


@pytest.mark.parametrize("store", ["http", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize(("code", "attempts"), [(503, 2), (403, 1), (405, 1)])
def test_lasting_failure_is_a_write_error(store, code, attempts):
    store.back.admits, store.back.refusal = lambda request: not is_put(request), code
    url = store.url("a.tar") + "?sig=hunter2" * store.base.startswith("http")
    writer = sl.TarWriter(url, retries=1, **store.options)
    with pytest.raises(sl.WriteError, match=r"a\.tar") as caught:
        written(writer, SAMPLES)
    assert (len(puts(store.back)), list(writer.shards)) == (attempts, [])
    assert_shows_no_secret(caught.value, writer)


@pytest.mark.parametrize("store", ["http", "s3-stand-in", "gs", "az"], indirect=True)
def test_credentials_that_can_only_write_create_and_do_not_replace(store):
    url = store.put("a.tar", SMALL)
    store.back.admits = is_put
    with pytest.raises(FileExistsError, match="overwrite=True"):
        written(sl.TarWriter(url, **store.options), SAMPLES)
    new = written(sl.TarWriter(f"{store.base}/b-%d.tar", max_samples=3, **store.options), SAMPLES)
    store.back.admits = lambda _: True
    assert read(url, **store.options) == SMALL_SAMPLES
    assert loaded(new.shards, **store.options) == list(range(5))


@writable
def test_shorter_run_leaves_no_object_of_a_longer_one(store):
    for samples in (SAMPLES, SAMPLES[:2]):
        writer = sl.TarWriter(
            f"{store.base}/%d.tar", max_samples=1, overwrite=True, **store.options
        )
        written(writer, samples)
    assert loaded(writer.shards, **store.options) == [0, 1]
    for number in (2, 3, 4):
        with pytest.raises(FileNotFoundError):
            read(store.url(f"{number}.tar"), **store.options)


@pytest.mark.parametrize("store", ["http", "s3-stand-in"], indirect=True)
@pytest.mark.parametrize("code", [301, 302, 303])
def test_upload_that_is_redirected_to_a_page_is_no_success(store, start, code):
    login = start(Server()).put("login", b"Sign in")
    store.back.inject(faults.status(code, {"Location": login}), when=is_put)
    with pytest.raises(sl.WriteError, match=r"a\.tar"):
        written(sl.TarWriter(store.url("a.tar"), retries=0, **store.options), SAMPLES)


def test_upload_whose_part_is_refused_is_given_up(start, seaweed):
    proxy = start(Relay(seaweed.url))
    proxy.admits = lambda request: request.query.get("partNumber") != "2"
    seaweed.put("refused/a.tar", SMALL)
    options = seaweed.options | {"endpoint": proxy.url}
    with pytest.raises(sl.WriteError):
        written(
            sl.TarWriter("s3://bucket/refused/a.tar", overwrite=True, storage_options=options),
            numbered(40, bin=bytes(MIB)),
        )
    assert seaweed.client.get_object(Bucket="bucket", Key="refused/a.tar")["Body"].read() == SMALL
    assert not seaweed.client.list_multipart_uploads(Bucket="bucket").get("Uploads")


def test_redirect_elsewhere_carries_the_shard_and_no_token(start, server):
    front = start(Server())
    front.inject(faults.redirect(server.url, 307), when=is_put)
    written(sl.TarWriter(f"{front.url}/a.tar", storage_options={"token": TOKEN}), SAMPLES)
    assert server.objects["/a.tar"].data == tar_of(SAMPLES)
    assert (authorizations(front), authorizations(server)) == ({f"Bearer {TOKEN}"}, {None})


def test_hub_cannot_be_written(store_of):
    hub = store_of("hf")
    with pytest.raises(ValueError, match="hf"):
        sl.TarWriter(hub.url("a.tar"), **hub.options)
    assert hub.front.log == []


@writable
def test_transform_between_urls_does_only_what_is_unfinished(store, tmp_path):
    paths = TAR.build(tmp_path, [3, 4, 2])
    urls, folder = upload(store, tmp_path), f"{store.base}/out/"
    outputs = [folder + path.name for path in paths]
    assert sl.transform(urls[1], folder, **store.options)["written"] == [outputs[1]]
    result = sl.transform(urls, folder, **store.options)
    assert result == {"samples": 5, "skipped": 0, "written": outputs[::2], "kept": [outputs[1]]}
    assert loaded(outputs, index=True, **store.options) == list(range(9))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sl.transform(urls, folder, {"n": sl.Int("cls")}, **store.options)
    store.put(paths[1].name, SMALL)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sl.transform(urls, folder, **store.options)
    with pytest.raises(ValueError, match="source"):
        sl.transform(urls, f"{store.base}/", overwrite=True, **store.options)


@pytest.mark.parametrize("store", ["s3", "gs", "az"], indirect=True)
def test_overwriting_some_of_a_prefix_leaves_none_with_the_old_options(store, tmp_path):
    paths, folder = TAR.build(tmp_path, [3, 4, 2]), f"{store.base}/out/"
    sl.transform(paths, folder, **store.options)
    sl.transform(paths[:2], folder, {"cls": sl.Int("cls")}, overwrite=True, **store.options)
    assert loaded(f"{folder}*.tar", index=False, **store.options) == list(range(7))


def test_rerun_downloads_no_finished_source(server, tmp_path):
    urls = [
        server.put(f"{n}.tar", tar_of(numbered(3, bin=bytes(MIB)))) + "?sig=x" for n in range(3)
    ]
    sl.transform(urls[1:], tmp_path)
    server.take_log()
    assert sl.transform(urls, tmp_path)["written"] == [str(tmp_path / "0.tar")]
    assert shard_bytes(server.log) < 4 * MIB


def test_outage_while_looking_for_an_output_replaces_nothing(server, tmp_path):
    path = TAR.shard(tmp_path, 3)
    server.put(path.name, SMALL)
    server.inject(faults.status(503), when=lambda request: not is_put(request))
    with pytest.raises(OSError, match="503"):
        sl.transform(path, f"{server.url}/", retries=0)
    assert puts(server) == []


def test_outage_of_a_source_leaves_no_short_shard(server, tmp_path):
    url = server.put("a.tar", tar_of(SAMPLES))
    server.inject(faults.in_body("close"), times=1, when=is_large)
    server.inject(faults.status(503), when=lambda request: server.spoiled > 0)
    with pytest.raises(sl.ReadError):
        sl.transform(url, tmp_path, on_error="skip", retries=0)
    assert names_in(tmp_path) == []


def test_flat_options_do_not_go_from_a_source_to_a_destination_of_another_scheme(
    store_of, server, monkeypatch
):
    hub = store_of("hf")
    monkeypatch.setenv("HF_ENDPOINT", hub.front.url)
    with pytest.raises(ValueError, match="several schemes"):
        sl.transform(hub.put("a.tar", SMALL), f"{server.url}/", storage_options={"token": TOKEN})
    assert hub.front.log == server.log == []


def test_upload_with_unusable_credentials_is_not_taken_for_a_bad_sample(server, tmp_path):
    options = {
        "max_samples": 2,
        "storage_options": {"credentials": lambda: {"headers": {"a b": "x"}}},
    }
    destination = f"{server.url}/%d.tar"
    with pytest.raises(ValueError, match="storage_options for http"):
        sl.transform(TAR.shard(tmp_path, 5), destination, on_error="skip", **options)
    with pytest.raises(ValueError, match="storage_options for http"):
        sl.TarWriter(destination, overwrite=True, **options)
