"""Servers that fail, change their objects, or speak less HTTP than a store does."""

import contextlib
import gzip
import pickle
import socket
import time
import warnings
from dataclasses import replace
from email.utils import formatdate

import pytest
import shardline as sl
from builders import flip_byte, write

from . import faults
from .data import (
    SMALL,
    SMALL_SAMPLES,
    WAYS,
    by_tarfile,
    loader,
    noisy_shards,
    noisy_tar,
    of_batches,
    read,
    upload,
)
from .server import KIB, MIB, Reply, Server, is_large, shard_bytes, shard_requests
from .stores import LOGGING

PASSING = {
    "reset": faults.before_headers("reset"),
    "closed": faults.before_headers("close"),
    "silence": faults.before_headers("stall"),
    "reset-in-body": faults.in_body("reset"),
    "cut-body": faults.in_body("close"),
    "stalled-body": faults.in_body("stall"),
    **{str(code): faults.status(code) for code in (408, 429, 500, 502, 503, 504)},
}
MEDIUM = noisy_tar(12, 60 * KIB)
MEDIUM_SAMPLES = by_tarfile(MEDIUM)

logging = pytest.mark.parametrize("store", LOGGING, indirect=True)
every_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture
def url(server, tmp_path):
    """MEDIUM, with its index."""
    sl.write_index(write(tmp_path / "a.tar", MEDIUM))
    return upload(server, tmp_path)[0]


def read_until_error(samples, error=sl.ReadError):
    got = []
    with pytest.raises(error) as caught:
        got.extend(samples())
    return got, caught.value


# Retries


@pytest.mark.parametrize(
    ("fault", "way"),
    [(fault, "reader") for fault in PASSING]
    + [(fault, "indexed") for fault in ("reset", "cut-body", "stalled-body", "503")],
)
def test_passing_failure_is_tried_again(server, url, fault, way):
    server.inject(PASSING[fault], times=1, when=is_large)
    timeout = 0.25 if fault in ("silence", "stalled-body") else 30
    assert read(url, way, timeout=timeout) == MEDIUM_SAMPLES
    assert server.spoiled == 1


@logging
def test_one_request_in_five_failing_changes_no_batch(store, tmp_path):
    paths = noisy_shards(tmp_path, 4, 6, 40 * KIB)
    urls = upload(store, tmp_path)
    for server in {store.front, store.back}:
        fault, when = faults.one_in_five(seed=4)
        server.inject(fault, when=when)
    sources = urls if store.base.startswith("http") else f"{store.base}/*.tar"
    for options in ({"shuffle": True, "rank": 0, "world_size": 2}, {"index": False}):
        remote = loader(sources, **options, **store.options)
        assert list(of_batches(remote)) == list(of_batches(loader(paths, **options)))
    assert store.back.spoiled > 0


@pytest.mark.parametrize("store", ["s3-stand-in", "gs", "az", "hf", "ais"], indirect=True)
@pytest.mark.parametrize("fault", ["503", "cut-body"])
def test_listing_that_fails_on_a_later_page_loses_no_shard(store, fault):
    for number in range(5):
        store.put(f"{number}.tar", SMALL)

    def is_later_page(request):
        return bool({"continuation-token", "marker", "cursor"} & set(request.query))

    store.front.inject(PASSING[fault], times=1, when=is_later_page)
    assert read(f"{store.base}/*.tar", **store.options) == SMALL_SAMPLES * 5
    store.front.inject(PASSING[fault], when=is_later_page)
    with pytest.raises(sl.ReadError):
        sl.read_tar(f"{store.base}/*.tar", retries=0, **store.options)


