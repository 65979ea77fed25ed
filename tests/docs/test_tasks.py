"""The code of the tutorial and of the pages by task, run on the data that they speak of."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, npy, png, tar_shard, tfrecord_shard, write
from clips import clip

from .pages import documented


@pytest.mark.slow
def test_tutorial(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with documented("tutorial.md") as page:
        page.python()
        assert "jpg" in page.shell()
        assert page.python()["images"].shape == (1000 % 32, 64, 64, 3)
        Path("train.py").write_text(page.take("python"))
        whole = page.shell().splitlines()
    assert int(re.match(r"(\d+) of 200 ", whole[-1])[1]) > 160
    Path("checkpoint.pt").unlink()
    with subprocess.Popen([sys.executable, "train.py"], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.kill()
    first, *rest = subprocess.check_output([sys.executable, "train.py"], text=True).splitlines()
    assert rest == whole[int(first.removeprefix("resuming at step ")) // 20 :]


def test_classification(train):
    with documented("classification.md") as page:
        assert page.python()["images"].shape == (294 % 64, 3, 224, 224)
        assert len(page.python()["loader"]) == 5


def test_images_and_text(train):
    def tokenizer(text, **options):
        return {"input_ids": [*text.encode()], "attention_mask": [1] * len(text)}

    tar_shard(Path("photos-0.tar"), [{"png": png(30, 40), "txt": b"a cat"}] * 3)
    with documented("image-text.md") as page:
        tokens = page.python(tokenizer=tokenizer)["tokens"]
        assert tokens.tolist() == [[*b"a cat".ljust(77, b"\0")]] * 3
        assert sum(len(batch["image"]) for batch in page.python()["loader"]) == 147


def test_diffusion():
    sample = {"jpg": jpeg(30, 40), "txt": b"a cat", "hr.png": png(256, 256), "lr.png": png(64, 64)}
    shard = tar_shard(Path("photos-0.tar"), [sample] * 3)
    with documented("diffusion.md") as page:
        assert page.python()["images"].shape == (3, 448, 576, 3)
        [batch] = sl.Loader(shard, page.python()["fields"], 3)
        assert batch["low"].shape == (3, 48, 48, 3)


def test_detection():
    objects = json.dumps({"annotations": [{"bbox": [9, 9, 20, 20], "category_id": 3}]}).encode()
    sample = {"jpg": jpeg(30, 40), "png": png(30, 40, mode="L"), "json": objects}
    shard = tar_shard(Path("train.tar"), [sample] * 2)
    with documented("detection.md") as page:
        assert page.python()["targets"][0]["labels"].tolist() == [3]
        [batch] = sl.Loader("small.tar", page.python()["fields"], 2)
        assert batch["target"][0]["labels"].tolist() == [3]
        [batch] = sl.Loader(shard, page.python()["fields"], 2)
        assert batch["mask"].shape == (2, 480, 480)
        image = sl.Image("jpg", size=224, crop=sl.Stretch(), hflip=1)
        [batch] = sl.Loader(shard, {"image": image, "geometry": sl.Geometry("image")}, 2)
        assert page.python(batch=batch, x=10, np=np)["x"].tolist() == [168, 168]


def test_video():
    frames = {f"{n}.jpg": jpeg(20, 20) for n in range(16)}
    tar_shard(Path("train.tar"), [frames | {"actions.npy": npy(np.ones((16, 7)))}])
    with documented("video.md") as page:
        names = page.python()
        assert (names["clips"].shape, names["actions"].shape) == ((1, 8, 224, 224, 3), (1, 8, 7))


def test_tokens():
    tfrecord_shard(Path("text.tfrecord"), [{"tokens": [1] * (n + 1)} for n in range(9)])
    with documented("tokens.md") as page:
        assert page.python()["tokens"].shape == (9, 9)


def test_audio():
    write(Path("clips/dog/1.wav"), clip("WAV", 4000, 8000))
    write(Path("clips/rain/2.flac"), clip("FLAC", 70_000))
    with documented("audio.md") as page:
        assert page.python()["clips"].shape == (2, 1, 64000)
        assert page.python()["lengths"].tolist() == [8000, 70_000]
        page.python()
        assert sl.Dataset("16k/*.tar").column(sl.Audio("wav")).shape == (2, 1, 70_000)


def test_time_series():
    write(Path("weather.csv"), b"temperature,pressure\n" + b"1,2\n" * 1000)
    with documented("time-series.md") as page:
        names = page.python()
        assert (names["past"].shape, names["future"].shape) == ((771 % 256, 24, 2), (771 % 256, 6))
