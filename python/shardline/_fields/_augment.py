"""Random changes to a crop. They follow torchvision's v2 transforms of the same names."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from shardline import _native
from shardline._fields import _timm
from shardline._fields._crops import Fill
from shardline._options import as_list, encode, repeated
from shardline._settings import Settings
from shardline._suggest import suggests_keywords

Range = float | tuple[float, float]


class Augmentation(Settings):
    """The base of all that `Image(augment=)` takes. Each is made with the probability `p`."""

    p: float

    def _change(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the core takes them."""
        return given

    def _options(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if name != "p"}
        return {"p": self.p, "change": {type(self).__name__: self._change(given)}}

    def _check(self) -> None:
        _native.check_augmentation(encode(self._options()))


class ColorJitter(Augmentation):
    """Changes brightness, contrast, saturation and hue, in a random order.

    Each is a (least, most) of the factor, or one number x for (1 - x, 1 + x). The hue is shifted by
    a share of the circle instead, from -x to x, of at most 0.5.
    """

    @suggests_keywords
    def __init__(
        self,
        *,
        brightness: Range | None = 0,
        contrast: Range | None = 0,
        saturation: Range | None = 0,
        hue: Range | None = 0,
        p: float = 1,
    ) -> None:
        self._set(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue, p=p)

    def _change(self, given: dict[str, Any]) -> dict[str, Any]:
        for name, value in given.items():
            x = 0 if value is None else value
            if isinstance(x, int | float | np.integer | np.floating):
                given[name] = (-x, x) if name == "hue" else (max(1 - x, 0), 1 + x)
        return given


class Grayscale(Augmentation):
    """Makes the three channels equal."""

    @suggests_keywords
    def __init__(self, *, p: float = 1) -> None:
        self._set(p=p)


class GaussianBlur(Augmentation):
    """Blurs with a standard deviation that is `sigma`, or drawn from its (least, most).

    `kernel_size` is odd, one number or (width, height). By default the kernel is not cut off.
    """

    @suggests_keywords
    def __init__(
        self,
        *,
        kernel_size: int | tuple[int, int] | None = None,
        sigma: Range = (0.1, 2.0),
        p: float = 1,
    ) -> None:
        self._set(kernel_size=kernel_size, sigma=sigma, p=p)

    def _change(self, given: dict[str, Any]) -> dict[str, Any]:
        return {name: repeated(name, value, 2) for name, value in given.items()}


class Solarize(Augmentation):
    """Inverts each level of at least `threshold`, which is from 0 to 255."""

    @suggests_keywords
    def __init__(self, *, threshold: float = 128, p: float = 1) -> None:
        self._set(threshold=threshold, p=p)


class _Policy(Augmentation):
    def _change(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"fill": repeated("fill", given["fill"], 3)}


class TimmRandAugment(_Policy):
    """What `RandAugment.from_timm` gives."""

    def __init__(self, *, p: float = 1, **policy: Any) -> None:
        self._set(**policy, p=p)


class RandAugment(_Policy):
    """Makes `num_ops` changes, each drawn from 14, with the strength of bin `magnitude`.

    `interpolation` and `fill` are for those that shear, shift or rotate.
    """

    @suggests_keywords
    def __init__(
        self,
        *,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Literal["nearest", "bilinear"] = "nearest",
        fill: Fill = 0,
        p: float = 1,
    ) -> None:
        self._set(
            num_ops=num_ops,
            magnitude=magnitude,
            num_magnitude_bins=num_magnitude_bins,
            interpolation=interpolation,
            fill=fill,
            p=p,
        )

    @staticmethod
    def from_timm(
        config: str,
        *,
        interpolation: Literal["random", "nearest", "bilinear", "bicubic"] = "random",
        fill: Fill = (124, 116, 104),
    ) -> Augmentation:
        """timm's policy of this name, such as "rand-m9-mstd0.5-inc1". It needs no timm.

        It has timm's operations and magnitudes, which are far stronger than torchvision's at the
        same number. The default `fill` is ImageNet's mean, as in timm's training transform.
        """
        filters = ["bilinear", "bicubic"] if interpolation == "random" else [interpolation]
        return TimmRandAugment(**_timm.parse(config), interpolation=filters, fill=fill)


class TrivialAugmentWide(_Policy):
    """Makes one of `RandAugment`'s changes, with a strength drawn from a wider range."""

    @suggests_keywords
    def __init__(
        self,
        *,
        num_magnitude_bins: int = 31,
        interpolation: Literal["nearest", "bilinear"] = "nearest",
        fill: Fill = 0,
        p: float = 1,
    ) -> None:
        self._set(
            num_magnitude_bins=num_magnitude_bins, interpolation=interpolation, fill=fill, p=p
        )


class RandomErasing(Augmentation):
    """Overwrites a box of the output after it is normalized, so it comes last in `augment`.

    The box has a share of the area from `scale`, and a height / width from `ratio`. `value` is one
    number, one for each channel, or "random" for normal noise.
    """

    @suggests_keywords
    def __init__(
        self,
        *,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: float | Sequence[float] | Literal["random"] = 0,
        p: float = 0.5,
    ) -> None:
        self._set(scale=scale, ratio=ratio, value=value, p=p)

    def _change(self, given: dict[str, Any]) -> dict[str, Any]:
        value = given["value"]
        if isinstance(value, str) and value != "random":
            raise ValueError(f'value must be numbers or "random", not {value!r}')
        return given | {"value": None if isinstance(value, str) else as_list(value)}