@pytest.mark.parametrize("way", ["reader", "indexed"])
def test_retry_starts_at_the_byte_reached_and_progress_is_no_failure(server, url, way):
    server.inject(faults.in_body("close", after=150_001), when=is_large)
    assert read(url, way, retries=1) == MEDIUM_SAMPLES
    cut = [request for request in server.log if request.size == 150_001]
    starts = {request.start for request in shard_requests(server.log)}
    assert len(cut) >= 3
    assert {request.start + 150_001 for request in cut} <= starts
    assert shard_bytes(server.log) < 1.1 * len(MEDIUM)


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_counts_the_attempts_after_the_first(server, url, retries):
    data = sl.Dataset(url, retries=retries)
    data[0]
    server.take_log()
    server.inject(faults.status(503))
    with pytest.raises(sl.ReadError, match="503"):
        data[5]
    assert len(server.log) == retries + 1
    server.heal()
    assert data[5]["cls"] == b"5"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_obeyed(server, url, form):
    data = sl.Dataset(url, retries=1)
    data[0]
    reopening = int(time.time() + 1.6)
    header = 2 if form == "seconds" else formatdate(reopening, usegmt=True)
    closed = faults.status(429, {"Retry-After": header})
    server.inject(closed, when=lambda request: time.time() < reopening - 0.05)
    assert data[5]["cls"] == b"5"


@pytest.mark.parametrize("header", ["soon", "-1", "", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_useless_retry_after_is_passed_over(server, url, header):
    server.inject(faults.status(503, {"Retry-After": header}), times=1)
    assert read(url) == MEDIUM_SAMPLES


def test_timeout_is_for_the_next_bytes_and_not_the_whole_reply(server, url):
    server.inject(lambda request, reply: replace(reply, pause=0.1), when=is_large)
    assert read(url, timeout=1, retries=0) == MEDIUM_SAMPLES


@every_way
@pytest.mark.parametrize("fault", ["503", "reset", "silence", "no-body"])
def test_outage_is_never_skipped(server, url, way, fault):
    server.inject(PASSING.get(fault) or faults.in_body("close", after=0), when=is_large)
    options = {"on_error": "skip", "retries": 0, "timeout": 0.2 if fault == "silence" else 30}
    got, error = read_until_error(lambda: WAYS[way](url, **options))
    assert got == MEDIUM_SAMPLES[: len(got)]
    assert "a.tar" in str(error)
    assert not isinstance(error, PermissionError | FileNotFoundError)


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_outage_within_a_shard_is_not_taken_for_corruption(server, compress):
    url = server.put("a.tar", compress(MEDIUM))
    server.inject(faults.in_body("close"), times=1, when=is_large)
    server.inject(faults.status(503), when=lambda request: server.spoiled > 0)
    for way in ("reader", "streamed", "dataset")[: 3 if compress is bytes else 2]:
        with warnings.catch_warnings(action="error"), pytest.raises(sl.ReadError):
            read(url, way, retries=1, on_error="skip")


def test_loader_resumes_after_an_outage(server, tmp_path):
    paths = noisy_shards(tmp_path, 3, 8, 60 * KIB)
    interrupted = loader(upload(server, tmp_path), retries=0, on_error="replace")
    server.inject(faults.status(503), when=lambda r: is_large(r) and r.path == "/shard-02.tar")
    got, _ = read_until_error(lambda: of_batches(interrupted))
    server.heal()
    interrupted.load_state_dict(interrupted.state_dict())
    assert got + list(of_batches(interrupted)) == read(paths)


def test_refused_connection_is_an_outage():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(sl.ReadError, match="refused"):
            read(f"http://127.0.0.1:{deaf.getsockname()[1]}/a.tar", retries=1)


@logging
@pytest.mark.parametrize(
    ("code", "kind"), [(401, PermissionError), (403, PermissionError), (404, FileNotFoundError)]
)
def test_refusal_is_raised_at_once(store, tmp_path, code, kind):
    sl.write_index(write(tmp_path / "a.tar", MEDIUM))
    (url,) = upload(store, tmp_path)
    data = sl.Dataset(url, **store.options)
    data[0]
    store.front.inject(faults.status(code))
    if url.startswith("hf"):
        # Or the Hub would not be asked again.
        store.back.inject(faults.status(code))
    for attempt in (lambda: data[5], lambda: read(url, on_error="skip", **store.options)):
        store.front.take_log()
        with pytest.raises(kind, match=r"a\.tar") as caught:
            attempt()
        assert len(store.front.log) == 1
        error = caught.value
        assert isinstance(error, sl.ReadError)
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), copy.url) == (type(error), str(error), url)


