"""`shardline hdf5`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from shardline import hdf5
from shardline._cli import _arguments
from shardline._cli._console import Console, Status, counted, in_units

USAGE = "inspect FILE | optimize FILE COPY | optimize FILE... FOLDER/"
DESCRIPTION = """
inspect tells how an HDF5 or netCDF-4 file would fare in an object store: the
size and layout of its metadata, its chunk sizes, its variable-length types,
the requests that opening it takes, and what would help.

optimize writes a copy with paged metadata, chunks of 2 to 16 MiB, and a DMR++
table. It compares the copy with the file, which it never
changes. Both need h5py.
"""
EXAMPLES = """
shardline hdf5 inspect s3://bucket/climate.nc
shardline hdf5 optimize climate.nc s3://bucket/climate.nc
shardline hdf5 optimize in.h5 out.h5 --chunks images=64,-1,-1,-1
shardline hdf5 optimize era5-*.nc optimized/ --chunks time=1,lat=256
"""

_MAX_ROWS = 40


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["inspect", "optimize"], help="what to do")
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a path, URL, - or pipe:COMMAND; the last is the copy",
    )
    group = parser.add_argument_group("for optimize")
    group.add_argument(
        "--chunk-size",
        type=_arguments.byte_size,
        metavar="SIZE",
        help="rechunk to between half and all of this, before compression",
    )
    group.add_argument(
        "--chunks",
        action="extend",
        type=_chunks,
        metavar="[NAME=]SHAPE",
        help="such as 100,64,64, where -1 is a whole axis; without a name it is for all datasets "
        "of that rank; NAME is a dataset, or a dimension as in time=1,lat=256; may be repeated",
    )
    group.add_argument(
        "--page-size",
        type=_arguments.byte_size,
        metavar="SIZE",
        help="default: the least that holds the metadata",
    )
    _arguments.add_force(parser)
    _arguments.add_threads(parser)
    _arguments.add_remote(parser, reads=True)


def _chunks(text: str) -> list[tuple[str, list[int] | int]]:
    """A name with one number may be a dimension's."""
    if re.fullmatch(r"[^=,]+=-?\d+(,[^=,]+=-?\d+)+", text):
        return [own for part in text.split(",") for own in _chunks(part)]
    name, _, sides = text.rpartition("=")
    if not re.fullmatch(r"(-1|\d{1,18})([,x](-1|\d{1,18}))*", sides):
        raise ArgumentTypeError(f"{text!r} is not a shape such as 100,64,64 or images=64,-1,-1")
    shape = [int(side) for side in re.split("[,x]", sides)]
    return [(name, shape[0] if name and len(shape) == 1 else shape)]


def run(args: Namespace, console: Console) -> Status:
    if args.action == "optimize":
        return _optimize(args, console)
    if args.files[1:] or args.chunks or args.chunk_size or args.page_size:
        raise ValueError("inspect takes one file, and none of the options for optimize")
    report = hdf5.inspect(args.files[0], **_arguments.remote_options(args))
    (console.json if args.json else lambda report: _show(report, console))(report)
    return Status.CORRUPT if report["table_error"] else Status.OK


def _optimize(args: Namespace, console: Console) -> Status:
    if len(args.files) < 2:
        raise ValueError("optimize needs the name of the copy: shardline hdf5 optimize FILE COPY")
    chunks = dict(args.chunks or [])
    if len(chunks) < len(args.chunks or []) or ("" in chunks and len(chunks) > 1):
        raise ValueError("give --chunks once without a name, or once for each name")
    result = hdf5.optimize(
        args.files[:-1],
        args.files[-1],
        chunk_size=args.chunk_size,
        chunks=chunks.get("", chunks),
        page_size=args.page_size,
        overwrite=args.force,
        threads=args.threads,
        progress=console.shows_progress,
        **_arguments.remote_options(args),
    )
    summary = f"wrote and verified {in_units(result['size'])} in "
    if "files" in result:
        summary += counted(len(result["files"]), "file")
    else:
        rechunked = counted(len(result["rechunked"]), "dataset")
        summary += f"pages of {in_units(result['page_size'])}; {rechunked} rechunked"
    console.report(result, summary)
    return Status.OK


def _show(report: dict[str, Any], console: Console) -> None:
    datasets, page = report["datasets"], report["page_size"]
    metadata = (
        f"{in_units(report['metadata_bytes'])} in {counted(report['metadata_regions'], 'place')}"
    )
    tables = {
        "user block": "in the user block",
        "end": "at the end",
        "beside": "in a .dmrpp file",
        None: "none",
    }
    console.result(
        f"{report['url']}: {in_units(report['size'])}, {counted(len(datasets), 'dataset')}"
    )
    summary = {
        "metadata": f"{metadata}, {f'in pages of {in_units(page)}' if page else 'not paged'}",
        "chunk table": report["table_error"] or tables[report["table"]],
        "variable-length": counted(sum(one["variable_length"] for one in datasets), "dataset"),
        "to open": f"{counted(report['requests'], 'request')}; h5py makes "
        f"{counted(report['h5py_reads'], 'read')} to see all metadata",
    }
    console.table([[f"  {name}", text] for name, text in summary.items()], "<<")
    largest = sorted(datasets, key=lambda one: -one["stored_bytes"])[:_MAX_ROWS]
    if largest:
        console.result()
        header = ["dataset", "shape", "type", "stored", "chunk", "chunk size", "chunks", "filters"]
        console.table([header, *map(_row, largest)], "<<<><>><")
    if len(largest) < len(datasets):
        console.result(f"and {len(datasets) - len(largest):,} smaller ones, which --json lists")
    console.result()
    for line in report["advice"] or ["It suits an object store as it is."]:
        console.result(line)


def _row(dataset: dict[str, Any]) -> list[str]:
    shape, sides = dataset["shape"], dataset["chunks"]
    return [
        dataset["name"],
        "null" if shape is None else "x".join(map(str, shape)) or "scalar",
        "variable-length" if dataset["variable_length"] else dataset["dtype"],
        in_units(dataset["stored_bytes"]),
        "x".join(map(str, sides)) if sides else dataset["layout"],
        in_units(dataset["chunk_bytes"]) if sides else "",
        f"{dataset['stored_chunks']:,}" if sides else "",
        " ".join(dataset["filters"]),
    ]
