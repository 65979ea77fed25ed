"""Draws a contact sheet. Only this module needs Pillow."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from shardline import _native

_GAP, _LINE = 8, 17
_PAPER, _BLANK, _INK, _FAINT = "#1c1c1e", "#2c2c2e", "#ffffff", "#a0a0a6"


class Tile(NamedTuple):
    picture: Image.Image | str
    """Or why there is none."""
    label: str
    key: str


def fit(pixels: "np.ndarray[Any, Any]", side: int) -> Image.Image:
    """The whole image within a square. A tiny one keeps its pixels sharp."""
    scale = side / max(pixels.shape[:2])
    height, width = (max(round(length * scale), 1) for length in pixels.shape[:2])
    resample = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC
    return Image.fromarray(np.ascontiguousarray(pixels)).resize((width, height), resample)


def draw(tiles: Sequence[Tile], side: int, codec: str) -> bytes:
    columns = min(len(tiles), math.ceil(math.sqrt(1.5 * len(tiles))))
    rows = math.ceil(len(tiles) / columns)
    across, down = side + _GAP, side + 2 * _LINE + _GAP + 2
    sheet = Image.new("RGB", (columns * across + _GAP, rows * down + _GAP), _PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)

    def write(x: int, y: int, text: str, colour: str, *, keep_end: bool = False) -> None:
        shown = text = text[-side:] if keep_end else text[:side]
        while text and pen.textlength(shown, font) > side:
            text = text[1:] if keep_end else text[:-1]
            shown = f"...{text}" if keep_end else f"{text}..."
        pen.text((x, y), shown, colour, font)

    for number, (picture, label, key) in enumerate(tiles):
        x, y = _GAP + number % columns * across, _GAP + number // columns * down
        pen.rectangle((x, y, x + side - 1, y + side - 1), _BLANK)
        if isinstance(picture, str):
            write(x + _GAP, y + _GAP, picture, _FAINT)
        else:
            corner = x + (side - picture.width) // 2, y + (side - picture.height) // 2
            sheet.paste(picture, corner)
        write(x, y + side + 2, label, _INK)
        write(x, y + side + 2 + _LINE, _native.printable(key), _FAINT, keep_end=True)
    sheet.save(file := io.BytesIO(), codec, quality=90)
    return file.getvalue()
