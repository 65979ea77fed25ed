"""How this copy was built, and a warning if that makes it slow."""

import warnings
from typing import Any

from shardline import _native


def build_info() -> dict[str, Any]:
    """The version, and which SIMD paths are in use on this CPU.

    `jpeg_kernels` and `resize_kernels` are "avx2", "neon" or "plain". "avx2" uses AVX-512 too
    where the CPU has that. `crc_kernels` names the CRC instructions, `libjpeg_turbo_simd` is False
    if it was built without nasm, and `debug` is True for the slower build meant for development.
    """
    return _native.build_info()


__version__: str = build_info()["version"]

if not build_info()["libjpeg_turbo_simd"]:
    _slow = "JPEGs" if build_info()["jpeg_kernels"] == "plain" else "unusual JPEGs"
    warnings.warn(
        f"shardline was built without nasm, so libjpeg-turbo has no SIMD and {_slow} decode more "
        "slowly; install nasm from your system's packages and build again",
        stacklevel=2,
    )
