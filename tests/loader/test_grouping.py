"""Which samples share a batch: `Buckets`, `Budget` and `weights=`."""

import collections
import functools
import gzip
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import bytes_read, encode, jpeg, tar_shard, write
from clips import clip

SIZES = [(32, 16), (24, 24), (16, 32)]
SHAPES = [(40, 20), (30, 29), (20, 42), (33, 30)]
LENGTHS = np.random.default_rng(0).lognormal(5, 0.8, 20_000).astype(int).clip(1, 2000)
photo = functools.cache(jpeg)


def shape_of(number):
    return SHAPES[number * 7 % 11 % 4]


def bucket_of(number):
    return SIZES[[0, 1, 2, 1][SHAPES.index(shape_of(number))]]


def shard(folder, count=203, bad=()):
    samples = [
        {
            "jpg": b"no image" if n in bad else photo(*shape_of(n)),
            "cls": str(n).encode(),
            "json": json.dumps(dict(zip(("h", "w"), shape_of(n), strict=True))).encode(),
        }
        for n in range(count)
    ]
    return tar_shard(folder / "a.tar", samples)


def streamed(path):
    return write(Path(f"{path}.gz"), gzip.compress(Path(path).read_bytes()))


def bucketed(source, size=8, by=None, **options):
    fields = {"image": sl.Image("jpg", size=sl.Buckets(SIZES, by=by)), "id": sl.Int("cls")}
    return sl.Loader(source, fields, size, **{"shuffle": True} | options)


def budgeted(size=64, count=20_000, **options):
    data = sl.Arrays(id=np.arange(count), length=LENGTHS[:count])
    budget = sl.Budget(sl.Int("length"), 4096)
    return sl.Loader(data, {"id": sl.Int("id")}, size, batch_by=budget, shuffle=True, **options)


def weighted(size=8, **options):
    weights = np.arange(200) % 4
    return sl.Loader(
        sl.Arrays(id=np.arange(200)), {"id": sl.Int("id")}, size, weights=weights, **options
    )


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def flat(lists):
    return sorted(itertools.chain(*lists))


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("by", [None, (sl.Int("json", path="h"), sl.Int("json", path="w"))])
def test_ranks_share_each_size_and_every_sample_comes_once_in_its_bucket(tmp_path, world_size, by):
    path = shard(tmp_path)
    loaders = [bucketed(path, by=by, rank=n, world_size=world_size) for n in range(world_size)]
    ranks = [list(loader) for loader in loaders]
    assert {len(own) for own in [*ranks, *loaders]} == {len(ranks[0])}
    assert flat(ids(itertools.chain(*ranks))) == list(range(203))
    for step in zip(*ranks, strict=True):
        sizes = {batch["image"].shape[1:3] for batch in step}
        assert len(sizes) == 1
        assert {bucket_of(n) for n in flat(ids(step))} == sizes


def test_a_bucket_has_the_pixels_of_that_size_also_from_the_memory_cache(tmp_path):
    for batch in bucketed(shard(tmp_path, 30), cache="memory", epochs=2):
        images = [photo(*shape_of(n)) for n in batch["id"]]
        wanted = sl.decode_images(images, sl.Image(size=batch["image"].shape[1:3]))
        np.testing.assert_array_equal(batch["image"], wanted)


@pytest.mark.parametrize(("size", "last"), [(4, "short"), (1, "short"), (1, "pad"), (1, "uneven")])
def test_a_bucket_with_too_few_samples_joins_its_neighbour(size, last):
    shapes = [(40, 20)] + [(30, 30)] * 10 + [(20, 40)] * (5 if last == "short" else 6)
    data = sl.Arrays(jpg=[photo(*own) for own in shapes], cls=np.arange(len(shapes)))
    batches = [b for n in range(4) for b in bucketed(data, size, rank=n, world_size=4, last=last)]
    real = [batch["id"][batch.get("__mask__", ...)] for batch in batches]
    assert flat(real) == list(range(len(shapes)))
    assert (32, 16) not in {batch["image"].shape[1:3] for batch in batches}


