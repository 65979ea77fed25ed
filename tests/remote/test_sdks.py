"""AWS profiles, addressing and sessions, Google's files, and the options of s3fs and gcsfs."""

import json
import pickle
import re
import sys
from urllib.parse import urlsplit

import boto3
import botocore.session
import google.auth.transport.requests
import google.oauth2.credentials
import pytest
import shardline as sl
from botocore.credentials import RefreshableCredentials
from builders import run_code, write

from .data import SMALL, SMALL_SAMPLES, of_samples, read
from .keys import (
    KEY,
    KEYS,
    SECRET,
    access_keys,
    assert_shows_no_secret,
    authorizations,
    require,
    set_variables,
)
from .stand_ins import Buckets
from .token_services import OAuth, Sts

ENDPOINT = f"http://{Buckets.DOMAIN}"
OWN_KEYS = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
VIRTUAL = "s3 =\n  addressing_style = virtual\n"


@pytest.fixture
def s3(store_of, monkeypatch, home):
    """A store that is also the proxy, so that any name leads to it."""
    store = store_of("s3-stand-in")
    store.put("a.tar", SMALL)
    monkeypatch.setenv("HTTP_PROXY", store.front.url)
    return store


def configure(home, text):
    write(home / ".aws/config", text.encode())


def hosts(store):
    return {request.headers["Host"] for request in store.front.log}


def uninstall(monkeypatch, package):
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)


# Addressing and profiles


@pytest.mark.parametrize("endpoint", [ENDPOINT, f"{ENDPOINT}/", f"http://bucket.{Buckets.DOMAIN}"])
def test_virtual_hosted_endpoint_gets_the_bucket(s3, endpoint):
    options = KEYS | {"endpoint": endpoint, "virtual_hosted_style_request": True}
    with sl.TarWriter(s3.url("b.tar"), storage_options=options, index=True) as writer:
        writer.write({"__key__": "a", "cls": 1})
    assert len(sl.Dataset(s3.url("*.tar"), storage_options=options)) == 13
    assert hosts(s3) == {f"bucket.{Buckets.DOMAIN}"}


def test_ip_address_is_addressed_by_path(s3):
    options = s3.storage_options | {"virtual_hosted_style_request": True}
    assert read(s3.url("*.tar"), storage_options=options) == SMALL_SAMPLES


def test_store_that_refuses_path_style_is_answered_with_the_option(s3):
    with pytest.raises(sl.ReadError, match="virtual_hosted_style_request"):
        read(s3.url("a.tar"), storage_options={"endpoint": ENDPOINT})


@pytest.mark.parametrize(
    "rest",
    [
        f"endpoint_url = {ENDPOINT}\n{VIRTUAL}",
        f"{VIRTUAL}endpoint_url = http://other.invalid\nservices = mine\n[services mine]\n"
        f"s3 =\n  endpoint_url = {ENDPOINT}\nsts =\n  endpoint_url = http://other.invalid\n",
    ],
    ids=["endpoint", "services"],
)
@pytest.mark.parametrize("by", ["variable", "option", "session"])
def test_profile_leads_where_it_leads_boto3(s3, home, monkeypatch, rest, by):
    configure(home, f"[profile work]\n{OWN_KEYS}{rest}")
    session = boto3.Session(profile_name="work")
    session.client("s3").get_object(Bucket="bucket", Key="data/a.tar")["Body"].read()
    if by == "variable":
        monkeypatch.setenv("AWS_PROFILE", "work")
    options = {"option": {"profile": "work"}, "session": {"credentials": session}}.get(by)
    assert read(s3.url("a.tar"), storage_options=options) == SMALL_SAMPLES
    assert len({request.target for request in s3.front.log}) == 1
    assert access_keys(s3.front) == {KEY}


@pytest.mark.parametrize(
    "text",
    [
        f"[default\n{OWN_KEYS}",
        f"[default\n{OWN_KEYS}[other]\n",
        f"[default]\nhunter2\nendpoint_url = {ENDPOINT}\n",
        f"[default]\n{OWN_KEYS}hunter2\n",
        f"{OWN_KEYS}[default]\n",
        "[default]\nservices = absent\n",
    ],
)
def test_profile_that_does_not_parse_is_an_error(s3, home, text):
    configure(home, text)
    with pytest.raises(ValueError, match=r"\.aws/config|\[services absent") as caught:
        read(s3.url("a.tar"))
    assert_shows_no_secret(caught.value)
    assert read(s3.url("a.tar"), storage_options=s3.storage_options | KEYS) == SMALL_SAMPLES


