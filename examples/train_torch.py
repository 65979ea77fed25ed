"""Trains a small PyTorch network on MNIST digits, and tests it on digits that it has not seen.

python examples/train_torch.py train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz
"""

import argparse
import gzip
import io
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import shardline as sl
import shardline.torch
import torch
from numpy.typing import NDArray
from torch import nn

FIELDS = {
    "image": sl.Packed("pixels", "uint8", (1, 28, 28), scale=1 / 255),
    "label": sl.Int("cls"),
}
SHARD_SIZE = 3000


def read_idx(path: Path) -> NDArray[np.uint8]:
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    if not data.startswith(b"\0\0\x08"):
        raise SystemExit(f"{path} is not an idx file of bytes")
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def write_shards(folder: Path, images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> list[Path]:
    folder.mkdir()
    paths = []
    for first in range(0, len(labels), SHARD_SIZE):
        paths.append(folder / f"{first:06d}.tar")
        with tarfile.open(paths[-1], "w") as archive:
            for n in range(first, min(first + SHARD_SIZE, len(labels))):
                for field, data in (("pixels", images[n].tobytes()), ("cls", b"%d" % labels[n])):
                    member = tarfile.TarInfo(f"{n:06d}.{field}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    return paths


def train_and_test(train: sl.Loader, test: sl.Loader, epochs: int, device: str) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(train))

    for epoch in range(epochs):
        for batch in train:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            right = torch.cat([model(batch["image"]).argmax(1) == batch["label"] for batch in test])
        print(f"epoch {epoch}: {right.float().mean():.2%} of {len(right)} held-out digits")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an idx file, which may be gzipped")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    images, labels = read_idx(args.images), read_idx(args.labels)
    split = len(labels) * 4 // 5
    with tempfile.TemporaryDirectory() as folder:
        seen = write_shards(Path(folder, "train"), images[:split], labels[:split])
        unseen = write_shards(Path(folder, "test"), images[split:], labels[split:])
        with (
            shardline.torch.Loader(seen, FIELDS, 64, shuffle=True, device=args.device) as train,
            shardline.torch.Loader(unseen, FIELDS, 500, device=args.device) as test,
        ):
            train_and_test(train, test, args.epochs, args.device)


if __name__ == "__main__":
    main()
