"""Parquet files for tests, and pyarrow's word on what they hold."""

import datetime
import decimal
import functools
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shardline as sl
from builders import flip_bit, flip_byte, noise, write

FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
BOX = pa.struct([("bbox", pa.list_(pa.float32())), ("name", pa.string())])


def parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), path, **options)
    return path


def numbered(count, size=0, first=0):
    """Row n has `cls` n, and so many bytes of `data` that follow from it."""
    numbers = range(first, first + count)
    return pa.table(
        {
            "cls": pa.array(numbers, pa.int64()),
            "data": pa.array([noise(size, n) for n in numbers], pa.binary()),
        }
    )


def numbered_files(folder, counts, size=0, **options):
    firsts = np.cumsum([0, *counts]).tolist()
    return [
        parquet(folder / f"part-{n:03}.parquet", numbered(count, size, firsts[n]), **options)
        for n, count in enumerate(counts)
    ]


def every_type(count, seed=0, nulls=0.15):
    """A column of each type, with nulls and empty lists at every depth."""
    rng = random.Random(seed)

    def maybe(make):
        return lambda: None if rng.random() < nulls else make()

    def some(make):
        return maybe(lambda: [make() for _ in range(rng.choice([0, 1, 2, 9]))])

    def ints(dtype):
        return maybe(lambda: rng.randint(np.iinfo(dtype).min, np.iinfo(dtype).max))

    real, word = (
        maybe(lambda: rng.randint(-999, 999) / 8),
        maybe(lambda: "wörd" * rng.randint(0, 3)),
    )
    box = maybe(lambda: {"bbox": some(real)(), "name": word()})
    kinds = {
        **{
            f"{sign}int{bits}": (getattr(pa, f"{sign}int{bits}")(), ints(f"{sign}int{bits}"))
            for sign in ("", "u")
            for bits in (8, 16, 32, 64)
        },
        "float32": (pa.float32(), real),
        "float64": (pa.float64(), maybe(rng.random)),
        "flag": (pa.bool_(), maybe(lambda: rng.random() < 0.5)),
        "text": (pa.string(), word),
        "binary": (pa.binary(), maybe(lambda: rng.randbytes(rng.randint(0, 40)))),
        "tokens": (pa.list_(pa.int32()), some(ints("int32"))),
        "words": (pa.list_(pa.string()), some(word)),
        "matrix": (pa.list_(pa.list_(pa.int64())), some(some(ints("int64")))),
        "box": (BOX, box),
        "boxes": (pa.list_(BOX), some(box)),
        "deep": (
            pa.struct([("inner", BOX), ("all", pa.list_(BOX))]),
            maybe(lambda: {"inner": box(), "all": some(box)()}),
        ),
    }
    return pa.table(
        {
            name: pa.array([make() for _ in range(count)], kind)
            for name, (kind, make) in kinds.items()
        }
    )


def rare_types():
    """A table, and the one row that it gives."""
    table = pa.table(
        {
            "half": np.array([1.5], np.float16),
            "fixed": pa.array([b"abc"], pa.binary(3)),
            "pair": pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
            "large": pa.array([["a"]], pa.large_list(pa.large_string())),
            "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int32())),
            "day": pa.array([datetime.date(1970, 1, 3)]),
            "time": pa.array([5], pa.timestamp("ns")),
            "category": pa.array(["x"]).dictionary_encode(),
            "nothing": pa.nulls(1),
        }
    )
    plain = {"map": [{"key": "a", "value": 1}], "day": 2, "time": 5}
    return table, table.drop_columns(list(plain)).to_pylist()[0] | plain


def decimals(digits):
    return pa.array([decimal.Decimal("-12.34"), None], pa.decimal128(digits, 2))


def rows_of(data):
    samples = data.__getitems__(range(len(data)))
    return [{name: value for name, value in row.items() if name[:2] != "__"} for row in samples]


def chunk_of(path, group, column):
    """The byte range of a column chunk."""
    chunk = pq.read_metadata(path).row_group(group).column(column)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)


def corrupt(path, group, column, share=0.5):
    where = chunk_of(path, group, column)
    path.write_bytes(flip_byte(path.read_bytes(), where[int(share * len(where))]))


def failures_with_flipped_bits(path, tries, bits):
    """How many copies of the file, each with so many bits flipped, are refused."""
    rng, data, failures = random.Random(0), path.read_bytes(), 0
    for number in range(tries):
        places = (rng.randrange(8 * len(data)) for _ in range(bits))
        spoiled = functools.reduce(flip_bit, places, data)
        try:
            rows_of(sl.Dataset(write(path.with_stem(str(number)), spoiled)))
        except (sl.DataError, ValueError):
            failures += 1
    return failures
