"""Threads + OpenCV: the strongest do-it-yourself reader.

simplejpeg decodes the whole photo, as it cannot crop, with the fast and less exact inverse DCT and
upsampling; scaled decoding is slower on photos of ImageNet's size. `cv2.resize` with INTER_LINEAR
does not antialias, so it reads four pixels for each that it writes however large the crop is. For
eval only the part that the centre crop keeps is resized.
"""

import random
from typing import Any

import cv2
import numpy as np
import simplejpeg

from benches.contenders import thread_pool
from benches.contenders.common import decoding
from benches.job import MEAN, SIZE, STD, Job, Reader

FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


def images(job: Job, *, train: bool, jpeg: bool = True) -> Reader:
    cv2.setNumThreads(0)
    affine = [(1 / (255 * std), -mean / std) for mean, std in zip(MEAN, STD, strict=True)]

    def fill(data: memoryview, slot: thread_pool.Images) -> None:
        photo: Any = (
            simplejpeg.decode_jpeg(data, fastdct=True, fastupsample=True, strict=False)
            if jpeg
            else cv2.imdecode(np.frombuffer(data, np.uint8), FLAGS)
        )
        box = thread_pool.crop_box(photo.shape[0], photo.shape[1], train=train)
        crop = cv2.resize(photo[box], (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
        if train and random.random() < 0.5:
            crop = cv2.flip(crop, 1)
        # The fastest way from uint8 to scaled floats that OpenCV offers to Python.
        for plane, (scale, bias), out in zip(cv2.split(crop), affine, slot, strict=True):
            cv2.addWeighted(plane, scale, plane, 0, bias, dst=out, dtype=cv2.CV_32F)

    return thread_pool.reader(job, fill, shuffle=train)


def imdecode(job: Job) -> Reader:
    cv2.setNumThreads(0)
    return decoding(job, lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), FLAGS))


def accurate_simplejpeg(job: Job) -> Reader:
    return decoding(
        job,
        lambda data: simplejpeg.decode_jpeg(data, fastdct=False, fastupsample=False, strict=False),
    )
