"""Bounding boxes that follow an image."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from shardline import _native
from shardline._fields._arguments import JsonPath
from shardline._fields._dependent import Follower, Mask
from shardline._fields._field import REQUIRED, Apply, Fallback, Field, Output
from shardline._fields._numbers import Float, Int
from shardline._options import encode
from shardline._suggest import suggests_keywords


class Boxes(Follower):
    """Boxes under the crop, flips and warps of the image output `like`, for detection.

    Each sample gives a dict: `boxes`, as float32 `(n, 4)` with the left, top, right and bottom in
    the output's pixels, and `labels`, as int64 `(n,)`. Boxes are clipped, and those that are left
    empty are removed with their labels. Beside a `Mask` with `ragged=True`, `kept` has the places
    that the remaining ones had.

    Args:
        name: A value with four numbers for each box, or the names of four lists in the order of
            `format`, as TensorFlow's detection records have.
        path: Their place in JSON, such as `"annotations.*.bbox"`.
        format: How they are stored: "xyxy", "xywh" as in COCO, "cxcywh", or "yxyx" as in TFDS.
        labels: With `path`, another path in the same value, and otherwise a name. An `Int` can give
            both, and `classes`.
        normalized: Whether they go from 0 to 1. By default four lists do and other boxes do not,
            and coordinates that look otherwise are an error.
        per_frame: Required with `frames=`. True takes one box for each stored frame, and gives
            those of the clip, with their frames' places in `kept`. False gives all boxes.
        default: `[]` gives no boxes for a sample that lacks them.
    """

    path: JsonPath
    format: Literal["xyxy", "xywh", "cxcywh", "yxyx"]
    labels: JsonPath | Int
    normalized: bool | None
    per_frame: bool | None

    @suggests_keywords
    def __init__(
        self,
        name: str | Sequence[str],
        *,
        like: str = "image",
        path: JsonPath = None,
        format: Literal["xyxy", "xywh", "cxcywh", "yxyx"] = "xyxy",
        labels: JsonPath | Int = None,
        normalized: bool | None = None,
        per_frame: bool | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=tuple(name) if isinstance(name, list) else name,
            like=like,
            path=path,
            format=format,
            labels=labels,
            normalized=normalized,
            per_frame=per_frame,
            default=default,
            apply=apply,
        )

    def _columns(self) -> list[Any]:
        return list(self.name) if isinstance(self.name, tuple) else [self.name]

    def _check(self) -> None:
        if isinstance(self.name, tuple) and len(self.name) != 4:
            raise ValueError(f"Boxes takes one name or four, not {len(self.name)}")
        if self.default is not REQUIRED and np.size(self.default):
            raise ValueError(f"the default of Boxes can only be [], not {self.default!r}")
        is_steps = isinstance(self.labels, list | tuple) and self.path is not None
        if not (is_steps or isinstance(self.labels, str | Int | None)):
            raise TypeError(f"labels is a name, a path or an Int, not {self.labels!r}")
        super()._check()

    def _options(self) -> dict[str, Any]:
        first, *others = self._columns()
        numbers = Float(first, shape=() if others else 4, dtype="f8", path=self.path, ragged=True)
        labels: Any = self.labels
        if not isinstance(labels, Int | None):
            labels = Int(labels) if self.path is None else Int(first, path=labels)
        rows = {"ragged": True, "shape": [], "pad": None, "dtype": "int64", "one_hot": None}
        return {
            "coordinates": numbers._options(),
            "others": others,
            "labels": labels and [labels.name, labels._options() | rows],
            "format": self.format,
            "normalized": self.normalized,
            "gives_kept": False,
            "has_views": False,
            "per_frame": False if self.per_frame is None else self.per_frame,
        }

    def _output(self, name: str, others: Mapping[str, Field]) -> Output:
        leader = self._leader(name, others, takes_list=False)
        if leader.frames and self.per_frame is None:
            raise ValueError(
                f"{name!r} follows a clip; pass per_frame=True if there is one box for each stored "
                "frame, or per_frame=False if the boxes hold for the whole clip"
            )
        if self.per_frame and not leader.frames:
            raise ValueError(f"{name!r}: per_frame=True needs an Image with frames=")
        if getattr(leader.crop, "padding_mode", "") in ("reflect", "symmetric"):
            raise ValueError(f"{name!r}: mirrored padding would show objects that have no box")
        masks = (own for own in others.values() if isinstance(own, Mask))
        kept = bool(self.per_frame) or any(own.ragged and own.like == self.like for own in masks)
        options = self._options() | {"gives_kept": kept, "has_views": bool(leader.views)}
        field = _native.Field("Boxes", encode(options), None, None)
        empty: dict[str, Any] = {"boxes": np.zeros((0, 4), np.float32)}
        for key in ["labels"] * (self.labels is not None) + ["kept"] * kept:
            empty[key] = np.zeros(0, np.int64)
        fallback: Fallback = "none" if self.default is REQUIRED else "object"
        default = [empty] * leader.views if leader.views else empty
        return Output(name, self._sources(), field, fallback, default, self.like)
