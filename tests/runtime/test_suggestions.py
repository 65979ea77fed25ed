"""A mistake's message says what was probably meant."""

import io

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, npy, numbered_shards, png, tar_bytes, tar_shard, tfrecord_shard
from loops import NUMBER


def stream():
    return io.BytesIO(tar_bytes([("a.cls", b"1")]))


def loader(**options):
    return sl.Loader(stream(), NUMBER, **{"batch_size": 1} | options)


MAKERS = {
    "Loader": loader,
    "read_tar": lambda **options: sl.read_tar(stream(), **options),
    "read_tfrecord": lambda **options: sl.read_tfrecord(stream(), **options),
    "Dataset": lambda **options: sl.Dataset([], **options),
    "Image": lambda **options: sl.Image("jpg", size=8, **options),
    "Int": lambda **options: sl.Int("cls", **options),
    "Float": lambda **options: sl.Float("cls", **options),
    "Text": lambda **options: sl.Text("txt", **options),
    "Json": lambda **options: sl.Json("json", **options),
    "Bytes": lambda **options: sl.Bytes("bin", **options),
    "Array": lambda **options: sl.Array("npy", **options),
    "Packed": lambda **options: sl.Packed("bin", "uint8", (1,), **options),
    "RandomResizedCrop": sl.RandomResizedCrop,
    "CenterCrop": sl.CenterCrop,
    "Mix": lambda **options: sl.Mix([stream()], **options),
    "decode_images": lambda **options: sl.decode_images([], sl.Image(size=8), **options),
    "set_limits": sl.set_limits,
}


@pytest.mark.parametrize(
    ("maker", "typed", "meant"),
    [
        ("Loader", "shufle", "shuffle"),
        ("Loader", "batchsize", "batch_size"),
        ("Loader", "num_workers", "threads"),
        ("Loader", "drop_last", "last"),
        ("read_tar", "field", "fields"),
        ("read_tfrecord", "on_errors", "on_error"),
        ("Dataset", "indexes", "index"),
        ("Image", "h_flip", "hflip"),
        ("Int", "d_type", "dtype"),
        ("Float", "shapes", "shape"),
        *((maker, "defualt", "default") for maker in ("Text", "Json", "Bytes", "Array")),
        ("Packed", "scales", "scale"),
        ("RandomResizedCrop", "ratios", "ratio"),
        ("CenterCrop", "size", "resize"),
        ("Mix", "weight", "weights"),
        ("decode_images", "thread", "threads"),
        ("set_limits", "max_pixels", "pixels"),
    ],
)
def test_mistyped_keyword(maker, typed, meant):
    with pytest.raises(TypeError, match=f"{typed}.*did you mean .{meant}.\\?"):
        MAKERS[maker](**{typed: 1})


@pytest.mark.parametrize(
    ("maker", "option", "typed", "meant"),
    [
        ("Loader", "last", "padded", "pad"),
        ("Loader", "on_error", "replce", "replace"),
        ("Loader", "shuffle", "globl", "global"),
        ("read_tar", "on_error", "Skip", "skip"),
        ("read_tfrecord", "io", "map", "mmap"),
        ("Dataset", "on_error", "skipp", "skip"),
        ("Image", "layout", "chw", "CHW"),
        ("Image", "mode", "rgb", "RGB"),
        ("Image", "interpolation", "bi-cubic", "bicubic"),
        ("Image", "dtype", "flaot16", "float16"),
        ("Int", "dtype", "itn32", "int32"),
    ],
)
def test_mistyped_choice(maker, option, typed, meant):
    with pytest.raises((TypeError, ValueError), match=f"did you mean .{meant}.\\?"):
        MAKERS[maker](**{option: typed})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("JSON", "Json"), ("read_tfrecords", "read_tfrecord"), ("DataLoader", "Loader")],
)
def test_mistyped_name(typed, meant):
    with pytest.raises(AttributeError, match=f"did you mean .{meant}.\\?"):
        getattr(sl, typed)


