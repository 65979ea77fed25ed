"""The section that says how, on what and with which versions the figures were taken."""

import contextlib
import platform
from importlib import metadata
from pathlib import Path

import psutil

from benches.worker import TURN_SECONDS
from benches.workload import Section, Settings

# By prefix, since several are published under one name for each kind of hardware.
DISTRIBUTIONS = (
    "fsspec",
    "h5py",
    "numpy",
    "nvidia-dali",
    "opencv",
    "pillow",
    "simplejpeg",
    "spdl",
    "tensorflow",
    "tfrecord",
    "torch",
    "torchvision",
    "turboloader",
    "webdataset",
)

METHOD = (
    "Each reader runs in a process of its own on the same cores, and is frozen while another is "
    "timed. A first pass checks its output and fills the page cache. Then the readers take turns: "
    f"a turn is as many whole passes as fill {TURN_SECONDS:g} s, each timed from its first "
    "`next()`, with nothing prefetched, to its end. Imports, indexing, building pipelines and "
    "spawning worker processes are timed for nobody. Rates are medians over the rounds, and ratios "
    "are medians of each round's ratio."
)


def describe(settings: Settings) -> Section:
    rows = [
        ["CPU", f"{_cpu_name()}, {settings.cores} of {psutil.cpu_count()} logical cores"],
        ["Memory", f"{psutil.virtual_memory().total / 2**30:.0f} GiB"],
        ["System", f"{platform.system()} {platform.machine()}"],
        ["Python", platform.python_version()],
        ["shardline", _shardline_build()],
        *_versions(),
    ]
    command = f"python -m benches --photos DIR --rounds {settings.rounds} --cores {settings.cores}"
    return Section(
        "Method, hardware and versions", ["Part", "Used"], rows, [f"Command: `{command}`", METHOD]
    )


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _shardline_build() -> str:
    try:
        import shardline as sl
    except ImportError:
        return "not installed"
    details = ", ".join(f"{k}: {v}" for k, v in sl.build_info().items() if k != "version")
    return f"{sl.__version__} ({details})"


def _versions() -> list[list[str]]:
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    rows = []
    for prefix in DISTRIBUTIONS:
        names = sorted(name for name in installed if f"{name}-".startswith(f"{prefix}-"))
        rows += [[name, installed[name]] for name in names] or [[prefix, "not installed"]]
    return rows