@pytest.mark.parametrize("is_streamed", [False, True])
def test_last_drops_or_pads_in_each_bucket(tmp_path, is_streamed):
    path = streamed(shard(tmp_path)) if is_streamed else shard(tmp_path)
    assert flat(ids(bucketed(path))) == list(range(203))
    counts = collections.Counter(map(bucket_of, range(203))).values()
    assert [*map(len, ids(bucketed(path, last="drop")))] == [8] * sum(n // 8 for n in counts)
    padded = list(bucketed(path, last="pad"))
    assert {len(batch["id"]) for batch in padded} == {8}
    assert flat(batch["id"][batch["__mask__"]] for batch in padded) == list(range(203))
    assert all({*map(bucket_of, b["id"])} == {b["image"].shape[1:3]} for b in padded)


def makers(folder):
    path = shard(folder)
    stream = streamed(path)
    return {
        "buckets": functools.partial(bucketed, path),
        "stream": functools.partial(bucketed, stream),
        "mix": functools.partial(bucketed, sl.Mix([path, stream]), steps_per_epoch=9),
        "budget": functools.partial(budgeted, count=500),
        "weights": weighted,
    }


@pytest.mark.parametrize("kind", ["buckets", "stream", "mix", "budget", "weights"])
@pytest.mark.parametrize("steps", [{}, {"steps_per_epoch": 37}])
def test_resume_is_exact_at_any_step(tmp_path, kind, steps):
    make = functools.partial(makers(tmp_path)[kind], epochs=2, threads=1, **steps)
    states, whole = [], []
    for batch in (loader := make()):
        whole.append(batch["id"].tolist())
        states.append(json.dumps(loader.state_dict()))
    assert len(whole) == (74 if steps else len(whole) if kind == "stream" else len(make()))
    assert max(map(len, states)) < 500
    for step in range(1, len(whole), 6):
        (resumed := make()).load_state_dict(json.loads(states[step - 1]))
        assert ids(resumed) == whole[step:]


@pytest.mark.parametrize("kind", ["buckets", "budget", "weights"])
def test_an_epoch_goes_on_across_other_world_and_batch_sizes(tmp_path, kind):
    make, seen, state = makers(tmp_path)[kind], [], None
    for world_size, size, steps in (2, 8, 3), (3, 5, 2), (2, 7, None):
        for rank in range(world_size):
            loader = make(size=size, rank=rank, world_size=world_size)
            if state:
                loader.load_state_dict(state)
            seen += ids(itertools.islice(loader, steps))
        state = loader.state_dict()
    assert flat(seen) == flat(ids(make()))


def test_states_of_other_groupings_are_refused(tmp_path):
    make = makers(tmp_path)
    loader = make["stream"]()
    list(itertools.islice(loader, 3))
    with pytest.raises(ValueError, match="must keep within an epoch"):
        make["stream"](size=4).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="other Buckets, batch_by= or weights="):
        budgeted(count=500, weights=np.ones(500)).load_state_dict(make["budget"]().state_dict())


def test_a_budget_pads_little_in_random_order_with_like_loads():
    loaders = [budgeted(256, rank=rank, world_size=2) for rank in range(2)]
    lengths, ranks = [*map(len, loaders)], [ids(loader) for loader in loaders]
    assert lengths == [*map(len, ranks)] == [lengths[0]] * 2
    assert flat(itertools.chain(*ranks)) == list(range(20_000))
    longest = np.array([[LENGTHS[own].max() for own in rank] for rank in ranks])
    loads = longest * [[*map(len, rank)] for rank in ranks]
    assert loads.max() <= 4096
    assert LENGTHS.sum() / loads.sum() > 0.95
    assert loads.mean() > 3500
    assert np.median(abs(np.log(longest[0] / longest[1]))) < 0.1
    assert abs(np.corrcoef(longest[0, 1:], longest[0, :-1])[0, 1]) < 0.2


def test_len_is_that_of_the_epoch_that_runs():
    loader, seen = budgeted(), set()
    for _ in range(4):
        before, during = len(loader), [len(loader) for _ in loader]
        assert during == [before] * before
        seen.add(before)
    assert len(seen) > 1


def test_a_budget_takes_the_lengths_of_lists_and_clips():
    tokens = [list(range(1 + n % 9)) for n in range(40)]
    clips = [clip("WAV", 800 * len(own), 8000) for own in tokens]
    data = sl.Arrays(tokens=tokens, wav=clips)
    fields = {"x": sl.Int("tokens", shape=None, pad=0), "clip": sl.Audio("wav", rate=1000)}
    for budget in sl.Budget("x", 18), sl.Budget(sl.Audio("wav"), 1.801):
        shapes = [batch["x"].shape for batch in sl.Loader(data, fields, 64, batch_by=budget)]
        assert shapes[:3] == [(2, 9), (2, 9), (2, 8)]
        assert sum(own[0] for own in shapes) == 40


