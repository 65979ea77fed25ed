"""`shardline bench`."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

import shardline as sl
from shardline._cli import _arguments, _image
from shardline._cli._console import Console, Status, counted
from shardline._cli._samples import main_image, reading, strings_of

USAGE = "SOURCE..."
DESCRIPTION = """
Run a shuffled Loader over the shards with no model behind it, and report its
rate and where the time went. Images become random 224-pixel crops unless flags
say otherwise. Shards without images are loaded as bytes.
"""
EXAMPLES = """
shardline bench 'train-{000..146}.tar'
shardline bench 's3://bucket/train-*.tar' --imagenet-train --threads 16 --seconds 60
"""

_STAGES = ("read", "decode", "resize")
_ADVICE = {
    "read": "the disk, network or decompression sets the pace; try uncompressed shards with index "
    "files, a faster disk, or --cache-dir for URLs",
    "decode": "more cores help, and for large images so do --scaled-decode and shards made smaller "
    "with shardline transform --resize",
    "resize": "more cores help, and so do a smaller --size, uint8 output, and shards made smaller "
    "with shardline transform --resize",
    "batching": "the threads mostly wait while Python takes the batches; if samples are small, try "
    "a larger --batch-size",
}


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser)
    parser.add_argument(
        "--seconds",
        type=_arguments.seconds,
        default=10.0,
        help="how long to run after the first batch (default: 10)",
    )
    parser.add_argument(
        "--batch-size", type=_arguments.positive, default=256, metavar="N", help="default: 256"
    )
    parser.add_argument("--no-shuffle", action="store_true", help="load in the stored order")
    parser.add_argument("--json", action="store_true", help="report as one JSON object")
    _arguments.add_threads(parser)
    _arguments.add_on_error(parser)
    _image.add_flags(parser)


def run(args: Namespace, console: Console) -> Status:
    if "-" in args.sources:
        raise ValueError("bench reads its shards more than once; name a file, URL or pipe:COMMAND")
    report = _measure(args, console, _fields(args, console))
    if args.json:
        console.json(report)
    else:
        _show(report, console)
    return Status.OK


def _fields(args: Namespace, console: Console) -> dict[str, sl.Field]:
    """What to load, going by the flags and the first sample."""
    name, flags = args.image, _image.chosen(args)
    if name is None:
        with reading(_arguments.open_sources(args), console, "reading") as samples:
            if (sample := next(samples, None)) is None:
                raise sl.DataError("the shards hold no samples")
        values = sample.contents(strict=True)[1]
        if image := main_image(values):
            name = image[0]
            if sample.format == "tar":  # The next image may be of another codec.
                name = ";".join(dict.fromkeys([name, "jpg", "jpeg", "png", "webp"]))
        elif flags:
            raise ValueError("the first sample has no image; name its field with --image")
        else:
            names = [name for name, value in values.items() if len(strings_of(value)) == 1]
            return {name: sl.Bytes(name, default=b"") for name in names} or {"key": sl.Key()}
    if not flags.keys() & {"size", "resize"}:
        flags = {"size": 224, "crop": "random", "hflip": 0.5} | flags
    return {"image": _image.field(name, flags)}


def _measure(args: Namespace, console: Console, fields: dict[str, sl.Field]) -> dict[str, Any]:
    opened = time.perf_counter()
    with sl.Loader(
        args.sources,
        fields,
        args.batch_size,
        shuffle=not args.no_shuffle,
        seed=args.seed,
        epochs=None,
        rank=0,
        world_size=1,
        threads=args.threads,
        on_error=args.on_error,
        **_arguments.remote_options(args),
    ) as loader:
        batches = iter(loader)
        next(batches, None)
        start, before = time.perf_counter(), loader.stats()
        with console.progress("loading", None):
            for batch in batches:
                console.advance(len(batch[next(iter(fields))]))
                if time.perf_counter() - start >= args.seconds:
                    break
        elapsed, after = time.perf_counter() - start, loader.stats()
        epochs = loader.state_dict()["epoch"]
    spent = {name: after[name] - before[name] for name in after}
    stages = {stage: spent[f"{stage}_seconds"] for stage in _STAGES}
    threads = int(after["threads"])
    return {
        "samples_per_second": spent["samples"] / elapsed,
        "samples": int(spent["samples"]),
        "seconds": elapsed,
        "first_batch_seconds": start - opened,
        "threads": threads,
        "batch_size": args.batch_size,
        "whole_epochs": epochs,
        "skipped": int(after["skipped"]),
        "fields": [repr(field) for field in fields.values()],
        "stage_seconds": stages,
        "limit": limiting_stage(stages, elapsed, threads),
    }


def limiting_stage(stages: dict[str, float], elapsed: float, threads: int) -> str:
    """`stages` has each stage's seconds, summed over the threads."""
    if sum(stages.values()) >= elapsed * threads / 2:
        return max(stages, key=stages.__getitem__)
    # A stream is read by one thread, which can starve the rest on a small share of the total.
    return "read" if stages["read"] >= elapsed / 2 else "batching"


def _show(report: dict[str, Any], console: Console) -> None:
    console.result(
        f"{report['samples_per_second']:,.0f} samples/s on {counted(report['threads'], 'thread')} "
        f"({counted(report['samples'], 'sample')} in {report['seconds']:.1f} s; "
        f"first batch after {report['first_batch_seconds']:.2f} s)"
    )
    for field in report["fields"]:
        console.result(f"loading {field}")
    console.result()
    total = sum(report["stage_seconds"].values()) or 1
    rows = [["stage", "ms/sample", "share", ""]]
    for stage, seconds in report["stage_seconds"].items():
        each, share = 1000 * seconds / max(report["samples"], 1), seconds / total
        rows.append([stage, f"{each:.3f}", f"{share:.0%}", "#" * round(30 * share)])
    console.table(rows, "<>><")
    console.result()
    console.result(f"Limited by {report['limit']}: {_ADVICE[report['limit']]}.")
    if report["whole_epochs"]:
        console.result("The data was read more than once, so a cache may have sped up reading.")
