"""Uploads that stall, and multipart uploads whose replies are errors or get lost."""

import os
import signal
import socket
from dataclasses import replace

import pytest
import shardline as sl
from builders import noise
from written import written

from . import faults
from .keys import KEYS
from .server import MIB, Relay, Reply
from .stand_ins import error
from .test_writing import is_put, tar_of

LARGE = [{"__key__": "a", "bin": noise(MIB) * 17}]
TAR = tar_of(LARGE)


def begins(request):
    return request.method == "POST" and "uploads" in request.query


def completes(request):
    is_list = request.query.get("comp") == "blocklist"
    return is_list or (request.method == "POST" and "uploadId" in request.query)


def aborts(request):
    return request.method == "DELETE" and "uploadId" in request.query


def refuse(server, when, *replies):
    """Answers the next such requests with `replies`, and does nothing for them."""
    answer, replies = server.answer, list(replies)
    server.answer = lambda one: replies.pop(0) if replies and when(one) else answer(one)


def write_large(store, **options):
    options = {"overwrite": True} | options | store.options
    written(sl.TarWriter(store.url("a.tar"), **options), LARGE)


def assert_is_stored(store):
    shards = [blob for path, blob in store.back.objects.items() if not path.endswith(".origin")]
    assert [blob.data == TAR for blob in shards] == [True]
    assert not any(store.back.uploads.values())


@pytest.fixture(params=["s3-stand-in", "gs"])
def store(request, store_of):
    store = store_of(request.param)
    store.storage_options |= KEYS if request.param == "s3-stand-in" else {"token": "a"}
    return store


def test_upload_that_nobody_reads_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/a.tar"
        # With a time for each byte, this would take longer than a test may.
        samples = [{"__key__": str(n), "bin": bytes(32 * MIB)} for n in range(2)]
        with pytest.raises(sl.WriteError, match="timed out"):
            written(sl.TarWriter(url, timeout=0.2, retries=0, overwrite=True), samples)


@pytest.mark.slow
def test_upload_that_moves_may_take_longer_than_the_timeout(server):
    server.read_pause = 0.2
    written(sl.TarWriter(f"{server.url}/a.tar", timeout=1, retries=0), LARGE)
    assert server.objects["/a.tar"].data == TAR


def test_upload_that_is_read_and_never_answered_times_out(server):
    server.inject(faults.before_headers("stall"), times=1, when=is_put)
    written(sl.TarWriter(f"{server.url}/a.tar", timeout=0.5, overwrite=True), LARGE)
    assert sum(map(is_put, server.log)) >= 2


@pytest.mark.parametrize(
    "reply",
    [
        replace(error(200, "InternalError"), framing="chunked"),
        Reply(200, b"   \n"),
        error(503, "SlowDown"),
        error(409, "ConditionalRequestConflict"),
    ],
    ids=["error-in-200", "only-spaces", "503", "409"],
)
def test_error_in_completing_is_retried(store, reply):
    refuse(store.back, completes, reply, reply)
    write_large(store)
    assert_is_stored(store)


@pytest.mark.parametrize(
    ("store", "overwrite"),
    [("s3-stand-in", False), ("s3-stand-in", True), ("gs", True), ("az", True)],
    indirect=["store"],
)
@pytest.mark.parametrize("retries", [0, 3])
def test_lost_reply_to_completing_is_no_failure(store, overwrite, retries):
    store.back.inject(faults.before_headers("reset"), times=1, when=completes)
    write_large(store, overwrite=overwrite, retries=retries)
    assert store.back.spoiled == 1
    assert_is_stored(store)


def test_older_object_is_not_taken_for_the_upload(store):
    store.put("a.tar", bytes(len(TAR)))
    refuse(store.back, completes, error(500, "InternalError"), error(404, "NoSuchUpload"))
    with pytest.raises(sl.WriteError, match="NoSuchUpload"):
        write_large(store)
    assert store.back.uploads == {}


def test_upload_is_closed_where_the_same_bytes_were_there(store):
    store.put("a.tar", TAR)
    refuse(store.back, completes, error(500, "InternalError"))
    write_large(store, retries=0)
    assert_is_stored(store)


def test_abort_is_retried_and_its_failure_is_told(store):
    refuse(store.back, completes, *[error(400, "InvalidPart")] * 2)
    refuse(store.back, aborts, *[error(503, "SlowDown")] * 3)
    with pytest.raises(sl.WriteError, match=r"InvalidPart.*upload 01 could not be aborted"):
        write_large(store, retries=1)
    with pytest.raises(sl.WriteError, match="InvalidPart"):
        write_large(store, retries=1)
    assert list(store.back.uploads) == ["01"]


def test_upload_whose_id_was_lost_is_aborted_and_no_other(store):
    others = {"old": ("/bucket/data/a.tar", {}), "00": ("/bucket/data/a.tar2", {})}
    store.back.uploads = dict(others)
    refuse(store.back, begins, error(500, "InternalError"))
    store.back.inject(faults.before_headers("reset"), times=3, when=begins)
    write_large(store)
    assert store.back.uploads == others


def test_throttling_aborts_no_upload_of_another_writer(store):
    store.back.uploads = {"00": ("/bucket/data/a.tar", {})}
    refuse(store.back, begins, error(503, "SlowDown"))
    write_large(store)
    assert list(store.back.uploads) == ["00"]


def test_lost_reply_is_checked_with_retries_or_else_told(store):
    store.back.inject(faults.before_headers("reset"), times=1, when=completes)
    store.back.inject(faults.status(503), times=3, when=lambda one: one.headers["Range"])
    write_large(store)
    store.back.inject(faults.before_headers("reset"), times=1, when=completes)
    store.back.admits = lambda request: request.method != "GET"
    with pytest.raises(sl.WriteError, match="may have stored it"):
        write_large(store)


def test_object_that_cannot_be_seen_or_protected_is_not_replaced(server):
    url = server.put("a.tar", b"old")
    server.admits = lambda request: is_put(request) and not request.headers["If-None-Match"]
    server.inject(faults.status(501), when=lambda request: request.headers["If-None-Match"])
    with pytest.raises(sl.WriteError, match="overwrite=True"):
        sl.TarWriter(url).close()
    assert server.objects["/a.tar"].data == b"old"


def test_interrupted_upload_is_aborted(store):
    def interrupt(request, reply):
        os.kill(os.getpid(), signal.SIGINT)
        return faults.before_headers("stall")(request, reply)

    store.back.inject(interrupt, times=1, when=is_put)
    with pytest.raises(KeyboardInterrupt):
        write_large(store)
    assert store.back.uploads == store.back.objects == {}


@pytest.mark.parametrize("when", [begins, completes])
def test_real_server_keeps_no_upload_open_after_a_lost_reply(start, seaweed, when):
    relay, key = start(Relay(seaweed.url)), f"lost/{when.__name__}.tar"
    relay.inject(faults.before_headers("reset"), times=1, when=when)
    options = seaweed.options | {"endpoint": relay.url}
    written(sl.TarWriter(f"s3://bucket/{key}", storage_options=options), LARGE)
    assert seaweed.client.get_object(Bucket="bucket", Key=key)["Body"].read() == TAR
    assert not seaweed.client.list_multipart_uploads(Bucket="bucket", Prefix=key).get("Uploads")
