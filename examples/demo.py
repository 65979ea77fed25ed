"""Turn shards of photos into training batches, print the rate and save a picture of one batch."""

import argparse
import io
import itertools
import tarfile
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import numpy.typing as npt
import shardline as sl
from PIL import Image

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
BATCH_SIZE = 32
PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")


def write_shards(folder: Path) -> str:
    """Pack the photos that scikit-image ships into two tar shards of ImageNet-sized JPEGs."""
    jpegs = []
    for name in PHOTOS:
        photo = Image.open(io.BytesIO((files("skimage") / "data" / name).read_bytes()))
        photo.thumbnail((500, 500))
        encoded = io.BytesIO()
        photo.save(encoded, "JPEG", quality=90)
        jpegs.append(encoded.getvalue())
    for shard in range(2):
        with tarfile.open(folder / f"photos-{shard}.tar", "w") as archive:
            for number, jpeg in zip(range(256), itertools.cycle(jpegs)):
                member = tarfile.TarInfo(f"{shard}-{number:03d}.jpg")
                member.size = len(jpeg)
                archive.addfile(member, io.BytesIO(jpeg))
    return f"{folder}/photos-{{0..1}}.tar"


def save_picture(images: npt.NDArray[np.float32], path: Path, columns: int = 8) -> None:
    """Undo the normalization of a CHW batch and lay its images out in a grid."""
    pixels = ((images.transpose(0, 2, 3, 1) * STD + MEAN) * 255).round().astype(np.uint8)
    count, height, width, _ = pixels.shape
    sheet = Image.new("RGB", (columns * width, -(-count // columns) * height))
    for position, image in enumerate(pixels):
        row, column = divmod(position, columns)
        sheet.paste(Image.fromarray(image), (column * width, row * height))
    sheet.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", nargs="*", help="tar or TFRecord shards (default: sample photos)")
    parser.add_argument("--field", default="jpg;jpeg;png;webp;image/encoded;image")
    parser.add_argument("--batches", type=int, default=100, help="stop after this many")
    parser.add_argument("--output", type=Path, default=Path("demo.png"))
    args = parser.parse_args()

    image = sl.Image(
        args.field,
        size=224,
        crop=sl.RandomResizedCrop(),
        hflip=0.5,
        mean=MEAN,
        std=STD,
        dtype="float32",
        layout="CHW",
    )
    with tempfile.TemporaryDirectory() as folder:
        shards = args.shards or write_shards(Path(folder))
        # The sample photos are too few to time in one pass. The user's may come from a pipe.
        epochs = 1 if args.shards else None
        with sl.Loader(
            shards, {"image": image}, batch_size=BATCH_SIZE, shuffle=True, epochs=epochs
        ) as loader:
            start = time.perf_counter()
            batches = (batch["image"] for batch in itertools.islice(loader, args.batches))
            first = next(batches)
            count = len(first) + sum(len(images) for images in batches)
            seconds = time.perf_counter() - start
            threads = loader.stats()["threads"]

    save_picture(first, args.output)
    print(f"{count} images decoded, cropped, flipped and normalized on {threads} threads")
    print(f"{count / seconds:,.0f} images per second")
    print(f"A batch is {first.dtype} {first.shape}; the first is pictured in {args.output}")


if __name__ == "__main__":
    main()
