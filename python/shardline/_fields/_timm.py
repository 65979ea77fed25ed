"""Reads the name of one of timm's RandAugment policies."""

import re
from typing import Any

# In timm's order, each with its weight in the set "weights". The starred have an increasing form.
_OPS = {
    "AutoContrast": 0.25,
    "Equalize": 0.05,
    "Invert": 0.05,
    "Rotate": 3,
    "Posterize*": 0.05,
    "Solarize*": 0.05,
    "SolarizeAdd": 0.05,
    "Color*": 0.25,
    "Contrast*": 0.05,
    "Brightness*": 0.05,
    "Sharpness*": 0.25,
    "ShearX": 2,
    "ShearY": 2,
    "TranslateXRel": 1,
    "TranslateYRel": 1,
}
_PART = re.compile(r"(m|n|mmax|inc)(\d+)|(p|mstd)(\d+(?:\.\d*)?)|tweights")
_UNIFORM_ABOVE = 100


def parse(config: str) -> dict[str, Any]:
    head, *parts = config.split("-")
    given = {"m": 10.0, "n": 2, "p": 0.5, "mstd": 0, "mmax": 0, "inc": 0}
    for part in parts:
        if match := _PART.fullmatch(part):
            given[match[1] or match[3] or part] = float(match[2] or match[4] or 1)
        else:
            head = part
    if head != "rand":
        raise ValueError(
            f'{head!r} in {config!r} has no native form; a policy is "rand" with any of m, n, p, '
            'mstd, mmax, inc and tweights, as in "rand-m9-mstd0.5-inc1"'
        )
    is_weighted = "tweights" in given
    suffix = "Increasing" if given["inc"] or is_weighted else ""
    return {
        "ops": [op.replace("*", suffix) for op in _OPS],
        "weights": list(_OPS.values()) if is_weighted else None,
        "num_ops": int(given["n"]),
        "op_probability": given["p"],
        "magnitude": given["m"],
        "magnitude_std": None if given["mstd"] > _UNIFORM_ABOVE else given["mstd"],
        "magnitude_max": given["mmax"] or 10,
        "translate_pct": 0.45,
    }
