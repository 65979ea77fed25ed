"""Samples of any format in one shape, and what their values seem to be."""

import contextlib
import io
import itertools
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

import shardline as sl
from shardline import _native
from shardline._cli._console import Console
from shardline._cli._rows import flattened

# Other data can begin as JPEG XL does, so only its name makes that an image.
CODECS = ("jpeg", "png", "webp", "gif", "tiff", "avif", "heif", "jpeg2000")
AUDIO = ("wav", "flac", "mp3", "ogg")
# The same goes for these, unless a whole header follows.
_HEADERS = {
    "bmp": re.compile(rb"BM.{12}[\x0c\x28\x34\x38\x6c\x7c]\0\0\0", re.DOTALL),
    "pnm": re.compile(rb"P[1-6](?:(?:\s|#.*\n)+\d+){2}\s"),
}
_IMAGE_NAME = re.compile(
    r"(.*\.)?(jpe?g|png|webp|gif|bmp|tiff?|p[bgpn]m|avif|jxl)|image[/_]encoded"
)
_COMPRESSED = (".gz", ".tgz", ".zst", ".bz2", ".xz", ".zlib")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_INTEGER = re.compile(rb"\s*-?\d{1,20}\s*")
_HEAD = 256

# A tar member's bytes, or an Example's list of bytes, array of numbers, or None for no kind.
Value = Any

RECORD = "__record__"


class Steps(list[Value]):
    """A feature list of a SequenceExample."""


class Sample(NamedTuple):
    url: str
    offset: int | None
    size: int
    stored: dict[str, Any] | memoryview
    table_format: str | None = None

    @property
    def format(self) -> str:
        return self.table_format or ("tar" if isinstance(self.stored, dict) else "tfrecord")

    def contents(self, *, strict: bool = False) -> tuple[str | None, dict[str, Value]]:
        """The key, if there is one, and the fields. A record that is no Example is one field."""
        if isinstance(self.stored, dict):
            fields = dict(self.stored)
            del fields["__url__"]
            key = str(fields.pop("__key__"))
            return key, fields if self.offset is not None else dict(flattened(fields))
        try:
            fields, lists = sl.parse_sequence_example(self.stored)
        except sl.DataError:
            if strict and kind_of(self.stored) not in CODECS:
                raise
            return None, {RECORD: self.stored}
        if not _native.is_example(self.stored):
            return None, {RECORD: self.stored}
        for name, steps in lists.items():
            fields[f"{name} (list)" if name in fields else name] = Steps(steps)
        if len(keys := strings_of(fields.get("__key__"))) != 1:
            return None, fields
        del fields["__key__"]
        return bytes(keys[0]).decode(errors="surrogateescape"), fields

    def blame(self, key: str | None, cause: object) -> sl.DataError:
        """It begins as the library's messages do."""
        offset = "" if self.offset is None else f", offset {self.offset}"
        place = self.url + offset + (f", sample '{key}'" if key else "")
        return sl.DataError(f"{place}: {cause}", self.url, self.offset, key)


@contextlib.contextmanager
def reading(
    sources: _native.Sources,
    console: Console,
    what: str,
    checksums: _native.Checksums | None = None,
) -> Iterator[Iterator[Sample]]:
    """The samples, under a progress bar. Corruption is skipped, and goes to the console."""

    def samples() -> Iterator[Sample]:
        for sample in itertools.starmap(Sample, reader):
            console.advance(sample.size)
            yield sample

    def rows() -> Generator[tuple[str, None, int, dict[str, Any], str | None], None, None]:
        for file in sources.each():
            kind = _native.table_format(file)
            for size, row in _native.RowReader(file):
                yield row["__url__"], None, size, row, kind

    is_table = _native.table_format(sources) is not None
    reader = rows() if is_table else _native.AnyReader(sources, "skip", checksums)
    # Samples are measured after decompression, so a compressed file's size is no goal.
    sizes = [None if name.endswith(_COMPRESSED) else size for name, size in sources.describe()]
    total = None if is_table or None in sizes else sum(filter(None, sizes))
    with contextlib.closing(reader), console.progress(what, total, in_bytes=True):
        yield samples()


