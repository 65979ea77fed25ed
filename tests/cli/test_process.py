"""The command as a process: pipes, signals and terminals."""

import contextlib
import io
import os
import pty
import select
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from builders import TAR_END, numbered_shards, tar_member
from shardline._cli import program

from .reading import untar

pytestmark = pytest.mark.slow

HANG = 60


def start(line, **streams):
    command = [sys.executable, "-m", "shardline", *line.split()]
    return subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams)


def drain(terminal):
    shown = b""
    with open(terminal, "rb", buffering=0) as stream, contextlib.suppress(OSError):
        while chunk := stream.read(4096):
            shown += chunk
    return shown


def test_the_installed_script_is_this_program():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert EntryPoint("", project["scripts"]["shardline"], "").load() is program


def test_imagenet_job_from_pipe_to_pipe(tar):
    process = start("transform - - --imagenet-train", stdin=PIPE, stdout=PIPE)
    samples = untar(process.communicate(tar.read_bytes(), HANG)[0])
    assert process.returncode == 0
    assert [sample["cls"] for sample in samples.values()] == [b"%d" % n for n in range(6)]
    for sample in samples.values():
        assert sample.keys() == {"cls", "npy"}
        assert len(sample["npy"]) == 301_184
        array = np.load(io.BytesIO(sample["npy"]))
        assert (array.dtype, array.shape) == (np.float16, (3, 224, 224))


@pytest.mark.parametrize(
    "line", ["ls a.tar", "ls -l shard-0.tar", "convert a.tar -", "peek a.tar -o -"]
)
def test_closed_pipe_ends_quietly(tmp_path, tar, line):
    numbered_shards(tmp_path, [1000])
    reader, writer = os.pipe()
    os.close(reader)
    process = start(line, stdout=writer, stderr=PIPE)
    os.close(writer)
    assert (process.communicate(timeout=HANG)[1], process.returncode) == (b"", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_full_output_is_one_line(tar):
    with open("/dev/full", "wb") as full:
        process = start("ls a.tar", stdout=full, stderr=PIPE)
    assert process.communicate(timeout=HANG)[1] == b"shardline: error: No space left on device\n"
    assert process.returncode == 3


def test_output_that_was_never_open_is_one_line(tar):
    process = subprocess.Popen(
        ["sh", "-c", '"$0" -m shardline ls a.tar >&-', sys.executable], stderr=PIPE
    )
    assert process.communicate(timeout=HANG)[1] == b"shardline: error: Bad file descriptor\n"


@pytest.mark.parametrize("line", ["verify --decode -", "convert - out/b.tar"])
def test_ctrl_c_leaves_no_traceback_and_no_half_shard(tmp_path, line):
    with start(line, stdin=PIPE, stderr=PIPE) as process:
        # More than a pipe holds, so the command is at work when this returns.
        process.stdin.write(b"".join(tar_member(f"{n}.bin", bytes(2**16)) for n in range(64)))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(HANG) == -signal.SIGINT
        assert process.stderr.read() == b""
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("line", "stream"),
    [
        ("convert a.tar -", "stdout"),
        ("pack . /dev/stdout", "stdout"),
        ("peek a.tar -o -", "stdout"),
        ("ls -", "stdin"),
    ],
)
def test_shards_neither_go_to_nor_come_from_a_terminal(tar, line, stream):
    terminal, device = pty.openpty()
    process = start(line, stderr=PIPE, **{stream: device})
    os.close(device)
    assert b"a terminal" in process.communicate(timeout=HANG)[1]
    assert (process.returncode, drain(terminal)) == (2, b"")


def test_progress_shows_on_a_terminal_and_stays_out_of_the_results():
    terminal, device = pty.openpty()
    process = start("ls -", stdin=PIPE, stdout=PIPE, stderr=device)
    os.close(device)
    for count in range(1, HANG * 20):
        process.stdin.write(tar_member(f"{count}.bin", bytes(2**17)))
        process.stdin.flush()
        if select.select([terminal], [], [], 0.05)[0]:
            break
    out = process.communicate(TAR_END, HANG)[0]
    shown = drain(terminal)
    assert b"reading" in shown
    assert b"/s" in shown
    assert f"{count} samples in 1 shard".encode() in out
    assert b"reading" not in out
