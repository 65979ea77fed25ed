"""Write small Parquet and Arrow files into the given folder, for the `table` target."""

import io
import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from _corpus import write_corpus

COLUMNS = {
    "DELTA_BINARY_PACKED": [1, None, 3, 4] * 3,
    "BYTE_STREAM_SPLIT": [0.5, 1.5, None] * 4,
    "RLE": [True, False, None] * 4,
    "DELTA_BYTE_ARRAY": ["ab", "abc", None] * 4,
    "DELTA_LENGTH_BYTE_ARRAY": [b"a", b"", None] * 4,
}
NESTED = [[[1, None], [], None], [[2]], None] * 4, [{"a": ["x"], "b": {"c": 1}}, None] * 6


def parquet(values: list[object], **options: object) -> bytes:
    buffer, table = io.BytesIO(), pa.table({"x": values})
    pq.write_table(table, buffer, store_schema=False, write_statistics=False, **options)
    return buffer.getvalue()


def seeds() -> Iterator[bytes]:
    codecs = itertools.cycle(["none", "snappy", "none", "zstd", "none", "gzip", "lz4"])
    pages = {"data_page_size": 1, "write_batch_size": 5, "row_group_size": 9}
    for version in ("1.0", "2.0"):
        for encoding, values in COLUMNS.items():
            options = {"column_encoding": encoding, "use_dictionary": False, "compression": "none"}
            yield parquet(values, data_page_version=version, **options)
        for values, has_index in itertools.product([*COLUMNS.values(), *NESTED], (False, True)):
            options = {"compression": next(codecs), "write_page_index": has_index, **pages}
            yield parquet(values, data_page_version=version, **options)
    views = [pa.array(["long enough for a buffer"], pa.string_view())]
    for values in [*COLUMNS.values(), *NESTED, *views, pa.array(["a", None]).dictionary_encode()]:
        for opener, codec in [(pa.ipc.new_stream, None), (pa.ipc.new_file, "lz4")]:
            buffer, table = io.BytesIO(), pa.table({"x": values})
            with opener(
                buffer, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
            ) as out:
                out.write_table(table, 8)
            yield buffer.getvalue()


if __name__ == "__main__":
    write_corpus(seeds())
