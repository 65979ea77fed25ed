"""Writes a corpus with the peers' own writers, and keeps the shards in a cache."""

import functools
import json
import multiprocessing
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Literal, get_args

from benches.corpora import Corpus, Sample
from benches.job import CSV_COLUMNS, Shard

Layout = Literal["dictionary.parquet", "snappy.parquet", "plain.parquet"]
Format = Literal["tar", "tfrecord", "csv", "table.parquet", Layout]

WRITER_MODULES: dict[Format, str] = {
    "tar": "webdataset",
    "tfrecord": "tensorflow",
    "csv": "csv",
    **dict.fromkeys([*get_args(Layout), "table.parquet"], "pyarrow"),
}
_PAGES = {"write_page_index": True, "use_content_defined_chunking": True}
# What three generations of `datasets` ask of pyarrow for a column of images.
_LAYOUTS: dict[Layout, dict[str, Any]] = {
    "dictionary.parquet": {"row_group_size": 100},
    "snappy.parquet": _PAGES,
    "plain.parquet": _PAGES | {"compression": "none", "use_dictionary": False},
}


def cache_dir() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "shardline-dev" / "bench"


def shards(corpus: Corpus, format: Format, count: int) -> list[Shard]:
    """The first `count` shards of a corpus, written now if the cache lacks them."""
    folder = cache_dir() / corpus.cache_key
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:05d}.{format}" for number in range(count)]
    missing = [n for n, path in enumerate(paths) if not (path.exists() and _note(path).exists())]
    if missing:
        # A process that ends, so that no framework's threads outlive the writing.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for number in missing:
                pool.submit(_write, corpus, format, number, paths[number]).result()
    return [Shard(str(path), **json.loads(_note(path).read_text())) for path in paths]


def _note(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _write(corpus: Corpus, format: Format, number: int, path: Path) -> None:
    samples = list(corpus.samples(number))
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        payloads = _WRITERS[format](corpus, samples, partial)
        # Without this the kernel would write the file back while a contender is timed.
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        note = {
            "labels": [sample.label for sample in samples],
            "payloads": len(payloads),
            "checksum": sum(map(zlib.crc32, payloads)),
        }
        partial.replace(path)
        partial.write_text(json.dumps(note))
        partial.replace(_note(path))
    finally:
        partial.unlink(missing_ok=True)


def _write_tar(corpus: Corpus, samples: Iterable[Sample], path: Path) -> Sequence[bytes]:
    import webdataset

    payloads: list[bytes] = []
    with path.open("wb") as file, webdataset.TarWriter(file, encoder=False) as writer:
        for sample in samples:
            label = str(sample.label).encode()
            derive = getattr(corpus, "members", lambda data: {corpus.member: data})
            members = {**derive(sample.data), "cls": label}
            writer.write({"__key__": sample.key, **members})
            payloads += members.values()
    return payloads


def _write_tfrecord(corpus: Corpus, samples: Iterable[Sample], path: Path) -> Sequence[bytes]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    payloads = []
    with tf.io.TFRecordWriter(str(path)) as writer:
        for sample in samples:
            example = tf.train.Example()
            if corpus.feature:
                example.features.feature[corpus.feature].bytes_list.value.append(sample.data)
            else:
                example.ParseFromString(sample.data)
            example.features.feature["label"].int64_list.value.append(sample.label)
            payloads.append(example.SerializeToString())
            writer.write(payloads[-1])
    return payloads


def _write_csv(corpus: Corpus, samples: Iterable[Sample], path: Path) -> Sequence[bytes]:
    rows = [sample.data for sample in samples]
    path.write_bytes(b"\n".join([",".join(CSV_COLUMNS).encode(), *rows, b""]))
    return rows


def _write_images(
    corpus: Corpus, samples: Iterable[Sample], path: Path, options: dict[str, Any]
) -> Sequence[bytes]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{"image": {"bytes": one.data, "path": one.key}, "label": one.label} for one in samples]
    features = {"image": {"_type": "Image"}, "label": {"dtype": "int64", "_type": "Value"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), path, **options)
    return [one.data for one in samples]


def _write_table(corpus: Corpus, samples: Iterable[Sample], path: Path) -> Sequence[bytes]:
    """With pyarrow's defaults. A sample's data is a list of tokens, or a number for each column."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    labels, rows = [one.label for one in samples], [one.data for one in samples]
    values = np.frombuffer(b"".join(rows), corpus.member).reshape(len(rows), -1)
    columns = {f"x{number}": column for number, column in enumerate(values.T)}
    if corpus.feature:
        offsets = np.arange(len(rows) + 1) * values.shape[1]
        columns = {corpus.feature: pa.ListArray.from_arrays(offsets, values.ravel())}
    pq.write_table(pa.table({"label": labels, **columns}), path)
    return rows


_WRITERS: dict[Format, Callable[[Corpus, Iterable[Sample], Path], Sequence[bytes]]] = {
    "tar": _write_tar,
    "tfrecord": _write_tfrecord,
    "csv": _write_csv,
    "table.parquet": _write_table,
    **{name: functools.partial(_write_images, options=own) for name, own in _LAYOUTS.items()},
}
