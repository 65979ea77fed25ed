"""`shardline convert`, and the part of it that `transform` builds on."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

import shardline as sl
from shardline._cli import _arguments, _where
from shardline._cli._console import Console, Status, counted
from shardline._export._transform import job_of

USAGE = "SOURCE... DESTINATION"
DESCRIPTION = """
Copy samples into other shards without decoding them: all or some, in order or
shuffled.

A folder/ or a name with %d gets one shard for each source, unless --shards,
--max-samples or --max-bytes is given. A run can be stopped and run again:
finished shards are kept if their samples and the flags are the same. With
--max-samples or --max-bytes, a run over compressed shards or pipes cannot be
resumed; restart it with --force.
"""
EXAMPLES = """
shardline convert 'train-*.tar' records/ --format tfrecord
shardline convert 'train-*.tfrecord' train-%04d.tar --max-bytes 1GiB
shardline convert 'raw/*.tar' clean/ --where 'json.score > 0.5' --shuffle --shards 64
shardline convert unsorted.tar sorted.tar --regroup
"""


def configure(parser: ArgumentParser, *, has_seed: bool = True) -> None:
    _arguments.add_sources(parser)
    _arguments.add_destination(parser)
    parser.add_argument(
        "--where",
        action="append",
        type=_where.condition,
        metavar="CONDITION",
        help="such as 'cls in 1,2', 'json.score >= 0.5' or 'meta:lang == en'; may be repeated",
    )
    parser.add_argument(
        "--drop", action="append", default=[], metavar="FIELD", help="leave out; may be repeated"
    )
    parser.add_argument("--shuffle", action="store_true", help="shuffle across all shards")
    parser.add_argument(
        "--shards", type=_arguments.positive, metavar="N", help="so many, of equal counts"
    )
    if has_seed:
        parser.add_argument(
            "--seed", type=int, default=0, metavar="N", help="of the shuffle (default: 0)"
        )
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
    same = ["where", "shuffle", "shards", "seed", "format", "max_samples", "max_bytes", "index"]
    same += ["regroup", "optimize_jpeg", "on_error", "max_errors", "threads"]
    options |= {name: getattr(args, name) for name in same} | _arguments.remote_options(args)
    options |= {"overwrite": args.force, "progress": console.shows_progress}
    done = job_of(args.sources, args.destination, fields, options, args.drop).run()
    result, parts = {"filtered": 0, "skipped_samples": [], **done}, []
    if done["written"] or not done["kept"]:
        parts.append(
            f"wrote {counted(done['samples'], 'sample')} to "
            f"{counted(len(done['written']), 'shard')} in {time.monotonic() - start:.1f} s"
        )
    if done.get("filtered"):
        parts.append(f"filtered out {done['filtered']:,}")
    if done["skipped"]:
        parts.append(f"skipped {done['skipped']:,}")
    if done["kept"]:
        parts.append(f"kept {counted(len(done['kept']), 'finished shard')} (--force starts over)")
    console.report(result, "; ".join(parts))
    return Status.OK
