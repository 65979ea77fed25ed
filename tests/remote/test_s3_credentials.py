"""Where S3 credentials come from. A real server checks the signatures."""

import boto3
import pytest
import shardline as sl
from builders import write

from . import faults
from .data import SMALL, SMALL_SAMPLES, WAYS, loader, of_batches, read
from .keys import KEY, KEYS, SECRET, TOKEN, assert_shows_no_secret, set_variables
from .programs import Seaweed
from .token_services import Metadata


def profile(header, key=KEY, secret=SECRET):
    return (
        f"# mine\n[{header}]\naws_access_key_id = {key}\naws_secret_access_key={secret}\n".encode()
    )


@pytest.fixture
def private(seaweed, monkeypatch):
    """The URL of a shard that only signed requests can read."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweed.url)
    return seaweed.put("keys/a.tar", SMALL)


@pytest.mark.parametrize(
    "options",
    [
        KEYS,
        KEYS | {"region": "eu-west-1"},
        {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "unsigned_payload": True},
        {"key": KEY, "secret": SECRET, "anon": False},
        {"client_kwargs": {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}},
        {"s3": KEYS},
        {"credentials": lambda: KEYS},
    ],
    ids=["keys", "region", "object_store", "s3fs", "client_kwargs", "by-scheme", "function"],
)
def test_s3_options_come_before_the_environment(private, monkeypatch, options):
    set_variables(monkeypatch, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY="wrong")
    assert read(private, storage_options=options) == SMALL_SAMPLES


def test_s3fs_names_for_the_endpoint(seaweed):
    url = seaweed.put("public/a.tar", SMALL)
    for options in (
        {"endpoint_url": seaweed.url},
        {"client_kwargs": {"endpoint_url": seaweed.url}},
    ):
        assert read(url, retries=0, storage_options=options | {"anon": True}) == SMALL_SAMPLES


def test_s3_environment_comes_before_files(private, home, monkeypatch):
    write(home / ".aws/credentials", profile("default", secret="wrong"))
    set_variables(monkeypatch, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
    assert read(private) == SMALL_SAMPLES


@pytest.mark.parametrize("file", ["credentials", "config"])
def test_default_profile(private, home, file):
    write(home / ".aws" / file, profile("default") + profile("other", secret="wrong"))
    assert read(private) == SMALL_SAMPLES


@pytest.mark.parametrize(("file", "header"), [("credentials", "work"), ("config", "profile work")])
def test_named_profile(private, home, monkeypatch, file, header):
    write(home / ".aws" / file, profile("default", secret="wrong") + profile(header))
    with pytest.raises(PermissionError):
        read(private)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert read(private) == SMALL_SAMPLES
    set_variables(monkeypatch, AWS_PROFILE="default", AWS_ACCESS_KEY_ID=KEY)
    set_variables(monkeypatch, AWS_SECRET_ACCESS_KEY="wrong")
    assert read(private, storage_options={"profile": "work"}) == SMALL_SAMPLES


def test_profile_that_does_not_exist_is_named(private):
    with pytest.raises((ValueError, sl.Error), match="wrok"):
        read(private, storage_options={"profile": "wrok"})


def test_credentials_file_in_another_place(private, tmp_path, monkeypatch):
    set_variables(
        monkeypatch, AWS_SHARED_CREDENTIALS_FILE=write(tmp_path / "k", profile("default"))
    )
    assert read(private) == SMALL_SAMPLES


def test_boto3_session(private):
    session = boto3.Session(KEY, SECRET, region_name="us-east-1")
    for way in WAYS:
        assert read(private, way, storage_options={"credentials": session}) == SMALL_SAMPLES


def test_without_credentials_requests_are_anonymous(seaweed, private):
    seaweed.put("public/open/a.tar", SMALL)
    assert read("s3://bucket/public/open/a.tar") == SMALL_SAMPLES
    for source in (private, "s3://bucket/keys/*.tar"):
        with pytest.raises(PermissionError, match="instance_role"):
            read(source)


def test_wrong_secret_is_refused_and_not_shown(private):
    with pytest.raises(PermissionError, match=r"keys/a\.tar") as caught:
        read(private, storage_options=KEYS | {"secret_access_key": "hunter2-wrong"})
    assert_shows_no_secret(caught.value)


def test_reading_needs_no_right_to_list_and_writing_an_index_needs_its_own(private):
    options = {"access_key_id": Seaweed.READER_KEY, "secret_access_key": Seaweed.READER_SECRET}
    assert read(private, "dataset", storage_options=options) == SMALL_SAMPLES
    with pytest.raises(PermissionError):
        sl.write_index(private, storage_options=options)


def test_presigned_url_is_good_for_get_alone(seaweed, private):
    url = seaweed.client.generate_presigned_url(
        "get_object", {"Bucket": "bucket", "Key": "keys/a.tar"}
    )
    for way in WAYS:
        assert read(url, way) == SMALL_SAMPLES
    with pytest.warns(UserWarning, match="stream"):
        assert list(of_batches(loader(url))) == SMALL_SAMPLES
    assert next(sl.read_tar(url))["__url__"] == url.partition("?")[0]


def test_function_that_gives_only_a_token_is_an_error(store_of):
    store = store_of("s3-stand-in")
    options = store.storage_options | {"credentials": lambda: TOKEN}
    with pytest.raises(ValueError, match="access_key_id"):
        read(store.put("a.tar", SMALL), storage_options=options)


def test_session_token_is_sent(store_of, monkeypatch):
    store = store_of("s3-stand-in")
    store.front.admits = lambda request: request.headers["x-amz-security-token"] == TOKEN
    url = store.put("a.tar", SMALL)
    assert read(url, storage_options=store.storage_options | KEYS | {"token": TOKEN})
    set_variables(monkeypatch, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
    set_variables(monkeypatch, AWS_SESSION_TOKEN=TOKEN)
    assert read(url, **store.options) == SMALL_SAMPLES


@pytest.mark.parametrize("code", [301, 400])
@pytest.mark.parametrize("name", ["a.tar", "*.tar"])
def test_region_of_a_bucket_is_found(store_of, code, name):
    store = store_of("s3-stand-in")
    store.put("a.tar", SMALL)
    store.front.inject(
        faults.status(code, {"x-amz-bucket-region": "eu-west-2"}),
        when=lambda request: "/eu-west-2/s3/" not in request.headers.get("Authorization", ""),
    )
    assert read(store.url(name), storage_options=store.storage_options | KEYS) == SMALL_SAMPLES


def test_instance_role_is_used_only_when_asked_for(store_of, start):
    store, metadata = store_of("s3-stand-in"), start(Metadata())
    store.front.admits = lambda request: "=AKID1/" in request.headers.get("Authorization", "")
    url = store.put("a.tar", SMALL)
    options = store.storage_options | {"metadata_endpoint": metadata.url}
    with pytest.raises(PermissionError, match="instance_role"):
        read(url, storage_options=options)
    assert metadata.log == []
    assert read(url, "dataset", storage_options=options | {"instance_role": True}) == SMALL_SAMPLES
    assert len(metadata.log) == 3
