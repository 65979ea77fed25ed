"""Where credentials must not go."""

import contextlib
import gzip
import itertools
import pickle
import warnings
from dataclasses import replace
from xml.sax.saxutils import escape

import pytest
import shardline as sl
from builders import files_in

from . import faults
from .data import SMALL, SMALL_SAMPLES, WAYS, loader, of_batches, read
from .keys import KEY, KEYS, TOKEN, assert_shows_no_secret, authorizations
from .server import Reply, Server
from .stores import LOGGING


@pytest.mark.parametrize("target", ["port", "host", "same"])
@pytest.mark.parametrize("secret", ["token", "password"])
def test_redirect_elsewhere_carries_nothing_of_the_users(server, start, target, secret):
    other = start(Server()) if target == "port" else server
    other.put("moved/a.tar", SMALL)
    base = other.url.replace("127.0.0.1", "localhost") if target == "host" else other.url
    moved = faults.status(302, {"Location": f"{base}/moved/a.tar"})
    server.inject(moved, when=lambda request: request.path == "/a.tar")
    url, options = f"{server.url}/a.tar?sig=hunter2", {"headers": {"X-Api-Key": "hunter2"}}
    if secret == "token":
        options["token"] = TOKEN
    else:
        url = url.replace("//", "//me:hunter2@")
    assert read(url, "dataset", storage_options=options) == SMALL_SAMPLES
    for request in server.log + other.log:
        is_trusted = target == "same" or not request.path.startswith("/moved")
        assert ("Authorization" in request.headers) == is_trusted
        assert ("hunter2" in f"{request.target}{request.headers}") == is_trusted


def test_redirect_from_s3_carries_no_signature_or_session_token(store_of, server):
    store = store_of("s3-stand-in")
    server.put("bucket/data/a.tar", SMALL)
    store.front.inject(faults.redirect(server.url, 307))
    options = store.storage_options | KEYS | {"token": TOKEN}
    assert read(store.url("a.tar"), storage_options=options) == SMALL_SAMPLES
    assert [r for r in server.log if KEY in str(r.headers) or TOKEN in str(r.headers)] == []


def test_hub_listing_sends_no_token_to_a_next_page_elsewhere(store_of, server):
    hub = store_of("hf")
    hub.put("a.tar", SMALL)
    link = {"Link": f'<{server.put("page", b"[]")}>; rel="next"'}
    hub.front.inject(
        lambda request, reply: replace(reply, headers=reply.headers | link),
        when=lambda request: "/tree/" in request.path,
    )
    with contextlib.suppress(sl.ReadError):
        read(hub.url("*.tar"), storage_options=hub.storage_options | {"token": TOKEN})
    assert hub.front.spoiled
    assert authorizations(server) <= {None}


def test_redirect_from_a_token_service_does_not_carry_the_secret(store_of, start, server):
    store, authority = store_of("az"), start(Server())
    authority.inject(faults.redirect(server.url, 307), when=lambda request: True)
    client = {"client_id": "i", "tenant_id": "t", "client_secret": "hunter2"}
    options = store.storage_options | client | {"authority_host": authority.url}
    with pytest.raises(sl.ReadError, match="redirect") as caught:
        read(store.put("a.tar", SMALL), retries=0, storage_options=options)
    assert {(r.method, b"hunter2" in r.body) for r in authority.log} == {("POST", True)}
    assert server.log == []
    assert_shows_no_secret(caught.value)


@pytest.mark.parametrize("form", ["mix", "list", "index-folder"])
@pytest.mark.parametrize("name", ["a.tar", "*.tar"])
def test_flat_options_for_two_schemes_are_refused_before_any_request(
    store_of, server, monkeypatch, form, name
):
    hub = store_of("hf")
    hub.put("a.tar", SMALL)
    monkeypatch.setenv("HF_ENDPOINT", hub.front.url)
    first, second = hub.url(name), server.put("b.tar", SMALL)
    sources, options = {
        "mix": (sl.Mix([first, second]), {"steps_per_epoch": 2}),
        "list": ([first, second], {}),
        "index-folder": (first, {"index": f"{server.url}/indexes"}),
    }[form]
    with pytest.raises(ValueError, match="several schemes"):
        loader(sources, storage_options={"token": TOKEN}, **options)
    if form == "list":
        for way in WAYS:
            with pytest.raises(ValueError, match="several schemes"):
                read(sources, way, storage_options={"token": TOKEN})
    assert hub.front.log == server.log == []


def with_secrets(store, url):
    """A source and options that hold every secret which the store takes."""
    if url.startswith("http"):
        source = url.replace("//", "//me:hunter2@") + "?Signature=hunter2"
        return source, {"storage_options": {"headers": {"X-Api-Key": "hunter2"}}}
    secrets = {"s3": KEYS | {"token": TOKEN}, "az": {"sas_token": "sv=1&sig=hunter2"}}
    return url, {"storage_options": store.storage_options | secrets.get(url[:2], {"token": TOKEN})}


def echo(code):
    """As S3 does, whose errors quote the request."""

    def fault(request, reply):
        quoted = escape(f"{request.target}\n{request.headers}")
        body = f"<Error><Code>Denied</Code><CanonicalRequest>{quoted}</CanonicalRequest></Error>"
        return Reply(code, body.encode())

    return fault


