"""`shardline pack`."""

import json
import os
import posixpath
import random
import re
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from typing import Any

import shardline as sl
from shardline import _native
from shardline._cli import _arguments, _folder
from shardline._cli._console import Console, Status, counted, some
from shardline._threads import in_order

CLASSES = "classes.json"

USAGE = "FOLDER DESTINATION"
DESCRIPTION = f"""
Pack files into shuffled shards, as they are. Files that share a stem, such as
a.jpg and a.json, make one sample, and their suffixes name its fields; .jpeg
becomes jpg.

If the files lie in subfolders and have no .cls labels, each subfolder is a
class. Classes are numbered as torchvision does, in the field cls, and their
names are saved in {CLASSES}.

Hidden files are ignored. Any other file that is left out gets a warning. A
folder/ or a name with %d gets shards of 10,000 samples or 1 GiB by default.
"""
EXAMPLES = """
shardline pack imagenet/train/ shards/
shardline pack captions/ s3://bucket/train-%06d.tar --by stem --max-bytes 500MB --index
"""

_READERS = 4


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a local folder")
    _arguments.add_destination(parser)
    add = parser.add_argument
    add("--by", choices=["class", "stem"], help="whether subfolders are classes, or only folders")
    add("--classes", metavar="FILE", help="save class names here, not beside the shards")
    add("--seed", type=int, default=0, metavar="N", help="of the shuffle (default: 0)")
    add("--no-shuffle", action="store_true", help="keep the samples in order of their keys")
    _arguments.add_remote(parser, reads=False)


def run(args: Namespace, console: Console) -> Status:
    destination, format = _destination(args)
    is_local = destination != "-" and not re.match(r"pipe:|\w+://", destination)
    if is_local and Path(destination).resolve().is_relative_to(args.folder.resolve()):
        raise ValueError(f"the shards would lie among the files of {args.folder}; put them outside")
    with console.progress("finding files", None):
        samples, classes = _folder.find(args.folder, args.by, console.warn, console.advance)
    if not samples:
        raise ValueError(f"{args.folder} has no files to pack")
    remote, names = _arguments.remote(args), f"{json.dumps(classes, indent=0)}\n".encode()
    names_file = args.classes or _beside(destination, CLASSES)
    if not classes:
        names_file = None
    shown = names_file and _native.Sources.shown(names_file)
    old = None if args.force or not names_file else _native.read_file(names_file, remote.native)
    if old not in (None, names):
        raise FileExistsError(f"{shown} exists")

    keys = list(samples)
    if not args.no_shuffle:
        random.Random(args.seed).shuffle(keys)

    def load(key: str) -> dict[str, Any]:
        _, files, label = samples[key]
        sample = {field: (args.folder / path).read_bytes() for field, path in files.items()}
        if format == "tfrecord" and re.fullmatch(rb"\s*-?\d{1,18}\s*", sample.get("cls", b"")):
            label = int(sample["cls"])  # as `convert` stores it
        name = key if format == "tar" else os.fsencode(key)
        return {"__key__": name, **sample} | ({} if label is None else {"cls": label})

    with _writer(destination, format, args) as writer, console.progress("packing", len(keys)):
        for sample in in_order(load, keys, _READERS):
            writer.write(sample)
            console.advance(1)

    fields = Counter(field for group in samples.values() for field in group.files)
    listed = some([f"{count:,} {field}" for field, count in fields.most_common()])
    shards = counted(len(writer.shards), "shard")
    console.note(f"packed {counted(len(keys), 'sample')} ({listed}) into {shards}")
    if classes and names_file:
        _native.write_file(names_file, names, remote.native)
        console.note(f"saved the names of {counted(len(classes), 'class')} in {shown}")
    elif classes:
        console.warn("the names of the classes were not saved; --classes FILE does that")
    return Status.OK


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


def _writer(destination: str, format: str, args: Namespace) -> "sl.TarWriter | sl.TFRecordWriter":
    max_samples, max_bytes = args.max_samples, args.max_bytes
    is_numbered = _native.is_numbered(destination, _arguments.remote(args).native)
    if max_samples is None and max_bytes is None and is_numbered:
        max_samples, max_bytes = 10_000, 2**30
    return (sl.TarWriter if format == "tar" else sl.TFRecordWriter)(
        destination,
        max_samples=max_samples,
        max_bytes=max_bytes,
        index=args.index,
        overwrite=args.force,
        **_arguments.remote_options(args),
    )
