"""A checked call of `transform`, which can be pickled and done in parts."""

import copy
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NotRequired, Self, TypedDict

from shardline import _native
from shardline._errors import DataError, Fault, as_fault, warn_of_usage
from shardline._export import _classes, _edits, _encoders, _recipe
from shardline._export._writers import Destination, flush_stdout_for
from shardline._fields import _where
from shardline._fields._audio import Audio
from shardline._fields._boxes import Boxes
from shardline._fields._dependent import Mask, Shape
from shardline._fields._field import Fallback, Field, Output, outputs_of
from shardline._fields._image import Image
from shardline._fields._strings import Bytes, Json
from shardline._loader._results import Joiner
from shardline._options import encode, seed_of
from shardline._sources._dataset import Dataset
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import Remote, RemoteOptions


class Report(TypedDict):
    samples: int
    filtered: NotRequired[int]
    skipped: int
    skipped_samples: NotRequired[list[Fault]]
    written: list[str]
    kept: list[str]


class Job:
    def __init__(
        self,
        sources: Sources | Dataset,
        destination: Destination,
        fields: Mapping[str, Field] | None,
        *,
        where: Sequence[_where.Condition] | None,
        map: Any,
        drop: Sequence[str] = (),
        **options: Any,
    ) -> None:
        """`options` has all the other keywords of `transform`."""
        if not (map is None or callable(map)):
            raise TypeError(f"map must be a function of a sample's dict, not {map!r}")
        self._remote = Remote(**{name: options.pop(name) for name in RemoteOptions.__annotations__})
        if isinstance(sources, Dataset):
            sources._refuse_windows("transform", "store the rows, and make windows of the shards")
        outputs_of(fields := {} if fields is None else fields)
        for name, field in fields.items():
            if isinstance(field, Shape) and fields[field.of]._apply_to_column():
                raise ValueError(f"{name!r}: transform stores no Shape of the results of apply=")
        # Masks and boxes have no tag that tells whether they are of the upright photo.
        followed = {field.like for field in fields.values() if isinstance(field, Mask | Boxes)}
        self._fields = {
            name: field if name in followed else _upright(field) for name, field in fields.items()
        }
        self._destination, self._where, self._map = destination, _where.checked(where), map
        self._sources: Expanded | Dataset
        if isinstance(sources, Dataset):
            sources._check_fields([*fields.values(), *(field for field, _, _ in self._where)])
            self._remote.admit([destination])
            _check_outside(destination, sources._opened.folders())
            self._sources, keep = sources, sources._fields_to_copy()
        else:
            self._sources, keep = Expanded(sources, self._remote, also=[destination]), None
        overwrite = options.pop("overwrite")
        writing = {name: options.pop(name) for name in ("max_samples", "max_bytes", "index")}
        self._options = {
            **options,
            "seed": seed_of(options["seed"]),
            "keep": None if keep is None else [os.fsdecode(name) for name in keep],
            "drop": list(drop),
            "fields_hash": _recipe.hash_of(self._fields, self._where, map),
            "keeps_finished": not overwrite,
            "first_number": 0,
            "next_shard": None,
            "is_part": False,
            "writing": {**writing, "overwrite": bool(overwrite)},
        }
        self.core  # noqa: B018 (it checks the arguments)

    @functools.cached_property
    def core(self) -> _native.Transform:
        if isinstance(self._sources, Dataset):
            files, data = self._sources._opened.files(), self._sources._opened.data
        else:
            files, data = [self._sources], None
        return _native.Transform(
            ([own.native for own in files if own], data),
            self._destination,
            [_stored(output, self._fields[output.name]) for output in outputs_of(self._fields)],
            _where.for_core(self._where),
            None if self._map is None else functools.partial(_edits.mapped, self._map),
            encode({**self._options, "knows_files": all(files)}),
            self._remote.native,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "core"}

    def run(self) -> Report:
        names = self.class_names()
        flush_stdout_for(self._destination)
        report = self.joined([self.core.run()])
        names.save()
        return report

    def class_names(self) -> _classes.NamesFile:
        """Those of a data set are kept beside its shards, as `pack` keeps them."""
        name = _classes.beside(self._destination)
        classes = name and (getattr(self._sources, "classes", None) or self._classes_of_shards())
        file = _classes.NamesFile(name if classes else None, self._remote)
        file.agree_with(classes or [], self._replaces_all_shards)
        return file

    def _classes_of_shards(self) -> list[str]:
        """Those that `pack` saved, unless the labels may change."""
        if self._map or "cls" in (*self._fields, *self._options["drop"]):
            return []
        sources = self._sources
        files = sources._opened.files() if isinstance(sources, Dataset) else [sources]
        if not all(own and own.are_files for own in files):
            return []
        names = (name for own in files if own for name in own.names)
        return _classes.of_shards(names, self._remote)

    def _replaces_all_shards(self) -> bool:
        if not self._options["writing"]["overwrite"]:
            return False
        others = _classes.shards_beside(self._destination, self._remote)
        return all(map(self.core.would_write, others))

    def with_options(self, **changes: Any) -> Self:
        job = copy.copy(self)
        job._options = {**self._options, **changes}
        return job

    def by_source(self) -> list[Self]:
        """A job for each source. Together they write what this one would."""
        sources, nexts = self._sources, self.core.next_shards()
        if not (isinstance(sources, Expanded) and sources.are_files) or nexts is None:
            raise ValueError(
                "sources without an index are spread by shard, so they must be files or URLs, and "
                "the destination a folder, or a name with %06d and no max_samples or max_bytes"
            )
        jobs = []
        for number, own in enumerate(sources.each()):
            job = self.with_options(first_number=number, next_shard=nexts[number], is_part=True)
            jobs.append(job)
            job._sources = own
        return jobs

    def joined(self, parts: Iterable[Mapping[str, Any]]) -> Report:
        """The report of the whole, from what the core gave for its parts."""
        report = Report(samples=0, filtered=0, skipped=0, skipped_samples=[], written=[], kept=[])
        renamed, typos = 0, []
        for part in parts:
            report["samples"] += part["samples"]
            report["filtered"] += part["filtered"]
            report["skipped"] += len(part["errors"])
            report["skipped_samples"] += map(as_fault, part["errors"])
            report["written"] += part["written"]
            report["kept"] += part["kept"]
            renamed += part["renamed"]
            typos += [part["typo"]] * bool(part["samples"])
        if typos and all(typos):
            raise ValueError(typos[0])
        if report["skipped"] and not (report["written"] or report["kept"]):
            raise DataError("none of the sources is a shard that can be read; nothing is written")
        if renamed:
            warn_of_usage(
                f"the keys of {renamed:,} samples were taken in their new shards, so they now end "
                "in ~2, ~3 and so on" + _native.term("; give them keys of their own with map=", "")
            )
        if not (self._where or self._map):
            del report["filtered"]
        if self._options["on_error"] != "skip":
            del report["skipped_samples"]
        return report


