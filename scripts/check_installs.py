"""Installs the wheel, the sdist and the repository into new environments, and runs the main job.

Give it the oldest and the newest Python. Each gets the oldest NumPy that we allow and that has a
wheel for it, and then the newest. Source builds take minutes each, and obey Cargo's variables.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
WAYS = ["wheel", "sdist", "sdist-bare", "git"]
BUILD_TOOLS = ("nasm", "yasm", "cmake")


def run(*command: str | Path, **environment: str) -> str:
    """Away from the checkout, so that nothing is imported from there."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "VIRTUAL_ENV"))}
    return subprocess.check_output(
        command, cwd=tempfile.gettempdir(), env=variables | environment, text=True
    )


def path_without_build_tools(links: Path) -> str:
    links.mkdir()
    for folder in map(Path, os.get_exec_path()):
        for program in folder.glob("*"):
            if not program.name.startswith(BUILD_TOOLS) and not (links / program.name).is_symlink():
                (links / program.name).symlink_to(program)
    assert not any(shutil.which(tool, path=links) for tool in BUILD_TOOLS)
    return str(links)


def requirement(way: str) -> str:
    if way == "git":
        return f"git+{ROOT.as_uri()}"
    [path] = (ROOT / "dist").glob("*.whl" if way == "wheel" else "*.tar.gz")
    return str(path)


def check(way: str, python: str, folder: Path) -> None:
    run(python, "-m", "venv", folder / "venv")
    python, environment = str(folder / "venv/bin/python"), {}
    if way == "sdist-bare":
        environment["PATH"] = path_without_build_tools(folder / "bin")
        # A libjpeg-turbo that was built with nasm must not be found in Cargo's cache.
        if shared := os.environ.get("CARGO_TARGET_DIR"):
            environment["CARGO_TARGET_DIR"] = f"{shared}-bare"
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    run(*install, "--no-cache-dir", requirement(way), "pillow", **environment)
    run(folder / "venv/bin/shardline", "--version")
    [numpy] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for resolution in "lowest-direct", "highest":
        options = f"--quiet --reinstall --only-binary numpy --resolution {resolution}".split()
        run(sys.executable, "-m", "uv", "pip", "install", "--python", python, *options, numpy)
        print(f"{way}, {run(python, ROOT / 'scripts/main_job.py')}", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    arguments = parser.parse_args()
    for python in arguments.pythons:
        for way in arguments.ways:
            with tempfile.TemporaryDirectory() as folder:
                check(way, python, Path(folder))


if __name__ == "__main__":
    main()
