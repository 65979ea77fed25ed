"""`shardline peek`."""

import contextlib
import importlib.util
import itertools
import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import shardline as sl
from shardline import _native
from shardline._cli import _arguments
from shardline._cli._console import Console, Status, counted, some
from shardline._cli._samples import Sample, Steps, Value, as_array, main_image, reading, strings_of
from shardline._export._classes import CLASSES

USAGE = "SOURCE..."
DESCRIPTION = f"""
Draw the first samples on one sheet, each with its label and key. Images in .npy
arrays are shown too, with floats stretched from black to white. Classes are
named if {CLASSES} lies beside the shard, or a Parquet file has their names.
It needs Pillow.
"""
EXAMPLES = """
shardline peek train-000.tar
shardline peek train-000.tfrecord -n 48 --skip 1000 --label image/class/text -o sheet.jpg
"""

_CLASS_FIELDS = ("cls", "label", "class", "image/class/label")
_LABEL_FIELDS = (*_CLASS_FIELDS, "image/class/text", "txt", "text", "caption")
_LONGEST_LABEL = 200


def configure(parser: ArgumentParser) -> None:
    _arguments.add_sources(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=_arguments.binary_destination,
        default="peek.png",
        metavar="FILE",
        help="a .png or .jpg file, or - for PNG on standard output (default: peek.png)",
    )
    add("-n", "--count", type=_arguments.positive, default=24, metavar="N", help="default: 24")
    add("--skip", type=_arguments.count, default=0, metavar="N", help="start after N samples")
    add("--size", type=_arguments.positive, default=192, help="a tile's side (default: 192)")
    add("--image", metavar="FIELD", help="default: the first JPEG, or else any image")
    add(
        "--label",
        action="append",
        metavar="FIELD",
        help="default: cls, label, txt and the like; may be repeated",
    )
    _arguments.add_force(parser)


def run(args: Namespace, console: Console) -> Status:
    if importlib.util.find_spec("PIL") is None:
        raise sl.Error("peek needs Pillow: pip install pillow")
    from shardline._cli import _sheet

    path = Path(args.output)
    if args.output != "-":
        if "://" in args.output or path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise ValueError("--output must be a local .png or .jpg file, or -")
        if not args.force and os.path.lexists(path):
            raise FileExistsError(f"{path} exists")
    if args.count * max(args.size, 32) ** 2 > 2**27:
        raise ValueError("the sheet would be too large; lower --count or --size")

    tiles, seen = [], set[str]()
    sources = _arguments.open_sources(args)
    is_table = _native.table_format(sources) is not None
    classes = dict(_native.Data(sources.each()[0], None).classes()) if is_table else {}
    with reading(sources, console, "reading") as samples:
        for sample in itertools.islice(samples, args.skip, args.skip + args.count):
            key, fields = sample.contents()
            seen.update(fields)
            try:
                pixels = _pixels(fields, args.image)
                picture = "no image" if pixels is None else _sheet.fit(pixels, args.size)
            except sl.DataError as error:
                console.fault(sample.blame(key, error))
                picture = "corrupt"
            label = _label(sample, fields, args.label or _LABEL_FIELDS, classes)
            tiles.append(_sheet.Tile(picture, label, key or f"offset {sample.offset}"))

    if not tiles:
        after = f" after the first {args.skip:,}" if args.skip else ""
        raise (sl.DataError if console.faults else ValueError)(f"there are no samples{after}")
    known = f"the fields are {some(sorted(seen), 20)}"
    for name in filter(None, [args.image, *(args.label or [])]):
        if name not in seen:
            raise ValueError(f"these samples have no field {name!r}; {known}")
    if all(tile.picture == "no image" for tile in tiles):
        raise ValueError(f"these samples have no images; {known}")

    data = _sheet.draw(tiles, args.size, "JPEG" if "j" in path.suffix.lower() else "PNG")
    if args.output == "-":
        sys.stdout.buffer.write(data)
    else:
        _native.write_file(path, data, _arguments.remote(args).native)
        drawn = {"output": str(path), "samples": len(tiles), "faults": [*console.faults.values()]}
        console.report(drawn, f"drew {counted(len(tiles), 'sample')} in {path}")
    return Status.CORRUPT if console.faults else Status.OK


def _pixels(fields: dict[str, Value], name: str | None) -> "np.ndarray[Any, Any] | None":
    """An (H, W, 3) uint8 array, if the sample has something to show."""
    if name is not None:
        fields = {name: fields.get(name)}
    if image := main_image(fields):
        return sl.decode_image(image[1])
    arrays = (as_array(data) for value in fields.values() for data in strings_of(value))
    shown = (_as_picture(array) for array in arrays if array is not None)
    return next((pixels for pixels in shown if pixels is not None), None)


def _as_picture(array: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any] | None":
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        return None
    array = np.atleast_3d(array)
    if array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.shape[2] not in (1, 3, 4):
        return None
    array = array[..., :3]
    if array.dtype != np.uint8:
        array = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        array = ((array - array.min()) / (np.ptp(array) or 1) * 255).round().astype(np.uint8)
    return np.broadcast_to(array, (*array.shape[:2], 3))


def _label(
    sample: Sample, fields: dict[str, Value], names: Iterable[str], classes: dict[str, list[str]]
) -> str:
    parts = []
    for name in filter(fields.__contains__, names):
        if isinstance(value := fields[name], Steps) and value:
            value = value[0]
        if isinstance(value, np.ndarray):
            text = " ".join(map(str, value[:_LONGEST_LABEL]))
        else:
            heads = (bytes(data[:_LONGEST_LABEL]) for data in strings_of(value))
            text = " ".join(b" ".join(heads).decode(errors="replace").split())
        if text.isdecimal() and int(text) < len(classes.get(name, ())):
            text += f" {classes[name][int(text)]}"
        parts.append(_with_class_name(text, sample.url) if name in _CLASS_FIELDS else text)
    return _native.printable(" ".join(parts))


def _with_class_name(number: str, shard: str) -> str:
    # The names are a courtesy, so a file that is missing or of another make is no error.
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if number.isdecimal() and Path(shard).is_file():
            return (
                f"{number} {json.loads(Path(shard).with_name(CLASSES).read_bytes())[int(number)]}"
            )
    return number
