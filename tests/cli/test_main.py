"""What all the commands share: help, errors, and options for URLs."""

import itertools
import json
import shlex
from argparse import ArgumentTypeError
from pathlib import Path

import pytest
import shardline as sl
from builders import run_code, tar_bytes, write
from remote.server import Server
from shardline._cli import COMMANDS, parse
from shardline._cli._arguments import byte_size, remote_options


def assert_examples_parse(text):
    lines = [line.strip() for line in text.splitlines()]
    examples = [shlex.split(line, comments=True) for line in lines if line.startswith("shardline ")]
    for words in examples:
        parse(list(itertools.takewhile(lambda word: word not in "<>|", words[1:])))
    return {words[1] for words in examples}


@pytest.fixture
def _no_terminal(monkeypatch):
    monkeypatch.setattr("os.isatty", lambda descriptor: False)


@pytest.mark.usefixtures("_no_terminal")
@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_that_parse(cli, command):
    shown = assert_examples_parse(cli(f"{command} --help").out.partition("\nexamples:\n")[2])
    assert shown == {command} if command else shown


@pytest.mark.usefixtures("_no_terminal")
def test_documented_examples_parse():
    page = Path(__file__).parents[2] / "docs" / "command-line.md"
    assert assert_examples_parse(page.read_text()) == set(COMMANDS)


def test_no_arguments_list_the_commands(cli):
    out = cli("").out
    assert all(f"\n  {name} " in out for name in COMMANDS)


def test_version_tells_the_simd_paths(cli):
    out, info = cli("--version").out, sl.build_info()
    assert out.startswith(f"shardline {sl.__version__}{' (debug build)' * info['debug']}\n")
    assert f"JPEG kernels: {info['jpeg_kernels']}" in out


def test_commands_load_only_when_used(tar):
    code = """
        import sys, shardline
        assert "shardline._cli" not in sys.modules
        from shardline._cli import main
        main(["verify", "-q", sys.argv[1]])
        assert not {"shardline._cli.ls", "PIL"} & set(sys.modules)
    """
    run_code(code, tar)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("verfy a.tar", 2, "did you mean 'verify'"),
        ("verify a.tar --decod", 2, "did you mean '--decode'"),
        ("ls", 2, "SOURCE"),
        ("ls .", 2, "is a folder"),
        ("ls a.tar -n 0", 2, "at least 1"),
        ("ls a.tar --timeout nan", 2, "--timeout"),
        ("ls missing.tar", 3, "missing.tar"),
        ("ls b*.tar", 3, "b*.tar"),
        ("ls pipe:false", 3, "false"),
        ("convert a.tar b.tar --max-bytes lots", 2, "500MB"),
        ("convert a.tar a.tar/b.tar", 3, "a.tar"),
    ],
)
def test_error_is_one_line(refused, tar, line, status, words):
    assert words in refused(line, status)


def test_options_may_stand_among_the_sources(cli, tar, records):
    assert json.loads(cli("ls a.tar --json a.tfrecord").out)["samples"] == 12


def test_double_dash_ends_the_options(cli, tar):
    tar.rename("-a.tar")
    assert json.loads(cli("ls --json -- -a.tar").out)["samples"] == 6


@pytest.mark.parametrize(
    ("line", "status"),
    [("ls", 0), ("ls -l", 0), ("ls --json", 0), ("verify --decode", 1), ("peek", 1), ("bench", 1)],
)
def test_control_codes_from_data_are_escaped(cli, tmp_path, line, status):
    odd = "\x1b[2J\x9b\u202e\udcff"
    members = [(f"a{odd}.jpg", b"no"), (f"a{odd}.x{odd}", b""), (f"a{odd}.txt", b"\x1b[2J")]
    path = write(tmp_path / "\x1b[2J.tar", tar_bytes(members))
    _, out, err = cli([*line.split(), path], status)
    assert "[2J" in out + err
    assert (out + err).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("text", "size"), [("7", 7), ("2k", 2048), ("1.5MiB", 3 << 19), ("1GB", 10**9)]
)
def test_sizes(text, size):
    assert byte_size(text) == size
    with pytest.raises(ArgumentTypeError):
        byte_size(f"-{text}")


def test_storage_options_nest():
    options = ["s3.anonymous=true", "s3.endpoint=http://a/?b=c", 'hf={"token": "1"}']
    args = parse(["ls", "a.tar", *(f"--storage-option={option}" for option in options)])
    assert remote_options(args)["storage_options"] == {
        "s3": {"anonymous": True, "endpoint": "http://a/?b=c"},
        "hf": {"token": "1"},
    }


@pytest.mark.parametrize(
    "option", ["--storage-option=SECRET", "--storage-option=a={SECRET", "--token=SECRET"]
)
def test_mistyped_option_does_not_show_its_value(refused, option):
    assert "SECRET" not in refused(["ls", "a.tar", option])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        server.admits = lambda request: request.headers["Authorization"] == "Bearer SECRET"
        yield server


@pytest.mark.parametrize(
    "line",
    [
        "ls URL",
        "verify URL",
        "index URL --folder indexes",
        "peek URL",
        "convert URL b.tar",
        "transform URL b.tar --size 8",
        "bench URL --seconds 0.01 --size 8",
    ],
)
def test_options_for_urls_reach_the_server(cli, refused, server, tar, line):
    line = line.replace("URL", server.put("a.tar", tar.read_bytes()) + "?signature=SECRET")
    assert "SECRET" not in refused(line, 3)
    _, out, err = cli(f"{line} --storage-option token=SECRET --retries 1 --cache-dir fetched")
    assert "SECRET" not in out + err
