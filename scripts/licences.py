"""Writes LICENSE-THIRD-PARTY: the licences of all that a wheel built on this machine links in."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
NAMES = re.compile(r"(un)?licen[cs]e|copying|copyright|notice|readme\.ijg", re.IGNORECASE)
NO_TEXTS = (".rs", ".rtf", ".sh", ".toml")
# zstd is taken under its BSD licence, and xz's GPL covers only tools that are not built.
UNUSED = re.compile(r"\s*GNU (LESSER )?GENERAL PUBLIC LICENSE")
HEAD = """\
This build of shardline contains the Rust standard library (MIT OR Apache-2.0, The Rust Project
Developers) and the crates below, with the C libraries that they bundle. It is based in part on the
work of the Independent JPEG Group. The source of each crate is at crates.io, and those under the
MPL-2.0 are used unchanged.
"""

Crate = dict[str, Any]


def cargo(line: str) -> str:
    command = ["cargo", *line.split(), "--locked"]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[Crate]:
    tree = cargo("tree --package shardline-bindings --edges normal,no-proc-macro --prefix none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata --format-version 1"))
    return [
        crate
        for crate in crates["packages"]
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def texts_of(crate: Crate) -> dict[str, str]:
    """By path. Those of bundled C libraries lie in subfolders, where cargo's tools do not look."""
    folder = Path(crate["manifest_path"]).parent
    texts = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8", "replace").strip("\n")
        for path in sorted(folder.rglob("*"))
        if path.is_file() and NAMES.match(path.name) and path.suffix not in NO_TEXTS
    }
    return {path: text for path, text in texts.items() if not UNUSED.match(text)}


def main() -> None:
    listing, users = [], defaultdict(list)
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        if not crate["license"]:
            raise SystemExit(f"{name} names no licence")
        texts = texts_of(crate)
        holders = "" if texts else f"; by {', '.join(crate['authors']) or 'its authors'}"
        listing.append(f"{name}: {crate['license']}; {crate['repository'] or 'crates.io'}{holders}")
        for path, text in texts.items():
            users[text].append(f"{name}: {path}")
    rule = "=" * 100
    parts = [HEAD, "\n".join(listing)]
    parts += ["\n".join(["", rule, *names, rule, "", text]) for text, names in users.items()]
    (ROOT / "LICENSE-THIRD-PARTY").write_text("\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
