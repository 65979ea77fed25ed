"""`shardline pack`."""

import contextlib
import json
import os
import posixpath
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from shardline import _native
from shardline._cli import _arguments
from shardline._cli._console import Console, Status, counted, some
from shardline._export._writers import flush_stdout_for
from shardline._options import encode, seed_of

CLASSES = "classes.json"

USAGE = "FOLDER DESTINATION"
DESCRIPTION = f"""
Pack files into shuffled shards, as they are. Files that share a stem, such as
a.jpg and a.json, make one sample, and their suffixes name its fields; .jpeg,
.jpe and .jfif become jpg.

If the files lie in subfolders and have no .cls labels, each subfolder is a
class. Classes are numbered as torchvision does, in the field cls, and their
names are saved in {CLASSES}. If that file is there, its classes keep their
numbers, and with --force new ones are added after them. A folder such as val/
takes the numbers of the train/ beside it.

Hidden files are ignored. Any other file that is left out gets a warning. A
folder/ or a name with %d gets shards of 10,000 samples or 1 GiB by default.
"""
EXAMPLES = """
shardline pack imagenet/train/ shards/
shardline pack captions/ s3://bucket/train-%06d.tar --by stem --max-bytes 500MB --index
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a local folder")
    _arguments.add_destination(parser)
    add = parser.add_argument
    add("--by", choices=["class", "stem"], help="whether subfolders are classes, or only folders")
    add("--classes", metavar="FILE", help="keep class names here, not beside the shards")
    add("--seed", type=int, default=0, metavar="N", help="of the shuffle (default: 0)")
    add("--no-shuffle", action="store_true", help="keep the samples in order of their keys")
    _arguments.add_remote(parser, reads=False)


def run(args: Namespace, console: Console) -> Status:
    destination, format = _destination(args)
    is_local = destination != "-" and not re.match(r"pipe:|\w+://", destination)
    if is_local and Path(destination).resolve().is_relative_to(args.folder.resolve()):
        raise ValueError(f"the shards would lie among the files of {args.folder}; put them outside")
    found = _native.Pack(args.folder, args.by, not console.quiet)
    if not found.count():
        raise ValueError(f"{args.folder} has no files to pack")
    remote, classes = _arguments.remote(args), found.classes()
    names_file = (args.classes or _beside(destination, CLASSES)) if classes else None
    shown = names_file and _native.Sources.shown(names_file)
    saved = _native.read_file(names_file, remote.native) if names_file else None
    known = [] if saved is None else _names_in(saved, shown)
    first = found.classes_of_all_splits() if saved is None else known
    numbers = {name: number for number, name in enumerate(dict.fromkeys(first + classes))}
    if saved is not None and len(numbers) > len(known) and not args.force:
        new = some([repr(name) for name in classes if numbers[name] >= len(known)])
        raise FileExistsError(
            f"{shown} exists, and lacks {new}; --force adds new classes after the others, which "
            "keep their numbers"
        )

    def save_names() -> None:
        if names_file and len(numbers) > len(known):
            text = f"{json.dumps(list(numbers), indent=0)}\n"
            _native.write_file(names_file, text.encode(), remote.native)

    limits = {"max_samples": args.max_samples, "max_bytes": args.max_bytes}
    options = {
        "format": format,
        "seed": None if args.no_shuffle else seed_of(args.seed),
        "class_numbers": [numbers[name] for name in classes],
        "optimize_jpeg": args.optimize_jpeg,
        "writing": {**limits, "index": args.index, "overwrite": args.force},
    }
    flush_stdout_for(destination)
    shards = counted(found.write(destination, encode(options), remote.native, save_names), "shard")

    listed = some([f"{count:,} {field}" for field, count in found.fields()])
    console.note(f"packed {counted(found.count(), 'sample')} ({listed}) into {shards}")
    if classes and names_file:
        console.note(f"saved the names of {counted(len(numbers), 'class')} in {shown}")
    elif classes:
        console.warn("the names of the classes were not saved; --classes FILE does that")
    return Status.OK


def _names_in(saved: bytes, shown: str | None) -> list[str]:
    with contextlib.suppress(ValueError):
        names = json.loads(saved)
        is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if is_list and len(set(names)) == len(names):
            return list(names)
    raise ValueError(
        f"{shown} is not a list of class names, so its numbers cannot be kept; delete it, or "
        "name another file with --classes"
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


def _beside(destination: str, name: str) -> str | None:
    """None for a stream, or a URL that is signed for one name."""
    if destination == "-" or destination.startswith(("pipe:", "/dev/")) or "?" in destination:
        return None
    return posixpath.join(os.path.dirname(destination), name)
