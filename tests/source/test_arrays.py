"""Arrays, and iterables of dicts."""

import itertools
import pickle

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import shardline as sl
from builders import jpeg, numbered_shards, pattern, pillow_decode, png
from loops import NUMBER, flat, numbers, ranks, take


def only_batch(source, fields):
    [batch] = sl.Loader(source, fields, 100)
    return batch


CUBE = np.arange(120).reshape(5, 4, 6)


@pytest.mark.parametrize(
    "array",
    [
        CUBE,
        CUBE.astype(">f4"),
        CUBE[::2, :, ::-1],
        np.asfortranarray(CUBE),
        CUBE % 2 > 0,
        CUBE[0, 0],
    ],
)
def test_rows_come_out_as_they_went_in(array):
    batch = only_batch(sl.Arrays(x=array), {"x": sl.Array("x")})
    np.testing.assert_array_equal(batch["x"], array)
    assert batch["x"].dtype.name == array.dtype.name


def test_number_fields_convert_and_refuse_what_does_not_fit():
    data = sl.Arrays(x=CUBE.astype(np.uint8), y=[0, 1, 2, 1, 300])
    fields = {"x": sl.Float("x", shape=(4, 6)), "y": sl.Int("y", one_hot=301)}
    batch = only_batch(data, fields | {"z": sl.Packed("x", "uint8", 24, scale=0.5)})
    np.testing.assert_array_equal(batch["x"], CUBE.astype(np.float32), strict=True)
    np.testing.assert_array_equal(batch["z"], CUBE.reshape(5, 24) / 2)
    assert batch["y"].argmax(1).tolist() == [0, 1, 2, 1, 300]
    with pytest.raises(sl.DataError, match="300"):
        data.column(sl.Int("y", dtype="uint8"))


def test_pixels_are_cropped_as_those_of_an_encoded_image_are():
    files = [png(20, 30, seed=n) for n in range(4)]
    pixels = np.stack([pillow_decode(file) for file in files])
    field = {"image": sl.Image("x", size=8, crop=sl.RandomResizedCrop(), hflip=0.5)}
    from_pixels, from_files = (only_batch(sl.Arrays(x=x), field)["image"] for x in (pixels, files))
    np.testing.assert_array_equal(from_pixels, from_files)


def test_a_dataframes_columns_keep_large_integers_and_gaps():
    frame = pd.DataFrame(
        {
            "id": pd.array([2**62 + 1, None, 3], "Int64"),
            "name": ["é", None, "c"],
            "kind": pd.Categorical(["u", "v", "u"]),
            "tokens": [np.array([1, 2]), [], [3]],
            7: [0.5, 1, 2],
        }
    ).set_axis([9, 8, 7])
    fields = {
        "id": sl.Int("id", default=-1),
        "name": sl.Text("name", default="?"),
        "kind": sl.Text("kind"),
        "tokens": sl.Int("tokens", shape=2, pad=0),
        "x": sl.Float("7"),
    }
    batch = only_batch(sl.Arrays(frame), fields)
    assert batch["id"].tolist() == [2**62 + 1, -1, 3]
    assert (batch["name"], batch["kind"]) == (["é", "?", "c"], ["u", "v", "u"])
    assert (batch["tokens"].tolist(), batch["x"].tolist()) == (
        [[1, 2], [0, 0], [3, 0]],
        [0.5, 1, 2],
    )


def test_a_sample_is_a_dict_of_rows_also_in_a_subset():
    data = sl.Arrays(np.rec.fromarrays([[1, 2, 3]], names="a"), b=np.array(["x", "y", "z"]))
    assert list(data[::-2]) == [{"a": 3, "b": "z"}, {"a": 1, "b": "x"}]
    with pytest.raises(IndexError):
        data[3]


