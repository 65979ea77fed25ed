"""Tokens, Google's and Azure's keys, and functions that give credentials."""

import base64
import json
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
import shardline as sl
from builders import write
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .data import SMALL, SMALL_SAMPLES, WAYS, read
from .keys import (
    AZURE_KEY,
    KEY,
    SECRET,
    TOKEN,
    assert_shows_no_secret,
    authorizations,
    require,
    set_variables,
)
from .stand_ins import Azure
from .stores import LOGGING


@pytest.mark.parametrize("store", LOGGING, indirect=True)
def test_nothing_is_sent_without_credentials_or_if_anonymous(store, monkeypatch):
    url = store.put("a.tar", SMALL)
    assert read(url, **store.options) == SMALL_SAMPLES
    set_variables(monkeypatch, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET, HF_TOKEN=TOKEN)
    set_variables(monkeypatch, AIS_AUTHN_TOKEN=TOKEN, AZURE_STORAGE_ACCOUNT_KEY=AZURE_KEY)
    assert read(url, storage_options=store.storage_options | {"anonymous": True}) == SMALL_SAMPLES
    assert authorizations(store.front) == {None}


@pytest.mark.parametrize("store", ["http", "gs", "az", "hf", "ais"], indirect=True)
@pytest.mark.parametrize(
    "given",
    [{"token": TOKEN}, {"credentials": lambda: TOKEN}, {"credentials": lambda: {"token": TOKEN}}],
    ids=["option", "function", "function-of-a-dict"],
)
def test_bearer_token_goes_to_the_store_alone(store, given):
    require(store.front, f"Bearer {TOKEN}")
    url = store.put("a.tar", SMALL)
    source = url if url.startswith("http") else store.url("*.tar")
    assert read(source, "dataset", storage_options=store.storage_options | given) == SMALL_SAMPLES
    if store.back is not store.front:
        assert authorizations(store.back) == {None}


@pytest.mark.parametrize(
    ("store", "variable"), [("hf", "HF_TOKEN"), ("ais", "AIS_AUTHN_TOKEN")], indirect=["store"]
)
def test_token_from_the_environment(store, server, home, monkeypatch, variable):
    write(home / ".cache/huggingface/token", b"older")
    require(store.front, f"Bearer {TOKEN}")
    url = store.put("a.tar", SMALL)
    with pytest.raises(PermissionError, match=variable):
        read(url, **store.options)
    monkeypatch.setenv(variable, TOKEN)
    assert read(url, **store.options) == read(server.put("a.tar", SMALL))
    assert authorizations(server) == {None}


@pytest.fixture(scope="module")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.mark.parametrize("place", ["path", "key", "variable", "gcloud"])
def test_google_service_account(store_of, server, home, monkeypatch, rsa_key, place):
    pem = rsa_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "client_email": "trainer@example.invalid",
        "private_key_id": "1",
        "private_key": pem.decode(),
        "token_uri": server.url,
    }
    name = ".config/gcloud/application_default_credentials.json" if place == "gcloud" else "a.json"
    path = write(home / name, json.dumps(account).encode())
    if place == "variable":
        set_variables(monkeypatch, GOOGLE_APPLICATION_CREDENTIALS=path)
    given = {"path": {"service_account": path}, "key": {"service_account_key": path.read_text()}}
    store = store_of("gs")
    options = store.storage_options | given.get(place, {})
    assert read(store.put("a.tar", SMALL), storage_options=options) == SMALL_SAMPLES
    for authorization in authorizations(store.front):
        signed, _, signature = authorization.removeprefix("Bearer ").rpartition(".")
        signature = base64.urlsafe_b64decode(f"{signature}==")
        rsa_key.public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())


