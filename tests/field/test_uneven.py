"""Values whose shapes differ from sample to sample: padded, ragged, and measured by `Shape`."""

import json

import numpy as np
import pytest
import shardline as sl
from builders import npy, pillow_decode, png, tar_shard, tfrecord_shard
from tables import parquet

CLIPS = [np.arange(n * 3, dtype="f4").reshape(n, 3) + 1 for n in (2, 0, 4, 1)]
GRIDS = [np.full(shape, 7, "i2") for shape in [(1, 3), (4, 1), (2, 2), (3, 5)]]
TEXTS = ["a", "a bc def", "", "a bc"]


def padded(arrays, pad, shape=None):
    shape = shape or np.max([np.shape(own) for own in arrays], 0)
    whole = np.maximum(shape, np.max([np.shape(own) for own in arrays], 0))
    each = [
        np.pad(own, [(0, n) for n in whole - np.shape(own)], constant_values=pad) for own in arrays
    ]
    return np.stack(each)[:, *map(slice, shape)]


@pytest.fixture
def shard(tmp_path):
    samples = [
        {
            "clip.npy": npy(clip),
            "grid.npy": npy(grid),
            "raw": clip.tobytes(),
            "txt": text.encode(),
            "json": json.dumps({"clip": clip.tolist(), "grid": grid.tolist()}).encode(),
        }
        for clip, grid, text in zip(CLIPS, GRIDS, TEXTS, strict=True)
    ]
    return tar_shard(tmp_path / "a.tar", samples)


def load(source, field, size=4, **options):
    fields = {"shape": sl.Shape("x"), "x": field}
    return [(own["x"], own["shape"]) for own in sl.Loader(source, fields, size, **options)]


def keep(value, _):
    return value


OF_CLIPS = {
    "Array": lambda **options: sl.Array("clip.npy", **options),
    "Array of JSON": lambda **options: sl.Array("json", path="clip", dtype="f4", **options),
    "Float": lambda **options: sl.Float("clip.npy", **options),
    "Float of JSON": lambda **options: sl.Float("json", path="clip", **options),
    "Packed": lambda **options: sl.Packed("raw", "f4", **options),
}


@pytest.mark.parametrize("apply", [None, keep])
@pytest.mark.parametrize("kind", OF_CLIPS)
def test_a_first_axis_that_varies(shard, kind, apply):
    shapes = [[*clip.shape] for clip in CLIPS]
    field = OF_CLIPS[kind](shape=(None, 3), pad=-1, apply=apply)
    [(values, found)] = load(shard, field)
    np.testing.assert_array_equal(values, padded(CLIPS, -1), strict=True)
    np.testing.assert_array_equal(sl.Dataset(shard).column(field), values, strict=True)
    assert (found.dtype, found.tolist()) == (np.int64, shapes)
    assert [len(own[0]) for own, _ in load(shard, field, 2)] == [2, 4]
    field = OF_CLIPS[kind](shape=3, ragged=True, apply=apply)
    [((values, offsets), found)] = load(shard, field)
    np.testing.assert_array_equal(values, np.concatenate(CLIPS), strict=True)
    np.testing.assert_array_equal(sl.Dataset(shard).column(field)[0], values, strict=True)
    assert (offsets.tolist(), found.tolist()) == ([0, 2, 2, 6, 7], shapes)


@pytest.mark.parametrize("kind", OF_CLIPS)
def test_a_fixed_shape_pads_and_cuts(shard, kind):
    [(values, found)] = load(shard, OF_CLIPS[kind](shape=(3, 3), pad=np.nan))
    np.testing.assert_array_equal(values, padded(CLIPS, np.nan, (3, 3)), strict=True)
    assert found[:, 0].tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize("shape", [(None, None), (2, None), (None, 2), (2, 4)])
@pytest.mark.parametrize("source", [{"name": "grid.npy"}, {"name": "json", "path": "grid"}])
@pytest.mark.parametrize("kind", [sl.Array, sl.Int])
def test_any_axis_may_vary(shard, kind, source, shape):
    [(values, found)] = load(shard, kind(**source, shape=shape, pad=0, dtype="i2"))
    whole = [own or most for own, most in zip(shape, (4, 5), strict=True)]
    np.testing.assert_array_equal(values, padded(GRIDS, 0, whole), strict=True)
    assert found.tolist() == np.minimum([own.shape for own in GRIDS], whole).tolist()


