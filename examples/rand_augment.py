"""ImageNet training as in timm's recipes: RandAugment, erasing and mixup.

python examples/rand_augment.py 'train-{000..146}.tar'
"""

import sys
from typing import Any

import numpy as np
import shardline as sl

image = sl.Image(
    "jpg",
    size=224,
    crop=sl.RandomResizedCrop(),
    hflip=0.5,
    interpolation=("bilinear", "bicubic"),
    augment=[
        sl.RandAugment.from_timm("rand-m9-mstd0.5-inc1"),
        sl.RandomErasing(value="random", p=0.25),
    ],
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    dtype="float32",
    layout="CHW",
)
fields = {"image": image, "label": sl.Int("cls", one_hot=1000, dtype="float32")}


def mixup(batch: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    share = float(rng.beta(0.8, 0.8))
    return {name: share * x + (1 - share) * x[::-1] for name, x in batch.items()}


for batch in sl.Loader(sys.argv[1], fields, batch_size=64, shuffle=True, map=mixup):
    print(batch["image"].shape, batch["label"].shape, f"{batch['label'].sum():.1f}")
