"""shardline.tensorflow.as_dataset, alone and under Keras."""

import gzip
import itertools
import json
import time
import warnings

import keras
import numpy as np
import pytest
import shardline as sl
import tensorflow as tf
from builders import TAR_END, jpeg, npy, numbered_shards, png, tar_member, tar_shard, write
from launching import TESTS, launch
from loops import NUMBER
from shardline.tensorflow import as_dataset


@pytest.fixture
def shards(tmp_path):
    return numbered_shards(tmp_path, [20, 3, 15])


def numbers(batches):
    return [np.asarray(batch["n"]).tolist() for batch in batches]


def test_every_kind_of_field_has_its_spec_and_the_loaders_values(tmp_path):
    samples = [
        {"jpg": jpeg(20, 30, seed=n), "npy": npy(np.full((2, 3), n, "i2")), "bin": b"a\0\0"}
        | {"txt": f"é{n}".encode(), "cls": b"%d" % n}
        for n in range(5)
    ]
    fields = {
        "image": sl.Image("jpg", size=(8, 6), dtype="bfloat16"),
        "label": sl.Int("cls", dtype="int32"),
        "packed": sl.Packed("bin", "uint8", 3, scale=0.5),
        "array": sl.Array("npy"),
        "text": sl.Text("txt"),
        "absent": sl.Text("caption", default="none"),
        "bytes": sl.Bytes("bin"),
    }
    arguments = tar_shard(tmp_path / "a.tar", samples), fields, 4
    dataset = as_dataset(sl.Loader(*arguments, last="pad", shuffle=True))
    assert dataset.element_spec == {
        "image": tf.TensorSpec([4, 8, 6, 3], tf.bfloat16),
        "label": tf.TensorSpec([4], tf.int32),
        "packed": tf.TensorSpec([4, 3], tf.float32),
        "array": tf.TensorSpec([4, None, None], tf.int16),
        "text": tf.TensorSpec([4], tf.string),
        "absent": tf.TensorSpec([4], tf.string),
        "bytes": tf.TensorSpec([4], tf.string),
        "__mask__": tf.TensorSpec([4], tf.bool),
    }
    reference = sl.Loader(*arguments, last="pad", shuffle=True)
    for batch, expected in zip(dataset.as_numpy_iterator(), reference, strict=True):
        for name in ("image", "label", "packed", "array", "__mask__"):
            np.testing.assert_array_equal(batch[name], expected[name], strict=True)
        for name in ("text", "absent"):
            assert [text.decode() for text in batch[name]] == expected[name]
        assert list(batch["bytes"]) == [b"a\0\0"] * 4


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_images_of_their_own_sizes_are_ragged(tmp_path, layout, mode):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(5, 9)}, {"jpg": jpeg(7, 4)}])
    loader = sl.Loader(shard, {"image": sl.Image("jpg", layout=layout, mode=mode)}, 2)
    [batch], [expected] = as_dataset(loader), loader
    assert batch["image"].to_list() == [image.tolist() for image in expected["image"]]


@pytest.mark.parametrize(("layout", "shape"), [("HWC", [None, None, 3]), ("CHW", [3, None, None])])
def test_buckets_keep_their_channels(tmp_path, layout, shape):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(5, 9)}, {"jpg": jpeg(7, 4)}])
    image = sl.Image("jpg", size=sl.Buckets([(4, 8), (8, 4)]), layout=layout)
    loader = sl.Loader(shard, {"image": image}, 2)
    dataset = as_dataset(loader)
    assert dataset.element_spec["image"].shape.as_list() == [None, *shape]
    for batch, expected in zip(dataset, list(loader), strict=True):
        np.testing.assert_array_equal(batch["image"], expected["image"])


def test_a_key_that_is_not_utf8_keeps_its_bytes(tmp_path):
    shard = write(tmp_path / "a.tar", tar_member("caf\udce9.cls", b"1") + TAR_END)
    [batch] = as_dataset(sl.Loader(shard, {"key": sl.Key()}, 1))
    assert batch["key"].numpy().tolist() == [b"caf\xe9"]


