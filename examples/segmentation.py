"""Images and their masks under one random scale, crop and flip, as for Pascal VOC or ADE20K.

python examples/segmentation.py 'train-*.tar'
"""

import sys

import numpy as np
import shardline as sl

IGNORED = 255

fields = {
    "image": sl.Image(
        "jpg",
        size=480,
        crop=sl.RandomCrop(resize=(260, 1040)),
        hflip=0.5,
        augment=[sl.ColorJitter(brightness=0.2, contrast=0.2)],
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        dtype="float32",
        layout="CHW",
    ),
    "mask": sl.Mask("png", like="image", fill=IGNORED),
}
for batch in sl.Loader(sys.argv[1], fields, batch_size=16, shuffle=True, cache="memory"):
    print(batch["image"].shape, batch["mask"].shape, np.unique(batch["mask"]).tolist())
