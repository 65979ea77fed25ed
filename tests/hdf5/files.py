"""HDF5 files that h5py writes, tables as other tools write them, and comparisons with h5py."""

from pathlib import Path

import h5py
import numpy as np

PACKED = {"compression": "gzip", "shuffle": True}


def values(shape, dtype="<f4", seed=0):
    """They compress a little, and differ in every byte."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    high = 2 if dtype.kind == "b" else 9
    return rng.integers(0, high, size, np.uint8).view(dtype).reshape(shape)


def write(path, options=None, /, **datasets):
    with h5py.File(path, "w") as file:
        for name, data in datasets.items():
            file.create_dataset(name, data=data, **options or {})
    return Path(path)


def chunks_of(path, name):
    with h5py.File(path) as file:
        found = []
        file[name].id.chunk_iter(found.append)
        return found


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 0x55
    Path(path).write_bytes(data)


def corruption(path, name, number):
    chunk = chunks_of(path, name)[number]
    flip(path, chunk.byte_offset + chunk.size - 2)
    return chunk


def dmrpp(path, *, href="OPeNDAP_DMRpp_DATA_ACCESS_URL", chunk_href=None, leave_out=()):
    """A table of the numeric datasets in the root, in the form of OPeNDAP's build_dmrpp."""
    body, elsewhere = "", f' href="{chunk_href}"' if chunk_href else ""
    with h5py.File(path) as file:
        for name, dataset in file.items():
            if name in leave_out:
                continue
            tag = dataset.dtype.name.title().replace("Ui", "UI")
            filters = ["shuffle"] * dataset.shuffle + ["deflate"] * bool(dataset.compression)
            order = "BE" if dataset.dtype.byteorder == ">" else "LE"
            body += f'<{tag} name="{name}">' + "".join(f'<Dim size="{n}"/>' for n in dataset.shape)
            body += '<Attribute name="units" type="String"><Value>K</Value></Attribute>'
            body += f'<dmrpp:chunks compressionType="{" ".join(filters)}" byteOrder="{order}">'
            if dataset.chunks:
                sides = " ".join(map(str, dataset.chunks))
                body += f"<dmrpp:chunkDimensionSizes>{sides}</dmrpp:chunkDimensionSizes>"
                for position, _, offset, size in chunks_of(path, name):
                    body += f'<dmrpp:chunk offset="{offset}" nBytes="{size}"{elsewhere} '
                    body += f'chunkPositionInArray="{list(position)}"/>'
            else:
                body += f'<dmrpp:chunk offset="{dataset.id.get_offset()}"{elsewhere} '
                body += f'nBytes="{dataset.nbytes}"/>'
            body += f"</dmrpp:chunks></{tag}>\n"
    return (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n'
        '<Dataset xmlns="http://xml.opendap.org/ns/DAP/4.0#" '
        'xmlns:dmrpp="http://xml.opendap.org/dap/dmrpp/1.0.0#" dapVersion="4.0" dmrVersion="1.0" '
        f'name="{Path(path).name}" dmrpp:href="{href}" dmrpp:version="3.21.0">\n{body}</Dataset>\n'
    )


def put_table(path, **options):
    Path(f"{path}.dmrpp").write_text(dmrpp(path, **options))
    return Path(f"{path}.dmrpp")


