"""`shardline verify`."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

import shardline as sl
from shardline import _native
from shardline._cli import _arguments, _contents, _hdf5_files
from shardline._cli._console import Console, Status, counted
from shardline._cli._samples import Sample, reading
from shardline._sources._names import expand

USAGE = "SOURCE..."
DESCRIPTION = """
Check tar headers and end markers, both CRCs of each TFRecord, every page of
Parquet and Arrow files, every chunk of HDF5 files, the checksums of compression,
and the hash that a writer noted for each shard. Each fault is a line on standard
output.

A folder/ is checked as one data set: also for shards that are missing, that its
manifest does not list, or that have changed, and for keys that come twice.

Tar has no checksum of its members' data, and Parquet often has none, so without
a hash only --decode can find corruption there.

The exit status is 0 if all is valid, 1 if there are faults, and 3 if a shard
could not be read.
"""
EXAMPLES = """
shardline verify shards/
shardline verify --json s3://bucket/train/ s3://bucket/val/
shardline verify --decode 'train-{000..146}.tar' > faults.txt
"""

Checked = tuple[Sample, str | None, Counter[str], list[sl.DataError]]


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser, folders=True)
    parser.add_argument(
        "--decode",
        action="store_true",
        help="also parse or decode Examples, JSON, .npy, images and audio",
    )
    _arguments.add_threads(parser)


def run(args: Namespace, console: Console) -> Status:
    console.faults_are_results = True
    counts: Counter[str] = Counter()
    shards, keys, totals = dict[str, int](), _native.KeySet(), Counter[str]()
    urls, hdf5_files = list[str](), list[dict[str, Any]]()

    def check(sample: Sample) -> Checked:
        if args.decode:
            return sample, *_contents.check(sample)
        return sample, sample.contents()[0] if compares_keys else None, Counter(), []

    def count(result: Checked) -> None:
        sample, key, decoded, faults = result
        counts[sample.url] += 1
        totals.update(decoded)
        first = keys.add(key, shards[sample.url]) if compares_keys and key is not None else None
        if first is not None:
            faults.append(sample.blame(key, f"the key is repeated: {urls[first]} has it too"))
        for fault in faults:
            console.fault(fault)

    for sources, is_folder in _groups(args, console):
        if not is_folder and _hdf5_files.are_hdf5(sources):
            hdf5_files += _hdf5_files.verify(sources, args, console)
            continue
        urls += (own := [url for url, _ in sources.describe()])
        shards |= {url: len(urls) - len(own) + number for number, url in enumerate(own)}
        # A table's keys are its files and rows.
        compares_keys = is_folder and not _native.table_format(sources)
        checksums = _native.Checksums(sources)
        with reading(sources, console, "verifying", checksums) as samples:
            if args.decode:
                _native.in_order(check, samples, args.threads or _native.cores(), count)
            else:
                for sample in samples:
                    count(check(sample))
        for fault in checksums.changed(is_folder):
            console.fault(fault)
        totals["hashed"] += checksums.count()
        totals["unhashed"] += checksums.unchecked() * compares_keys
    if not console.faults:
        for url in urls:
            if not counts[url]:
                console.warn(f"{url} holds no samples")
    checked = f"{counted(counts.total(), 'sample')} in {counted(len(urls), 'shard')}"
    if hdf5_files:
        datasets = counted(sum(file["datasets"] for file in hdf5_files), "dataset")
        checked = f"{checked}, " * bool(urls) + f"{datasets} in {counted(len(hdf5_files), 'file')}"
    if args.decode and urls:
        kinds = [kind for kind in ("image", "clip") if totals[kind]] or ["image"]
        checked += ", with " + " and ".join(counted(totals[kind], kind) for kind in kinds)
    if totals["unhashed"]:
        console.warn(
            f"there is no hash of {counted(totals['unhashed'], 'shard')}, so a changed value may "
            "go unnoticed; write shards with `pack --index` or `convert --index` to store their "
            "hashes in the manifest"
        )
    result = {
        "samples": counts.total(),
        "shards": [{"url": url, "samples": counts[url]} for url in urls],
        "hashes_checked": totals["hashed"],
        "images_decoded": totals["image"],
        "clips_decoded": totals["clip"],
        "faults": list(console.faults.values()),
    } | ({"files": hdf5_files} if hdf5_files else {})
    faults = counted(len(console.faults), "fault") if console.faults else "no faults"
    console.report(result, f"{checked}: {faults}")
    return Status.CORRUPT if console.faults else Status.OK


def _groups(args: Namespace, console: Console) -> Iterator[tuple[_native.Sources, bool]]:
    """Shards that one reader can take, each with whether they are those of a folder."""
    remote = _arguments.remote(args)
    folders = [name for name in dict.fromkeys(args.sources) if _is_folder(name)]
    if names := [name for name in args.sources if name not in folders]:
        yield expand(names, remote, also=folders), False
    else:
        remote.admit(folders)
    for folder in folders:
        files, faults = _native.list_shards(folder.removeprefix("file://"), remote.native)
        if not (files or faults):
            try:
                expand([folder], remote)
            except ValueError as advice:
                raise FileNotFoundError(str(advice)) from None
            raise FileNotFoundError(f"{_native.Sources.shown(folder)} has no shards")
        for fault in faults:
            console.fault(fault)
        kinds: dict[bool, list[tuple[str, str]]] = {}
        for file in files:
            is_table = _native.table_format(_native.Sources.from_files([file], remote.native))
            kinds.setdefault(bool(is_table), []).append(file)
        yield from (
            (_native.Sources.from_files(own, remote.native), True) for own in kinds.values()
        )


def _is_folder(name: str) -> bool:
    is_url = "://" in name and not name.startswith(("file://", "pipe:"))
    return name.endswith("/") if is_url else os.path.isdir(name.removeprefix("file://"))
