"""Write small JPEGs of every kind into the given folder, as first inputs of the `jpeg` target."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from _corpus import write_corpus
from PIL import Image

# The target takes its region from an input's last bytes.
TRAILER = 9
SIZES = [(1, 1), (5, 3), (8, 8), (17, 18), (40, 33), (150, 9), (6, 70)]
SAMPLINGS = [("L", "4:4:4"), ("RGB", "4:4:4"), ("RGB", "4:2:2"), ("RGB", "4:2:0")]
UNUSUAL: list[tuple[str, dict[str, Any]]] = [
    ("RGB", {"keep_rgb": True}),
    ("RGB", {"qtables": [[300] * 64, [1000] * 64]}),
    ("RGB", {"comment": b"comment", "icc_profile": bytes(20)}),
    ("L", {"subsampling": "4:2:0"}),
    ("CMYK", {}),
]


def seeds(rng: np.random.Generator) -> Iterator[bytes]:
    def encode(size: tuple[int, int], mode: str, grain: int, **options: Any) -> bytes:
        coarse = Image.frombytes(mode, (3, 3), rng.bytes(9 * Image.getmodebands(mode)))
        smooth = np.asarray(coarse.resize(size))
        pixels = (smooth + rng.normal(0, grain, smooth.shape)).clip(0, 255).astype(np.uint8)
        buffer = io.BytesIO()
        Image.frombytes(mode, size, pixels.tobytes()).save(buffer, "JPEG", **options)
        return buffer.getvalue() + rng.bytes(TRAILER)

    for size, (mode, subsampling), coding, restarts in itertools.product(
        SIZES, SAMPLINGS, ["standard", "optimized", "progressive"], [0, 1, 3]
    ):
        yield encode(
            size,
            mode,
            int(rng.choice([0, 10, 300])),
            quality=int(rng.choice([1, 30, 75, 95, 100])),
            subsampling=subsampling,
            optimize=coding == "optimized",
            progressive=coding == "progressive",
            restart_marker_blocks=restarts,
        )
    for mode, options in UNUSUAL:
        yield encode((20, 20), mode, 10, **options)


if __name__ == "__main__":
    write_corpus(seeds(np.random.default_rng(0)), ".jpg")
