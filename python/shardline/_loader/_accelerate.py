"""Makes a loader right under Accelerate, or raises. Nothing here imports it."""

import contextlib
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

from shardline import _callers


def _state(name: str) -> dict[str, Any]:
    """What all instances of one of Accelerate's state classes share. Empty before it is used."""
    module = sys.modules.get("accelerate.state")
    return getattr(getattr(module, name, None), "_shared_state", {})


def _processes() -> int:
    return int(_state("PartialState").get("num_processes", 1))


def check_not_sharded_again(world_size: int) -> None:
    sharders = "DataLoaderShard.", "DataLoaderDispatcher.", "IterableDatasetShard."
    if (
        min(world_size, _processes()) > 1
        and _callers.find("accelerate.data_loader", *sharders) is not None
    ):
        raise ValueError(
            "Accelerate would split this rank's share of the data again, and lose the rest. With "
            "Hugging Face's Trainer, give a shardline.torch.Loader to "
            "shardline.transformers.Trainer. In your own loop, use shardline.torch.Loader with no "
            "DataLoader around it"
        )


def check_all_ranks_are_data_parallel() -> None:
    config = _state("AcceleratorState").get("parallelism_config")
    if getattr(config, "non_data_parallel_size", 1) > 1:
        raise ValueError(
            "tensor- and context-parallel peers must get the same batches; pass the data-parallel "
            'part of accelerator.torch_device_mesh, such as mesh["dp_shard"], as mesh= to '
            "shardline.torch.Loader"
        )


class _ActiveLoader:
    """What `accumulate` and `gather_for_metrics` ask of the DataLoader that is running."""

    remainder = -1

    def __init__(self, ended_epoch: Callable[[], bool]) -> None:
        self._ended_epoch = ended_epoch

    @property
    def end_of_dataloader(self) -> bool:
        return self._ended_epoch()


@contextlib.contextmanager
def as_active_loader(ended_epoch: Callable[[], bool]) -> Iterator[None]:
    if not _state("GradientState"):
        yield
        return
    state, active = sys.modules["accelerate.state"].GradientState(), _ActiveLoader(ended_epoch)
    state._add_dataloader(active)
    try:
        yield
    finally:
        if state.initialized:
            state._remove_dataloader(active)


@contextlib.contextmanager
def guarding_schedulers(length: int | None, is_prepared: bool) -> Iterator[None]:
    """Raises if a prepared scheduler was sized by `length`, a `len()` from before `prepare`.

    A DataLoader's length then counts the batches of all processes, and so Accelerate steps the
    scheduler once for each process. Ours counts one rank's.
    """
    processes = _processes()
    with contextlib.ExitStack() as hooks:
        for scheduler in _prepared_schedulers() if length and processes > 1 else ():
            assert length
            accumulated = scheduler.gradient_state.num_steps
            epochs = {length, -(-length // accumulated), max(1, length // accumulated)}
            inner = scheduler.scheduler
            sizes = [n for n in _sizes(inner) if n > 1 and any(n % steps == 0 for steps in epochs)]
            if not sizes:
                continue
            size = max(sizes)
            allows_for_all = any(size % (steps * processes) == 0 for steps in epochs)
            if (is_prepared or not allows_for_all) and not _is_given(size):
                raise _too_fast(size, processes)
            # It may be right all the same. Then training ends with the schedule.
            hook = _EndOfSchedule(inner, size, processes)
            hooks.enter_context(inner.optimizer.register_step_pre_hook(hook))
        yield


def _is_given(number: int) -> bool:
    """Whether it stands in the script or on its command line, and so is a multiple by chance."""
    codes = _callers.codes_of("__main__")
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    constants = (value for code in codes for value in code.co_consts if type(value) is int)
    return number in constants or any(word.split("=")[-1] == str(number) for word in sys.argv)


def _too_fast(size: int, processes: int) -> ValueError:
    return ValueError(
        f"the scheduler's {size} steps come from len(loader), which counts one rank's batches, but "
        f"Accelerate steps a prepared scheduler once for each of {processes} processes, so it "
        "would end early. Leave the scheduler out of prepare(). Or prepare the loader first, and "
        "then size the scheduler by len(loader) * accelerator.num_processes"
    )


class _EndOfSchedule:
    """An optimizer's hook that raises if training goes on long after the rate has reached zero."""

    def __init__(self, scheduler: Any, size: int, processes: int) -> None:
        self._scheduler, self._size, self._processes = scheduler, size, processes

    def __call__(self, optimizer: Any, *_: object) -> None:
        groups = optimizer.param_groups
        is_zero = all(group["lr"] <= 1e-3 * group.get("initial_lr", 0) for group in groups)
        late = _late_steps.get(id(self._scheduler), 0)
        if self._scheduler.last_epoch < self._size:
            _late_steps.pop(id(self._scheduler), None)
        elif late or (is_zero and self._scheduler.last_epoch <= self._size + self._processes):
            _late_steps[id(self._scheduler)] = late + 1
            # Rounding may leave a correct script a few steps over.
            if late > self._size / self._processes / 4:
                raise _too_fast(self._size, self._processes)


_late_steps: dict[int, int] = {}


def _prepared_schedulers() -> list[Any]:
    """Those that step once for each process. Accelerate keeps no list that a loader can reach."""
    kind = sys.modules["accelerate.scheduler"].AcceleratedScheduler
    found: list[Any] = [one for one in gc.get_referrers(kind) if type(one) is kind]
    return [one for one in found if one.step_with_optimizer and not one.split_batches]


def _sizes(value: Any, depth: int = 4) -> Iterator[int]:
    """The whole numbers among a scheduler's settings, and in the functions that it was given."""
    parts: list[Any] = []
    if type(value) is int:
        yield value
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, functools.partial):
        parts = [*value.args, *value.keywords.values()]
    elif inspect.isfunction(value):
        names = inspect.getclosurevars(value)
        parts = [*names.nonlocals.values(), *names.globals.values(), value.__defaults__]
    elif hasattr(value, "get_last_lr"):
        counters = "last_epoch", "_step_count", "T_cur"
        parts = [item for name, item in vars(value).items() if name not in counters]
    for part in parts if depth else ():
        yield from _sizes(part, depth - 1)
