"""Credentials that are renewed during a run, and whose renewal fails."""

import itertools
import threading
import time

import pytest
import shardline as sl
from builders import write

from . import faults
from .data import SMALL, SMALL_SAMPLES, of_samples, read
from .keys import AZURE_KEY, assert_shows_no_secret, authorizations, require
from .server import HANG
from .token_services import Metadata, OAuth, Sts


def every(request):
    return True


class Flaky:
    """Gives tokens 1, 2 ... that last for `lifetime`, unless it has `failures` left."""

    def __init__(self, lifetime, failures=0):
        self.lifetime, self.failures, self._numbers = lifetime, failures, itertools.count(1)
        self.calls = 0

    def __call__(self):
        self.calls += 1
        if self.failures:
            self.failures -= 1
            raise ConnectionError("the service is down")
        self.expires_at = time.time() + self.lifetime
        return {"token": str(next(self._numbers)), "expires_at": self.expires_at}

    def wait_until(self, share):
        time.sleep(max(self.expires_at - self.lifetime * (1 - share) - time.time(), 0))


def dataset(server, function, **options):
    url = server.put("a.tar", SMALL)
    return sl.Dataset(url, storage_options={"credentials": function}, **options)


def test_renewal_that_hangs_is_bounded_by_the_timeout(server):
    tokens, released = Flaky(0.5), threading.Event()

    def hanging():
        return released.wait(HANG) if tokens.calls else tokens()

    data = dataset(server, hanging, retries=0, timeout=0.2)
    tokens.wait_until(1.01)
    with pytest.raises(sl.ReadError, match="cannot renew the credentials: no answer"):
        list(of_samples(data))
    released.set()


def test_old_token_is_kept_while_it_is_valid(server):
    data = dataset(server, tokens := Flaky(4), retries=0)
    tokens.failures = 100
    tokens.wait_until(0.51)
    assert list(of_samples(data)) == SMALL_SAMPLES
    assert (authorizations(server), tokens.calls) == ({"Bearer 1"}, 2)


def test_slow_renewal_holds_up_no_other_request(server):
    tokens, has_begun, may_end = Flaky(4), threading.Event(), threading.Event()

    def slow():
        if tokens.calls:
            has_begun.set()
            may_end.wait()
        return tokens()

    data = dataset(server, slow)
    tokens.wait_until(0.51)
    (renewing := threading.Thread(target=data.__getitem__, args=[0])).start()
    try:
        assert has_begun.wait(HANG)
        assert data[1]["cls"] == b"1"
    finally:
        may_end.set()
        renewing.join()


@pytest.mark.parametrize("lifetime", [0.2, 3600], ids=["expired", "refused"])
def test_renewal_that_is_needed_is_retried(server, lifetime):
    data = dataset(server, tokens := Flaky(lifetime), retries=2)
    time.sleep(0.2)
    given = tokens.calls
    tokens.lifetime, tokens.failures = 3600, 3 + 2
    require(server, f"Bearer {given + 1}")
    with pytest.raises(sl.ReadError, match=r"cannot renew.*the service is down.*3 tries"):
        data[0]
    assert data[0]["cls"] == b"0"


def test_first_call_is_retried_a_few_times(server):
    assert len(dataset(server, Flaky(3600, failures=2))) == 12
    with pytest.raises(ConnectionError):
        dataset(server, tokens := Flaky(3600, failures=100))
    assert tokens.calls == 4


@pytest.fixture(params=["web-identity", "instance-role", "azure-application"])
def renewing(request, store_of, start, tmp_path):
    """A store, its token service, and options with which each request renews the credentials."""
    kinds = {"web-identity": Sts, "instance-role": Metadata}
    service = start(kinds.get(request.param, OAuth)(lifetime=100))
    file = write(tmp_path / "token", b"identity")
    kind, options = {
        "web-identity": (
            "s3-stand-in",
            {"web_identity_token_file": file, "role_arn": "arn", "endpoint_url_sts": service.url},
        ),
        "instance-role": ("s3-stand-in", {"instance_role": True, "metadata_endpoint": service.url}),
        "azure-application": (
            "az",
            {
                "client_id": "a",
                "client_secret": AZURE_KEY,
                "tenant_id": "b",
                "authority_host": service.url,
            },
        ),
    }[request.param]
    store = store_of(kind)
    store.storage_options |= options
    return store, service


def test_fetched_keys_are_kept_until_the_store_refuses_them(renewing):
    store, service = renewing
    data = sl.Dataset(store.put("a.tar", SMALL), retries=1, **store.options)
    service.inject(faults.status(400), when=every)
    time.sleep(0.15)
    assert list(of_samples(data)) == SMALL_SAMPLES
    assert service.spoiled == 1
    store.front.inject(faults.status(403), times=3)
    with pytest.raises(sl.ReadError, match=r"cannot get credentials.*400") as caught:
        data[0]
    assert_shows_no_secret(caught.value)
    service.heal()
    store.front.heal()
    assert data[0]["cls"] == b"0"


@pytest.mark.parametrize("renewing", ["web-identity"], indirect=True)
@pytest.mark.parametrize("code", ["Throttling", "IDPCommunicationError"])
@pytest.mark.parametrize("name", ["a.tar", "*.tar"])
def test_token_service_that_throttles_is_asked_again(renewing, code, name):
    store, service = renewing
    store.put("a.tar", SMALL)
    service.inject(faults.s3_error(400, code), times=2, when=every)
    assert read(store.url(name), **store.options) == SMALL_SAMPLES


def test_headers_go_to_the_store_and_not_to_its_token_service(renewing):
    store, service = renewing
    options = store.storage_options | {"headers": {"X-Mine": "1"}}
    assert read(store.put("a.tar", SMALL), storage_options=options) == SMALL_SAMPLES
    assert {request.headers["X-Mine"] for request in service.log} == {None}
    assert {request.headers["X-Mine"] for request in store.front.log} == {"1"}


def test_denial_of_a_missing_key_does_not_wait_for_a_renewal(server):
    tokens = Flaky(3600)
    options = {"storage_options": {"credentials": tokens}, "max_samples": 1, "retries": 0}
    server.inject(faults.s3_error(403, "AccessDenied"), when=lambda one: one.method == "GET")
    with sl.TarWriter(f"{server.url}/%d.tar", **options) as writer:
        tokens.failures = 100
        for key in "abc":
            writer.write({"__key__": key, "cls": 0})
    assert len(server.objects) == 3
