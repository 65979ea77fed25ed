"""`ls`, `verify` and `bench` on HDF5 files, and files that are corrupt or have very many parts."""

import json
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import shardline as sl
from builders import run_code
from shardline import hdf5
from shardline.hdf5 import _library

from .files import PACKED, assert_same, corruption, values, write, write_netcdf, write_sampler


def test_ls_shows_the_datasets(cli):
    write_netcdf("a.nc")
    assert ["air", "6x4x5", "float32", "480", "B", "1x4x5", "shuffle", "deflate"] in [
        line.split() for line in cli("ls a.nc").out.splitlines()
    ]
    [file] = json.loads(cli("ls a.nc --json").out)["files"]
    assert file["datasets"]["height"]["shape"] == [5, 4]


def test_verify_finds_each_corrupt_chunk_and_goes_on_after_a_truncated_file(cli):
    write_sampler("whole.h5")
    assert cli("verify whole.h5").err.endswith("datasets in 1 file: no faults\n")
    path = write("a.h5", {"chunks": (2, 50), **PACKED}, x=values((10, 50)), y=values((4, 50)))
    Path("cut.h5").write_bytes(path.read_bytes()[:-9])
    for name, number in ("x", 1), ("x", 3), ("y", 0):
        corruption(path, name, number)
    cut, *chunks = cli("verify cut.h5 a.h5 whole.h5", 1).out.splitlines()
    assert "the file is truncated" in cut
    assert [line.split(": ")[1] for line in chunks] == [
        f"dataset '/{name}', chunk at [{row}, 0]" for name, row in [("x", 2), ("x", 6), ("y", 0)]
    ]


def test_bench_and_the_suggested_fields_load_packed_rows(cli):
    with h5py.File(
        write("a.h5", x=np.ones((40, 3, 2), "i2"), y=values(40), z=values(3)), "a"
    ) as file:
        file["x"].attrs["scale_factor"] = 0.5
    report = json.loads(cli("bench a.h5 --seconds 0.05 --batch-size 8 --json").out)
    assert (report["samples"] > 0, report["fields"]) == (True, ["Array('x')", "Array('y')"])
    names = {"sl": sl}
    exec("from" + cli("ls --values a.h5").out.partition("\nfrom")[2], names)
    [batch] = sl.Loader(names["data"], names["fields"], 40)
    assert (batch["x"] == 0.5).all()


def test_a_heap_whose_free_list_is_a_circle_is_an_error():
    data = bytearray(write("a.h5", x=values(3)).read_bytes())
    at = data.index(b"HEAP")
    _, first, start = struct.unpack_from("<3Q", data, at + 8)
    struct.pack_into("<Q", data, start + first, first)
    Path("a.h5").write_bytes(data)
    # In a process of its own, since libhdf5 would take all memory.
    done = run_code("""
import resource, shardline as sl
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
try: sl.Loader("a.h5", {"x": sl.Array("x")}, 4, threads=1)
except sl.DataError as error: print(error.offset, error)
""")
    assert done.startswith(f"{at} ")
    assert "list of names is corrupt" in done


@pytest.mark.parametrize("key", [np.s_[::-3, 1:], np.s_[[9, 2, 30, 2], ::2], np.s_[:, [5, 0, 3]]])
def test_libhdf5_is_given_few_chunks_at_a_time(monkeypatch, key):
    monkeypatch.setattr(_library, "_MAX_CHUNKS", 4)
    counts, read = [], h5py.Dataset.__getitem__
    x = values((40, 6), ">i4")
    write("a.h5", {"chunks": (1, 2), "scaleoffset": 0}, x=x)
    write(
        "words.h5", {"chunks": (2,)}, x=(words := np.array([*"abcdefghijklm"], h5py.string_dtype()))
    )
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda *own: counts.append((part := read(*own)).size) or part
    )
    assert_same(hdf5.open("a.h5")["x"][key], x[key])
    hdf5.optimize("words.h5", "copy.h5", chunks=[5])
    assert 0 < max(counts) <= 20
    assert hdf5.open("copy.h5")["x"][:].tolist() == [own.encode() for own in words]
