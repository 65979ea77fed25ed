"""`shardline verify`."""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections import Counter

import shardline as sl
from shardline import _native
from shardline._cli import _arguments
from shardline._cli._console import Console, Status, counted
from shardline._cli._samples import Sample, images_in, reading

USAGE = "SOURCE..."
DESCRIPTION = """
Check tar headers and end markers, both CRCs of each TFRecord, every page of
Parquet and Arrow files, and the checksums of compression. Each fault is a line on
standard output. Tar has no checksum of its members' data, and Parquet often has
none, so only --decode can find corruption there. A TFRecord file cut between
records is found only if it is local and has its .slidx beside it.

The exit status is 0 if all is valid, 1 if there are faults, and 3 if a shard
could not be read.
"""
EXAMPLES = """
shardline verify 'train-*.tfrecord'
shardline verify --decode 'train-{000..146}.tar' > faults.txt
"""


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser)
    parser.add_argument(
        "--decode", action="store_true", help="also parse every Example and decode every image"
    )
    _arguments.add_threads(parser)


def run(args: Namespace, console: Console) -> Status:
    sources = _arguments.open_sources(args)
    console.faults_are_results = True
    counts: Counter[str] = Counter()
    images = 0

    def count(result: tuple[str, int, list[str]]) -> None:
        nonlocal images
        url, tried, faults = result
        counts[url] += 1
        images += tried
        for fault in faults:
            console.fault(fault)

    with reading(sources, console, "verifying") as samples:
        if args.decode:
            _native.in_order(_decode, samples, args.threads or _native.cores(), count)
        else:
            counts.update(sample.url for sample in samples)
    _compare_with_indexes(sources)
    shards = [url for url, _ in sources.describe()]
    if not console.faults:
        for url in shards:
            if not counts[url]:
                console.warn(f"{url} holds no samples")
    checked = f"{counted(counts.total(), 'sample')} in {counted(len(shards), 'shard')}"
    if args.decode:
        checked += f", with {counted(images, 'image')}"
    console.note(
        f"{checked}: {counted(len(console.faults), 'fault') if console.faults else 'no faults'}"
    )
    return Status.CORRUPT if console.faults else Status.OK


def _compare_with_indexes(sources: _native.Sources) -> None:
    """TFRecord has no end marker. Opening a `Dataset` warns of a cut that its index shows."""
    for _, name in sources.files() or []:
        if os.path.isfile(f"{name}.slidx"):
            # What cannot be indexed at all has been reported, or has been compressed since.
            with contextlib.suppress(sl.DataError, ValueError):
                sl.Dataset(name, on_error="skip")


def _decode(sample: Sample) -> tuple[str, int, list[str]]:
    """The sample's shard, how many images it has, and its faults."""
    try:
        key, fields = sample.contents(strict=True)
    except sl.DataError as error:
        return sample.url, 0, [f"{sample.place(None)}: {error}"]
    images, faults = list(images_in(fields)), []
    for name, data in images:
        try:
            sl.decode_image(data)
        except sl.DataError as error:
            faults.append(f"{sample.place(key)}: field '{name}': {error}")
    return sample.url, len(images), faults
