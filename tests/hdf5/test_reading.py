"""Values against h5py's, for every layout, filter, type and kind of index."""

import concurrent.futures
import ctypes
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
import shardline as sl
from builders import run_code
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from loops import new_folder
from shardline import hdf5

from .files import PACKED, assert_same, chunks_of, corruption, values, write

DTYPES = [
    "u1",
    "i1",
    "<i2",
    ">i2",
    "<u4",
    ">u4",
    "<i8",
    ">i8",
    "<f2",
    "<f4",
    ">f4",
    "<f8",
    ">f8",
    "<c8",
    "?",
    "S5",
]
DTYPES += [np.dtype([("a", "u1"), ("b", ">f4", 2)])]
FILTERS = {
    "deflate": lambda plist: plist.set_deflate(1),
    "shuffle": lambda plist: plist.set_shuffle(),
    "fletcher32": lambda plist: plist.set_fletcher32(),
    "lzf": lambda plist: plist.set_filter(32000, h5py.h5z.FLAG_OPTIONAL),
    "zstd": lambda plist: plist.set_filter(hdf5plugin.ZSTD_ID, h5py.h5z.FLAG_OPTIONAL, (3,)),
}


def create(file, shape, dtype, layout, filters=(), fill=None, change=lambda plist: None, most=None):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if layout == "compact":
        plist.set_layout(h5py.h5d.COMPACT)
    elif layout != "contiguous":
        plist.set_chunk(layout)
        for name in filters:
            FILTERS[name](plist)
    if fill is not None:
        plist.set_fill_value(fill)
    change(plist)
    kind = dtype if isinstance(dtype, h5py.h5t.TypeID) else h5py.h5t.py_create(dtype, logical=True)
    h5py.h5d.create(file.id, b"a", kind, h5py.h5s.create_simple(shape, most), plist)
    return file["a"]


@st.composite
def keys(draw, shape):
    """Basic indices, in which some may become arrays, or else a mask of the first axes."""
    kind = draw(st.sampled_from(["basic", "basic", "arrays", "mask"] if shape else ["basic"]))
    if kind == "mask":
        return draw(arrays.arrays(bool, shape[: draw(st.integers(1, len(shape)))]))
    if kind == "basic":
        return draw(arrays.basic_indices(shape, allow_newaxis=True))
    key, form = [], draw(st.sampled_from([(0,), (1,), (4,), (2, 2)]))
    for length in shape:
        indices = st.integers(-length, length - 1)
        key.append(draw(st.slices(length) | indices | arrays.arrays("i8", form, elements=indices)))
    key.insert(draw(st.integers(0, len(key))), draw(st.sampled_from([None, ...])))
    return tuple(key)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.data())
def test_any_selection_of_any_dataset_equals_h5pys(scratch, data):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, max_side=9))
    dtype, path = np.dtype(data.draw(st.sampled_from(DTYPES))), new_folder(scratch) / "a.h5"
    sides = st.tuples(*(st.integers(1, length) for length in shape))
    plain = st.sampled_from(["contiguous", "compact"])
    layout = data.draw(st.one_of(sides, sides, sides, plain) if shape else plain)
    filters = data.draw(st.lists(st.sampled_from(list(FILTERS)), unique=True, max_size=3))
    fill = values((), dtype, 1) if dtype.kind in "iuf" and data.draw(st.booleans()) else None
    options = data.draw(st.sampled_from([{}, {"libver": "latest"}, {"userblock_size": 1024}]))
    limits = st.tuples(*(st.sampled_from([n, n, n + 5, h5py.h5s.UNLIMITED]) for n in shape))
    most = data.draw(limits) if isinstance(layout, tuple) else None
    with h5py.File(path, "w", **options) as file:
        dataset = create(file, shape, dtype, layout, filters, fill, most=most)
        part = tuple(slice(data.draw(st.just(0) | st.integers(0, n)), None) for n in shape)
        dataset[part] = values(shape, dtype)[part]
    with h5py.File(path) as file:
        wanted = file["a"][...]
    if data.draw(st.booleans()):
        hdf5.optimize(
            path, path := path.with_name("b.h5"), chunk_size=data.draw(st.integers(1, 999))
        )
    size, threads = data.draw(st.sampled_from([0, 600, 2**20])), data.draw(st.integers(1, 3))
    with hdf5.open(path, threads=threads, chunk_cache_size=size) as file:
        assert (file["a"].shape, file["a"].dtype) == (shape, dtype)
        for key in data.draw(st.lists(keys(shape), min_size=3, max_size=3)):
            assert_same(file["a"][key], wanted[key])


