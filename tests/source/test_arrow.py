"""Arrow tables in memory, and IPC files, beside pyarrow."""

import gc
import pickle

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pytest
import shardline as sl
from builders import bytes_read, write
from loops import NUMBER, loaded
from tables import (
    decimals,
    every_type,
    failures_with_flipped_bits,
    numbered,
    parquet,
    rare_types,
    rows_of,
)


def ipc(path, table, kind="file", rows=40, **options):
    opener = pa.ipc.new_file if kind == "file" else pa.ipc.new_stream
    with opener(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return path


@pytest.mark.parametrize("make", [pa.table, polars.from_arrow, lambda own: duckdb.from_arrow(own)])
def test_tables_of_every_library(make):
    table = pa.concat_tables([every_type(50), every_type(0), every_type(70, 1)[3:]])
    assert rows_of(sl.Arrow(make(table))) == table.to_pylist()


@pytest.mark.parametrize("kind", ["file", "stream"])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_ipc_files(tmp_path, kind, compression):
    table = every_type(100)
    path = ipc(tmp_path / "a.arrow", table, kind, compression=compression)
    assert rows_of(sl.Dataset(path)) == table.to_pylist()
    for name in table.column_names:
        assert rows_of(sl.Dataset(path, fields=[name])) == table.select([name]).to_pylist()


def test_file_of_polars_with_views(tmp_path):
    table = every_type(100)
    polars.from_arrow(table).write_ipc(path := tmp_path / "a.feather")
    assert (
        rows_of(sl.Dataset(path, fields=["deep", "words"]))
        == table.select(["deep", "words"]).to_pylist()
    )


def test_rare_types(tmp_path):
    table, row = rare_types()
    assert rows_of(sl.Arrow(table)) == rows_of(sl.Dataset(ipc(tmp_path / "a", table))) == [row]
    with pytest.raises(ValueError, match="column 'x' has the type Decimal128"):
        sl.Arrow(pa.table({"x": decimals(5)})).column(sl.Float("x"))


def test_dictionaries_that_change_within_a_stream(tmp_path):
    words = pa.chunked_array(
        [pa.array(own).dictionary_encode() for own in (["a", "b"], ["c", None])]
    )
    path = ipc(tmp_path / "a.arrow", pa.table({"x": words}), "stream")
    assert sl.Dataset(path).column(sl.Text("x", default="")) == ["a", "b", "c", ""]


def test_table_is_not_copied_and_outlives_its_owner():
    numbers = np.arange(1000)
    data = sl.Arrow(pa.table({"cls": numbers}))
    gc.collect()
    numbers[5] = -1
    assert loaded(data)[4:7] == [4, -1, 6]


def test_it_is_a_dataset():
    data = sl.Arrow(pa.concat_tables([numbered(5), numbered(7, first=5)]))
    assert loaded(pickle.loads(pickle.dumps(data[::2]))) == [0, 2, 4, 6, 8, 10]
    assert sorted(loaded(data, shuffle=True)) == list(range(12)) != loaded(data, shuffle=True)
    assert len(sl.Arrow(numbered(0))) == 0
    state = sl.Loader(data, NUMBER, 2).state_dict()
    sl.Loader(sl.Arrow(numbered(12)), NUMBER, 2).load_state_dict(state)
    with pytest.raises(ValueError, match="other data"):
        sl.Loader(sl.Arrow(numbered(12, first=1)), NUMBER, 2).load_state_dict(state)
    with pytest.raises(TypeError, match="not str; give files to a Loader"):
        sl.Arrow("a.arrow")


def test_only_the_wanted_columns_of_a_file_are_read(tmp_path):
    path = ipc(tmp_path / "a.arrow", numbered(200, 20_000), "stream")
    before = bytes_read()
    assert loaded(path) == list(range(200))
    assert bytes_read() - before < path.stat().st_size / 20


@pytest.mark.parametrize("kind", ["file", "stream"])
@pytest.mark.parametrize("missing", [4, 8, 300])
def test_truncated_file(tmp_path, kind, missing):
    path = ipc(tmp_path / "a.arrow", numbered(100), kind)
    with pytest.raises(sl.DataError, match=r"a\.arrow, offset .*truncated"):
        sl.Dataset(write(path, path.read_bytes()[:-missing]))


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_flipped_bits_give_errors_and_never_a_panic(tmp_path, capfd, compression):
    path = ipc(tmp_path / "a.arrow", every_type(5), "stream", compression=compression)
    assert failures_with_flipped_bits(path, tries=300, bits=2) > 50
    assert capfd.readouterr().err == ""


def test_window_counts_a_compressed_file_as_it_is_in_memory(tmp_path):
    table = pa.table({"cls": range(4000), "data": [bytes(1000)] * 4000})
    path = ipc(tmp_path / "a.arrow", table, compression="lz4")
    first = loaded(path, shuffle=True, shuffle_window=400_000)[:300]
    assert len({number // 40 for number in first}) <= 11


def test_permuted_tensors_are_refused(tmp_path):
    cube = np.arange(18).reshape(3, 2, 3)
    arrays = {"plain": cube, "permuted": cube.transpose(0, 2, 1)}
    table = pa.table({n: pa.FixedShapeTensorArray.from_numpy_ndarray(a) for n, a in arrays.items()})
    for data in (sl.Arrow(table), sl.Dataset(parquet(tmp_path / "a.parquet", table))):
        assert np.array_equal(data.column(sl.Int("plain", shape=(2, 3))), cube)
        with pytest.raises(ValueError, match="permuted axes"):
            data.column(sl.Int("permuted", shape=(3, 2)))
