"""Runs a program against an S3 server, kills it at one of its uploads, and runs it again."""

import contextlib
import itertools
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from remote.programs import WEED, Seaweed


class Bucket(contextlib.ExitStack):
    """The server behind a relay. Processes that start from now on are led to it."""

    def __init__(self):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.server = WEED and self.enter_context(Seaweed(folder))
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._fatal, self._program = None, None
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        os.environ |= {"AWS_ACCESS_KEY_ID": Seaweed.KEY, "AWS_SECRET_ACCESS_KEY": Seaweed.SECRET}
        threading.Thread(target=self._accept, daemon=True).start()

    def run_twice(self, arguments, fatal_key, settle):
        """Both outcomes, and the bucket's objects after each. `settle` waits for stray tasks."""
        self.server.ready()
        self._fatal, runs = f"PUT /bucket/{fatal_key} ".encode(), []
        for _ in range(2):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            self._program = subprocess.Popen([sys.executable, *arguments], **pipes)
            output = self._program.communicate()[0]
            settle()
            self._fatal = None
            runs.append((self._program.returncode, output, self._objects()))
        return runs

    def _objects(self):
        client = self.server.client
        keys = (own["Key"] for own in client.list_objects_v2(Bucket="bucket")["Contents"])
        return {key: client.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys}

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", int(self.server.url.split(":")[2])))
                for work, ends in ((self._requests, (near, far)), (self._replies, (far, near))):
                    threading.Thread(target=work, args=ends, daemon=True).start()

    def _requests(self, source, sink):
        """Only whole ones. SeaweedFS would store what there is of a cut upload, unlike S3."""
        with contextlib.suppress(OSError), source.makefile("rb") as lines:
            while head := b"".join(itertools.takewhile(bytes.strip, lines)):
                length = int(re.search(rb"(?im)^content-length: *(\d+)|\Z", head)[1] or 0)
                if self._fatal and head.startswith(self._fatal):
                    self._program.kill()
                    break
                if len(body := lines.read(length)) == length:
                    sink.sendall(head + b"\r\n" + body)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _replies(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
