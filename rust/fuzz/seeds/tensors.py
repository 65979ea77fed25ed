"""Write small files of arrays into the given folder, as first inputs of the `tensors` target."""

import io
import struct
from collections.abc import Iterator

import numpy as np
from _corpus import write_corpus


def seeds() -> Iterator[bytes]:
    grid = np.arange(6, dtype="f4").reshape(2, 3)
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), a=grid, b=grid.T)
        yield file.getvalue()
    header = b'{"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}'
    yield struct.pack("<Q", len(header)) + header + grid.tobytes()
    yield b"\x08\x01\x12\x08\x12\x02\x08\x02\x12\x02\x08\x03\x22\x18" + grid.tobytes()


if __name__ == "__main__":
    write_corpus(seeds())
