"""Renders a section as Markdown, and puts it between its marks in a page."""

import textwrap
from pathlib import Path

from benches.workload import Section


def render(section: Section) -> str:
    blocks = [f"## {section.title}"]
    if section.rows:
        blocks.append(_table(section.header, section.rows))
    blocks += [textwrap.fill(note, 100, break_on_hyphens=False) for note in section.notes]
    return "\n\n".join(blocks)


def splice(page: str, name: str, body: str) -> str:
    """Replace what lies between the marks of `name`, or append it, and keep all else."""
    opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    marked = f"{opening}\n{body}\n{closing}"
    if opening not in page and closing not in page:
        return f"{page.rstrip()}\n\n{marked}\n".lstrip("\n")
    start, end = page.find(opening), page.find(closing)
    if page.count(opening) != 1 or page.count(closing) != 1 or end < start:
        raise ValueError(f"the page needs one {opening} and then one {closing}")
    return page[:start] + marked + page[end + len(closing) :]


def update(path: Path, name: str, body: str) -> None:
    page = path.read_text(encoding="utf-8") if path.exists() else "# Benchmarks\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(splice(page, name, body), encoding="utf-8")


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