def test_nothing_is_suggested_for_what_is_like_nothing():
    with pytest.raises(TypeError, match="zzz") as keyword:
        loader(zzz=1)
    with pytest.raises(AttributeError, match="zzz") as name:
        _ = sl.zzz
    assert "did you mean" not in f"{keyword.value} {name.value}"


def error_of(path, field):
    with pytest.raises(sl.DataError) as caught:
        list(sl.Loader(path, {"x": field}, batch_size=1))
    return str(caught.value).replace(str(path), "")


VALUES = {
    "jpeg": jpeg(8, 8),
    "png": png(8, 8),
    "npy": npy(np.arange(3)),
    "json": b'{"label": 3}',
    "words": b"a dog",
    "digits": b"12",
}


@pytest.mark.parametrize("build", [tar_shard, tfrecord_shard])
@pytest.mark.parametrize(
    ("field", "value", "meant"),
    [
        ("Int", "jpeg", "Image"),
        ("Text", "png", "Image"),
        ("Json", "jpeg", "Image"),
        ("Array", "png", "Image"),
        ("Text", "npy", "Array"),
        ("Image", "npy", "Array"),
        ("Image", "json", "Json"),
        ("Int", "json", "path="),
        ("Int", "words", "Text"),
        ("Json", "words", "Text"),
        ("Image", "digits", "Int"),
    ],
)
def test_field_of_the_wrong_type_suggests_the_right_one(tmp_path, build, field, value, meant):
    path = build(tmp_path / "shard", [{"x": VALUES[value]}])
    assert meant in error_of(path, getattr(sl, field)("x"))


@pytest.mark.parametrize(
    ("field", "value", "meant"),
    [("Text", 3, "Int"), ("Image", 0.5, "Float"), ("Int", 0.5, "Float")],
)
def test_feature_of_another_kind_suggests_its_field(tmp_path, field, value, meant):
    path = tfrecord_shard(tmp_path / "shard", [{"x": value}])
    assert meant in error_of(path, getattr(sl, field)("x"))


@pytest.mark.parametrize("build", [tar_shard, tfrecord_shard])
def test_missing_field_lists_those_present(tmp_path, build):
    message = error_of(build(tmp_path / "shard", [{"jpeg": b"1", "json": b"2"}]), sl.Bytes("cls"))
    assert all(name in message for name in ("cls", "jpeg", "json"))
    assert "dot" not in message


def test_missing_field_hints_at_a_dot_in_the_file_name(tmp_path):
    message = error_of(tar_shard(tmp_path / "shard", [{"v2.jpg": b"1"}]), sl.Bytes("jpg"))
    assert "v2.jpg" in message
    assert "dot" in message


@pytest.mark.parametrize(
    "make", [sl.read_tar, sl.Dataset, lambda shards: sl.Loader(shards, NUMBER, batch_size=1)]
)
def test_every_gap_in_a_brace_range_is_reported_at_construction(tmp_path, make):
    paths = numbered_shards(tmp_path, [1] * 40)
    gaps = paths[1::3]
    for path in gaps:
        path.unlink()
    with pytest.raises(FileNotFoundError) as caught:
        make(f"{tmp_path}/shard-{{0..39}}.tar")
    assert [path for path in paths if path.name in str(caught.value)] == gaps


def test_torchvisions_habits_get_advice():
    with pytest.raises(TypeError, match=r"sl\.Image\(size=\.\.\., crop=sl\.CenterCrop\(\)\)"):
        sl.CenterCrop(224)
    with pytest.raises(TypeError, match="hflip is a probability"):
        sl.Image("jpg", size=224, hflip=True)


@pytest.mark.parametrize("made", [sl.TarWriter, sl.TFRecordWriter, sl.Json, sl.Array])
def test_unknown_keyword_names_the_class_that_was_called(made):
    with pytest.raises(TypeError, match=rf"^{made.__name__}\(\) has no argument 'colour'"):
        made("a", colour=1)
