"""Write short clips into the given folder, as first inputs of the `audio` target."""

import io
from collections.abc import Iterator

import numpy as np
import soundfile
from _corpus import write_corpus

KINDS = [("WAV", "PCM_16"), ("WAVEX", "FLOAT"), ("RF64", "ULAW"), ("MP3", None), ("OGG", None)]


def seeds() -> Iterator[bytes]:
    for channels in 1, 2:
        tone = np.sin(np.arange(5000)[:, None] / np.arange(40, 40 + channels)) / 50
        for format, subtype in [*KINDS, ("FLAC", "PCM_16"), ("FLAC", "PCM_24")]:
            samples = tone if format in ("FLAC", "MP3", "OGG") else tone[:200]
            soundfile.write(file := io.BytesIO(), samples, 16000, subtype, format=format)
            yield file.getvalue()


if __name__ == "__main__":
    write_corpus(seeds())
