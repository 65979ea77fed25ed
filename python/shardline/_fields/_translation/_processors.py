"""Hugging Face's image processors."""

import re
from typing import Any

from shardline._fields._crops import CenterCrop, Resize, Stretch
from shardline._fields._translation._draft import Draft, Refused, filter_name, name_of, require

_MODELS = "Bit|Blip|CLIP|ConvNext|DeiT|Siglip|ViT"
_KNOWN = re.compile(rf"transformers\.models\.[\w.]+\.({_MODELS})ImageProcessor(Fast|Pil)?")
# From this size on, ConvNeXt's stretches the image.
_CONVNEXT_STRETCH = 384


def is_processor(transform: Any) -> bool:
    return any(name_of(base).endswith(".BaseImageProcessor") for base in type(transform).__mro__)


class Call:
    """A processor as a function from one image to its tensor."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor

    def __call__(self, image: Any) -> Any:
        return self.processor(image, return_tensors="pt")["pixel_values"][0]


def add(draft: Draft, call: Call) -> None:
    processor = call.processor
    if not (known := _KNOWN.fullmatch(name_of(processor))):
        raise Refused
    require(processor.do_resize, "it does not resize")
    require(not getattr(processor, "do_pad", False), "it pads")
    require(processor.do_rescale and processor.rescale_factor == 1 / 255, "it rescales otherwise")
    require(filter_name(processor.resample) != "nearest", "nearest would take other pixels")
    size = _sides(processor.size)
    crop = _sides(processor.crop_size) if getattr(processor, "do_center_crop", False) else None
    if known[1] == "ConvNext":
        require(isinstance(size, int) and not crop, "it needs a shortest_edge and no crop_size")
        is_cropped = size < _CONVNEXT_STRETCH
        size, crop = (int(size / processor.crop_pct), size) if is_cropped else ((size, size), None)
    if (
        any(base.__name__ == "TorchvisionBackend" for base in type(processor).__mro__)
        or known[2] == "Fast"
    ):
        draft.to_tensor()
    if isinstance(size, int):
        draft.resize(None, Resize(size), [processor.resample], has_uint8=True)
    else:
        draft.resize(size, Stretch(), [processor.resample], has_uint8=True)
    if crop:
        pairs = zip(_pair(crop), _pair(size), strict=True)
        require(all(own <= most for own, most in pairs), "its crop is larger than its size")
        draft.crop(crop, CenterCrop(resize=draft.resized_to(), floor=True))
    if draft.form == "pillow":
        draft.to_tensor()
    draft.to_float("float32")
    if processor.do_normalize:
        draft.normalize(processor.image_mean, processor.image_std)
    if getattr(processor, "do_convert_rgb", False):
        draft.has_convert_step = True
        draft.options |= {"background": 255} if _shows_white_behind(processor) else {}


def _sides(size: Any) -> Any:
    """The shorter side, or (height, width)."""
    given = {name: side for name, side in dict(size).items() if side}
    require(given.keys() in ({"shortest_edge"}, {"height", "width"}), f"its size is {given}")
    return given.get("shortest_edge") or (given["height"], given["width"])


def _pair(sides: Any) -> Any:
    return (sides, sides) if isinstance(sides, int) else sides


def _shows_white_behind(processor: Any) -> bool:
    """Releases differ in whether they drop an alpha channel or composite it."""
    import PIL.Image

    clear, white = PIL.Image.new("RGBA", (8, 8)), PIL.Image.new("RGB", (8, 8), "white")
    one, other = processor([clear, white])["pixel_values"]
    return bool((one == other).all())
