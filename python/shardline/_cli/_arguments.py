"""The arguments that several commands share, and the types of their values."""

import json
import math
import os
import re
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from shardline import _native
from shardline._sources._names import expand
from shardline._sources._remote import RETRIES, TIMEOUT, Remote

_OWN_FILE = re.compile(r".*\.slidx|(.*/)?(_?shardline-manifest|classes)\.json")


def count(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", digits := text.replace("_", "")):
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(digits)


def positive(text: str) -> int:
    if not (number := count(text)):
        raise ArgumentTypeError("it must be at least 1")
    return number


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ArgumentTypeError("it must be more than 0")
    return number


def byte_size(text: str) -> int:
    """As in GNU's tools: 1M and 1MiB are 2**20, and 1MB is 10**6."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?b|i)?|b)?", text.lower())
    if not match:
        raise ArgumentTypeError(f"{text!r} is not a size such as 500MB or 1GiB")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1000 if match[3] == "b" else 1024) ** power)


def _source(text: str) -> str:
    if text == "-" and os.isatty(0):
        raise ArgumentTypeError("standard input is a terminal; redirect a shard into it")
    return text


def binary_destination(text: str) -> str:
    is_device = os.path.realpath(text).startswith(("/dev/tty", "/dev/pts/"))
    if is_device or (text == "-" and sys.stdout.isatty()):
        raise ArgumentTypeError("binary data would go to a terminal; redirect it, or name a file")
    return text


class _Sources(Action):
    """A shell's glob also finds the files that shardline keeps beside shards."""

    def __call__(self, parser: Any, args: Namespace, names: Any, flag: Any = None) -> None:
        args.sources = [name for name in names if not _OWN_FILE.fullmatch(name)] or names


def add_sources(parser: ArgumentParser, *, stdin: bool = True, folders: bool = False) -> None:
    dash = " - for standard input," if stdin else ""
    parser.add_argument(
        "sources",
        nargs="+",
        action=_Sources,
        type=_source,
        metavar="SOURCE",
        help="a folder/, " * folders
        + f"a path, URL, pattern such as 'a-{{000..146}}.tar',{dash} or pipe:COMMAND",
    )
    add_remote(parser, reads=True)


def add_remote(parser: ArgumentParser, *, reads: bool) -> None:
    group = parser.add_argument_group("for URLs")
    group.add_argument(
        "--storage-option",
        action="append",
        default=[],
        type=_storage_option,
        metavar="KEY=VALUE",
        help="such as endpoint=URL, profile=NAME or s3.anonymous=true; may be repeated",
    )
    group.add_argument(
        "--timeout",
        type=seconds,
        default=TIMEOUT,
        metavar="SECONDS",
        help="how long to wait for a server (default: %(default)g)",
    )
    group.add_argument(
        "--retries",
        type=count,
        default=RETRIES,
        metavar="N",
        help="failures in a row before giving up (default: %(default)s)",
    )
    if reads:
        group.add_argument("--cache-dir", metavar="FOLDER", help="keep fetched bytes here")
        group.add_argument("--cache-size", type=byte_size, metavar="SIZE", help="the cache's limit")


def _storage_option(text: str) -> tuple[list[str], Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError("write it as KEY=VALUE")
    if value.lower() in ("true", "false"):
        return key.split("."), value.lower() == "true"
    if not value.startswith("{") or key.endswith("service_account_key"):
        return key.split("."), value
    try:
        return key.split("."), json.loads(value)
    except ValueError:  # argparse's own message would show the value.
        raise ArgumentTypeError(f"the value of {key} is not valid JSON") from None


def remote_options(args: Namespace) -> dict[str, Any]:
    """The library's keyword arguments for URLs."""
    storage: dict[str, Any] = {}
    for (*parents, key), value in args.storage_option:
        level = storage
        for parent in parents:
            if not isinstance(level := level.setdefault(parent, {}), dict):
                raise ValueError(f"--storage-option {parent} has both a value and parts")
        level[key] = value
    names = (name for name in ("timeout", "retries", "cache_dir", "cache_size") if name in args)
    return {"storage_options": storage or None} | {name: getattr(args, name) for name in names}


def remote(args: Namespace) -> Remote:
    return Remote(**remote_options(args))


def open_sources(args: Namespace, *, takes_gaps: bool = False) -> _native.Sources:
    return expand(args.sources, remote(args), takes_gaps=takes_gaps)


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="replace files that exist")


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, metavar="N", help="default: one for each core")


def add_on_error(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--on-error",
        choices=["raise", "skip"],
        default="raise",
        help="stop at a bad sample (the default), or leave it out with a warning",
    )


def add_destination(parser: ArgumentParser) -> None:
    parser.add_argument(
        "destination",
        type=binary_destination,
        metavar="DESTINATION",
        help="a folder/, a name with %%06d for the shard's number, one file, - for standard "
        "output, or pipe:COMMAND; it may be a URL, and .gz or .zst compresses",
    )
    group = parser.add_argument_group("shards to write")
    group.add_argument(
        "--format", choices=["tar", "tfrecord"], help="where the destination's name does not tell"
    )
    group.add_argument("--max-samples", type=positive, metavar="N", help="in one shard")
    group.add_argument(
        "--max-bytes", type=byte_size, metavar="SIZE", help="of one shard, such as 500MB or 1GiB"
    )
    group.add_argument(
        "--index", action="store_true", help="write index files and a manifest with hashes too"
    )
    group.add_argument(
        "--optimize-jpeg",
        action="store_true",
        help="rewrite JPEGs without loss, so that crops of them decode faster",
    )
    add_force(parser)
