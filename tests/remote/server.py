"""An HTTP server that keeps a log, and whose replies a test can spoil."""

import contextlib
import hashlib
import itertools
import re
import socket
import socketserver
import struct
import sys
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, quote, unquote, urlsplit

KIB, MIB = 2**10, 2**20
HANG = 60
"""Seconds after which a wait is taken for a hang."""

_clock = itertools.count(1_700_000_000)


class Blob:
    """One version of an object."""

    def __init__(self, data):
        self.data = data
        self.digest = hashlib.md5(data).hexdigest()
        self.modified = next(_clock)

    @property
    def validators(self):
        return {"ETag": f'"{self.digest}"', "Last-Modified": formatdate(self.modified, usegmt=True)}


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    client_port: int
    status: int = 0
    size: int = 0
    """Bytes of an object that the reply set out to send."""

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def start(self):
        """The first byte asked for."""
        match = re.match(r"bytes=(\d+)", self.headers.get("Range", ""))
        return int(match[1]) if match else 0

    @property
    def is_for_shard(self):
        return self.path.endswith((".tar", ".tfrecord", ".gz"))


@dataclass
class Reply:
    status: int
    body: bytes | memoryview = b""
    headers: dict = field(default_factory=dict)
    framing: str = "length"
    """Or "chunked", or "close" for a body that ends with its connection."""
    stop_at: int | None = None
    """The bytes of the body that are sent, or -1 for not even the headers."""
    then: str = "close"
    """What follows `stop_at`: "close", "reset" or "stall"."""
    pause: float = 0
    """Seconds before each 50 kB of the body."""


