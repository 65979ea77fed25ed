"""SPDL's tar parser over a mapped file, which beats giving it the file or its bytes."""

from collections.abc import Iterator

from spdl.io import iter_tarfile

from benches.contenders.common import copying, mapped, tar_members
from benches.job import Job, Reader


def samples(job: Job) -> Reader:
    """The same dicts as the other readers, grouped with as little Python as can be."""

    def grouped() -> Iterator[dict[str, object]]:
        for path in job.paths:
            current, sample = None, dict[str, object]()
            for name, data in iter_tarfile(mapped(path)):
                key, _, field = name.partition(".")
                if key != current:
                    if sample:
                        yield sample
                    current, sample = key, {"__key__": key, "__url__": path}
                sample[field] = data
            if sample:
                yield sample

    return Reader(grouped, tar_members)


def copied_photos(job: Job) -> Reader:
    return copying(samples(job))