def strings_of(value: Value) -> list[Any]:
    """The byte strings in a value."""
    if isinstance(value, Steps):
        return [string for step in value for string in strings_of(step)]
    if isinstance(value, list):
        return value
    return [value] if isinstance(value, bytes | memoryview) else []


def size_of(value: Value) -> int:
    if isinstance(value, Steps):
        return sum(map(size_of, value))
    return value.nbytes if isinstance(value, np.ndarray) else sum(map(len, strings_of(value)))


def type_of(value: Value) -> str:
    """Such as `jpeg`, `int64[4]` or `npy float16[3,224,224]`."""
    if isinstance(value, Steps) and value:
        return f"steps of {type_of(value[0])}"
    if isinstance(value, np.ndarray):
        return str(value.dtype) if len(value) == 1 else f"{value.dtype}[{len(value)}]"
    if not (strings := strings_of(value)):
        return "empty"
    kind = kind_of(strings[0])
    if kind == "npy" and (array := as_array(strings[0])) is not None:
        kind += f" {array.dtype.name}[{','.join(map(str, array.shape))}]"
    elif clip := clip_of(value):
        kind += f" {clip[0]} Hz " + {1: "mono", 2: "stereo"}.get(clip[1], f"{clip[1]} channels")
    return kind if len(strings) == 1 else f"{kind} x{len(strings)}"


def clip_of(value: Value) -> tuple[int, int, float] | None:
    """The rate, channels and seconds of its first string, if that is valid audio."""
    for data in strings_of(value)[:1]:
        with contextlib.suppress(sl.DataError):
            if _native.signature(bytes(data[:16])) in AUDIO and (
                own := _native.audio_info(data, False)
            ):
                return own[0], own[1], own[2] / own[0]
    return None


def kind_of(data: bytes | memoryview) -> str:
    """A guess from the first bytes."""
    head = bytes(data[:_HEAD])
    if (kind := _native.signature(head)) in (*CODECS, "wav", "flac", "ogg", "npy"):
        return kind
    if kind == "mp3" and (head.startswith(b"ID3") or clip_of(data)):  # Raw bytes can begin so.
        return kind
    if kind in _HEADERS and _HEADERS[kind].match(head):
        return kind
    if not head:
        return "empty"
    if saved := _native.saved_arrays(data):
        return saved[0]
    if kind in ("gzip", "zstd", "xz"):
        return kind
    if _INTEGER.fullmatch(head):
        return "int"
    # The last character may have been cut in two.
    text = head.decode(errors="replace")[: -1 if len(data) > _HEAD else None]
    if _CONTROL.search(head) or "\ufffd" in text:
        return "bytes"
    ends = head.lstrip()[:1] + bytes(data[-16:]).rstrip()[-1:]
    return "json" if ends in (b"{}", b"[]") else "text"


def images_in(fields: dict[str, Value]) -> Iterator[tuple[str, Any]]:
    """Each encoded image with its field. A name counts too, since the content may be corrupt."""
    for name, value in fields.items():
        for data in strings_of(value):
            if _IMAGE_NAME.fullmatch(name) or kind_of(data) in (*CODECS, *_HEADERS):
                yield name, data


def main_image(fields: dict[str, Value]) -> tuple[str, Any] | None:
    """The image that a sample is about: a photo rather than its mask."""
    return min(images_in(fields), key=lambda image: kind_of(image[1]) != "jpeg", default=None)


def as_array(data: bytes | memoryview) -> "np.ndarray[Any, Any] | None":
    """A view of a `.npy` value, if it is valid. Unlike `np.load`, it allocates nothing."""
    head = io.BytesIO(data[:4096])
    try:
        if np.lib.format.read_magic(head) == (1, 0):
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(head)
        else:
            shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(head)
        flat = np.frombuffer(data[head.tell() :], dtype)
        return flat.reshape(shape, order="F" if is_fortran else "C")
    except Exception:  # NumPy evaluates the header, and lets out whatever that raises.
        return None
