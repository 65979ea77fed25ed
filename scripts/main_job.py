"""Checks an installed shardline on its main job, against Pillow and tarfile, on any platform."""

import gzip
import io
import pickle
import platform
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import shardline as sl
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

COUNT, SIDE, MEAN, STD = 24, 32, 0.45, 0.25
CODECS: list[dict[str, Any]] = [
    {"format": "JPEG"},
    {"format": "JPEG", "subsampling": 0},
    {"format": "JPEG", "progressive": True},
    {"format": "PNG"},
]
CROP = sl.RandomResizedCrop()
TRAIN = {"image": sl.Image("img", size=SIDE, crop=CROP, hflip=0.5), "label": sl.Int("cls")}


def picture(number: int) -> bytes:
    coarse = np.random.default_rng(number).integers(0, 256, (9, 12, 3), np.uint8)
    image = PIL.Image.fromarray(coarse).resize((130 + number, 90))
    image.save(file := io.BytesIO(), **CODECS[number % len(CODECS)])
    return file.getvalue()


def write_tar(path: Path, pictures: list[bytes]) -> None:
    with tarfile.open(path, "w") as archive:
        for number, data in enumerate(pictures):
            for field, value in ("cls", b"%d" % number), ("img", data):
                member = tarfile.TarInfo(f"{number:04}.{field}")
                member.size = len(value)
                archive.addfile(member, io.BytesIO(value))


def check_pixels(shard: Path, pictures: list[bytes]) -> None:
    fields = {
        "whole": sl.Image("img"),
        "small": sl.Image(
            "img", size=SIDE, crop=sl.Stretch(), dtype="float32", layout="CHW", mean=MEAN, std=STD
        ),
    }
    [batch] = sl.Loader(shard, fields, COUNT)
    for data, whole, small in zip(pictures, batch["whole"], batch["small"], strict=True):
        image = PIL.Image.open(io.BytesIO(data)).convert("RGB")
        assert_array_equal(whole, image)
        resized = np.asarray(image.resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR))
        assert_allclose((small.transpose(1, 2, 0) * STD + MEAN) * 255, resized, atol=2.01)


def check_order_and_resume(shard: Path) -> None:
    whole = list(sl.Loader(shard, TRAIN, 5, shuffle=True, threads=1))
    labels = np.concatenate([batch["label"] for batch in whole]).tolist()
    assert sorted(labels) == list(range(COUNT)) != labels
    with sl.Loader(shard, TRAIN, 5, shuffle=True, threads=3) as loader:
        first, state = next(iter(loader)), loader.state_dict()
    resumed = pickle.loads(pickle.dumps(sl.Loader(shard, TRAIN, 5, shuffle=True)))
    resumed.load_state_dict(state)
    assert_equal([first, *resumed], whole)


def check_corruption_is_found(records: Path) -> None:
    data = bytearray(records.read_bytes())
    data[100] ^= 1
    (corrupt := records.with_name("corrupt.tfrecord")).write_bytes(data)
    try:
        list(sl.read_tfrecord(corrupt, io="read"))
    except sl.DataError:
        return
    raise AssertionError("a flipped bit went unnoticed")


def check_threads(shard: Path) -> None:
    """Python functions run on the loader's threads, and on a free-threaded build all at once."""
    fields = {"x": sl.Int("cls", apply=lambda number, rng: number + rng.random())}

    def epochs(threads: int) -> list[Any]:
        return list(sl.Loader(shard, fields, 3, epochs=20, threads=threads, map=lambda b: b["x"]))

    assert_equal(epochs(8), epochs(1))
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not vars(sys)["_is_gil_enabled"](), "an import has switched the GIL on"


def main() -> None:
    pictures = [picture(number) for number in range(COUNT)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tar, packed, records = (Path(folder, n) for n in ("a.tar", "a.tar.gz", "a.tfrecord"))
        write_tar(tar, pictures)
        packed.write_bytes(gzip.compress(tar.read_bytes()))
        assert [bytes(sample["img"]) for sample in sl.read_tar(tar)] == pictures
        sl.transform(tar, records)
        for shard in tar, packed, records:
            check_pixels(shard, pictures)
            check_order_and_resume(shard)
        check_corruption_is_found(records)
        check_threads(tar)
        subprocess.run([sys.executable, "-m", "shardline", "verify", "-q", records], check=True)
    print(f"Python {platform.python_version()}, NumPy {np.__version__}: {sl.build_info()}")


if __name__ == "__main__":
    main()
