"""Optimized copies, as h5py and netCDF4 read them, and the report on a file."""

import json
import os
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import shardline as sl
from builders import run_code
from shardline import hdf5
from shardline.hdf5 import _copy

from .files import ATTRIBUTES, PACKED, assert_same, corruption, values, write, write_sampler

MIB = 2**20


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_h5py_reads_the_copy_as_it_did_the_original(libver):
    before = write_sampler("a.h5", libver=libver).read_bytes()
    hdf5.optimize("a.h5", "b.h5")
    assert (Path("a.h5").read_bytes(), sorted(os.listdir())) == (before, ["a.h5", "b.h5"])
    with h5py.File("a.h5") as old, h5py.File("b.h5") as new:
        assert (list(new), list(new.attrs)) == (list(old), list(old.attrs))
        for name in ATTRIBUTES:
            assert_same(new.attrs[name], old.attrs[name])
            assert new.attrs.get_id(name).get_type() == old.attrs.get_id(name).get_type()
        for name in old:
            assert repr(new.get(name, getlink=True))[:12] == repr(old.get(name, getlink=True))[:12]
            if isinstance(one := old.get(name), h5py.Dataset) and name not in ("refs", "regions"):
                assert_same(new[name][()], one[()])
                for kept in "maxshape", "compression", "compression_opts", "shuffle", "fletcher32":
                    assert getattr(new[name], kept) == getattr(one, kept)
        grid = new["z/grid"]
        assert (new["hard"], new["z/up"], new["z/near"]) == (grid, new["/"], grid)
        assert (grid.dims[0][0], grid.dims[1].label) == (new["x"], "y")
        assert h5py.h5ds.is_attached(grid.id, new["x"].id, 0)
        assert new[new.attrs["reference"]] == new[new["refs"][0]] == grid
        assert_same(grid[new["regions"][0]], grid[1:3])
        assert new.get("outside", getlink=True).filename == "o.h5"
        assert new["sparse"].fillvalue == -7
        for name in "records", "z/record":
            named = h5py.h5o.get_info(new[name].id.get_type())
            assert named.addr == h5py.h5o.get_info(new["a type"].id).addr


def netcdf_contents(group):
    def attributes(owner):
        return [(name, repr(owner.getncattr(name))) for name in owner.ncattrs()]

    variables = [
        (name, one.dimensions, str(one.dtype), one.filters(), attributes(one), repr(one[...]))
        for name, one in group.variables.items()
    ]
    dimensions = [(name, len(one), one.isunlimited()) for name, one in group.dimensions.items()]
    types = [*group.enumtypes, *group.cmptypes, *group.vltypes]
    groups = [(name, netcdf_contents(one)) for name, one in group.groups.items()]
    return attributes(group), dimensions, variables, types, groups


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF4_CLASSIC"])
def test_netcdf4_reads_the_copy_as_it_did_the_original(format):
    with netCDF4.Dataset("a.nc", "w", format=format) as file:
        file.setncatts({f"key {n}": n / 3 for n in range(20, 0, -1)} | {"title": "Luft", "no": ""})
        for name, length in ("time", None), ("y", 6), ("x", 5):
            file.createDimension(name, length)
        air = file.createVariable("air", "i2", ("time", "y", "x"), zlib=True, fill_value=-9)
        air.scale_factor = 0.5
        air[:4], air[6] = values((4, 6, 5), "u1"), 3
        file.createVariable("time", "f8", "time")[:] = range(7)
        file.createVariable("x", "f4", "x")[:] = range(5)
        file.createVariable("letters", "S1", ("y", "x"))[0] = list("abcde")
        file.createVariable("unwritten", "f4", ())
        if format == "NETCDF4":
            inner = file.createGroup("inner")
            inner.setncattr_string("words", ["a", "b"])
            inner.createVariable("names", str, "time")[2] = "two"
            sky = file.createEnumType("u1", "sky", {"clear": 0, "cloudy": 1, "none": 255})
            inner.createVariable("weather", sky, "x", fill_value=255)[:2] = [1, 0]
            lists = inner.createVariable("lists", inner.createVLType("i4", "list"), "y")
            lists[1] = np.arange(3, dtype="i4")
    assert hdf5.optimize("a.nc", "b.nc")["rechunked"]["/air"] == (7, 6, 5)
    with netCDF4.Dataset("a.nc") as old, netCDF4.Dataset("b.nc") as new:
        assert (new.data_model, netcdf_contents(new)) == (format, netcdf_contents(old))
        old.set_auto_maskandscale(False)
        assert_same(hdf5.open("b.nc")["air"][:], old["air"][:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "options", "new"),
    [
        ((100, 100), {}, (800, 1024)),
        ((1, 1024), {}, (1024, 1024)),
        ((600, 1024), {}, (600, 1024)),
        ((4200, 1024), {}, (1050, 512)),
        ((600, 1024), {"chunk_size": MIB}, (300, 512)),
        ((600, 1024), {"chunks": (-1, 100)}, (4200, 100)),
        ((600, 1024), {"chunks": range(600, 700, 50)}, (600, 650)),
        ((600, 1024), {"chunks": (2**70, np.int8(64))}, (4200, 64)),
        (None, {}, None),
        (None, {"chunks": {"a": (9999, 64)}}, (4200, 64)),
    ],
)
def test_chunks_get_the_size_or_shape_asked_for(old, options, new):
    write("a.h5", {"chunks": old}, a=values((4200, 1024)))
    result = hdf5.optimize("a.h5", "b.h5", **options)
    with h5py.File("b.h5") as file:
        assert file["a"].chunks == new
    assert (bool(result["rechunked"]), result["size"]) == (old != new, os.path.getsize("b.h5"))


