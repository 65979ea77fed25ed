"""DMR++ tables: those of other tools, those that do not match, and where they may lead."""

import random
import re
import xml.etree.ElementTree as ET
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import shardline as sl
from shardline import hdf5

from .files import PACKED, assert_same, dmrpp, flip, put_table, values, write, write_sampler

A, B = values((20, 30), ">i2"), values(50, "<f8")


@pytest.fixture
def path():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=A, chunks=(7, 7), **PACKED)
        file["b"] = B
    return Path("a.h5")


def test_table_beside_the_file_needs_no_h5py(path, without_h5py):
    table = put_table(path)
    Path("elsewhere.xml").write_bytes(table.read_bytes())
    with without_h5py():
        for file in hdf5.open(path), hdf5.open(table), hdf5.open(path, table="elsewhere.xml"):
            assert_same(file["a"][3:, ::-1], A[3:, ::-1])
            assert_same(file["b"][:], B)
            assert dict(file["a"].attrs) == {"units": "K"}
    assert dict(hdf5.open(path, table=False)["a"].attrs) == {}


def test_other_tools_table_in_the_user_block_needs_no_h5py(without_h5py):
    with h5py.File("a.h5", "w", userblock_size=4096) as file:
        file.create_dataset("a", data=A, chunks=(10, 30), **PACKED)
    with open("a.h5", "r+b") as file:
        file.write(dmrpp("a.h5").encode())
    with without_h5py():
        assert_same(hdf5.open("a.h5")["a"][:], A)


def test_what_a_table_leaves_out_comes_from_h5py(path):
    put_table(path, leave_out=["b"])
    assert_same(hdf5.open(path)["b"][:], B)


def test_table_with_old_offsets_is_refused_with_or_without_h5py(path, without_h5py):
    table = put_table(path)
    moved = re.sub(r'offset="(\d+)"', lambda m: f'offset="{int(m[1]) - 40}"', table.read_text())
    table.write_text(moved)
    with pytest.warns(sl.DataWarning, match="table is refused, and h5py is asked"):
        assert_same(hdf5.open(path)["b"][:], B)
    with pytest.raises(sl.DataError, match="does not match its file"):
        hdf5.open(path, table=table)
    with without_h5py(), pytest.raises(sl.DataError, match="does not match its file"):
        hdf5.open(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('nBytes="400"', 'nBytes="4000000"', "outside the file's data"),
        ('nBytes="400"', 'nBytes="392"', "takes 392 bytes, not 400"),
        ("[7, 7]", "[7, 8]", "not on its grid"),
        ("[7, 7]", "[0, 0]", "two chunks"),
        ('<Dim size="50"/>', '<Dim size="5"/><Dim size="10"/>', "stored in another way"),
        ('byteOrder="BE"', 'byteOrder="LE"', "stored in another way"),
        ('name="b"', 'name="c"', "has no dataset '/c'"),
        ('name="b"', 'name="a"', "twice"),
        ('name="b"', 'name="../b"', "bad name"),
        ("</Dataset>", "", "truncated"),
        ('size="20"', f'size="{2**63}"', "impossible shape"),
        ("<Value>K", "<Value>&e;", "unknown entity"),
        ('name="b"', 'name="b" dtype="&quot;O&quot;" elementBytes="8"', "soundly"),
    ],
)
def test_table_that_does_not_match_is_refused(path, old, new, cause):
    table = put_table(path)
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(sl.DataError, match=cause):
        [dataset[...] for dataset in hdf5.open(path).values()]


@pytest.mark.parametrize("change", ["attribute", "values", "table", "appended"])
def test_optimized_file_that_was_changed_is_refused(path, change):
    hdf5.optimize(path, "b.h5")
    if change == "table":
        flip("b.h5", Path("b.h5").read_bytes().index(b"nBytes=") + 9)
    elif change == "appended":
        Path("b.h5").write_bytes(Path("b.h5").read_bytes() + b"\0")
    else:
        with h5py.File("b.h5", "r+") as file:
            file["a"].attrs.create("n", 1) if change == "attribute" else file["a"].write_direct(
                A * 0
            )
    with pytest.raises(sl.DataError, match=r"does not match its file.*table=False"):
        hdf5.open("b.h5")
    assert_same(hdf5.open("b.h5", table=False)["b"][:], B)
    assert "does not match" in hdf5.inspect("b.h5")["table_error"]
    hdf5.optimize("b.h5", "c.h5")
    assert_same(hdf5.open("c.h5")["b"][:], B)


def test_later_format_is_refused(path):
    hdf5.optimize(path, "b.h5")
    Path("b.h5").write_bytes(Path("b.h5").read_bytes().replace(b'format="1"', b'format="3"'))
    with pytest.raises(sl.DataError, match="format 3; a later shardline"):
        hdf5.open("b.h5")


