"""netCDF-4 files, against xarray: optimized copies, packed values and dimension names."""

import json
import shutil
import warnings
from pathlib import Path

import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
import shardline as sl
import xarray as xr
from golden_jobs import GOLDEN
from shardline import hdf5

from .files import assert_same, flip, values, write, write_netcdf


@pytest.mark.parametrize("name", ["copy.nc", "copy"])
@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])
def test_xarray_finds_its_own_back_end_for_the_copy(engine, name, without_h5py):
    original = write_netcdf("original", engine=engine)
    hdf5.optimize("original", name)
    with fsspec.open(name) as file:
        for source in name, file:
            xr.testing.assert_identical(xr.load_dataset(source), original)
    assert hdf5.inspect(name)["table"] == "end"
    with without_h5py():
        assert_same(hdf5.open(name)["air"][:], original["air"].values)


def test_other_files_keep_the_user_block():
    hdf5.optimize(write("a.h5", x=values(5)), "b.h5")
    assert hdf5.inspect("b.h5")["table"] == "user block"


@pytest.mark.parametrize(("folder", "place"), [("hdf5-1", "user block"), ("hdf5-2", "end")])
def test_golden_files_open_and_a_second_optimize_migrates(folder, place, without_h5py):
    original, path = write_netcdf("a.nc"), GOLDEN / folder / "air.nc"
    with without_h5py():
        assert_same(hdf5.open(path)["air"][:], original["air"].values)
    report = hdf5.inspect(path)
    assert (report["table"], "xarray" in str(report["advice"])) == (place, place != "end")
    hdf5.optimize(path, "b.nc")
    xr.testing.assert_identical(xr.load_dataset("b.nc"), original)


def test_a_copy_that_was_changed_never_gives_old_values():
    write_netcdf("a.nc")
    hdf5.optimize("a.nc", "b.nc")
    shutil.copy("b.nc", "c.nc")
    with netCDF4.Dataset("b.nc", "a") as file:
        file["air"][0], file["air"].units = 7, "C"
    air = hdf5.open("b.nc")["air"]
    assert (air.attrs["units"], air[0].min(), air[0].max()) == (b"C", 7, 7)
    flip(Path("c.nc"), Path("c.nc").read_bytes().rindex(b"nBytes") + 8)
    with pytest.raises(sl.DataError, match="does not match its file"):
        hdf5.open("c.nc")


def test_many_files_and_dimension_names(cli):
    for name in "ab":
        original = write_netcdf(f"{name}.nc")
    done = json.loads(cli("hdf5 optimize *.nc out/ --chunks time=2,lat=3 --json").out)
    assert [Path(own["url"]).name for own in done["files"]] == ["a.nc", "b.nc"]
    for name in "ab":
        xr.testing.assert_identical(copy := xr.load_dataset(f"out/{name}.nc"), original)
        chunks = [copy[own].encoding["chunksizes"] for own in ("air", "height", "lat", "lon")]
        assert chunks == [(2, 3, 5), (5, 3), (3,), None]
    given = hdf5.optimize("a.nc", "c.nc", chunks={"lon": 2, "air": (1, 1, 1)})["rechunked"]
    assert given == {"/air": (1, 1, 1), "/height": (2, 4), "/lon": (2,)}
    for arguments, words in [
        (("a.nc", "d.nc", {"tine": 1}), "no dimension or dataset 'tine'.*'time'"),
        (("?.nc", "d.nc", None), "must be a folder"),
        ((["a.nc", "out/a.nc"], "more/", None), "2 files would be copied to"),
        (("?.nc", ".", None), "is the source"),
    ]:
        with pytest.raises(ValueError, match=words):
            hdf5.optimize(*arguments[:2], chunks=arguments[2])


def packed(path, dtype, **attributes):
    stored = np.array([[-1896, -99, 0], [127, -1, 5]]).astype(dtype)
    with netCDF4.Dataset(path, "w") as file:
        axes = [file.createDimension(name, n) for name, n in [("time", 2), ("x", 3)]]
        fill, endian = attributes.pop("_FillValue", None), {">": "big"}.get(dtype[0], "native")
        own = file.createVariable("t", dtype, axes, fill_value=fill, endian=endian)
        own.set_auto_maskandscale(False)
        own[:] = stored
        own.setncatts(attributes)
    return stored


