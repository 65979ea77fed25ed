"""`transform` over indexed data: the order, where shards end, and runs that are taken up again."""

import gzip
import io
import json
import random
import shutil

import numpy as np
import pytest
import shardline as sl
from builders import (
    MANIFEST,
    files_in,
    noise,
    numbered_shards,
    numbered_tfrecords,
    tar_shard,
    write,
)
from tables import numbered_files
from written import names_in, records, tar_samples

N = sl.Int("cls")
FORMS = {
    "shards": {"shards": 7},
    "shuffled": {"shards": 7, "shuffle": True},
    "max_samples": {"max_samples": 9},
    "max_bytes": {"max_bytes": 40_000, "shuffle": True},
    "where": {"shards": 7, "where": [(N, ">=", 10)]},
    "map": {"max_samples": 5, "map": lambda one: one if int(one["cls"]) % 3 else None},
    "even map": {"shards": 7, "map": lambda one: one if int(one["cls"]) % 30 < 17 else None},
}


@pytest.fixture
def sources(tmp_path):
    def samples(first):
        return [
            {"cls": b"%d" % n, "bin": noise(n * 97 % 5000, n)} for n in range(first, first + 20)
        ]

    return [tar_shard(tmp_path / f"in/{n}.tar", samples(20 * n), first=20 * n) for n in range(3)]


def shards_in(folder):
    """The numbers in each shard."""
    shards = map(tar_samples, sorted(folder.glob("*.tar")))
    return [[int(sample["cls"]) for sample in shard.values()] for shard in shards]


def bytes_in(folder):
    return {path.name: path.read_bytes() for path in files_in(folder) if path.name != MANIFEST}