def test_lists_of_records_and_tables(tmp_path):
    lists = [[1, 2], [3], [4, 5, 6]]
    records = tfrecord_shard(tmp_path / "a", [{"n": own} for own in lists])
    table = parquet(tmp_path / "a.parquet", {"n": lists, "deep": [[own, [9]] for own in lists]})
    for source in records, table:
        for field in sl.Int("n", shape=None, pad=0), sl.Array("n", pad=0):
            assert load(source, field)[0][0].tolist() == [[1, 2, 0], [3, 0, 0], [4, 5, 6]]
    [(values, _)] = load(table, sl.Int("deep", shape=(None, None), pad=0))
    assert values[1].tolist() == [[3, 0, 0], [9, 0, 0]]
    [(values, _)] = load(records, sl.Int("n", shape=[None], pad=0, one_hot=7))
    assert values.argmax(2).tolist() == [[1, 2, 0], [3, 0, 0], [4, 5, 6]]


@pytest.mark.parametrize(
    "field",
    [
        sl.Int("n", shape=None, pad=9, default=[]),
        sl.Int("n", shape=2, pad=9, default=[]),
        sl.Array("n", pad=9, default=[]),
        sl.Packed("raw", "i8", None, pad=9, default=[]),
    ],
)
def test_a_default_is_padded_and_measured_as_a_value_is(tmp_path, field):
    samples = [{"n": b"[1, 2]", "raw": np.array([1, 2]).tobytes()}, {"other": b""}]
    [(values, found)] = load(tar_shard(tmp_path / "a.tar", samples), field)
    assert (values.tolist(), found.tolist()) == ([[1, 2], [9, 9]], [[2], [0]])


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_images_and_their_masks(tmp_path, layout):
    sizes = [(4, 9), (7, 3)]
    samples = [{"png": png(*size), "seg.png": png(*size, mode="L")} for size in sizes]
    fields = {
        "image": sl.Image("png", pad=5, layout=layout),
        "mask": sl.Mask("seg.png", fill=-1),
        "size": sl.Shape("mask"),
    }
    [batch] = sl.Loader(tar_shard(tmp_path / "a.tar", samples), fields, 2)
    images = batch["image"].transpose(0, 2, 3, 1) if layout == "CHW" else batch["image"]
    np.testing.assert_array_equal(images, padded([pillow_decode(own["png"]) for own in samples], 5))
    masks = [
        np.reshape(pillow_decode(own["seg.png"], "L"), size)
        for own, size in zip(samples, sizes, strict=True)
    ]
    np.testing.assert_array_equal(batch["mask"], padded([own.astype(int) for own in masks], -1))
    assert batch["size"].tolist() == [[4, 9], [7, 3]]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_an_array_that_cannot_be_joined_is_a_bad_sample(tmp_path, on_error):
    arrays = [np.ones(9, "f8"), np.ones(1, "f4"), np.ones(2, "f4"), np.ones((9, 9), "f4")]
    path = tar_shard(
        tmp_path / "a.tar", [{"npy": npy(own)} for own in [*arrays[:3], *arrays[1:3] * 9]]
    )
    with pytest.raises(sl.DataError, match=r"sample '000000'.*float64.*pass dtype=$"):
        load(path, sl.Array("npy", pad=0))
    with pytest.warns(sl.DataWarning):
        values, _ = load(path, sl.Array("npy", pad=0), on_error=on_error)[0]
    assert values.shape == (3 + (on_error == "replace"), 2)


def tokenizer(text, _):
    ids = [len(word) for word in text.split()]
    return {"input_ids": ids, "attention_mask": [1] * len(ids), "length": len(ids)}


def test_a_tokenizers_dicts(shard):
    [(found, shapes)] = load(shard, sl.Text("txt", apply=tokenizer, pad=9))
    assert {key: own.tolist() for key, own in found.items()} == {
        "input_ids": [[1, 9, 9], [1, 2, 3], [9, 9, 9], [1, 2, 9]],
        "attention_mask": [[1, 0, 0], [1, 1, 1], [0, 0, 0], [1, 1, 0]],
        "length": [1, 3, 0, 2],
    }
    assert shapes["input_ids"].tolist() == [[1], [3], [0], [2]]
    [(found, shapes)] = load(shard, sl.Text("txt", apply=tokenizer, pad=9, shape=2))
    assert (found["input_ids"].shape, shapes["input_ids"].max()) == ((4, 2), 2)
    values, offsets = load(shard, sl.Text("txt", apply=tokenizer, ragged=True))[0][0]["input_ids"]
    assert (values.tolist(), offsets.tolist()) == ([1, 1, 2, 3, 1, 2], [0, 1, 4, 4, 6])


