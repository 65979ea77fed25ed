"""The steps of torchvision, timm and open_clip that have a native form."""

import math
import re
import sys
from collections.abc import Callable
from typing import Any

from shardline._fields import _augment as augment
from shardline._fields import _crops as crops
from shardline._fields._translation._draft import Draft, Refused, filter_name, name_of, require

# Their modules, and what `_kind` puts before their names.
_LIBRARIES = {
    r"torchvision\.transforms\.(?:transforms|autoaugment|_presets|v2\._\w+)": "",
    r"timm\.data\.(?:transforms|auto_augment|random_erasing)": "timm.",
    r"open_clip\.transform": "open_clip.",
    r"torch\.nn\.modules\.(?:container|linear)": "nn.",
}


def _kind(step: Any) -> str:
    """Such as `Resize` for torchvision's, or `timm.RandAugment`. Empty for all that is unknown."""
    module, _, name = name_of(step).rpartition(".")
    own = getattr(step, "__dict__", {})
    has_hooks = own.get("_forward_hooks") or own.get("_forward_pre_hooks")
    hides_method = any(callable(value) and hasattr(type(step), key) for key, value in own.items())
    if isinstance(step, type) or has_hooks or hides_method:
        return ""
    return next((head + name for one, head in _LIBRARIES.items() if re.fullmatch(one, module)), "")


def _is_v2(step: Any) -> bool:
    return ".v2." in name_of(step)


def flattened(transform: Any) -> list[Any]:
    match _kind(transform):
        case "Compose":
            return [step for part in transform.transforms for step in flattened(part)]
        case "nn.Sequential":
            return [step for part in transform for step in flattened(part)]
        case _:
            return [transform]


def add(draft: Draft, step: Any) -> None:
    """Raises `Refused`, or what `Image` would, if the step cannot be added."""
    match _kind(step):
        case "Resize":
            _resize(draft, step, step.size, step.max_size)
        case "RandomResizedCrop" | "timm.RandomResizedCropAndInterpolation":
            crop = crops.RandomResizedCrop(scale=tuple(step.scale), ratio=tuple(step.ratio))
            _resample(draft, step, step.size, crop)
        case "CenterCrop":
            draft.crop(step.size, crops.CenterCrop(resize=draft.resized_to()))
        case "RandomCrop":
            _random_crop(draft, step)
        case "RandomHorizontalFlip":
            draft.flip("hflip", float(step.p))
        case "RandomVerticalFlip":
            draft.flip("vflip", float(step.p))
        case "Grayscale" if step.num_output_channels == 1:
            draft.make_grey()
        case "Grayscale" if "mode" in draft.options:
            raise Refused("the image has one channel")
        case "ToTensor" | "timm.MaybeToTensor" | "open_clip.MaybeToTensor":
            draft.to_tensor()
            draft.to_float(str(sys.modules["torch"].get_default_dtype()).removeprefix("torch."))
        case "PILToTensor" | "timm.MaybePILToTensor":
            draft.to_tensor()
        case "ToImage":
            if draft.form == "pillow":
                draft.to_tensor()
            draft.is_tv_image = True
        case "ToPureTensor":
            draft.is_tv_image = False
        case "ToDtype" | "ConvertImageDtype":
            dtype = str(step.dtype).removeprefix("torch.")
            if (draft.form, dtype) != ("uint8", "uint8"):
                require(getattr(step, "scale", True), "it does not scale")
                draft.to_float(dtype)
        case "Normalize":
            draft.normalize(step.mean, step.std)
        case "ImageClassification":
            _resize(draft, step, step.resize_size, None)
            draft.crop(step.crop_size, crops.CenterCrop(resize=draft.resized_to()))
            draft.to_tensor()
            draft.to_float("float32")
            draft.normalize(step.mean, step.std)
        case "RGB" | "open_clip._convert_to_rgb" | "open_clip.MaybeConvertMode":
            require(getattr(step, "mode", "RGB") == "RGB", "it converts to another mode than RGB")
            require("mode" not in draft.options, "the image has one channel")
            draft.has_convert_step = True
        case "nn.Identity":
            pass
        case _:
            draft.augment(_augmentation(step, 1))


def _resize(draft: Draft, step: Any, size: Any, max_size: int | None) -> None:
    sides = [size] if size is None or isinstance(size, int) else list(size)
    if len(sides) == 1:
        _resample(draft, step, None, crops.Resize(sides[0], max_size=max_size))
    else:
        _resample(draft, step, sides, crops.Stretch())


