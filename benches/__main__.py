"""The command line: runs the chosen workloads, prints their tables and updates a page."""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path

import shardline

from benches import environment, page, report
from benches.corpora import Photos
from benches.race import Race
from benches.shards import cache_dir
from benches.workload import Section, Settings, progress
from benches.workloads import WORKLOADS


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    try:
        cores = _pin(arguments.cores)
        photos = Photos(arguments.photos)
    except ValueError as error:
        parser.error(str(error))
    if arguments.page and (arguments.only or arguments.contenders):
        parser.error("a page comes from one whole run, so --page takes no --only or --contenders")
    if shardline.build_info()["debug"]:
        parser.error("this shardline is the quick build for development; run make build first")
    _allow_bytecode()
    contenders = frozenset(arguments.contenders) if arguments.contenders else None
    settings = Settings(photos, cores, arguments.rounds, contenders)

    everything = [name for name in WORKLOADS if name != "gpu"]
    sections, failed = dict[str, Section](), []
    for name in dict.fromkeys(page.WORKLOADS if arguments.page else arguments.only or everything):
        progress(name)
        start = time.monotonic()
        try:
            sections[name] = WORKLOADS[name].run(settings)
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        progress(f"  took {time.monotonic() - start:.0f} s")
        if sections[name].failed:
            failed.append(name)
        print(f"{report.render(sections[name])}\n", flush=True)
    print(method := environment.describe(settings))
    if failed:
        progress(f"Failed: {', '.join(failed)}")
    elif arguments.page:
        page.update(arguments.page, sections, method, cores)
    return 1 if failed else 0


def _parser() -> argparse.ArgumentParser:
    races = [workload for workload in WORKLOADS.values() if isinstance(workload, Race)]
    keys = sorted({contender.key for race in races for contender in race.contenders})
    parser = argparse.ArgumentParser(
        prog="python -m benches", description="Time shardline beside its peers."
    )
    add = parser.add_argument
    add("--photos", type=Path, required=True, metavar="DIR", help="a folder of JPEG photos")
    for option, choices in [("--only", list(WORKLOADS)), ("--contenders", keys)]:
        add(option, nargs="+", action="extend", choices=choices, metavar="NAME", help="%(choices)s")
    add("--rounds", type=_positive, default=5, metavar="N", help="default: %(default)s")
    add("--cores", type=_positive, metavar="N", help="default: all that this process may use")
    add("--page", type=Path, metavar="FILE", help="run the manual's workloads, and update its page")
    return parser


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def _pin(wanted: int | None) -> int:
    """Confine this process, and so every contender, to `wanted` cores, and return their number."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))[:wanted]
        os.sched_setaffinity(0, cores)
        count = len(cores)
    else:
        count = os.cpu_count() or 1
    if wanted not in (None, count):
        raise ValueError(f"cannot run on {wanted} cores here, only on {count}")
    return count


def _allow_bytecode() -> None:
    """Where writing bytecode is turned off, let child processes keep theirs in our cache.

    Each would otherwise compile its framework anew, and import time would measure the compiler.
    """
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(cache_dir() / "bytecode"))


if __name__ == "__main__":
    sys.exit(main())
