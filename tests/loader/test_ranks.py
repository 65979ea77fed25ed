"""How a Loader learns its rank."""

import json
import os
import sys
import types

import pytest
import shardline as sl
from builders import numbered_shards, run_code
from loops import NUMBER, flat, numbers
from shardline._loader import _launchers

LAUNCHER_PREFIXES = (
    *("RANK", "WORLD_SIZE", "LOCAL_", "NODE_RANK", "MASTER_", "TF_CONFIG"),
    *("SLURM_", "OMPI_", "PMI_", "PMIX_", "MPI_"),
)


@pytest.fixture(autouse=True)
def launch(monkeypatch):
    """Sets a launcher's variables, in an environment that has no others."""
    for name in [name for name in os.environ if name.startswith(LAUNCHER_PREFIXES)]:
        monkeypatch.delenv(name)

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_variables


@pytest.fixture
def make(tmp_path):
    paths = numbered_shards(tmp_path, [12])
    return lambda **options: sl.Loader(paths, NUMBER, batch_size=2, **options)


def share(rank, world_size):
    return list(range(12 * rank // world_size, 12 * (rank + 1) // world_size))


def samples(loader):
    return flat(numbers(loader))


@pytest.fixture
def join_process_group(torch):
    """Initialises torch.distributed with the back end that talks to nobody."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    yield lambda rank, world_size: torch.distributed.init_process_group(
        "fake", rank=rank, world_size=world_size, store=FakeStore()
    )
    torch.distributed.destroy_process_group()


def fake_jax(index, count):
    jax = types.ModuleType("jax")
    jax.process_index, jax.process_count = lambda: index, lambda: count
    jax.distributed = types.SimpleNamespace(is_initialized=lambda: count > 1)
    return jax


def test_rank_and_world_size_come_from_the_environment(make, launch):
    launch(RANK=2, WORLD_SIZE=3)
    loader = make()
    assert (len(loader), samples(loader)) == (2, share(2, 3))


def test_ranks_are_found_at_first_use(make, launch):
    loader = make()
    launch(RANK=1, WORLD_SIZE=2)
    assert samples(loader) == share(1, 2)


def test_ranks_follow_a_launch_that_comes_after_first_use(make, launch):
    loader = make()
    assert samples(loader) == share(0, 1)
    launch(RANK=1, WORLD_SIZE=3)
    assert samples(loader) == share(1, 3)


def test_arguments_win_over_the_environment(make, launch):
    launch(RANK=2, WORLD_SIZE=3)
    assert samples(make(rank=0, world_size=1)) == share(0, 1)


def test_torch_distributed_wins_over_the_environment(make, launch, join_process_group):
    launch(RANK=0, WORLD_SIZE=2)
    loader = make()
    join_process_group(3, 4)
    assert samples(loader) == share(3, 4)


def test_torch_that_is_not_initialised_is_passed_over(make, launch, torch):
    launch(RANK=1, WORLD_SIZE=2)
    assert samples(make()) == share(1, 2)


@pytest.mark.parametrize(("jax", "expected"), [((2, 4), (2, 4)), ((0, 1), (1, 2))])
def test_jax_answers_only_if_it_has_several_processes(make, launch, monkeypatch, jax, expected):
    launch(RANK=1, WORLD_SIZE=2)
    monkeypatch.setitem(sys.modules, "jax", fake_jax(*jax))
    assert samples(make()) == share(*expected)


def test_jax_that_started_itself_on_a_pod_gives_the_rank(make, monkeypatch):
    jax = fake_jax(1, 3)
    jax.distributed.is_initialized = lambda: False
    monkeypatch.setitem(sys.modules, "jax", jax)
    bridge = types.SimpleNamespace(backends_are_initialized=lambda: True)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", bridge)
    assert samples(make()) == share(1, 3)


@pytest.mark.slow
def test_loader_does_not_start_the_back_end_of_jax(tmp_path):
    code = """
        import sys, jax._src.xla_bridge, shardline as sl
        steps = len(sl.Loader(sys.argv[1], {"n": sl.Int("cls")}, 2))
        print(steps, jax._src.xla_bridge.backends_are_initialized())
    """
    assert run_code(code, *numbered_shards(tmp_path, [12])).split() == ["6", "False"]


def tf_config(kind, index):
    cluster = {"worker": ["a:2", "b:1"], "chief": ["a:1"], "ps": ["c:1"], "evaluator": ["d:1"]}
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


@pytest.mark.parametrize(
    ("task", "expected"),
    [(("chief", 0), (0, 3)), (("worker", 1), (2, 3)), (("evaluator", 0), (0, 1))],
)
def test_rank_comes_from_tf_config(make, launch, task, expected):
    launch(TF_CONFIG=tf_config(*task))
    assert samples(make()) == share(*expected)


@pytest.mark.parametrize("config", ["{", "[]", tf_config("worker", 2)])
def test_wrong_tf_config_is_refused_unless_ranks_are_given(make, launch, config):
    launch(TF_CONFIG=config)
    with pytest.raises(ValueError, match=r"TF_CONFIG.*pass rank="):
        samples(make())
    assert samples(make(rank=0, world_size=1)) == share(0, 1)


LAUNCHES = [
    {"WORLD_SIZE": 2},
    {"SLURM_NTASKS": 2, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1},
    {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 1},
    {"PMI_SIZE": 2, "PMI_RANK": 1},
]


@pytest.mark.parametrize("variables", LAUNCHES, ids=lambda variables: next(iter(variables)))
class TestLaunchThatGivesNoRank:
    @pytest.mark.parametrize("use", [len, list, sl.Loader.state_dict])
    def test_raises_at_first_use_and_says_what_to_pass(self, make, launch, variables, use):
        launch(**variables)
        loader = make()
        with pytest.raises(ValueError, match=r"rank=.*world_size="):
            use(loader)

    def test_works_with_arguments(self, make, launch, variables):
        launch(**variables)
        assert samples(make(rank=1, world_size=2)) == share(1, 2)

    def test_works_with_a_single_process(self, make, launch, variables):
        launch(**{name: value - 1 for name, value in variables.items()})
        assert samples(make()) == share(0, 1)


@pytest.mark.parametrize(
    "variables",
    [*({"RANK": rank, "WORLD_SIZE": 2} for rank in (2, -1, "x")), {"RANK": 1}],
    ids=str,
)
def test_wrong_environment_is_refused_by_name(make, launch, variables):
    launch(**variables)
    loader = make()
    with pytest.raises(ValueError, match=r"(?i)rank"):
        samples(loader)


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 2, "world_size": 2},
        {"rank": -1, "world_size": 2},
        {"rank": 0, "world_size": 0},
        {"rank": 0.5, "world_size": 2},
        {"rank": 1},
        {"world_size": 2},
    ],
    ids=str,
)
def test_wrong_arguments_are_refused_at_construction(make, options):
    with pytest.raises((TypeError, ValueError), match=r"rank|world_size"):
        make(**options)


def test_ranks_on_one_host_share_its_cores(make, launch):
    alone = make().stats()["threads"]
    launch(RANK=0, WORLD_SIZE=4, LOCAL_WORLD_SIZE=2)
    assert make().stats()["threads"] == max(1, alone // 2)
    assert make(threads=5).stats()["threads"] == 5


EIGHT = {"RANK": 3, "WORLD_SIZE": 8, "LOCAL_RANK": 3}
SLURM = EIGHT | {"SLURM_NTASKS": 8, "SLURM_NNODES": 1, "SLURM_CPUS_ON_NODE": 96}
SUBMITIT = SLURM | {"LOCAL_WORLD_SIZE": 8, "SLURM_CPUS_PER_TASK": 12}
MPI = EIGHT | {"OMPI_COMM_WORLD_SIZE": 8, "OMPI_COMM_WORLD_LOCAL_SIZE": 8}
# A launcher's variables, the cores that it and the rank may run on, and the rank's threads.
LAUNCHERS = {
    "none": ({}, 96, 96, 96),
    "taskset": ({}, 96, 10, 10),
    "torchrun": (EIGHT | {"LOCAL_WORLD_SIZE": 8}, 96, 96, 12),
    "torchrun-on-two-hosts": (EIGHT | {"LOCAL_WORLD_SIZE": 4}, 96, 96, 24),
    "torchrun-under-taskset": (EIGHT | {"LOCAL_WORLD_SIZE": 8}, 48, 48, 6),
    "torchrun-bound-to-numa-nodes": (EIGHT | {"LOCAL_WORLD_SIZE": 8}, 96, 48, 12),
    "torchrun-under-srun": (SUBMITIT | {"SLURM_NTASKS": 1, "SLURM_CPUS_PER_TASK": 96}, 96, 96, 12),
    "submitit": (SUBMITIT, 96, 12, 12),
    "submitit-not-bound": (SUBMITIT, 96, 96, 12),
    "srun": (SLURM, 96, 96, 12),
    "srun-on-two-hosts": (SLURM | {"SLURM_NNODES": 2, "SLURM_NTASKS_PER_NODE": 4}, 96, 24, 24),
    "mpirun": (MPI, 96, 96, 12),
    "mpirun-bound-to-sockets": (MPI, 96, 48, 12),
    "mpirun-bound-to-cores": (MPI, 96, 1, 1),
    "deepspeed": (EIGHT | {"LOCAL_SIZE": 8}, 96, 96, 12),
    "deepspeed-bound": (EIGHT | {"LOCAL_SIZE": 8}, 96, 12, 12),
    "lightning": (EIGHT | {"NODE_RANK": 0, "MASTER_ADDR": "127.0.0.1"}, 96, 96, 12),
    "lightning-second-host": (EIGHT | {"RANK": 5, "LOCAL_RANK": 1, "NODE_RANK": 1}, 96, 96, 24),
    "tensorflow": ({"TF_CONFIG": tf_config("worker", 0)}, 96, 96, 48),
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_threads_are_the_ranks_share_of_the_cores(make, launch, monkeypatch, launcher):
    variables, launchers_cores, own_cores, threads = LAUNCHERS[launcher]
    launch(**variables)
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(_launchers._native, "cores", lambda: own_cores)
    monkeypatch.setattr(_launchers, "_affinity", lambda pid: launchers_cores if pid else own_cores)
    assert make().stats()["threads"] == threads


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_bare_loader_in_one_of_several_dataloader_workers_raises(make, torch):
    loader = make()

    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            # Caught here, since a DataLoader that raises takes seconds to stop its workers.
            try:
                yield from loader
            except RuntimeError as error:
                yield str(error)

    def through(workers):
        return torch.utils.data.DataLoader(
            Wrapper(), batch_size=None, num_workers=workers, multiprocessing_context="fork"
        )

    assert samples(through(1)) == share(0, 1)
    assert ["shardline.torch" in item for item in through(2)] == [True, True]
