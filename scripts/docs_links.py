"""A hook for MkDocs: files that the manual links to outside docs/ go into the site as text."""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1].resolve()
DOCS = ROOT / "docs"
UPWARD_LINK = re.compile(r"(?<=\]\()(\.\./[^)#]+)[^)]*")


def _in_site(page: Path, link: str) -> tuple[Path, str] | None:
    """The file that a link leads to and its name in the site, unless it lies in docs/."""
    target = (page.parent / link).resolve()
    if target.is_relative_to(DOCS) or not target.is_file():
        return None
    return target, f"repository/{target.relative_to(ROOT).as_posix()}.txt"


def on_files(files: Any, config: Any) -> None:
    links = ((page, link) for page in DOCS.rglob("*.md") for link in _links(page))
    for target, name in {own for page, link in links if (own := _in_site(page, link))}:
        files.append(File.generated(config, name, abs_src_path=str(target)))


def _links(page: Path) -> list[str]:
    return UPWARD_LINK.findall(page.read_text(encoding="utf-8"))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    source = Path(page.file.abs_src_path)

    def redirected(link: re.Match[str]) -> str:
        found = _in_site(source, link[1])
        return os.path.relpath(DOCS / found[1], source.parent) if found else link[0]

    return UPWARD_LINK.sub(redirected, markdown)