def test_other_client_error_is_not_tried_again(server, url):
    server.inject(faults.status(400))
    with pytest.raises(sl.ReadError, match="400"):
        read(url)
    assert len(server.log) == 1


# Versions


def replace_after_a_cut(server, name, data):
    def fault(request, reply):
        server.put(name, data)
        return faults.in_body("close")(request, reply)

    server.inject(fault, times=1, when=is_large)


@pytest.mark.parametrize("way", ["reader", "streamed", "indexed"])
@pytest.mark.parametrize("validators", [["ETag"], ["Last-Modified"]], ids=lambda names: names[0])
@pytest.mark.parametrize("honours_preconditions", [True, False])
def test_shard_replaced_mid_read_is_never_a_mixture(
    server, url, way, validators, honours_preconditions
):
    server.validators, server.honours_preconditions = validators, honours_preconditions
    replace_after_a_cut(server, "a.tar", other := noisy_tar(12, 60 * KIB, seed=1))
    got, error = read_until_error(lambda: WAYS[way](url, on_error="skip"))
    assert got == MEDIUM_SAMPLES[: len(got)]
    assert "a.tar" in str(error)
    assert read(url, way) == by_tarfile(other)


def test_replaced_shard_is_an_error_in_every_store(store):
    # nginx's ETag is the size and the second of writing.
    other = noisy_tar(12, 60 * KIB, seed=1) + bytes(512 * (store.back is None))
    data = sl.Dataset(url := store.put("a.tar", MEDIUM), **store.options)
    assert data[0]["cls"] == b"0"
    store.put("a.tar", other)
    with pytest.raises(sl.ReadError, match=r"a\.tar"):
        data[5]
    assert read(url, "dataset", **store.options) == by_tarfile(other)


def test_shard_that_shrank_is_an_error(server, url):
    server.validators = []
    data = sl.Dataset(url)
    server.put("a.tar", SMALL)
    for number in (0, 11):
        with pytest.raises(sl.ReadError):
            data[number]


def test_weak_etag_is_compared_but_not_sent_as_a_precondition(server, url):
    def weaken(request, reply):
        if "If-Match" in request.headers:
            return Reply(412)
        return replace(reply, headers=reply.headers | {"ETag": f"W/{reply.headers['ETag']}"})

    server.validators = ["ETag"]
    server.inject(weaken)
    data = sl.Dataset(url)
    assert data[3]["cls"] == b"3"
    server.put("a.tar", noisy_tar(12, 60 * KIB, seed=1))
    with pytest.raises(sl.ReadError):
        data[5]


@pytest.mark.parametrize("way", ["reader", "indexed"])
def test_reply_for_another_range_is_not_believed(server, url, way):
    def shift(request, reply):
        start = request.start + 512
        stated = f"bytes {start}-{start + len(reply.body) - 513}/{len(MEDIUM)}"
        return replace(
            reply, body=reply.body[512:], headers=reply.headers | {"Content-Range": stated}
        )

    server.inject(shift, when=is_large)
    got, _ = read_until_error(lambda: WAYS[way](url, retries=0, on_error="skip"))
    assert got == MEDIUM_SAMPLES[: len(got)]


@every_way
def test_server_may_send_less_than_the_range_asked_for(server, url, way):
    def shorten(request, reply):
        body = reply.body[:300_000]
        stated = f"bytes {request.start}-{request.start + len(body) - 1}/{len(MEDIUM)}"
        return replace(reply, body=body, headers=reply.headers | {"Content-Range": stated})

    server.inject(shorten, when=is_large)
    assert read(url, way, retries=0) == MEDIUM_SAMPLES
    assert server.spoiled >= 2


# Lesser servers

LESSER = {
    "ignores-range": {"honours_ranges": False},
    "chunked": {"honours_ranges": False, "framing": "chunked"},
    "until-closed": {"honours_ranges": False, "framing": "close"},
    "no-version": {"validators": []},
    "nothing": {"honours_ranges": False, "framing": "chunked", "validators": []},
}