def test_a_selection_is_shuffled_into_even_shards(sources, tmp_path):
    data = sl.Dataset(sources)
    chosen = data.select(data.column(N) % 6 > 0)
    done = sl.transform(chosen, tmp_path / "a/%02d.tar", shuffle=True, shards=7)
    shards = shards_in(tmp_path / "a")
    assert (done["samples"], len(done["written"])) == (50, 7)
    assert {len(shard) for shard in shards} == {7, 8}
    assert sorted(n for shard in shards for n in shard) == [n for n in range(60) if n % 6]
    assert sum(len({n // 20 for n in shard}) > 1 for shard in shards) == 7
    for sample in sl.read_tar(done["written"]):
        assert sample["bin"] == data[sample["__key__"]]["bin"]
    sl.transform(chosen, tmp_path / "b/%02d.tar", shuffle=True, shards=7, threads=1)
    sl.transform(chosen, tmp_path / "c/%02d.tar", shuffle=True, shards=7, seed=1)
    assert bytes_in(tmp_path / "a") == bytes_in(tmp_path / "b") != bytes_in(tmp_path / "c")


def test_the_shuffle_of_a_seed_stays(tmp_path):
    """A run that is taken up again must go on with the order that it began with."""
    sl.transform(numbered_shards(tmp_path, [8]), tmp_path / "a/0.tar", shuffle=True)
    assert shards_in(tmp_path / "a") == [[2, 5, 4, 7, 0, 3, 1, 6]]


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("seed", range(12))
def test_limits_cut_indexed_data_where_they_cut_a_stream(tmp_path, seed):
    rng = random.Random(seed)
    samples = [
        {"cls": b"?" if rng.random() < 0.1 else b"%d" % n, "bin": noise(rng.randrange(9000))}
        for n in range(rng.randrange(3, 60))
    ]
    path = tar_shard(tmp_path / "a.tar", samples)
    options = {"max_samples": rng.choice([None, 1, 7]), "max_bytes": rng.randrange(1, 60_000)}
    options |= {"on_error": "skip", "max_errors": 1.0, "where": [(N, "!=", 2)] * (seed % 2)}
    name = rng.choice(["%02d.tar", "%02d.tfrecord"])
    first = sl.transform(path, tmp_path / "a" / name, {"cls": N}, **options)
    second = sl.transform(
        io.BytesIO(path.read_bytes()), tmp_path / "b" / name, {"cls": N}, **options
    )
    assert bytes_in(tmp_path / "a") == bytes_in(tmp_path / "b")
    assert (first["samples"], first["skipped"]) == (second["samples"], second["skipped"])


@pytest.mark.parametrize("lost", [[0], [2, 3], [1, -1], [-2, -1], []], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_a_second_run_writes_only_what_is_missing(sources, tmp_path, form, lost):
    out, options = tmp_path / "out", FORMS[form] | {"index": True}
    names = sl.transform(sources, out / "%02d.tar", **options)["written"]
    whole = {name: data for name, data in bytes_in(out).items() if name.endswith(".tar")}
    hashes = [own["xxh128"] for own in json.loads((out / MANIFEST).read_text())["shards"].values()]
    (out / MANIFEST).unlink()
    for number in lost:
        (out / names[number]).unlink()
    done = sl.transform(sources, out / "%02d.tar", **options)
    assert done["written"] == [names[number] for number in lost]
    assert sorted(done["written"] + done["kept"]) == names
    assert {name: (out / name).read_bytes() for name in whole} == whole
    listed = json.loads((out / MANIFEST).read_text())["shards"]
    assert [own["xxh128"] for own in listed.values()] == hashes


@pytest.mark.parametrize("form", FORMS)
def test_shards_of_other_options_or_samples_are_never_kept(sources, tmp_path, form):
    name, options = tmp_path / "out/%02d.tar", FORMS[form]
    count = len(sl.transform(sources, name, **options)["written"])
    with pytest.raises(FileExistsError, match="other fields or options"):
        sl.transform(sources, name, **options | {"where": [(N, "<", 99)]})
    copies = [shutil.copy(path, tmp_path) for path in sources]
    assert len(sl.transform(copies, name, **options)["kept"]) == count
    data = sources[1].read_bytes()
    write(sources[1], data.replace(noise(23 * 97, 23), noise(23 * 97, 0)))
    for changed in (sources, sources[:2]):
        with pytest.raises(FileExistsError, match="other samples"):
            sl.transform(changed, name, **options)


def test_a_changed_file_of_a_folder_or_table_of_a_function_is_noticed(tmp_path):
    for n in range(4):
        write(tmp_path / f"in/{n}.txt", b"old")
    captions = {f"{n}.txt": "a cat" for n in range(4)}

    def run():
        def join(sample):
            return sample | {"caption": captions[sample["__key__"]]}

        return sl.transform(sl.Folder(tmp_path / "in"), f"{tmp_path}/out/", map=join, shards=2)

    assert run()["written"] == run()["kept"]
    captions["0.txt"] = "a dog"
    with pytest.raises(FileExistsError, match="other fields or options"):
        run()
    captions["0.txt"] = "a cat"
    write(tmp_path / "in/3.txt", b"new")
    with pytest.raises(FileExistsError, match=r"shard-000001.tar.*other samples"):
        run()


def test_overwriting_leaves_nothing_of_the_earlier_run_unless_it_fails(sources, tmp_path):
    out, name = tmp_path / "out", tmp_path / "out/%02d.tar"
    sl.transform(sources, name, shards=9, shuffle=True, index=True)
    before = bytes_in(out)
    with pytest.raises(ZeroDivisionError):
        sl.transform(
            sources,
            name,
            shards=3,
            overwrite=True,
            map=lambda one: 1 / (int(one["cls"]) - 50) and one,
        )
    assert bytes_in(out) == before
    sl.transform(sources, name, shards=3, overwrite=True, index=True)
    assert shards_in(out) == np.arange(60).reshape(3, 20).tolist()
    assert len(names_in(out)) == 2 * len(json.loads((out / MANIFEST).read_text())["shards"]) + 1


def test_a_function_that_changes_its_mind_cannot_overrun_a_finished_shard(sources, tmp_path):
    def run():
        def pad(sample):
            return sample | {"pad": (tmp_path / "pad").read_bytes()}

        return sl.transform(sources, tmp_path / "out/%02d.tar", max_bytes=40_000, map=pad)

    write(tmp_path / "pad", b"")
    (tmp_path / run()["written"][1]).unlink()
    before = bytes_in(tmp_path / "out")
    write(tmp_path / "pad", bytes(9000))
    with pytest.raises(ValueError, match="the same result each time"):
        run()
    assert bytes_in(tmp_path / "out") == before


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_shuffled_parquet_is_read_once_and_written_as_tars_would_be(tmp_path):
    from builders import bytes_read

    paths = numbered_files(tmp_path / "in", [150, 150], 20_000, row_group_size=50)
    sl.transform(paths, tmp_path / "all.tar")

    def edit(sample):
        if int(sample["cls"]) == 7:
            raise sl.DataError("no")
        return sample if int(sample["cls"]) % 5 else None

    options, before = (
        {"shuffle": True, "max_samples": 60, "on_error": "skip", "map": edit},
        bytes_read(),
    )
    done = sl.transform(paths, f"{tmp_path}/a/", **options)
    assert bytes_read() - before < 2.5 * sum(path.stat().st_size for path in paths)
    assert (done["samples"], done["filtered"], done["skipped"]) == (239, 60, 1)
    sl.transform(tmp_path / "all.tar", f"{tmp_path}/b/", **options)
    assert bytes_in(tmp_path / "a") == bytes_in(tmp_path / "b")


def test_what_a_destination_gets_by_default(sources, tmp_path):
    sl.transform(sources, f"{tmp_path}/a/", shuffle=True)
    assert names_in(tmp_path / "a") == [f"shard-00000{n}.tar" for n in range(3)]
    rows = sl.Arrays(cls=np.arange(20_001))
    assert [*map(len, map(sl.Dataset, sl.transform(rows, tmp_path / "b/%d.tar")["written"]))] == [
        6667
    ] * 3
    sl.transform(sl.Dataset(sources)[::-20], stream := io.BytesIO())
    assert list(tar_samples(stream.getvalue())) == ["000059", "000039", "000019"]
    assert sl.transform(rows[:0], tmp_path / "c/%d.tar")["samples"] == 0
    assert shards_in(tmp_path / "c") == [[]]
    paths = numbered_tfrecords(tmp_path / "records", [3, 2])
    sl.transform(sl.Dataset(paths), tmp_path / "d/%d", shards=1)
    assert records(tmp_path / "d/0") == [record for path in paths for record in records(path)]


def test_keys_that_meet_in_a_shard_are_numbered(tmp_path):
    paths = [tar_shard(tmp_path / f"{n}.tar", [{"cls": b"%d" % n}]) for n in range(3)]
    with pytest.warns(UserWarning, match="the keys of 2 samples were taken"):
        sl.transform(paths, tmp_path / "out/%d.tar", shards=1)
    samples = tar_samples(tmp_path / "out/0.tar")
    assert samples == {
        "000000": {"cls": b"0"},
        "000000~2": {"cls": b"1"},
        "000000~3": {"cls": b"2"},
    }


def test_bad_samples_are_listed_and_shards_stay_even(tmp_path):
    paths = numbered_shards(tmp_path / "in", [10, 10], bad=[3, 14])
    options = {"where": [(N, ">", 1)], "shards": 4}
    with pytest.raises(sl.DataError, match="000003"):
        sl.transform(paths, f"{tmp_path}/out/", **options)
    with pytest.warns(sl.DataWarning), pytest.raises(sl.DataError, match="max_errors"):
        sl.transform(paths, f"{tmp_path}/out/", **options, on_error="skip", max_errors=1)
    assert not (tmp_path / "out").exists()
    with pytest.warns(sl.DataWarning) as caught:
        done = sl.transform(paths, f"{tmp_path}/out/", **options, on_error="skip")
    places = [(str(paths[0]), 3 * 1024, "000003"), (str(paths[1]), 4 * 1024, "000014")]
    assert [(own.message.url, own.message.offset, own.message.key) for own in caught] == places
    assert [(own["url"], own["offset"], own["key"]) for own in done["skipped_samples"]] == places
    assert (done["filtered"], [*map(len, shards_in(tmp_path / "out"))]) == (2, [4] * 4)


def test_many_bad_samples_are_judged_against_the_whole(tmp_path):
    paths = numbered_shards(tmp_path / "in", [3000], bad=range(200))
    with pytest.warns(sl.DataWarning):
        done = sl.transform(
            paths, f"{tmp_path}/out/", where=[(N, ">", 0)], shards=2, on_error="skip"
        )
    assert (done["samples"], done["skipped"]) == (2800, 200)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("%d.tar", {"shards": 0}, "at least 1"),
        ("%d.tar", {"shards": 61}, "only 60 samples"),
        ("%d.tar", {"shards": 2, "max_bytes": 9}, "does not go with max_samples"),
        ("a.tar", {"shards": 2}, "needs a folder, or a number"),
        ("%d.tar", {"shuffle": True, "regroup": True}, "regroup first"),
        ("../in/%d.tar", {"shuffle": True, "overwrite": True}, "both a source and the destination"),
    ],
)
def test_refusals(sources, tmp_path, name, options, words):
    (tmp_path / "out").mkdir()
    for given in (sources, sl.Dataset(sources)[:60]):
        with pytest.raises(ValueError, match=words):
            sl.transform(given, tmp_path / "out" / name, **options)
    assert not names_in(tmp_path / "out")


@pytest.mark.parametrize(
    ("option", "name"), [({"shuffle": True}, "shuffle=True"), ({"shards": 2}, "shards=")]
)
def test_streams_refuse_by_name_what_takes_an_index(sources, tmp_path, option, name):
    packed = write(tmp_path / "a.tar.gz", gzip.compress(sources[0].read_bytes()))
    for source in (packed, f"pipe:cat {sources[0]}"):
        with pytest.raises(ValueError, match=f"{name} needs indexed data"):
            sl.transform(source, tmp_path / "out/%d.tar", **option)


def test_a_source_of_any_kind_is_never_written_over(sources, tmp_path):
    lines = write(tmp_path / "a.jsonl", b"1\n2\n")
    write(tmp_path / "photos/cat/0.jpg", b"x")
    (tmp_path / "link.tar").symlink_to(sources[2])
    before = files_in(tmp_path / "in")
    for data, name in [
        (sl.Lines(lines), lines),
        (sl.Folder(tmp_path / "photos"), f"{tmp_path}/photos/cat/%d.jpg"),
        (sl.Folder(tmp_path / "photos") + sl.Lines(lines), f"{tmp_path}/photos/shards/"),
        (sl.Dataset(tmp_path / "link.tar")[:2], f"{tmp_path}/in/%d.tar"),
    ]:
        with pytest.raises(ValueError, match=r"both a source|among the files"):
            sl.transform(data, name, overwrite=True)
    assert (files_in(tmp_path / "in"), lines.read_bytes()) == (before, b"1\n2\n")


@pytest.mark.parametrize("first", [False, True])
def test_a_folder_never_gets_the_same_samples_under_two_kinds_of_name(sources, tmp_path, first):
    sl.transform(sources, f"{tmp_path}/out/", shuffle=first)
    with pytest.raises(ValueError, match="named its shards in another way"):
        sl.transform(sources, f"{tmp_path}/out/", shuffle=not first, overwrite=True)


def test_a_folder_takes_a_limit(sources, tmp_path):
    sl.transform(sources, f"{tmp_path}/out/", max_samples=25)
    assert [*map(len, shards_in(tmp_path / "out"))] == [25, 25, 10]


def test_shards_of_another_cut_are_not_kept(sources, tmp_path):
    sl.transform(sources, f"{tmp_path}/out/", shuffle=True)
    (tmp_path / "out/shard-000002.tar").unlink()
    sl.transform(sources, tmp_path / "one.tar")
    with pytest.raises(FileExistsError, match="another number of shards"):
        sl.transform(tmp_path / "one.tar", f"{tmp_path}/out/", shuffle=True)


def test_a_plan_may_not_lose_every_sample(tmp_path):
    data = sl.Dataset(numbered_shards(tmp_path / "in", [4]))
    with pytest.warns(sl.DataWarning), pytest.raises(sl.DataError, match="every sample is bad"):
        sl.transform(data, f"{tmp_path}/b/", {"x.cls": sl.Int("x")}, on_error="skip")


@pytest.mark.parametrize(
    "text",
    [
        "LEAST = {}\ndef f(one): return one if all(n >= LEAST for n in [9]) else None",
        "LEAST = {}\ndef g(): return LEAST\ndef f(one): return g() and one",
        "import argparse\nc = argparse.Namespace(least={})\ndef f(one): return c.least and one",
        "class C: least = {}\ndef f(one): return C.least and one",
        "import re\nR = re.compile('{}|')\ndef f(one): return R.match('') and one",
    ],
)
def test_a_functions_settings_count_wherever_they_are_kept(sources, tmp_path, text):
    def run(value):
        exec(text.format(value), names := {})
        return sl.transform(sources, f"{tmp_path}/out/", shards=2, map=names["f"])

    assert run(1)["written"] == run(1)["kept"]
    with pytest.raises(FileExistsError):
        run(2)


def test_a_function_that_remembers_its_samples_cannot_go_on_from_an_earlier_run(sources, tmp_path):
    def run():
        seen = set()

        def first_only(one):
            return None if one["cls"][-1] in seen else seen.add(one["cls"][-1]) or one

        return sl.transform(sources, f"{tmp_path}/out/", max_samples=5, map=first_only, threads=1)

    assert run()["samples"] == 10
    (tmp_path / "out/shard-000001.tar").unlink()
    with pytest.raises(FileExistsError):
        run()


@pytest.mark.parametrize("function", [None, lambda one: one])
def test_a_copy_of_a_table_has_its_numbers_and_its_gaps(tmp_path, function):
    path = write(tmp_path / "a.csv", b"price;note\n1.234;a.b\n1,5;NA\n")
    table = sl.Csv(path, decimal=",", thousands=".", missing="NA")
    sl.transform(table, tmp_path / "a.tar", map=function)
    copy = sl.Dataset(tmp_path / "a.tar")
    assert copy.column(sl.Float("price")).tolist() == [1234, 1.5]
    assert copy.column(sl.Text("note", default="none")) == ["a.b", "none"]


def test_other_classes_replace_a_folders_only_with_all_its_shards(tmp_path):
    for name in ("a/cat/0.jpg", "a/dog/0.jpg", "b/dog/0.jpg"):
        write(tmp_path / name, b"x")
    sl.transform(sl.Folder(tmp_path / "a"), f"{tmp_path}/out/train-%d.tar")
    with pytest.raises(FileExistsError, match="numbers the classes differently"):
        sl.transform(sl.Folder(tmp_path / "b"), f"{tmp_path}/out/val-%d.tar", overwrite=True)
    sl.transform(sl.Folder(tmp_path / "b"), f"{tmp_path}/out/train-%d.tar", overwrite=True)
    assert json.loads((tmp_path / "out/classes.json").read_text()) == ["dog"]


def test_a_sum_does_not_copy_a_field_that_one_part_leaves_out(sources, tmp_path):
    data = sl.Dataset(sources[0], fields=["cls"]) + sl.Dataset(sources[1])
    with pytest.raises(ValueError, match="differ in fields="):
        sl.transform(data, tmp_path / "a.tar")


def test_a_string_from_a_function_of_json_stays_json(sources, tmp_path):
    sl.transform(sources[0], tmp_path / "a.tar", {"json": sl.Json("cls", apply=lambda *_: "de")})
    assert sl.Dataset(tmp_path / "a.tar").column(sl.Json("json")) == ["de"] * 20
