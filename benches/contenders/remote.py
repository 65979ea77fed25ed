"""Readers of a job's shards at another `place`: under a URL, or in a folder with index files."""

from itertools import chain
from operator import itemgetter

from benches.bucket import job_at
from benches.contenders.common import deferred, tar_members
from benches.job import Job, Reader

PIPE_BUFFER = 2**20
SAMPLES_PER_MESSAGE = 32


def training(job: Job, *, place: str, indexed: bool) -> Reader:
    from benches.contenders.ours import image_loader

    loader = image_loader(job_at(job, place), train=True, index=indexed)
    return Reader(deferred(lambda: loader), itemgetter("image", "label"))


def tar(job: Job, *, place: str) -> Reader:
    from benches.contenders import ours

    return ours.tar(job_at(job, place))


def webdataset_tar(job: Job, *, place: str, workers_per_core: int) -> Reader:
    """webdataset reads a shard through one curl, so only more workers give it more connections."""
    import torch
    import webdataset
    from webdataset.gopen import gopen_curl

    torch.set_num_threads(1)
    # By default it reads curl's output 8 KiB at a time.
    webdataset.gopen_schemes["http"] = lambda url, mode, _: gopen_curl(url, mode, PIPE_BUFFER)
    dataset = webdataset.WebDataset(job_at(job, place).paths, shardshuffle=False)
    loader = torch.utils.data.DataLoader(
        dataset.batched(SAMPLES_PER_MESSAGE, collation_fn=list),
        batch_size=None,
        collate_fn=list,
        num_workers=min(workers_per_core * job.threads, len(job.shards)),
        in_order=False,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return Reader(deferred(lambda: chain.from_iterable(loader)), tar_members)