def test_our_table_can_be_read_as_plain_dmrpp(path):
    hdf5.optimize(path, "b.h5", chunks={"a": (20, 16)})
    data, spaces = Path("b.h5").read_bytes(), {"": "http://xml.opendap.org/ns/DAP/4.0#"}
    spaces["pp"] = "http://xml.opendap.org/dap/dmrpp/1.0.0#"
    variable = ET.fromstring(data[: data.index(b"\0")]).find("Int16[@name='a']", spaces)
    storage = variable.find("pp:chunks", spaces)
    assert [dim.get("size") for dim in variable.findall("Dim", spaces)] == ["20", "30"]
    assert (storage.get("compressionType"), storage.get("byteOrder")) == ("shuffle deflate", "BE")
    assert storage.find("pp:chunkDimensionSizes", spaces).text == "20 16"
    chunk = storage.find("pp:chunk[@chunkPositionInArray='[0,16]']", spaces)
    plain = zlib.decompress(data[int(chunk.get("offset")) :][: int(chunk.get("nBytes"))])
    unshuffled = np.frombuffer(plain, "u1").reshape(2, -1).T.copy().view(">i2").reshape(20, 16)
    assert_same(unshuffled[:, :14], A[:, 16:])


def test_file_that_a_table_names_is_read_only_if_allowed(tmp_path, path):
    (other := tmp_path / "other").mkdir()
    write(other / "data.h5", b=B + 1)
    for href in other / "data.h5", f"file://{other}/data.h5", "other/data.h5":
        Path("lone.dmrpp").write_text(dmrpp(other / "data.h5", href=href))
        with pytest.raises(sl.DataError, match="allow="):
            hdf5.open("lone.dmrpp")
        assert_same(hdf5.open("lone.dmrpp", allow=other)["b"][:], B + 1)
    put_table(path, href=other / "data.h5")
    assert_same(hdf5.open(path, allow=other)["b"][:], B)


def test_chunks_in_another_file_are_read_only_if_allowed(tmp_path):
    (other := tmp_path / "other").mkdir()
    write("a.h5", b=B), write("secret.h5", b=B + 2), write(other / "data.h5", b=B + 1)
    (other / "link.h5").symlink_to(tmp_path / "secret.h5")
    put_table("a.h5", chunk_href=other / "data.h5")
    assert_same(hdf5.open("a.h5", allow=[other])["b"][:], B + 1)
    refused = [other / "../secret.h5", other / "link.h5", "pipe:touch ran", "-"]
    for href, allow in [(other / "data.h5", ()), *((href, other) for href in refused)]:
        put_table("a.h5", chunk_href=href)
        with pytest.raises(sl.DataError, match="allow="):
            hdf5.open("a.h5", allow=allow)["b"][:]
    assert not Path("ran").exists()


def test_mangled_table_gives_values_or_our_own_errors(without_h5py):
    hdf5.optimize(write_sampler("a.h5"), "b.h5")
    data = Path("b.h5").read_bytes()
    text = re.sub(r'sl:seal="[^"]*"', "", data[: data.index(b"\0")].decode())
    words, rng, refusals = re.split(r"(\w+)", text), random.Random(0), 0
    for _ in range(400):
        own = words.copy()
        for at in rng.sample(range(1, len(own), 2), 2):
            own[at] = rng.choice(["0", "1", "", "99999", "O", str(2**63), rng.choice(words[1::2])])
        Path("t.xml").write_text("".join(own))
        try:
            with without_h5py(), hdf5.open("b.h5", table="t.xml") as file:
                dict(file.attrs)
                for dataset in file.datasets().values():
                    dict(dataset.attrs)
                    if dataset.fillvalue is not None:
                        dataset[(slice(9),) * dataset.ndim]
        except sl.Error:
            refusals += 1
    assert 100 < refusals < 400


def test_change_beyond_the_first_page_is_noticed():
    write("a.h5", PACKED, **{f"v{n}": values((20, 30)) for n in range(60)})
    hdf5.optimize("a.h5", "b.h5", page_size=1024)
    whole = Path("b.h5").read_bytes()
    assert len(hdf5.open("b.h5")) == 60
    for name in "v0", "v30", "v9":
        Path("c.h5").write_bytes(whole)
        with h5py.File("c.h5", "r+") as file:
            file[name].resize(19, 0)
        assert Path("c.h5").stat().st_size == len(whole)
        with pytest.raises(sl.DataError, match="does not match its file"):
            hdf5.open("c.h5")


def test_rounded_fill_value_is_made_exact_or_refused():
    fill = float(np.float32(1e20))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (4,), "f8", chunks=(2,), fillvalue=fill)[:2] = 1
    text = dmrpp("a.h5").replace("<dmrpp:chunks ", '<dmrpp:chunks fillValue="1e+20" ')
    Path("a.h5.dmrpp").write_text(text)
    with pytest.raises(sl.DataError, match="stored in another way"):
        hdf5.open("a.h5")["a"][:]
    exact = f'<Attribute name="_FillValue" type="Float64"><Value>{fill}</Value></Attribute>'
    Path("a.h5.dmrpp").write_text(text.replace("<dmrpp:chunks ", f"{exact}<dmrpp:chunks "))
    assert hdf5.open("a.h5")["a"][:].tolist() == [1, 1, fill, fill]