@pytest.mark.parametrize("field", [sl.Json("cls"), sl.Text("txt", default=None)], ids=repr)
def test_fields_that_no_tensor_can_hold_are_refused(shards, field):
    with pytest.raises(TypeError, match="'meta'"):
        as_dataset(sl.Loader(shards, {"meta": field}, 4))


@pytest.mark.parametrize(
    ("options", "size", "steps"),
    [
        ({}, None, 10),
        ({"epochs": 2}, None, 20),
        ({"last": "drop"}, 4, 9),
        ({"last": "drop", "on_error": "skip"}, None, 9),
        ({"last": "pad", "on_error": "replace"}, 4, 10),
        ({"steps_per_epoch": 13}, 4, 13),
        ({"last": "drop", "rank": 1, "world_size": 2}, 4, 4),
    ],
    ids=str,
)
def test_batch_size_and_cardinality_are_known_where_they_can_be(shards, options, size, steps):
    dataset = as_dataset(sl.Loader(shards, NUMBER, 4, **options))
    assert dataset.element_spec["n"].shape.as_list() == [size]
    assert len(dataset) == len(list(dataset)) == steps


def test_streamed_data_has_unknown_cardinality(tmp_path):
    shards = numbered_shards(tmp_path, [5], compress=gzip.compress)
    dataset = as_dataset(sl.Loader(shards, NUMBER, 4))
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert numbers(dataset) == [[0, 1, 2, 3], [4]]


def test_an_endless_loader_has_infinite_cardinality(shards):
    dataset = as_dataset(sl.Loader(shards, NUMBER, 4, epochs=None))
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert len(list(dataset.take(25))) == 25


def test_tensors_that_are_kept_are_not_overwritten(shards):
    kept = list(as_dataset(sl.Loader(shards, NUMBER, 1, threads=1)))
    assert numbers(kept) == [[n] for n in range(38)]


def test_a_bad_sample_stops_the_dataset_with_its_message(tmp_path):
    dataset = as_dataset(sl.Loader(numbered_shards(tmp_path, [8], bad=[5]), NUMBER, 4))
    with pytest.raises(tf.errors.OpError, match="000005"):
        list(dataset)


def test_a_state_taken_mid_epoch_resumes(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"npy": npy(np.array(n))} for n in range(38)])
    first, second, reference = (
        sl.Loader(shard, {"n": sl.Array("npy")}, 4, shuffle=True) for _ in range(3)
    )
    head = numbers(itertools.islice(as_dataset(first), 3))
    second.load_state_dict(first.state_dict())
    dataset = as_dataset(second)
    assert head + numbers(dataset) == numbers(reference)
    assert numbers(dataset) == numbers(reference)


@pytest.mark.parametrize(
    ("options", "fit_options"),
    [({}, {}), ({"index": False}, {}), ({"epochs": None}, {"steps_per_epoch": 10})],
    ids=["indexed", "streamed", "endless"],
)
def test_keras_learns_from_a_new_order_each_epoch(shards, options, fit_options):
    seen = []

    def record(n):
        seen.append(n.tolist())
        return n

    def example(batch):
        n = tf.ensure_shape(tf.numpy_function(record, [batch["n"]], tf.int64), [None])
        return n, n % 3

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((), dtype="int64"), keras.layers.Embedding(38, 3)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(1.0), loss, metrics=["accuracy"])
    dataset = as_dataset(sl.Loader(shards, NUMBER, 4, shuffle=True, **options)).map(example)
    history = model.fit(dataset, epochs=3, shuffle=False, verbose=0, **fit_options).history
    assert seen == numbers(sl.Loader(shards, NUMBER, 4, shuffle=True, **options | {"epochs": 3}))
    assert history["accuracy"][-1] == 1