def test_comments_and_continued_lines_are_read_as_botocore_does(s3, home):
    other = "[profile other]\ncredential_process = tool\n   --flag\n"
    nested = (
        "s3 =\n  # tuned\n  addressing_style = virtual\nsqs =\n  endpoint_url = http://a.invalid"
    )
    configure(
        home,
        f"{other}[default] # mine\nendpoint_url = http://bucket.{Buckets.DOMAIN}\n{OWN_KEYS}{nested}",
    )
    s3.front.objects["/bucket.bucket/data/a.tar"] = s3.front.objects["/bucket/data/a.tar"]
    boto3.Session().client("s3").get_object(Bucket="bucket", Key="data/a.tar")["Body"].read()
    assert read(s3.url("a.tar")) == SMALL_SAMPLES
    assert hosts(s3) == {f"bucket.bucket.{Buckets.DOMAIN}"}


@pytest.fixture
def role(s3, home, start, monkeypatch):
    """The profile "role" assumes a role through this token service."""
    sts = start(Sts())
    profile = "role_arn=arn:aws:iam::000000000000:role/a\nsource_profile=default\nregion=us-east-1"
    configure(home, f"[default]\n{OWN_KEYS}[profile role]\n{profile}")
    set_variables(monkeypatch, AWS_ENDPOINT_URL_STS=sts.url, AWS_ENDPOINT_URL_S3=s3.front.url)
    return sts


def test_profile_with_a_role_is_left_to_botocore(s3, role, monkeypatch):
    assert read(s3.url("a.tar"), storage_options={"profile": "role"}) == SMALL_SAMPLES
    assert (access_keys(s3.front), access_keys(role)) == ({"AKID1"}, {KEY})
    uninstall(monkeypatch, "botocore")
    with pytest.raises(ValueError, match=r"role_arn.*pip install botocore"):
        read(s3.url("a.tar"), storage_options={"profile": "role"})
    assert read(s3.url("a.tar")) == SMALL_SAMPLES


# Sessions in other processes


def made_by_hand():
    session = boto3.Session()
    keys = {"access_key": "AKIDHAND", "secret_key": "b", "token": "c"}
    session._session._credentials = RefreshableCredentials.create_from_metadata(
        keys | {"expiry_time": "2999-01-01T00:00:00Z"}, lambda: keys, "assume-role"
    )
    return session


@pytest.mark.parametrize(
    ("session", "key"),
    [
        (lambda: boto3.Session("AKIDGIVEN", "hunter2"), "AKIDGIVEN"),
        (boto3.Session, KEY),
        (lambda: boto3.Session(profile_name="role"), "AKID2"),
        (made_by_hand, "AKIDHAND"),
    ],
    ids=["keys", "default", "role", "by-hand"],
)
def test_session_goes_to_a_spawned_process(s3, role, tmp_path, session, key):
    data = sl.Dataset(s3.url("a.tar"), storage_options={"credentials": session()})
    saved = write(tmp_path / "saved", pickle.dumps(data))
    s3.take_log()
    code = """
        import pathlib, pickle, sys
        data = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        pickle.dumps(data)
        print(len(list(data)))
    """
    assert run_code(code, saved).split() == ["12"]
    assert access_keys(s3.front) == {key}


@pytest.mark.parametrize(
    ("session", "usual", "key"),
    [
        (lambda: boto3.Session(profile_name="default"), "role", KEY),
        (lambda: botocore.session.Session(profile="role"), "default", "AKID2"),
    ],
    ids=["boto3", "botocore"],
)
def test_session_keeps_its_profile_whatever_the_environment_names(
    s3, role, monkeypatch, session, usual, key
):
    monkeypatch.setenv("AWS_PROFILE", usual)
    saved = pickle.dumps(sl.Dataset(s3.url("a.tar"), storage_options={"credentials": session()}))
    s3.take_log()
    assert len(pickle.loads(saved)) == 12
    assert access_keys(s3.front) == {key}


# Google


@pytest.fixture(params=["federated", "federated-and-impersonated", "impersonated"])
def google_file(request, start, tmp_path, monkeypatch):
    """Its path, and the token that it leads to."""
    oauth = start(OAuth())
    send = google.auth.transport.requests.Request.__call__

    def to_stand_in(self, url, *arguments, **options):
        return send(self, oauth.url + urlsplit(url).path, *arguments, **options)

    # google-auth takes only Google's own URLs in these files.
    monkeypatch.setattr(google.auth.transport.requests.Request, "__call__", to_stand_in)
    account = "v1/projects/-/serviceAccounts/a@example.invalid:generateAccessToken"
    url = f"https://iamcredentials.googleapis.com/{account}"
    impersonation = {"service_account_impersonation_url": url}
    federated = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": {"file": str(write(tmp_path / "subject", b"subject"))},
    }
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    impersonated = {"type": "impersonated_service_account", "source_credentials": user}
    info = {
        "federated": federated,
        "federated-and-impersonated": federated | impersonation,
        "impersonated": impersonated | impersonation,
    }[request.param]
    token = "hunter2-impersonated" if "impersonated" in request.param else "hunter2-1"
    return write(tmp_path / "google.json", json.dumps(info).encode()), token


