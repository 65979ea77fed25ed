"""Parquet and Arrow files in stores: their batches, requests and bytes."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import shardline as sl
from builders import MANIFEST, encode, noise, run_python, varint
from loops import NUMBER, flat, loaded, numbers, take
from PIL import Image
from source.test_arrow import ipc
from source.test_parquet_order import COUNT, LAYOUTS, SIZE
from tables import chunk_of, numbered, numbered_files, parquet

from . import faults

BOTH = NUMBER | {"data": sl.Bytes("data")}
SMALL_WINDOW = {"shuffle": True, "shuffle_window": 9 << 20}
MANY_PAGES = {
    "use_dictionary": False,
    "write_statistics": False,
    "compression": "none",
    "write_batch_size": 1,
}


def fetched(server):
    return sum(request.size for request in server.take_log())


@pytest.mark.parametrize("kind", ["http", "s3-stand-in", "gs", "az", "hf", "ais"])
def test_stores_give_the_batches_of_a_local_copy(store_of, tmp_path, kind):
    store, paths = store_of(kind), numbered_files(tmp_path, [30] * 6, 500, row_group_size=7)
    paths.append(ipc(tmp_path / "part-006.arrow", numbered(30, 500, 180)))
    urls = [store.put(path.name, path.read_bytes()) for path in paths]
    options = {"shuffle": True, "shuffle_window": 20_000}
    assert loaded(urls, **options, **store.options) == loaded(paths, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_little_more_than_the_wanted_columns_is_fetched(server, tmp_path, layout):
    path = parquet(tmp_path / "a.parquet", numbered(COUNT, SIZE), **LAYOUTS[layout])
    url, size = server.put(path.name, path.read_bytes()), path.stat().st_size
    for options in ({}, {"shuffle": True}, SMALL_WINDOW | {"read_ahead": 1 << 20}):
        with sl.Loader(url, BOTH, COUNT // 2, **options) as loader:
            [batch] = take(loader, 1)
            assert fetched(server) < 1.3 * size
        assert batch["n"].tolist() == loaded(path, **options)[: COUNT // 2]
        assert batch["data"][::99] == [noise(SIZE, int(n)) for n in batch["n"][::99]]
        server.take_log()
    loaded(url, shuffle=True)
    assert fetched(server) < size / 100


def test_where_fetches_a_large_block_once(server, tmp_path):
    path = parquet(tmp_path / "a.parquet", numbered(900, 100_000), row_group_size=60)
    url, where = server.put(path.name, path.read_bytes()), [(sl.Int("cls"), ">=", 0)]
    with sl.Loader(url, BOTH, 50, where=where, shuffle=True) as loader:
        assert sorted(flat(numbers(take(loader, 18)))) == list(range(900))
        assert fetched(server) < 1.1 * path.stat().st_size


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_headers_of_many_pages_are_found_at_once_and_cheaply(server, tmp_path, version):
    # The values look like headers, so some guesses lead nowhere.
    small = parquet(tmp_path / "small", numbered(9, 300), use_dictionary=False).read_bytes()
    values = [noise(20_000, n) + small * (n % 50 == 0) for n in range(1200)]
    options = MANY_PAGES | {"data_page_version": version, "data_page_size": 80_000}
    path = parquet(tmp_path / "a.parquet", {"cls": range(1200), "data": values}, **options)
    data = sl.Dataset(server.put(path.name, path.read_bytes()))
    server.take_log()
    assert data[1100]["data"] == values[1100]
    asked = [request.size for request in server.take_log()]
    assert sum(size for size in asked if size < 50_000) < path.stat().st_size / 10
    assert data.column(sl.Bytes("data")) == values


def test_wrong_count_in_a_header_of_many_shifts_no_rows(server, tmp_path):
    numbers = np.arange(2_000_000)
    path = parquet(tmp_path / "a.parquet", {"a": numbers, "b": numbers}, **MANY_PAGES)
    data, start = path.read_bytes(), chunk_of(path, 0, 1).start
    count = data.index(varint(2 * 20_000), start, start + 30)
    url = server.put(path.name, data[:count] + varint(2 * 19_968) + data[count + 3 :])
    with pytest.raises(sl.DataError, match=r"column 'b'.*do not add up"):
        sl.Dataset(url)[600_000]


def test_lists_without_a_page_index(server, tmp_path):
    tokens = np.random.default_rng(0).integers(0, 5000, (2000, 2048), np.int32)
    lists = pa.ListArray.from_arrays(np.arange(2001) * 2048, tokens.ravel())
    path = parquet(tmp_path / "a.parquet", {"cls": range(2000), "x": lists})
    url, fields = server.put(path.name, path.read_bytes()), NUMBER | {"x": sl.Array("x")}
    for options in ({}, SMALL_WINDOW):
        batches = list(sl.Loader(url, fields, 100, **options))
        assert sorted(flat(numbers(batches))) == list(range(2000))
        assert all(np.array_equal(batch["x"], tokens[batch["n"]]) for batch in batches)


@pytest.mark.parametrize("index", ["manifest", "cache"])
def test_many_files_start_without_a_request_for_each(store_of, tmp_path, index):
    store, paths = store_of("s3-stand-in"), numbered_files(tmp_path, [2] * 100)
    store.front.page, pattern = store.front.MAX_PAGE, store.url("*.parquet")
    for path in paths:
        store.put(path.name, path.read_bytes())
    (sl.write_index if index == "manifest" else sl.Dataset)(pattern, **store.options)
    assert any(name.endswith(MANIFEST) for name in store.back.objects) == (index == "manifest")
    store.take_log()
    loader = sl.Loader(pattern, NUMBER, 50, **store.options)
    assert len(store.take_log()) < 10
    assert flat(numbers(loader)) == list(range(200))
    other = parquet(tmp_path / "other", numbered(2, first=20)).read_bytes()
    assert len(other) == paths[9].stat().st_size
    store.put(paths[9].name, other)
    with pytest.raises(sl.DataError, match=r"part-009\.parquet.*has changed"):
        loaded(pattern, **store.options)
    if index == "manifest":
        sl.write_index(pattern, **store.options)
    assert loaded(pattern, **store.options)[18:20] == [20, 21]


def test_outage_is_never_skipped(server, tmp_path):
    url = server.put("a.parquet", parquet(tmp_path / "a", numbered(50, 1000)).read_bytes())
    loader = sl.Loader(url, BOTH, 10, on_error="skip", retries=0)
    server.inject(faults.status(503), when=lambda request: True)
    with pytest.raises(sl.ReadError, match="503"):
        list(loader)


@pytest.mark.slow
def test_the_example_trains_from_the_hub(store_of, tmp_path, monkeypatch):
    store, colours = store_of("hf"), ["red", "green", "blue"]
    features = {"label": {"names": colours, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for label, colour in enumerate(colours):
        image = {"bytes": encode(Image.new("RGB", (40, 30), colour), "JPEG"), "path": "a.jpg"}
        table = pa.Table.from_pylist([{"image": image, "label": label}] * 64, metadata=metadata)
        path = parquet(tmp_path / f"train-0000{label}-of-00003.parquet", table, row_group_size=10)
        store.put(path.name, path.read_bytes())
    monkeypatch.setenv("HF_ENDPOINT", store.front.url)
    example = Path(__file__).parents[2] / "examples" / "train_parquet.py"
    first, *_, last = run_python(example, store.url("train-*.parquet")).splitlines()
    assert (first, last[:15]) == ("192 images of 3 classes", "epoch 2: 100.0%")
    assert sum("/resolve/" in request.path for request in store.front.log) <= 3 + 1


def test_windows_cross_row_groups(server, tmp_path):
    path = parquet(tmp_path / "a.parquet", {"n": range(5000)}, row_group_size=300)
    data = sl.Dataset(server.put("a.parquet", path.read_bytes())).windows(10)
    rows = np.concatenate(
        [own["n"] for own in sl.Loader(data, {"n": sl.Int("n")}, 256, shuffle=True)]
    )
    assert sorted(rows.tolist()) == [[*range(n, n + 10)] for n in range(4991)]
