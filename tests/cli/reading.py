"""Reads what the commands wrote, without shardline."""

import io
import tarfile
from pathlib import Path


def untar(*shards):
    """{key: {field: bytes}}, in order, from paths or bytes. No key may come back."""
    samples, last = {}, None
    for shard in shards:
        data = shard if isinstance(shard, bytes) else Path(shard).read_bytes()
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                folder, slash, name = member.name.rpartition("/")
                stem, _, field = name.partition(".")
                key = folder + slash + stem
                assert key == last or key not in samples
                assert field not in samples.setdefault(last := key, {})
                samples[key][field] = archive.extractfile(member).read()
    return samples