@settings(max_examples=150)
@given(st.data())
def test_selections_through_h5py_are_numpys_too(scratch, data):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=3, max_side=5))
    wanted = np.array([b"%d" % n for n in range(int(np.prod(shape)))], object).reshape(shape)
    path = write(new_folder(scratch) / "a.h5", {"dtype": h5py.string_dtype()}, a=wanted)
    key = data.draw(keys(shape))
    with hdf5.open(path) as file:
        assert_same(file["a"][key], wanted[key])


@pytest.mark.parametrize(
    "options", [{}, {"chunks": (300, 130, 7)}, {"chunks": (64, 64, 7), **PACKED}]
)
def test_large_reads_span_many_tasks(options):
    wanted = values((700, 500, 7))
    dataset = hdf5.open(write("a.h5", options, a=wanted), threads=3, chunk_cache_size=2**22)["a"]
    for key in np.s_[...], np.s_[::-3, 5::2], np.s_[:, 77], np.s_[[699, 0, 350], :, 1:3], 698:
        assert_same(dataset[key], wanted[key])


def test_each_chunk_has_its_own_filter_mask():
    wanted = values((4, 8), "<i4")
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("a", (4, 8), "<i4", chunks=(1, 8), **PACKED)
        for mask, row in enumerate(wanted):
            data = row.tobytes() if mask & 1 else row.view("u1").reshape(-1, 4).T.tobytes()
            dataset.id.write_direct_chunk(
                (mask, 0), data if mask & 2 else zlib.compress(data), mask
            )
    assert_same(hdf5.open("a.h5")["a"][:], wanted)
    hdf5.optimize("a.h5", "b.h5", chunks=(1, 8))
    assert [chunk.filter_mask for chunk in chunks_of("b.h5", "a")] == [0, 1, 2, 3]
    assert_same(hdf5.open("b.h5")["a"][:], wanted)


def test_edge_chunks_may_be_stored_without_filters():
    def leave_edges(plist):
        setter = ctypes.PyDLL(h5py.h5p.__file__).H5Pset_chunk_opts
        assert setter(ctypes.c_int64(plist.id), 2) == 0

    wanted = values((10, 10), "<i4")
    with h5py.File("a.h5", "w", libver="latest") as file:
        create(file, (10, 10), np.dtype("<i4"), (4, 4), ["shuffle"], change=leave_edges)[:] = wanted
    for number, chunks in enumerate([(4, 4), (3, 3)]):
        hdf5.optimize("a.h5", f"{number}.h5", chunks=chunks)
    for name in "a.h5", "0.h5", "1.h5":
        assert_same(hdf5.open(name)["a"][:], wanted)


@pytest.mark.parametrize("padding", [h5py.h5t.STR_SPACEPAD, h5py.h5t.STR_NULLTERM])
def test_strings_lose_their_padding_as_in_h5py(padding):
    kind = h5py.h5t.C_S1.copy()
    kind.set_size(4)
    kind.set_strpad(padding)
    with h5py.File("a.h5", "w") as file:
        stored = np.array([b"a b ", b"c\0d ", b"    "])
        create(file, (3,), kind, (2,)).id.write(h5py.h5s.ALL, h5py.h5s.ALL, stored, kind)
        wanted = file["a"][:]
    hdf5.optimize("a.h5", "b.h5")
    assert wanted.tobytes() != stored.tobytes()
    assert_same(hdf5.open("a.h5")["a"][:], wanted)
    assert_same(hdf5.open("b.h5")["a"][:], wanted)
    with h5py.File("b.h5") as file:
        assert file["a"].id.read_direct_chunk((0,))[1] == stored.tobytes()


