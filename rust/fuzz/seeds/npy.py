"""Write small .npy files into the given folder, as first inputs of the `npy` target."""

import io
import itertools
from collections.abc import Iterator

import numpy as np
from _corpus import write_corpus

DTYPES = ["?", "u1", "<i2", ">u4", "<i8", "<f2", ">f8", ">c8", "<c16", "S3", "i4,f4"]
SHAPES = [(), (0, 2), (5,), (2, 3, 4)]
REPAIR = b"\x01"


def seeds() -> Iterator[bytes]:
    versions = itertools.cycle([(1, 0), (1, 0), (1, 0), (2, 0), (3, 0)])
    for dtype, shape in itertools.product(DTYPES, SHAPES):
        array = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
        for ordered in (array, array.T):
            buffer = io.BytesIO()
            np.lib.format.write_array(buffer, ordered, next(versions))
            yield buffer.getvalue() + REPAIR


if __name__ == "__main__":
    write_corpus(seeds())