@pytest.mark.slow
def test_metadata_fills_one_page_and_little_is_wasted():
    write(
        "a.h5", {"chunks": (16, 64), **PACKED}, **{f"d{n}": values((160, 64)) for n in range(300)}
    )
    old, result = hdf5.inspect("a.h5"), hdf5.optimize("a.h5", "b.h5")
    new = hdf5.inspect("b.h5")
    assert (old["page_size"], old["table"], len(old["advice"])) == (None, None, 3)
    assert old["metadata_regions"] > 100
    assert old["requests"] > 10
    assert (new["table"], new["requests"], new["advice"]) == ("user block", 1, [])
    assert (
        new["metadata_bytes"] <= new["page_size"] == result["page_size"] < 4 * new["metadata_bytes"]
    )
    assert new["metadata_regions"] == 1
    assert new["size"] < 1.15 * old["size"]
    assert hdf5.optimize("a.h5", "c.h5", page_size=MIB)["page_size"] == MIB


def test_report_names_chunk_sizes_and_variable_length_types():
    report = json.loads(json.dumps(hdf5.inspect(write_sampler("a.h5"))))
    datasets = {one["name"]: one for one in report["datasets"]}
    assert [name for name in datasets if datasets[name]["variable_length"]] == ["/words", "/ragged"]
    assert (datasets["/z/grid"]["chunk_bytes"], datasets["/z/grid"]["stored_chunks"]) == (80, 32)
    assert datasets["/scaled"]["why_h5py"] == "the filter scaleoffset"
    assert any("Variable-length" in line and "'/words'" in line for line in report["advice"])


def test_unwritten_parts_stay_unwritten():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (10**7, 10**7), "i4", chunks=(8, 8), fillvalue=5, **PACKED)
        file["a"][10**6, 77] = 1
    assert hdf5.optimize("a.h5", "b.h5")["size"] < MIB
    assert hdf5.open("b.h5")["a"][10**6, 76:79].tolist() == [5, 1, 5]


