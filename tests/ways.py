"""Every way of reading one shard, each giving an outcome that compares with the others'."""

import io
import itertools
import shlex
import warnings
from dataclasses import dataclass, field

import shardline as sl
from builders import contents, write

READERS = ["reader-mmap", "reader-read", "reader-file", "reader-pipe"]
INDEXED = ["dataset-index", "loader-index"]
STREAMED = ["loader-stream", "loader-file", "loader-pipe"]
WAYS = READERS + INDEXED + STREAMED
UNSEEKABLE = [way for way in WAYS if way.endswith(("file", "pipe"))]
SEEKABLE = [way for way in WAYS if way not in UNSEEKABLE]

_ABSENT = b"<absent>"
_serial = itertools.count()


@dataclass
class Outcome:
    samples: list = field(default_factory=list)
    error: sl.DataError | None = None
    warnings: list[str] = field(default_factory=list)
    skipped: int | None = None
    """None where the way keeps no count."""

    def whole(self):
        """The samples, of a shard in which nothing may be wrong."""
        assert (self.error, self.warnings) == (None, [])
        return self.samples


class Unseekable:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def read_tar(way, folder, data, fields=("cls", "txt"), **options):
    """`data` is bytes or a path. Loaders ask for `fields`, and let partial samples show."""
    outputs = {name: sl.Bytes(name, default=_ABSENT) for name in fields} | {"key": sl.Key()}

    def sample_of(batch):
        present = {name: batch[name][0] for name in fields if batch[name][0] != _ABSENT}
        return {"__key__": batch["key"][0], **present}

    def plain(sample):
        return contents([sample])[0]

    return _read(way, folder, data, ".tar", sl.read_tar, plain, outputs, sample_of, options)


def read_labels(way, folder, data, **options):
    """The "cls" of each Example in a TFRecord shard, as made by `numbered_record`."""

    def label(record):
        return int(sl.parse_example(record)["cls"][0])

    def label_of(batch):
        return int(batch["cls"][0])

    outputs = {"cls": sl.Bytes("cls")}
    return _read(
        way, folder, data, ".tfrecord", sl.read_tfrecord, label, outputs, label_of, options
    )


def _read(way, folder, data, suffix, reader, from_sample, outputs, from_batch, options):
    api, access = way.split("-")
    if access == "file":
        source = Unseekable(data if isinstance(data, bytes) else data.read_bytes())
    else:
        # A new name each time, so that no index of an earlier shard speaks for this one.
        source = write(folder / f"{next(_serial)}{suffix}", data) if type(data) is bytes else data
    if access == "pipe":
        source = f"pipe:cat {shlex.quote(str(source))}"
    options |= {"io": access} if access in ("mmap", "read") else {}
    options |= {"index": False} if access == "stream" else {}

    outcome = Outcome()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if api == "reader":
                with reader(source, **options) as samples:
                    outcome.samples.extend(map(from_sample, samples))
                    outcome.skipped = samples.skipped
            elif api == "dataset":
                dataset = sl.Dataset(source, **options)
                outcome.samples.extend(from_sample(dataset[i]) for i in range(len(dataset)))
            else:
                with sl.Loader(source, outputs, batch_size=1, threads=1, **options) as loader:
                    outcome.samples.extend(map(from_batch, loader))
                    outcome.skipped = loader.stats()["skipped"]
        except sl.DataError as error:
            outcome.error = error
    outcome.warnings = [str(one.message) for one in caught if one.category is sl.DataWarning]
    return outcome
