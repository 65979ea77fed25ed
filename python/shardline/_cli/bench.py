"""`shardline bench`."""

import math
import time
from argparse import ArgumentParser, Namespace
from typing import Any

import shardline as sl
from shardline import _native
from shardline._cli import _arguments, _hdf5_files, _image
from shardline._cli._console import Console, Status, counted
from shardline._cli._samples import Steps, Value, clip_of, main_image, reading, strings_of

USAGE = "SOURCE..."
DESCRIPTION = """
Run a shuffled Loader over the shards with no model behind it, and report its
rate and where the time went. Images become random 224-pixel crops unless flags
say otherwise. Without images, audio becomes random 4 s crops at 16 kHz, other
values stay bytes, and HDF5 files give the rows of their largest datasets.
"""
EXAMPLES = """
shardline bench 'train-{000..146}.tar'
shardline bench 's3://bucket/train-*.tar' --imagenet-train --threads 16 --seconds 60
shardline bench 'train-*.tar' --scaling
"""

_STAGES = ("read", "decode", "resize")


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser, stdin=False)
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
    parser.add_argument(
        "--scaling", action="store_true", help="run on 1, 2, 4 ... threads, up to --threads"
    )
    _arguments.add_threads(parser)
    _arguments.add_on_error(parser)
    _image.add_flags(parser)


def run(args: Namespace, console: Console) -> Status:
    if "-" in args.sources:
        raise ValueError("bench reads its shards more than once; name a file, URL or pipe:COMMAND")
    if _hdf5_files.are_hdf5(files := _arguments.open_sources(args)):
        args.sources, _ = _hdf5_files.rows(files, args)
        first = args.sources[0] if len(args.sources) else {}
        fields = (
            _fields(args, console)
            if args.image
            else {name: _of_row(name, row) for name, row in first.items()}
        )
    else:
        fields = _fields(args, console)
    counts = _thread_counts(args.threads or _native.cores()) if args.scaling else [args.threads]
    runs = [_measure(args, console, fields, threads) for threads in counts]
    report = runs[-1] | ({"scaling": _scaling(runs)} if args.scaling else {})
    if args.json:
        console.json(report)
    else:
        _show(report, console)
    return Status.OK


def _fields(args: Namespace, console: Console) -> dict[str, sl.Field]:
    """What to load, going by the flags and the first sample."""
    name, flags, is_list = args.image, _image.chosen(args), False
    if name is None:
        with reading(_arguments.open_sources(args), console, "reading") as samples:
            if (sample := next(samples, None)) is None:
                raise sl.DataError("the shards hold no samples")
        values = sample.contents(strict=True)[1]
        if image := main_image(values):
            name = image[0]
            is_list = isinstance(values[name], Steps) or len(strings_of(values[name])) > 1
            if sample.format == "tar":  # The next image may be of another codec.
                name = ";".join(dict.fromkeys([name, "jpg", "jpeg", "png", "webp"]))
        elif flags:
            raise ValueError("the first sample has no image; name its field with --image")
        else:
            fields = {name: _undecoded(name, value) for name, value in values.items()}
            return {name: field for name, field in fields.items() if field} or {"key": sl.Key()}
    if not flags.keys() & {"size", "resize"}:
        flags = {"size": 224, "crop": "random", "hflip": 0.5} | flags
    field = _image.field(name, flags)
    if not is_list:
        return {"image": field}

    def decode(images: list[bytes], rng: Any) -> Any:
        return sl.decode_images(images, field, seed=int(rng.integers(2**63)), threads=1)

    return {"images": sl.Bytes(name, ragged=True, apply=decode)}


def _of_row(name: str, row: Any) -> sl.Field:
    return sl.Bytes(name) if isinstance(row, bytes) else sl.Array(name, ragged=row.ndim == 1)


def _undecoded(name: str, value: Value) -> sl.Field | None:
    if isinstance(value, Steps) and not strings_of(value):
        return sl.Float(name, shape=(None, None), pad=0, default=[])
    if isinstance(value, Steps) or len(strings_of(value)) > 1:
        return sl.Bytes(name, ragged=True, default=[])
    if clip_of(value):
        return sl.Audio(name, rate=16_000, seconds=4)
    return sl.Bytes(name, default=b"") if strings_of(value) else None


def _measure(
    args: Namespace, console: Console, fields: dict[str, sl.Field], threads: int | None
) -> dict[str, Any]:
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
        threads=threads,
        on_error=args.on_error,
        **_arguments.remote_options(args),
    ) as loader:
        batches = iter(loader)
        next(batches, None)
        start, before = time.perf_counter(), loader.stats()
        with console.progress("loading", None):
            for batch in batches:
                first = batch[next(iter(fields))]
                console.advance(len(first[1]) - 1 if isinstance(first, tuple) else len(first))
                if time.perf_counter() - start >= args.seconds:
                    break
        elapsed, after = time.perf_counter() - start, loader.stats()
        epochs = loader.state_dict()["epoch"]
    spent = {name: after[name] - before[name] for name in after}
    stages = {stage: spent[f"{stage}_seconds"] for stage in _STAGES}
    return {
        "samples_per_second": spent["samples"] / elapsed,
        "samples": int(spent["samples"]),
        "seconds": elapsed,
        "first_batch_seconds": start - opened,
        "threads": int(after["threads"]),
        "batch_size": args.batch_size,
        "whole_epochs": epochs,
        "skipped": int(after["skipped"]),
        "fields": [repr(field) for field in fields.values()],
        "stage_seconds": stages,
        "limit": loader._core.slowest_stage(),
        "report": loader.report(),
    }


def _thread_counts(most: int) -> list[int]:
    return [*(2**power for power in range((most - 1).bit_length())), most]


def _scaling(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The efficiency is the rate of each thread, over that of one thread alone."""
    alone = runs[0]["samples_per_second"] or math.inf
    return [
        {name: run[name] for name in ("threads", "samples_per_second", "limit")}
        | {"efficiency": run["samples_per_second"] / run["threads"] / alone}
        for run in runs
    ]


def _show(report: dict[str, Any], console: Console) -> None:
    console.result(
        f"{report['samples_per_second']:,.0f} samples/s on {counted(report['threads'], 'thread')} "
        f"({counted(report['samples'], 'sample')} in {report['seconds']:.1f} s; "
        f"first batch after {report['first_batch_seconds']:.2f} s)"
    )
    for field in report["fields"]:
        console.result(f"loading {field}")
    console.result()
    if "scaling" in report:
        rows = [["threads", "samples/s", "efficiency", "limited by"]]
        for run in report["scaling"]:
            rate, efficiency = f"{run['samples_per_second']:,.0f}", f"{run['efficiency']:.0%}"
            rows.append([str(run["threads"]), rate, efficiency, run["limit"]])
        console.table(rows, ">>><")
        console.result()
    # Its first line has a rate that includes the wait for the first batch.
    for line in report["report"].splitlines()[1:]:
        console.result(line)
    if report["whole_epochs"]:
        console.result("The data was read more than once, so a cache may have sped up reading.")