@pytest.mark.parametrize("options", [{"ragged": True}, {"shape": None, "pad": 0}])
def test_a_budget_takes_the_length_of_a_default(options):
    data, field = sl.Arrays(x=[[1, 2], None] * 3), sl.Int("x", default=[101, 102], **options)
    assert len(sl.Loader(data, {"x": field}, 64, batch_by=sl.Budget("x", 6))) == 2


def test_a_budget_takes_the_pixels_of_images(tmp_path):
    path, size = shard(tmp_path, 40), sl.ImageSize("jpg")
    assert len(bucketed(path)) == 7  # Its cached proportions are not taken for pixels.
    batches = [own["x"] for own in sl.Loader(path, {"x": size}, 64, batch_by=sl.Budget(size, 4000))]
    assert sum(map(len, batches)) == 40
    *full, _ = (len(own) * own.prod(1).max() for own in batches)
    assert 3000 < min(full) <= max(full) <= 4000


def large(format, **options):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 600, 3), "u1")
    return encode(PIL.Image.fromarray(pixels), format, **options)


def sources_of(folder, image):
    (folder / "photos" / "a").mkdir(parents=True)
    for number in range(10):
        write(folder / "photos" / "a" / f"{number}.jpg", image)
    return sl.Dataset(tar_shard(folder / "a.tar", [{"jpg": image}] * 10)), sl.Folder(
        folder / "photos"
    )


@pytest.mark.parametrize(
    ("format", "options", "most"),
    [
        ("JPEG", {"quality": 100}, 20_000),
        ("JPEG", {"quality": 100, "icc_profile": bytes(70_000)}, 130_000),
        ("PNG", {}, 20_000),
        ("WEBP", {"lossless": True}, 20_000),
    ],
)
def test_sizes_come_from_headers(tmp_path, format, options, most):
    for data in sources_of(tmp_path, large(format, **options)):
        len(data)
        before = bytes_read()
        loader = sl.Loader(data, {"x": sl.Image("jpg", size=sl.Buckets(SIZES))}, 10)
        assert len(loader) == 1
        assert bytes_read() - before < 10 * most
        assert [own["x"].shape for own in loader] == [(10, 16, 32, 3)]


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("how", ["asked", "marked", "neither"])
def test_a_size_is_turned_as_its_image_is_wherever_that_says_so(tmp_path, format, how):
    exif = PIL.Image.Exif()
    exif[274] = 6
    mark = b"\0\0\0\x1bfreeshardline upright 1" * (how == "marked")
    image = sl.Image("jpg", size=sl.Buckets(SIZES), exif_transpose=how == "asked" or None)
    for data in sources_of(tmp_path, large(format, exif=exif) + mark):
        [batch] = sl.Loader(data, {"x": image}, 10)
        assert batch["x"].shape[1] == (16 if how == "neither" and format != "TIFF" else 32)


def test_weights_give_each_sample_its_share_and_a_crop_for_each_draw():
    counts = np.bincount(flat(ids(weighted(epochs=30))), minlength=200).reshape(50, 4)
    np.testing.assert_allclose(counts.mean(0), [0, 20, 40, 60], atol=1.5)
    assert not counts[:, 0].any()
    image = sl.Image("a", size=8, crop=sl.RandomResizedCrop())
    [batch] = sl.Loader(sl.Arrays(a=[photo(40, 40)] * 4), {"x": image}, 4, weights=[0, 1, 0, 0])
    assert len({own.tobytes() for own in batch["x"]}) == 4


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_sample_without_a_size_is_a_bad_one(tmp_path, is_streamed):
    path = shard(tmp_path, 40, bad=[7])
    path = streamed(path) if is_streamed else path
    for _ in "uncached", "cached":
        with pytest.raises(sl.DataError, match="field 'jpg'"):
            list(bucketed(path))
        with pytest.warns(sl.DataWarning, match="field 'jpg'"):
            assert flat(ids(bucketed(path, on_error="skip"))) == [n for n in range(40) if n != 7]


