"""The `tfrecord` package. It checks no CRC, and reads every record into one reused buffer."""

from itertools import chain

from tfrecord.reader import tfrecord_iterator

from benches.contenders.common import single
from benches.job import Job, Reader


def records(job: Job) -> Reader:
    return Reader(lambda: chain.from_iterable(map(tfrecord_iterator, job.paths)), single)
