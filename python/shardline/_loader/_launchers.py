"""What launchers say in the environment: how many processes run, and which share this host."""

import json
import os
import re
import sys
from typing import NamedTuple

from shardline import _native

# Each cluster launcher's variable for the number of processes, and for the number on this host.
_CLUSTER_LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMI_SIZE": "MPI_LOCALNRANKS",
    "SLURM_STEP_NUM_TASKS": "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_NTASKS": "SLURM_NTASKS_PER_NODE",
}
# Taken now, since a forked DataLoader worker has another parent.
_PARENT = os.getppid()


class Cluster(NamedTuple):
    rank: int
    hosts: list[str]


def number(name: str) -> int | None:
    """The number that a variable begins with, as in SLURM's `8(x2)`."""
    match = re.match(r"\s*(\d+)", os.environ.get(name, ""))
    return int(match[1]) if match else None


def sign_of_several_processes() -> str | None:
    counts = {name: number(name) or 1 for name in ("WORLD_SIZE", *_CLUSTER_LAUNCHERS)}
    if number("SLURM_STEP_NUM_TASKS") == 1:  # one process within a larger allocation
        del counts["SLURM_NTASKS"]
    signs = (f"{name}={count}" for name, count in counts.items() if count > 1)
    return next(signs, f"RANK={number('RANK')}" if number("RANK") else None)


def tensorflow_cluster() -> Cluster | None:
    """The tasks of TF_CONFIG that train, if this process is one of them."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = config.get("cluster", {}), config.get("task", {})
        tasks = [
            ((kind, index), address.rpartition(":")[0])
            for kind in ("chief", "master", "worker")
            for index, address in enumerate(cluster.get(kind, []))
        ]
        if not tasks or task["type"] in ("evaluator", "ps"):
            return None
        rank = [name for name, _ in tasks].index((task["type"], int(task.get("index", 0))))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"TF_CONFIG does not give this task's place in its cluster ({error!r}); correct it, or "
            "pass rank= and world_size="
        ) from None
    return Cluster(rank, [host for _, host in tasks])


def cores_of_rank(rank: int, world_size: int) -> int:
    """This process's share of the host's cores."""
    cores, own = _native.cores(), _affinity(0)
    local_ranks, pool = _host(rank, world_size)
    # A rank that is bound has fewer cores than its launcher shares out. A quota is for all ranks.
    is_bound = cores >= own and own < pool
    return max(1, min(cores, (pool if is_bound else cores) // local_ranks))


def _host(rank: int, world_size: int) -> tuple[int, int]:
    """The ranks on this host, and their cores together if the launcher may have bound each."""
    local_ranks = number("LOCAL_WORLD_SIZE") or number("LOCAL_SIZE")
    for total, local in _CLUSTER_LAUNCHERS.items():
        # With another total, it has only started the launcher of the ranks.
        if number(total) == world_size or (number(total) and world_size == 1 and not local_ranks):
            count = number(local) or local_ranks or -(-world_size // (number("SLURM_NNODES") or 1))
            per_task = number("SLURM_CPUS_PER_TASK") if total.startswith("SLURM") else None
            pool = per_task * count if per_task else number("SLURM_CPUS_ON_NODE") or os.cpu_count()
            return count, pool or 0
    if local_ranks:
        return local_ranks, _affinity(_PARENT)
    if world_size == 1 or os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1"):
        return world_size, 0
    if (local_rank := number("LOCAL_RANK")) is not None:
        # Lightning numbers the ranks host by host, and gives each a GPU.
        if node := number("NODE_RANK"):
            return max(local_rank + 1, (rank - local_rank) // node), 0
        torch = sys.modules.get("torch")
        gpus = torch.cuda.device_count() if torch else 0
        return max(local_rank + 1, min(world_size, gpus or world_size)), 0
    cluster = tensorflow_cluster()
    return cluster.hosts.count(cluster.hosts[cluster.rank]) if cluster else 1, 0


def _affinity(process: int) -> int:
    """The number of cores on which a process may run."""
    try:
        return len(os.sched_getaffinity(process))
    except (AttributeError, OSError):
        return _native.cores()