@pytest.mark.parametrize("form", ["key", "connection-string"])
@pytest.mark.parametrize("place", ["options", "environment"])
def test_azure_account_key(store_of, monkeypatch, form, place):
    store = store_of("az")
    store.front.admits = lambda request: Azure.is_signed_with(AZURE_KEY, request)
    store.put("a b.tar", SMALL)
    endpoint = store.storage_options["endpoint"]
    if form == "key":
        given, options = (
            {"account_name": "account", "account_key": AZURE_KEY},
            {"endpoint": endpoint},
        )
    else:
        string = f"AccountName=account;AccountKey={AZURE_KEY};BlobEndpoint={endpoint};"
        given, options = {"connection_string": string}, {}
    if place == "environment":
        set_variables(monkeypatch, **{f"AZURE_STORAGE_{n.upper()}": v for n, v in given.items()})
    else:
        options |= given
    assert read(store.url("*.tar"), "dataset", retries=0, storage_options=options) == SMALL_SAMPLES


@pytest.mark.parametrize("prefix", ["", "?"])
def test_azure_sas_token(store_of, prefix):
    store = store_of("az")
    store.front.admits = lambda request: request.query.get("sig") == "hunter2+/="
    store.put("a.tar", SMALL)
    options = store.storage_options | {"sas_token": f"{prefix}sv=2024-05-04&sig=hunter2%2B%2F%3D"}
    assert read(store.url("*.tar"), storage_options=options) == SMALL_SAMPLES


def test_password_in_a_url(server):
    require(server, f"Basic {base64.b64encode(b'me:hunter2@/').decode()}")
    url = server.put("a.tar", SMALL).replace("//", "//me:hunter2%40%2F@")
    assert read(url, "dataset") == SMALL_SAMPLES


def test_each_scheme_has_its_own_options(store_of):
    stores = {"hf": store_of("hf"), "gs": store_of("gs"), "http": store_of("http")}
    options = {name: one.storage_options | {"token": name} for name, one in stores.items()}
    urls = [one.put("a.tar", SMALL) for one in stores.values()]
    assert read(urls, storage_options=options) == SMALL_SAMPLES * 3
    for name, one in stores.items():
        assert authorizations(one.front) == {f"Bearer {name}"}


# Functions


class Rotating:
    """Gives whatever `value` is, and notes the thread of each call."""

    def __init__(self, value):
        self.value, self.threads = value, []

    def __call__(self):
        self.threads.append(threading.get_ident())
        return self.value


def test_function_is_called_once_and_again_when_its_token_is_refused(server):
    tokens = Rotating("first")
    require(server, "Bearer first")
    data = sl.Dataset(server.put("a.tar", SMALL), storage_options={"credentials": tokens})
    assert len(list(data)) == 12
    assert len(tokens.threads) == 1
    assert threading.get_ident() not in tokens.threads
    tokens.value = "second"
    require(server, "Bearer second")
    assert data[3]["cls"] == b"3"
    require(server, "Bearer third")
    with pytest.raises(PermissionError):
        data[4]
    assert len(tokens.threads) == 3


@pytest.mark.parametrize("as_datetime", [True, False])
def test_function_is_called_again_by_the_time_of_expiry(server, as_datetime):
    expiry = datetime.now(UTC) + timedelta(seconds=0.3)
    tokens = Rotating({"token": "a", "expires_at": expiry if as_datetime else expiry.timestamp()})
    data = sl.Dataset(server.put("a.tar", SMALL), storage_options={"credentials": tokens})
    tokens.value = {"token": "b", "expires_at": time.time() + 3600}
    time.sleep(max(expiry.timestamp() + 1 - time.time(), 0))
    server.take_log()
    data[3]
    assert authorizations(server) == {"Bearer b"}


def test_function_that_fails_is_an_error_that_says_why(server):
    def expired():
        raise RuntimeError("log in again")

    url = server.put("a.tar", SMALL)
    for way in WAYS:
        with pytest.raises((RuntimeError, sl.ReadError), match="log in again"):
            read(url, way, retries=0, on_error="skip", storage_options={"credentials": expired})
    assert server.log == []


@pytest.mark.parametrize("value", [None, 3, {"tokn": "hunter2"}, "hunter2\nX-Other: 1"], ids=repr)
def test_function_that_gives_no_credentials_is_an_error(server, value):
    with pytest.raises((TypeError, ValueError, sl.ReadError)) as caught:
        read(server.put("a.tar", SMALL), retries=0, storage_options={"credentials": lambda: value})
    assert_shows_no_secret(caught.value)
    assert server.log == []
