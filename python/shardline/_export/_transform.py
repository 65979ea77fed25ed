"""Samples to shards."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from shardline._export._job import Job, Report
from shardline._export._writers import Destination
from shardline._fields._field import Field
from shardline._fields._where import Condition
from shardline._sources._dataset import Dataset
from shardline._sources._names import Sources
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, RemoteOptions, StorageOptions
from shardline._suggest import hint, suggests_keywords

Map = Callable[[dict[str, Any]], Mapping[str, Any] | None]


class TransformOptions(RemoteOptions, total=False):
    """`transform`'s keywords, so that editors know them where an adapter hands them on."""

    where: Sequence[Condition] | None
    map: Map | None
    shuffle: bool
    shards: int | None
    seed: int
    format: Literal["tar", "tfrecord"] | None
    quality: int
    optimize_jpeg: bool
    max_samples: int | None
    max_bytes: int | None
    index: bool
    overwrite: bool
    regroup: bool
    on_error: Literal["raise", "skip"]
    max_errors: float | None
    threads: int | None
    progress: bool


@suggests_keywords
def transform(
    sources: Sources | Dataset,
    destination: Destination,
    fields: Mapping[str, Field] | None = None,
    *,
    where: Sequence[Condition] | None = None,
    map: Map | None = None,
    shuffle: bool = False,
    shards: int | None = None,
    seed: int = 0,
    format: Literal["tar", "tfrecord"] | None = None,
    quality: int = 90,
    optimize_jpeg: bool = False,
    max_samples: int | None = None,
    max_bytes: int | None = None,
    index: bool = False,
    overwrite: bool = False,
    regroup: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    max_errors: float | None = None,
    threads: int | None = None,
    progress: bool = False,
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> Report:
    """Write `sources` anew on all cores, with `fields` in place of what they read.

    A run that was stopped can be run again, and does what is missing. Returns the counts of
    `samples` and `skipped`, and the shards `written` and `kept`. With `where` or `map` it also has
    the count `filtered`, and with `on_error="skip"` the list `skipped_samples`.

    Args:
        sources: Any `Dataset`; or as for `read_tar`, of any format.
        destination: As for `TarWriter`, or a folder. Unless other arguments decide about the
            shards, a folder or a numbered name gets one for each source.
        fields: For each name to store, what to put there. Its suffix, such as npy or jpg, says how.
            An `Image` is turned upright by its EXIF orientation, unless `exif_transpose=False`.
            The output has no EXIF tag.
        where: Conditions that a sample must meet, as for `Loader`.
        map: A function from a sample's dict to a dict, or to None to leave it out. It comes after
            `where` and before `fields`.
        shuffle: Shuffle all samples, across all shards. It needs indexed data.
        shards: Write so many shards, whose counts differ by at most one. It needs indexed data.
        seed: Decides the shuffle, and with a sample's key its random numbers.
        format: By default the destination's name tells, or else the source's format is kept.
        quality: Of JPEG outputs.
        optimize_jpeg: Rewrite every JPEG without loss, as baseline with restart markers. The pixels
            and the metadata stay the same, and a loader decodes crops of it faster.
        max_samples: With `max_bytes` and `index`, as for `TarWriter`.
        overwrite: Replace what exists, as for `TarWriter`. Without it, a shard is kept
            if it was made from the same samples, fields and options, and any other is a
            FileExistsError.
        regroup: Bring together the members of a sample that are not adjacent in their tar.
        on_error: With "skip", a bad sample is left out with a `DataWarning`.
        max_errors: A count or a fraction of bad samples past which they raise, as for `Loader`.
        threads: By default, the cores that this process may use.
        progress: Show a bar on stderr, or without a terminal a line every ten seconds.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """
    return Job(**locals()).run()


def job_of(
    sources: Sources | Dataset,
    destination: Destination,
    fields: Mapping[str, Field] | None,
    options: Mapping[str, Any],
    drop: Sequence[str] = (),
) -> Job:
    """For adapters, which hand on some of `transform`'s keywords."""
    defaults = getattr(transform, "__wrapped__", transform).__kwdefaults__ or {}
    for name in options.keys() - defaults.keys():
        raise TypeError(f"transform() has no argument {name!r}{hint(name, defaults)}")
    return Job(sources, destination, fields, drop=drop, **{**defaults, **options})
