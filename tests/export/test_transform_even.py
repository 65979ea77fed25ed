"""`shards=` gives even shards, though `map=` or `on_error=` leaves samples out."""

import random

import pytest
import shardline as sl
from builders import numbered_shards
from shardline._cli import main
from written import tar_samples

pytestmark = pytest.mark.filterwarnings("ignore::shardline.DataWarning")
FIELDS = {"cls": sl.Int("cls")}


def shards_in(folder):
    return [[*map(int, tar_samples(path))] for path in sorted(folder.glob("*.tar"))]


def assert_even(folder, count, numbers):
    shards = shards_in(folder)
    assert len(shards) == count
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    assert sorted(n for shard in shards for n in shard) == numbers
    assert main(["verify", "-q", str(folder)]) == 0


@pytest.mark.parametrize("seed", range(16))
def test_whatever_is_left_out(tmp_path, seed):
    rng = random.Random(seed)
    bad, unwanted = ({*rng.sample(range(90), rng.choice([0, 1, 25]))} for _ in "ab")
    sources, out = numbered_shards(tmp_path / "in", [50, 40], bad=bad), tmp_path / "out"
    options = {"shards": rng.randint(2, 9), "shuffle": seed % 2 == 1, "index": seed % 3 == 0}
    options |= {"map": lambda one: None if int(one["__key__"]) in unwanted else one}
    options |= {"on_error": "skip", "max_errors": 1.0} if bad else {}
    numbers = sorted({*range(90)} - bad - unwanted)
    for overwrite in False, True:
        done = sl.transform(sources, f"{out}/", FIELDS, overwrite=overwrite, **options)
        assert_even(out, options["shards"], numbers)
        counts = done["samples"], done["filtered"], done["skipped"], len(done["written"])
        assert counts == (len(numbers), len(unwanted), len(bad - unwanted), options["shards"])
    whole = shards_in(out)
    for name in rng.sample(done["written"], 2):
        (out / name).unlink()
    assert len(sl.transform(sources, f"{out}/", FIELDS, **options)["written"]) == 2
    assert shards_in(out) == whole


@pytest.mark.parametrize(("bad", "kept"), [([55], 5), (range(40, 60), 0)])
def test_skipping_after_an_error_keeps_the_shards_that_still_fit(tmp_path, bad, kept):
    sources, out = numbered_shards(tmp_path / "in", [60], bad=bad), tmp_path / "out"
    with pytest.raises(sl.DataError):
        sl.transform(sources, f"{out}/", FIELDS, shards=6)
    done = sl.transform(sources, f"{out}/", FIELDS, shards=6, on_error="skip", max_errors=1.0)
    assert (len(done["kept"]), done["skipped"]) == (kept, len(bad))
    assert_even(out, 6, sorted({*range(60)} - {*bad}))


def test_a_function_that_leaves_nothing_out_sees_each_sample_once(tmp_path):
    sources, seen = numbered_shards(tmp_path / "in", [60]), []
    sl.transform(sources, f"{tmp_path}/out/", shards=6, map=lambda one: seen.append(1) or one)
    assert len(seen) == 60


@pytest.mark.parametrize("count", [60, 6000])
def test_a_function_that_answers_differently_is_an_error(tmp_path, count):
    sources, seen = numbered_shards(tmp_path / "in", [count]), set()

    def first_only(one):
        number = int(one["cls"]) // 2
        return None if number in seen else seen.add(number) or one

    with pytest.raises(ValueError, match=r"must keep no state|has left out the others"):
        sl.transform(sources, f"{tmp_path}/out/", shards=2, map=first_only, threads=1)


def test_too_few_samples_are_left(tmp_path):
    sources, out = numbered_shards(tmp_path / "in", [9], bad=range(2, 9)), f"{tmp_path}/out/"
    with pytest.raises(ValueError, match="only 1 samples"):
        sl.transform(sources, out, shards=3, map=lambda one: one if one["cls"] == b"1" else None)
    with pytest.raises(sl.DataError, match="only 2 samples are good, for 3 shards; the first bad"):
        sl.transform(sources, out, FIELDS, shards=3, on_error="skip")


def test_too_many_bad_samples_cost_no_finished_shard(tmp_path):
    sources, out = numbered_shards(tmp_path / "in", [60], bad=range(40, 60)), tmp_path / "out"
    with pytest.raises(sl.DataError, match="max_errors"):
        sl.transform(sources, f"{out}/", FIELDS, shards=6, on_error="skip", max_errors=5)
    assert [*map(len, shards_in(out))] == [10] * 3


def test_mended_samples_are_spread_over_all_shards(tmp_path):
    out, options = tmp_path / "out", {"shards": 4, "on_error": "skip", "max_errors": 1.0}
    for bad in range(60, 80), ():
        sources = numbered_shards(tmp_path / "in", [80], bad=bad)
        done = sl.transform(sources, f"{out}/", FIELDS, **options)
        assert_even(out, 4, sorted({*range(80)} - {*bad}))
        (out / done["written"][-1]).unlink()
