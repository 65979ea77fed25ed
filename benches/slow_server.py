"""An HTTP server on loopback that is as slow as an object store, and fails on request.

It shares the cores with the loader that is measured, so nothing it sends passes through Python.
"""

import contextlib
import multiprocessing
import os
import random
import re
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus
from multiprocessing.connection import Connection
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

HOST = "127.0.0.1"
LATENCY_SECONDS = 0.030
BYTES_PER_SECOND = 50e6
SLICE_BYTES = 2**20
BACKLOG = 1024

Fault = Literal["503", "reset", "cut"]
FAULTS: tuple[Fault, ...] = ("503", "reset", "cut")


class Traffic(NamedTuple):
    """What a server has done since it started."""

    requests: int
    faults: int
    body_bytes: int
    cpu_seconds: float


class Server:
    """A running server, seen from the harness."""

    def __init__(self, control: Connection) -> None:
        self._control = control
        self.url = f"http://{HOST}:{control.recv()}"

    def traffic(self) -> Traffic:
        self._control.send(None)
        return Traffic(*self._control.recv())


@contextlib.contextmanager
def serving(folder: str, *, failing: float = 0, seed: int = 0) -> Iterator[Server]:
    """Serve a folder's files from a new process, which fails the share `failing` of requests."""
    context = multiprocessing.get_context("spawn")
    control, theirs = context.Pipe()
    process = context.Process(target=_run, args=(theirs, folder, failing, seed), daemon=True)
    with theirs:
        process.start()
    try:
        yield Server(control)
    finally:
        process.kill()
        process.join()
        control.close()


def _run(control: Connection, folder: str, failing: float, seed: int) -> None:
    store = _Store(Path(folder), failing, seed)
    listener = socket.create_server((HOST, 0), backlog=BACKLOG)
    threading.Thread(target=store.accept, args=(listener,), daemon=True).start()
    start = time.process_time()
    control.send(listener.getsockname()[1])
    # The end of the pipe stops a server whose harness was killed.
    with contextlib.suppress(EOFError):
        while True:
            control.recv()
            control.send((*store.counts(), time.process_time() - start))


class _Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]


class _Store:
    """Answers each connection on a thread, which is nearly always asleep or in `sendfile`."""

    def __init__(self, folder: Path, failing: float, seed: int) -> None:
        self._files = {f"/{path.name}": path for path in folder.iterdir() if path.is_file()}
        self._folder, self._failing = folder, failing
        self._random = random.Random(seed)
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def counts(self) -> tuple[int, int, int]:
        with self._lock:
            return self._counts["requests"], self._counts["faults"], self._counts["bytes"]

    def accept(self, listener: socket.socket) -> None:
        while True:
            peer, _ = listener.accept()
            threading.Thread(target=self._converse, args=(peer,), daemon=True).start()

    def _converse(self, peer: socket.socket) -> None:
        with contextlib.suppress(ConnectionError), peer, peer.makefile("rb") as lines:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while request := _read_request(lines):
                if request.method == "PUT":
                    self._store(request, lines)
                if not self._answer(peer, request):
                    break

    def _store(self, request: _Request, body: BinaryIO) -> None:
        """Takes an upload as slowly as a body is sent. Conditions are ignored."""
        path, left = self._folder / Path(request.path).name, int(request.headers["content-length"])
        due = time.monotonic() + left / BYTES_PER_SECOND
        with path.open("wb") as file:
            while left and (part := body.read(min(left, SLICE_BYTES))):
                left -= file.write(part)
        time.sleep(max(due - time.monotonic(), 0))
        self._files[request.path] = path

    def _answer(self, peer: socket.socket, request: _Request) -> bool:
        """Returns whether the connection stays open."""
        fault, share = self._draw()
        time.sleep(LATENCY_SECONDS)
        if fault == "503":
            _send_head(peer, HTTPStatus.SERVICE_UNAVAILABLE)
            return True
        path = self._files.get(request.path)
        status, headers, span = _reply(request, path)
        has_body = request.method == "GET" and bool(span)
        if fault == "reset" or (fault == "cut" and not has_body):
            # Closing without lingering sends a reset.
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return False
        _send_head(peer, status, len(span), headers)
        if path and has_body:
            self._send_body(peer, path, span[: int(len(span) * share)] if fault else span)
        return not fault and request.headers.get("connection") != "close"

    def _draw(self) -> tuple[Fault | None, float]:
        """Count a request, and give its fault and the share of its body that a cut leaves."""
        with self._lock:
            self._counts["requests"] += 1
            if self._random.random() >= self._failing:
                return None, 1
            self._counts["faults"] += 1
            return self._random.choice(FAULTS), self._random.random()

    def _send_body(self, peer: socket.socket, path: Path, span: range) -> None:
        """A slice leaves when its last byte is due, so that no body, however short, is early."""
        due, offset = time.monotonic(), span.start
        with path.open("rb", buffering=0) as file:
            while offset < span.stop:
                count = min(SLICE_BYTES, span.stop - offset)
                now = time.monotonic()
                # A late wake-up is made good, but a reader that stalls saves up at most one slice.
                due = max(due + count / BYTES_PER_SECOND, now)
                time.sleep(due - now)
                sent = os.sendfile(peer.fileno(), file.fileno(), offset, count)
                if not sent:
                    raise OSError(f"{path} shrank while it was served")
                offset += sent
                with self._lock:
                    self._counts["bytes"] += sent


def _read_request(lines: BinaryIO) -> _Request | None:
    words = lines.readline().decode("latin-1").split()
    if len(words) != 3:
        return None
    headers = {}
    while line := lines.readline().strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name.lower()] = value.strip()
    return _Request(words[0], words[1].partition("?")[0], headers)


def _reply(request: _Request, path: Path | None) -> tuple[HTTPStatus, dict[str, str], range]:
    """The status, the headers, and the bytes of the file that make the body."""
    if request.method == "PUT":
        return HTTPStatus.CREATED, {}, range(0)
    if request.method not in ("GET", "HEAD"):
        return HTTPStatus.METHOD_NOT_ALLOWED, {}, range(0)
    if path is None:
        return HTTPStatus.NOT_FOUND, {}, range(0)
    stat = path.stat()
    size, etag = stat.st_size, f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"'
    headers = {"ETag": etag, "Accept-Ranges": "bytes"}
    if request.headers.get("if-match", etag) != etag:
        return HTTPStatus.PRECONDITION_FAILED, headers, range(0)
    span = _span(request.headers.get("range", ""), size)
    if span is None:
        return HTTPStatus.OK, headers, range(size)
    if not span:
        headers["Content-Range"] = f"bytes */{size}"
        return HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, headers, span
    headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
    return HTTPStatus.PARTIAL_CONTENT, headers, span


def _span(header: str, size: int) -> range | None:
    """Like S3, this takes one range, and ignores a header that asks for anything else."""
    if match := re.fullmatch(r"bytes=(\d+)-(\d*)", header):
        return range(int(match[1]), min(int(match[2] or size) + 1, size))
    if match := re.fullmatch(r"bytes=-(\d+)", header):
        return range(max(size - int(match[1]), 0), size)
    return None


def _send_head(
    peer: socket.socket, status: HTTPStatus, length: int = 0, headers: dict[str, str] | None = None
) -> None:
    lines = [f"HTTP/1.1 {status.value} {status.phrase}", f"Content-Length: {length}"]
    lines += [f"{name}: {value}" for name, value in (headers or {}).items()]
    peer.sendall("\r\n".join([*lines, "", ""]).encode())
