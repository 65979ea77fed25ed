"""Shards to serve, and ways of reading them that give values to compare."""

import functools
import io
import tarfile
import zlib

import shardline as sl
from builders import noise, tar_bytes, write

FIELDS = {"n": sl.Int("cls"), "bin": sl.Bytes("bin")}


@functools.cache
def noisy_tar(count, size, *, first=0, seed=0):
    """Samples whose "cls" counts up, and whose "bin" is noise. Seeds change no size."""
    data = noise(count * size, [first, seed])
    return tar_bytes(
        (f"{first + n:06d}.{field}", value)
        for n in range(count)
        for field, value in [("cls", b"%d" % (first + n)), ("bin", data[n * size : (n + 1) * size])]
    )


def noisy_shards(folder, shards, count, size, *, indexed=True):
    paths = [
        write(folder / f"shard-{shard:02d}.tar", noisy_tar(count, size, first=shard * count))
        for shard in range(shards)
    ]
    if indexed:
        sl.write_index(paths)
    return paths


def upload(store, folder):
    """Copy every file of a folder to a store or server, and give the URLs of the shards."""
    urls = [store.put(path.name, path.read_bytes()) for path in sorted(folder.iterdir())]
    return [url for url in urls if url.endswith((".tar", ".tfrecord"))]


def by_tarfile(*archives):
    """Each sample's number and the checksum of its noise."""
    values = []
    for data in archives:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            values += [archive.extractfile(member).read() for member in archive]
    return list(zip(map(int, values[::2]), map(zlib.crc32, values[1::2]), strict=True))


def of_samples(samples):
    for sample in samples:
        yield int(bytes(sample["cls"])), zlib.crc32(sample["bin"])


def of_batches(batches):
    for batch in batches:
        yield from zip(batch["n"].tolist(), map(zlib.crc32, batch["bin"]), strict=True)


def loader(sources, **options):
    return sl.Loader(sources, FIELDS, **{"batch_size": 4, "threads": 2} | options)


WAYS = {
    "reader": lambda sources, **options: of_samples(sl.read_tar(sources, **options)),
    "streamed": lambda sources, **options: of_batches(loader(sources, index=False, **options)),
    "indexed": lambda sources, **options: of_batches(loader(sources, index=True, **options)),
    "dataset": lambda sources, **options: of_samples(sl.Dataset(sources, **options)),
}
"""Each opens the shards at once, and gives an iterator of what `by_tarfile` gives."""


def read(sources, way="reader", **options):
    return list(WAYS[way](sources, **options))


SMALL = noisy_tar(12, 5000)
SMALL_SAMPLES = by_tarfile(SMALL)