@pytest.mark.parametrize("store", LOGGING, indirect=True)
def test_errors_show_no_secret(store):
    source, options = with_secrets(store, store.put("a.tar", SMALL))
    # A redirect whose body is cut would still be followed.
    breaks = [faults.before_headers("reset"), lambda request, reply: Reply(200, b"cut", stop_at=0)]
    for fault in [*map(echo, [400, 403, 404, 503]), *breaks, faults.redirect("")]:
        for server in {store.front, store.back}:
            server.inject(fault, when=lambda request: True)
            globs = [] if source.startswith("http") or server is not store.front else ["*.tar"]
            for one in [source, *map(store.url, globs)]:
                with pytest.raises(OSError, match=r"\.tar|bucket|owner") as caught:
                    read(one, retries=0, **options)
                assert_shows_no_secret(caught.value)
            server.heal()


@pytest.mark.parametrize("store", LOGGING, indirect=True)
def test_nothing_that_is_shown_or_saved_holds_a_secret(store, tmp_path, cache):
    url = store.put("a.tar", SMALL)
    source, options = with_secrets(store, url)
    options["cache_dir"] = tmp_path / "bytes"
    reader, data = sl.read_tar(source, **options), sl.Dataset(source, **options)
    assert next(reader)["__url__"] == data[0]["__url__"] == url
    mix = sl.Mix([source, [source], data])
    cut, _ = with_secrets(store, store.put("cut.tar", SMALL[:20_000]))
    packed, _ = with_secrets(store, store.put("packed.tar", gzip.compress(SMALL)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        loaders = [loader(one, steps_per_epoch=2, **options) for one in (source, data, mix)]
        states = [(len(list(one)), one.state_dict(), one.stats()) for one in loaders]
        read(cut, on_error="skip", **options)
    errors = []
    for bad in (cut, packed):
        with pytest.raises((ValueError, sl.Error)) as error:
            sl.Dataset(bad, **options)
        errors.append(error.value)
    sl.write_index(source, folder=tmp_path / "indexes", storage_options=options["storage_options"])
    stored = [(path, path.read_bytes()) for path in files_in(tmp_path) + files_in(cache)]
    notices = [one.message for one in caught]
    assert {type(notice) for notice in notices} >= {UserWarning, sl.DataWarning}
    assert_shows_no_secret(reader, data, mix, *loaders, states, *notices, *errors, stored)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("http://me:hunter2@127.0.0.1:port/a.tar?sig=hunter2", {}),
        ("htp://me:hunter2@127.0.0.1/a.tar?sig=hunter2", {}),
        ("{server}/a.tar", {"tokn": "hunter2"}),
        ("{server}/a.tar", {"token": ["hunter2"]}),
        ("{server}/a.tar", {"token": "hunter2\0"}),
        ("{server}/a.tar", {"headers": "X-Api-Key: hunter2"}),
        ("{server}/a.tar", {"headers": {"X-Api-Key": "hunter2\n"}}),
        ("s3://b/a.tar", {"endpoint": "{server}", "secret_access_key": "hunter2"}),
        ("gs://b/a.tar", {"endpoint": "{server}", "service_account_key": '"hunter2"'}),
        ("az://b/a.tar", {"endpoint": "{server}", "connection_string": "hunter2"}),
        ("az://b/a.tar", {"endpoint": "{server}", "account_name": "a", "account_key": "hunter2!"}),
    ],
    ids=itertools.count(),
)
def test_complaint_about_an_argument_shows_no_secret(server, source, options):
    options = options | ({"endpoint": server.url} if "endpoint" in options else {})
    with pytest.raises((TypeError, ValueError, OSError)) as caught:
        read(source.format(server=server.url), retries=0, storage_options=options)
    assert_shows_no_secret(caught.value)


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize("mark", "/#?")
def test_password_that_is_not_escaped_is_not_shown(server, scheme, mark):
    place = "bucket" if scheme == "s3" else f"127.0.0.1:{server.port}"
    url = f"{scheme}://me:hunter2{mark}hunter2@{place}/a.tar"
    options = {"s3": {"endpoint": server.url, "anonymous": True}}
    with pytest.raises((ValueError, OSError), match=f"{place}/a.tar") as caught:
        read(url, retries=0, storage_options=options)
    assert_shows_no_secret(caught.value, sl.Mix([url]))


def test_state_does_not_depend_on_a_signature(server):
    url = server.put("a.tar", SMALL)
    for index in (True, False):
        first, second = (loader(f"{url}?sig={n}", index=index) for n in range(2))
        assert first.state_dict() == second.state_dict()


def test_pickle_keeps_the_credentials(server):
    server.admits = lambda request: request.query and request.headers["Authorization"]
    url, options = server.put("a.tar", SMALL) + "?sig=x", {"storage_options": {"token": TOKEN}}
    for index in (True, False):
        copy = pickle.loads(pickle.dumps(loader(url, index=index, **options)))
        assert list(of_batches(copy)) == SMALL_SAMPLES
    assert pickle.loads(pickle.dumps(sl.Dataset(url, **options)[2:]))[1]["cls"] == b"3"
