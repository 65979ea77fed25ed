"""Loader(where=)."""

import gzip
import json
import operator

import numpy as np
import pytest
import shardline as sl
from builders import bytes_read, jpeg, noise, tar_shard, tfrecord_shard, write
from loops import NUMBER, checkpoint, flat, numbers, ranks, resumed, take

N = sl.Int("cls")
WIDTH = sl.Int("json", path="size.width")
WIDE = [(WIDTH, ">=", 2)]


def shards_of(folder, counts, ballast=0):
    paths, first = [], 0
    for shard, count in enumerate(counts):
        samples = [
            {"cls": b"%d" % n, "json": json.dumps({"size": {"width": n % 3 * 2}}).encode()}
            | {"bin": bytes(ballast)}
            for n in range(first, first + count)
        ]
        paths.append(tar_shard(folder / f"{shard}.tar", samples, first=first))
        first += count
    return paths


def kept(source, *where, **options):
    return flat(numbers(sl.Loader(source, NUMBER, 7, where=where, **options)))


OPERATORS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    ("field", "values", "operand"),
    [
        (sl.Int("x"), [2**62, 2**62 + 1, 2**62 + 2], 2**62 + 1),
        (sl.Int("x"), [1, 2, 3], np.float32(2)),
        (sl.Float("x"), np.float32([0.2, 0.3, 0.4, np.nan]).tolist(), 0.3),
        (sl.Text("x"), [b"de", b"en", b"fr"], "en"),
    ],
)
def test_operators_compare_as_numpy_does_on_the_column(tmp_path, name, field, values, operand):
    shard = tfrecord_shard(tmp_path / "a", [{"x": x, "cls": n} for n, x in enumerate(values)])
    column = np.asarray(sl.Dataset(shard).column(field))
    expected = np.flatnonzero(getattr(operator, OPERATORS[name])(column, operand))
    assert kept(shard, (field, name, operand)) == expected.tolist()


def test_membership_and_several_conditions(tmp_path):
    shards = shards_of(tmp_path, [12])
    assert kept(shards, (N, "in", {9, 2, 3, 50})) == [2, 3, 9]
    assert kept(shards, (N, "not in", np.arange(1, 11))) == [0, 11]
    assert kept(shards, (sl.Key(), "in", ["000005", "000001"])) == [1, 5]
    assert kept(shards, *WIDE, (N, "<", 6)) == [1, 2, 4, 5]


