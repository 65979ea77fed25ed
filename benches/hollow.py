"""Data sets too large to write: sparse files, and a manifest that says what they hold.

A Loader plans from the manifest and opens no shard until it reads one, so it plans these as it
would real ones.
"""

import contextlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

SAMPLE_BYTES = 112 * 1024
"""About what one of ImageNet's training photos and its label take in a tar."""


@contextlib.contextmanager
def hollow_shards(counts: Sequence[int]) -> Iterator[str]:
    """Gives the brace pattern of shards with these numbers of samples, and removes them after."""
    with tempfile.TemporaryDirectory(prefix="shardline-bench-") as folder:
        entries = {}
        for number, count in enumerate(counts):
            path = Path(folder, f"{number:06d}.tar")
            with path.open("wb") as file:
                file.truncate(count * SAMPLE_BYTES)
            entries[path.name] = {
                "format": "tar",
                "size": count * SAMPLE_BYTES,
                "modified": path.stat().st_mtime_ns,
                "count": count,
                "probe": f"{number:016x}",
                "damaged": False,
            }
        manifest = {"version": 1, "shards": entries}
        Path(folder, "shardline-manifest.json").write_text(json.dumps(manifest))
        yield f"{folder}/{{000000..{len(counts) - 1:06d}}}.tar"
