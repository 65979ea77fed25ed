"""The values of Parquet files, beside pyarrow's, and what corrupt files give."""

import decimal
import functools
import json
import shutil
import warnings

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shardline as sl
from builders import TABLE_MANIFEST, bytes_read, numbered_shards, varint, write
from loops import NUMBER, loaded
from tables import (
    chunk_of,
    corrupt,
    decimals,
    every_type,
    failures_with_flipped_bits,
    numbered,
    numbered_files,
    parquet,
    rare_types,
    rows_of,
)

SMALL_PAGES = {"data_page_size": 256, "write_batch_size": 7}
DELTAS = {
    "use_dictionary": False,
    "column_encoding": {
        **dict.fromkeys(["int32", "uint64", "tokens.list.element"], "DELTA_BINARY_PACKED"),
        **dict.fromkeys(["text", "words.list.element"], "DELTA_BYTE_ARRAY"),
        **dict.fromkeys(["float32", "float64", "int64"], "BYTE_STREAM_SPLIT"),
        "binary": "DELTA_LENGTH_BYTE_ARRAY",
        "flag": "RLE",
    },
}
ENCODINGS = {
    "dictionary": {},
    "plain": {"use_dictionary": False},
    "fallback": {"dictionary_pagesize_limit": 64},
    "delta": DELTAS,
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd", "gzip", "lz4"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_type_reads_as_it_was_written(tmp_path, version, codec, encoding):
    table = every_type(150, nulls=0 if codec == "zstd" else 0.15)
    path = parquet(
        tmp_path / "a.parquet",
        table,
        data_page_version=version,
        compression=codec,
        row_group_size=64,
        write_page_checksum=True,
        write_page_index=codec == "none",
        **SMALL_PAGES | ENCODINGS[encoding],
    )
    assert rows_of(sl.Dataset(path)) == table.to_pylist()


@pytest.mark.parametrize("writer", ["polars", "duckdb", "duckdb-2"])
def test_files_of_other_writers(tmp_path, writer):
    table, path = every_type(3000), tmp_path / "a.parquet"
    if writer == "duckdb-2":  # Its deltas of these overflow, and pyarrow refuses them too.
        table = table.drop_columns(["int32", "uint32", "tokens"])
    if writer == "polars":
        polars.from_arrow(table).write_parquet(path, row_group_size=700, data_page_size=500)
    else:
        version = "V2" if writer == "duckdb-2" else "V1"
        duckdb.sql(f"COPY (FROM \"table\") TO '{path}' (PARQUET_VERSION {version})")
    assert rows_of(sl.Dataset(path)) == pq.read_table(path).to_pylist() == table.to_pylist()


@pytest.mark.parametrize("options", [{}, {"use_compliant_nested_type": False, "version": "2.6"}])
def test_rare_types(tmp_path, options):
    table, row = rare_types()
    assert rows_of(sl.Dataset(parquet(tmp_path / "a.parquet", table, **options))) == [row]


@pytest.mark.parametrize("as_integer", [False, True])
def test_short_decimals_and_old_timestamps_are_numbers(tmp_path, as_integer):
    columns = {"a": decimals(5), "b": decimals(38), "t": pa.array([7, None], pa.timestamp("ns"))}
    options = {"store_decimal_as_integer": as_integer, "use_deprecated_int96_timestamps": True}
    rows = rows_of(sl.Dataset(parquet(tmp_path / "a.parquet", columns, **options)))
    assert rows == [{"a": -12.34, "b": -12.34, "t": 7}, dict.fromkeys("abt")]


def test_what_is_not_supported_is_refused_by_name_and_the_rest_loads(tmp_path):
    columns = {"cls": [0, 1], "money": decimals(5).cast(pa.decimal256(50, 2)), "packed": [1, 2]}
    codecs = {"cls": "none", "money": "none", "packed": "brotli"}
    path = parquet(tmp_path / "a.parquet", columns, compression=codecs)
    assert loaded(path) == [0, 1]
    for name, cause in [("money", "decimals of over 38"), ("packed", "brotli")]:
        with pytest.raises(ValueError, match=f"a.parquet: column '{name}' has {cause}"):
            sl.Loader(path, {"x": sl.Float(name)}, 2, on_error="skip")
    write(path, path.read_bytes()[:-4] + b"PARE")
    with pytest.raises(ValueError, match="encryption is not supported"):
        sl.Dataset(path, on_error="skip")


def test_files_may_differ_in_their_columns(tmp_path):
    parquet(tmp_path / "0.parquet", {"cls": pa.array([1], pa.int8())})
    parquet(tmp_path / "1.parquet", numbered(0))
    parquet(tmp_path / "2.parquet", {"new": ["x"], "cls": [2]})
    data = sl.Dataset(str(tmp_path / "*.parquet"))
    assert (loaded(data), data.column(sl.Text("new", default=""))) == ([1, 2], ["", "x"])
    with pytest.raises(sl.DataError, match="'nwe' is missing, and its columns are 'cls'"):
        data.column(sl.Text("nwe", default=""))


def test_local_file_is_told_by_its_content(tmp_path):
    assert loaded(parquet(tmp_path / "part-00000", numbered(3))) == [0, 1, 2]


def test_other_ways_to_name_one_say_what_to_do(tmp_path):
    path, [tar] = parquet(tmp_path / "a.parquet", numbered(3)), numbered_shards(tmp_path, [2])
    for sources in ([tar, path], [f"pipe:cat {path}"]):
        with pytest.raises(sl.DataError, match="a Parquet file, which a Loader or Dataset reads"):
            loaded(sources)
    with pytest.raises(
        ValueError, match=r"tar or TFRecord shard among Parquet.*join those with \+"
    ):
        loaded([path, tar])
    assert loaded(sl.Dataset(path) + sl.Dataset(tar)) == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-100], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data[:-8] + b"\xff\xff\xff\x7fPAR1", "footer is corrupt"),
        (lambda data: data[:-8] + b"\x09\0\0\0PAR1", "footer is corrupt"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_file_without_a_footer(tmp_path, spoil, cause):
    paths = numbered_files(tmp_path, [3, 3, 300])
    write(paths[1], spoil(paths[1].read_bytes()))
    with pytest.raises(sl.DataError, match=f"part-001.parquet, offset .*{cause}"):
        loaded(paths)
    with pytest.warns(sl.DataWarning, match=cause):
        assert loaded(sl.Dataset(paths, on_error="skip")) == [0, 1, 2, *range(6, 306)]


@pytest.mark.parametrize("has_index", [False, True])
def test_corrupt_page_costs_its_own_rows_or_else_its_row_group(tmp_path, has_index):
    options = {"write_page_checksum": True, "write_page_index": has_index, "use_dictionary": False}
    [path] = numbered_files(tmp_path, [900], 100, row_group_size=70, **SMALL_PAGES | options)
    corrupt(path, 1, 1, 0.55)
    fields = NUMBER | {"data": sl.Bytes("data")}
    assert loaded(path) == list(range(900))
    message = r"part-000.parquet, offset \d+, .*row group 1, column 'data': .*CRC"
    with pytest.raises(sl.DataError, match=message):
        list(sl.Loader(path, fields, 50))
    with pytest.warns(sl.DataWarning, match=message):
        batches = list(loader := sl.Loader(path, fields, 100, on_error="skip"))
    lost = set(range(900)).difference(*(batch["n"].tolist() for batch in batches))
    assert lost == set(range(105, 112) if has_index else range(70, 140))
    assert loader.stats()["skipped"] == len(lost)


@pytest.mark.parametrize("encoding", ["dictionary", "delta"])
def test_flipped_bits_give_errors_and_never_a_panic(tmp_path, capfd, encoding):
    options = {"compression": "none", "write_page_index": True, "store_schema": False}
    whole = parquet(tmp_path / "a.parquet", every_type(12), **options | ENCODINGS[encoding])
    assert failures_with_flipped_bits(whole, tries=400, bits=3) > 50
    assert capfd.readouterr().err == ""


def test_file_that_changes_while_it_is_open(tmp_path):
    data = sl.Dataset(path := parquet(tmp_path / "a.parquet", numbered(3)))
    parquet(path, numbered(3, first=1))
    with pytest.raises(sl.DataError, match="changed"):
        loaded(data)
    assert loaded(path) == [1, 2, 3]


def test_only_the_wanted_columns_are_read(tmp_path):
    [path] = numbered_files(tmp_path, [400], 20_000, row_group_size=100)
    data, before = sl.Dataset(path), bytes_read()
    assert sorted(loaded(data, shuffle=True)) == list(range(400))
    assert bytes_read() - before < len(chunk_of(path, 0, 1)) / 10


@pytest.mark.parametrize("store", ["cache", "manifest"])
def test_footers_are_read_once(tmp_path, cache, store):
    paths = numbered_files(tmp_path, [20] * 40, 1000)
    if store == "manifest":
        sl.write_index(paths)
        assert {path.name for path in tmp_path.iterdir()} == {
            TABLE_MANIFEST,
            *(p.name for p in paths),
        }
        assert len(pq.read_table(tmp_path)) == 800
    else:
        sl.Dataset(paths)
    before = bytes_read()
    data = sl.Dataset(paths)
    assert len(data) == 800
    assert bytes_read() - before < 2 * paths[0].stat().st_size
    order = loaded(data, shuffle=True, shuffle_window=50_000)
    shutil.rmtree(cache if store == "cache" else tmp_path / "none", ignore_errors=True)
    (tmp_path / TABLE_MANIFEST).unlink(missing_ok=True)
    assert loaded(paths, shuffle=True, shuffle_window=50_000) == order


def with_classes(path, **names):
    features = {name: {"names": own, "_type": "ClassLabel"} for name, own in names.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return parquet(path, pa.table({name: [0] for name in names}, metadata=metadata))


def test_classes(tmp_path):
    path = with_classes(tmp_path / "a.parquet", fine=["oak", "elm"], coarse=["tree"])
    with pytest.raises(AttributeError, match=r"choose one with fields=\['fine'\]"):
        _ = sl.Dataset(path).classes
    assert sl.Dataset(path, fields=["fine"])[:1].classes == ["oak", "elm"]
    first = with_classes(tmp_path / "b.parquet", other=["x"], label=["cat"])
    longer = with_classes(tmp_path / "c.parquet", label=["cat", "dog"])
    assert sl.Dataset([first, longer]).classes == ["cat", "dog"]
    with pytest.raises(ValueError, match=r"d.parquet: its column 'label' numbers the classes diff"):
        sl.Dataset([first, with_classes(tmp_path / "d.parquet", label=["dog", "cat"])])


def test_keys_name_the_file_and_the_row(tmp_path):
    data = sl.Dataset(numbered_files(tmp_path, [1, 2]), fields=["cls"])
    assert data.column(sl.Key()) == [
        "part-000.parquet:0",
        "part-001.parquet:0",
        "part-001.parquet:1",
    ]
    url = str(tmp_path / "part-001.parquet")
    assert data[-1] == {"__key__": "part-001.parquet:1", "__url__": url, "cls": 2}


def test_many_numeric_columns(tmp_path):
    rng, dtypes = np.random.default_rng(0), ["u1", "i2", "f4", "i8", "f8", "?"] * 2
    columns = {f"c{n}": rng.integers(0, 99, 1000).astype(dtype) for n, dtype in enumerate(dtypes)}
    path = parquet(tmp_path / "a.parquet", columns | {"cls": range(1000)}, row_group_size=300)
    fields = {name: sl.Float(name, dtype="float64") for name in columns} | NUMBER
    with warnings.catch_warnings(action="error"):
        for batch in sl.Loader(path, fields, 128, shuffle=True):
            assert all((batch[name] == own[batch["n"]]).all() for name, own in columns.items())


def test_numbers_that_need_more_than_a_copy_are_still_checked(tmp_path):
    columns = {"x": [0.1, 1e300, np.nan], "n": pa.array([-1, 2, 3], pa.int32()), "m": [1, None, 3]}
    data = sl.Dataset(parquet(tmp_path / "a.parquet", columns, row_group_size=1))
    np.testing.assert_array_equal(data[::2].column(sl.Float("x")), np.float32([0.1, np.nan]))
    assert data.column(sl.Int("n")).tolist() == [-1, 2, 3]
    assert data.column(sl.Int("m", default=0)).tolist() == [1, 0, 3]
    for field in (sl.Float("x"), sl.Int("n", dtype="uint8")):
        with pytest.raises(sl.DataError, match="out of the range"):
            data.column(field)


def test_decimal_whose_whole_part_would_change_is_an_error(tmp_path):
    ids = pa.array([decimal.Decimal(2**53), decimal.Decimal(2**53 + 1)], pa.decimal128(30, 3))
    data = sl.Dataset(parquet(tmp_path / "a.parquet", {"id": ids}, row_group_size=1))
    assert data[:1].column(sl.Int("id")).tolist() == [2**53]
    with pytest.raises(sl.DataError, match="too large for float64"):
        data.column(sl.Int("id"))


def test_wrong_count_in_a_header_shifts_no_rows(tmp_path):
    numbers = np.arange(600_000)
    options = {"use_dictionary": False, "write_statistics": False, "compression": "none"}
    path = parquet(tmp_path / "a.parquet", {"a": numbers, "b": numbers}, **options)
    data, start = path.read_bytes(), chunk_of(path, 0, 1).start
    count = data.index(varint(2 * 20_000), start, start + 30)
    write(path, data[:count] + varint(2 * 19_968) + data[count + 3 :])
    with pytest.raises(sl.DataError, match=r"column 'b'.*do not add up"):
        sl.Dataset(path)[100_000]


def test_negative_count_in_a_header(tmp_path):
    options = {"use_dictionary": False, "compression": "none", "data_page_version": "2.0"}
    path = parquet(tmp_path / "a.parquet", {"a": np.arange(20_000)}, **options)
    write(path, path.read_bytes().replace(varint(2 * 20_000), varint(2 * 20_000 + 1), 1))
    with pytest.raises(sl.DataError, match="its count of values is negative"):
        sl.Dataset(path)[0]


def test_schema_that_is_nested_too_deep(tmp_path):
    depth, group = 30_000, b"\x35\x00\x18\x01a\x15\x02\x00"
    schema = b"\x19\xfc" + varint(depth + 1) + group * depth + b"\x15\x02\x25\x00\x18\x01a\x00"
    footer = b"\x15\x02" + schema + b"\x16\x00\x19\x0c\x00"
    path = write(
        tmp_path / "a.parquet", b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"
    )
    with pytest.raises(sl.DataError, match="nested more than 64 deep"):
        sl.Dataset(path)


def test_shared_prefixes_heed_the_limit(tmp_path, request):
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    path = parquet(tmp_path / "a.parquet", {"x": [["a" * 1000] * 200]}, **options)
    request.addfinalizer(functools.partial(sl.set_limits, **sl.limits()))
    sl.set_limits(decompressed_bytes=100_000)
    with pytest.raises(sl.DataError, match="decompressed_bytes"):
        sl.Dataset(path)[0]


def test_corrupt_first_page_is_not_taken_for_the_rule(tmp_path):
    [path] = numbered_files(tmp_path, [6000], row_group_size=300, write_page_checksum=True)
    corrupt(path, 0, 0)
    with pytest.warns(sl.DataWarning):
        assert loaded(path, on_error="skip", last="uneven") == list(range(300, 6000))
    with pytest.warns(sl.DataWarning), pytest.raises(sl.DataError, match="max_errors"):
        loaded(path, on_error="skip", max_errors=0.04)


def test_files_of_one_name_have_their_folders_in_their_keys(tmp_path):
    paths = [parquet(tmp_path / f"y={n}" / "0.parquet", numbered(1, first=n)) for n in range(2)]
    assert sl.Dataset(paths).column(sl.Key()) == ["y=0/0.parquet:0", "y=1/0.parquet:0"]
    sl.transform(paths, tmp_path / "a.tar", {})
    assert loaded(tmp_path / "a.tar") == [0, 1]
    sl.write_index(paths[0], folder=tmp_path / "new")
    assert (tmp_path / "new" / TABLE_MANIFEST).exists()
    with pytest.raises(ValueError, match=r"as in .*y=0/\*\.parquet"):
        loaded(paths[0].parent)