@pytest.mark.parametrize("kind", ["files", "indexed", "dataset", "compressed"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_stay_full_and_hold_each_wanted_sample_once(tmp_path, kind, shuffle):
    shards = shards_of(tmp_path, [40, 1, 0, 59], ballast=60_000)
    for shard in shards if kind == "compressed" else []:
        write(shard, gzip.compress(shard.read_bytes()))
    source = sl.Dataset(shards) if kind == "dataset" else shards
    index = True if kind == "indexed" else "auto"
    loader = sl.Loader(source, NUMBER, 8, where=WIDE, shuffle=shuffle, index=index)
    batches = numbers(loader)
    assert list(map(len, batches)) == [8] * 8 + [2]
    assert sorted(flat(batches)) == [n for n in range(100) if n % 3]
    assert (flat(batches) == sorted(flat(batches))) != shuffle
    assert (loader.stats()["filtered"], loader.stats()["skipped"]) == (34, 0)
    with pytest.raises(TypeError, match="where="):
        len(loader)


def test_a_rejected_image_is_never_decoded(tmp_path):
    samples = [{"cls": b"%d" % n, "jpg": jpeg(8, 8) if n % 2 else b"bad"} for n in range(10)]
    fields, where = {"image": sl.Image("jpg", size=4)}, [(N, "in", range(1, 10, 2))]
    loader = sl.Loader(tar_shard(tmp_path / "a.tar", samples), fields, 5, where=where)
    assert [len(batch["image"]) for batch in loader] == [5]


def test_null_counts_as_missing_and_needs_a_default(tmp_path):
    documents = [b'{"x": "a"}', b'{"x": null}', b"{}"]
    samples = [{"cls": b"%d" % n, "json": one} for n, one in enumerate(documents)]
    shard = tar_shard(tmp_path / "a.tar", samples)
    with pytest.raises(sl.DataError, match=r"'000001'.*default="):
        kept(shard, (sl.Text("json", path="x"), "==", "a"))
    with pytest.warns(sl.DataWarning):
        assert kept(
            shard, (sl.Text("json", path="x"), "==", "a"), on_error="skip", max_errors=2
        ) == [0]
    assert kept(shard, (sl.Text("json", path="x", default="b"), "==", "b")) == [1, 2]
    assert kept(shard, (sl.Text("json", path="x", default=None), "<", "z")) == [0]
    assert kept(shard, (sl.Float("json", path="y", default=1), ">", 0)) == [0, 1, 2]


@pytest.mark.parametrize("as_dataset", [False, True])
def test_ranks_share_the_wanted_samples_and_resume(tmp_path, as_dataset):
    shards = shards_of(tmp_path, [36] * 4, ballast=27_000)
    source = sl.Dataset(shards) if as_dataset else shards
    with pytest.raises(ValueError, match="steps_per_epoch"):
        ranks(source, 2, batch_size=4, where=WIDE)
    options = {"batch_size": 4, "where": WIDE, "steps_per_epoch": 11, "shuffle": True}
    whole = [numbers(loader) for loader in ranks(source, 2, **options)]
    seen = flat(flat(whole))
    assert len(set(seen)) == 88
    assert all(n % 3 for n in seen)
    loaders = ranks(source, 2, **options)
    for loader in loaders:
        take(loader, 5)
    rest = resumed(ranks(source, 2, **options), state := checkpoint(loaders))
    assert [numbers(loader) for loader in rest] == [batches[5:] for batches in whole]
    with pytest.raises(ValueError, match="other data"):
        resumed(ranks(source, 2, **options | {"where": [(WIDTH, ">=", 3)]}), state)


def test_a_filter_that_leaves_nothing_is_told(tmp_path):
    shards, where = shards_of(tmp_path, [5]), [(N, "<", 0)]
    with pytest.warns(UserWarning, match="no batch.*where="):
        assert kept(shards, *where) == []
    with pytest.raises(ValueError, match="no samples"):
        kept(shards, *where, steps_per_epoch=2)


@pytest.mark.parametrize(
    ("where", "error", "words"),
    [
        ((N, "<", 1), TypeError, "list of"),
        (lambda sample: True, TypeError, "list of"),
        ([(N, "=>", 1)], ValueError, "=>"),
        ([(N, "<", "1")], TypeError, "numbers"),
        ([(N, "==", None)], ValueError, "a number or a string"),
        ([(N, "==", [1, 2])], ValueError, "a number or a string"),
        ([(N, "in", 1)], TypeError, "list or set"),
        ([(sl.Text("txt"), "in", "abc")], TypeError, "list or set"),
        ([(sl.Image("jpg"), "==", 1)], TypeError, "Int, Float"),
        ([(sl.Int("cls", shape=2), "==", 1)], ValueError, "one number"),
        ([(sl.Int("cls", apply=max), "==", 1)], ValueError, "stored value"),
    ],
)
def test_wrong_conditions_are_refused_at_construction(tmp_path, where, error, words):
    with pytest.raises(error, match=words):
        sl.Loader(shards_of(tmp_path, [1]), NUMBER, 1, where=where)


@pytest.mark.parametrize(
    "other",
    [
        sl.Int("json", path="size.height"),
        sl.Int("json", path="size.width", default=3),
        sl.Int("json", path="size.width", dtype="int8"),
    ],
)
def test_a_state_is_refused_under_a_condition_on_another_field(tmp_path, other):
    shards = shards_of(tmp_path, [9])
    state = sl.Loader(shards, NUMBER, 2, where=WIDE).state_dict()
    with pytest.raises(ValueError, match="other"):
        sl.Loader(shards, NUMBER, 2, where=[(other, ">=", 2)]).load_state_dict(state)


def test_booleans_compare_and_a_default_may_be_bytes(tmp_path):
    samples = [{"cls": b"%d" % n, "json": json.dumps({"ok": n == 1}).encode()} for n in range(3)]
    shard, ok = tar_shard(tmp_path / "a.tar", samples), sl.Int("json", path="ok")
    assert kept(shard, (ok, "==", True)) == [1]
    assert kept(shard, (ok, "in", [np.False_])) == [0, 2]
    assert kept(shard, (sl.Text("language", default=b"en"), "==", "en")) == [0, 1, 2]


def test_a_source_of_a_mix_in_which_nothing_passes_is_named(tmp_path):
    mix = sl.Mix(shards_of(tmp_path, [5, 5]))
    with pytest.raises(ValueError, match=r"source 1 of the Mix.* no samples that pass where="):
        list(sl.Loader(mix, NUMBER, 8, where=[(N, "<", 5)], steps_per_epoch=2))


@pytest.fixture
def bulky(tmp_path):
    """Three shards of large samples, of which one has a label that is no number."""
    samples = [{"bin": noise(100_000, n), "cls": b"?" if n == 13 else b"%d" % n} for n in range(90)]
    return [tar_shard(tmp_path / f"{n}.tar", samples[n::3], first=100 * n) for n in range(3)]


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("limit", [9, 80])
def test_an_index_changes_nothing_but_what_is_read(bulky, limit, shuffle, threads):
    def load(**options):
        fields = {"n": sl.Int("cls"), "bin": sl.Bytes("bin"), "key": sl.Key()}
        options |= {"shuffle": shuffle, "shuffle_window": 500_000, "threads": threads}
        where = [(sl.Int("cls"), "<", limit)]
        with sl.Loader(bulky, fields, 4, where=where, on_error="skip", **options) as loader:
            batches = [(one["n"].tolist(), one["bin"], one["key"]) for one in loader]
        return batches, loader.state_dict(), [loader.stats()[n] for n in ("filtered", "skipped")]

    assert load() == load(index=False)


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("index", ["auto", True])
def test_members_of_rejected_samples_are_not_read(bulky, index):
    sl.write_index(bulky)
    options = {"where": [(sl.Int("cls"), "in", range(0, 90, 10))], "on_error": "skip"}
    before = bytes_read()
    [batch] = sl.Loader(bulky, {"bin": sl.Bytes("bin")}, 20, index=index, **options)
    assert bytes_read() - before < 9_000_000 / 3
    assert sorted(batch["bin"]) == sorted(noise(100_000, n) for n in range(0, 90, 10))
