"""Write small indexes into the given folder, as first inputs of the `index` target."""

import struct
from collections.abc import Iterator
from pathlib import Path

from _corpus import write_corpus

RECIPE, FILE, FORGE, TEXT = (bytes([choice]) for choice in range(4))
GOLDEN = Path(__file__).parents[3] / "tests" / "golden"
CORRUPTION = b'[{"offset":512,"key":[48],"cause":"a bad header"}]'


def unhashed(count: int, corruption: bytes) -> bytes:
    """An index of one page, whose hashes the target fills in."""
    page = b"\x00\x14" * count + bytes(8)
    words = [1, 1, 20 * count, 0, count, 0, 0, len(corruption), 0, 96, 96 + len(page)]
    return b"SLINDEX\0" + struct.pack("<11Q", *words) + page + corruption


def seeds() -> Iterator[bytes]:
    for flags in (0, 12, 0xFE):
        yield bytes([flags, 90, 0, 1, 8]) + bytes(range(32)) + RECIPE
    for path in sorted(GOLDEN.rglob("*.slidx")):
        yield from (path.read_bytes() + choice for choice in (FILE, FORGE))
    yield from (unhashed(3, corruption) + FORGE for corruption in (b"[]", CORRUPTION))
    yield b"0 20\n20 20\n40 20\n" + TEXT
    lines = (f"a {2048 * n + 512} 4 {n}.a b {2048 * n + 1536} 4 {n}.b\n" for n in range(3))
    yield f"v1.2 3\n{''.join(lines)}".encode() + TEXT


if __name__ == "__main__":
    write_corpus(seeds())
