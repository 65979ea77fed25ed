"""The arguments of an `Image` that does the steps so far, and which steps can follow them."""

import dataclasses
import sys
import types
from typing import Any, Literal

from shardline._fields._augment import Augmentation, RandomErasing, _Policy
from shardline._fields._crops import CenterCrop, Crop, RandomCrop, Resize, Stretch

# By Pillow's numbers.
_FILTERS = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]


class Refused(Exception):
    """A step that cannot be native. The message says why, unless it is simply unknown."""


def name_of(step: Any) -> str:
    """That of its exact class, or its own if it is a function or a class."""
    named = step if isinstance(step, types.FunctionType | type) else type(step)
    return f"{named.__module__}.{named.__qualname__}"


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


def filter_name(interpolation: Any) -> str:
    value = getattr(interpolation, "value", interpolation)
    return _FILTERS[value] if isinstance(value, int) else str(value).removesuffix("-exact")


@dataclasses.dataclass
class Draft:
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    # What the steps have made of a Pillow image.
    form: Literal["pillow", "uint8", "float", "normalized"] = "pillow"
    is_tv_image: bool = False
    has_convert_step: bool = False

    def resize(self, size: Any, crop: Crop, interpolations: list[Any], has_uint8: bool) -> None:
        """`has_uint8` is whether the step rounds and clips a uint8 tensor as Pillow would."""
        require("crop" not in self.options, "it follows another resize or crop")
        filters = [filter_name(one) for one in interpolations]
        is_like_pillow = self.form == "pillow" or (self.form == "uint8" and has_uint8)
        require(is_like_pillow or filters == ["bilinear"], "on this tensor, only bilinear has")
        is_exact = self.form == "pillow" and not self._is_flipped()
        require(is_exact or "nearest" not in filters, "nearest would take other pixels")
        self._place(size, crop)
        self.options["interpolation"] = filters[0] if len(filters) == 1 else tuple(filters)
        is_recent = int(getattr(sys.modules.get("PIL"), "__version__", "0").split(".")[0]) >= 13
        if {"bicubic", "lanczos"} & set(filters) and not (self.form == "pillow" and is_recent):
            self.options["first_pass"] = "horizontal"

    def resized_to(self) -> Any:
        """The `resize=` for a crop that comes next."""
        crop = self.options.get("crop")
        if isinstance(crop, Resize) and crop.max_size is None:
            return crop.side
        require(crop is None or isinstance(crop, Stretch), "it follows another crop, or max_size")
        return self.options["size"] if crop else False

    def crop(self, size: Any, crop: CenterCrop | RandomCrop) -> None:
        padding = crop._options().get("padding")
        is_symmetric = padding and padding[:2] == padding[2:]
        require(is_symmetric or not self._is_flipped(), "it follows a flip")
        self._place(size, crop)

    def _place(self, size: Any, crop: Crop) -> None:
        require(self._has_its_colours(), "it follows a change of colours")
        sides = None if size is None else [size] if isinstance(size, int) else list(size)
        self.options |= {"size": sides and (sides[0], sides[-1]), "crop": crop}

    def flip(self, name: str, p: float) -> None:
        require(name not in self.options, "it is the second such flip")
        require(not self._has(_Policy, RandomErasing), "it follows a warp or an erasing")
        self.options[name] = p

    def make_grey(self) -> None:
        is_linear = self.options.get("interpolation", "bilinear") in ("bilinear", "nearest")
        require(is_linear and self._has_its_colours(), "it follows a step that clips colours")
        self.options["mode"] = "L"

    def augment(self, augmentation: Augmentation) -> None:
        if isinstance(augmentation, RandomErasing):
            require(self.form != "pillow", "it comes before the image is a tensor")
        else:
            require(self.form in ("pillow", "uint8"), "it follows the change to floats")
        self.options["augment"] = [*self.options.get("augment", []), augmentation]

    def to_tensor(self) -> None:
        require(self.form == "pillow", "the image is a tensor already")
        self.form, self.options["layout"] = "uint8", "CHW"

    def to_float(self, dtype: str) -> None:
        require(self.form == "uint8", "it does not follow a uint8 tensor")
        require(not self._has(RandomErasing), "it follows an erasing")
        require(dtype in ("float32", "float16"), f"it makes {dtype}")
        self.form, self.options["dtype"] = "float", dtype

    def normalize(self, mean: Any, std: Any) -> None:
        require(self.form == "float", "it does not follow floats from 0 to 1")
        require(not self._has(RandomErasing), "it follows an erasing")
        self.form = "normalized"
        self.options |= {"mean": _numbers(mean), "std": _numbers(std)}

    def _has(self, *kinds: type) -> bool:
        return any(isinstance(one, kinds) for one in self.options.get("augment", []))

    def _has_its_colours(self) -> bool:
        return "augment" not in self.options and self.form != "normalized"

    def _is_flipped(self) -> bool:
        return "hflip" in self.options or "vflip" in self.options


def _numbers(values: Any) -> tuple[float, ...]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return tuple(map(float, values)) if isinstance(values, list | tuple) else (float(values),)
