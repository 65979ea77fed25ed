"""Shuffling, appending and verifying in stores."""

import contextlib
import json
import time

import pytest
import shardline as sl
from builders import noise, numbered_shards, tar_bytes
from golden_jobs import GOLDEN
from loops import loaded
from shardline._cli import main
from written import numbered, written

from .server import Reply


def fill(store, count=60):
    samples = [own | {"bin": noise(60_000, own["cls"])} for own in numbered(count)]
    writer = sl.TarWriter(
        store.url("raw/") + "%02d.tar", max_samples=20, index=True, **store.options
    )
    return written(writer, samples).shards


@pytest.mark.parametrize("kind", ["http", "s3-stand-in", "gs"])
def test_a_shuffle_fetches_only_its_samples_and_can_be_taken_up_again(store_of, kind):
    store, stops = store_of(kind), [RuntimeError]
    data, name = sl.Dataset(fill(store), **store.options)[::2], store.url("out/") + "%d.tar"
    calls = []
    store.back.inject(lambda _, reply: time.sleep(0.03) or reply, when=lambda _: True)

    def count(sample):
        calls.append(sample)
        if len(calls) == 25 and stops:
            raise stops.pop()
        return sample

    options = {"shuffle": True, "shards": 5, "map": count, "threads": 1, **store.options}
    with pytest.raises(RuntimeError):
        sl.transform(data, name, **options)
    store.take_log()
    done = sl.transform(data, name, **options)
    fetched = sum(own.size for own in store.back.take_log() if "/raw/" in own.path)
    assert 0 < len(done["kept"]) == 5 - done["samples"] // 6 < 5
    assert done["samples"] * 60_000 < fetched < 1.1 * done["samples"] * 62_000
    copied = loaded(done["kept"] + done["written"], index=False, **store.options)
    assert sorted(copied) == list(range(0, 60, 2))


def test_a_rewrite_that_fails_leaves_no_mix_of_two_runs(store_of):
    store = store_of("s3-stand-in")
    shards, name = fill(store), store.url("out/%d.tar")
    sl.transform(shards, name, shuffle=True, shards=6, index=True, **store.options)
    with contextlib.suppress(ZeroDivisionError):
        sl.transform(
            shards,
            name,
            shards=6,
            overwrite=True,
            map=lambda one: 1 / (int(one["cls"]) - 45) and one,
            **store.options,
        )
    [marker] = [path for path in store.back.objects if "unfinished" in path]
    del store.back.objects[marker]
    left = loaded(store.url("out/*.tar"), index=False, **store.options)
    assert left == list(range(len(left)))
    assert 0 < len(left) < 45


def verified(store, capfd, status):
    line = ["verify", store.url("out/"), "--json", f"--storage-option=endpoint={store.front.url}"]
    assert main(line) == status
    return json.loads(capfd.readouterr().out)


def test_append_and_verify(store_of, capfd):
    store = store_of("s3-stand-in")
    fill(store, 30)
    written(
        sl.TarWriter(store.url("raw/%02d.tar"), append=True, **store.options), numbered(40)[30:]
    )
    assert loaded(store.url("raw/*.tar"), **store.options) == list(range(40))
    line = ["verify", store.url("raw/"), "--json", f"--storage-option=endpoint={store.front.url}"]
    store.take_log()
    assert main(line) == 0
    assert json.loads(capfd.readouterr().out)["hashes_checked"] == 3
    assert sum(own.size for own in store.take_log()) < 1.1 * 30 * 62_000
    [path] = [path for path in store.back.objects if path.endswith("01.tar")]
    store.put("raw/01.tar", store.back.objects[path].data.replace(noise(60_000, 25), bytes(60_000)))
    assert main(line) == 1
    [fault] = json.loads(capfd.readouterr().out)["faults"]
    assert fault["url"] == store.url("raw/01.tar")


@pytest.mark.parametrize("options", [{}, {"shards": 2}])
def test_verify_checks_what_transform_wrote_without_a_manifest(store_of, capfd, tmp_path, options):
    store = store_of("s3-stand-in")
    shards = numbered_shards(tmp_path, [60, 60])
    sl.transform(shards, store.url("out/%d.tar"), **options, **store.options)
    assert verified(store, capfd, 0)["hashes_checked"] == 2
    *_, shard = (own for path, own in store.back.objects.items() if path.endswith("out/1.tar"))
    store.put("out/1.tar", shard.data.replace(b"\x0077\x00", b"\x0076\x00"))
    [fault] = verified(store, capfd, 1)["faults"]
    assert "1.tar: the shard has changed" in fault["message"]
    for name in "0.tar", "1.tar":
        writer = sl.TarWriter(store.url(f"out/{name}"), overwrite=True, **store.options)
        written(writer, [{"__key__": name[0], "cls": 1}])
    verified(store, capfd, 0)


