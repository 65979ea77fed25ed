"""Listings and error replies as the docs of S3, GCS, Azure and AIStore describe them."""

import re
from dataclasses import replace

import pytest
import shardline as sl

from . import faults
from .data import SMALL, SMALL_SAMPLES, read
from .server import Reply
from .test_sources import names_read, put_named


def edit_listings(store, pattern, new, **options):
    def edit(request, reply):
        return replace(reply, body=re.sub(pattern, new, reply.body))

    store.front.inject(edit, when=lambda request: "prefix" in request.query, **options)


@pytest.mark.parametrize("store", ["s3-stand-in", "gs", "az"], indirect=True)
def test_folder_markers_and_odd_keys_beside_the_shards(store):
    put_named(store, "x/a.tar", "x/y/b.tar")
    for odd in ("", "x/", "x/empty/", "z//c.txt", "z/../d.txt", "z/\x01.txt"):
        store.put(odd, b"")
    assert names_read(f"{store.base}/[xy]/*", **store.options) == ["x/a.tar"]
    assert names_read(f"{store.base}/**/*.tar", **store.options) == ["x/a.tar", "x/y/b.tar"]


def test_folder_of_an_azure_data_lake_is_no_shard(store_of):
    store = store_of("az")
    put_named(store, "a", "b")
    edit_listings(
        store, rb"(data/a</Name><Properties>)", rb"\1<ResourceType>directory</ResourceType>"
    )
    assert names_read(f"{store.base}/*", **store.options) == ["b"]


@pytest.mark.parametrize("store", ["s3-stand-in", "gs", "az"], indirect=True)
def test_empty_page_is_not_the_last(store):
    put_named(store, "0", "1", "2", "a.tar")
    edit_listings(store, rb"<(Contents|Blob)>.*</\1>", b"", times=1)
    assert names_read(f"{store.base}/*", **store.options) == ["a.tar"]


def test_truncated_listing_without_a_token_is_not_taken_for_whole(store_of):
    store = store_of("s3-stand-in")
    names = [f"{number}.tar" for number in range(6)]
    urls = put_named(store, *names)
    edit_listings(store, b"NextContinuationToken", b"NextMarker")
    with pytest.raises(sl.ReadError, match=r"truncated.*braces"):
        names_read(f"{store.base}/*", **store.options)
    assert names_read(urls, **store.options) == names


def test_listing_that_goes_in_a_circle_ends(store_of):
    store = store_of("s3-stand-in")
    put_named(store, *"abcdefghijk")
    edit_listings(store, b"Token>9<", b"Token>3<")
    with pytest.raises(sl.ReadError, match="repeats a page"):
        names_read(f"{store.base}/*", **store.options)


@pytest.mark.parametrize(
    ("store", "status", "code"),
    [
        ("s3-stand-in", 503, "SlowDown"),
        ("s3-stand-in", 400, "RequestTimeout"),
        ("s3-stand-in", 409, "OperationAborted"),
        ("gs", 429, "TooManyRequests"),
        ("az", 503, "ServerBusy"),
        ("az", 500, "OperationTimedOut"),
        ("ais", 409, ""),
    ],
    indirect=["store"],
)
def test_transient_error_is_retried(store, status, code):
    store.back.inject(faults.s3_error(status, code), times=2)
    assert read(store.put("a.tar", SMALL), **store.options) == SMALL_SAMPLES


@pytest.mark.parametrize("code", ["ConditionalRequestConflict", "IncompleteBody"])
def test_write_that_s3_wants_again_is_not_taken_for_an_existing_object(store_of, code):
    store = store_of("s3-stand-in")
    status = 409 if "Conflict" in code else 400
    store.back.inject(faults.s3_error(status, code), times=1, when=lambda one: one.method == "PUT")
    sl.TarWriter(store.url("a.tar"), **store.options).close()
    assert store.back.spoiled == 1


@pytest.mark.parametrize(
    ("store", "fault", "advice"),
    [
        ("s3-stand-in", faults.s3_error(403, "RequestTimeTooSkewed"), "clock"),
        ("s3-stand-in", faults.s3_error(403, "InvalidObjectState"), "restore"),
        ("gs", faults.s3_error(400, "UserProjectMissing"), "x-goog-user-project"),
        ("az", lambda *_: Reply(409, headers={"x-ms-error-code": "BlobArchived"}), "restore"),
        ("hf", faults.status(404, {"X-Error-Code": "RevisionNotFound"}), "revision"),
    ],
    indirect=["store"],
)
def test_advice_follows_the_stores_code(store, fault, advice):
    store.front.inject(fault)
    with pytest.raises(sl.ReadError, match=advice):
        read(store.put("a.tar", SMALL), **store.options)
    assert len(store.front.log) == 1


def test_aistore_bucket_with_checksums_of_ranges_is_named(store_of):
    def of_range(request, reply):
        return replace(reply, headers=reply.headers | {"Ais-Checksum-Value": len(reply.body)})

    store = store_of("ais")
    store.back.inject(of_range)
    with pytest.raises(sl.ReadError, match="enable_read_range"):
        read(store.put("a.tar", SMALL), **store.options)


@pytest.mark.parametrize("store", ["s3-stand-in", "az"], indirect=True)
def test_error_or_web_page_is_not_taken_for_the_last_page(store):
    def is_later_page(request):
        return bool({"continuation-token", "marker"} & set(request.query))

    put_named(store, *"abcde")
    store.front.inject(faults.s3_error(200, "InternalError"), times=1, when=is_later_page)
    assert names_read(f"{store.base}/*", **store.options) == list("abcde")
    store.front.inject(lambda *_: Reply(200, b"<html>Sign in</html>"), when=is_later_page)
    with pytest.raises(sl.ReadError, match="listing cannot be read"):
        names_read(f"{store.base}/*", **store.options)