def test_integers_with_spare_bits_are_converted():
    kind = h5py.h5t.STD_I16LE.copy()
    kind.set_precision(10)
    kind.set_offset(3)
    with h5py.File("a.h5", "w") as file:
        create(file, (3,), kind, "contiguous")[:] = [-5, 0, 300]
    assert hdf5.open("a.h5")["a"][:].tolist() == [-5, 0, 300]


def test_fields_and_array_types():
    records = values(6, [("a", "u1"), ("b", "<f4", 2), ("c", "S2")])
    with h5py.File("a.h5", "w") as file:
        file["records"] = records
        file.create_dataset("triples", (4, 2), ("<i2", 3))[...] = values((4, 2, 3), "<i2")
    file = hdf5.open("a.h5")
    assert_same(file["records"]["b", 1::2], records["b"][1::2])
    assert_same(file["records"][["c", "a"]], records[["c", "a"]])
    assert_same(file["triples"][[3, 0], 1], values((4, 2, 3), "<i2")[[3, 0], 1])


@pytest.mark.parametrize(
    "options",
    [{"scaleoffset": 0}, {"compression": "szip"}, hdf5plugin.Blosc(), hdf5plugin.Bitshuffle()],
    ids=["scaleoffset", "szip", "blosc", "bitshuffle"],
)
def test_other_filters_go_through_h5py_or_are_refused_by_name(options, without_h5py, request):
    wanted = np.arange(4000, dtype="<i4").reshape(40, 100)
    write("a.h5", {"chunks": (8, 100), **options}, a=wanted)
    hdf5.optimize("a.h5", "b.h5")
    assert_same(hdf5.open("a.h5")["a"][::-7, 3], wanted[::-7, 3])
    assert_same(hdf5.open("b.h5")["a"][:], wanted)
    with (
        without_h5py(),
        pytest.raises(sl.Error, match=f"'/a' has the filter {request.node.callspec.id}"),
    ):
        hdf5.open("b.h5")["a"][:]


def test_plugins_are_needed_only_for_filters_that_we_lack(monkeypatch):
    monkeypatch.delenv("HDF5_PLUGIN_PATH", raising=False)  # netCDF4 sets it for its own libhdf5.
    with h5py.File("a.h5", "w") as file:
        for name, options in {"zstd": hdf5plugin.Zstd(), "blosc": hdf5plugin.Blosc()}.items():
            file.create_dataset(name, data=np.arange(999), chunks=100, **options)
    code = """
        import sys
        from shardline import Error, hdf5

        sys.modules["hdf5plugin"] = None
        print(hdf5.optimize("a.h5", "b.h5")["rechunked"], hdf5.open("b.h5")["zstd"][998])
        try:
            hdf5.open("b.h5")["blosc"][0]
        except Error as error:
            print("the filter blosc" in str(error))
        del sys.modules["hdf5plugin"]
        print(hdf5.open("b.h5")["blosc"][998])
    """
    assert run_code(code) == "{'/zstd': (999,)} 998\nTrue\n998\n"
    with h5py.File("b.h5") as file:
        assert file["zstd"][:].tolist() == list(range(999))


@pytest.mark.parametrize("key", [np.s_[2:9, ::-2], np.s_[[1, 5], [2, 3]], np.s_[3, 4]])
@pytest.mark.parametrize("dtype", [">f4", "<f4"])
def test_read_fills_out_in_either_byte_order(key, dtype):
    wanted = values((10, 10), ">f4")
    dataset = hdf5.open(write("a.h5", {"chunks": (3, 3), **PACKED}, a=wanted))["a"]
    out = np.empty(np.shape(wanted[key]), dtype)
    assert dataset.read(key, out=out) is out
    np.testing.assert_array_equal(out, wanted[key])


