"""Servers as fixtures, and an environment that holds no credentials and leads to no other host."""

import contextlib
import os

import pytest

from .programs import GET_WEED, NGINX, WEED, Nginx, Seaweed
from .server import Server
from .stores import STORES, open_store

_PREFIXES = ("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "AZURE_", "HF_", "HUGGING", "AIS_", "XDG_")
_NAMES = ("STORAGE_EMULATOR_HOST", "SERVICE_ACCOUNT", "IDENTITY_ENDPOINT", "MSI_ENDPOINT")


@pytest.fixture(scope="package", autouse=True)
def dead_end(tmp_path_factory):
    """The proxy at which a request for any other host ends."""
    with Server() as proxy, pytest.MonkeyPatch.context() as patch:
        proxy.admits = lambda request: False
        for name in list(os.environ):
            if name.startswith(_PREFIXES) or name in _NAMES or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HTTP_PROXY", proxy.url)
        patch.setenv("HTTPS_PROXY", proxy.url)
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
            patch.setenv(name, f"127.0.0.1:{proxy.port}")
        yield proxy


@pytest.fixture(autouse=True)
def _stay_on_loopback(dead_end, cache):
    yield
    assert [request.target for request in dead_end.take_log()] == []


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """An empty home folder, for one test alone."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture(scope="package")
def nginx(server_programs, tmp_path_factory):
    if not NGINX:
        pytest.skip("nginx is not installed")
    with Nginx(tmp_path_factory.mktemp("nginx")) as server:
        yield server.ready()


@pytest.fixture(scope="package", autouse=True)
def _starting_seaweed(tmp_path_factory, dead_end, pytestconfig):
    """SeaweedFS takes no upload in its first 15 seconds, so other tests run meanwhile."""
    wanted = WEED and not pytestconfig.getoption("quick")
    with Seaweed(tmp_path_factory.mktemp("seaweed")) if wanted else contextlib.nullcontext() as one:
        yield one


@pytest.fixture(scope="package")
def seaweed(server_programs, _starting_seaweed):
    if not WEED:
        pytest.skip(f"SeaweedFS is not installed: {GET_WEED}")
    return _starting_seaweed.ready()


@pytest.fixture
def start():
    """Keeps a server, or any other context, until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def server(start):
    return start(Server())


@pytest.fixture
def store_of(request, start):
    return lambda kind: start(open_store(kind, request.getfixturevalue))


@pytest.fixture(params=STORES)
def store(request, store_of):
    return store_of(request.param)
