"""Shards, Examples and images for the tests, made without shardline."""

import bz2
import functools
import gzip
import io
import lzma
import os
import struct
import subprocess
import sys
import tarfile
import textwrap
import zlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import zstandard

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

COMPRESSORS = {
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "zstd": zstandard.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}
STORAGE = {"indexed": bytes, "streamed": gzip.compress}


def write(path, data):
    """Write a new file, so that a map of an earlier one at `path` is not truncated."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return path


def overwrite_unnoticed(path, data):
    """Replace a file's bytes and put its modification time back."""
    before = path.stat()
    os.utime(write(path, data), ns=(before.st_atime_ns, before.st_mtime_ns))


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def flip_byte(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0xFF]) + data[offset + 1 :]


def flip_bit(data, bit):
    offset = bit // 8
    return data[:offset] + bytes([data[offset] ^ 1 << bit % 8]) + data[offset + 1 :]


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def bytes_read():
    """What this process has read from files so far."""
    if sys.platform != "linux":
        pytest.skip("only Linux counts a process's reads")
    return int(Path("/proc/self/io").read_text().split("rchar:")[1].split()[0])


def run_python(*arguments, stdin=b""):
    """The output of a fresh interpreter, which must succeed. The timeout only ends a hang."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], input=stdin, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def run_code(code, *arguments, stdin=b""):
    return run_python("-c", textwrap.dedent(code), *arguments, stdin=stdin)


# Tar


def tar_member(name, data=b"", *, format=tarfile.USTAR_FORMAT, **attributes):
    """The headers, data and padding of one member."""
    member = tarfile.TarInfo(name)
    member.size = len(data)
    for attribute, value in attributes.items():
        setattr(member, attribute, value)
    return member.tobuf(format) + data + bytes(-len(data) % tarfile.BLOCKSIZE)


def patch_header(member, patches, *, signed=False):
    """`member` with {offset: bytes} written into its first header, and the checksum made right."""
    header = bytearray(member[: tarfile.BLOCKSIZE])
    for offset, data in patches.items():
        header[offset : offset + len(data)] = data
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[signed]
    return bytes(header) + member[tarfile.BLOCKSIZE :]


def sample_members(samples, **attributes):
    """The members of samples in the form that `contents` gives, with no end marker."""
    return b"".join(
        tar_member(f"{sample['__key__']}.{field}", data, **attributes)
        for sample in samples
        for field, data in sample.items()
        if field != "__key__"
    )


TAR_END = bytes(2 * tarfile.BLOCKSIZE)


def tar_bytes(members, *, format=tarfile.USTAR_FORMAT):
    """An archive of (name, data) pairs."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def tar_shard(path, samples, *, first=0):
    """A shard of {field: bytes} samples, whose keys count up from `first`."""
    members = [
        (f"{number:06d}.{field}", data)
        for number, sample in enumerate(samples, first)
        for field, data in sample.items()
    ]
    return write(path, tar_bytes(members))


def numbered_shards(folder, counts, *, bad=(), compress=bytes):
    """Tar shards of the given lengths, in which "cls" counts up and is no number where `bad`."""
    paths, first = [], 0
    for shard, count in enumerate(counts):
        members = [
            (f"{n:06d}.cls", b"?" if n in bad else b"%d" % n) for n in range(first, first + count)
        ]
        paths.append(write(folder / f"shard-{shard}.tar", compress(tar_bytes(members))))
        first += count
    return paths


def contents(samples):
    """Tar samples as comparable dicts: bytes for views, and no record of where they lay."""
    return [
        {"__key__": sample["__key__"]}
        | {field: bytes(data) for field, data in sample.items() if not field.startswith("__")}
        for sample in samples
    ]


def keys(samples):
    return [sample["__key__"] for sample in samples]


# TFRecord


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record_header(length):
    encoded = struct.pack("<Q", length)
    return encoded + masked_crc(encoded)


def tfrecord_bytes(records):
    return b"".join(record_header(len(data)) + data + masked_crc(data) for data in records)


def tfrecord_shard(path, samples):
    """A shard of Examples, each given as {feature: values}."""
    return write(path, tfrecord_bytes(example_bytes(sample) for sample in samples))


