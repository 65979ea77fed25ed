"""SPDL's tar parser over a mapped file, which beats giving it the file or its bytes.

It gives members, not samples, and is not charged for grouping them.
"""

from itertools import chain

from spdl.io import iter_tarfile

from benches.contenders.common import mapped
from benches.job import Job, Reader


def tar(job: Job) -> Reader:
    return Reader(
        lambda: chain.from_iterable(iter_tarfile(mapped(path)) for path in job.paths),
        lambda member: [member[1]],
    )
