"""Loader(cache="memory")."""

import gzip
import io
import json
import os
import warnings

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import encode, flip_byte, jpeg, numbered_shards, tar_shard, tfrecord_shard, write
from loops import NUMBER, flat, numbers, take
from ways import Unseekable

COUNT = 24
FIXED = {"image": sl.Image("jpg", size=8, hflip=0.5, augment=[sl.RandAugment()], dtype="float16")}
RANDOM = {"image": sl.Image("jpg", size=8, crop=sl.RandomResizedCrop())}
AUGMENT = [sl.ColorJitter(hue=0.2, contrast=0.5), sl.GaussianBlur(p=0.5), sl.RandomErasing()]
EVERYTHING = {
    "fixed": sl.Image(
        "webp;jpg", size=12, crop=sl.Letterbox(), hflip=0.5, views=2, augment=AUGMENT
    ),
    "whole": sl.Image("jpg", crop=sl.Resize(9), apply=lambda x, rng: rng.permutation(x)),
    "random": sl.Image("png", size=6, crop=sl.RandomCrop(), interpolation=("nearest", "bicubic")),
    "absent": sl.Image("none", size=4, default=jpeg(5, 5)),
    "mask": sl.Mask("png", like="fixed"),
    "geometry": sl.Geometry("fixed"),
    "n": sl.Int("cls", apply=lambda n, rng: n + rng.random()),
    "list": sl.Int("json", path="list", ragged=True),
    "key": sl.Key(),
}


