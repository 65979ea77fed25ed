"""Write small TFRecord files into the given folder, as first inputs of the `tfrecord` target."""

import struct
from collections.abc import Iterator

from _corpus import write_corpus

# The target makes a CRC right unless it begins with a zero.
RIGHT, WRONG = b"crc!", bytes(4)
REPAIR = b"\x05"


def record(data: bytes, length_crc: bytes = RIGHT, data_crc: bytes = RIGHT) -> bytes:
    return struct.pack("<Q", len(data)) + length_crc + data + data_crc


def seeds() -> Iterator[bytes]:
    for size in (0, 1, 20, 300, 4100):
        data = bytes(n % 251 for n in range(size))
        for middle in (record(data), record(data, WRONG), record(data, RIGHT, WRONG)):
            yield record(b"first") + middle + record(b"last") + REPAIR
    for length in (2**40, 2**64 - 1):
        yield struct.pack("<Q", length) + RIGHT + REPAIR


if __name__ == "__main__":
    write_corpus(seeds())
