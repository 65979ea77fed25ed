"""Draws the rates in a section's table as an SVG bar chart, for the README."""

from html import escape

from benches.workload import Section

WIDTH, LABELS, LONGEST, TOP, ROW = 720, 245, 405, 44, 26


def draw(section: Section, title: str) -> str:
    """The first row is ours. Rows without a rate are left out."""
    rows = [row for row in section.rows if row[1].replace(",", "").isdigit()]
    rates = {row[0]: int(row[1].replace(",", "")) for row in rows}
    height = TOP + ROW * len(rates) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="14" fill="#24292f">',
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="white"/>',
        f'<text x="12" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    for place, label in enumerate(sorted(rates, key=rates.__getitem__, reverse=True)):
        y, length = TOP + ROW * place, round(LONGEST * rates[label] / max(rates.values()))
        colour = "#0969da" if label == section.rows[0][0] else "#afb8c1"
        lines += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="18" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6}" y="{y + 14}">{rates[label]:,}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