def shards_of(folder, kind, bad=()):
    samples = [
        {
            "jpg": b"bad" if n in bad else jpeg(60, 70 + n, seed=n, quality=95),
            "png": encode(PIL.Image.fromarray(np.full((60, 70 + n), n, np.uint8)), "PNG"),
            "cls": b"%d" % n,
            "json": json.dumps({"list": [n] * (n % 3)}).encode(),
        }
        for n in range(COUNT)
    ]
    build = tfrecord_shard if kind == "tfrecord" else tar_shard
    paths = [build(folder / f"{n}.shard", samples[n::3]) for n in range(3)]
    for path in paths if kind == "compressed" else []:
        write(path, gzip.compress(path.read_bytes()))
    return paths


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def run(*arguments, **options):
    """The batches and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return plain(list(sl.Loader(*arguments, **options))), [str(one.message) for one in caught]


OPTIONS = [
    {"shuffle": True, "last": "pad", "on_error": "replace"},
    {"on_error": "skip", "where": [(sl.Int("cls"), "not in", [1, 2, 9])]},
    {"shuffle": True, "on_error": "skip", "steps_per_epoch": 4, "rank": 1, "world_size": 2},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", ["tar", "tfrecord", "compressed"])
def test_batches_are_the_same_for_any_cache_size_and_thread_count(tmp_path, kind, options):
    arguments, options = (
        (shards_of(tmp_path, kind, bad={5}), EVERYTHING, 5),
        options | {"epochs": 4},
    )
    expected = run(*arguments, threads=1, **options)
    assert expected[1]
    for size, threads in [(1, 2), (30_000, 3), (60_000, 1), (2**30, 4)]:
        cache = {"cache": "memory", "memory_cache_size": size}
        assert run(*arguments, threads=threads, **cache, **options) == expected, size


@pytest.mark.parametrize("cache", [None, "memory"])
@pytest.mark.parametrize("kind", ["tar", "compressed"])
def test_every_kind_of_draw_resumes_exactly(tmp_path, kind, cache):
    def loader(threads):
        options = {"shuffle": True, "epochs": 3, "map": lambda batch, rng: (batch, rng.random())}
        return sl.Loader(shards, EVERYTHING, 5, threads=threads, cache=cache, **options)

    shards = shards_of(tmp_path, kind)
    whole, first, second = plain(list(loader(1))), loader(2), loader(3)
    before = plain(take(first, 7))
    second.load_state_dict(first.state_dict())
    assert before + plain(list(second)) == whole


def decodes(loader):
    return loader.stats()["jpegs_native"] + loader.stats()["jpegs_libjpeg_turbo"]


@pytest.mark.parametrize("kind", ["tar", "tfrecord", "compressed"])
def test_a_fixed_crop_is_kept_as_pixels_and_a_random_one_as_bytes(tmp_path, kind):
    shards = shards_of(tmp_path, kind)
    fixed, random = (
        sl.Loader(shards, one, 5, cache="memory", shuffle=True) for one in (FIXED, RANDOM)
    )
    for loader in (fixed, random):
        list(loader)
    for shard in shards:
        write(shard, b"gone")
    for loader in (fixed, random):
        assert sum(len(batch["image"]) for batch in loader) == COUNT
        assert loader.stats()["cache_hits"] == COUNT
    assert (decodes(fixed), decodes(random)) == (COUNT, 2 * COUNT)
    assert 8 * 8 * 3 < fixed.stats()["cache_bytes"] / COUNT < 1000
    assert random.stats()["cache_bytes"] / COUNT > len(jpeg(60, 70, quality=95))
    random.close()
    assert random.stats()["cache_bytes"] == 0


@pytest.mark.parametrize("kind", ["tar", "compressed"])
@pytest.mark.parametrize("size", [8, 64])
def test_the_limit_holds_and_what_fits_is_still_used(tmp_path, kind, size):
    fields = {"image": sl.Image("jpg", size=size), "stored": sl.Bytes("jpg")}
    options = {"cache": "memory", "memory_cache_size": 60_000, "threads": 1}
    loader = sl.Loader(shards_of(tmp_path, kind), fields, 12, **options)
    for _ in range(2):
        assert all(loader.stats()["cache_bytes"] <= 60_000 for _ in loader)
    assert 0 < loader.stats()["cache_hits"] < COUNT


def test_corruption_in_a_kept_shard_is_reported_in_every_epoch(tmp_path):
    [tar] = numbered_shards(tmp_path, [9])
    write(tar, flip_byte(tar.read_bytes(), 3 * 1024 + 140))
    records = tfrecord_shard(tmp_path / "a", [{"cls": n} for n in range(9)])
    write(records, flip_byte(records.read_bytes(), 20))
    options = {"index": False, "on_error": "skip", "epochs": 3}
    expected = run([tar, records], NUMBER, 4, **options)
    assert len(expected[1]) >= 6
    assert run([tar, records], NUMBER, 4, cache="memory", **options) == expected


def test_a_stream_that_can_be_read_once_gives_many_epochs(tmp_path):
    [shard] = numbered_shards(tmp_path, [9])
    loader = sl.Loader(Unseekable(shard.read_bytes()), NUMBER, 4, cache="memory", epochs=3)
    assert flat(numbers(loader)) == list(range(9)) * 3


def test_a_shard_that_was_left_midway_is_not_taken_for_whole(tmp_path):
    [shard] = numbered_shards(tmp_path, [500])
    loader = sl.Loader(io.BytesIO(shard.read_bytes()), NUMBER, 4, cache="memory")
    take(loader, 2)
    assert flat(numbers(loader)) == list(range(500))


def test_the_sources_of_a_mix_are_kept_apart(tmp_path):
    mix = sl.Mix(numbered_shards(tmp_path, [5, 5]))
    assert run(mix, NUMBER, 4, steps_per_epoch=9, cache="memory") == run(
        mix, NUMBER, 4, steps_per_epoch=9
    )


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_forked_child_fills_a_cache_of_its_own(tmp_path):
    loader = sl.Loader(numbered_shards(tmp_path, [9]), NUMBER, 4, cache="memory")
    expected = numbers(loader)
    if (pid := os.fork()) == 0:
        try:
            is_right = numbers(loader) == numbers(loader) == expected
            os._exit(0 if is_right and loader.stats()["cache_hits"] == 9 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cache": "/tmp/shards"}, "cache_dir="),
        ({"cache": "memory", "memory_cache_size": 0}, "at least 1"),
        ({"cache": "memory", "cache_size": 9}, "memory_cache_size="),
    ],
)
def test_wrong_arguments_are_refused(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        sl.Loader(numbered_shards(tmp_path, [1]), NUMBER, 1, **options)
