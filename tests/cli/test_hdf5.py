"""`shardline hdf5`."""

import json

import h5py
import pytest
from hdf5.files import PACKED, corruption, values, write, write_sampler


def test_inspect_advises_what_optimize_then_mends(cli):
    write("a.h5", {"chunks": (10, 10), **PACKED}, a=values((300, 300)), b=values((50, 50)))
    before = cli("hdf5 inspect a.h5").out
    for part in "not paged", "300x300", "10x10", "400 B", "shuffle deflate", "Chunks under 2 MiB":
        assert part in before
    assert "2 datasets rechunked" in cli("hdf5 optimize a.h5 b.h5").err
    after = cli("hdf5 inspect b.h5").out
    for part in "in the user block", "1 request;", "in pages of", "suits an object store":
        assert part in after
    assert json.loads(cli("hdf5 inspect --json b.h5").out)["datasets"][0]["chunks"] == [300, 300]


def test_inspect_prints_no_control_codes(cli):
    out = cli(["hdf5", "inspect", write_sampler("a.h5")]).out
    assert "variable-length  2 datasets" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("flags", "shapes"),
    [
        ("--chunks 7,-1", [(7, 300), (7, 50)]),
        ("--chunks a=5x6 --chunks /b=-1,1", [(5, 6), (50, 1)]),
        ("--chunk-size 2KiB --page-size 8K", [(20, 20), (20, 20)]),
    ],
)
def test_optimize_takes_a_shape_or_a_size(cli, flags, shapes):
    write("a.h5", {"chunks": (10, 10)}, a=values((300, 300)), b=values((50, 50)))
    assert cli(f"hdf5 optimize a.h5 new/b.h5 -q {flags}").err == ""
    with h5py.File("new/b.h5") as file:
        assert [file["a"].chunks, file["b"].chunks] == shapes


def test_mistakes_and_corruption_take_one_line(cli, refused, tar):
    write("a.h5", {"chunks": (10,), **PACKED}, a=values(99))
    cli("hdf5 optimize a.h5 b.h5")
    assert "--force" in refused("hdf5 optimize a.h5 b.h5", 3)
    assert "is the source" in refused("hdf5 optimize -f a.h5 a.h5")
    assert "name of the copy" in refused("hdf5 optimize a.h5")
    assert "not a shape" in refused("hdf5 optimize a.h5 c.h5 --chunks a=x")
    assert "one file" in refused("hdf5 inspect a.h5 b.h5")
    assert "not an HDF5 file" in refused("hdf5 inspect a.tar", 1)
    corruption("a.h5", "a", 2)
    assert "chunk at [20]" in refused("hdf5 optimize -f a.h5 b.h5", 1)
