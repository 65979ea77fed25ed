"""DINO's 2 global and 8 local crops, from one decode of each photo.

python examples/dino.py 'train-{000..146}.tar'
"""

import sys

import shardline as sl


def crops(size: int, scale: tuple[float, float], views: int, *last: sl.Augmentation) -> sl.Image:
    jitter = sl.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.2, hue=0.1, p=0.8)
    return sl.Image(
        "jpg",
        size=size,
        views=views,
        crop=sl.RandomResizedCrop(scale=scale),
        hflip=0.5,
        interpolation="bicubic",
        augment=[jitter, sl.Grayscale(p=0.2), *last],
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        dtype="float32",
        layout="CHW",
    )


fields = {
    "first": crops(224, (0.4, 1), 1, sl.GaussianBlur()),
    "second": crops(224, (0.4, 1), 1, sl.GaussianBlur(p=0.1), sl.Solarize(p=0.2)),
    "local": crops(96, (0.05, 0.4), 8, sl.GaussianBlur(p=0.5)),
}
for batch in sl.Loader(sys.argv[1], fields, batch_size=64, shuffle=True):
    # As DINO's model takes them: a list of batches, one for each view.
    views = [view for output in batch.values() for view in output.swapaxes(0, 1)]
    print([view.shape[-1] for view in views])
