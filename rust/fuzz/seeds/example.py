"""Write small Examples into the given folder, as first inputs of the `example` target."""

import struct
from collections.abc import Iterator

from _corpus import write_corpus


def nested(number: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    size = len(body)
    length = [size] if size < 128 else [size & 127 | 128, size >> 7]
    return bytes([number << 3 | 2, *length]) + body


def entry(name: bytes, value: bytes) -> bytes:
    return nested(1, nested(1, name), nested(2, value))


MINUS_ONE = b"\xff" * 9 + b"\x01"
# A varint, 64 bits, 32 bits, and a group within a group.
UNKNOWN = b"\x20\x01" + b"\x29" + bytes(8) + b"\x35" + bytes(4) + b"\x3b\x43\x44\x3c"
FEATURES = [
    b"",
    nested(1, nested(1, b"one"), nested(1)),
    nested(2, nested(1, struct.pack("<2f", 1.5, float("nan")))),
    nested(2, b"\x0d" + struct.pack("<f", 2)),
    nested(3, nested(1, b"\x01\x80\x01", MINUS_ONE)),
    nested(3, b"\x08\x07", UNKNOWN) + nested(3, b"\x08\x09"),
    nested(1, nested(1, b"replaced")) + UNKNOWN + nested(3, b"\x08\x01"),
]


def seeds() -> Iterator[bytes]:
    for feature in FEATURES:
        context = nested(1, entry(b"a", feature))
        yield context
        yield context + nested(2, entry(b"b", nested(1, feature) * 2)) + UNKNOWN
    yield nested(1, *(entry(b"%d" % n, feature) for n, feature in enumerate(FEATURES)))


if __name__ == "__main__":
    write_corpus(seeds())
