"""Writes a target's first inputs into the folder that the command line names."""

import sys
from collections.abc import Iterable
from pathlib import Path


def write_corpus(seeds: Iterable[bytes], suffix: str = "") -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(seeds):
        (folder / f"seed-{number:03d}{suffix}").write_bytes(data)
