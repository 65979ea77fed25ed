"""Finds this process's place in a job, without importing any framework."""

import os
import re
import sys
from typing import NamedTuple, SupportsIndex

from shardline import _native

# Each launcher's variable for the number of processes, and for the number on this host.
_LAUNCHERS = {
    "WORLD_SIZE": "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMI_SIZE": "MPI_LOCALNRANKS",
    "SLURM_STEP_NUM_TASKS": "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_NTASKS": "SLURM_NTASKS_PER_NODE",
}


class Placement(NamedTuple):
    rank: int
    world_size: int
    threads: int


def place(rank: int, world_size: int, threads: int | None) -> Placement:
    return Placement(rank, world_size, threads or _default_threads(world_size))


def checked(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    """The rank and the world size, if the caller gave them."""
    if rank is None and world_size is None:
        return None
    if rank is None and world_size == 1:
        rank = 0
    if rank is None or world_size is None:
        raise ValueError("pass both rank= and world_size=, or neither")
    if not (isinstance(rank, SupportsIndex) and isinstance(world_size, SupportsIndex)):
        raise TypeError(f"rank and world_size must be integers, not {rank!r} and {world_size!r}")
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must be from 0 to world_size - 1, not {rank} of {world_size}")
    return int(rank), int(world_size)


def announced() -> tuple[int, int] | None:
    """The rank and the world size, if a process group or the environment tells them."""
    torch, jax = sys.modules.get("torch.distributed"), sys.modules.get("jax")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    # Asking JAX anything else would start its back end.
    if jax and getattr(jax.distributed, "is_initialized", bool)():
        return jax.process_index(), jax.process_count()
    rank, world_size = _number("RANK"), _number("WORLD_SIZE")
    return None if rank is None or world_size is None else (rank, world_size)


def detect() -> tuple[int, int]:
    """The rank and the world size, which must be known if there are several."""
    if ranks := announced():
        return ranks
    rank = _number("RANK")
    counts = {name: _number(name) or 1 for name in _LAUNCHERS}
    if _number("SLURM_STEP_NUM_TASKS") == 1:  # one process within a larger allocation
        del counts["SLURM_NTASKS"]
    signs = [f"{name}={count}" for name, count in counts.items() if count > 1]
    if signs or rank:
        raise ValueError(
            f"{signs[0] if signs else f'RANK={rank}'} shows a job of several processes, but not "
            "this one's place in it; pass rank= and world_size=, or initialize torch.distributed "
            "or JAX first. To read all the data in this process, pass rank=0, world_size=1"
        )
    return 0, 1


def _default_threads(world_size: int) -> int:
    """The cores that this process may use, shared among the ranks on this host."""
    cores = _native.cores()
    counts = (_number(name) for name in _LAUNCHERS.values())
    neighbours = next(filter(None, counts), None)
    if neighbours is None:
        is_one_host = os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1")
        neighbours = world_size if is_one_host else 1
    elif _number("LOCAL_WORLD_SIZE") is None and cores * neighbours <= (os.cpu_count() or 0):
        return cores  # SLURM or MPI has bound each rank to cores of its own.
    return max(1, cores // neighbours)


def check_not_in_worker() -> None:
    data = sys.modules.get("torch.utils.data")
    if data and (worker := data.get_worker_info()) and worker.num_workers > 1:
        raise RuntimeError(
            "a Loader in each of several DataLoader workers would repeat every sample; use "
            "shardline.torch.Loader without a DataLoader, or shardline.torch.IterableDataset"
        )


def _number(name: str) -> int | None:
    """The number that a variable begins with, as in SLURM's `8(x2)`."""
    match = re.match(r"\s*(\d+)", os.environ.get(name, ""))
    return int(match[1]) if match else None
