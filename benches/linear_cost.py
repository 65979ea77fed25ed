"""The workload that makes each part of a shard larger, and sees whether the time keeps pace."""

import tarfile
import tempfile
import time
import timeit
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benches.workload import Section, Settings, verdict

SMALL = 10_000
FACTOR = 8
MAX_GROWTH = 2 * FACTOR
END = bytes(2 * tarfile.BLOCKSIZE)


def _header(name: str, **attributes: Any) -> bytes:
    member = tarfile.TarInfo(name)
    for attribute, value in attributes.items():
        setattr(member, attribute, value)
    return member.tobuf(tarfile.PAX_FORMAT)


def _links(count: int, kind: bytes, target: str) -> Iterable[bytes]:
    return (_header(f"{n}.cls", type=kind, linkname=target) for n in range(count))


def _pax_records(count: int) -> Iterable[bytes]:
    # Written out here, since tarfile itself takes quadratic time over them.
    records = b"".join(b"16 key%07d=v\n" % n for n in range(8 * count))
    header = _header("pax", type=tarfile.XHDTYPE, size=len(records))
    return [header, records, bytes(-len(records) % tarfile.BLOCKSIZE), _header("a.cls")]


SHAPES: dict[str, Callable[[int], Iterable[bytes]]] = {
    "Samples": lambda count: (_header(f"{n}.cls") for n in range(count)),
    "Fields of one sample": lambda count: (_header(f"a.{n}") for n in range(count)),
    "Hard links": lambda count: _links(count, tarfile.LNKTYPE, "first.cls"),
    "Symbolic links that point ahead": lambda count: _links(count, tarfile.SYMTYPE, "last.cls"),
    "Joined archives": lambda count: (_header(f"{n}.cls") + END for n in range(count)),
    "Length of names": lambda count: (_header(f"{n:0{count // 2}}.cls") for n in range(1000)),
    "Records in a PAX header": _pax_records,
}


class LinearCost:
    def run(self, settings: Settings) -> Section:
        rows = []
        for name, shape in SHAPES.items():
            small, large = (_seconds(shape(n), settings.rounds) for n in (SMALL, SMALL * FACTOR))
            growth = large / small
            target = f"at most {MAX_GROWTH}x: {verdict(growth <= MAX_GROWTH)}"
            times = (f"{seconds * 1e3:.1f} ms" for seconds in (small, large))
            rows.append([name, *times, f"{growth:.1f}x", target])
        note = (
            "The least CPU time that `read_tar` takes over a tar of empty members, and over one "
            f"with {FACTOR} times as much of one thing. A linear cost grows {FACTOR}x and a "
            f"quadratic one {FACTOR**2}x; the target leaves room for the processor's caches. "
            "Python's cyclic collector is off. With it on, a field costs about 1 µs in a sample of "
            "10,000, and 2.8 µs in one of 320,000 or of 640,000."
        )
        header = ["What grows", "Small", "Large", "Growth", "Target"]
        return Section("Time against size", header, rows, [note])


def _seconds(headers: Iterable[bytes], rounds: int) -> float:
    import shardline as sl

    def one_pass(path: Path) -> float:
        # timeit turns the cyclic collector off.
        one = timeit.Timer(lambda: deque(sl.read_tar(path), maxlen=0), timer=time.process_time)
        return one.timeit(1)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "shard.tar"
        path.write_bytes(b"".join([_header("first.cls"), *headers, _header("last.cls"), END]))
        return min(one_pass(path) for _ in range(rounds))
