"""The `shardline` command: finds the subcommand, runs it, and turns its failure into one line.

Each subcommand is the module of its name, with `USAGE`, `DESCRIPTION`, `EXAMPLES`,
`configure(parser)` and `run(args, console)`. It is imported only when it is used.
"""

import argparse
import errno
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import shardline as sl
from shardline import _native
from shardline._cli._console import Console, Status
from shardline._suggest import hint

COMMANDS = {
    "ls": "show what shards hold: samples, fields, types and sizes",
    "verify": "check that shards, or a folder of them, are whole",
    "index": "write index files, for shardline or for DALI",
    "peek": "draw a contact sheet of samples with their labels",
    "pack": "pack a folder of files into shuffled shards",
    "convert": "filter, shuffle or reshard, or change the format",
    "transform": "crop, resize, normalize or re-encode every image",
    "bench": "measure how fast shards load, and which stage limits it",
    "hdf5": "inspect an HDF5 file, or optimize it for object stores",
}

EXAMPLES = """
shardline pack photos/ shards/
shardline ls 'shards/*.tar'
shardline transform - - --imagenet-train < in.tar > out.tar
"""

_JSON = "give the result as one JSON object"


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, examples: str, usage: str) -> None:
        super().__init__(
            prog,
            usage,
            description.strip(),
            epilog="examples:" + examples.rstrip().replace("\n", "\n  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def program() -> NoReturn:
    """Run as a process, with the arguments that it was given."""
    # Python has None for a stream that was closed. Results then fail, and remarks are dropped.
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # Already dealt with, but Python would try again at exit and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if status == Status.INTERRUPTED:
        # Python then cleans up and dies of the signal, which is what stops a shell's loop too.
        sys.excepthook = lambda *details: None
        raise KeyboardInterrupt
    sys.exit(status)


def main(argv: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    _native.set_command_line(True)
    try:
        return _run(argv)
    finally:
        _native.set_command_line(False)


def _run(argv: Sequence[str]) -> int:
    console, args = Console(), argparse.Namespace()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = console.show_warning
            try:
                args = parse(argv)
            except SystemExit:  # The help or the version has been printed.
                status = Status.OK
            else:
                console.quiet, console.wants_json = args.quiet, args.json
                console.wants_lines = args.progress
                _native.set_progress_lines(args.progress)
                status = args.run(args, console)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except (
        sl.Error,
        OSError,
        MemoryError,
        ValueError,
        TypeError,
        OverflowError,
        ImportError,
    ) as error:
        # A `pipe:` command that stops reading has lost data; `head` has only seen enough.
        is_closed = isinstance(error, OSError) and error.errno == errno.EPIPE
        if is_closed and getattr(args, "destination", "-") in ("-", "/dev/stdout"):
            return Status.CLOSED_PIPE
        console.fail(error)
        if isinstance(error, sl.DataError):
            return Status.CORRUPT
        return (
            Status.FAILED if isinstance(error, sl.Error | OSError | MemoryError) else Status.USAGE
        )
    return status


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments of a subcommand, with its function as `run`."""
    if not argv or argv[0] not in COMMANDS:
        _without_command(argv)
    command = importlib.import_module(f"{__name__}.{argv[0]}")
    usage = f"%(prog)s {command.USAGE} [options]"
    parser = _Parser(f"shardline {argv[0]}", command.DESCRIPTION, command.EXAMPLES, usage)
    command.configure(parser)
    parser.add_argument("--json", action="store_true", help=getattr(command, "JSON", _JSON))
    parser.add_argument(
        "--progress", action="store_true", help="without a terminal, show progress as plain lines"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress bar or summary")
    parser.set_defaults(run=command.run)
    # Intermixed parsing forgets a `--` before Python 3.12.8.
    parse_known = parser.parse_known_args if "--" in argv else parser.parse_known_intermixed_args
    args, unknown = parse_known(argv[1:])
    if unknown:
        flag = next((word for word in unknown if word.startswith("-")), unknown[0])
        flag = flag.partition("=")[0]  # The value may be a secret.
        parser.error(f"unknown argument {flag!r}{hint(flag, parser._option_string_actions)}")
    if args.json and "-" in (getattr(args, name, None) for name in ("destination", "output")):
        parser.error("--json and - would both write to standard output")
    return args


def _without_command(argv: Sequence[str]) -> NoReturn:
    listing = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    description = f"Look into, check and make tar and TFRecord shards.\n\ncommands:\n{listing}"
    parser = _Parser("shardline", description, EXAMPLES, "%(prog)s COMMAND [--help] ...")
    parser.add_argument("--version", action="version", version=_version())
    if argv and argv[0] not in ("-h", "--help", "--version"):
        parser.error(f"unknown command {argv[0]!r}{hint(argv[0], [*COMMANDS, '--version'])}")
    parser.parse_args(argv[:1] or ["--help"])
    raise AssertionError("both options exit")


def _version() -> str:
    info = sl.build_info()
    simd = "with" if info["libjpeg_turbo_simd"] else "without"
    return (
        f"shardline {info['version']}{' (debug build)' if info['debug'] else ''}\n"
        f"JPEG kernels: {info['jpeg_kernels']}\n"
        f"resize kernels: {info['resize_kernels']}\n"
        f"CRC kernels: {info['crc_kernels']}\n"
        f"libjpeg-turbo: {info['libjpeg_turbo']}, {simd} SIMD"
    )