F4 = np.float32
PACKINGS = [
    {},
    {"_FillValue": -99},
    {"missing_value": [-99, 5]},
    {"scale_factor": 0.001, "add_offset": 280.0},
    {"scale_factor": F4(0.001), "add_offset": F4(280), "_FillValue": -99},
    {"scale_factor": F4(0.1)},
    {"add_offset": F4(0.1), "missing_value": 127},
    {"scale_factor": F4(0.1), "add_offset": 3.3},
    {"_Unsigned": "true"},
    {"_Unsigned": "true", "_FillValue": -1, "scale_factor": 0.5},
]


@pytest.mark.parametrize("dtype", ["i1", "i2", ">i2", "i4", "i8", "f4", "f8"])
def test_decode_cf_equals_xarray(dtype):
    for number, attributes in enumerate(PACKINGS):
        packed(path := f"{number}.nc", dtype, **attributes)
        with warnings.catch_warnings(action="ignore"):
            wanted = xr.load_dataset(path)["t"].values
        [batch] = sl.Loader(hdf5.Rows(path, "t", decode_cf=True), {"t": sl.Array("t")}, 2)
        np.testing.assert_array_equal(batch["t"], wanted, str(attributes))
        assert batch["t"].dtype.name == wanted.dtype.name, attributes


def test_each_file_has_its_own_packing_and_none_is_applied_or_ignored_unasked(without_h5py):
    packed("a.nc", "i2", _FillValue=-99, scale_factor=1.0)
    stored = packed("b.nc", "i2", scale_factor=0.001, add_offset=280.0)
    hdf5.optimize("?.nc", "out/")
    fields = {"t": sl.Float("t", shape=3)}
    with without_h5py():
        assert sl.Loader("out/a.nc", fields, 4)
        for refused in lambda: sl.Loader("out/*.nc", fields, 4), lambda: hdf5.Rows("out/b.nc", "t"):
            with pytest.raises(ValueError, match=r"b\.nc: dataset '/t' is packed.*decode_cf=True"):
                refused()
        raw, decoded = (hdf5.Rows("out/*.nc", "t", decode_cf=own) for own in (False, True))
        assert_same(raw[2]["t"], stored[0])
        assert decoded.column(fields["t"])[::2, 0].tolist() == [-1896, F4(278.104)]


@pytest.mark.parametrize("dimensions", [("time", "x"), ("x", "time")])
def test_a_variable_that_was_partly_written_equals_xarray(dimensions, without_h5py):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 5)
        file.createVariable("other", "f4", "time")[:] = range(11)
        short = file.createVariable("t", "i2", dimensions, fill_value=-9, chunksizes=(2, 2))
        short.scale_factor = 0.5
        short[:5, :5] = np.arange(25).reshape(5, 5)
    wanted = xr.load_dataset("a.nc", engine="h5netcdf")["t"].values
    assert np.isnan(wanted).sum() == 30
    hdf5.optimize("a.nc", "b.nc")
    np.testing.assert_array_equal(
        hdf5.Rows("a.nc", "t", decode_cf=True).column(sl.Array("t")), wanted
    )
    with without_h5py():
        rows = hdf5.Rows("b.nc", "t", decode_cf=True)
        np.testing.assert_array_equal(rows.column(sl.Array("t")), wanted)


def test_a_longer_scale_adds_no_rows_outside_netcdf():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("edges", data=range(6), chunks=True).make_scale()
        file.create_dataset("t", data=range(5), chunks=True).dims[0].attach_scale(file["edges"])
    assert len(hdf5.Rows("a.h5", "t", decode_cf=True)) == 5


def test_a_scale_that_is_no_number_is_refused():
    with h5py.File(write("a.h5", t=values(3)), "a") as file:
        file["t"].attrs["scale_factor"] = "large"
    with pytest.raises(sl.DataError, match="scale_factor of '/t' is not one number"):
        hdf5.Rows("a.h5", "t", decode_cf=True)
    assert len(hdf5.Rows("a.h5", "t")) == 3
