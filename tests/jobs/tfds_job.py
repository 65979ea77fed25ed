"""Has TFDS prepare datasets in the folder `argv[1]`, and pickles what TFDS reads from them."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

# TFDS and TensorFlow would otherwise look for Google's servers.
os.environ |= {"NO_GCE_CHECK": "true", "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy"}

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()

F, ROOT = tfds.features, Path(sys.argv[1])
IN_ORDER = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
ENCODINGS = ["none", "bytes", "zlib"]


def prepare(dataset, described, splits, *, shards=1, keys=None, **options):
    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name, VERSION = dataset, tfds.core.Version("1.0.0")

        def _info(self):
            features = F.FeaturesDict(described)
            return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=keys)

        def _split_generators(self, _):
            return {name: self._generate_examples(own) for name, own in splits.items()}

        def _generate_examples(self, examples):
            yield from enumerate(examples)

    builder = Builder(data_dir=ROOT, **options)
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    builder.download_and_prepare(download_config=config)
    return builder


def flat(example, prefix=""):
    for key, value in example.items():
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{key}/")
        elif isinstance(value, tf.RaggedTensor):
            yield f"{prefix}{key}/ragged_flat_values", value.flat_values.numpy()
            for level, lengths in enumerate(value.nested_row_lengths()):
                yield f"{prefix}{key}/ragged_row_lengths_{level}", lengths.numpy()
        elif isinstance(value, np.ndarray | np.generic | bytes):
            yield prefix + key, value
        else:  # a Dataset feature
            steps = list(value)
            yield from flat({n: np.stack([s[n] for s in steps]) for n in steps[0]}, f"{key}/")


def read(builder):
    return [
        dict(flat(one)) for one in tfds.as_numpy(builder.as_dataset("train", read_config=IN_ORDER))
    ]


def numbers(rng, dtype, *shape):
    if dtype in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = np.asarray(rng.normal(size=shape))
    return np.asarray(values > 0) if dtype == "bool" else values.astype(dtype)


def tensor(dtype, *shape, encoding="none"):
    return F.Tensor(shape=shape, dtype=np.dtype(dtype).type, encoding=encoding)


def rich_features(n):
    """Each feature, with its value in sample `n`."""
    rng, some = np.random.default_rng(n), n % 3
    boxes = {"bbox": F.BBoxFeature(), "label": F.ClassLabel(names=["ear", "tail"]), "tag": F.Text()}
    box = {"bbox": F.BBox(0.1, 0.2, 0.5, 0.3 + n / 10), "label": n % 2, "tag": f"tag {n}"}
    steps = {"reward": np.float64, "state": tensor("uint16", 2, encoding="zlib")}
    return {
        **{
            f"{dtype}_{encoding}": (
                tensor(dtype, 2, 3, encoding=encoding),
                numbers(rng, dtype, 2, 3),
            )
            for dtype in DTYPES
            for encoding in ENCODINGS
            if dtype != "uint32" or encoding == "none"  # which TensorFlow cannot decode
        },
        **{dtype: (F.Scalar(np.dtype(dtype).type), numbers(rng, dtype)) for dtype in DTYPES},
        **{
            f"rows_{encoding}": (
                tensor("int16", 2, None, encoding=encoding),
                numbers(rng, "int16", 2, some + 1),
            )
            for encoding in ENCODINGS
        },
        **{
            f"dynamic_{encoding}": (
                tensor("float64", None, None, 2, encoding=encoding),
                numbers(rng, "float64", some, n + 1, 2),
            )
            for encoding in ENCODINGS[1:]
        },
        "frames": (
            F.Sequence(tensor("uint8", None, None, encoding="zlib")),
            list(numbers(rng, "uint8", some + 1, 2, n + 1)),
        ),
        "depth": (
            F.Image(shape=(None, None, 1), dtype=np.float32),
            numbers(rng, "float32", 2, n + 1, 1),
        ),
        "pair": (F.Sequence(tensor("int32", 3), length=2), numbers(rng, "int32", 2, 3)),
        "masks": (
            F.Sequence(tensor("bool", 3, encoding="bytes")),
            numbers(rng, "bool", some + 1, 3),
        ),
        "objects": (F.Sequence(boxes), [box] * some),
        "meta": ({"size": {"width": np.int32}}, {"size": {"width": n}}),
        "lists": (F.Sequence(F.Sequence(np.int32)), [[n] * k for k in range(some + 1)]),
        "cubes": (
            F.Sequence(F.Sequence(F.Sequence(tensor("float32", 2)))),
            [[list(numbers(rng, "float32", k + 1, 2))] * 2 for k in range(some + 1)],
        ),
        "steps": (
            F.Dataset(steps),
            [{"reward": k / 4, "state": numbers(rng, "uint16", 2)} for k in range(some + 1)],
        ),
        "audio": (F.Audio(), numbers(rng, "int64", n + 1)),
        "words": (F.Translation(["de", "en"]), {"de": f"Zahl {n}", "en": f"number {n}"}),
        "any_words": (F.TranslationVariableLanguages(["de", "en"]), {"de": "ja", "en": "yes"}),
        "image": (F.Image(encoding_format="png"), numbers(rng, "uint8", 5, 6, 3)),
        "label": (F.ClassLabel(names=["cat", "dog", "red fox"]), some),
    }


def rich():
    examples = [{name: pair[1] for name, pair in rich_features(n).items()} for n in range(6)]
    features = {name: pair[0] for name, pair in rich_features(0).items()}
    return read(prepare("rich", features, {"train": examples}, shards=2))


def older_forms():
    """The same shards with features.json in each earlier form, which TFDS still reads."""

    def old(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    def message(kind, name, content):
        return old(kind) | {"content": content, "proto_cls": f"tensorflow_datasets.{name}"}

    features = {
        "label": F.ClassLabel(names=["no", "yes"]),
        "depth": tensor("uint16", None, 2, encoding="zlib"),
        "boxes": F.Sequence(F.BBoxFeature()),
        "text": F.Text(),
    }
    rng, box = np.random.default_rng(0), F.BBox(0.0, 0.25, 0.5, 1.0)
    examples = [
        {"label": n % 2, "depth": numbers(rng, "uint16", n + 1, 2), "boxes": [box] * n, "text": "a"}
        for n in range(3)
    ]
    builder = prepare("forms", features, {"train": examples})
    children = {
        "label": old("class_label_feature.ClassLabel", num_classes=2),
        "depth": old("feature.Tensor", shape=[None, 2], dtype="uint16", encoding="zlib"),
        "boxes": old(
            "sequence_feature.Sequence", feature=old("bounding_boxes.BBoxFeature"), length=None
        ),
        "text": old("text_feature.Text"),
    }
    whole = builder.info.features.to_json()
    depth = message(
        "tensor_feature.Tensor", "TensorFeature", json.dumps(features["depth"].to_json()["content"])
    )
    forms = {
        "classes": old("features_dict.FeaturesDict", **children),
        "messages": whole,
        "mixed": old("features_dict.FeaturesDict", **children | {"depth": depth}),
        "json_feature": {
            "pythonClassName": whole["type"],
            "jsonFeature": {"json": json.dumps(children)},
        },
    }
    found = {}
    for name, form in forms.items():
        folder = shutil.copytree(builder.data_dir, ROOT / f"form-{name}")
        (folder / "features.json").write_text(json.dumps(form))
        found[name] = read(tfds.builder_from_directory(folder))
    return found


def slices():
    """The ids that each split selects, or None where TFDS refuses it."""
    ids = {"train": range(50), "test": range(100, 110), "extra-1": range(200, 205)}
    splits = {name: [{"id": n} for n in own] for name, own in ids.items()}
    builder = prepare("numbered", {"id": np.int64}, splits, shards=4)

    def select(split):
        try:
            return [int(one["id"]) for one in builder.as_dataset(split, read_config=IN_ORDER)]
        except (ValueError, TypeError, NotImplementedError, AssertionError):
            return None

    selectors = """
        :90% 90%: :1% :3% :5% 7%:9% 33.3%:66.6% .5%:50.% -10%: :-15% -1%: 10:50% 10%:50 :100% :101%
        -101%: 10:-5 :50 :51 -50: -51: 1_0:2_0 1__0: 5:5 30:10 1.5: 3 50% : 1:2:3 a: %: --1: 0:
        0shard 3shard 4shard -1shard -2shard :2shard 1shard: 1:3shard :-1shard -3shard:-1shard
        :0shard :9shard :-5shard 1.0shard 2shards
    """.split()  # noqa: SIM905
    others = ["train", "all", "train+test", "test + train[:3]", "test+test", "extra-1", "all+test"]
    others += ["train[40:]+train[:10]", "test[:25%]+test[:35%]", "train[:0]+test", "all[:10%]"]
    others += ["trian", "Train", "train[]", "train[:5", "train+", "train[ :5]", "train [:5]"]
    return {split: select(split) for split in [*others, *(f"train[{one}]" for one in selectors)]}


def labelled():
    def label(name):
        return F.ClassLabel(names=[f"{name} 0", f"{name} 1"])

    def nested(*names):
        return F.Sequence({name: label(name) for name in names})

    one, image = {"a": 0, "b": 1}, np.zeros((8, 8, 3), np.uint8)
    for name, features, example, keys in [
        ("supervised", {"a": label("a"), "b": label("b")}, one, ("a", "b")),
        ("undecided", {"a": label("a"), "b": label("b")}, one, None),
        ("only", {"x/y": nested("kind")}, {"x/y": []}, None),
        ("nested", {"objects": nested("pose", "label")}, {"objects": []}, None),
        ("unnamed", {"label": F.ClassLabel(num_classes=3)}, {"label": 2}, None),
        ("optional", {"x": F.Scalar(np.int32, optional=True)}, {"x": None}, None),
    ]:
        prepare(name, features, {"train": [example]}, keys=keys)
    flowers = [{"image": image, "label": n % 2} for n in range(20)]
    prepare("tf_flowers", {"image": F.Image(), "label": label("flower")}, {"train": flowers})


for format in "array_record", "parquet":
    prepare(format, {"id": np.int64}, {"train": [{"id": 1}]}, file_format=format)
labelled()
results = {"rich": rich(), "forms": older_forms(), "slices": slices()}
(ROOT / "results.pickle").write_bytes(pickle.dumps(results))
