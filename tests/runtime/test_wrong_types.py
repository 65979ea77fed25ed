"""Every public argument, given values of the wrong type."""

import importlib
import inspect
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
import shardline.hdf5
from builders import example_bytes, jpeg, tar_shard, tfrecord_shard, write
from tfds_folders import lay_out, numbered_files

WRONG = [None, "no-such", b"x", 1.5, -1, True, [[None]], {"a": None}, object(), np.ones((2, 2))]
FOREIGN = re.compile(
    r"\b(usize|isize|[uif](8|16|32|64)|invalid (type|value|length)|null|sequence,|variant|struct)\b"
    r"|`|\w \{ |^\.|(?<![\w/.-])_[A-Za-z]\w*|Py[A-Z]"
)


def arrays(table):
    return sl.Arrays(table)


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """For each callable, arguments that are right."""
    import h5py
    import pyarrow

    folder = tmp_path_factory.mktemp("right")
    tar = tar_shard(folder / "a.tar", [{"cls": b"1", "txt": b"a.jpg"}] * 2)
    photo, data = write(folder / "photos/cat/a.jpg", jpeg(8, 8)), sl.Dataset(tar)
    with h5py.File(hdf5 := folder / "a.h5", "w") as file:
        file["x"] = [1]
    fields, named, record = {"n": sl.Int("cls")}, {"name": "a"}, example_bytes({"n": 1})
    loader, csv = sl.Loader(tar, fields, 1), write(folder / "a.csv", b"a,b\n1,2\n")
    return {
        **dict.fromkeys(
            [sl.Array, sl.Audio, sl.Bytes, sl.Float, sl.Int, sl.Json, sl.Mask, sl.Text], named
        ),
        sl.Image: {"name": "a", "size": 8},
        sl.Packed: {"name": "a", "stored": "u1"},
        **dict.fromkeys([sl.Boxes, sl.ImageSize], named),
        sl.Buckets: {"pixels": 4096},
        sl.Budget: {"field": "a", "total": 1},
        sl.Geometry: {"like": "a"},
        sl.Shape: {"of": "a"},
        sl.Resize: {"side": 8},
        sl.Loader: {"sources": tar, "fields": fields, "batch_size": 1},
        sl.Mix: {"sources": [tar]},
        **{own: {"sources": tar} for own in (sl.Dataset, sl.read_tar, sl.write_index)},
        sl.read_tfrecord: {"sources": tfrecord_shard(folder / "a.tfrecord", [{"n": 1}])},
        sl.Folder: {"sources": photo.parents[1]},
        sl.Csv: {"sources": csv},
        sl.Arrow: {"table": pyarrow.table({"n": [1]})},
        sl.Tfds: {"folder": lay_out(folder / "tfds", numbered_files())},
        sl.Lines: {"sources": csv},
        **{
            own: {"destination": "out", "overwrite": True}
            for own in (sl.TarWriter, sl.TFRecordWriter)
        },
        sl.transform: {"sources": tar, "destination": "out.tar", "overwrite": True},
        sl.decode_image: {"data": photo.read_bytes()},
        sl.decode_images: {"buffers": [photo.read_bytes()], "image": sl.Image(size=8)},
        sl.parse_example: {"record": record},
        sl.parse_sequence_example: {"record": record},
        data.select: {"which": [0]},
        data.split: {"validation": 0.5},
        data.windows: {"size": 1},
        data.column: {"field": sl.Key()},
        data.with_files: {"name": "txt", "root": photo.parent},
        loader.set_epoch: {"epoch": 0},
        loader.load_state_dict: {"state_dict": loader.state_dict()},
        shardline.hdf5.open: {"source": hdf5},
        shardline.hdf5.Rows: {"sources": hdf5, "names": "x"},
        shardline.hdf5.inspect: {"source": hdf5},
        shardline.hdf5.optimize: {"source": hdf5, "destination": "out.h5", "overwrite": True},
        arrays: {"table": {"n": [1]}},
    }


def messages(function, right):
    """Each argument's name, with what each wrong value of it raises."""
    for name, parameter in inspect.signature(function).parameters.items():
        for value in (
            WRONG if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) else ()
        ):
            try:
                with warnings.catch_warnings(action="ignore"):
                    getattr(function(**right | {name: value}), "close", bool)()
                shutil.rmtree("no-such", ignore_errors=True)
                Path("no-such").unlink(missing_ok=True)
            except (OSError, sl.DataError, KeyError, IndexError):
                pass  # A value of the right type, which names nothing.
            except Exception as error:
                yield name, value, error


def check(calls, folder):
    limits, faults = sl.limits(), set()
    try:
        for function, right in calls.items():
            getattr(function(**right), "close", bool)()
            for name, value, error in messages(function, right):
                text = str(error).replace(str(folder), "")
                is_named = re.search(
                    rf"\b{name.removesuffix('s')}|no column|one array|'a' must", text, re.I
                )
                is_clear = isinstance(error, TypeError | ValueError) and is_named
                if not is_clear or FOREIGN.search(text):
                    faults.add(f"{function.__name__}({name}={value!r:.12}): {error!r:.140}")
            sl.set_limits(**limits)
    finally:
        sl.set_limits(**limits)
    assert not faults, "\n".join(sorted(faults))


def test_each_message_names_its_argument_and_nothing_private(calls, tmp_path, monkeypatch, cache):
    def takes_arguments(own):
        if not inspect.isclass(own):
            return callable(own)
        return "__init__" in vars(own) and not issubclass(own, Exception)

    monkeypatch.chdir(tmp_path)
    others = {getattr(sl, name) for name in sl.__all__} - {sl.Field, sl.Arrays}
    check({own: {} for own in others if takes_arguments(own)} | calls, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["torch", "tensorflow", "ray"])
def test_the_adapters_too(calls, framework, tmp_path, monkeypatch, cache):
    pytest.importorskip(framework)
    monkeypatch.chdir(tmp_path)
    adapter, right = importlib.import_module(f"shardline.{framework}"), calls[sl.Loader]
    if framework == "torch":
        check({adapter.Loader: right, adapter.IterableDataset: right}, tmp_path)
    elif framework == "tensorflow":
        check({adapter.as_dataset: {"loader": sl.Loader(**right)}}, tmp_path)
    else:
        check(
            {adapter.Datasource: {"sources": right["sources"], "fields": right["fields"]}}, tmp_path
        )
