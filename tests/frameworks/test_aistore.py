"""The AIStore example in the SDK's own server, on loopback. A stand-in plays the cluster's part."""

import contextlib
import http.client
import io
import os
import subprocess
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import PIL.Image
import psutil
import pytest
from builders import MEAN, STD, encode, jpeg, tar_bytes, write
from docs.pages import documented

aistore = pytest.importorskip("aistore")

EXAMPLE = Path(__file__).parents[2] / "examples" / "aistore_transformer.py"
TIMEOUT = 120

ORANGE = (255, 128, 0)
PICTURES = [encode(PIL.Image.new("RGB", (40, 30), ORANGE), "PNG"), jpeg(90, 120), jpeg(90, 120)]
SHARD = tar_bytes(
    member
    for n, picture in enumerate(PICTURES)
    for member in [(f"{n}.cls", b"%d" % (n + 7)), (f"{n}.jpg", picture)]
)


class Target(BaseHTTPRequestHandler):
    """An AIStore target, as far as a transformer sees one: it gives objects, and takes them."""

    def do_GET(self):
        data = self.server.objects.get(self.path)
        self.answer(404 if data is None else 200, data or b"")

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, b"")

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def target():
    with ThreadingHTTPServer(("127.0.0.1", 0), Target) as server:
        server.objects = {"/etl/bucket/a.tar": SHARD}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def port_of(process):
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        for connection in psutil.Process(process.pid).net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN:
                return connection.laddr.port
        time.sleep(0.05)
    pytest.fail("the transformer did not start")


@pytest.fixture(scope="module", params=["false", "true"], ids=["read by the SDK", "direct access"])
def ask(request, target):
    """Sends a request to the running example, and gives the status and the body."""
    settings = {
        "AIS_TARGET_URL": f"{target.url}/etl",
        "ETL_DIRECT_FQN": request.param,
        "no_proxy": "127.0.0.1",
    }
    command = [sys.executable, EXAMPLE, "--host", "127.0.0.1", "--port", "0"]

    def send(method, body=None, *, path="/bucket/a.tar", headers=None, **query):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as link:
            link.request(method, f"{path}?{urlencode(query)}", body, headers or {})
            response = link.getresponse()
            return response.status, response.read()

    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            port = port_of(process)
            yield send
        finally:
            process.kill()


@pytest.fixture(scope="module")
def pushed(ask):
    status, body = ask("PUT", SHARD)
    assert status == 200
    return body


def members(shard):
    with tarfile.open(fileobj=io.BytesIO(shard)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_a_pushed_shard_comes_back_with_normalized_crops_and_its_labels(pushed):
    found = members(pushed)
    assert list(found) == [f"{n}.{field}" for n in range(3) for field in ("cls", "npy")]
    assert [found[f"{n}.cls"] for n in range(3)] == [b"7", b"8", b"9"]
    assert {len(found[f"{n}.npy"]) for n in range(3)} == {301_184}
    assert found["1.npy"] != found["2.npy"]
    orange = np.load(io.BytesIO(found["0.npy"]))
    assert (orange.dtype, orange.shape) == (np.float16, (3, 224, 224))
    expected = (np.array(ORANGE) / 255 - MEAN) / STD
    assert np.abs(orange - expected[:, None, None]).max() < 0.002


def test_a_pull_fetches_the_shard_from_the_target(ask, pushed):
    assert ask("GET") == (200, pushed)


@pytest.mark.parametrize("method", ["PUT", "GET"])
def test_a_path_with_no_body_is_read_from_the_disk(ask, pushed, tmp_path, method):
    shard = write(tmp_path / "@ais" / "%ob" / "train {0..1}*.tar", SHARD)
    assert ask(method, path="/bucket/other.tar", etl_fqn=quote(str(shard))) == (200, pushed)


def test_a_path_to_no_file_is_not_found_and_never_a_pattern(ask, tmp_path):
    write(tmp_path / "a.tar", SHARD)
    assert ask("PUT", etl_fqn=tmp_path / "*.tar")[0] == 404


def test_the_arguments_are_the_seed(ask, pushed):
    assert ask("PUT", SHARD, etl_args=0) == (200, pushed)
    status, body = ask("PUT", SHARD, etl_args=1)
    assert status == 200
    assert members(body)["1.npy"] != members(pushed)["1.npy"]


def test_a_direct_put_delivers_the_shard_to_the_target(ask, pushed, target):
    assert ask("PUT", SHARD, headers={"ais-node-url": f"{target.url}/out/a.tar"}) == (204, b"")
    assert target.objects.pop("/etl/out/a.tar") == pushed


@pytest.mark.parametrize(
    "corrupt", [SHARD[:3000], tar_bytes([("0.jpg", b"no picture")])], ids=["cut", "bad image"]
)
def test_a_corrupt_shard_is_an_error_and_the_server_goes_on(ask, pushed, corrupt):
    assert ask("PUT", corrupt)[0] == 500
    assert ask("PUT", SHARD) == (200, pushed)


def test_the_manuals_code_asks_the_cluster_to_start_it(target, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with documented("aistore.md") as page:
        page.python(aistore=aistore, endpoint=target.url, image="shardline-etl")
    asked = target.objects["/v1/etl"].decode()
    assert all(word in asked for word in ["random-crop", "shardline-etl", EXAMPLE.name])