@functools.cache
def numbered_record(number, *, bad=False):
    """A framed Example whose "cls" is `number`, or no number. All have the same size."""
    return tfrecord_bytes([example_bytes({"cls": b"??????" if bad else b"%06d" % number})])


def numbered_tfrecords(folder, counts, *, first=0, bad=(), compress=bytes):
    """As `numbered_shards`, but quick enough for thousands of samples."""
    paths = []
    for shard, count in enumerate(counts):
        data = b"".join(numbered_record(n, bad=n in bad) for n in range(first, first + count))
        paths.append(write(folder / f"shard-{shard}.tfrecord", compress(data)))
        first += count
    return paths


# Example


def varint(value):
    value &= 2**64 - 1
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def delimited(number, payload):
    """A length-delimited protobuf field."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def feature_bytes(values):
    """A Feature from one value or a non-empty list, whose type picks the kind."""
    values = values if isinstance(values, list) else [values]
    if isinstance(values[0], bytes):
        return delimited(1, b"".join(delimited(1, value) for value in values))
    if isinstance(values[0], float):
        return delimited(2, delimited(1, struct.pack(f"<{len(values)}f", *values)))
    return delimited(3, delimited(1, b"".join(map(varint, values))))


def feature_entry(name, feature):
    """One entry of the Features map, from an encoded Feature."""
    return delimited(1, delimited(1, name.encode()) + delimited(2, feature))


def example_bytes(features):
    entries = (feature_entry(name, feature_bytes(values)) for name, values in features.items())
    return delimited(1, b"".join(entries))


# Either format

MANIFEST = "shardline-manifest.json"
TABLE_MANIFEST = f"_{MANIFEST}"
LONG_SHARD = 1000


@dataclass(frozen=True)
class Format:
    """A shard format, for the tests that hold for each."""

    name: str
    build: object
    sample_bytes: int

    def shard(self, folder, count=LONG_SHARD):
        (path,) = self.build(folder, [count])
        return path

    def trip_a_scan(self, path):
        """Corruption one header, far from where a check for staleness looks."""
        overwrite_unnoticed(path, flip_byte(path.read_bytes(), 371 * self.sample_bytes + 1))


TAR = Format("tar", numbered_shards, 1024)
TFRECORD = Format("tfrecord", numbered_tfrecords, len(numbered_record(0)))

SIX = {
    "tar": tar_bytes((f"{n}.cls", b"%d" % n) for n in range(6)),
    "tfrecord": tfrecord_bytes(example_bytes({"cls": n}) for n in range(6)),
}


# Images


def pattern(height, width, *, mode="RGB", seed=0):
    """A Pillow image with smooth areas and grain, in which no two regions look alike."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 8 + 2, width // 8 + 2, 4), dtype=np.uint8)
    bands = []
    for band in range(PIL.Image.getmodebands(mode)):
        smooth = np.asarray(PIL.Image.fromarray(coarse[..., band]).resize((width, height)))
        grainy = (smooth + rng.normal(0, 12, smooth.shape)).clip(0, 255)
        bands.append(PIL.Image.fromarray(grainy.astype(np.uint8)))
    return PIL.Image.merge(mode, bands)


def photo(name):
    """The bytes of a photo that scikit-image ships."""
    return (files("skimage") / "data" / name).read_bytes()


def encode(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def jpeg(height, width, *, mode="RGB", seed=0, **options):
    return encode(pattern(height, width, mode=mode, seed=seed), "JPEG", **options)


def png(height, width, *, mode="RGB", seed=0):
    return encode(pattern(height, width, mode=mode, seed=seed), "PNG")


def jpeg_without_quantization_tables(data):
    start, end = data.index(b"\xff\xdb"), data.index(b"\xff\xc0")
    return data[:start] + data[end:]


def pillow_decode(data, mode="RGB"):
    return PIL.Image.open(io.BytesIO(data)).convert(mode)


def level_errors(actual, reference):
    """The absolute differences between two uint8 images, which must have one shape."""
    reference = np.asarray(reference)
    assert (actual.shape, actual.dtype) == (reference.shape, np.uint8)
    return np.abs(actual.astype(np.int16) - reference)


def npy(array, **options):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, **options)
    return buffer.getvalue()
