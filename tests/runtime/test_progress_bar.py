"""The progress bar of a long scan."""

import contextlib
import fcntl
import os
import pty
import re
import signal
import subprocess
import sys
import time

import pytest
from builders import numbered_shards

pytestmark = pytest.mark.usefixtures("cache")


LONG_SECONDS = 1.2


def stderr_of_a_long_scan(paths, reader, writer):
    """A lease holds up the opening of the last shard, as a slow file system would."""
    code = "import sys, shardline as sl; sl.Dataset(sys.argv[1:])"
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with paths[-1].open("r+b") as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        process = subprocess.Popen(
            [sys.executable, "-c", code, *paths], stderr=writer, env=os.environ | {"TERM": "xterm"}
        )
        os.close(writer)
        while fcntl.fcntl(leased, fcntl.F_GETLEASE) == fcntl.F_WRLCK and process.poll() is None:
            time.sleep(0.01)
        time.sleep(LONG_SECONDS)
    signal.signal(signal.SIGIO, previous)
    shown = b""
    # A terminal ends with an error, and a pipe with an empty read.
    with open(reader, "rb", buffering=0) as stream, contextlib.suppress(OSError):
        while chunk := stream.read(4096):
            shown += chunk
    assert process.wait() == 0, shown
    return shown


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file leases")
def test_long_scan_shows_its_progress_on_a_terminal_and_nowhere_else(tmp_path):
    shown = stderr_of_a_long_scan(numbered_shards(tmp_path / "a", [2] * 7), *pty.openpty())
    assert re.search(rb"\d/7", shown)
    assert b"/7" not in stderr_of_a_long_scan(numbered_shards(tmp_path / "b", [2] * 7), *os.pipe())
