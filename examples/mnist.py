"""The classic MNIST pipeline, on TFRecord files of Examples with `image_raw` and `label`.

python examples/mnist.py train.tfrecords
"""

import argparse

import shardline as sl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="+")
    args = parser.parse_args()

    fields = {
        "image": sl.Packed("image_raw", "uint8", (28, 28), scale=1 / 255, bias=-0.5),
        "label": sl.Int("label"),
    }
    with sl.Loader(args.records, fields, batch_size=1000, shuffle=True, epochs=2) as loader:
        for step, batch in enumerate(loader):
            images, labels = batch["image"], batch["label"]
            print(
                f"step {step}: {images.dtype} {images.shape}"
                f" in [{images.min():.2f}, {images.max():.2f}], labels {labels[:8]}"
            )


if __name__ == "__main__":
    main()