def test_ragged_fields_masks_and_functions_have_their_specs(tmp_path):
    samples = [
        {"png": png(4, 5 + n, mode="L"), "json": b'{"a": [1, 2], "b": ["x"]}'} for n in (1, 2)
    ]
    fields = {
        "ids": sl.Int("json", path="a", ragged=True),
        "tags": sl.Text("json", path="b", ragged=True),
        "pair": sl.Text("json", path="b", shape=2, pad=""),
        "image": sl.Image("png"),
        "mask": sl.Mask("png"),
        "length": sl.Key(apply=lambda key, _: np.full(3, len(key), np.int32)),
    }
    shard = tar_shard(tmp_path / "a.tar", samples)
    dataset = as_dataset(sl.Loader(shard, fields, 2, last="drop"))
    [batch] = dataset
    assert dataset.element_spec["ids"] == tf.RaggedTensorSpec([2, None], tf.int64)
    assert dataset.element_spec["length"] == tf.TensorSpec([2, None], tf.int32)
    assert (batch["ids"].to_list(), batch["tags"].to_list()) == ([[1, 2]] * 2, [[b"x"]] * 2)
    assert batch["pair"].numpy().tolist() == [[b"x", b""]] * 2
    assert batch["mask"].to_list() == batch["image"][:, :, :, 0].to_list()


def test_a_mapped_batch_keeps_its_structure(shards):
    loader = sl.Loader(shards, NUMBER, 30, map=lambda batch: ({"x": batch["n"] / 2}, batch["n"]))
    found = [(x["x"].shape[0], int(y[-1])) for x, y in as_dataset(loader)]
    assert found == [(30, 29), (8, 37)]


def test_results_of_uneven_length_are_ragged_and_keep_their_type(tmp_path):
    samples = [{"json": b"[]", "jpg": jpeg(4, 5)}, {"json": b"[1, 2]", "jpg": jpeg(6, 3)}]
    shard = tar_shard(tmp_path / "a.tar", samples)
    halves = {"x": sl.Int("json", path=[], ragged=True, apply=lambda ids, _: ids / 2)}
    found = [batch["x"].to_list() for batch in as_dataset(sl.Loader(shard, halves, 1))]
    assert found == [[[]], [[0.5, 1]]]
    loader = sl.Loader(shard, {"x": sl.Image("jpg")}, 2, map=lambda batch: [batch["x"], 1])
    [(images, _)] = as_dataset(loader)
    assert (images.dtype, images.row_lengths().numpy().tolist()) == (tf.uint8, [4, 6])


def test_later_values_are_not_cut_to_the_first_batchs_type(shards):
    loader = sl.Loader(shards, {"n": sl.Int("cls", apply=lambda n, _: n / 2 if n else 0)}, 1)
    with pytest.raises(tf.errors.OpError, match="float64 values, where the first had int64"):
        list(as_dataset(loader))


@pytest.mark.parametrize("batch_size", [4, 12])
def test_keras_resumes_exactly_from_the_end_of_any_batch_or_epoch(shards_of, batch_size):
    paths = shards_of(7, 4)

    def fit(epoch=0, state=None):
        loader, seen, saved = sl.Loader(paths, NUMBER, batch_size, shuffle=True), [], []
        if state:
            loader.load_state_dict(state)
            loader.set_epoch(epoch)

        class Recorder(keras.Model):
            def train_step(self, batch):
                seen.append(batch["n"].numpy().tolist())
                return {}

        class Saver(keras.callbacks.Callback):
            def on_epoch_begin(self, epoch, logs=None):
                self.epoch = epoch

            def on_train_batch_end(self, batch, logs=None):
                saved.append((len(seen), self.epoch, loader.state_dict()))

            def on_epoch_end(self, epoch, logs=None):
                saved.append((len(seen), epoch + 1, loader.state_dict()))

        model = Recorder()
        model.compile(run_eagerly=True)
        options = {"callbacks": [Saver()], "shuffle": False, "verbose": 0}
        model.fit(as_dataset(loader), initial_epoch=epoch, epochs=3, **options)
        return seen, saved

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Your input ran out of data")
        whole, saved = fit()
        assert whole == numbers(sl.Loader(paths, NUMBER, batch_size, shuffle=True, epochs=3))
        for step, epoch, state in saved[:-2]:
            assert fit(epoch, state)[0] == whole[step:], (step, epoch)


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_keras_resumes_exactly_however_far_it_reads_ahead(tmp_path, backend):
    samples = [{"cls": b"%d" % n, "npy": npy(np.zeros(2))} for n in range(11)]
    loader = sl.Loader(tar_shard(tmp_path / "a.tar", samples), NUMBER, 4, shuffle=True, epochs=3)
    expected = [sum(2**n for n in batch) for batch in numbers(loader)]
    status, output = launch(TESTS / "jobs" / "keras_job.py", tmp_path, KERAS_BACKEND=backend)
    assert status == 0, output
    for ahead, found in json.loads((tmp_path / "results.json").read_text()).items():
        assert found["whole"] == expected, ahead
        for step, rest in found["resumed"]:
            assert rest == expected[step:], (ahead, step)