def write_sampler(path, **options):
    """One of everything that a copy must keep."""
    with h5py.File(path, "w", track_order=True, **options) as file:
        grid = file.create_dataset(
            "z/grid", data=values((30, 20)), chunks=(4, 5), fletcher32=True, **PACKED
        )
        file["x"] = np.arange(30.0)
        file["x"].make_scale("x")
        grid.dims[0].attach_scale(file["x"])
        grid.dims[1].label = "y"
        file.create_dataset("big", data=values(50, ">i2"), chunks=7, compression="lzf")
        sparse = file.create_dataset("sparse", (9, 9), "i4", chunks=(2, 2), fillvalue=-7)
        sparse[4:6, 3] = 1
        file.create_dataset("growing", data=values((5, 3)), chunks=(2, 3), maxshape=(None, 3))
        file["scalar"], file["empty"], file["null"] = 2.5, np.zeros((0, 3)), h5py.Empty("f4")
        file["fixed"], file["flags"] = np.array([b"ab", b"c\xff"]), np.array([True, False])
        file.create_dataset("words", data=["één", ""], dtype=h5py.string_dtype(), chunks=1)
        ragged = file.create_dataset("ragged", 2, h5py.vlen_dtype("i2"))
        ragged[0], ragged[1] = [1, 2, 3], [4]
        file.create_dataset("colour", data=[0, 4], dtype=h5py.enum_dtype({"r": 0, "b": 4}, "u1"))
        file["a type"] = np.dtype([("n", "<i2"), ("v", ">f8", 2)])
        file["a type"].attrs["note"] = "named"
        records = np.array([(1, (2, 3)), (4, (5, 6))], file["a type"].dtype)
        file.create_dataset("records", data=records, dtype=file["a type"], chunks=1)
        file.create_dataset("z/record", data=records[:1], dtype=file["a type"])
        file.create_dataset("refs", data=[grid.ref, file.ref], dtype=h5py.ref_dtype)
        file.create_dataset("regions", data=[grid.regionref[1:3]], dtype=h5py.regionref_dtype)
        file.create_dataset("scaled", data=np.arange(40), chunks=8, scaleoffset=0)
        file["hard"], file["z/up"] = grid, file["/"]
        file["soft"], file["z/near"] = h5py.SoftLink("/z/grid"), h5py.SoftLink("grid")
        file["dangling"], file["outside"] = h5py.SoftLink("/no"), h5py.ExternalLink("o.h5", "/a")
        file['<&"\x1b\n é'] = [1]
        file.attrs.update(ATTRIBUTES)
        file.attrs["reference"] = grid.ref
    return Path(path)


ATTRIBUTES = {
    "text": ' a <b> & "c"\r\n\t\x1b\U000f0000 ',
    "no text": "",
    "texts": np.array(["a", "β"], h5py.string_dtype()),
    "bytes": np.bytes_(b"a\xff"),
    "number": np.float32(0.1),
    "one": np.array([3], "u1"),
    "extremes": np.array([np.nan, -np.inf, 5e-324, -0.0]),
    "largest": np.uint64(2**64 - 1),
    "matrix": np.arange(6, dtype=">i4").reshape(2, 3),
    "none": np.zeros(0, "f4"),
    "flag": True,
    "complex": np.array([1 + 2j]),
    "half": np.float16(1.5),
    "record": np.array([(1, b"a")], [("n", "i1"), ("s", "S3")]),
}


def assert_same(got, wanted):
    assert type(got) is type(wanted)
    if not isinstance(wanted, np.ndarray | np.generic):
        assert got == wanted
        return
    assert (got.shape, got.dtype.names) == (wanted.shape, wanted.dtype.names)
    for name in wanted.dtype.names or ():
        assert_same(got[name], wanted[name])
    if wanted.dtype == object:
        for pair in zip(got.flat, wanted.flat, strict=True):
            assert_same(*pair)
    elif not wanted.dtype.names:
        assert (got.dtype, got.tobytes()) == (wanted.dtype, wanted.tobytes())


def write_netcdf(path, name="air", **options):
    import xarray as xr

    variables = {
        name: (
            ("time", "lat", "lon"),
            np.arange(120, dtype="f4").reshape(6, 4, 5),
            {"units": "K"},
        ),
        "height": (("lon", "lat"), np.arange(20, dtype="i2").reshape(5, 4)),
    }
    data = xr.Dataset(variables, {"lat": np.arange(4.0), "lon": np.arange(5.0)}, {"title": "air"})
    data.to_netcdf(path, encoding={name: {"zlib": True, "chunksizes": (1, 4, 5)}}, **options)
    return data
