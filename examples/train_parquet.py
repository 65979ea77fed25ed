"""Trains a small image classifier from Parquet files, such as a data set on the Hugging Face Hub.

python examples/train_parquet.py "hf://datasets/owner/name/data/train-*.parquet"
"""

import argparse

import shardline as sl
import shardline.torch
import torch
from torch import nn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", help="a path, URL or pattern")
    parser.add_argument("--image", default="image", help="the column of images")
    parser.add_argument("--label", default="label", help="the column of class numbers")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    data = sl.Dataset(args.files, fields=[args.label])
    classes = len(data.classes) if hasattr(data, "classes") else 0
    classes = classes or int(data.column(sl.Int(args.label)).max()) + 1
    print(f"{len(data):,} images of {classes} classes")
    image = sl.Image(
        args.image, size=32, crop=sl.RandomResizedCrop(), hflip=0.5, dtype="float32", layout="CHW"
    )
    fields = {"image": image, "label": sl.Int(args.label)}

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, stride=2),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, classes),
    ).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)

    with shardline.torch.Loader(data, fields, 32, shuffle=True, device=args.device) as loader:
        for epoch in range(args.epochs):
            right = 0
            for batch in loader:
                scores = model(batch["image"])
                optimizer.zero_grad()
                torch.autograd.backward(nn.functional.cross_entropy(scores, batch["label"]))
                optimizer.step()
                right += int((scores.argmax(1) == batch["label"]).sum())
            print(f"epoch {epoch}: {right / len(data):.1%} of the training images right")


if __name__ == "__main__":
    main()
