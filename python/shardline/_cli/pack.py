"""`shardline pack`."""

import os
import posixpath
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from shardline import _native
from shardline._cli import _arguments, _labels
from shardline._cli._console import Console, Status, counted, some
from shardline._export._classes import CLASSES, NamesFile, beside, shards_beside
from shardline._export._writers import flush_stdout_for
from shardline._options import encode, seed_of

USAGE = "FOLDER DESTINATION"
DESCRIPTION = f"""
Pack files into shuffled shards, as they are. Files that share a stem, such as
a.jpg and a.json, make one sample, and their suffixes name its fields; .jpeg,
.jpe and .jfif become jpg.

If the files lie in subfolders and have no .cls labels, each subfolder is a
class. Classes are numbered as torchvision does, in the field cls, and their
names are saved in {CLASSES}. If that file is there, its classes keep their
numbers, and with --force or --append new ones are added after them. A folder
such as val/ takes the numbers of the train/ beside it.

--append reads the keys of the shards that exist, and adds only the samples that
they lack. So it also finishes a pack that was stopped. A key that they have for
other content is an error.

Hidden files are ignored. Any other file that is left out gets a warning. A
folder/ or a name with %d gets shards of 10,000 samples or 1 GiB by default.
"""
EXAMPLES = """
shardline pack imagenet/train/ shards/
shardline pack new-photos/ shards/ --labels labels.csv --append
shardline pack captions/ s3://bucket/train-%06d.tar --by stem --max-bytes 500MB --index
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a local folder")
    _arguments.add_destination(parser)
    add = parser.add_argument
    add("--by", choices=["class", "stem"], help="whether subfolders are classes, or only folders")
    add(
        "--labels",
        metavar="FILE.csv",
        help="a table of files and their labels, in place of folders",
    )
    add("--encoding", metavar="NAME", help="of that table, such as cp1252 (default: UTF-8)")
    add("--append", action="store_true", help="add shards after those that exist")
    add(
        "--no-key-check",
        action="store_true",
        help="append all files, even those that the shards have already",
    )
    add("--classes", metavar="FILE", help="keep class names here, not beside the shards")
    add("--seed", type=int, default=0, metavar="N", help="of the shuffle (default: 0)")
    add("--no-shuffle", action="store_true", help="keep the samples in order of their keys")
    _arguments.add_remote(parser, reads=False)


def run(args: Namespace, console: Console) -> Status:
    destination, format = _destination(args)
    is_local = destination != "-" and not re.match(r"pipe:|\w+://", destination)
    if is_local and Path(destination).resolve().is_relative_to(args.folder.resolve()):
        raise ValueError(f"the shards would lie among the files of {args.folder}; put them outside")
    if args.no_key_check and not args.append:
        raise ValueError("--no-key-check needs --append")
    if args.labels and args.by == "class":
        raise ValueError("--labels and --by class would both give labels; choose one")
    rows, labels = _labels.read(args.labels, args.encoding) if args.labels else (None, [])
    found = _native.Pack(
        args.folder, "stem" if args.labels else args.by, rows, console.shows_progress
    )
    if not found.count():
        raise ValueError(f"{args.folder} has no files to pack")
    remote = _arguments.remote(args)
    earlier = shards_beside(destination, remote) if args.append else []
    if "shard-%06d." in destination and "%" not in args.destination:
        _check_same_series(earlier, format)
    classes = labels or found.classes()
    names = NamesFile((args.classes or beside(destination)) if classes else None, remote)
    has_numbers = bool(labels) and all(re.fullmatch(r"-?\d{1,18}", label) for label in labels)
    if has_numbers and names.known is None:
        classes = []
    elif has_numbers and set(labels) - set(names.known or ()):
        raise ValueError(
            f"the labels are numbers, but the classes in {names.shown} have other names; use those"
        )
    elif classes and earlier and names.known is None:
        raise FileNotFoundError(
            f"the shards that exist have no {CLASSES}, so the new labels cannot be numbered like "
            "theirs; pass a JSON list of their classes as --classes FILE"
        )
    if names.known is not None and len(set(names.known)) < len(names.known):
        raise ValueError(f"{names.shown} is not a list of class names: it has one twice")
    first = (labels or found.classes_of_all_splits()) if names.known is None else names.known
    numbers = {name: number for number, name in enumerate(dict.fromkeys(first + classes))}
    if names.known is not None and len(numbers) > len(first) and not (args.force or args.append):
        new = some([repr(name) for name in classes if numbers[name] >= len(first)])
        raise FileExistsError(
            f"{names.shown} exists, and lacks {new}; pass --append to add the new classes and "
            "keep the existing shards. --force also adds them, but replaces all shards of this name"
        )
    names.names = list(numbers) if classes else []
    limits = {"max_samples": args.max_samples, "max_bytes": args.max_bytes}
    options = {
        "format": format,
        "seed": None if args.no_shuffle else seed_of(args.seed),
        "class_numbers": [numbers[name] for name in classes] or [*map(int, labels)],
        "optimize_jpeg": args.optimize_jpeg,
        "checks_keys": not args.no_key_check,
        "progress": console.shows_progress,
        "writing": {**limits, "index": args.index, "overwrite": args.force, "append": args.append},
    }
    flush_stdout_for(destination)
    written, kept, fields = found.write(destination, encode(options), remote.native, names.save)

    samples = found.count() - kept
    listed = f" ({some([f'{count:,} {field}' for field, count in fields])})" if fields else ""
    console.report(
        {
            "samples": samples,
            "already_packed": kept,
            "fields": dict(fields),
            "classes": names.names if classes else [],
            "written": written,
            "warnings": console.warnings,
        },
        f"packed {counted(samples, 'sample')}{listed} into {counted(len(written), 'shard')}",
    )
    if kept:
        console.note(f"skipped {counted(kept, 'sample')} that the existing shards already have")
    has_labels = not fields or options["class_numbers"] or "cls" in dict(fields)
    if earlier and not has_labels and NamesFile(args.classes or beside(destination), remote).known:
        console.warn("the existing shards have class labels, but the new samples have none")
    if classes and names.shown:
        console.note(f"saved the names of {counted(len(numbers), 'class')} in {names.shown}")
    elif classes:
        console.warn("the names of the classes were not saved; --classes FILE does that")
    return Status.OK


def _check_same_series(names: list[str], format: str) -> None:
    if names and not any(re.fullmatch(rf"shard-\d{{6}}\.{format}", name) for name in names):
        raise ValueError(
            f"--append would begin shard-000000.{format} beside {some([*map(repr, names)])}; "
            "name the shards that it should continue, as in FOLDER/train-%04d.tar"
        )


def _destination(args: Namespace) -> tuple[str, str]:
    """The name for the writer, and the format."""
    name = os.path.expanduser(args.destination.removeprefix("file://"))
    if (
        name != "-"
        and not name.startswith("pipe:")
        and (name.endswith(("/", os.sep)) or os.path.isdir(name))
    ):
        format = args.format or "tar"
        return posixpath.join(name, f"shard-%06d.{format}"), format
    last = os.path.basename(name.partition("?")[0])
    if name != "-" and not name.startswith(("pipe:", "/dev/")) and not os.path.exists(name):
        if "{" in last:
            raise ValueError("a destination's braces are not expanded; write %03d for the number")
        if "." not in last and "%" not in last and "://" not in name:
            raise ValueError(f"end {name!r} in / for a folder of shards, or in .tar for one shard")
    named = _native.format_in(last)
    return name, args.format or named or "tar"