def test_types_are_learned_from_a_loader_that_resumes_at_the_end_of_an_epoch(shards):
    saved, resumed = (sl.Loader(shards, NUMBER, 4, shuffle=True, map=dict) for _ in range(2))
    list(saved)
    resumed.load_state_dict(saved.state_dict())
    resumed.set_epoch(0)
    dataset = as_dataset(resumed)
    assert [numbers(dataset) for _ in range(2)] == [[], numbers(saved)]


def halves(batch):
    return batch["n"], batch["n"] % 2  # tf.data runs no function for a map that only picks a value.


@pytest.mark.parametrize(
    "stages",
    [
        lambda dataset: dataset.map(halves),
        lambda dataset: dataset.map(halves).prefetch(3),
        lambda dataset: dataset.map(halves, num_parallel_calls=4).enumerate().take(7),
    ],
    ids=["map", "prefetch", "parallel map"],
)
def test_state_is_after_the_batch_that_a_loop_has_received(shards, stages):
    loader = sl.Loader(shards, NUMBER, 4)
    dataset = stages(as_dataset(loader))
    for epoch in range(2):
        for step, _ in zip(range(1, 6), dataset, strict=False):
            time.sleep(0.05)  # A buffer, if there is one, fills.
            assert (loader.state_dict()["epoch"], loader.state_dict()["step"]) == (epoch, step)
        assert loader.state_dict()["step"] == 5
    list(itertools.islice(loader, 2))
    assert loader.state_dict()["step"] == 2


def position(loader):
    state = loader.state_dict()
    return state["epoch"], state["step"]


def test_state_follows_a_loop_through_repeat(shards):
    loader = sl.Loader(shards, NUMBER, 16)
    for step, _ in zip(range(1, 9), as_dataset(loader).repeat().prefetch(5), strict=False):
        time.sleep(0.05)
        assert position(loader) == divmod(step, len(loader))
    loader.set_epoch(7)
    assert position(loader) == (7, 0)


def test_peek_through_a_buffer_keeps_a_loaded_state(shards):
    saved, loader = (sl.Loader(shards, NUMBER, 4, shuffle=True) for _ in range(2))
    batches = iter(saved)
    list(itertools.islice(batches, 3))
    loader.load_state_dict(saved.state_dict())
    dataset = as_dataset(loader).prefetch(3)
    peek = iter(dataset)
    next(peek)
    time.sleep(0.1)
    del peek
    assert numbers(dataset) == numbers(batches)


@pytest.mark.parametrize(
    "stages",
    [lambda dataset: dataset.shuffle(3), lambda dataset: dataset.unbatch().shuffle(9).batch(4)],
    ids=["batches", "samples"],
)
def test_state_behind_a_shuffle_is_refused_until_the_data_has_run_out(shards, stages):
    loader = sl.Loader(shards, NUMBER, 4)
    batches = iter(stages(as_dataset(loader)))
    for _ in range(len(loader) - 1):
        next(batches)
        with pytest.raises(RuntimeError, match="batches wait in a"):
            loader.state_dict()
    list(batches)
    assert position(loader) == (1, 0)


