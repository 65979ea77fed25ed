"""Finds this process's place in a job, without importing any framework."""

import os
import sys
from typing import Any, NamedTuple, SupportsIndex

from shardline import _native
from shardline._loader import _launchers
from shardline._loader._launchers import number


class Placement(NamedTuple):
    rank: int
    world_size: int
    threads: int


class Group(NamedTuple):
    """The data-parallel peers and this process, by their ranks in torch.distributed's world."""

    members: tuple[int, ...]
    own: int

    def ranks(self) -> tuple[int, int]:
        return self.members.index(self.own), len(self.members)


def place(rank: int, world_size: int, threads: int | None) -> Placement:
    if threads is None:
        try:
            # A loader may be for a part of the job, whose other processes need cores too.
            threads = _launchers.cores_of_rank(*(announced() or (rank, world_size)))
        except ValueError:  # TF_CONFIG is wrong, and the caller has given the ranks instead.
            threads = _native.cores()
    return Placement(rank, world_size, threads)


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


def torch_distributed() -> Any:
    """The module, if it has a process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def announced() -> tuple[int, int] | None:
    """The rank and the world size, if a framework or the environment tells them."""
    if distributed := torch_distributed():
        return distributed.get_rank(), distributed.get_world_size()
    if (jax := _running_jax()) and jax.process_count() > 1:
        return jax.process_index(), jax.process_count()
    rank, world_size = number("RANK"), number("WORLD_SIZE")
    if rank is not None and world_size is not None:
        return rank, world_size
    cluster = _launchers.tensorflow_cluster()
    return cluster and (cluster.rank, len(cluster.hosts))


def _running_jax() -> Any:
    """The module, if it can be asked. A question starts its back end, which takes the GPUs."""
    if not (jax := sys.modules.get("jax")) or not hasattr(jax, "process_count"):
        return None
    bridge = sys.modules.get("jax._src.xla_bridge")
    is_running = (
        getattr(jax.distributed, "is_initialized", bool)()
        or getattr(bridge, "backends_are_initialized", lambda: True)()
        or "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    )
    return jax if is_running else None


def detect() -> tuple[int, int]:
    """The rank and the world size, which must be known if there are several."""
    if ranks := announced():
        return ranks
    if sign := _launchers.sign_of_several_processes():
        raise ValueError(
            f"{sign} shows a job of several processes, but not this one's place in it; pass rank= "
            "and world_size=, or initialize torch.distributed or JAX first. To read all the data "
            "in this process, pass rank=0, world_size=1"
        )
    return 0, 1


def check_not_in_worker() -> None:
    data = sys.modules.get("torch.utils.data")
    if data and (worker := data.get_worker_info()) and worker.num_workers > 1:
        raise RuntimeError(
            "a Loader in each of several DataLoader workers would repeat every sample; use "
            "shardline.torch.Loader without a DataLoader, or shardline.torch.IterableDataset"
        )