@pytest.mark.parametrize("options", [{"pad": 0}, {"ragged": True}])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_the_type_of_a_column_is_the_same_in_every_batch(shard, size, options):
    field = sl.Text("txt", apply=lambda text, _: [*text.encode()], **options)
    columns = [
        own[0] if "ragged" in options else own for own, _ in load(shard, field, size, threads=1)
    ]
    assert {(own.dtype, own.ndim) for own in columns} == {(np.dtype("i8"), 1 + ("pad" in options))}


@pytest.mark.parametrize(
    "field",
    [
        sl.Array("clip.npy"),
        sl.Array("clip.npy", apply=keep),
        sl.Text("txt", apply=tokenizer),
        sl.Json("json", apply=lambda own, _: np.array(own["grid"])),
    ],
)
def test_uneven_shapes_with_neither_name_both_and_no_skipping(shard, field):
    with pytest.raises((ValueError, sl.DataError), match=r"pad=.*ragged=True$"):
        load(shard, field)


def test_results_of_two_kinds_are_refused_though_no_batch_has_both(shard):
    with pytest.raises(TypeError, match="gave both"):
        load(shard, sl.Text("txt", apply=lambda text, _: len(text) or None), 1)


def test_documents_stay_a_list(shard):
    [batch] = sl.Loader(shard, {"x": sl.Json("json", apply=keep)}, 4)
    assert batch["x"][0]["grid"] == [[7, 7, 7]]


@pytest.mark.parametrize("options", [{"pad": 0}, {"ragged": True}, {"ragged": True, "shape": 2}])
def test_an_empty_list_or_default_fits_any_batch(tmp_path, options):
    samples = [{"a": b""}, {"npy": npy(np.ones((3, 2), "i2"))}, {"a": b""}, {"npy": b"[]"}]
    loader = sl.Loader(
        tar_shard(tmp_path / "a.tar", samples),
        {"x": sl.Array("npy", default=[], **options), "shape": sl.Shape("x")},
        2,
        threads=1,
    )
    batches = list(loader)
    values = [own["x"] if "pad" in options else own["x"][0] for own in batches]
    assert {(own.dtype.name, own.ndim) for own in values} == {("int16", 2 + ("pad" in options))}
    assert [own["shape"][:, 0].tolist() for own in batches] == [[0, 3], [0, 0]]


def test_lists_in_json_have_one_dtype_and_lose_no_digits(tmp_path):
    samples = [{"json": own} for own in (b"[1]", b"[true, 1.5]", b"[9007199254740993]")]
    data = sl.Dataset(tar_shard(tmp_path / "a.tar", samples))
    assert data[:2].column(sl.Array("json", pad=0)).tolist() == [[1, 0], [1, 1.5]]
    with pytest.raises(sl.DataError, match="integer dtype="):
        data.column(sl.Array("json", pad=0))


def test_other_results_stay_what_they_are(shard):
    def results(result, **options):
        return sl.Dataset(shard).column(
            sl.Int("json", path="grid.0.0", apply=lambda *_: result, **options)
        )

    assert results([(1, "a")], ragged=True)[0] == [(1, "a")] * 4
    assert results([[1], [2, 3]], ragged=True)[0][:2] == [[1], [2, 3]]
    assert results({"id": 1, "tags": []}) == [{"id": 1, "tags": []}] * 4


def test_a_function_never_gets_both_strings_and_lists(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"json": b'{"c": ["a"]}'}, {"json": b'{"c": "bird"}'}])
    with pytest.raises(TypeError, match="both strings and lists"):
        load(path, sl.Text("json", path="c", ragged=True, apply=keep))


def test_transform_stores_results_in_the_shape_that_a_loader_gives(shard, tmp_path):
    field = sl.Text("txt", apply=lambda text, _: tokenizer(text, _)["input_ids"], shape=2, pad=9)
    sl.transform(shard, tmp_path / "b.tar", {"ids.npy": field})
    stored = sl.Dataset(tmp_path / "b.tar").column(sl.Array("ids.npy"))
    assert (
        stored.tolist()
        == sl.Dataset(shard).column(field).tolist()
        == [[1, 9], [1, 2], [9, 9], [1, 2]]
    )


def test_the_dtype_of_results_follows_from_their_own_batch():
    field = sl.Int("n", apply=lambda n, _: n / 2 if n % 2 else 0)
    batches = sl.Loader(sl.Arrays(n=np.arange(8)), {"x": field}, 1)
    assert [own["x"].dtype for own in batches] == ["i8", "f8"] * 4
