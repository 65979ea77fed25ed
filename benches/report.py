"""Renders a section as Markdown, and puts it between its marks in a page."""

import textwrap

from benches.workload import Section


def render(section: Section) -> str:
    blocks = [f"## {section.title}"]
    if section.rows:
        blocks.append(table(section.header, section.rows))
    blocks += [textwrap.fill(note, 100, break_on_hyphens=False) for note in section.notes]
    return "\n\n".join(blocks)


def splice(page: str, name: str, body: str) -> str:
    """Replace what lies between the marks of `name`, and keep all else."""
    opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    start, end = page.index(opening) + len(opening), page.index(closing)
    return f"{page[:start]}\n\n{body}\n\n{page[end:]}"


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
