"""A Ray cluster of two nodes, and its driver: python ray_job.py DESCRIPTOR

It runs the calls that arrive on the descriptor, and sends back each result or exception. It must
be started in a network namespace of its own, since Ray looks for cloud metadata servers.
"""

import contextlib
import fcntl
import os
import signal
import socket
import struct
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
import ray
import shardline.ray
from killed_run import Bucket
from ray.cluster_utils import Cluster

CPUS_PER_NODE = 2
PATIENCE = 180


def read(
    sources, fields, *, blocks=None, cpus=CPUS_PER_NODE, limit=None, replacement=None, **options
):
    source = shardline.ray.Datasource(sources, fields, **options)
    if replacement:
        replacement.replace(sources)
    data = ray.data.read_datasource(source, override_num_blocks=blocks, num_cpus=cpus)
    return data.take_all() if limit is None else data.limit(limit).take_all()


def count(sources, fields, **options):
    source = shardline.ray.Datasource(sources, fields, **options)
    return ray.data.read_datasource(source, override_num_blocks=3, num_cpus=CPUS_PER_NODE).count()


def transform(*arguments, folder=".", **options):
    with contextlib.chdir(folder):
        return shardline.ray.transform(*arguments, **{"num_cpus": CPUS_PER_NODE} | options)


def run_blocks(folder, *blocks):
    """Gives the shape of the last batch."""
    names = {}
    with contextlib.chdir(folder):
        for block in blocks:
            exec(block, names)
    return names["batch"]["image"].shape


def transform_until_idle(*arguments, **options):
    """Whether it fails or not, waits for the cluster to have nothing left to do."""
    try:
        return transform(*arguments, **options)
    finally:
        wait_until_idle()


def wait_until_idle():
    deadline = time.monotonic() + PATIENCE / 2
    while ray.available_resources().get("CPU") != ray.cluster_resources()["CPU"]:
        if time.monotonic() > deadline:
            raise TimeoutError("a task is still running")
        time.sleep(0.1)


def killed_and_run_again(arguments, fatal_key):
    return bucket.run_twice(arguments, fatal_key, wait_until_idle)


def served(name, paths, *arguments, hold=0, kill=False, outages=0, **options):
    """Makes a call with `paths` behind URLs, and describes the first `hold` workers that read."""
    with Server(paths[0].parent, hold, kill, outages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{path.name}" for path in paths]
        try:
            return globals()[name](urls, *arguments, **options), server.seen
        finally:
            server.released.set()
            server.shutdown()


class Server(ThreadingHTTPServer):
    """Stops in the middle of its shards until `hold` workers are there, and can then kill one.

    The first `outages` downloads by workers break off instead.
    """

    def __init__(self, folder, hold, kill, outages):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.hold, self.kill, self.outages = folder, hold, kill, outages
        self.held, self.seen = {}, []
        self.lock, self.released = threading.Lock(), threading.Event()

    def pause(self, client_port):
        worker = None if self.released.is_set() else owner_of(client_port)
        if worker is None:
            return
        with self.lock:
            if self.outages:
                self.outages -= 1
                raise ConnectionAbortedError
            self.held[worker.pid] = worker
            if len(self.held) >= self.hold and not self.released.is_set():
                self.seen = [describe(one) for one in self.held.values()]
                if self.kill:
                    os.kill(next(iter(self.held)), signal.SIGKILL)
                self.released.set()
        self.released.wait(PATIENCE)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", (self.server.folder / self.path[1:]).stat().st_size)
        self.end_headers()

    def do_GET(self):
        if not (self.server.folder / self.path[1:]).exists():
            self.send_error(404)
            return
        self.do_HEAD()
        data = (self.server.folder / self.path[1:]).read_bytes()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(data[: len(data) * 3 // 4])
            self.server.pause(self.client_address[1])
            self.wfile.write(data[len(data) * 3 // 4 :])

    def log_message(self, *_):
        pass


def owner_of(port):
    """The process that the cluster started and that has a connection from this port."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if any(one.laddr.port == port for one in process.net_connections("tcp")):
                return process
    return None


def describe(worker):
    names = []
    for path in Path(f"/proc/{worker.pid}/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            names.append(path.read_text().strip())
    return {"node": worker.ppid(), "threads": names.count("shardline-work")}


def bring_up_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def without_ray(error):
    """The exception in a form that the tests can load without importing Ray."""
    if not isinstance(error, ray.exceptions.RayError):
        return error
    # Only if the caller's `except` would have caught it under that class.
    cause = getattr(error, "cause", None)
    if cause is not None and isinstance(error, type(cause)):
        return cause
    return RuntimeError(f"{type(error).__name__}: {error}")


def serve(connection):
    while True:
        try:
            name, arguments, options = connection.recv()
        except EOFError:
            return
        try:
            connection.send((globals()[name](*arguments, **options), None))
        except Exception as error:
            traceback.print_exc()
            connection.send((None, without_ray(error)))


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this needs a network namespace that has only loopback")
    bring_up_loopback()
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    global bucket
    # Now, so that the nodes have its address, and its slow start passes during other tests.
    bucket, cluster = Bucket(), Cluster()
    node = {"num_cpus": CPUS_PER_NODE, "object_store_memory": 100 << 20}
    cluster.add_node(include_dashboard=False, **node)
    cluster.add_node(**node)
    ray.init(address=cluster.address)
    os.environ["RAY_ADDRESS"] = cluster.address
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    # Small, so that a task has handed some blocks on by the time that it is killed.
    context.target_max_block_size = 1 << 20
    serve(connection)


if __name__ == "__main__":
    main()
