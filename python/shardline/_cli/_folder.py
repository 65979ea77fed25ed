"""Finds the samples in a folder of files. Every file is used, hidden, or reported."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

_IMAGES = {"jpg", "png", "webp", "ppm", "pgm", "bmp", "tif", "tiff", "gif"}
_NAME = re.compile(r"(.+?)\.([^.]+(?:\.(?:gz|zst|bz2|xz))?)", re.DOTALL)
# Readers pass over folders and fields with such names.
_RESERVED = re.compile(r"__.*__", re.DOTALL)

Warn = Callable[[str], None]


class Group(NamedTuple):
    """The files of one sample."""

    stem: str
    """Relative to the root, like the files."""
    files: dict[str, str]
    label: int | None = None


class Found(NamedTuple):
    samples: dict[str, Group]
    classes: list[str] | None


def find(root: Path, by: str | None, warn: Warn, advance: Callable[[int], None]) -> Found:
    """`by` is "class", "stem", or None to go by what is there."""
    files = []
    for path in _walk(root, "", (), warn):
        advance(1)
        name = _NAME.fullmatch(path.rpartition("/")[2])
        if name and not _RESERVED.fullmatch(name[2]):
            files.append((path, path[: -len(name[2]) - 1], name[2]))
        else:
            warn(f"left out {root / path}: it has no suffix that can name a field")
    if by is None:
        is_nested = 2 * sum("/" in path for path, _, _ in files) > len(files)
        has_labels = any(suffix.lower() == "cls" for _, _, suffix in files)
        by = "class" if is_nested and not has_labels else "stem"
    if by == "stem":
        return Found(_keyed(_grouped(_with_short_stems(files), set())), None)
    # torchvision's ImageFolder numbers them in this order.
    classes = sorted(entry.name for entry in _visible(root) if entry.is_dir())
    groups = _grouped(files, _IMAGES)
    return Found(_keyed(_labelled(groups, classes, root, warn)), classes)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [one for one in entries if not one.name.startswith(".") and one.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: entry.name)


def _walk(folder: Path, prefix: str, above: tuple[Path, ...], warn: Warn) -> Iterator[str]:
    if (real := folder.resolve()) in above:
        warn(f"left out {folder}: it links to a folder that holds it")
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, real), warn)
        elif entry.is_file():
            yield prefix + entry.name
        else:
            what = "a link to nothing" if entry.is_symlink() else "not a regular file"
            warn(f"left out {entry.path}: it is {what}")


def _with_short_stems(files: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """`a.seg.png` belongs to `a.jpg` if that exists, but `cat.1.jpg` and `cat.2.jpg` stay apart."""
    stems = {stem for _, stem, _ in files}
    joined = []
    for path, stem, _ in files:
        dots = (at for at in range(path.rfind("/") + 1, len(stem) + 1) if path[at] == ".")
        end = next(at for at in dots if path[:at] in stems)
        if _RESERVED.fullmatch(path[end + 1 :]):
            end = len(stem)
        joined.append((path, path[:end], path[end + 1 :]))
    return joined


def _grouped(files: list[tuple[str, str, str]], rivals: set[str]) -> list[Group]:
    """A sample has each field once, and one of the `rivals`; the next starts another sample."""
    groups: defaultdict[str, list[Group]] = defaultdict(list)
    for path, stem, suffix in files:
        field = "jpg" if suffix.lower() == "jpeg" else suffix.lower()
        taken = rivals if field in rivals else {field}
        group = next((one for one in groups[stem] if taken.isdisjoint(one.files)), None)
        if group is None:
            groups[stem].append(group := Group(stem, {}))
        group.files[field] = path
    return [group for namesakes in groups.values() for group in namesakes]


def _labelled(groups: list[Group], classes: list[str], root: Path, warn: Warn) -> list[Group]:
    numbers = {name: number for number, name in enumerate(classes)}
    wants_images = 2 * sum(not _IMAGES.isdisjoint(group.files) for group in groups) >= len(groups)
    labelled = []
    for group in groups:
        folder, is_nested, _ = group.stem.partition("/")
        if "cls" in group.files:
            raise ValueError(f"{root / group.files['cls']} is a label already; pass --by stem")
        if is_nested and not (wants_images and _IMAGES.isdisjoint(group.files)):
            labelled.append(group._replace(label=numbers[folder]))
            continue
        why = "it belongs to no image" if is_nested else "it is in no class folder"
        for path in group.files.values():
            warn(f"left out {root / path}: {why} (--by stem keeps it)")
    used = {group.label for group in labelled}
    for name, number in numbers.items():
        if number not in used:
            warn(f"class {number}, {name}, has no samples")
    return labelled


def _keyed(groups: list[Group]) -> dict[str, Group]:
    """Each sample under a key of its own that reads back: its stem, wherever that can be."""
    samples: dict[str, Group] = {}
    for group in sorted(groups, key=lambda group: _key(group.stem) != group.stem):
        key = plain = _key(group.stem)
        copies = 1
        while key in samples:
            key = f"{plain}~{(copies := copies + 1)}"
        samples[key] = group
    return dict(sorted(samples.items()))


def _key(stem: str) -> str:
    *folders, name = stem.split("/")
    parts = [*folders, name.replace(".", "_")]
    return "/".join(f"{part}~" if _RESERVED.fullmatch(part) else part for part in parts)
