"""`ls --values`: what a few samples hold, and the fields that load them."""

import io
import itertools
import json
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import shardline as sl
from shardline import _native
from shardline._cli import _arguments, _hdf5_files, _suggestion
from shardline._cli._console import Console
from shardline._cli._samples import (
    CODECS,
    Steps,
    Value,
    as_array,
    clip_of,
    kind_of,
    reading,
    strings_of,
    type_of,
)

_SHOWN = 3
# The suggestion rests on so many samples, or on as many as have so many bytes.
_SAMPLES, _BYTES = 200, 64 << 20
_WIDTH, _ITEMS = 100, 8
_TEXT_READERS: dict[str, Any] = {
    **dict.fromkeys((".csv", ".tsv"), sl.Csv),
    **dict.fromkeys((".jsonl", ".ndjson", ".txt"), sl.Lines),
}

Contents = tuple[str, dict[str, Value]]


def show(args: Namespace, console: Console) -> None:
    shown, (data, opener) = args.limit or _SHOWN, _dataset(args)
    if data is None:
        samples, has_text_numbers = _of_shards(args, console, max(shown, _SAMPLES), shown)
    else:
        samples, has_text_numbers = [*_of_dataset(data, max(shown, _SAMPLES), shown)], True
    fields = _suggestion.fields_for([own for _, own in samples], has_text_numbers=has_text_numbers)
    texts = [
        (key, {name: _text(name, value) for name, value in values.items()})
        for key, values in samples[:shown]
    ]
    if args.json:
        listed = [{"key": key, "values": values} for key, values in texts]
        console.json({"samples": listed, "fields": "\n".join(fields)})
        return
    for key, values in texts:
        console.result(key)
        console.table([["", name, text] for name, text in values.items()], "<<<")
        console.result()
    for line in [*opener, *fields]:
        console.result(line)


def _dataset(args: Namespace) -> tuple[sl.Dataset | None, list[str]]:
    """For what is no shard, with the line that opens it."""
    name = args.sources[0].lower().removesuffix(".gz").removesuffix(".zst")
    reader = _TEXT_READERS.get(os.path.splitext(name)[1])
    sources = args.sources[0] if len(args.sources) == 1 else args.sources
    if isinstance(sources, str) and os.path.isdir(sources):
        try:
            return sl.Folder(sources), [f"data = sl.Folder({sources!r})"]
        except (ValueError, FileNotFoundError):  # The error for a folder of shards says more.
            return None, []
    shown = _native.Sources.shown(sources) if isinstance(sources, str) else "..."
    if not reader:
        if not _hdf5_files.are_hdf5(files := _arguments.open_sources(args)):
            return None, []
        rows, is_packed = _hdf5_files.rows(files, args)
        opener = f"data = hdf5.Rows({shown!r}, {rows._opened.names}, decode_cf=True)"
        return rows, ["from shardline import hdf5", opener] if is_packed else []
    data = reader(sources, **_arguments.remote_options(args))
    return data, [f"data = sl.{reader.__name__}({shown!r})"]


def _as_stored(row: Any) -> Value:
    """A row of an array, as a shard would have it."""
    if not isinstance(row, np.ndarray):
        return row
    if row.ndim == 1 and row.dtype == np.uint8 and kind_of(row.tobytes()) in CODECS:
        return row.tobytes()
    np.save(file := io.BytesIO(), row)
    return file.getvalue() if row.ndim else row.reshape(1)


def _of_dataset(data: sl.Dataset, count: int, least: int) -> Iterator[Contents]:
    size = 0
    for number, sample in enumerate(itertools.islice(data, count)):
        if size > _BYTES and number >= least:
            return
        key, _ = sample.pop("__key__", str(number)), sample.pop("__url__", None)
        sample = {name: _as_stored(value) for name, value in sample.items()}
        if isinstance(data, sl.Folder):
            sample = {name: sample[name] for name in ("data", "cls") if name in sample}
        size += sum(map(len, sample.values()))
        yield key, {name: value for name, value in sample.items() if len(value) or name == "text"}


def _of_shards(
    args: Namespace, console: Console, count: int, least: int
) -> tuple[list[Contents], bool]:
    """And whether they are a tar's."""
    console.quiet, found, size, is_tar = True, list[Contents](), 0, False
    with reading(_arguments.open_sources(args), console, "reading") as samples:
        for sample in itertools.islice(samples, count):
            key, values = sample.contents()
            found.append((key or f"{sample.url}:{sample.offset}", values))
            size, is_tar = size + sample.size, sample.format == "tar"
            if size > _BYTES and len(found) >= least:
                break
    return found, is_tar


def _text(name: str, value: Value) -> str:
    if isinstance(value, np.ndarray):
        return f"{type_of(value)} {_numbers(value)}"
    items = value if isinstance(value, Steps) else [[data] for data in strings_of(value)]
    if not isinstance(value, Steps) and len(items) == 1:
        return _cut(_string(name, items[0][0]))
    parts = [_text(name, item) for item in items[:_ITEMS]]
    return _cut(
        f"{len(items)} {'steps' if isinstance(value, Steps) else 'items'}: {', '.join(parts)}"
    )


def _numbers(array: Any) -> str:
    first = ", ".join(map(str, array.flat[:_ITEMS]))
    return first if array.size == 1 else f"[{first}{', ...' * (array.size > _ITEMS)}]"


def _string(name: str, data: Any) -> str:
    try:
        data = _native.unpacked(name, data) or data
    except sl.DataError as error:
        return str(error)
    kind, head = kind_of(data), bytes(data[: 4 * _WIDTH])
    if kind in ("int", "json"):
        return " ".join(head.decode(errors="replace").split())
    if kind in ("text", "empty"):
        return json.dumps(head.decode(errors="replace"), ensure_ascii=False)
    if kind == "npy" and (array := as_array(data)) is not None:
        return f"{type_of(data)} {_numbers(array)}"
    if clip := clip_of(data):
        return f"{type_of(data)}, {clip[2]:.2f} s"
    names = (_native.saved_arrays(data) or ("", []))[1]
    layouts = {own: _native.array_layout(data, own or None) for own in names or [""]}
    if arrays := [f"{own} {at[0]}{[*at[1]]}".strip() for own, at in layouts.items() if at]:
        return f"{kind}: {', '.join(arrays)}"
    return f"{kind}, {len(data):,} bytes" + (f": {head[:24]!r}" if kind == "bytes" else "")


def _cut(text: str) -> str:
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."
