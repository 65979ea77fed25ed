"""The usual preprocessing script, from stdin to stdout: webdataset, Pillow and torchvision.

It is one process. torch's own threads only slow images this small down, so they are off.
"""

import io
import sys

import numpy as np
import torch
import webdataset
from PIL import Image
from torchvision.transforms import v2

from benches.job import MEAN, SIZE, STD


def main() -> None:
    torch.set_num_threads(1)
    transform = v2.Compose(
        [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    )
    mean, std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)
    scale, bias = 1 / (255 * std), -mean / std
    with webdataset.TarWriter(sys.stdout.buffer, encoder=False) as writer:
        for sample in webdataset.WebDataset("/dev/stdin", shardshuffle=False):
            photo = Image.open(io.BytesIO(sample["jpg"]))
            crop = transform(photo if photo.mode == "RGB" else photo.convert("RGB"))
            file = io.BytesIO()
            np.save(file, crop.contiguous().float().mul_(scale).add_(bias).half().numpy())
            writer.write(
                {"__key__": sample["__key__"], "npy": file.getvalue(), "cls": sample["cls"]}
            )


if __name__ == "__main__":
    main()
