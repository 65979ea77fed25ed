"""HDF5 files in stores: their values, the requests that they take, and where a table may lead."""

import io
import sys

import h5py
import numpy as np
import pytest
import shardline as sl
from hdf5.files import PACKED, assert_same, dmrpp, values, write
from shardline import hdf5

from . import faults
from .server import MIB, Server

pytestmark = pytest.mark.slow

A = values((600, 1000))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """An original with small chunks, and its optimized copy."""
    folder = tmp_path_factory.mktemp("hdf5")
    many = {f"d{n}": values((40, 200), seed=n) for n in range(200)}
    path = write(folder / "a.h5", {"chunks": (20, 100), **PACKED}, a=A, **many)
    hdf5.optimize(path, folder / "b.h5")
    return path, folder / "b.h5"


def everything(request):
    return True


def test_every_store_gives_the_values_and_the_rows(store, files):
    for path in files:
        url = store.put(path.name, path.read_bytes())
        assert_same(hdf5.open(url, **store.options)["a"][5:500:3, ::-1], A[5:500:3, ::-1])
    [batch] = sl.Loader(url, {"a": sl.Array("a")}, 600, **store.options)
    assert_same(batch["a"], A)


def test_optimized_file_opens_in_one_request_and_a_slice_takes_one_more(server, files, monkeypatch):
    url = server.put("b.h5", files[1].read_bytes())
    monkeypatch.setitem(sys.modules, "h5py", None)
    file = hdf5.open(url)
    assert [file[f"d{n}"].shape for n in range(200)] == [(40, 200)] * 200
    assert len(server.take_log()) == 1
    for rows in slice(3, 9), slice(20, 22):
        assert_same(file["d77"][rows], values((40, 200), seed=77)[rows])
    assert len(server.take_log()) == 1


def test_table_of_any_size_opens_in_two_requests(server, files, tmp_path):
    hdf5.optimize(files[0], tmp_path / "c.h5", chunks={"a": (4, 10)})
    url = server.put("c.h5", (tmp_path / "c.h5").read_bytes())
    file = hdf5.open(url)
    assert len(server.take_log()) == hdf5.inspect(tmp_path / "c.h5")["requests"] == 2
    assert_same(file["a"][:], A)
    assert len(server.take_log()) <= 8


def test_netcdf_with_much_metadata_opens_in_two_requests(server, files, tmp_path, monkeypatch):
    hdf5.optimize(files[0], tmp_path / "c.nc", chunks={"a": (3, 4)}, page_size=4 * MIB)
    url, report = (
        server.put("c.nc", (tmp_path / "c.nc").read_bytes()),
        hdf5.inspect(tmp_path / "c.nc"),
    )
    assert (report["table"], report["metadata_bytes"] > MIB / 2) == ("end", True)
    monkeypatch.setitem(sys.modules, "h5py", None)
    file = hdf5.open(url)
    assert len(server.take_log()) == report["requests"] == 2
    assert_same(file["a"][:9], A[:9])


def test_report_counts_the_requests_that_h5py_makes_through_us(server, files):
    url = server.put("a.h5", files[0].read_bytes())
    assert hdf5.inspect(url)["requests"] == len(server.log)


def test_part_of_a_contiguous_dataset_is_fetched_alone(server, tmp_path):
    wanted = values((4000, 1000))
    dataset = hdf5.open(server.put("a.h5", write(tmp_path / "a.h5", a=wanted).read_bytes()))["a"]
    server.take_log()
    assert_same(dataset[2000:2100], wanted[2000:2100])
    assert sum(request.size for request in server.log) == 400_000


def test_table_beside_a_remote_file_is_found(server, tmp_path, monkeypatch):
    path = write(tmp_path / "a.h5", {"chunks": (100, 1000), **PACKED}, a=A)
    url = server.put("a.h5", path.read_bytes())
    server.put("a.h5.dmrpp", dmrpp(path).encode())
    monkeypatch.setitem(sys.modules, "h5py", None)
    for name in url, f"{url}.dmrpp":
        assert_same(hdf5.open(name)["a"][550], A[550])


def test_old_table_of_unchecked_chunks_is_caught_by_h5py(server, tmp_path):
    options = {"chunks": (100, 1000)}
    old = write(tmp_path / "old.h5", options, pad=A, a=A)
    new = write(tmp_path / "new.h5", options, pad=A, more=A, a=A + 1)
    server.put("a.h5.dmrpp", dmrpp(old).encode())
    with pytest.raises(sl.DataError, match="does not match its file"):
        hdf5.open(server.put("a.h5", new.read_bytes()))["a"][0]


