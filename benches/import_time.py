"""The workload that measures what `import shardline` adds to NumPy's import."""

import subprocess
import sys
from statistics import median

from benches.workload import Section, Settings, verdict

LIMIT_MS = 30
RUNS_PER_ROUND = 3

PROGRAM = """
from time import perf_counter
start = perf_counter()
import numpy
middle = perf_counter()
import shardline
print(middle - start, perf_counter() - middle)
"""


class ImportTime:
    def run(self, settings: Settings) -> Section:
        _milliseconds()  # Compiles the bytecode and fills the page cache.
        runs = [_milliseconds() for _ in range(RUNS_PER_ROUND * settings.rounds)]
        numpy, added = (median(column) for column in zip(*runs, strict=True))
        target = f"under {LIMIT_MS} ms: {verdict(added < LIMIT_MS)}"
        return Section(
            "Import time",
            ["Import", "Time", "Target"],
            [["numpy", f"{numpy:.1f} ms", ""], ["shardline, after it", f"{added:.1f} ms", target]],
            [f"The median of {len(runs)} fresh interpreters."],
        )


def _milliseconds() -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", PROGRAM])
    return [float(seconds) * 1000 for seconds in output.split()]