@pytest.mark.parametrize("way", ["tf.function", "optional"])
def test_state_is_refused_where_a_buffer_is_read_without_being_counted(shards, way):
    def after_two_batches(stages):
        loader = sl.Loader(shards, NUMBER, 4)
        batches = iter(stages(as_dataset(loader)))
        traced = tf.function(lambda iterator: next(iterator))
        step = traced if way == "tf.function" else type(batches).get_next_as_optional
        step(batches), step(batches)
        return loader, batches

    loader, batches = after_two_batches(lambda dataset: dataset.map(halves))
    assert position(loader) == (0, 2)
    loader, batches = after_two_batches(lambda dataset: dataset.prefetch(3))
    with pytest.raises(RuntimeError, match="cannot be counted"):
        loader.state_dict()
    list(batches)
    assert position(loader) == (1, 0)


def test_state_under_a_strategy_is_exact_in_keras_and_refused_midway_in_other_loops(tmp_path):
    status, output = launch(TESTS / "jobs" / "tf_strategy_job.py", tmp_path)
    assert status == 0, output
    results = json.loads((tmp_path / "results.json").read_text())
    one_a_step, one_a_replica = [[0, 1], [0, 2], [0, 3]], [[0, 2], [0, 4], [0, 6]]
    assert results["fit"] == {"plain": one_a_step, "split": one_a_step, "function": one_a_replica}
    for way in ("split", "function"):
        midway, at_end = results["own loop"][way]
        assert "cannot be counted" in midway
        assert at_end == [1, 0]


class Idle(keras.Model):
    def train_step(self, batch):
        return {}


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_state_follows_keras_through_a_stream_of_unknown_length(shards):
    loader, saved = sl.Loader(shards, NUMBER, 4, index=False), []

    def save(batch, logs):
        time.sleep(0.05)
        saved.append(position(loader))

    model = Idle()
    model.compile()
    options = {"callbacks": [keras.callbacks.LambdaCallback(on_train_batch_end=save)], "verbose": 0}
    model.fit(as_dataset(loader).prefetch(3), shuffle=False, **options)
    assert saved[:5] == [(0, step) for step in range(1, 6)]


def test_state_follows_keras_through_repeat_and_after_fit(shards):
    loader, saved = sl.Loader(shards, NUMBER, 16), []

    def save(epoch, logs):
        time.sleep(0.05)
        saved.append(position(loader))

    model = Idle()
    model.compile()
    options = {"callbacks": [keras.callbacks.LambdaCallback(on_epoch_end=save)], "verbose": 0}
    dataset = as_dataset(loader).repeat().prefetch(3)
    model.fit(dataset, steps_per_epoch=2, epochs=4, shuffle=False, **options)
    assert saved == [divmod(step, len(loader)) for step in (2, 4, 6, 8)]
    assert position(loader) == saved[-1]


def test_serialized_tensors_of_every_type(tf, tmp_path):
    names = (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64"
    )
    for name in names.split():
        for shape in (), (0, 2), (2, 3):
            array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(name)
            with sl.TFRecordWriter(tmp_path / "a", overwrite=True) as writer:
                writer.write({"t": tf.io.serialize_tensor(array).numpy()})
            [batch] = sl.Loader(tmp_path / "a", {"t": sl.Array("t")}, 1, index=False)
            np.testing.assert_array_equal(batch["t"][0], array, strict=True)


def test_padded_outputs_and_a_tokenizers_dicts_have_open_shapes(tf, tmp_path):
    with sl.TarWriter(tmp_path / "a.tar") as writer:
        for n in range(1, 5):
            writer.write({"__key__": str(n), "txt": "1 " * n})
    fields = {
        "padded": sl.Int("txt", shape=None, pad=0),
        "shape": sl.Shape("padded"),
        "tokens": sl.Text("txt", ragged=True, apply=lambda text, _: {"ids": [*text.encode()]}),
    }
    batches = list(as_dataset(sl.Loader(tmp_path / "a.tar", fields, 2)))
    assert [tuple(own["padded"].shape) for own in batches] == [(2, 2), (2, 4)]
    assert batches[1]["tokens"]["ids"].row_lengths().numpy().tolist() == [6, 8]
