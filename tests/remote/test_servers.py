"""The servers do what the other tests count on, as independent clients see it."""

import http.client
import json
import urllib.error
import urllib.request

import boto3
import botocore.exceptions
import pytest

from . import faults
from .stand_ins import Buckets

DATA = bytes(range(256)) * 400


def get(url, timeout=60, **headers):
    request = urllib.request.Request(url, headers=headers)
    with urllib.request.urlopen(request, timeout=timeout) as reply:
        return reply.status, reply.read()


def s3_client(url, key, secret):
    return boto3.Session(key, secret, region_name="us-east-1").client("s3", endpoint_url=url)


@pytest.mark.parametrize("store", ["http", "nginx"], indirect=True)
def test_ranges_and_preconditions(store):
    url = store.put("a b", DATA)
    assert get(url) == (200, DATA)
    for asked, part in {"5-9": DATA[5:10], "-7": DATA[-7:], "99-999999": DATA[99:]}.items():
        assert get(url, Range=f"bytes={asked}") == (206, part)
    for status, header in {416: {"Range": "bytes=999999-"}, 412: {"If-Match": '"x"'}}.items():
        with pytest.raises(urllib.error.HTTPError, match=str(status)):
            get(url, **header)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (faults.before_headers("reset"), ConnectionResetError),
        (faults.in_body("close"), http.client.IncompleteRead),
        (faults.in_body("stall"), TimeoutError),
        (faults.status(503), urllib.error.HTTPError),
    ],
)
@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_faults_reach_the_client(server, fault, error, framing):
    url, server.framing = server.put("a.tar", DATA), framing
    server.inject(fault, times=1)
    with pytest.raises(error):
        get(url, timeout=0.2 if error is TimeoutError else 60)
    assert get(url) == (200, DATA)


def test_seaweed_checks_signatures(seaweed):
    seaweed.put("public/ready", b"yes")
    with pytest.raises(botocore.exceptions.ClientError, match="SignatureDoesNotMatch"):
        s3_client(seaweed.url, seaweed.KEY, "wrong").get_object(Bucket="bucket", Key="ready")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        get(f"{seaweed.url}/bucket/ready")
    assert get(f"{seaweed.url}/bucket/public/ready") == (200, b"yes")


def test_bucket_stand_in_lists_as_s3_does(start, seaweed):
    stand_in = s3_client(start(Buckets()).url, "dummy", "dummy")

    def listed(client, **options):
        pages = client.get_paginator("list_objects_v2").paginate(Bucket="bucket", **options)
        found = pages.build_full_result()
        return [(one["Key"], one["Size"]) for one in found["Contents"]], found.get("CommonPrefixes")

    for client in (stand_in, seaweed.client):
        for name in ["a", "b&c", "d/e", "d/f", "g", "é"]:
            client.put_object(Bucket="bucket", Key=f"listed/{name}", Body=name.encode())
    for options in ({"Prefix": "listed/"}, {"Prefix": "listed/", "Delimiter": "/"}):
        assert listed(stand_in, **options) == listed(seaweed.client, **options)


def test_hub_and_aistore_redirect_to_another_port(store_of):
    hub, ais = store_of("hf"), store_of("ais")
    paths = [
        (hub, "/datasets/owner/name/resolve/main/data/a"),
        (ais, "/v1/objects/bucket/data/a?provider=ais"),
    ]
    for store, path in paths:
        store.put("a", DATA)
        assert get(store.front.url + path, Range="bytes=1-2") == (206, DATA[1:3])
        assert [request.size for request in store.back.log] == [2]
    _, tree = get(f"{hub.front.url}/api/datasets/owner/name/tree/main?recursive=true")
    assert [entry["path"] for entry in json.loads(tree)] == ["data", "data/a"]


def test_hubs_cdn_sends_only_the_range_that_was_resolved(store_of):
    hub = store_of("hf-url")
    url = hub.put("a", DATA)
    ranged = urllib.request.Request(url, headers={"Range": "bytes=1-2"})
    with urllib.request.urlopen(ranged) as one, pytest.raises(urllib.error.HTTPError, match="403"):
        get(one.url, Range="bytes=3-4")
    with urllib.request.urlopen(url) as whole:
        assert get(whole.url, Range="bytes=3-4") == (206, DATA[3:5])
    assert len(hub.front.resolves) == 2


def test_bucket_stand_in_takes_parts_and_conditions_as_s3_does(start, seaweed):
    def outcome(call, **arguments):
        try:
            return call(**arguments)["ResponseMetadata"]["HTTPStatusCode"]
        except botocore.exceptions.ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"]

    def outcomes(client):
        place = {"Bucket": "bucket", "Key": "multipart/a"}
        upload = place | {"UploadId": client.create_multipart_upload(**place)["UploadId"]}
        tag = client.upload_part(**upload, PartNumber=1, Body=DATA)["ETag"]
        listed = client.list_multipart_uploads(Bucket="bucket", Prefix="multipart/")["Uploads"]
        yield [(one["Key"], one["UploadId"] == upload["UploadId"]) for one in listed]
        parts = {"Parts": [{"PartNumber": 1, "ETag": tag}]}
        yield outcome(client.complete_multipart_upload, **upload, MultipartUpload=parts)
        yield outcome(client.upload_part, **upload, PartNumber=2, Body=DATA)
        tag = client.get_object(**place)["ETag"]
        for condition in ({"IfNoneMatch": "*"}, {"IfMatch": tag}, {"IfMatch": tag}):
            yield outcome(client.put_object, **place, **condition, Body=b"new")

    stand_in = s3_client(start(Buckets()).url, "dummy", "dummy")
    assert list(outcomes(stand_in)) == list(outcomes(seaweed.client))
