"""Running loaders over numbered samples, on one rank or on all, and what the order promises."""

import itertools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import shardline as sl
from builders import LONG_SHARD, MEAN, STD, numbered_record, numbered_tfrecords
from hypothesis import strategies as st

NUMBER = {"n": sl.Int("cls")}
TRAINING = {
    "image": sl.Image(
        "jpg",
        size=24,
        crop=sl.RandomResizedCrop(),
        hflip=0.5,
        mean=MEAN,
        std=STD,
        dtype="float16",
        layout="CHW",
    ),
    "label": sl.Int("cls"),
}
RECORD_BYTES = len(numbered_record(0))
LASTS = ["short", "drop", "pad"]


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def unmasked(batches):
    """As `numbers`, without the repeats that pad a batch."""
    return [batch["n"][batch.get("__mask__", slice(None))].tolist() for batch in batches]


def exactly(batches):
    """Batches in a form that compares by every value, masks included."""
    return [{name: array.tolist() for name, array in batch.items()} for batch in batches]


def flat(batches):
    return list(itertools.chain.from_iterable(batches))


def loaded(sources, **options):
    return flat(numbers(sl.Loader(sources, NUMBER, batch_size=250, **options)))


def assert_is_not_scanned(format, path, **options):
    format.trip_a_scan(path)
    data = sl.Dataset(path, **options)
    assert len(data) == LONG_SHARD
    assert data[::111].column(sl.Int("cls")).tolist() == list(range(0, LONG_SHARD, 111))


def take(loader, steps):
    batches = list(itertools.islice(loader, steps))
    assert len(batches) == steps
    return batches


def ranks(sources, world_size, **options):
    return [
        sl.Loader(sources, NUMBER, rank=rank, world_size=world_size, **{"threads": 1} | options)
        for rank in range(world_size)
    ]


def checkpoint(loaders):
    """The state on which all ranks must agree, after a trip through JSON."""
    first, *others = (loader.state_dict() for loader in loaders)
    assert others == [first] * len(others)
    restored = json.loads(json.dumps(first, allow_nan=False))
    assert restored == first
    return restored


def resumed(loaders, state):
    for loader in loaders:
        loader.load_state_dict(state)
    return loaders


def steps_for(samples, world_size, batch_size, last):
    """The fewest steps that serve `samples`, or None if some rank would get an empty batch."""
    if last == "drop":
        return samples // (world_size * batch_size)
    steps = -(-samples // (world_size * batch_size))
    return None if last == "short" and steps * world_size > samples else steps


def new_folder(scratch):
    """A shorter TFRecord written over an earlier example's would count as truncated."""
    return Path(tempfile.mkdtemp(dir=scratch))


@dataclass(frozen=True)
class Data:
    """Shard lengths, and a way to shuffle them."""

    counts: tuple[int, ...]
    options: dict

    @property
    def total(self):
        return sum(self.counts)

    @property
    def batch_sizes(self):
        return st.integers(1, 6) if self.total < 100 else st.integers(30, 200)

    def write(self, scratch, **options):
        return numbered_tfrecords(new_folder(scratch), self.counts, **options)


WORLD_SIZES = st.integers(1, 5)


@st.composite
def data_sets(draw):
    """A few samples, or enough of them that a window holds blocks of several."""
    is_large = draw(st.booleans())
    lengths = st.just(0) | st.integers(1, 700 if is_large else 16)
    counts = draw(st.lists(lengths, max_size=4))
    sure = draw(st.integers(900, 2000) if is_large else st.integers(1, 30))
    counts.insert(draw(st.integers(0, len(counts))), sure)
    window = draw(st.integers(512, 899) if is_large else st.integers(1, 12)) * RECORD_BYTES
    windowed = {"shuffle": True, "shuffle_window": window}
    ways = [windowed, {"shuffle": False}, {"shuffle": True}, {"shuffle": "global"}, windowed]
    return Data(tuple(counts), draw(st.sampled_from(ways)) | {"seed": draw(st.integers(0, 2**32))})