def test_out_that_does_not_fit_is_refused():
    dataset = hdf5.open(write("a.h5", a=values((4, 4))))["a"]
    frozen = np.zeros((4, 4), "f4")
    frozen.flags.writeable = False
    for out in np.zeros(16, "f4"), np.zeros((4, 4), "i4"), np.zeros((4, 4), "f4").T, frozen:
        with pytest.raises(ValueError, match="out "):
            dataset.read(out=out)
        assert not out.any()


@pytest.mark.parametrize("key", [4, -5, (0, 0, 0), [0, 4], 1.0, True, [True], (..., ...), 2**70])
def test_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError):
        hdf5.open(write("a.h5", a=values((4, 4))))["a"][key]


@pytest.mark.parametrize(("size", "decoded"), [(2**20, 4), (0, 40)])
def test_chunk_cache_saves_decoding(size, decoded):
    write("a.h5", {"chunks": (10, 64), **PACKED}, a=values((40, 64)))
    file = hdf5.open("a.h5", chunk_cache_size=size)
    assert_same(np.array(list(file["a"])), values((40, 64)))
    assert file.stats() == {"chunks_decoded": decoded}


def test_threads_share_a_file_and_its_cache():
    wanted = values((64, 512))
    file = hdf5.open(write("a.h5", {"chunks": (16, 128), **PACKED}, a=wanted))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert_same(np.array(list(pool.map(lambda row: file["a"][row], range(64)))), wanted)
    assert file.stats()["chunks_decoded"] == 16


@pytest.mark.parametrize(
    ("options", "cause"),
    [(PACKED, "deflate data is corrupt"), ({"fletcher32": True}, "checksum does not match")],
)
def test_corrupt_chunk_is_named_and_the_others_still_read(options, cause):
    wanted = values((40, 64))
    chunk = corruption(write("a.h5", {"chunks": (10, 32), **options}, a=wanted), "a", 3)
    dataset = hdf5.open("a.h5")["a"]
    for key in ..., (12, 40), (12, 40):
        with pytest.raises(sl.DataError, match=rf"'/a', chunk at \[10, 32\]: .*{cause}") as caught:
            dataset[key]
        assert (caught.value.url, caught.value.offset) == ("a.h5", chunk.byte_offset)
    assert_same(dataset[:, :32], wanted[:, :32])


@pytest.mark.parametrize("name", ["deflate", "lzf", "zstd"])
@pytest.mark.parametrize("length", [0, 99, 101, 10**6])
def test_chunk_of_another_length_is_corruption(name, length):
    with h5py.File("other.h5", "w") as file:
        create(file, (length or 1,), np.dtype("u1"), (length or 1,), [name])[:] = 0
        stored = file["a"].id.read_direct_chunk((0,))[1] if length else b"\0"
    with h5py.File("a.h5", "w") as file:
        create(file, (100,), np.dtype("u1"), (100,), [name]).id.write_direct_chunk((0,), stored)
    with pytest.raises(sl.DataError, match=r"'/a', chunk at \[0\]"):
        hdf5.open("a.h5")["a"][:]


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, :, :2], np.s_[0, 0], np.s_[1, 2, 0]])
@pytest.mark.parametrize("most", [(2, 3, None), (4, None, 6)])
def test_unlimited_axis_need_not_be_the_first(libver, part, most):
    wanted = np.zeros((2, 3, 6), "i4")
    wanted[part] = np.arange(1, 37).reshape(2, 3, 6)[part]
    with h5py.File("a.h5", "w", libver=libver) as file:
        dataset = file.create_dataset("a", wanted.shape, "i4", maxshape=most, chunks=(1, 1, 2))
        dataset[part] = wanted[part]
    hdf5.optimize("a.h5", "b.h5", chunks=(1, 2, 1))
    for name in "a.h5", "b.h5":
        assert_same(hdf5.open(name)["a"][...], wanted)


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_first_corrupt_chunk_is_named_on_any_number_of_threads(threads):
    write("a.h5", {"chunks": (1, 2**16), "fletcher32": True}, a=values((32, 2**16)))
    for number in 10, 16:
        corruption("a.h5", "a", number)
    with pytest.raises(sl.DataError, match=r"\[10, 0\]"):
        hdf5.open("a.h5", threads=threads)["a"][...]
