"""Write tables with their files into the given folder, as first inputs of the `hdf5` target."""

import io
from collections.abc import Iterator
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from _corpus import write_corpus

FILTERS: dict[str, dict[str, Any]] = {
    "": {},
    "shuffle deflate": {"shuffle": True, "compression": "gzip"},
    "lzf": {"compression": "lzf"},
    "shuffle fletcher32": {"shuffle": True, "fletcher32": True},
    "zstd": {**hdf5plugin.Zstd()},
}
TABLE = """<Dataset xmlns:dmrpp="http://xml.opendap.org/dap/dmrpp/1.0.0#" name="a"><Group name="g">
<Int16 name="x"><Dim size="7"/><Dim size="20"/>
<Attribute name="a" type="String"><Value>b</Value></Attribute>
<dmrpp:chunks compressionType="{}" fillValue="3" byteOrder="LE">
<dmrpp:chunkDimensionSizes>4 16</dmrpp:chunkDimensionSizes>{}</dmrpp:chunks></Int16>
</Group></Dataset>"""
CHUNK = '<dmrpp:chunk chunkPositionInArray="[{0[0]},{0[1]}]" fm="{1}" offset="{2}" nBytes="{3}"/>'


def seeds() -> Iterator[bytes]:
    for names, options in FILTERS.items():
        with h5py.File(file := io.BytesIO(), "w", libver="latest") as opened:
            values = np.arange(140, dtype="i2").reshape(7, 20) // 9
            chunks: list[Any] = []
            opened.create_dataset("x", data=values, chunks=(4, 16), **options).id.chunk_iter(
                chunks.append
            )
        table = TABLE.format(names, "".join(CHUNK.format(*own) for own in chunks))
        yield table.encode() + b"\0" + file.getvalue()


if __name__ == "__main__":
    write_corpus(seeds())
