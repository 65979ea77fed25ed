"""The text that says how, on what and with which versions the figures were taken."""

import contextlib
import platform
import re
import textwrap
from importlib import metadata
from pathlib import Path

import psutil

from benches.worker import TURN_SECONDS
from benches.workload import Settings

# Several are published under one name for each kind of hardware.
DISTRIBUTIONS = re.compile(
    r"(datasets|litdata|numpy|nvidia-dali.*|opencv.*|pillow|pyarrow|shardline|simplejpeg|soundfile"
    r"|spdl-io|tensorflow(-cpu)?|tfrecord|torch|torchvision|turboloader|webdataset)$"
)

METHOD = (
    "Each reader runs in a process of its own on the same cores, and is frozen while another is "
    "timed. A first pass checks its output and fills the page cache. Then the readers take turns: "
    f"a turn is as many whole passes as fill {TURN_SECONDS:g} s, each timed from its first "
    "`next()`, with nothing prefetched, to its end. Imports, indexing, building pipelines and "
    "spawning worker processes are timed for nobody. Rates are medians over the rounds, and ratios "
    "are medians of each round's ratio."
)


def describe(settings: Settings) -> str:
    machine = (
        f"The machine: {settings.cores} of {psutil.cpu_count()} logical cores, {_cpu_name()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} "
        f"{platform.machine()}. Rounds: {settings.rounds}. Versions: Python "
        f"{platform.python_version()}, {', '.join(_versions())}."
    )
    return "\n\n".join(textwrap.fill(own, 120, break_on_hyphens=False) for own in (METHOD, machine))


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _versions() -> list[str]:
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    return [f"{name} {installed[name]}" for name in sorted(installed) if DISTRIBUTIONS.match(name)]
