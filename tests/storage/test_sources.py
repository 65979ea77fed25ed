"""What may stand for `sources`, and how strings expand."""

import glob
import io
import os
import shlex
from pathlib import Path

import pytest
import shardline as sl
from builders import jpeg, keys, noise, run_code, tar_bytes, tar_shard, write


@pytest.fixture
def shards(tmp_path, monkeypatch):
    """Makes one-sample shards in the working folder, each holding its own name."""
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            tar_shard(tmp_path / name, [{"txt": name.encode()}])

    return make


def names_read(sources):
    return [bytes(sample["txt"]).decode() for sample in sl.read_tar(sources)]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("s-{008..011}.tar", ["s-008.tar", "s-009.tar", "s-010.tar", "s-011.tar"]),
        ("s-{9..11}.tar", ["s-9.tar", "s-10.tar", "s-11.tar"]),
        ("s-{2..0}.tar", ["s-2.tar", "s-1.tar", "s-0.tar"]),
        ("{val,train}.tar", ["val.tar", "train.tar"]),
        ("{a,b}/{0..1}.tar", ["a/0.tar", "a/1.tar", "b/0.tar", "b/1.tar"]),
        ("{a,b{0..1}}.tar", ["a.tar", "b0.tar", "b1.tar"]),
        ("b.tar::a-{0..1}.tar", ["b.tar", "a-0.tar", "a-1.tar"]),
    ],
)
def test_braces_and_double_colons_expand_as_in_webdataset(shards, wds, source, names):
    shards(*names)
    assert names_read(source) == names == wds.shardlists.expand_urls(source)


def test_glob_matches_are_sorted_bytewise(shards):
    shards("a9.tar", "a10.tar", "B.tar", "é.tar", "z.tar", "other.bin")
    assert names_read("*.tar") == ["B.tar", "a10.tar", "a9.tar", "z.tar", "é.tar"]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("x/?.tar", ["x/a.tar", "x/b.tar"]),
        ("*/[ac].tar", ["x/a.tar", "y/c.tar"]),
        ("{y,x}/?.tar", ["y/c.tar", "x/a.tar", "x/b.tar"]),
    ],
)
def test_glob_syntax(shards, source, names):
    shards("x/a.tar", "x/b.tar", "x/long.tar", "y/c.tar")
    assert names_read(source) == names


@pytest.mark.parametrize(
    "pattern", ["*.tar", "**/*.tar", "x/**/?.tar", "*/a.tar", ".h*.tar", "x/../*.tar", ".*/*.tar"]
)
def test_glob_finds_what_pythons_does_among_odd_names(shards, pattern):
    shards("a.tar", ".h.tar", "x/a.tar", "x/y/b.tar", "x/.z/c.tar", "x1/a.tar", ".d/e.tar")
    Path(os.fsdecode(b"caf\xe9.txt")).touch()
    Path("x/gone").symlink_to("nowhere")
    expected = sorted(glob.glob(pattern, recursive=True))
    assert [sample["__url__"] for sample in sl.read_tar(pattern)] == expected != []


def test_glob_without_a_match_is_an_error(shards):
    shards("a.tar")
    with pytest.raises(FileNotFoundError, match="train-"):
        sl.read_tar(["a.tar", "train-*.tar"])


@pytest.mark.parametrize("read", [sl.read_tar, sl.read_tfrecord])
def test_missing_file_is_reported_at_construction(shards, read):
    shards("s-0.tar")
    with pytest.raises(FileNotFoundError, match=r"s-1\.tar"):
        read("s-{0..1}.tar")


@pytest.mark.parametrize("name", ["s{0,1}.tar", "s[01].tar", "s*.tar", "s0.tar::s1.tar"])
def test_name_of_an_existing_file_is_literal(shards, name):
    shards("s0.tar", "s1.tar", name)
    assert names_read(name) == [name]


@pytest.mark.parametrize("name", ["s{0,1}.tar", "s*.tar"])
def test_path_object_is_never_expanded(shards, tmp_path, name):
    shards("s0.tar", "s1.tar")
    with pytest.raises(FileNotFoundError):
        sl.read_tar(tmp_path / name)


@pytest.mark.parametrize("name", ["-", "pipe:touch started"])
def test_path_object_names_a_file_not_a_stream(shards, tmp_path, name):
    shards(name)
    assert names_read((tmp_path / name).relative_to(tmp_path)) == [name]
    assert not (tmp_path / "started").exists()


def test_file_name_found_by_a_glob_starts_no_command(shards, tmp_path):
    shards("pipe:touch started")
    assert names_read("p*") == ["pipe:touch started"]
    assert not (tmp_path / "started").exists()


def test_list_mixes_kinds_and_keeps_order_and_repeats(shards, tmp_path):
    shards("a.tar", "b.tar", "c.tar", "d.tar")
    with open("b.tar", "rb") as file:
        sources = ["pipe:cat d.tar", tmp_path / "c.tar", file, "a.*", "a.tar"]
        assert names_read(sources) == ["d.tar", "c.tar", "b.tar", "a.tar", "a.tar"]