@pytest.mark.parametrize("writer", ["TarWriter", "transform"])
def test_verify_finds_any_change_in_a_bucket_without_a_manifest(store_of, capfd, tmp_path, writer):
    store = store_of("s3-stand-in")
    name, options = store.url("out/%d.tar"), {"max_samples": 3, **store.options}
    if writer == "TarWriter":
        written(sl.TarWriter(name, **options), numbered(12))
    else:
        sl.transform(numbered_shards(tmp_path, [12]), name, **options)
    assert verified(store, capfd, 0)["hashes_checked"] == 4
    objects = {path.rpartition("/")[2]: path for path in store.back.objects}
    note = json.loads(store.back.objects[objects[".1.tar.origin"]].data)
    if writer == "TarWriter":
        assert note == json.loads((GOLDEN / "checksum-1" / "beside.json").read_text())
    data = store.back.objects[objects["0.tar"]].data
    store.put("out/0.tar", data[:512] + b"7" + data[513:])
    store.put("out/1.tar", tar_bytes([("x.bin", bytes(20_000))]))
    del store.back.objects[objects["3.tar"]]
    gone, flipped, replaced = (own["message"] for own in verified(store, capfd, 1)["faults"])
    assert "2.tar: the shards after this one are missing" in gone
    assert "0.tar: the shard has changed since it was written: its hash" in flipped
    assert "1.tar: the shard has changed since it was written: it has" in replaced
    written(sl.TarWriter(name, overwrite=True, **options), numbered(2))
    left = {path.rpartition("/")[2] for path in store.back.objects}
    assert left - {".3.tar.origin"} == {"0.tar", ".0.tar.origin"}


@pytest.mark.parametrize("kind", ["s3-stand-in", "gs", "az"])
def test_old_shards_without_notes_are_deleted(store_of, kind):
    store = store_of(kind)
    for count in 3, 1:
        options = {"max_samples": 1, "overwrite": True, **store.options}
        written(sl.TFRecordWriter(store.url("%d.tfrecord"), **options), numbered(count))
    assert [path.rpartition("/")[2] for path in store.back.objects] == ["0.tfrecord"]


@pytest.mark.parametrize("count", [6, 7])
def test_each_note_is_written_once(store_of, capfd, count):
    """Credentials may allow creating objects, and not replacing them."""
    store = store_of("s3-stand-in")
    written(sl.TarWriter(store.url("out/%d.tar"), max_samples=3, **store.options), numbered(count))
    puts = [own.path for own in store.take_log() if own.method == "PUT"]
    assert len(puts) == len(set(puts)) == 1 + 2 * verified(store, capfd, 0)["hashes_checked"]


def test_a_note_replaces_only_a_note(store_of, capfd):
    store = store_of("s3-stand-in")
    store.put("out/.0.tar.origin", (GOLDEN / "checksum-1" / "beside.json").read_bytes())
    store.put("out/.1.tar.origin", b"not a note")
    written(sl.TarWriter(store.url("out/%d.tar"), max_samples=3, **store.options), numbered(9))
    assert verified(store, capfd, 0)["hashes_checked"] == 2
    assert b"not a note" in [own.data for own in store.back.objects.values()]
    puts = [own for own in store.take_log() if own.method == "PUT"]
    assert sum(own.headers.get("If-None-Match") != "*" for own in puts) == 1


@pytest.mark.parametrize("refused", [".tar", ".origin"])
def test_a_failed_overwrite_leaves_no_wrong_hash(store_of, capfd, tmp_path, refused):
    store = store_of("s3-stand-in")
    name, answer = store.url("out/%d.tar"), store.back.answer
    sl.transform(numbered_shards(tmp_path, [5]), name, **store.options)

    def refusing(one):
        return Reply(403) if one.method == "PUT" and one.path.endswith(refused) else answer(one)

    store.back.answer, options = refusing, {"overwrite": True, **store.options}
    if refused == ".tar":
        with pytest.raises(sl.WriteError):
            sl.transform(numbered_shards(tmp_path, [4]), name, **options)
    else:
        written(sl.TarWriter(name, **options), numbered(4))
    assert verified(store, capfd, 0)["hashes_checked"] == 0


@pytest.mark.parametrize("count", [6, 7])
def test_a_stopped_writer_shows(store_of, capfd, count):
    store = store_of("s3-stand-in")
    writer = sl.TarWriter(store.url("out/%d.tar"), max_samples=3, **store.options)
    with pytest.raises(ZeroDivisionError):
        written(writer, ({"__key__": f"{n}", "cls": 1 // (count - n)} for n in range(9)))
    [fault] = verified(store, capfd, 1)["faults"]
    assert "a writer that has not finished" in fault["message"]
    more = sl.TarWriter(store.url("out/%d.tar"), append=True, **store.options)
    assert written(more, numbered(9)[6:]).shards == [store.url("out/2.tar")]
    verified(store, capfd, 0)


def test_appending_does_not_take_the_numbers_of_lost_shards(store_of):
    store = store_of("s3-stand-in")
    name, options = store.url("out/%d.tar"), {"max_samples": 1, **store.options}
    written(sl.TarWriter(name, **options), numbered(5))
    for path in [own for own in store.back.objects if own.endswith(("/3.tar", "/4.tar"))]:
        del store.back.objects[path]
    with pytest.raises(FileNotFoundError, match=r"3\.tar is missing"):
        sl.TarWriter(name, append=True, **options)


def test_pack_appends_without_a_request_for_each_shard(store_of, tmp_path):
    store = store_of("s3-stand-in")
    name = store.url("out/%d.tar")
    written(sl.TarWriter(name, max_samples=1, **store.options), numbered(40))
    (tmp_path / "a.txt").write_text("a")
    store.take_log()
    endpoint = f"--storage-option=endpoint={store.front.url}"
    assert main(["pack", str(tmp_path), name, "--append", "--no-key-check", endpoint]) == 0
    assert sum(".tar" in own.path for own in store.take_log()) < 15


def test_pack_appends_only_what_the_bucket_lacks(store_of, tmp_path):
    store = store_of("s3-stand-in")
    line = ["pack", str(tmp_path), store.url("out/"), "--append"]
    for number in range(3):
        (tmp_path / f"{number}.cls").write_text(str(number))
        assert main([*line, f"--storage-option=endpoint={store.front.url}"]) == 0
    assert loaded(store.url("out/*.tar"), index=False, **store.options) == [0, 1, 2]
