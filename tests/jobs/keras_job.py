"""Keras, resumed from every state that its callbacks saved. See test_tensorflow.py."""

import json
import sys
import time
from pathlib import Path

import keras
import shardline as sl
import tensorflow as tf
from shardline.tensorflow import as_dataset

FOLDER = Path(sys.argv[1])
# An Array makes as_dataset look at a batch.
FIELDS = {"n": sl.Int("cls"), "unused": sl.Array("npy")}


class Recorder(keras.Model):
    def call(self, x):
        return self.weight * keras.ops.cast(x, "float32")

    def build(self, _):
        self.weight = self.add_weight((), "ones")

    def compute_metrics(self, x, *_, **__):
        return {"bits": keras.ops.sum(2 ** keras.ops.cast(x, "int32"))}


class Saver(keras.callbacks.Callback):
    def __init__(self, loader):
        self.loader, self.seen, self.saved = loader, [], []

    def save(self):
        time.sleep(0.02)  # Lets the buffers fill.
        self.saved.append((len(self.seen), self.loader.state_dict()))

    def on_train_batch_begin(self, batch, logs=None):
        if batch == 1:
            self.save()

    def on_train_batch_end(self, batch, logs=None):
        self.seen.append(int(logs["bits"]))
        self.save()

    def on_epoch_end(self, epoch, logs=None):
        self.save()


def fit(ahead, state=None):
    loader = sl.Loader(FOLDER / "a.tar", FIELDS, 4, shuffle=True)
    if state:
        loader.load_state_dict(state)
    dataset = as_dataset(loader).map(lambda batch: (batch["n"], batch["n"] % 2))
    if ahead == "prefetch":
        dataset = dataset.map(lambda *pair: pair, tf.data.AUTOTUNE).prefetch(8)
    model, saver = Recorder(), Saver(loader)
    model.compile("sgd", "mse", run_eagerly=True)
    options = {"class_weight": {0: 1.0, 1: 2.0}} if ahead == "class_weight" else {}
    options |= {"callbacks": [saver], "shuffle": False, "verbose": 0}
    model.fit(dataset, initial_epoch=state["epoch"] if state else 0, epochs=3, **options)
    return saver


results = {}
for ahead in ("nothing", "prefetch", "class_weight"):
    whole = fit(ahead)
    resumed = [(step, fit(ahead, state).seen) for step, state in whole.saved[:6]]
    results[ahead] = {"whole": whole.seen, "resumed": resumed}
(FOLDER / "results.json").write_text(json.dumps(results))
