"""torchvision's `decode_jpeg` and its antialiased uint8 resize.

It runs on the do-it-yourself thread pool, which spares it a DataLoader's copies between
processes. It decodes the whole photo. For eval only the part that the centre crop keeps is resized.
"""

import random

import torch
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms.v2.functional import resize

from benches.contenders import thread_pool
from benches.job import MEAN, SIZE, STD, Job, Reader


def images(job: Job, *, train: bool) -> Reader:
    torch.set_num_threads(1)
    mean, std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)
    scale, bias = 1 / (255 * std), -mean / std

    def fill(data: memoryview, slot: thread_pool.Images) -> None:
        photo = decode_jpeg(torch.frombuffer(data, dtype=torch.uint8), ImageReadMode.RGB)
        rows, columns = thread_pool.crop_box(photo.shape[1], photo.shape[2], train=train)
        crop = resize(photo[:, rows, columns], [SIZE, SIZE], antialias=True)
        if train and random.random() < 0.5:
            crop = crop.contiguous().flip(-1)
        torch.from_numpy(slot).copy_(crop).mul_(scale).add_(bias)

    return thread_pool.reader(job, fill, shuffle=train)
