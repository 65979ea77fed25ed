"""Groups, links and attributes, from h5py and from a stored table, and the ways to open a file."""

import gzip
import io
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import shardline as sl
from builders import run_code
from shardline import hdf5

from .files import ATTRIBUTES, assert_same, values, write, write_sampler

GOLDEN = Path(__file__).parents[1] / "golden" / "hdf5-1" / "sampler.h5"
PLAIN = "z/grid x big sparse growing scalar empty fixed flags colour records hard soft z/near"


@pytest.fixture(params=["h5py", "table", "golden"])
def pair(request):
    """Our file, and h5py's of the original."""
    write_sampler("a.h5")
    if request.param == "table":
        hdf5.optimize("a.h5", "b.h5")
    path = {"h5py": "a.h5", "table": "b.h5", "golden": GOLDEN}[request.param]
    with hdf5.open(path) as ours, h5py.File("a.h5") as theirs:
        yield ours, theirs


def test_members_and_values_are_h5pys(pair):
    ours, theirs = pair
    assert (list(ours), list(ours["z"]), len(ours)) == (
        list(theirs),
        list(theirs["z"]),
        len(theirs),
    )
    for name in [*PLAIN.split(), "words", "ragged", "scaled", '<&"\x1b\n é', "z/up/z/./up//x"]:
        assert_same(ours[name][()], theirs[name][()])
        assert (ours[name].shape, ours[name].dtype) == (theirs[name].shape, theirs[name].dtype)
    assert ours["z"]["/x"].name == "/x"
    assert h5py.check_enum_dtype(ours["colour"].dtype) == {"r": 0, "b": 4}
    assert (ours["sparse"].fillvalue, ours["null"][...].size) == (-7, 0)
    assert ours["z/grid"].filters == ("shuffle", "deflate", "fletcher32")
    assert ours["refs"][:].tolist() == ["/z/grid", "/"]


def test_attributes_are_h5pys(pair):
    ours, theirs = pair
    assert list(ours.attrs) == list(theirs.attrs)
    for name in ATTRIBUTES:
        assert_same(ours.attrs[name], theirs.attrs[name])
    assert (ours.attrs["reference"], ours["a type"].attrs["note"]) == ("/z/grid", "named")
    assert [list(one) for one in ours["hard"].attrs["DIMENSION_LIST"]] == [["/x"], []]
    assert ours["x"].attrs["REFERENCE_LIST"].tolist() == [("/z/grid", 0)]


def test_datasets_lists_each_once(pair):
    ours, theirs = pair
    names = []
    theirs.visititems(lambda name, one: names.append(one) if type(one) is h5py.Dataset else None)
    assert len(ours.datasets()) == len(names)
    assert list(ours["z"].datasets())[:2] == ["grid", "record"]


def test_several_datasets_are_read_at_once(pair):
    ours, theirs = pair
    keys = {"soft": np.s_[2:, 3], "words": 0, "big": ...}
    for name, got in ours.read(keys).items():
        assert_same(got, theirs[name][keys[name]])
    assert_same(ours["z"].read(["grid"])["grid"], theirs["soft"][:])
    with pytest.raises(TypeError, match="'z' is not a dataset"):
        ours.read(["x", "z"])


def test_what_is_missing_is_a_key_error_with_a_suggestion(pair):
    ours, _ = pair
    with pytest.raises(KeyError, match="no '/z/gird'; did you mean 'grid'"):
        ours["z/gird"]
    assert not any(name in ours for name in ("dangling", "x/y", "nothing/x", "x\0", 1))


def test_external_link_is_not_followed(pair):
    write("o.h5", a=[1])
    for name in "outside", "outside/deeper":
        with pytest.raises(sl.Error, match=r"external link, to '/a' in 'o\.h5'"):
            pair[0][name]


@pytest.mark.parametrize("is_golden", [False, True])
def test_stored_table_needs_no_h5py(without_h5py, is_golden):
    hdf5.optimize(write_sampler("a.h5"), "b.h5")
    with h5py.File("a.h5") as theirs:
        wanted = {name: theirs[name][()] for name in PLAIN.split()}
    with without_h5py():
        ours = hdf5.open(GOLDEN if is_golden else "b.h5")
        for name, array in wanted.items():
            assert_same(ours[name][()], array)
        assert ours.attrs["text"] == ATTRIBUTES["text"]
        with pytest.raises(sl.Error, match=r"'/words' has variable-length strings.*h5py"):
            ours["words"][0]
        with pytest.raises(sl.Error, match=r"no stored table.*pip install h5py"):
            hdf5.open("a.h5")


def test_links_in_a_circle_lead_nowhere():
    with h5py.File("a.h5", "w") as file:
        file["a"], file["b"] = h5py.SoftLink("b"), h5py.SoftLink("/a")
    assert "a" not in hdf5.open("a.h5")


