"""Shards to shards."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypedDict

from shardline import _native
from shardline._errors import DataError
from shardline._export import _encoders, _recipe
from shardline._export._writers import Destination, flush_stdout_for
from shardline._fields._dependent import Mask
from shardline._fields._field import Field, Output, outputs_of
from shardline._fields._image import Image
from shardline._fields._values import Bytes, Json
from shardline._options import encode, seed_of
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import (
    RETRIES,
    TIMEOUT,
    CacheDir,
    Remote,
    RemoteOptions,
    StorageOptions,
)
from shardline._suggest import hint, suggests_keywords


class Report(TypedDict):
    samples: int
    skipped: int
    written: list[str]
    kept: list[str]


class TransformOptions(RemoteOptions, total=False):
    """`transform`'s keywords, so that editors know them where an adapter hands them on."""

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
    sources: Sources,
    destination: Destination,
    fields: Mapping[str, Field] | None = None,
    *,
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
    """Write `sources` anew, in order and on all cores, with `fields` in place of what they read.

    Returns the counts of `samples` and `skipped`, and the shards `written` and `kept`.

    Args:
        sources: As for `read_tar`, of either format.
        destination: As for `TarWriter`, or a folder. A folder, or a number without `max_samples`
            or `max_bytes`, gets a shard for each source, and a second run does what is missing.
        fields: For each name to store, what to put there. Its suffix, such as npy or jpg, says how.
            An `Image` is turned upright by its EXIF orientation, which the output does not keep.
        seed: With a sample's key, decides its random draws.
        format: By default the destination's name tells, or else the source's format is kept.
        quality: Of JPEG outputs.
        optimize_jpeg: Rewrite every JPEG without loss, as baseline with restart markers. The pixels
            and the metadata stay the same, and a loader decodes crops of it faster.
        max_samples: With `max_bytes` and `index`, as for `TarWriter`.
        overwrite: Replace what exists, as for `TarWriter`. Without it, a source's own shard is kept
            if it was made from the same samples, fields and options, and any other is a
            FileExistsError.
        regroup: Bring together the members of a sample that are not adjacent in their tar.
        on_error: With "skip", a bad sample is left out with a `DataWarning`.
        max_errors: A count or a fraction of bad samples past which they raise, as for `Loader`.
        threads: By default, the cores that this process may use.
        progress: Show a bar, if stderr is a terminal.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """
    return Job(**locals()).run()


class Job:
    """A checked call of `transform`, which can be pickled and split by shard."""

    def __init__(
        self,
        sources: Sources,
        destination: Destination,
        fields: Mapping[str, Field] | None = None,
        **given: Any,
    ) -> None:
        defaults = getattr(transform, "__wrapped__", transform).__kwdefaults__ or {}
        for name in given.keys() - defaults.keys():
            raise TypeError(f"transform() has no argument {name!r}{hint(name, defaults)}")
        options = {**defaults, **given}
        self._remote = Remote(**{name: options.pop(name) for name in RemoteOptions.__annotations__})
        overwrite = options.pop("overwrite")
        writing = {name: options.pop(name) for name in ("max_samples", "max_bytes", "index")}
        self._options = {
            **options,
            "seed": seed_of(options["seed"]),
            "keeps_finished": not overwrite,
            "first_number": 0,
            "is_part": False,
            "writing": {**writing, "overwrite": bool(overwrite)},
        }
        outputs_of(fields := {} if fields is None else fields)
        self._destination = destination
        # A mask has no tag by which to turn with its photo.
        masked = {field.like for field in fields.values() if isinstance(field, Mask)}
        self._fields = {
            name: field if name in masked else _upright(field) for name, field in fields.items()
        }
        self._options["fields_hash"] = _recipe.hash_of(self._fields)
        self._sources = Expanded(sources, self._remote, also=[destination])
        self._core = self._build()

    def run(self) -> Report:
        flush_stdout_for(self._destination)
        samples, skipped, written, kept = self._core.run()
        return Report(samples=samples, skipped=skipped, written=written, kept=kept)

    def split(self) -> list[Self]:
        """A job for each source. Together they write what this one would."""
        if not self._sources.are_files or not self._core.has_a_shard_for_each_source():
            raise ValueError(
                "to be spread by shard, the sources must be files or URLs, and the destination a "
                "folder, or a name with %06d and no max_samples or max_bytes"
            )
        jobs = []
        for number, source in enumerate(self._sources.each()):
            options = {**self._options, "first_number": number, "is_part": True}
            jobs.append(job := object.__new__(type(self)))
            job.__setstate__({**vars(self), "_sources": source, "_options": options})
        return jobs

    def begin_parts(self) -> None:
        """Deletes earlier outputs that the jobs of `split` would leave among theirs."""
        self._core.delete_stale()

    def finish_parts(self) -> None:
        """Does what the jobs of `split` leave to the whole: the manifest, and checks of the sum."""
        job = object.__new__(type(self))
        job.__setstate__({**vars(self), "_options": {**self._options, "keeps_finished": True}})
        job.run()

    @staticmethod
    def join(reports: Iterable[Report]) -> Report:
        total = Report(samples=0, skipped=0, written=[], kept=[])
        for report in reports:
            total["samples"] += report["samples"]
            total["skipped"] += report["skipped"]
            total["written"] += report["written"]
            total["kept"] += report["kept"]
        if total["skipped"] and not (total["written"] or total["kept"]):
            raise DataError("none of the sources is a shard that can be read; nothing is written")
        return total

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_core": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._core = self._build()

    def _build(self) -> _native.Transform:
        outputs = [
            _stored(output, self._fields[output.name]) for output in outputs_of(self._fields)
        ]
        sources, options = self._sources.native, encode(self._options)
        return _native.Transform(sources, self._destination, outputs, options, self._remote.native)


def _upright(field: Field) -> Field:
    if isinstance(field, Image):
        field = copy.copy(field)
        field._set(exif_transpose=True)
    return field


def _stored(output: Output, field: Field) -> tuple[Output, bytes | None, bool]:
    """The output, the bytes of its default, and whether its input stays."""
    if field._apply_to_column():
        raise TypeError(f"output {output.name!r}: transform takes apply= only for an Image")
    suffix = output.name.lower().rpartition(".")[2]
    if field._holds in ("text", "objects") and suffix in ("npy", "jpg", "jpeg", "png"):
        raise ValueError(f"output {output.name!r}: text cannot be stored as {suffix}; name it txt")
    default = output.default if output.fallback == "object" else None
    if field._holds in ("text", "bytes") and isinstance(default, list):
        if default:
            raise TypeError(f"output {output.name!r}: a list's default can only be [] here")
        default = None
    elif isinstance(field, Json):  # It is kept as it was written.
        output = output._replace(field=Bytes("json")._build())
        default = None if default is None else _encoders.json_bytes(default)
    elif not isinstance(default, bytes | None):
        default = _encoders.tar_value(output.name, default)
    return output, default, getattr(field, "path", None) is not None
