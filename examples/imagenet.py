"""The ImageNet training and evaluation pipelines, on WebDataset tar or TFRecord shards.

python examples/imagenet.py 'train-{000..146}.tar' 'val-{000..006}.tar'
"""

import argparse

import shardline as sl

# The first names are WebDataset's, the second those of TensorFlow's ImageNet records.
IMAGE = "jpg;image/encoded"
LABEL = "cls;image/class/label"
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def training_loader(shards: str, batch_size: int) -> sl.Loader:
    image = sl.Image(
        IMAGE,
        size=224,
        crop=sl.RandomResizedCrop(),
        hflip=0.5,
        mean=MEAN,
        std=STD,
        dtype="float32",
        layout="CHW",
    )
    fields = {"image": image, "label": sl.Int(LABEL)}
    return sl.Loader(shards, fields, batch_size=batch_size, shuffle=True, seed=0, last="drop")


def evaluation_loader(shards: str, batch_size: int) -> sl.Loader:
    image = sl.Image(
        IMAGE,
        size=224,
        crop=sl.CenterCrop(resize=256),
        mean=MEAN,
        std=STD,
        dtype="float32",
        layout="CHW",
    )
    return sl.Loader(shards, {"image": image, "label": sl.Int(LABEL)}, batch_size=batch_size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("validation")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()

    with (
        training_loader(args.train, args.batch_size) as train,
        evaluation_loader(args.validation, args.batch_size) as validation,
    ):
        for epoch in range(args.epochs):
            for name, loader in (("train", train), ("validation", validation)):
                count = 0
                for batch in loader:
                    # A model goes here: torch.from_numpy(batch["image"]) makes no copy.
                    count += len(batch["label"])
                print(f"epoch {epoch}, {name}: {count} images")


if __name__ == "__main__":
    main()
