"""`Tfds` on folders in stores."""

import pickle

import pytest
import shardline as sl
from tfds_folders import numbered_files, shard_name

from .stores import LOGGING


def upload(store, folder):
    for name, data in numbered_files().items():
        store.put(f"{folder}/{name}", data)


@pytest.mark.parametrize("kind", LOGGING)
def test_a_slice_asks_only_for_its_shards(store_of, kind):
    upload(store := store_of(kind), "toy/1.0.0")
    data = sl.Tfds(store.url("toy/1.0.0/"), split="train[15:]", **store.options)
    for one in data, pickle.loads(pickle.dumps(data)):
        assert one.column(sl.Array("id")).tolist() == list(range(15, 30))
        assert one.classes == ["even", "odd"]
    paths = " ".join(request.path for request in store.take_log())
    assert [shard_name(n, 3) in paths for n in range(3)] == [False, True, True]


@pytest.mark.parametrize("kind", ["s3-stand-in", "gs", "az", "hf"])
def test_versions_are_found_by_a_listing(store_of, kind):
    upload(store := store_of(kind), "toy/small/1.0.0")
    upload(store, "toy_other/1.0.0")
    assert len(sl.Tfds(store.url("toy"), **store.options)) == 30
    upload(store, "toy/2.0.0")
    with pytest.raises(ValueError, match=r"several.*'2.0.0', 'small/1.0.0'"):
        sl.Tfds(store.url("toy"), **store.options)
    with pytest.raises(FileNotFoundError, match="absent"):
        sl.Tfds(store.url("absent"), **store.options)


def test_an_http_server_needs_the_version(store_of):
    upload(store := store_of("http"), "toy/1.0.0")
    with pytest.raises(FileNotFoundError, match=r"found no dataset_info\.json.*mnist/3\.0\.1"):
        sl.Tfds(store.url("toy"))
