"""The loader's saved step under a strategy with two replicas: tf_strategy_job.py FOLDER"""

import json
import sys
import time
from pathlib import Path

import keras
import shardline as sl
import tensorflow as tf
from builders import numbered_shards
from loops import NUMBER
from shardline.tensorflow import as_dataset

folder = Path(sys.argv[1])
shards = numbered_shards(folder, [96])
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
WAYS = {
    "plain": lambda dataset: dataset,
    "split": strategy.experimental_distribute_dataset,
    "function": lambda dataset: strategy.distribute_datasets_from_function(lambda _: dataset),
}


def position(loader):
    time.sleep(0.05)  # The buffers fill.
    try:
        state = loader.state_dict()
    except RuntimeError as error:
        return str(error)
    return [state["epoch"], state["step"]]


def fit(distribute):
    loader, saved = sl.Loader(shards, NUMBER, 4, last="drop"), []
    dataset = as_dataset(loader).map(lambda batch: (tf.cast(batch["n"][:, None], tf.float32),) * 2)
    with strategy.scope():
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("adam", "mse")
    save = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: saved.append(position(loader))
    )
    model.fit(distribute(dataset), steps_per_epoch=3, shuffle=False, verbose=0, callbacks=[save])
    return saved


def own_loop(distribute):
    loader = sl.Loader(shards, NUMBER, 4, last="drop")
    batches = iter(distribute(as_dataset(loader)))
    next(batches), next(batches)
    midway = position(loader)
    list(batches)
    return [midway, position(loader)]


results = {
    "fit": {name: fit(way) for name, way in WAYS.items()},
    "own loop": {name: own_loop(WAYS[name]) for name in ("split", "function")},
}
(folder / "results.json").write_text(json.dumps(results))
