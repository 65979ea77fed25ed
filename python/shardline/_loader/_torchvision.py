"""Runs a torchvision transform as the `apply` of an `Image`."""

import functools
from typing import Any

import numpy as np

_RANDOM = {"rand", "randn", "randint", "randperm", "bernoulli", "multinomial", "normal"}
_RANDOM |= {"uniform_", "normal_", "random_", "bernoulli_", "exponential_", "_sample_dirichlet"}


def is_transform(function: Any) -> bool:
    return any(
        base.__module__.startswith("torchvision.transforms.") for base in type(function).__mro__
    )


def check(transform: Any) -> None:
    kind = type(transform)
    is_v1 = kind.__module__ == "torchvision.transforms.transforms"
    if is_v1 and kind.__name__ in ("RandomChoice", "RandomOrder"):
        raise ValueError(
            f"this {kind.__name__} draws from Python's random, which the loader's seed cannot "
            f"decide; use torchvision.transforms.v2.{kind.__name__}"
        )
    for step in getattr(transform, "transforms", ()) if is_transform(transform) else ():
        check(step)


def apply(transform: Any, pixels: Any, rng: "np.random.Generator") -> Any:
    """HWC pixels of what it makes of them, whether that is a Pillow image or a tensor."""
    import PIL.Image
    import torch

    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    with _drawing_from()(torch.Generator().manual_seed(int(rng.integers(2**63)))):
        result = transform(image)
    is_planar = isinstance(result, torch.Tensor) and result.ndim == 3
    return result.permute(1, 2, 0).numpy() if is_planar else np.asarray(result)


@functools.cache
def _drawing_from() -> Any:
    from torch.overrides import TorchFunctionMode

    class DrawingFrom(TorchFunctionMode):
        """On this thread, takes the place of torch's global generator, which all threads share."""

        def __init__(self, generator: Any) -> None:
            self._generator = generator

        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if getattr(func, "__name__", "") in _RANDOM and kwargs.get("generator") is None:
                kwargs = kwargs | {"generator": self._generator}
            return func(*args, **kwargs)

    return DrawingFrom