def test_names_that_are_not_utf8_survive():
    with h5py.File("a.h5", "w") as file:
        file[b"\xff"] = [7]
        file[b"\xff"].attrs[b"\xfe"] = 1
    hdf5.optimize("a.h5", "b.h5")
    for file in map(hdf5.open, ["a.h5", "b.h5"]):
        assert (list(file), file["\udcff"][0]) == (["\udcff"], 7)
        assert dict(file["\udcff"].attrs) == {"\udcfe": 1}


def test_values_in_other_files_are_refused_by_name():
    write("secret.h5", a=np.arange(4))
    Path("secret.bin").write_bytes(b"abcd")
    with h5py.File("a.h5", "w") as file:
        layout = h5py.VirtualLayout((4,), "i8")
        layout[:] = h5py.VirtualSource("secret.h5", "a", (4,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("external", (4,), "u1", external=[("secret.bin", 0, 4)])
    with pytest.warns(UserWarning, match="those are not copied"):
        hdf5.optimize("a.h5", "b.h5")
    for file in map(hdf5.open, ["a.h5", "b.h5"]):
        for name in file:
            with pytest.raises(sl.Error, match=f"has (a )?{name} (layout|storage)"):
                file[name][:]
    with h5py.File("b.h5") as file:
        assert (file["virtual"][3], file["external"][3]) == (3, ord("d"))


def test_every_kind_of_source_opens():
    data = write("a.h5", a=values(99)).read_bytes()
    Path("a.gz").write_bytes(gzip.compress(data))
    for source in Path("a.h5"), "a.h?", "a.gz", "pipe:cat a.h5", io.BytesIO(data):
        assert_same(np.asarray(hdf5.open(source)["a"]), values(99))


def test_file_object_is_not_pickled():
    with open(write("a.h5", a=values(3)), "rb") as file, pytest.raises(TypeError, match="object"):
        pickle.dumps(hdf5.open(file)["a"])


def test_dataset_pickles_as_its_file(monkeypatch):
    saved = pickle.dumps(hdf5.open(write("a.h5", a=values(10**5)))["a"])
    monkeypatch.chdir("/")
    assert len(saved) < 1000
    assert_same(pickle.loads(saved)[5:9], values(10**5)[5:9])


def test_closed_file_is_not_read():
    with hdf5.open(write("a.h5", a=[1])) as file:
        dataset = file["a"]
    with pytest.raises(ValueError, match="closed"):
        dataset[0]


def test_process_may_end_with_files_open():
    write("a.h5", a=[1])
    assert run_code("from shardline import hdf5; a = hdf5.open('a.h5')['a']; print(a[0])") == "1\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"", "not an HDF5 file"),
        (lambda data: b"CDF\x01" + bytes(99), "classic netCDF"),
        (lambda data: b"<!DOCTYPE html>", "HTML page"),
        (lambda data: data[:96] + bytes(len(data) - 96), "metadata cannot be read"),
    ],
)
def test_what_is_no_sound_file_is_a_data_error(change, cause):
    Path("b.h5").write_bytes(change(write("a.h5", a=values(99)).read_bytes()))
    with pytest.raises(sl.DataError, match=rf"b\.h5.*{cause}"):
        hdf5.open("b.h5")["a"][:]


def test_file_that_is_replaced_while_open_is_not_read():
    dataset = hdf5.open(write("a.h5", a=values(10**5)))["a"]
    dataset[0]
    shutil.move(write("b.h5", a=values(10**5 + 1, seed=1)), "a.h5")
    with pytest.raises(sl.Error, match="changed"):
        dataset[-1]


@pytest.mark.parametrize(
    "options",
    [{"threads": 0}, {"table": True}, {"chunk_cache_size": -1}, {"allow": ""}, {"thread": 1}],
)
def test_wrong_arguments_are_refused(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        hdf5.open(write("a.h5", a=[1]), **options)


def test_second_names_and_string_types_are_alike_with_and_without_a_table():
    with h5py.File("a.h5", "w") as file:
        file["a/time"], file["b/word"] = [1], np.array([b"x"], h5py.string_dtype("utf-8", 3))
        file["b/time"], file["b/words"], file["b/gone"] = file["a/time"], ["x"], h5py.SoftLink("/z")
        kinds = [h5py.check_string_dtype(file[name].dtype) for name in ("b/word", "b/words")]
    hdf5.optimize("a.h5", "b.h5")
    for file in hdf5.open("a.h5"), hdf5.open("b.h5"):
        time, *words = file["b"].datasets().values()
        assert (time.name, time) == ("/b/time", file["b/time"])
        assert [h5py.check_string_dtype(one.dtype) for one in words] == kinds
        with pytest.raises(KeyError, match="link that leads nowhere"):
            file["b/gone"]


def test_habits_from_h5py_get_advice():
    with pytest.raises(TypeError, match=r"hdf5\.open"):
        hdf5.File(write("a.h5", x=[1]), "r")
    with pytest.raises(TypeError, match="pass its file"):
        sl.Loader(hdf5.open("a.h5")["x"], {"x": sl.Array("x")}, 1)
