"""Write small tars of each dialect into the given folder, as first inputs of the `tar` target."""

import io
import tarfile
from collections.abc import Iterator

from _corpus import write_corpus

# A name, a type, and a link's target.
Member = tuple[str, bytes, str]


def files(*names: str) -> list[Member]:
    return [(name, tarfile.REGTYPE, "") for name in names]


LONG = "folder/" * 16
SHARDS = [
    files("0.a"),
    files("0.a", "0.B", "1.a", "1.B", "2.a", "2.B"),
    files("0.a", "1.a", "0.b", "2.a", "2.a"),
    files(f"{LONG}0.a", f"{LONG}0.b", "\xc9.\xc9"),
    files("README", "._0.a", "__MACOSX/0.a", "__meta__/0.a", "0.__key__"),
    [("d", tarfile.DIRTYPE, ""), *files("d/0.a"), ("d/1.a", tarfile.LNKTYPE, "d/0.a")],
    [("d/0.a", tarfile.SYMTYPE, "../1.a"), *files("1.a")],
    [("0.a", tarfile.GNUTYPE_SPARSE, ""), *files("1.a")],
]


def pack(members: list[Member], format: int, **pax: str) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, kind, link in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.pax_headers = kind, link, pax
            info.size = 4 if kind == tarfile.REGTYPE else 0
            archive.addfile(info, io.BytesIO(b"data"))
        end = buffer.tell()
    return buffer.getvalue()[: end + 2 * tarfile.BLOCKSIZE]


def seeds() -> Iterator[bytes]:
    formats = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
    shards = [pack(members, format) for members in SHARDS for format in formats]
    for pax in [{"mtime": "1.5"}, {"size": "4"}, {"GNU.sparse.name": "2.a"}]:
        shards.append(pack(files("0.a", "0.b", "1.a"), tarfile.PAX_FORMAT, **pax))
    shards.append(shards[0] * 2)
    # The last byte asks for repaired checksums, for none, or for a shard that the target writes.
    yield from (shard + choice for shard in shards for choice in (b"\x3f", b"\x0c"))
    yield b"\0\x0cshort\xff\x00\xff\xff\0"


if __name__ == "__main__":
    write_corpus(seeds())
