"""What a writer left behind, read without shardline."""

import bz2
import gzip
import io
import json
import lzma
import struct
import tarfile
import zlib
from pathlib import Path

import pytest
import shardline as sl
import zstandard
from builders import masked_crc, run_code

DECOMPRESSORS = {
    "gz": gzip.decompress,
    "zst": lambda data: zstandard.ZstdDecompressor().stream_reader(data).read(),
    "bz2": bz2.decompress,
    "xz": lzma.decompress,
    "zlib": zlib.decompress,
}


def _bytes_of(shard):
    return shard if isinstance(shard, bytes) else shard.read_bytes()


def members(shard):
    """A whole tar's (name, data) pairs. The shard is a path or bytes."""
    data = _bytes_of(shard)
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        found = [(member.name, archive.extractfile(member).read()) for member in archive]
        end = data[archive.offset :]
    assert len(end) >= 1024
    assert end == bytes(len(end))
    return found


def tar_samples(shard):
    """{key: {field: data}}, in order."""
    samples = {}
    for name, data in members(shard):
        folder, slash, last = name.rpartition("/")
        stem, _, field = last.partition(".")
        samples.setdefault(folder + slash + stem, {})[field] = data
    return samples


def records(shard):
    """A whole TFRecord file's records, with their checksums checked."""
    stream, found = io.BytesIO(_bytes_of(shard)), []
    while length := stream.read(8):
        assert stream.read(4) == masked_crc(length)
        found.append(stream.read(*struct.unpack("<Q", length)))
        assert stream.read(4) == masked_crc(found[-1])
    return found


def features(tf, record):
    """{name: list of values}, by TensorFlow's parser."""
    parsed = tf.train.Example.FromString(record).features.feature
    kinds = {name: feature.WhichOneof("kind") for name, feature in parsed.items()}
    return {
        name: list(getattr(parsed[name], kind).value) if kind else []
        for name, kind in kinds.items()
    }


def names_in(folder):
    """Hidden files included."""
    return sorted(path.name for path in folder.iterdir())


def markers_in(folder):
    return sorted(Path(folder).glob(".shardline-unfinished-*"))


def names_beside_marker(folder):
    """For the folder of a run that was stopped."""
    [marker] = markers_in(folder)
    return [name for name in names_in(folder) if name != marker.name]


def written(writer, samples):
    with writer:
        for sample in samples:
            writer.write(sample)
    return writer


def numbered(count, **fields):
    """Samples that either writer takes."""
    return [{"__key__": f"{n:06d}", "cls": n} | fields for n in range(count)]


def writer_of(format):
    return {"tar": sl.TarWriter, "tfrecord": sl.TFRecordWriter}[format.name]


def by_dali(reader, count, *arguments):
    """What DALI's `reader`, an expression, gives on the CPU: for each sample, a list of lists."""
    pytest.importorskip("nvidia.dali")
    code = f"""
        import json, sys
        from nvidia.dali import Pipeline, fn, tfrecord

        with Pipeline(batch_size={count}, num_threads=1, device_id=None) as pipeline:
            pipeline.set_outputs(*{" ".join(reader.split())})
        pipeline.build()
        outputs = pipeline.run()
        print(json.dumps([[one.at(n).tolist() for one in outputs] for n in range({count})]))
    """
    return json.loads(run_code(code, *arguments))
