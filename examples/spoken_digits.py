"""Tell spoken digits apart, from a folder with a subfolder of WAV files for each digit."""

import argparse

import numpy as np
import shardline as sl
from numpy.typing import NDArray

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
data = sl.Folder(parser.parse_args().folder)
train, validation = data.split(0.2)
fields = {"clip": sl.Audio("data", rate=8000, seconds=1), "label": sl.Int("cls")}


def spectra(clips: NDArray[np.float32]) -> NDArray[np.float64]:
    """The mean loudness of each frequency, over frames of 25 ms."""
    frames = clips.reshape(len(clips), -1, 200)
    loudness: NDArray[np.float64] = abs(np.fft.rfft(frames * np.hanning(200))).mean(1)
    return np.log(loudness + 1e-3)


# Each class is the mean spectrum of its clips.
sums, counts = np.zeros((len(data.classes), 101)), np.zeros(len(data.classes))
for batch in sl.Loader(train, fields, 64, shuffle=True):
    np.add.at(sums, batch["label"], spectra(batch["clip"]))
    np.add.at(counts, batch["label"], 1)

right = 0
for batch in sl.Loader(validation, fields, 64):
    distances = np.linalg.norm(spectra(batch["clip"])[:, None] - sums / counts[:, None], axis=2)
    right += (distances.argmin(1) == batch["label"]).sum()
print(f"{right / len(validation):.0%} of {len(validation)} held-out clips")
