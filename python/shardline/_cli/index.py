"""`shardline index`."""

import os
from argparse import ArgumentParser, Namespace

from shardline import _native
from shardline._cli import _arguments
from shardline._cli._console import Console, Status, counted

USAGE = "SOURCE..."
DESCRIPTION = """
Write NAME.slidx for each uncompressed shard, and a manifest of their counts.
Loaders find these beside the shards, and start without a scan. It can be run
again when shards are added. Replacing the index of a local shard that has
changed, or any of DALI's index files, takes --force. If you removed shards on
purpose, run it with --force on all remaining shards, and verify stops reporting
the removed ones.
"""
EXAMPLES = """
shardline index 'train-*.tar'
shardline index 'https://example.com/train-{000..146}.tar' --folder indexes/
shardline index --format dali 'train-*.tfrecord'
"""


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser)
    parser.add_argument(
        "--format",
        choices=["shardline", "dali"],
        default="shardline",
        help="dali writes NAME.idx, as wds2idx and tfrecord2idx do",
    )
    parser.add_argument("--folder", help="where the files go (default: beside the shards)")
    _arguments.add_force(parser)


def run(args: Namespace, console: Console) -> Status:
    sources = _arguments.open_sources(args, takes_gaps=True)
    if args.format == "dali":
        _native.write_dali_index(sources, args.folder, args.force)
    else:
        if not args.force:
            _refuse_changed_shards(sources, args.folder)
        _native.write_index(sources, args.folder)
        if args.force and not args.folder:
            _native.accept_shards(sources)
    where = f" into {args.folder}" if args.folder else ""
    shards = [url for url, _ in sources.describe()]
    result = {"shards": shards, "faults": [*console.faults.values()]}
    console.report(result, f"indexed {counted(len(shards), 'shard')}{where}")
    return Status.CORRUPT if console.faults else Status.OK


def _refuse_changed_shards(sources: _native.Sources, folder: str | None) -> None:
    """The old index may be the only sign that a TFRecord file has been cut."""
    for path, name in sources.files() or []:
        index = f"{os.path.join(folder, os.path.basename(path)) if folder else path}.slidx"
        is_local = os.path.isfile(path) and os.path.isfile(index)
        if is_local and os.path.getmtime(path) > os.path.getmtime(index):
            raise FileExistsError(
                f"{name} has changed since it was indexed; --force indexes it anew"
            )