def _resample(draft: Draft, step: Any, size: Any, crop: crops.Crop) -> None:
    require(draft.form == "pillow" or step.antialias, "it does not antialias")
    draft.resize(size, crop, _listed(step.interpolation), _is_v2(step))


def _random_crop(draft: Draft, step: Any) -> None:
    resize, padding = draft.resized_to(), step.padding or 0
    require(not isinstance(resize, tuple), "it follows a resize to (height, width)")
    require(draft.form != "float" or not step.fill, "it fills floats")
    if _is_v2(step) and step.padding:
        left, right, top, bottom = step.padding
        padding = (left, top, right, bottom)
    fill, mode = step.fill or 0, step.padding_mode
    pads_twice = not _is_v2(step) and padding and step.pad_if_needed
    require(not pads_twice or mode in ("constant", "edge"), "it mirrors its own padding")
    crop = crops.RandomCrop(
        resize=resize,
        padding=padding,
        fill=fill,
        padding_mode=mode,
        pad_if_needed=bool(step.pad_if_needed),
    )
    draft.crop(step.size, crop)


def _augmentation(step: Any, p: float) -> augment.Augmentation:
    """`p` is the probability that the step is called."""

    def same(
        kind: Callable[..., augment.Augmentation], *names: str, **more: Any
    ) -> augment.Augmentation:
        own = {name: getattr(step, name) for name in names}
        return kind(**own, **more, p=p * getattr(step, "p", 1))

    def policy(kind: Callable[..., augment.Augmentation], *names: str) -> augment.Augmentation:
        warps = {"interpolation": filter_name(step.interpolation), "fill": step.fill or 0}
        return same(kind, *names, "num_magnitude_bins", **warps)

    match _kind(step):
        case "RandomApply":
            require(len(step.transforms) == 1, "it holds several steps")
            return _augmentation(step.transforms[0], p * step.p)
        case "open_clip.color_jitter" | "open_clip.gray_scale":
            return _augmentation(step.transf, p * step.p)
        case "ColorJitter":
            require(
                not step.hue or step.hue[0] < step.hue[1], "Pillow rounds a fixed hue otherwise"
            )
            return same(augment.ColorJitter, "brightness", "contrast", "saturation", "hue")
        case "RandomGrayscale" | "Grayscale" if getattr(step, "num_output_channels", 3) == 3:
            return same(augment.Grayscale)
        case "GaussianBlur":
            return same(augment.GaussianBlur, "kernel_size", "sigma")
        case "RandomSolarize":
            return same(augment.Solarize, "threshold")
        case "RandAugment":
            return policy(augment.RandAugment, "num_ops", "magnitude")
        case "TrivialAugmentWide":
            return policy(augment.TrivialAugmentWide)
        case "RandomErasing":
            value = "random" if step.value is None else step.value
            return same(augment.RandomErasing, "scale", "ratio", value=value)
        case "timm.RandomErasing":
            require(step.min_count == step.max_count == 1, "it erases several boxes")
            require(not step.rand_color, 'its mode is "rand"')
            low, high = map(math.exp, step.log_aspect_ratio)
            return augment.RandomErasing(
                scale=(step.min_area, step.max_area),
                ratio=(low, high),
                value="random" if step.per_pixel else 0,
                p=p * step.probability,
            )
        case "timm.RandAugment":
            return _timm_policy(step, p)
        case _:
            raise Refused


def _timm_policy(step: Any, p: float) -> augment.Augmentation:
    def settings(op: Any) -> dict[str, Any]:
        require(_kind(op) == "timm.AugmentOp", f"it holds a {name_of(op)}")
        return {
            "op_probability": op.prob,
            "magnitude": op.magnitude,
            "magnitude_std": None if math.isinf(op.magnitude_std) else max(op.magnitude_std, 0),
            "magnitude_max": op.magnitude_max or 10,
            "translate_pct": op.hparams.get("translate_pct", 0.45),
            "interpolation": [filter_name(one) for one in _listed(op.kwargs["resample"])],
            "fill": op.kwargs["fillcolor"],
        }

    shared = [settings(op) for op in step.ops]
    require(shared and all(one == shared[0] for one in shared), "its operations differ in settings")
    return augment.TimmRandAugment(
        ops=[op.name for op in step.ops],
        weights=None if step.choice_weights is None else list(map(float, step.choice_weights)),
        num_ops=step.num_layers,
        **shared[0],
        p=p,
    )


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
