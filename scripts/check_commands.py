"""Follows the README and CONTRIBUTING.md in a clean clone, with new environments.

The tests only dry-run these commands, since they build the project and need a package index. Here
they run for real, with the tests, the fuzzer and the benchmark cut short. Builds obey Cargo's
variables.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
SHORT = "SECONDS=10 PYTEST_ARGS=tests/field/test_fields.py BENCH_ARGS='--only mnist --rounds 1'"

SHARD = """
import shardline as sl
with sl.TarWriter("train-000.tar") as writer:
    writer.write({"__key__": "a", "jpg": bytes(3000)})
    writer.write({"__key__": "b", "cls": 1})
"""


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)


def shell(commands: str, clone: Path) -> None:
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "PYTHON"))}
    start = f'. ../user/bin/activate; make() {{ command make "$@" VENV=../dev {SHORT}; }}; set -x'
    subprocess.run(["bash", "-ec", f"{start}\n{commands}"], cwd=clone, env=variables, check=True)


def add_field_type(page: str, clone: Path) -> None:
    [rust], [python] = blocks(page, "rust"), blocks(page, "python")
    [(module, entry)] = re.findall(r"`(mod \w+;)`.*\n`(.*?)`", page)
    listing = clone / "rust/core/src/field/mod.rs"
    listing.with_name("length.rs").write_text(rust)
    text = listing.read_text().replace("mod key;", f"mod key; {module}")
    listing.write_text(text.replace("] = &[", f"] = &[{entry}"))
    shell("make develop", clone)
    command = [str(clone / "../dev/bin/python"), "-c", SHARD + python]
    if (printed := subprocess.check_output(command, cwd=clone.parent, text=True)) != "[2 0]\n":
        sys.exit(f"the new field type gave {printed!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos, for the benchmark")
    photos = parser.parse_args().photos.resolve()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["git", "clone", "--quiet", ROOT, clone := Path(folder, "clone")], check=True
        )
        subprocess.run([sys.executable, "-m", "venv", Path(folder, "user")], check=True)
        (clone / "photos").symlink_to(photos)
        contributing = (clone / "CONTRIBUTING.md").read_text()
        everyday = contributing.partition("## Releasing")[0]
        for commands in blocks((clone / "README.md").read_text() + everyday, "sh"):
            shell(commands, clone)
        add_field_type(contributing, clone)
    print("Every command worked.")


if __name__ == "__main__":
    main()
