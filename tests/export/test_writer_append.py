"""`append=True`."""

import json

import pytest
import shardline as sl
from builders import MANIFEST
from loops import loaded
from written import names_in, numbered, writer_of, written


def test_it_goes_on_from_the_next_number_and_keeps_the_manifest_whole(tmp_path, format):
    name, writer = tmp_path / "s-%02d.x", writer_of(format)
    written(writer(name, max_samples=2, index=True, append=True), numbered(3))
    before = (tmp_path / "s-01.x").read_bytes()
    assert written(writer(name, append=True), []).shards == []
    added = written(writer(name, max_samples=2, append=True), numbered(6)[3:])
    assert added.shards == [str(tmp_path / "s-02.x"), str(tmp_path / "s-03.x")]
    assert (tmp_path / "s-01.x").read_bytes() == before
    assert loaded(f"{tmp_path}/*.x") == list(range(6))
    listed = json.loads((tmp_path / MANIFEST).read_text())["shards"]
    assert [(own["count"], len(own["xxh128"])) for own in listed.values()] == [(2, 32), (1, 32)] * 2


def test_the_number_of_a_lost_shard_is_not_taken_again(tmp_path):
    name = tmp_path / "%d.tar"
    written(sl.TarWriter(name, max_samples=1, index=True), numbered(3))
    (tmp_path / "2.tar").unlink()
    assert written(sl.TarWriter(name, append=True), numbered(1)).shards == [str(tmp_path / "3.tar")]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [("a.tar", {}, "with a number"), ("%d.tar", {"overwrite": True}, "choose one")],
)
def test_refusals(tmp_path, name, options, words):
    with pytest.raises(ValueError, match=words):
        sl.TarWriter(tmp_path / name, append=True, **options)
    assert not names_in(tmp_path)
