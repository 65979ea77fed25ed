"""What sl.transform does with bad samples."""

import io
import tarfile

import pytest
import shardline as sl
from builders import (
    STORAGE,
    example_bytes,
    files_in,
    flip_byte,
    tar_bytes,
    tar_shard,
    tfrecord_bytes,
    write,
)
from transforms import CROP, PHOTO, crops, photos, transformed
from written import names_beside_marker, names_in, records, tar_samples


@pytest.fixture
def flawed(tmp_path):
    """A sound shard, and one with a cut image, a missing one, and a cut in its last sample."""
    samples = [{"jpg": PHOTO}, {"jpg": PHOTO[:900]}, {"txt": b""}, {"jpg": PHOTO}, {"jpg": PHOTO}]
    bad = tar_shard(tmp_path / "bad.tar", samples)
    with tarfile.open(bad) as archive:
        end = archive.getmembers()[-1].offset_data + 100
    return [write(tmp_path / "sound.tar", photos("ab")), write(bad, bad.read_bytes()[:end])]


def test_first_bad_sample_is_raised_and_only_its_shard_is_lost(tmp_path, flawed):
    with pytest.raises(sl.DataError) as caught:
        sl.transform(flawed, f"{tmp_path}/out/", {"npy": CROP}, threads=4)
    assert (caught.value.url, caught.value.key) == (str(flawed[1]), "000001")
    assert names_beside_marker(tmp_path / "out") == ["sound.tar"]


def test_skip_leaves_out_each_bad_sample_with_a_warning(tmp_path, flawed):
    with pytest.warns(sl.DataWarning) as caught:
        result = sl.transform(flawed, tmp_path / "a.tar", {"npy": CROP}, on_error="skip")
    assert tar_samples(tmp_path / "a.tar") == {
        key: {"npy": crop} for key, crop in crops(["a", "b", "000000", "000003"]).items()
    }
    assert (result["samples"], result["skipped"], len(caught)) == (4, 3, 3)
    assert "000001" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_shard_of_nothing_but_bad_samples_is_raised_despite_skip(tmp_path):
    source = write(tmp_path / "a.tar", photos("abc"))
    old = write(tmp_path / "old.tar", b"old")
    for destination in (f"{tmp_path}/out/", old):
        with pytest.raises(sl.DataError):
            sl.transform(
                source, destination, {"npy": sl.Image("jpeg")}, on_error="skip", overwrite=True
            )
    assert (files_in(tmp_path), old.read_bytes()) == ([source, old], b"old")


def test_record_that_fails_its_checksum_is_not_given_a_new_one():
    source = flip_byte(tfrecord_bytes([b"first", b"second"]), 13)
    with pytest.raises(sl.DataError):
        transformed(source)
    with pytest.warns(sl.DataWarning):
        assert records(transformed(source, on_error="skip")) == [b"second"]


def test_failed_read_or_write_is_never_skipped(tmp_path):
    source = write(tmp_path / "a.tar", photos(range(200)))
    with pytest.raises(sl.ReadError):
        sl.transform(f"pipe:cat '{source}'; exit 1", tmp_path / "b.tar", on_error="skip")
    with pytest.raises(sl.WriteError):
        sl.transform(source, "pipe:exit 1", on_error="skip")
    assert names_in(tmp_path) == ["a.tar"]


@pytest.mark.parametrize("destination", ["out.tar", "out/"])
def test_run_without_a_readable_source_is_raised_despite_skip(tmp_path, destination):
    (junk := tmp_path / "a.tar").write_bytes(b"<html>Access denied</html>" * 40)
    with pytest.warns(sl.DataWarning), pytest.raises(sl.DataError, match="nothing is written"):
        sl.transform(junk, f"{tmp_path}/{destination}", on_error="skip")


def test_float_that_an_example_cannot_hold_is_refused(tmp_path):
    with sl.TarWriter(tmp_path / "a.tar") as writer:
        writer.write({"__key__": "a", "txt": "1e300"})
    fields = {"x": sl.Float("txt", dtype="float64")}
    with pytest.raises(sl.DataError, match="would change 1e300 to inf"):
        sl.transform(tmp_path / "a.tar", tmp_path / "a.tfrecord", fields)


