"""`pack --labels`: the label of each file, from a CSV file."""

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


def read(source: str) -> tuple[list[tuple[bytes, int]], list[str]]:
    """Each file's name with the place of its label, and the labels in sorted order."""
    table, rows = sl.Csv(source), []
    names = {name.lower().replace(" ", "_"): name for name in table.names}
    file = next((names[name] for name in _FILE if name in names), None)
    label = next((names[name] for name in _LABEL if name in names), None)
    if len(table.names) == 2 and not (file or label):
        # Nothing marks the first line as a header, so it is a row if it names a file.
        file, label = table.names
        rows = [(file, label)] if "." in file or file.isdecimal() else []
    elif len(table.names) == 2:
        [other] = set(table.names) - {file, label} or [""]
        file, label = file or other, label or other
    if not (file and label):
        raise ValueError(
            f"{source} has the columns {some(table.names)}; --labels needs two, or among more one "
            "named file or path and one named label or class"
        )
    rows += zip(*(table.column(sl.Text(name, default="")) for name in (file, label)), strict=True)
    rows = [(name.strip(), own.strip()) for name, own in rows if own.strip()]
    places = {own: place for place, own in enumerate(sorted({own for _, own in rows}))}
    return [(name_bytes(name), places[own]) for name, own in rows], list(places)
