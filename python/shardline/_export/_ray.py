"""`transform` as tasks on a Ray cluster."""

import _thread
import contextlib
import os
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

import numpy as np
import ray
from ray import cloudpickle

from shardline import _native
from shardline._errors import ReadError, WriteError
from shardline._export._job import Job, Report
from shardline._export._transform import TransformOptions, job_of
from shardline._fields._field import Field
from shardline._sources._dataset import Dataset
from shardline._sources._names import Sources, listed

# Each holds the ids of its samples while it waits.
_MAX_PENDING = 2000
_MEASURED_IN_TASK = range(64, 10_000)
_NO_NUMBERS = np.empty(0, np.uint64)


def transform(
    sources: Sources | Dataset,
    destination: str | os.PathLike[str],
    fields: Mapping[str, Field] | None = None,
    *,
    num_cpus: float = 1,
    max_retries: int = 3,
    **options: Unpack[TransformOptions],
) -> Report:
    """`sl.transform` with a Ray task for each shard. It writes the bytes that one machine would.

    Args:
        sources: Files or URLs that every node can reach, or a `Dataset` of such.
        destination: A folder, or a name with `%d`, that every node can reach.
        fields: With `options` and the result, as for `sl.transform`.
        num_cpus: The CPUs of each task, and by default its threads.
        max_retries: How often a shard is retried after its worker dies or a read or write
            fails. Corrupt data is not tried again.
    """
    given = sources if isinstance(sources, Dataset) else listed(sources)
    whole = job_of(given, destination, fields, options)
    if (name := os.fspath(destination)) == "-" or name.startswith("pipe:"):
        raise ValueError(
            "Ray's workers can write only files and URLs, not standard output or pipes"
        )
    in_task = {"threads": options.get("threads") or threads_for(num_cpus), "is_part": True}
    names, begun = whole.class_names(), whole.core.begin_parts()
    jobs = [] if begun else [job.with_options(**in_task) for job in whole.by_source()]
    # A worker's working folder is not the driver's.
    folder = os.curdir if os.path.isabs(name) or "://" in name else os.getcwd()
    with _Tasks(folder, num_cpus, max_retries) as tasks:
        if begun:
            report = whole.joined(_write_plan(tasks, whole.with_options(**in_task), *begun))
        else:
            whole.core.begin_by_source()
            report = whole.joined(tasks.run((_pickled(job), "run") for job in jobs))
    # What the parts leave to the whole: the checks of their sum, the manifest and the marker.
    if begun:
        begun[0].finish()
    else:
        whole.with_options(keeps_finished=True).core.run()
    names.save()
    return report


def threads_for(cpus: float) -> int:
    return max(1, int(cpus))


def _write_plan(
    tasks: "_Tasks", job: Job, parts: _native.Parts, begun: dict[str, Any]
) -> list[Any]:
    """The reports of the plan and of its parts."""
    shared = ray.put(_pickled(job))
    results = _write_spans(tasks, shared, parts, parts.left())
    if again := parts.cut_again(np.concatenate([_NO_NUMBERS, *(gaps for _, gaps in results)])):
        spans, begun["kept"] = again
        results = _write_spans(tasks, shared, parts, spans)
    return [begun, *(report for report, _ in results)]


def _write_spans(tasks: "_Tasks", job: Any, parts: _native.Parts, spans: list[Any]) -> list[Any]:
    """For each shard, its report and the positions of the samples that call for another cut."""
    outline = parts.outline()
    shares = 4 * max(1, int(ray.cluster_resources().get("CPU", 1)))
    each = sum(end - start for *_, start, end in spans) // shares
    each = min(max(each, _MEASURED_IN_TASK.start), _MEASURED_IN_TASK.stop)
    runs = [
        [(at, min(at + each, span[-1])) for at in range(span[-2], span[-1], each)]
        if parts.needs_sizes(span)
        else []
        for span in spans
    ]
    sizes = tasks.run((job, "measure", outline, parts.ids(*run)) for own in runs for run in own)
    shards = []
    for span, own in zip(spans, runs, strict=True):
        shards += parts.cut(span, np.concatenate([_NO_NUMBERS, *(next(sizes) for _ in own)]))
    calls = ((job, "write_part", outline, own, parts.ids(*own[-2:])) for own in shards)
    return list(tasks.run(calls))


def _pickled(job: Job) -> tuple[str, bytes]:
    return uuid.uuid4().hex, cloudpickle.dumps(job)  # type: ignore[no-untyped-call]


class _Tasks:
    """Calls methods of jobs in Ray's workers. Those that still run at the end are stopped."""

    def __init__(self, folder: str, num_cpus: float, max_retries: int) -> None:
        self._folder = folder
        self._task = ray.remote(_do_part).options(
            num_cpus=num_cpus, max_retries=max_retries, retry_exceptions=[ReadError, WriteError]
        )

    def __enter__(self) -> "_Tasks":
        # Not ray.cancel, which can abort the driver if it meets a task that is just ending.
        actor: Any = ray.remote(_Run)
        restarts = {"max_restarts": -1, "max_task_retries": -1}
        self._run = actor.options(num_cpus=0, max_concurrency=2, **restarts).remote()
        # In a list, so that Ray does not hold the tasks back for it.
        self._end = [self._run.last.remote()]
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure is None:  # Ray would log the kill as a failed task.
            ray.wait([self._run.end.remote(), *self._end], num_returns=2, timeout=1)
        ray.kill(self._run)

    def run(self, calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Each call is a pickled job, a method's name and its arguments. Results come in order."""
        pending = deque[Any]()
        for call in calls:
            pending.append(self._task.remote(self._folder, self._end, *call))
            if len(pending) >= _MAX_PENDING:
                yield from ray.get([pending.popleft() for _ in range(_MAX_PENDING // 2)])
        yield from ray.get(list(pending))


class _Run:
    """An actor whose death tells the tasks of a run that nobody waits for them."""

    def __init__(self) -> None:
        self._ended = threading.Event()

    def last(self) -> None:
        self._ended.wait()

    def end(self) -> None:
        self._ended.set()


# A worker's latest job, whose data stays open for its next task.
_latest: dict[str, Job] = {}


def _do_part(
    folder: str, end: list[Any], pickled: tuple[str, bytes], method: str, *arguments: Any
) -> Any:
    with contextlib.chdir(folder), _until(end[0]):
        if pickled[0] not in _latest:
            _latest.clear()
            # Loading resolves the paths, and an error in it would lose its class if Ray did it.
            _latest[pickled[0]] = pickle.loads(pickled[1])
        return getattr(_latest[pickled[0]].core, method)(*arguments)
    return None


@contextlib.contextmanager
def _until(end: Any) -> Iterator[None]:
    """Leaves its block, as Ctrl-C would, once the object `end` is settled."""
    lock, is_running, was_sent = threading.Lock(), True, False

    def interrupt(_: object) -> None:
        nonlocal was_sent
        with lock:
            if is_running:
                was_sent = True
                _thread.interrupt_main()

    try:
        try:
            end.future().add_done_callback(interrupt)
            yield
        finally:
            with lock:
                is_running = False
    except KeyboardInterrupt:
        if not was_sent:
            raise
