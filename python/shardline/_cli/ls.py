"""`shardline ls`."""

import itertools
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from shardline._cli import _arguments, _hdf5_files, _values
from shardline._cli._console import Console, Status, counted, in_units, some
from shardline._cli._samples import RECORD, Sample, Value, clip_of, reading, size_of, type_of

USAGE = "SOURCE..."
DESCRIPTION = """
Show how many samples each shard holds, and each field's types and sizes.
Types are guessed from the first bytes of each value. An HDF5 file shows its
datasets. --values also takes CSV files, JSON lines and a folder of images or audio.
"""
JSON = "one JSON object, or with --samples one on each line"
EXAMPLES = """
shardline ls 'train-{000..146}.tar'
shardline ls --samples -n 5 s3://bucket/train-000.tfrecord
shardline ls --values train-000.tar
shardline ls --json train-000.tar
"""


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser)
    parser.add_argument("-l", "--samples", action="store_true", help="a line for each sample")
    parser.add_argument(
        "--values", action="store_true", help="a few samples' values, and the fields that load them"
    )
    parser.add_argument(
        "-n", "--limit", type=_arguments.positive, metavar="N", help="stop after N samples"
    )


def run(args: Namespace, console: Console) -> Status:
    if args.values:
        _values.show(args, console)
        return Status.CORRUPT if console.faults else Status.OK
    sources = _arguments.open_sources(args)
    if _hdf5_files.are_hdf5(sources):
        _hdf5_files.list_datasets(sources, args, console)
    elif args.samples:
        console.quiet = True  # The lines are the progress.
        with reading(sources, console, "reading") as samples:
            for sample in itertools.islice(samples, args.limit):
                _show_sample(sample, console, args.json)
    else:
        with reading(sources, console, "reading") as samples:
            summary = _summarize(itertools.islice(samples, args.limit), sources.describe())
        summary |= {"faults": len(console.faults), "complete": summary["samples"] != args.limit}
        if not summary["complete"]:
            summary["shards"] = [shard for shard in summary["shards"] if shard["samples"]]
        if args.json:
            console.json(summary)
        else:
            _show_summary(summary, console)
    return Status.CORRUPT if console.faults else Status.OK


def _show_sample(sample: Sample, console: Console, as_json: bool) -> None:
    key, values = sample.contents()
    fields: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        fields[name] = {"type": type_of(value), "bytes": size_of(value)}
        fields[name] |= {"seconds": clip[2]} if (clip := clip_of(value)) else {}
    if as_json:
        line = {"url": sample.url, "offset": sample.offset, "key": key, "fields": fields}
        console.json(line, indent=None)
        return
    parts = [key or f"{sample.url}:{sample.offset}"]
    for name, own in fields.items():
        seconds = f", {own['seconds']:.2f} s" if "seconds" in own else ""
        parts.append(f"{name}: {own['type']}{seconds}, {in_units(own['bytes'])}")
    console.result("  ".join(parts))


@dataclass
class _Field:
    types: Counter[str] = field(default_factory=Counter)
    total: int = 0
    smallest: int = 2**64
    largest: int = 0
    seconds: dict[str, float] = field(default_factory=dict)

    def add(self, value: Value) -> None:
        size = size_of(value)
        self.types[type_of(value)] += 1
        self.total += size
        self.smallest, self.largest = min(self.smallest, size), max(self.largest, size)
        if clip := clip_of(value):
            own, length = self.seconds, clip[2]
            own["seconds"] = own.get("seconds", 0) + length
            own["min_seconds"] = min(own.get("min_seconds", length), length)
            own["max_seconds"] = max(own.get("max_seconds", length), length)

    def summary(self) -> dict[str, Any]:
        return {
            "samples": self.types.total(),
            "types": dict(self.types.most_common()),
            "bytes": self.total,
            "min_bytes": self.smallest,
            "max_bytes": self.largest,
        } | self.seconds


def _summarize(samples: Iterable[Sample], sizes: list[tuple[str, int | None]]) -> dict[str, Any]:
    shards: dict[str, dict[str, Any]] = {
        url: {"url": url, "format": None, "samples": 0, "bytes": size} for url, size in sizes
    }
    fields: defaultdict[str, _Field] = defaultdict(_Field)
    for sample in samples:
        shards[sample.url]["format"] = sample.format
        shards[sample.url]["samples"] += 1
        for name, value in sample.contents()[1].items():
            fields[name].add(value)
    return {
        "samples": sum(shard["samples"] for shard in shards.values()),
        "shards": list(shards.values()),
        "fields": {name: fields[name].summary() for name in sorted(fields)},
    }


def _show_summary(summary: dict[str, Any], console: Console) -> None:
    rows = [["shard", "format", "samples", "size"]]
    for shard in summary["shards"]:
        size = "-" if shard["bytes"] is None else in_units(shard["bytes"])
        rows.append([shard["url"], shard["format"] or "-", f"{shard['samples']:,}", size])
    console.table(rows, "<<>>")
    rows = [["field", "samples", "min", "mean", "max", "total", "type"]]
    for name, one in summary["fields"].items():
        sizes = one["min_bytes"], one["bytes"] / one["samples"], one["max_bytes"], one["bytes"]
        rows.append([name, f"{one['samples']:,}", *map(in_units, sizes), some([*one["types"]], 3)])
    if summary["fields"]:
        console.result()
        console.table(rows, "<>>>>><")
    for name, one in summary["fields"].items():
        if "seconds" in one:
            lengths = f"{one['min_seconds']:.2f} to {one['max_seconds']:.2f} s"
            console.result(f"{name} has clips of {lengths}, and {one['seconds']:,.1f} s in all")
    if RECORD in summary["fields"]:
        console.result()
        console.result(f'Records that are no tf.train.Example load whole, as sl.Bytes("{RECORD}").')
    total = f"{counted(summary['samples'], 'sample')} in {counted(len(summary['shards']), 'shard')}"
    console.result()
    console.result(total if summary["complete"] else f"{total}; stopped at the limit")