def test_table_cannot_send_the_reader_to_another_url_unless_allowed(server, start, tmp_path):
    other, path = start(Server()), write(tmp_path / "a.h5", a=A[0])
    url = server.put("a.h5", path.read_bytes())
    there = other.put("data/a.h5", write(tmp_path / "b.h5", a=A[1]).read_bytes())
    server.put("a.h5.dmrpp", dmrpp(path, chunk_href=there).encode())
    lone = server.put("lone.dmrpp", dmrpp(path, href=there).encode())
    local = server.put("local.dmrpp", dmrpp(path, href=path).encode())
    for source in url, lone, local:
        for allow in (), f"{other.url}/dat", server.url:
            with pytest.raises(sl.Error, match="allow="):
                hdf5.open(source, allow=allow)["a"][:]
    assert other.log == []
    for source in url, lone:
        assert_same(hdf5.open(source, allow=f"{other.url}/data")["a"][:], A[1])


def test_failed_requests_are_repeated_and_an_outage_is_a_read_error(server, files):
    url = server.put("a.h5", files[0].read_bytes())
    file = hdf5.open(url, retries=1, chunk_cache_size=0)
    server.inject(faults.in_body("reset"), times=1, when=everything)
    assert_same(file["a"][:], A)
    assert server.spoiled == 1
    server.inject(faults.status(503), when=everything)
    for name in "a", "d150":  # The second fails within h5py.
        with pytest.raises(sl.ReadError, match="503"):
            file[name][:]
    server.heal()
    assert_same(file["d150"][:], values((40, 200), seed=150))


def test_object_that_is_replaced_is_not_mixed_with_the_old(server, files):
    dataset = hdf5.open(server.put("b.h5", files[1].read_bytes()))["a"]
    server.put("b.h5", files[1].read_bytes() + b"\0")
    with pytest.raises(sl.Error, match="changed"):
        dataset[:]


def test_server_without_ranges_still_serves(server, files):
    server.honours_ranges = False
    assert_same(hdf5.open(server.put("b.h5", files[1].read_bytes()))["a"][7], A[7])


@pytest.mark.parametrize(
    "options", [{}, {"chunks": (256, 4096)}, {"chunks": (256, 4096), **PACKED}]
)
def test_shuffled_epoch_fetches_each_chunk_about_once(server, tmp_path, options):
    rows = np.random.default_rng(0).integers(0, 99, (4096, 4096), "u1")
    path = write(tmp_path / "a.h5", options, a=rows)
    url = server.put("rows", path.read_bytes())
    loader = sl.Loader(url, {"a": sl.Array("a")}, 64, shuffle=True, shuffle_window=4 * MIB)
    assert sum(int(batch["a"].sum()) for batch in loader) == rows.sum()
    assert sum(request.size for request in server.log) < 1.3 * path.stat().st_size


@pytest.mark.parametrize("kind", ["http", "s3"])
def test_optimize_reads_and_writes_urls(store_of, files, kind):
    store = store_of(kind)
    source = store.put("a.h5", files[0].read_bytes())
    hdf5.optimize(source, store.url("c.h5"), **store.options)
    assert_same(hdf5.open(store.url("c.h5"), **store.options)["a"][:], A)
    with pytest.raises(FileExistsError):
        hdf5.optimize(source, store.url("c.h5"), **store.options)
    with pytest.raises(ValueError, match="is the source"):
        hdf5.optimize(source, source, overwrite=True, **store.options)


def test_signature_stays_out_of_the_copy_and_of_messages(server, tmp_path):
    url = server.put("a.h5", write(tmp_path / "a.h5", a=[1]).read_bytes())
    hdf5.optimize(f"{url}?sig=hush", f"{server.url}/b.h5?sig=hush")
    assert b"hush" not in (data := server.objects["/b.h5"].data)
    assert h5py.File(io.BytesIO(data))["a"][0] == 1
    file = hdf5.open(f"{url}?sig=hush")
    with pytest.raises(KeyError) as caught:
        file["b"]
    assert "hush" not in f"{caught.value} {file!r} {hdf5.inspect(f'{url}?sig=hush')}"