def _check_outside(destination: Destination, folders: list[str]) -> None:
    """Shards may lie beside the classes of a `Folder`, but not become one, or replace its files."""
    if not (folders and (place := _classes.folder_of(destination))):
        return
    for folder in folders:
        own, root = (name if "://" in name else os.path.realpath(name) for name in (place, folder))
        if own.startswith(root.rstrip("/") + "/") and own.rstrip("/") != root.rstrip("/"):
            shown = _native.Sources.shown(folder)
            raise ValueError(f"the shards would lie among the files of {shown}; put them outside")


def _upright(field: Field) -> Field:
    if isinstance(field, Image) and field.exif_transpose is None:
        field = copy.copy(field)
        field._set(exif_transpose=True)
    return field


def _as_wav(output: Output, field: Audio, suffix: str) -> Output:
    if suffix != "wav":
        raise ValueError(f"output {output.name!r}: audio is stored as wav or npy; name it so")
    if not field.apply:  # A sample without a clip gets none, whatever the default.
        fallback: Fallback = "none" if output.fallback == "none" else "object"
        return output._replace(field=field._as_wav(), fallback=fallback, joining=None)
    if field.rate is None:
        raise ValueError(f"output {output.name!r}: with apply=, a wav needs the Audio's rate=")
    function = functools.partial(_edits.as_wav, field.apply, field.rate)
    return output._replace(apply=functools.partial(_edits.applied, output.name, function))


def _stored(output: Output, field: Field) -> tuple[Output, bytes | None, bool]:
    """The output, the bytes of its default, and whether its input stays."""
    has_lists = isinstance(field, Boxes) and isinstance(field.name, tuple)
    keeps_input = has_lists or getattr(field, "path", None) is not None
    suffix = output.name.lower().removesuffix(".gz").rpartition(".")[2]
    if isinstance(field, Audio) and suffix in _native.audio_suffixes():
        return _as_wav(output, field, suffix), None, False
    as_they_are = (lambda boxes, rng: boxes) if isinstance(field, Boxes) else None
    if function := field._apply_to_column() or as_they_are:
        if (uneven := field._uneven()).shape is not None and not uneven.ragged:
            function = functools.partial(_edits.fitted, Joiner.of(output, field), function)
        if isinstance(field, Json) and suffix in ("json", "jsn"):
            function = functools.partial(_edits.as_json, function)
        apply = functools.partial(_edits.applied, output.name, function)
        return output._replace(apply=apply), None, keeps_input
    if isinstance(field, Image | Mask) and field.ragged:
        raise ValueError(f"output {output.name!r}: {field!r} gives no single value to store")
    if field._holds in ("text", "objects") and suffix in ("npy", "jpg", "jpeg", "png"):
        raise ValueError(f"output {output.name!r}: text cannot be stored as {suffix}; name it txt")
    default = output.default if output.fallback == "object" else None
    if field._holds in ("text", "bytes") and isinstance(default, list):
        if default:
            raise TypeError(f"output {output.name!r}: a list's default can only be [] here")
        default = None
    elif isinstance(field, Json):  # It is kept as it was written.
        output = output._replace(field=Bytes("json")._unpacking())
        default = None if default is None else _encoders.json_bytes(default)
    elif not isinstance(default, bytes | None):
        default = _encoders.tar_value(output.name, default)
    return output, default, keeps_input