def test_last_of_two_features_with_one_name_carries_over(tmp_path):
    with sl.TFRecordWriter(tmp_path / "a.tfrecord") as writer:
        writer.write(example_bytes({"b": b"old", "a": b"x"}) + example_bytes({"b": b"new"}))
    sl.transform(tmp_path / "a.tfrecord", tmp_path / "a.tar")
    [sample] = sl.read_tar(tmp_path / "a.tar")
    assert (sample["a"], sample["b"]) == (b"x", b"new")


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_skipping_stops_past_max_errors(tmp_path):
    source = tar_shard(tmp_path / "a.tar", [{"jpg": PHOTO}, {"jpg": b"no photo"}] * 101)
    for limit in ({}, {"max_errors": 100}):
        with pytest.raises(sl.DataError, match="max_errors"):
            sl.transform(source, f"{tmp_path}/out/", {"npy": CROP}, on_error="skip", **limit)
        assert files_in(tmp_path) == [source]
    for limit in (101, 1.0):
        shard = transformed(source, {"npy": CROP}, on_error="skip", max_errors=limit)
        assert len(tar_samples(shard)) == 101


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("options", [{}, {"on_error": "skip", "max_errors": 0}])
@pytest.mark.parametrize("fault", ["undecodable", "repeated field", "repeated key"])
@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_run_stops_exactly_at_its_first_loss_too_many(tmp_path, fault, options, store):
    members = [(f"{n}.cls", b"%d" % n) for n in range(90)]
    middle = {
        "undecodable": [("x.cls", b"?")],
        "repeated field": [("x.cls", b"1"), ("x.cls", b"2")],
        "repeated key": [members[24]],
    }[fault]
    sources = [write(tmp_path / "a.tar", tar_bytes(members[:25]))]
    sources.append(write(tmp_path / "b.tar", store(tar_bytes([*middle, *members[25:]]))))
    fields = {"cls": sl.Int("cls")}
    with pytest.raises(sl.DataError):
        sl.transform(sources, tmp_path / "out/%d.tar", fields, max_samples=10, **options)
    if fault == "repeated field" and store is bytes:  # Indexing has found it.
        assert not (tmp_path / "out").exists()
    else:
        assert names_beside_marker(tmp_path / "out") == ["0.tar", "1.tar"]


def test_reading_stops_soon_after_max_errors_of_nothing_but_corruption():
    twice = tar_bytes((f"{n // 2}.cls", b"1") for n in range(40_000))
    source = io.BytesIO(twice)
    with pytest.warns(sl.DataWarning) as caught, pytest.raises(sl.DataError, match="max_errors"):
        sl.transform(source, io.BytesIO(), on_error="skip", max_errors=3, threads=1)
    assert len(caught) == 4
    assert source.tell() < len(twice) / 4


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_rerun_within_max_errors_is_not_judged_by_the_kept_shards_alone(tmp_path):
    good = tar_shard(tmp_path / "a.tar", [{"cls": b"1"}] * 5000)
    flawed = tar_shard(tmp_path / "b.tar", [{"cls": b"1"}, {"cls": b"?"}] * 200)
    for _ in range(2):
        (tmp_path / "out/a.tar").unlink(missing_ok=True)
        options = {"on_error": "skip", "max_errors": 0.05}
        result = sl.transform([good, flawed], f"{tmp_path}/out/", {"cls": sl.Int("cls")}, **options)
    assert (result["samples"], len(result["kept"])) == (5000, 1)


def test_name_that_fits_no_array_is_refused_before_any_sample(tmp_path):
    source = tar_shard(tmp_path / "a.tar", [{"npy": b""}])
    with pytest.raises(ValueError, match="must end in npy"):
        sl.transform(source, tmp_path / "b.tar", {"array": sl.Array("npy")}, on_error="skip")
