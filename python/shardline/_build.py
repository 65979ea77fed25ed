"""How this copy was built, and a warning if that makes it slow."""

import warnings
from typing import Any

from shardline import _native


def build_info() -> dict[str, Any]:
    """The version, and which fast paths this build has."""
    return _native.build_info()


__version__: str = build_info()["version"]

if build_info()["debug"]:
    warnings.warn("shardline is a slow debug build; build it with --release", stacklevel=2)
if not build_info()["libjpeg_turbo_simd"]:
    warnings.warn(
        "shardline was built without nasm, so libjpeg-turbo has no SIMD and is much "
        "slower; install nasm from your system's packages and build again",
        stacklevel=2,
    )