@pytest.mark.parametrize("by", ["variable", "service_account", "token"])
def test_google_file_is_left_to_google_auth(store_of, google_file, monkeypatch, by):
    store, (path, token) = store_of("gs"), google_file
    require(store.front, f"Bearer {token}")
    if by == "variable":
        set_variables(monkeypatch, GOOGLE_APPLICATION_CREDENTIALS=path)
    options = store.storage_options | ({} if by == "variable" else {by: path})
    data = sl.Dataset(store.put("a.tar", SMALL), storage_options=options)
    assert list(of_samples(data)) == SMALL_SAMPLES
    pickle.dumps(data)


def test_public_bucket_needs_no_google_auth(store_of, google_file, monkeypatch):
    store = store_of("gs")
    set_variables(monkeypatch, GOOGLE_APPLICATION_CREDENTIALS=google_file[0])
    uninstall(monkeypatch, "google.auth")
    url = store.put("a.tar", SMALL)
    assert read(url, **store.options) == SMALL_SAMPLES
    assert authorizations(store.front) == {None}
    require(store.front, "something")
    with pytest.raises(PermissionError, match="pip install 'google-auth"):
        read(url, **store.options)


@pytest.mark.parametrize("is_plain", [False, True])
def test_credentials_of_google_auth(store_of, start, is_plain):
    store, oauth = store_of("gs"), start(OAuth())
    require(store.front, "Bearer hunter2-1")
    credentials = google.oauth2.credentials.Credentials(
        None, refresh_token="a", token_uri=oauth.url, client_id="b", client_secret="c"
    )
    if is_plain:
        credentials = google.oauth2.credentials.Credentials("hunter2-1")
    options = store.storage_options | {"credentials": credentials}
    assert read(store.put("a.tar", SMALL), storage_options=options) == SMALL_SAMPLES


# Options of other libraries


@pytest.mark.parametrize(
    ("scheme", "options", "ours"),
    [
        ("s3", {"requester_pays": True}, "request_payer"),
        ("s3", {"config_kwargs": {"s3": {"addressing_style": "virtual"}}}, "virtual_hosted_style"),
        ("s3", {"client_kwargs": {"verify": "ca.pem"}}, "ca_bundle"),
        ("s3", {"s3": {"client_kwargs": {"config": object()}}}, "retries="),
        ("s3", {"session": object()}, '"credentials"'),
        ("s3", {"use_ssl": False}, '"endpoint"'),
        ("s3", {"default_block_size": 2**20}, "read_ahead="),
        ("s3", {"s3_additional_kwargs": {"SSEKMSKeyId": "a"}}, "aws_sse_kms_key_id"),
        ("gs", {"requester_pays": "project"}, "x-goog-user-project"),
        ("gs", {"project": "a"}, "leave it out"),
        ("gs", {"requests_timeout": 3}, "timeout="),
        ("gs", {"token": "cloud"}, "instance_role"),
        ("gs", {"token": {"private_key": "hunter2"}}, "pass its path"),
        ("gs", {"token": object()}, '"credentials"'),
    ],
    ids=lambda value: "".join(value),
)
def test_option_that_we_lack_is_answered_with_ours(scheme, options, ours):
    with pytest.raises(ValueError, match=re.escape(ours)) as caught:
        read(f"{scheme}://bucket/a.tar", storage_options=options)
    assert_shows_no_secret(caught.value)


def test_options_that_are_advised_work(s3):
    options = {"request_payer": True, "aws_server_side_encryption": "aws:kms"}
    options |= {"aws_sse_kms_key_id": "mine"} | KEYS | s3.storage_options
    sl.TarWriter(s3.url("b.tar"), storage_options=options).close()
    put = next(request for request in s3.front.log if request.method == "PUT")
    assert put.headers["x-amz-request-payer"] == "requester"
    assert put.headers["x-amz-server-side-encryption-aws-kms-key-id"] == "mine"


@pytest.mark.parametrize("token", ["anon", "google_default", ""])
def test_gcsfs_words_are_not_sent_as_tokens(store_of, token):
    store = store_of("gs")
    read(store.put("a.tar", SMALL), storage_options=store.storage_options | {"token": token})
    assert authorizations(store.front) == {None}
