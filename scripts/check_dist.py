"""Checks what the wheels and the sdist in dist/ hold."""

import email
import io
import re
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[1]
MAX_BYTES = 14 * 10**6
MAX_GLIBC = (2, 28)
C_RUNTIME = re.compile(r"(lib(c|m|dl|rt|pthread|util|gcc_s)|ld-linux[\w-]*)\.so")
CREDITS = ["Independent JPEG Group", "libjpeg-turbo/LICENSE.md", "zstd/LICENSE", "pyo3"]
METADATA = ["Summary", "Author", "Keywords", "Classifier", "License-Expression", "Requires-Python"]


def sources(*folders: str) -> set[str]:
    return set(subprocess.check_output(["git", "ls-files", *folders], cwd=ROOT, text=True).split())


def needed_glibc(wheel: Path) -> tuple[int, ...]:
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    found = re.search(r'platform\s+tag:\s+"manylinux_(\d+)_(\d+)', shown)
    if not found:
        raise SystemExit(shown)
    return tuple(map(int, found.groups()))


def faults_of_wheel(path: Path) -> Iterator[str]:
    if path.stat().st_size >= MAX_BYTES:
        yield f"it has {path.stat().st_size:,} bytes"
    if not re.search(r"-(cp311-abi3|cp3\d+-cp3\d+t)-(manylinux|macosx|win)", path.name):
        yield "it is not for abi3 or free-threaded Python, and a portable platform"
    if "linux" in path.name and (glibc := needed_glibc(path)) > MAX_GLIBC:
        yield f"it needs glibc {glibc}"
    with zipfile.ZipFile(path) as wheel:
        files = {re.sub(r".*\.dist-info/", "", name): wheel.read(name) for name in wheel.namelist()}
    wanted = {name.removeprefix("python/") for name in sources("python")} | {"shardline/py.typed"}
    yield from (f"it lacks {name}" for name in wanted - files.keys())
    licences = files.get("licenses/LICENSE-THIRD-PARTY", b"").decode()
    yield from (f"its licences lack {name}" for name in CREDITS if name not in licences)
    metadata = email.message_from_bytes(files["METADATA"])
    yield from (f"its metadata lacks {name}" for name in METADATA if name not in metadata)
    native = [name for name in files if re.search(r"\.(so|pyd|dylib|dll)\b", name)]
    if len(native) != 1:
        yield f"it has not just one library, but {native}"
    elif "linux" in path.name:
        for section in ELFFile(io.BytesIO(files[native[0]])).iter_sections():
            if isinstance(section, DynamicSection):
                needed = (vars(tag)["needed"] for tag in section.iter_tags("DT_NEEDED"))
                yield from (f"it links {name}" for name in needed if not C_RUNTIME.match(name))


def faults_of_sdist(path: Path) -> Iterator[str]:
    with tarfile.open(path) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    wanted = sources(
        "python", "rust/bindings", "rust/core", "rust/hdf5", "rust/jpeg", "Cargo.lock", "NOTICE"
    )
    yield from (f"it lacks {name}" for name in wanted - names)
    yield from (f"it has {name}" for name in names if name.endswith((".so", ".pyc")))


def main() -> None:
    paths = sorted((ROOT / "dist").glob("shardline-*"))
    faults = [] if paths else ["dist/ is empty"]
    for path in paths:
        print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB")
        found = faults_of_wheel(path) if path.suffix == ".whl" else faults_of_sdist(path)
        faults += [f"{path.name}: {fault}" for fault in found]
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
