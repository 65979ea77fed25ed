"""Images and captions as for CLIP: filtered by their metadata, and tokenized ahead of the model.

python examples/captions.py 'laion-{00000..41407}.tar'
"""

import sys

import numpy as np
import shardline as sl

CONTEXT = 77


def tokenize(caption: str, rng: np.random.Generator) -> np.ndarray:
    """Bytes stand in for a real tokenizer, as in `open_clip.tokenize(caption)[0]`."""
    if rng.random() < 0.1:  # for classifier-free guidance
        caption = ""
    return np.frombuffer(caption.encode()[:CONTEXT].ljust(CONTEXT, b"\0"), np.uint8)


fields = {
    "image": sl.Image(
        "jpg;png;webp",
        size=224,
        crop=sl.RandomResizedCrop(scale=(0.9, 1)),
        interpolation="bicubic",
        exif_transpose=True,
    ),
    "tokens": sl.Text("txt", apply=tokenize),
    "geometry": sl.Geometry("image"),  # SDXL conditions on the original size and the crop's corner.
}
loader = sl.Loader(
    sys.argv[1],
    fields,
    batch_size=64,
    shuffle=True,
    on_error="skip",
    where=[
        (sl.Int("json", path="width"), ">=", 256),
        (sl.Float("json", path="punsafe", default=1), "<", 0.1),
    ],
)
for batch in loader:
    print(batch["image"].shape, batch["tokens"].shape, "narrowest", batch["geometry"][:, 1].min())
print(loader.stats()["filtered"], "filtered out")
