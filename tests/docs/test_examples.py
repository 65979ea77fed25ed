"""Each program under examples/, run as a user would."""

import gzip
import json
import re
import struct
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
import soundfile
import xarray as xr
from builders import encode, jpeg, run_python, tar_shard, tfrecord_shard, write

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_demo_prints_a_rate_and_pictures_a_batch_of_its_own_photos(tmp_path):
    output = run_python(EXAMPLES / "demo.py", "--batches", 2, "--output", tmp_path / "demo.png")
    assert output.startswith("64 images")
    assert re.search(r"^[\d,]+ images per second$", output, re.MULTILINE)
    with PIL.Image.open(tmp_path / "demo.png") as picture:
        assert picture.size == (8 * 224, 4 * 224)
        assert np.asarray(picture).std() > 30


@pytest.mark.parametrize(("build", "name"), [(tar_shard, "png"), (tfrecord_shard, "image/encoded")])
def test_demo_pictures_the_users_shards_in_their_true_colours(tmp_path, build, name):
    orange = encode(PIL.Image.new("RGB", (40, 30), (255, 128, 0)), "PNG")
    for shard in range(2):
        build(tmp_path / f"shard-{shard}", [{name: orange}] * 4)
    shards, picture = tmp_path / "shard-{0..1}", tmp_path / "demo.png"
    assert run_python(EXAMPLES / "demo.py", shards, "--output", picture).startswith("8 images")
    with PIL.Image.open(picture) as sheet:
        assert sheet.getcolors() == [(8 * 224 * 224, (255, 128, 0))]


def test_imagenet_trains_on_full_batches_and_evaluates_every_image(tmp_path):
    image = jpeg(60, 80)
    train = tar_shard(tmp_path / "train.tar", [{"jpg": image, "cls": b"1"}] * 10)
    samples = [{"image/encoded": image, "image/class/label": 1}] * 5
    validation = tfrecord_shard(tmp_path / "validation.tfrecord", samples)
    output = run_python(EXAMPLES / "imagenet.py", train, validation, "--batch-size", 4)
    assert output.splitlines() == ["epoch 0, train: 8 images", "epoch 0, validation: 5 images"]


def test_mnist_gives_two_shuffled_epochs_of_centred_digits(tmp_path):
    digit = bytes([0, 255] * 392)
    samples = [{"image_raw": digit, "label": n % 10} for n in range(2000)]
    steps = run_python(EXAMPLES / "mnist.py", tfrecord_shard(tmp_path / "a", samples)).splitlines()
    assert len(steps) == 4
    assert all("float32 (1000, 28, 28) in [-0.50, 0.50]" in step for step in steps)
    assert len({step.partition("labels")[2] for step in steps}) == 4


