"""Audio files, as soundfile writes and reads them."""

import io

import numpy as np
import soundfile


def signal(frames, channels, loudness=0.5):
    """A sweep with noise and clicks, which makes encoders change their block sizes."""
    rng, time = np.random.default_rng(frames), np.arange(frames)[:, None]
    sweep = np.sin(time * (0.02 + time / 2e6) * np.arange(1, channels + 1))
    noise = rng.uniform(-1, 1, (frames, channels)) * np.where(time % 7000 < 60, 1, 0.05)
    return loudness * np.clip(0.8 * sweep + noise, -1, 1)


def clip(format, frames, rate=16000, channels=1, *, subtype=None, loudness=0.5, **options):
    samples = signal(frames, channels, loudness)
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **options)
    return file.getvalue()


def decoded(file):
    return soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)[0].T
