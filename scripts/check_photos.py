"""Check decoding, crops and top-1 accuracy on a folder of ImageNet photos.

The file at sorted position i has class i * --class-step. The model downloads from huggingface.co.
With --no-model any folder of JPEGs will do.
Prints each figure, and exits with status 1 if any misses its limit.
"""

import argparse
import hashlib
import multiprocessing
import os
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import numpy.typing as npt
import shardline as sl
import shardline.torch
import timm
import torch
from PIL import Image
from shardline._native import crop_boxes
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import resized_crop

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
SIZE = 224
RESIZE = 256
SCALE = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
BATCH_SIZE = 25
MAX_LEVELS = 2
MAX_POINTS = 0.6
MIN_AGREEMENT = 498 / 500
REGIONS = 40


def pillow_decode(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def both_decode(path: Path) -> bool:
    try:
        sl.decode_image(path.read_bytes())
        pillow_decode(path)
    except (sl.DataError, OSError) as error:
        print(f"     left out {path.name}: {error}")
        return False
    return True


def levels_apart(ours: npt.NDArray[np.uint8], reference: Image.Image) -> int:
    return int(np.abs(ours.astype(np.int16) - np.asarray(reference)).max())


def report(passed: bool, figure: str) -> bool:
    print(f"{'ok  ' if passed else 'MISS'} {figure}", flush=True)
    return passed


def check_full_decodes(paths: list[Path]) -> bool:
    equal = sum(
        np.array_equal(sl.decode_image(path.read_bytes()), np.asarray(pillow_decode(path)))
        for path in paths
    )
    return report(equal == len(paths), f"{equal} of {len(paths)} full decodes equal Pillow's")


def check_center_crops(paths: list[Path]) -> bool:
    field = sl.Image(size=SIZE, crop=sl.CenterCrop(resize=RESIZE))
    reference = transforms.Compose([transforms.Resize(RESIZE), transforms.CenterCrop(SIZE)])
    crops = sl.decode_images([path.read_bytes() for path in paths], field)
    worst = max(
        levels_apart(crop, reference(pillow_decode(path)))
        for crop, path in zip(crops, paths, strict=True)
    )
    return report(worst <= MAX_LEVELS, f"centre crops differ by at most {worst} levels")


def check_random_crops(paths: list[Path]) -> bool:
    field = sl.Image(size=SIZE, crop=sl.RandomResizedCrop(scale=SCALE, ratio=RATIO))
    crops = sl.decode_images([path.read_bytes() for path in paths], field, seed=0)
    worst = 0
    for position, path in enumerate(paths):
        photo = pillow_decode(path)
        box = crop_boxes(SCALE, RATIO, photo.height, photo.width, position + 1, 0)[position]
        worst = max(worst, levels_apart(crops[position], resized_crop(photo, *box, [SIZE, SIZE])))
    return report(worst <= MAX_LEVELS, f"random resized crops differ by at most {worst} levels")


def region_digests(paths: list[Path], decoder: str) -> list[bytes]:
    """Hashes of random regions at scale 1."""
    if sl.build_info()["jpeg_kernels"] != decoder:
        raise RuntimeError(f"this process does not decode with {decoder}")
    rng, digests = np.random.default_rng(0), []
    for path in paths:
        data = path.read_bytes()
        height, width, _ = sl.decode_image(data).shape
        for seed in range(REGIONS):
            rows, columns = int(rng.integers(height)) + 1, int(rng.integers(width)) + 1
            # With one area and one ratio, only the place of the box is left to chance.
            share, ratio = rows * columns / (height * width), columns / rows
            crop = sl.RandomResizedCrop(scale=(share, share), ratio=(ratio, ratio))
            field = sl.Image(size=(rows, columns), crop=crop)
            region = sl.decode_images([data], field, seed=seed, threads=1)
            digests.append(hashlib.sha256(region).digest())
    return digests


def digests_in_new_process(paths: list[Path], decoder: str) -> list[bytes]:
    # The decoder is chosen when shardline is imported.
    with (
        mock.patch.dict(os.environ, SHARDLINE_JPEG=decoder),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(region_digests, paths, decoder).result()


def check_regions(paths: list[Path]) -> bool:
    kernels = sl.build_info()["jpeg_kernels"]
    ours = "plain" if kernels == "libjpeg-turbo" else kernels
    digests = [digests_in_new_process(paths, decoder) for decoder in (ours, "libjpeg-turbo")]
    equal = sum(a == b for a, b in zip(*digests, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        fields = {"image": sl.Image("jpg")}
        with sl.Loader(write_shard(paths, folder), fields, batch_size=1) as loader:
            count = sum(1 for _ in loader)
            native = loader.stats()["jpegs_native"]
    return report(
        equal == len(digests[0]),
        f"{equal} of {len(digests[0])} random regions equal libjpeg-turbo's;"
        f" our decoder ({ours}) takes {native} of {count} files",
    )


def print_scaled_decode_errors(paths: list[Path]) -> None:
    """Each photo is resized by a random amount among those that shrink it by each factor."""
    rng = np.random.default_rng(0)
    for factor in (2, 4, 8):
        counts, shrunk = np.zeros(256, np.int64), 0
        for path in paths:
            data = path.read_bytes()
            shorter = min(sl.decode_image(data).shape[:2])
            if (size := int(shorter / (factor * rng.uniform(1, 2)))) == 0:
                continue
            exact, scaled = (
                sl.decode_images([data], sl.Image(size=size, scaled_decode=scaled))
                for scaled in (False, True)
            )
            # Files that libjpeg-turbo decodes are not shrunk, and would flatter the figures.
            if (errors := np.abs(exact.astype(np.int16) - scaled)).any():
                counts += np.bincount(errors.ravel(), minlength=256)
                shrunk += 1
        if shrunk:
            print(
                f"     scaled_decode by {factor} changes {shrunk} photos, in levels:"
                f" mean {np.average(np.arange(256), weights=counts):.2f},"
                f" 99.9th percentile {np.searchsorted(counts.cumsum(), 0.999 * counts.sum())},"
                f" maximum {np.flatnonzero(counts)[-1]}"
            )


def write_shard(paths: list[Path], folder: str) -> Path:
    shard = Path(folder, "photos.tar")
    with tarfile.open(shard, "w", dereference=True) as archive:
        for position, path in enumerate(paths):
            archive.add(path, f"{position:06d}.jpg")
    return shard


def torchvision_batches(paths: list[Path]) -> Iterable[torch.Tensor]:
    prepare = transforms.Compose(
        [
            transforms.Resize(RESIZE),
            transforms.CenterCrop(SIZE),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    for start in range(0, len(paths), BATCH_SIZE):
        yield torch.stack([prepare(pillow_decode(p)) for p in paths[start : start + BATCH_SIZE]])


def shardline_batches(paths: list[Path]) -> Iterable[torch.Tensor]:
    image = sl.Image(
        "jpg",
        size=SIZE,
        crop=sl.CenterCrop(resize=RESIZE),
        mean=MEAN,
        std=STD,
        dtype="float32",
        layout="CHW",
    )
    with tempfile.TemporaryDirectory() as folder:
        shard = write_shard(paths, folder)
        with sl.Loader(shard, {"image": image}, batch_size=BATCH_SIZE) as loader:
            for batch in loader:
                yield torch.from_numpy(batch["image"])


def check_accuracy(paths: list[Path], model_name: str, class_step: int) -> bool:
    model = timm.create_model(model_name, pretrained=True).eval()
    classes = torch.arange(len(paths)) * class_step

    def count_correct(batches: Iterable[torch.Tensor]) -> int:
        with torch.inference_mode():
            predicted = torch.cat([model(batch).argmax(dim=1) for batch in batches])
        return int((predicted == classes).sum())

    theirs = count_correct(torchvision_batches(paths))
    ours = count_correct(shardline_batches(paths))
    return report(
        100 * abs(ours - theirs) / len(paths) <= MAX_POINTS,
        f"{model_name} scores {ours / len(paths):.1%} top-1 through shardline"
        f" and {theirs / len(paths):.1%} through torchvision",
    )


def check_drop_in(paths: list[Path], model_name: str) -> bool:
    """The model's own transform, under torch's DataLoader and under shardline's."""
    model = timm.create_model(model_name, pretrained=True).eval()
    config = resolve_model_data_config(model)  # type: ignore[no-untyped-call]
    with tempfile.TemporaryDirectory() as root, torch.inference_mode():
        Path(root, "photos").mkdir()
        for path in paths:
            Path(root, "photos", path.name).symlink_to(path.resolve())
        folder = ImageFolder(root, create_transform(**config))
        drop_in = shardline.torch.DataLoader(folder, BATCH_SIZE)
        ours, theirs = (
            torch.cat([model(images).argmax(dim=1) for images, _ in loader])
            for loader in (drop_in, torch.utils.data.DataLoader(folder, BATCH_SIZE))
        )
    same = int((ours == theirs).sum())
    return report(
        same >= MIN_AGREEMENT * len(paths) and "on threads" in drop_in.report(),
        f"{model_name} predicts the same through both DataLoaders for {same} of {len(paths)}",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--class-step", type=int, default=1)
    parser.add_argument("--model", default="resnet18.a1_in1k", help="a pretrained timm model")
    parser.add_argument("--no-model", action="store_true", help="leave out the accuracy check")
    args = parser.parse_args()

    paths = sorted(p for p in args.folder.glob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if args.no_model:
        paths = list(filter(both_decode, paths))
    if not paths:
        parser.error(f"no JPEG files in {args.folder}")
    results = [
        check_full_decodes(paths),
        check_center_crops(paths),
        check_random_crops(paths),
        check_regions(paths),
    ]
    print_scaled_decode_errors(paths)
    if not args.no_model:
        results.append(check_accuracy(paths, args.model, args.class_step))
        results.append(check_drop_in(paths, args.model))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
