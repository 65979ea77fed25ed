"""Everything that the commands print. All text passes through here, and loses its control codes."""

import contextlib
import enum
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence

import shardline as sl
from shardline import _native
from shardline._errors import Fault, as_fault


class Status(enum.IntEnum):
    OK = 0
    CORRUPT = 1
    USAGE = 2
    FAILED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class Console:
    """Results go to standard output; progress, warnings and summaries to standard error."""

    def __init__(self) -> None:
        self.quiet = False
        self.wants_json = False
        self.wants_lines = False
        self.faults: dict[str, Fault] = {}
        self.faults_are_results = False
        self.warnings: list[str] = []
        self._bar: _native.ProgressBar | None = None

    def result(self, line: str = "") -> None:
        if self._bar is not None and sys.stdout.isatty() and sys.stderr.isatty():
            self._bar.println(_native.printable(line))
        else:
            print(_native.printable(line))

    def json(self, value: object, *, indent: int | None = 2) -> None:
        print(json.dumps(value, indent=indent))

    def table(self, rows: Sequence[Sequence[str]], alignment: str) -> None:
        """`alignment` has a `<` or `>` for each column."""
        cells = [[_native.printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = map("{:{}{}}".format, row, alignment, widths)
            self.result("  ".join(padded).rstrip())

    def note(self, line: str) -> None:
        if not self.quiet:
            self._aside(line)

    def warn(self, line: str) -> None:
        self.warnings.append(line)
        self._aside(f"shardline: warning: {line}")

    @property
    def shows_progress(self) -> bool:
        return self.wants_lines or (not self.quiet and sys.stderr.isatty())

    def report(self, result: Mapping[str, object], summary: str) -> None:
        """What a command has done."""
        if self.wants_json:
            self.json(result)
        self.note(summary)

    def fault(self, error: sl.DataError | sl.DataWarning) -> None:
        """Corruption that the command goes on past. It is told once, however often it is read."""
        if (line := str(error)) in self.faults:
            return
        self.faults[line] = as_fault(error)
        self.faults[line]["message"] = line.removeprefix("skipped ")
        if not self.faults_are_results:
            self.warn(line)
        elif not self.wants_json:
            self.result(self.faults[line]["message"])

    def show_warning(self, message: Warning | str, *where: object, **more: object) -> None:
        if isinstance(message, sl.DataWarning):
            self.fault(message)
        else:
            self.warn(str(message))

    def fail(self, error: Exception) -> None:
        text = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.strerror and not isinstance(error, sl.Error):
            text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        if isinstance(error, FileExistsError) and "--force" not in text:
            text += "; --force replaces it"
        with contextlib.suppress(OSError):
            self._aside(f"shardline: error: {text}")

    @contextlib.contextmanager
    def progress(self, what: str, total: int | None, *, in_bytes: bool = False) -> Iterator[None]:
        """A bar, which `advance` moves, for as long as the block runs."""
        bar = self._bar = (
            _native.ProgressBar(what, total, in_bytes) if self.shows_progress else None
        )
        try:
            yield
        finally:
            self._bar = None
            if bar is not None:
                bar.close()

    def advance(self, amount: int) -> None:
        if self._bar is not None:
            self._bar.advance(amount)

    def _aside(self, line: str) -> None:
        text = _native.printable(line)
        if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            print(text, file=sys.stderr)
        elif self._bar is not None:
            self._bar.println(text)
        else:  # The library may have a bar of its own on this line.
            print(f"\r\x1b[K{text}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural}"


def in_units(size: float) -> str:
    if size < 1024:
        return f"{size:.0f} B"
    power = min((int(size).bit_length() - 1) // 10, 5)
    return f"{size / 1024**power:.1f} {'KMGTP'[power - 1]}iB"


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