def test_url_names_the_shard_of_each_sample(shards):
    shards("s-0.tar", "s-1.tar")
    assert [s["__url__"] for s in sl.read_tar("s-{0..1}.tar")] == ["s-0.tar", "s-1.tar"]


def test_pipe_expands_braces_into_one_command_each(shards):
    shards("s-0.tar", "s-1.tar")
    assert names_read("pipe:cat s-{0..1}.tar | cat") == ["s-0.tar", "s-1.tar"]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("output", ["true", "head -c 700 a.tar", "cat a.tar"])
def test_failed_command_is_a_read_error_whatever_it_wrote(shards, output, on_error):
    shards("a.tar")
    with pytest.raises(sl.ReadError, match="37"):
        list(sl.read_tar(f"pipe:{output}; exit $((30 + 7))", on_error=on_error))


def test_closing_a_reader_ends_its_command(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"bin": noise(100_000)}] * 4)
    script = f'echo $$ > pid; while cat "{shard}"; do :; done'
    with sl.read_tar(f"pipe:cd {shlex.quote(str(tmp_path))}; {script}") as reader:
        next(reader)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_file_object_is_read_from_its_position_and_left_open():
    file = io.BytesIO(b"preamble" + tar_bytes([("a.txt", b"1")]))
    file.seek(len(b"preamble"))
    assert keys(sl.read_tar(file)) == ["a"]
    assert not file.closed


def test_file_object_needs_only_a_read_method_and_may_return_little():
    class Trickle:
        file = io.BytesIO(tar_bytes([("a.txt", b"1"), ("b.txt", b"2")]))

        def read(self, size):
            return self.file.read(min(size, 3))

    assert keys(sl.read_tar(Trickle())) == ["a", "b"]


def test_file_object_that_fails_is_not_skipped_as_corruption():
    class Unplugged:
        def read(self, size):
            raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        list(sl.read_tar(Unplugged(), on_error="skip"))


def test_text_file_object_is_refused():
    with pytest.raises(TypeError):
        list(sl.read_tar(io.StringIO("text")))


@pytest.mark.parametrize("sources", [None, 3, [3], []])
def test_what_names_no_source_is_refused(sources):
    with pytest.raises((TypeError, ValueError)):
        sl.read_tar(sources)


@pytest.mark.parametrize(
    "count",
    [
        "len(list(sl.read_tar(fifo)))",
        "sum(len(b['key']) for b in sl.Loader(fifo, {'key': sl.Key()}, batch_size=4))",
    ],
    ids=["read_tar", "Loader"],
)
def test_waiting_on_a_named_pipe_releases_the_gil(tmp_path, count):
    shard = tar_shard(tmp_path / "a.tar", [{"bin": noise(50_000)}] * 20)
    os.mkfifo(tmp_path / "fifo")
    code = f"""
        import shutil, sys, threading
        import shardline as sl

        shard, fifo = sys.argv[1:]

        def feed():
            with open(shard, "rb") as source, open(fifo, "wb") as sink:
                shutil.copyfileobj(source, sink, 4096)

        threading.Thread(target=feed).start()
        print({count})
    """
    assert run_code(code, shard, tmp_path / "fifo") == "20\n"


def test_more_shards_than_file_descriptors(tmp_path):
    for number in range(200):
        write(tmp_path / f"{number:03d}.tar", tar_bytes([(f"{number}.txt", b"x")]))
    code = """
        import resource, sys
        import shardline as sl

        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        loader = sl.Loader(sys.argv[1], {"x": sl.Bytes("txt")}, batch_size=8, shuffle=True)
        print(len(list(sl.read_tar(sys.argv[1]))), sum(len(batch["x"]) for batch in loader))
    """
    assert run_code(code, tmp_path / "*.tar") == "200 200\n"


@pytest.mark.parametrize("pattern", ["*/*.tar", "**/*.tar"])
@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_glob_does_not_pass_over_a_folder_that_is_closed(shards, tmp_path, pattern, mode):
    shards("open/a.tar", ".closed/b.tar")
    Path("link").symlink_to(".closed")
    tmp_path.chmod(0o755)
    Path(".closed").chmod(mode)
    code = """
        import os, sys, shardline as sl
        if os.geteuid() == 0:
            os.seteuid(65534)
        try:
            sl.read_tar(sys.argv[1])
        except PermissionError as error:
            print("denied")
    """
    try:
        assert run_code(code, pattern) == "denied\n"
    finally:
        Path(".closed").chmod(0o755)


def test_what_is_no_shard_is_named(tmp_path):
    for data, what in (jpeg(8, 8), "a JPEG image"), (b'["cat", "dog"]', "JSON"):
        with pytest.raises(sl.DataError, match=f"not a shard but {what}"):
            list(sl.Loader(write(tmp_path / "a", data), {"key": sl.Key()}, 1))
    with pytest.raises(FileNotFoundError, match="a Path is literal"):
        sl.read_tar(tmp_path / "*")