def test_a_memory_map_is_neither_copied_nor_pickled_whole(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100_000))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r+")
    data = sl.Arrays(x=mapped).select([5, 99_999])
    mapped[5] = -1
    stored = pickle.dumps(data)
    assert len(stored) < 2000
    for one in data, pickle.loads(stored):
        assert one.column(sl.Int("x")).tolist() == [-1, 99_999]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: sl.Arrays(x=[1, 2], y=[1]), ValueError, "1 rows, but .x. has 2"),
        (lambda: sl.Arrays(), ValueError, "at least one"),
        (lambda: sl.Arrays(CUBE), TypeError, "need names"),
        (lambda: sl.Arrays(x=3), TypeError, "a row for each"),
        (lambda: sl.Arrays(x=np.zeros(2, "M8[s]")), TypeError, "datetime64"),
        (lambda: sl.Arrays(x=[object()]), TypeError, "must be numbers"),
        (lambda: sl.Loader({"cls": [1]}, NUMBER, 1), TypeError, r"sl\.Arrays"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


# Iterables


def counting(count=10):
    return ({"cls": n} for n in range(count))


def test_values_of_every_usual_kind_reach_their_fields(torch):
    palette = pattern(6, 5).quantize(4)
    sample = {
        "__key__": "first",
        "jpg": jpeg(6, 5),
        "pil": pattern(6, 5),
        "palette": palette,
        "tensor": torch.arange(3),
        "flag": True,
        "tags": ["a", "b"],
        "meta": {"size": [np.int64(4), 5]},
        "none": None,
    }
    fields = {
        "key": sl.Key(),
        **{name: sl.Image(name) for name in ("jpg", "pil", "palette")},
        "mask": sl.Mask("palette", like="pil"),
        "tensor": sl.Array("tensor"),
        "flag": sl.Int("flag"),
        "tags": sl.Text("tags", shape=2),
        "size": sl.Int("meta", path="size.0"),
        "none": sl.Float("none", default=0.5),
    }
    batch = {name: column[0] for name, column in only_batch([sample], fields).items()}
    np.testing.assert_array_equal(batch.pop("jpg"), pillow_decode(sample["jpg"]))
    np.testing.assert_array_equal(batch.pop("pil"), sample["pil"])
    np.testing.assert_array_equal(batch.pop("palette"), palette.convert("RGB"))
    np.testing.assert_array_equal(batch.pop("mask"), palette)
    assert batch.pop("tensor").tolist() == [0, 1, 2]
    assert batch == {"key": "first", "flag": 1, "tags": ["a", "b"], "size": 4, "none": 0.5}


def test_a_pillow_image_that_is_not_rgb_gives_its_colours():
    cyan = PIL.Image.new("CMYK", (2, 2), (255, 0, 0, 0))
    assert only_batch([{"x": cyan}], {"x": sl.Image("x")})["x"][0][0, 0].tolist() == [0, 255, 255]


@pytest.mark.parametrize("source", [counting, list(counting())], ids=["function", "list"])
def test_each_epoch_is_a_new_pass_in_a_new_order(source):
    loader = pickle.loads(pickle.dumps(sl.Loader(source, NUMBER, 4, shuffle=True)))
    first, second = flat(numbers(loader)), flat(numbers(loader))
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_a_generator_gives_one_pass_and_refuses_a_second():
    loader = sl.Loader(counting(), NUMBER, 4)
    assert flat(numbers(loader)) == list(range(10))
    with pytest.raises(sl.ReadError, match="only once"):
        list(loader)


def test_an_iterable_that_uses_up_what_it_wraps_loses_no_sample():
    class Queue:
        left = counting(4)

        def __iter__(self):
            yield from self.left

    assert numbers(sl.Loader(Queue(), NUMBER, 9)) == [[0, 1, 2, 3]]


def test_wide_values_are_not_narrowed():
    deep = PIL.Image.new("I", (1, 1), 70_000)
    assert only_batch([{"x": deep}], {"x": sl.Array("x")})["x"].tolist() == [[[70_000]]]
    assert sl.Arrays(x=[1, 2.5]).column(sl.Array("x")).tolist() == [1, 2.5]


def test_an_endless_generator_is_read_as_far_as_needed():
    with sl.Loader(({"cls": n} for n in itertools.count()), NUMBER, 3) as loader:
        assert numbers(take(loader, 2)) == [[0, 1, 2], [3, 4, 5]]


def test_ranks_share_an_iterable_and_it_resumes():
    options = {"batch_size": 2, "shuffle": True, "steps_per_epoch": 10}
    loaders = ranks(lambda: counting(40), 2, **options)
    assert sorted(n for loader in loaders for n in flat(numbers(loader))) == list(range(40))
    whole, stopped, fresh = (sl.Loader(counting, NUMBER, **options) for _ in range(3))
    before = numbers(take(stopped, 3))
    fresh.load_state_dict(stopped.state_dict())
    assert before + numbers(fresh) == numbers(whole)


def test_iterables_mix_with_shards_and_a_generator_of_paths_still_names_shards(tmp_path):
    shards = iter(numbered_shards(tmp_path, [2, 2]))
    loader = sl.Loader(sl.Mix([shards, [{"cls": 9}]]), NUMBER, 8, steps_per_epoch=1)
    assert sorted(flat(numbers(loader))) == [0, 1, 2, 3, 9, 9, 9, 9]


def test_an_exception_comes_after_the_samples_before_it_and_is_never_skipped():
    def failing():
        yield from counting(4)
        raise KeyError("ours")

    batches = iter(sl.Loader(failing, NUMBER, 2, on_error="skip"))
    assert numbers([next(batches)]) == [[0, 1]]
    with pytest.raises(KeyError, match="ours"):
        list(batches)
    with pytest.raises(TypeError, match="sample 1 of the iterable is no dict"):
        list(sl.Loader([{"cls": 1}, (2,)], NUMBER, 2))
    with pytest.raises(sl.DataError, match=r"missing.*label"):
        list(sl.Loader([{"label": 1}], NUMBER, 2))