@pytest.fixture(params=LESSER)
def lesser(request, server):
    vars(server).update(LESSER[request.param])
    return server


def test_lesser_server_is_streamed_through_one_request(lesser):
    url = lesser.put("a.tar", data := noisy_tar(17, MIB + 13))
    for way in ("reader", "streamed"):
        assert read(url, way) == by_tarfile(data)
        assert [r.start for r in lesser.take_log() if r.start > 64 * KIB] == []


def test_lesser_server_is_read_past_what_was_delivered(lesser):
    samples = WAYS["reader"](lesser.put("a.tar", MEDIUM))
    lesser.inject(faults.in_body("reset" if lesser.framing == "close" else "close"), times=2)
    assert list(samples) == MEDIUM_SAMPLES


@pytest.mark.parametrize("name", ["no-version", "nothing"])
def test_retry_checks_what_was_delivered_where_no_version_is_named(server, name):
    vars(server).update(LESSER[name])
    samples = WAYS["reader"](server.put("a.tar", MEDIUM), on_error="skip")
    replace_after_a_cut(server, "a.tar", flip_byte(flip_byte(MEDIUM, 200_000), 600_000))
    got, _ = read_until_error(lambda: samples)
    assert got == MEDIUM_SAMPLES[: len(got)]


@pytest.mark.parametrize("name", ["ignores-range", "chunked"])
def test_server_without_ranges_cannot_be_indexed(server, url, name):
    vars(server).update(LESSER[name])
    for way in ("dataset", "indexed"):
        with pytest.raises((ValueError, sl.Error), match=r"(?i)range"):
            WAYS[way](url)
    with pytest.warns(UserWarning, match="stream"):
        assert list(of_batches(loader(url))) == MEDIUM_SAMPLES


def test_ranges_without_a_length_are_streamed(server, url):
    server.framing = "chunked"
    assert read(url) == MEDIUM_SAMPLES


def test_server_without_versions_can_be_indexed(server, url):
    server.validators = []
    assert read(url, "dataset") == read(url, "indexed") == MEDIUM_SAMPLES


def test_server_that_stops_honouring_ranges_gives_no_wrong_sample(server, url):
    data = sl.Dataset(url, retries=0)
    expected = data[7]
    server.honours_ranges = False
    with contextlib.suppress(sl.ReadError):
        assert data[7] == expected


# Redirects


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
def test_redirect_is_followed_with_its_range(start, server, url, code):
    front = start(Server())
    front.inject(faults.redirect(server.url, code), when=lambda request: True)
    assert read(f"{front.url}/a.tar", "dataset") == MEDIUM_SAMPLES
    assert {request.status for request in shard_requests(server.log)} == {206}


def test_relative_redirect(server):
    server.put("new/a.tar", SMALL)
    moved = faults.status(302, {"Location": "../new/a.tar"})
    server.inject(moved, when=lambda request: request.path == "/old/a.tar")
    (first, *_) = sl.read_tar(f"{server.url}/old/a.tar")
    assert (first["__key__"], first["__url__"]) == ("000000", f"{server.url}/old/a.tar")


@pytest.mark.parametrize("location", ["/a.tar", None, "file:///a.tar", "pipe:touch started"])
def test_redirect_that_leads_nowhere_is_an_error(server, tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    server.inject(faults.status(302, location and {"Location": location}))
    with pytest.raises(sl.ReadError):
        read(f"{server.url}/a.tar", retries=0)
    assert list(tmp_path.iterdir()) == []


def test_retries_are_logged_without_secrets(server, caplog):
    url = server.put("a.tar", SMALL)
    server.inject(faults.status(503), times=2)
    with caplog.at_level("DEBUG", "shardline"):
        assert list(sl.read_tar(f"{url}?token=hunter2hunter2"))
    retries = [message for message in caplog.messages if "a.tar" in message and "503" in message]
    assert ["retry 1 of 10" in retries[0], "retry 2 of 10" in retries[1]] == [True, True]
    assert "hunter2" not in caplog.text
