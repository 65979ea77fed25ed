"""`pack --labels`: the label of each file, from a CSV file."""

import re

import shardline as sl
from shardline._cli._console import some
from shardline._options import name_bytes

_FILE = (
    "file",
    "file_name",
    "filename",
    "path",
    "file_path",
    "filepath",
    "image",
    "image_id",
    "id",
)
_LABEL = ("label", "class", "cls", "category", "target", "class_name")


def read(source: str, encoding: str | None) -> tuple[list[tuple[bytes, int]], list[str]]:
    """Each file's name with the place of its label, and the labels in sorted order."""
    table, rows = sl.Csv(source, encoding=encoding, missing="#N/A"), []
    # pandas saves its index as a column without a name.
    columns = [name for name in table.names if name]
    names = {name.lower().replace(" ", "_"): name for name in columns}
    file = next((names[name] for name in _FILE if name in names), None)
    label = next((names[name] for name in _LABEL if name in names), None)
    if len(columns) == 2 and not (file or label):
        # Nothing marks the first line as a header, so it is a row if it names a file.
        file, label = columns
        rows = [(file, label)] if "." in file or file.isdecimal() else []
    elif len(columns) == 2:
        [other] = set(columns) - {file, label} or [""]
        file, label = file or other, label or other
    if not (file and label):
        raise ValueError(
            f"{source} has the columns {some(columns)}; --labels needs two, or among more one "
            "named file or path and one named label or class"
        )
    rows += zip(*(table.column(sl.Text(name, default="")) for name in (file, label)), strict=True)
    rows = [(name.strip(), own.strip()) for name, own in rows if own.strip()]
    # It also saves integers as floats, once one of them is missing.
    if all(re.fullmatch(r"-?\d+\.0", own) for _, own in rows):
        rows = [(name, own.removesuffix(".0")) for name, own in rows]
    places = {own: place for place, own in enumerate(sorted({own for _, own in rows}))}
    return [(name_bytes(name), places[own]) for name, own in rows], list(places)
