"""Starts the scripts in jobs/ as processes, alone or under torchrun."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def launch(*arguments, **variables):
    """A job's exit status and output. The timeout only ends a hang."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment | {"PYTHONPATH": str(TESTS)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=400)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGTERM)
            raise
    return job.returncode, output


def torchrun(job, *arguments):
    return launch(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"),
        *("--master-addr=127.0.0.1", f"--master-port={free_port()}"),
        *(TESTS / "jobs" / job, *arguments),
    )


def outcomes_of(job, folder):
    """For each case of a job that uses jobs/cases.py, what the two ranks returned or raised."""
    status, output = torchrun(job, folder)
    assert status == 0, output
    first, second = (json.loads((folder / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    return {name: (first[name], second[name]) for name in first}