def test_sizes_are_cached_and_read_again_when_the_images_change(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "photos" / "a").mkdir(parents=True)
    fields = {"x": sl.Image("jpg", size=sl.Buckets(SIZES))}
    for shape, wanted in ((40, 20), (32, 16)), ((20, 40), (16, 32)):
        for number in range(20):
            write(tmp_path / "photos" / "a" / f"{number}.jpg", photo(*shape).ljust(2000, b"\0"))
        [batch] = sl.Loader(sl.Folder(tmp_path / "photos"), fields, 20)
        assert batch["x"].shape[1:3] == wanted
    write(tmp_path / "photos" / "a" / "7.jpg", photo(40, 20).ljust(2000, b"\0"))
    assert len(sl.Loader(sl.Folder(tmp_path / "photos"), fields, 20)) == 2
    golden = Path(__file__).parents[1] / "golden" / "measures-1" / "wide.slmeasures1"
    assert golden.read_bytes() in [own.read_bytes() for own in tmp_path.rglob("*.slmeasures1")]


def test_the_order_is_that_of_saved_states(tmp_path):
    firsts = [ids(make(size=3))[1] for make in makers(tmp_path).values()]
    assert firsts == [[23, 89, 199], [44, 75, 176], [89, 199, 52], [55, 109, 143], [171, 177, 17]]


def test_a_pickled_loader_has_the_same_batches(tmp_path):
    loader = bucketed(shard(tmp_path, 40))
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader)


def test_buckets_of_an_area():
    sizes = sl.Buckets(pixels=512 * 512).sizes
    assert {(512, 512), (256, 1024), (1024, 256), (448, 576)} < set(sizes)
    assert all(0.8 * 512**2 < h * w <= 512**2 and h % 64 == w % 64 == 0 for h, w in sizes)


def test_mistakes(tmp_path):
    path, fields = shard(tmp_path, 8), {"id": sl.Int("cls")}
    for message, make in {
        "same proportions": lambda: sl.Buckets([(8, 8), (16, 16)]),
        "is an area": lambda: sl.Buckets(pixels=512),
        "either Buckets or batch_by": lambda: bucketed(path, batch_by=sl.Budget("id", 9)),
        "does not go with Buckets": lambda: bucketed(
            path, None, shuffle=False, batch_sampler=[[0]]
        ),
        "3 weights for 8 samples": lambda: sl.Loader(path, fields, 2, weights=[1, 2, 3]),
        "at least 0": lambda: sl.Loader(path, fields, 2, weights=[-1] + [1] * 7),
        "need indexed data": lambda: sl.Loader(streamed(path), fields, 2, weights=[1] * 8),
        "sample 6 has the length 6": lambda: sl.Loader(
            path, fields, 2, batch_by=sl.Budget("id", 5)
        ),
        "one shape for all": lambda: sl.Loader(
            path, fields, 2, batch_by=sl.Budget(sl.Int("cls", shape=9, pad=0), 50)
        ),
        "for a Loader": lambda: sl.Dataset(path).column(sl.Image("jpg", size=sl.Buckets(SIZES))),
    }.items():
        with pytest.raises(ValueError, match=message):
            make()


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_many_samples_without_a_length_do_not_make_one_batch(on_error):
    data = sl.Arrays(id=np.arange(600), n=["?" if n < 60 else "170" for n in range(600)])
    options = {"batch_by": sl.Budget(sl.Int("n"), 2048), "on_error": on_error, "max_errors": 99}
    with pytest.warns(sl.DataWarning):
        batches = ids(sl.Loader(data, {"id": sl.Int("id")}, 512, shuffle=True, **options))
    assert set(flat(batches)) == set(range(60, 600))
    assert max(map(len, batches)) == 12


def test_ranks_are_evened_out_in_every_epoch_where_most_samples_fill_a_batch():
    data = sl.Arrays(id=np.arange(41), n=np.random.default_rng(0).integers(40, 100, 41))
    options = {
        "batch_by": sl.Budget(sl.Int("n"), 100),
        "shuffle": True,
        "epochs": 30,
        "world_size": 4,
    }
    ranks = [ids(sl.Loader(data, {"id": sl.Int("id")}, 8, rank=n, **options)) for n in range(4)]
    assert len({*map(len, ranks)}) == 1
    assert flat(itertools.chain(*ranks)) == sorted([*range(41)] * 30)