def test_only_the_written_chunks_of_a_very_sparse_dataset_are_visited(monkeypatch):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (2**40, 2**20), "u1", chunks=(4, 4))[2**30, 77] = 1
    copy, blocks = _copy.copy_values, []

    def copy_and_note(source, plan, new, translated):
        blocks.extend(plan.core.blocks())
        copy(source, plan, new, translated)

    monkeypatch.setattr(_copy, "copy_values", copy_and_note)
    hdf5.optimize("a.h5", "b.h5")
    assert blocks == [[(2**30, 2**30 + 4), (76, 80)]]
    assert hdf5.open("b.h5")["a"][2**30, 76:79].tolist() == [0, 1, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.slow
def test_memory_is_bounded():
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("a", (1024, MIB), "u1", chunks=(1, MIB), compression="lzf")
        dataset[0] = 1
        mask, stored = dataset.id.read_direct_chunk((0, 0))
        for row in range(1, 1024):
            dataset.id.write_direct_chunk((row, 0), stored, mask)
    code = """
        from shardline import hdf5
        hdf5.optimize("a.h5", "b.h5", threads=2)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(run_code(code)) * 1024 < 600 * MIB


def test_own_user_block_stays_before_the_table(without_h5py):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["a"] = [1, 2]
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    hdf5.optimize("a.mat", "b.mat")
    hdf5.optimize("b.mat", "c.mat")
    assert Path("c.mat").read_bytes()[:512] == Path("a.mat").read_bytes()[:512]
    assert Path("c.mat").read_bytes().count(b"<Dataset") == 1
    with without_h5py():
        assert hdf5.open("c.mat")["a"][1] == 2


def test_input_and_existing_files_are_never_replaced_unasked():
    before = write("a.h5", a=[1]).read_bytes()
    os.link("a.h5", "hard.h5")
    os.symlink("a.h5", "soft.h5")
    for name in "a.h5", "./a.h5", "hard.h5", "soft.h5":
        with pytest.raises(ValueError, match="is the source"):
            hdf5.optimize("a.h5", name, overwrite=True)
    Path("b.h5").write_text("mine")
    with pytest.raises(FileExistsError):
        hdf5.optimize("a.h5", "b.h5")
    assert (Path("a.h5").read_bytes(), Path("b.h5").read_text()) == (before, "mine")
    hdf5.optimize("a.h5", "b.h5", overwrite=True)
    assert hdf5.open("b.h5")["a"][0] == 1


@pytest.mark.parametrize("chunks", [None, (10, 32)])
def test_corrupt_input_leaves_no_copy(chunks):
    corruption(write("a.h5", {"chunks": (10, 32), **PACKED}, a=values((40, 64))), "a", 3)
    with pytest.raises(sl.DataError, match=r"a\.h5.*'/a', chunk at \[10, 32\]"):
        hdf5.optimize("a.h5", "b.h5", chunks=chunks)
    assert os.listdir() == ["a.h5"]


def test_copy_that_differs_is_not_kept(monkeypatch):
    copy = _copy.copy_values

    def copy_and_spoil(source, plan, new, translated):
        copy(source, plan, new, translated)
        new[8] = new[0] + 1

    monkeypatch.setattr(_copy, "copy_values", copy_and_spoil)
    with pytest.raises(sl.Error, match="differs in the values of '/a'"):
        hdf5.optimize(write("a.h5", {"chunks": (2,)}, a=values(9)), "b.h5")
    assert os.listdir() == ["a.h5"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"chunks": {"z/gird": (1, 1)}}, "did you mean '/z/grid'"),
        ({"chunks": {"hard": (1,)}}, "do not fit '/z/grid'"),
        ({"chunks": {"x": (0,)}}, "do not fit"),
        ({"chunks": (1, 1, 1, 1)}, "no dataset has 4 axes"),
        ({"chunks": {"scaled": (2,)}}, "the filter scaleoffset"),
        ({"page_size": 1000}, "power of two"),
        ({"chunk_size": 0}, "chunk_size"),
    ],
)
def test_wrong_arguments_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        hdf5.optimize(write_sampler("a.h5"), "b.h5", **options)


def test_zeros_that_were_written_stay_written_where_filling_is_off():
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (1, 4), "compression": "gzip", "fill_time": "never"}
        file.create_dataset("a", (8, 4), "f4", **options)[:5] = 0
    hdf5.optimize("a.h5", "b.h5", chunks=(2, 4))
    with h5py.File("b.h5") as file:
        file["a"].read_direct(out := np.ones((8, 4), "f4"))
    assert out[:, 0].tolist() == [0] * 6 + [1] * 2


def test_large_limit_gives_no_large_index():
    write("a.h5", {"chunks": (4,), "maxshape": (10**8,)}, a=np.arange(10))
    assert hdf5.optimize("a.h5", "b.h5")["size"] < MIB
    with pytest.raises(ValueError, match="index of 50,000,000 chunks"):
        hdf5.optimize("a.h5", "c.h5", chunks=(2,))