def drawn_digits(count):
    """Printed digits on noise, at random places, and their labels."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, count, np.uint8)
    images = []
    for label in labels:
        image = PIL.Image.fromarray(rng.integers(0, 60, (28, 28), np.uint8))
        PIL.ImageDraw.Draw(image).text(tuple(rng.integers(7, 12, 2)), str(label), fill=255)
        images.append(np.asarray(image))
    return np.stack(images), labels


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_train_torch_recognises_held_out_digits(tmp_path):
    images, labels = drawn_digits(2500)
    files = (
        write(tmp_path / "images.gz", gzip.compress(idx_bytes(images))),
        write(tmp_path / "labels", idx_bytes(labels)),
    )
    last = run_python(EXAMPLES / "train_torch.py", *files).splitlines()[-1]
    assert float(re.fullmatch(r"epoch 2: (.*)% of 500 held-out digits", last)[1]) > 95


def test_train_jax_lowers_its_loss_each_epoch(tmp_path):
    samples = [
        {"image_raw": image.tobytes(), "label": int(label)}
        for image, label in zip(*drawn_digits(600), strict=True)
    ]
    output = run_python(EXAMPLES / "train_jax.py", tfrecord_shard(tmp_path / "a", samples))
    first, second, third = (float(line.split()[-1]) for line in output.splitlines())
    assert first > second > third


def photo_shard(folder):
    return tar_shard(folder / "a.tar", [{"jpg": jpeg(60, 80), "cls": b"%d" % n} for n in range(6)])


def test_rand_augment_gives_mixed_images_and_labels(tmp_path):
    output = run_python(EXAMPLES / "rand_augment.py", photo_shard(tmp_path))
    assert output.splitlines() == ["(6, 3, 224, 224) (6, 1000) 6.0"]


def test_dino_gives_two_global_and_eight_local_views(tmp_path):
    assert run_python(EXAMPLES / "dino.py", photo_shard(tmp_path)).strip() == str(
        [224] * 2 + [96] * 8
    )


def test_captions_are_filtered_and_tokenized(tmp_path):
    samples = [
        {
            "jpg": jpeg(40, width),
            "txt": b"a cat",
            "json": json.dumps({"width": width, "punsafe": unsafe}).encode(),
        }
        for width, unsafe in [(300, 0), (100, 0), (400, 0.01), (260, None), (270, 0.9)]
    ]
    output = run_python(EXAMPLES / "captions.py", tar_shard(tmp_path / "a.tar", samples))
    assert output.splitlines() == ["(2, 224, 224, 3) (2, 77) narrowest 300.0", "3 filtered out"]


def test_segmentation_keeps_the_class_ids_and_marks_the_padding(tmp_path):
    mask = PIL.Image.fromarray(np.tile(np.uint8([3, 17]), (60, 40)))
    samples = [{"jpg": jpeg(60, 80), "png": encode(mask, "PNG")}] * 16
    output = run_python(EXAMPLES / "segmentation.py", tar_shard(tmp_path / "a.tar", samples))
    assert output.splitlines() == ["(16, 3, 480, 480) (16, 480, 480) [3, 17, 255]"]


def test_recommender_pools_every_id(tmp_path):
    samples = [
        {f"ids_{n}": [10**12] * 3 for n in range(count)} | {"clicked": 1} for count in (40, 2)
    ]
    output = run_python(EXAMPLES / "recommender.py", tfrecord_shard(tmp_path / "a", samples))
    assert output.splitlines() == ["(2, 640) 126 ids"]


def test_spoken_digits_are_told_apart_whatever_their_rates_and_lengths(tmp_path):
    rng = np.random.default_rng(0)
    for digit, take in np.ndindex(10, 10):
        rate = [8000, 16000, 44100][take % 3]
        time = np.arange(int(rate * rng.uniform(0.6, 1.4))) / rate
        tone = 0.3 * np.sin(2 * np.pi * 300 * (digit + 1) * time) + rng.normal(0, 0.001, len(time))
        soundfile.write(write(tmp_path / f"{digit}/{take}.wav", b""), tone, rate)
    assert run_python(EXAMPLES / "spoken_digits.py", tmp_path) == "100% of 20 held-out clips\n"


def test_forecast_beats_the_last_value(tmp_path):
    hours = np.arange(2000)
    lines = [f"{hour},{np.sin(hour / 4):.4f},{hour % 7}" for hour in hours]
    path = write(tmp_path / "a.csv", "\n".join(["hour,load,day", *lines]).encode())
    ours, last = re.findall(r"\d\.\d+", run_python(EXAMPLES / "forecast.py", path, "load", "day"))
    assert float(ours) < float(last) / 50


def test_next_step_finds_the_rule_of_a_wave_in_packed_files(tmp_path):
    for year in range(2):
        wave = (year + 1) * np.sin(
            np.arange(30)[:, None, None] * np.pi / 3 + np.arange(12).reshape(3, 4)
        )
        wave[:, 0, 0] = np.nan
        packing = {"dtype": "i2", "scale_factor": (year + 1) / 30000, "_FillValue": -32767}
        data = xr.Dataset({"t": (("time", "lat", "lon"), wave)})
        data.to_netcdf(tmp_path / f"{year}.nc", encoding={"t": packing})
    output = run_python(EXAMPLES / "next_step.py", tmp_path / "*.nc", "t")
    assert output == "56 windows: next = 1.00 * last -1.00 * the one before\n"


def test_text_to_image_has_a_size_for_each_batch_and_drops_captions(tmp_path):
    samples = [{"jpg": jpeg(*own), "txt": b"a cat"} for own in [(30, 40), (40, 30)] * 16]
    output = run_python(EXAMPLES / "text_to_image.py", tar_shard(tmp_path / "a.tar", samples))
    assert sorted(re.findall(r"\(16, 3, (\d+), (\d+)\)", output)) == [
        ("448", "576"),
        ("576", "448"),
    ]
    assert 0 < sum(map(int, re.findall(r"(\d+) without", output))) < 10


def test_controlnet_gives_pairs(tmp_path):
    samples = [{"jpg": jpeg(60, 80), "depth.png": jpeg(30, 40), "txt": b"a"}] * 2
    output = run_python(EXAMPLES / "controlnet.py", tar_shard(tmp_path / "a.tar", samples))
    assert output == "(2, 3, 512, 512) (2, 3, 512, 512)\n"


def test_detection_takes_a_step_of_a_torchvision_detector(tmp_path):
    pytest.importorskip("torchvision")
    objects = json.dumps({"annotations": [{"bbox": [9, 9, 30, 30], "category_id": 3}]}).encode()
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(60, 80), "json": objects}] * 2)
    assert re.fullmatch(r"2 boxes, loss [\d.]+\n", run_python(EXAMPLES / "detection.py", shard))


def test_clips_come_from_frames_and_from_mp4_without_the_corrupt_file(tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 25, width=64, height=48)
        frames = [av.VideoFrame.from_ndarray(np.full((48, 64, 3), n, "u1")) for n in range(20)]
        for frame in [*frames, None]:
            file.mux(stream.encode(frame))
    video = (tmp_path / "a.mp4").read_bytes()
    videos = [{"mp4": own, "cls": b"1"} for own in [video] * 9 + [video[:99]]]
    frames = [{f"{n}.jpg": jpeg(20, 20) for n in range(16)} | {"cls": b"1"}] * 9
    for samples, flags in (frames, []), (videos, ["--mp4"]):
        output = run_python(EXAMPLES / "clips.py", tar_shard(tmp_path / "a.tar", samples), *flags)
        assert output == "(9, 8, 224, 224, 3)\n"
