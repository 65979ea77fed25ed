"""The flags that describe an `sl.Image`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any, get_args

import shardline as sl
from shardline._cli._arguments import positive
from shardline._fields._image import Interpolation

_IMAGENET = {
    "size": (224, 224),
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "dtype": "float16",
    "layout": "CHW",
}
_TRAIN = _IMAGENET | {"crop": "random", "hflip": 0.5}
_EVAL = _IMAGENET | {"crop": "center", "resize": 256}
_FLAGS = [
    *_IMAGENET,
    "crop",
    "resize",
    "hflip",
    "interpolation",
    "mode",
    "background",
    "scaled_decode",
    "lenient",
]


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)(?:[x,](\d+))?", text)):
        raise ArgumentTypeError(f"{text!r} is neither a side such as 224 nor HEIGHTxWIDTH")
    return positive(match[1]), positive(match[2] or match[1])


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not one number or a list like 0.5,0.4,0.3") from None


def _levels(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(,\d+,\d+)?", text):
        raise ArgumentTypeError(f"{text!r} is not one level or three, such as 255,255,255")
    return tuple(map(int, text.split(",")))


def add_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("images")
    presets = group.add_mutually_exclusive_group()
    presets.add_argument(
        "--imagenet-train",
        dest="preset",
        action="store_const",
        const=_TRAIN,
        help="--size 224 --crop random --hflip 0.5 --dtype float16 --layout CHW, with ImageNet's "
        "mean and std; other flags override it",
    )
    presets.add_argument(
        "--imagenet-eval",
        dest="preset",
        action="store_const",
        const=_EVAL,
        help="the same with --resize 256 --crop center, and no flip",
    )
    add = group.add_argument
    add("--image", metavar="FIELD", help="the field to read; ; separates alternatives")
    add("--size", type=_size, help="of the output: a side, or HEIGHTxWIDTH")
    add(
        "--crop",
        choices=["center", "random", "stretch"],
        help="what fills --size; random is RandomResizedCrop (default: center)",
    )
    add("--resize", type=positive, metavar="N", help="the shorter side, alone or before the crop")
    add("--hflip", type=float, metavar="P", help="the probability of a left-right flip")
    add("--mean", type=_numbers, metavar="R,G,B", help="floats are (pixel / 255 - mean) / std")
    add("--std", type=_numbers, metavar="R,G,B", help="like --mean, one number or one a channel")
    add(
        "--dtype",
        choices=["uint8", "uint16", "float16", "float32"],
        help="default: uint8, or float32 with --mean or --std",
    )
    add("--layout", type=str.upper, choices=["HWC", "CHW"], help="default: HWC")
    add("--mode", type=str.upper, choices=["RGB", "L", "RGBA"], help="L is grey (default: RGB)")
    add("--background", type=_levels, metavar="R,G,B", help="the colour behind transparent pixels")
    add("--interpolation", choices=get_args(Interpolation), help="default: bilinear")
    add(
        "--scaled-decode",
        action="store_const",
        const=True,
        help="shrink large JPEGs while decoding: faster, and less exact",
    )
    add("--lenient", action="store_const", const=True, help="load what there is of a broken image")
    add("--seed", type=int, default=0, metavar="N", help="of the random draws (default: 0)")


def chosen(args: Namespace) -> dict[str, Any]:
    """The flags that were given, over those of the preset."""
    given = {name: getattr(args, name) for name in _FLAGS if getattr(args, name) is not None}
    options = dict(args.preset or {})
    if given.get("crop", "center") != "center":
        options.pop("resize", None)
    return options | given


def field(name: str, flags: dict[str, Any]) -> sl.Image:
    options = dict(flags)
    crop, resize = options.pop("crop", None), options.pop("resize", None)
    if "size" not in options:
        if crop:
            raise ValueError("--crop needs --size")
        options["crop"] = sl.Resize(resize) if resize else None
    elif crop in (None, "center"):
        options["crop"] = sl.CenterCrop(resize=resize)
    elif resize:
        raise ValueError(f"--resize does not go with --crop {crop}, which resizes to --size")
    else:
        options["crop"] = sl.RandomResizedCrop() if crop == "random" else sl.Stretch()
    if "mean" in options or "std" in options:
        options.setdefault("dtype", "float32")
    return sl.Image(name, **options)
