"""`shardline convert`, and the part of it that `transform` builds on."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

import shardline as sl
from shardline._cli import _arguments
from shardline._cli._console import Console, Status, counted

USAGE = "SOURCE... DESTINATION"
DESCRIPTION = """
Copy samples into other shards, in order and without decoding them.

A folder/ gets one shard for each source, and so does a name with %d unless
--max-samples or --max-bytes is given. Such a run can be stopped and run again:
finished shards are kept if their source and the flags are the same.
"""
EXAMPLES = """
shardline convert 'train-*.tar' records/ --format tfrecord
shardline convert 'train-*.tfrecord' train-%04d.tar --max-bytes 1GiB
shardline convert unsorted.tar sorted.tar --regroup
"""


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser)
    _arguments.add_destination(parser)
    parser.add_argument(
        "--regroup",
        action="store_true",
        help="bring together a sample's members that are not adjacent in a tar",
    )
    _arguments.add_on_error(parser)
    parser.add_argument(
        "--max-errors",
        type=_count_or_fraction,
        metavar="N",
        help="stop past so many skipped samples, or such a fraction (default: 0.1, if over 100)",
    )
    _arguments.add_threads(parser)


def _count_or_fraction(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def run(args: Namespace, console: Console) -> Status:
    return rewrite(args, console, {})


def rewrite(
    args: Namespace, console: Console, fields: dict[str, sl.Field], **options: Any
) -> Status:
    start = time.monotonic()
    done = sl.transform(
        args.sources,
        args.destination,
        fields,
        format=args.format,
        max_samples=args.max_samples,
        max_bytes=args.max_bytes,
        index=args.index,
        overwrite=args.force,
        regroup=args.regroup,
        optimize_jpeg=args.optimize_jpeg,
        on_error=args.on_error,
        max_errors=args.max_errors,
        threads=args.threads,
        progress=not args.quiet,
        **options,
        **_arguments.remote_options(args),
    )
    parts = []
    if done["written"] or not done["kept"]:
        parts.append(
            f"wrote {counted(done['samples'], 'sample')} to "
            f"{counted(len(done['written']), 'shard')} in {time.monotonic() - start:.1f} s"
        )
    if done["skipped"]:
        parts.append(f"skipped {done['skipped']:,}")
    if done["kept"]:
        parts.append(f"kept {counted(len(done['kept']), 'finished shard')} (--force starts over)")
    console.note("; ".join(parts))
    return Status.OK