class Server:
    """Serves and takes `objects` by path, with ranges and preconditions."""

    def __init__(self):
        self.objects = {}
        self.log = []
        self.honours_ranges = self.honours_preconditions = True
        self.validators = ["ETag", "Last-Modified"]
        self.framing = "length"
        self.read_pause = 0
        """Seconds before each MiB of a request's body."""
        self.admits = lambda request: True
        self.refusal = 403
        self.stalled = threading.Event()
        self.healed = threading.Event()
        self.is_stopping = False
        self.spoiled = 0
        self._faults = []
        self._lock = threading.Lock()
        self._listener = _Listener(self)
        self.port = self._listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._listener.accept_all, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_stopping = True
        self.heal()
        self._listener.stop()
        assert not self._listener.crashes

    def put(self, name, data):
        self.objects[f"/{name}"] = Blob(data)
        return f"{self.url}/{quote(name)}"

    def inject(self, fault, *, times=sys.maxsize, when=lambda request: request.is_for_shard):
        """Pass replies through `fault(request, reply)`, which gives the reply to send."""
        with self._lock:
            self.healed.clear()
            self._faults.append([fault, times, when])

    def heal(self):
        """Spoil no more replies, and close the connections that have stalled."""
        with self._lock:
            self._faults.clear()
            self.healed.set()

    def take_log(self):
        """The requests since the last call."""
        with self._lock:
            log, self.log = self.log, []
        return log

    def wait_until_quiet(self):
        """Returns when no request has come for a while."""
        seen = -1
        while seen != (seen := len(self.log)):
            time.sleep(0.4)

    def answer(self, request):
        return self.serve(request, request.path)

    def headers_of(self, blob):
        return {name: blob.validators[name] for name in self.validators}

    def may_write(self, request, old):
        if expected := request.headers["If-Match"]:
            return old is not None and expected == old.validators["ETag"]
        return old is None or request.headers["If-None-Match"] != "*"

    def serve(self, request, path):
        if request.method == "PUT":
            if self.honours_preconditions and not self.may_write(request, self.objects.get(path)):
                return Reply(412)
            blob = self.objects[path] = Blob(request.body)
            return Reply(200, headers=self.headers_of(blob))
        if (blob := self.objects.get(path)) is None:
            return Reply(404, b"no such object")
        if request.method == "DELETE":
            del self.objects[path]
            return Reply(204)
        headers, data = self.headers_of(blob), memoryview(blob.data)
        expected = request.headers.get("If-Match")
        if self.honours_preconditions and expected not in (None, "*", headers.get("ETag")):
            return Reply(412)
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))
        if not (asked and self.honours_ranges):
            return Reply(200, data, headers, self.framing)
        first, last = asked.groups()
        start = int(first) if first else max(len(data) - int(last), 0)
        end = min(int(last) + 1, len(data)) if first and last else len(data)
        if start >= len(data):
            return Reply(416, headers={"Content-Range": f"bytes */{len(data)}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        return Reply(206, data[start:end], headers, self.framing)

    def reply_to(self, request):
        with self._lock:
            reply = self.answer(request) if self.admits(request) else Reply(self.refusal)
            for entry in self._faults:
                fault, times, when = entry
                if times and when(request):
                    entry[1] -= 1
                    self.spoiled += 1
                    reply = fault(request, reply)
                    break
            request.status = reply.status
            if reply.status in (200, 206) and request.method == "GET":
                request.size = len(reply.body[: reply.stop_at]) if reply.stop_at != -1 else 0
            self.log.append(request)
        return reply


class Relay(Server):
    """Passes requests on unchanged, so that a real server's replies can be spoiled."""

    def __init__(self, url):
        super().__init__()
        self._behind = urlsplit(url).netloc

    def answer(self, request):
        with contextlib.closing(HTTPConnection(self._behind, timeout=HANG)) as connection:
            connection.request(request.method, request.target, request.body, dict(request.headers))
            reply = connection.getresponse()
            headers = dict(reply.headers)
            headers.pop("Transfer-Encoding", None)
            return Reply(reply.status, reply.read(), headers)


def is_large(request):
    """Whether this asks for a shard's samples, and is no look-up or spot check."""
    first, _, last = request.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
    is_long = bool(first) and (not last or int(last) - int(first) > 48 * KIB)
    return request.is_for_shard and request.method == "GET" and is_long


def shard_bytes(log):
    return sum(request.size for request in log if request.is_for_shard)


def shard_requests(log):
    return [request for request in log if request.is_for_shard]


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, owner):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.owner = owner
        self.connections = set()
        self.crashes = []

    def accept_all(self):
        with self, contextlib.suppress(OSError):
            while True:
                connection, address = self.get_request()
                if self.owner.is_stopping:
                    return connection.close()
                self.connections.add(connection)
                self.process_request(connection, address)

    def stop(self):
        # A connection wakes `accept`, which closing the socket does not on every system.
        with contextlib.suppress(OSError):
            socket.create_connection(self.server_address).close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, *_):
        if not isinstance(error := sys.exception(), OSError):
            self.crashes.append(error)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        length, body = int(self.headers.get("Content-Length", 0)), bytearray()
        for start in range(0, length, MIB):
            time.sleep(self.server.owner.read_pause)
            body += self.rfile.read(min(MIB, length - start))
        if len(body := bytes(body)) < length:
            return
        request = Request(self.command, self.path, self.headers, body, self.client_address[1])
        reply = self.server.owner.reply_to(request)
        if reply.stop_at != -1:
            self._send(reply)
        if reply.stop_at is not None:
            self._break_off(reply.then)

    do_HEAD = do_DELETE = do_PUT = do_POST = do_CONNECT = do_GET

    def _send(self, reply):
        framing = {
            "length": {"Content-Length": len(reply.body)},
            "chunked": {"Transfer-Encoding": "chunked"},
            "close": {"Connection": "close"},
        }
        self.send_response(reply.status)
        for name, value in (framing[reply.framing] | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        body = reply.body[: reply.stop_at]
        is_chunked = reply.framing == "chunked"
        step = 50_000 if is_chunked or reply.pause else 64 * MIB
        for start in range(0, len(body), step):
            part = body[start : start + step]
            time.sleep(reply.pause)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part) if is_chunked else part)
        if is_chunked and reply.stop_at is None:
            self.wfile.write(b"0\r\n\r\n")

    def _break_off(self, how):
        self.close_connection = True
        if how == "stall":
            self.server.owner.stalled.set()
            self.server.owner.healed.wait()
        elif how == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
