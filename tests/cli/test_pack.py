"""`shardline pack`."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
import shardline as sl
from builders import files_in, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torchvision.datasets.folder import find_classes

from .reading import untar


def lay_out(*names, root="in"):
    """Files that each hold their own name."""
    for name in names:
        write(Path(root, name), os.fsencode(name))


def shards(folder="out"):
    return sorted(Path(folder).glob("*.tar"))


def test_classes_are_numbered_as_torchvision_does(cli):
    names = ["b/1.JPEG", "B2/1.jpg", "a10/deep/1.png", "a9/1.jpg", "a9/1.png", "é/x.y.jpg"]
    lay_out(*names)
    cli("pack in out/")
    assert json.loads(Path("out/classes.json").read_text()) == ["B2", "a10", "a9", "b", "é"]
    assert untar(*shards()) == {
        "B2/1": {"cls": b"0", "jpg": b"B2/1.jpg"},
        "a10/deep/1": {"cls": b"1", "png": b"a10/deep/1.png"},
        "a9/1": {"cls": b"2", "jpg": b"a9/1.jpg"},
        "a9/1~2": {"cls": b"2", "png": b"a9/1.png"},
        "b/1": {"cls": b"3", "jpg": b"b/1.JPEG"},
        "é/x_y": {"cls": b"4", "jpg": "é/x.y.jpg".encode()},
    }


def test_files_that_share_a_stem(cli):
    lay_out("a.jpg", "a.json", "a.seg.png", "cat.1.jpg", "cat.2.jpg", "cat_1.jpg", "s.nii.gz")
    cli("pack in out.tar")
    assert untar("out.tar") == {
        "a": {"jpg": b"a.jpg", "json": b"a.json", "seg.png": b"a.seg.png"},
        "cat_1": {"jpg": b"cat_1.jpg"},
        "cat_1~2": {"jpg": b"cat.1.jpg"},
        "cat_2": {"jpg": b"cat.2.jpg"},
        "s": {"nii.gz": b"s.nii.gz"},
    }
    assert not Path("classes.json").exists()


def test_subfolders_with_labels_of_their_own_are_no_classes(cli, refused):
    lay_out("0/a.jpg", "0/a.cls")
    cli("pack in out.tar")
    assert untar("out.tar") == {"0/a": {"cls": b"0/a.cls", "jpg": b"0/a.jpg"}}
    assert "--by stem" in refused("pack in other.tar --by class")


def test_all_that_is_left_out_is_named_unless_it_is_hidden(cli):
    lay_out("a/1.jpg", "a/1.txt", "a/2.jpg", "a/Thumbs.db", "a/README", "labels.csv", "c/1.jpg")
    lay_out(".git/x.jpg", "a/._1.jpg", "__MACOSX/a/1.jpg")
    Path("in/b").mkdir()
    Path("in/a/gone.jpg").symlink_to("nowhere")
    Path("in/a/loop").symlink_to("..")
    Path("in/c/link.jpg").symlink_to("1.jpg")
    os.mkfifo("in/a/fifo.jpg")
    lines = cli("pack -q in out/").err.splitlines()
    named = ["Thumbs.db", "README", "labels.csv", "gone.jpg", "loop", "fifo.jpg", "class 1, b,"]
    assert len(lines) == len(named)
    assert all(any(name in line for line in lines) for name in named)
    samples = untar(*shards())
    assert samples.keys() == {"a/1", "a/2", "c/1", "c/link"}
    assert samples["a/1"].keys() == {"cls", "jpg", "txt"}
    assert samples["c/link"] == {"cls": b"2", "jpg": b"c/1.jpg"}


PIECES = ["a", "A", ".", "_", "__", "~2", " ", "\n", "\\", "É", "%d", ".jpg", ".JPEG", ".gz"]
PIECES += ["\udcff"] * (sys.platform == "linux")
NAME = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)
PATH = st.tuples(st.sampled_from(["", "v1.0/", "__meta__/"]), NAME.filter(lambda n: n[0] != "."))


@settings(suppress_health_check=list(HealthCheck), max_examples=100)
@given(st.sets(PATH.map("".join), max_size=12), st.sampled_from(["class", "stem"]))
def test_every_file_reads_back_or_is_reported(cli, names, by):
    root = Path(tempfile.mkdtemp(dir="."))
    lay_out("z/z.jpg", *names, root=root / "in")
    err = cli(f"pack {root}/in {root}/out.tar --by {by}").err
    samples = untar(root / "out.tar")
    url = f"{root}/out.tar"
    expected = [{"__key__": key, "__url__": url} | fields for key, fields in samples.items()]
    assert list(sl.read_tar(url, copy=True)) == expected
    packed = [data for one in samples.values() for field, data in one.items() if field != "cls"]
    assert len(set(packed)) == len(packed) == len(files_in(root / "in")) - err.count("left out")


def test_order_follows_from_the_seed(cli):
    lay_out(*(f"{n // 10}/{n}.jpg" for n in range(30)))
    options = {"a": "", "b": "--seed 0", "c": "--seed 1", "d": "--no-shuffle"}
    for folder, option in options.items():
        cli(f"pack in {folder}/ --max-samples 12 {option}")
    a, _, c, d = (list(untar(*shards(folder))) for folder in options)
    assert [path.read_bytes() for path in shards("a")] == [p.read_bytes() for p in shards("b")]
    assert [len(untar(path)) for path in shards("a")] == [12, 12, 6]
    assert a != c != d == sorted(a) != a


def test_tfrecord_with_index(cli):
    lay_out("a/1.jpg", "b/1.jpg")
    cli("pack in out/%d.tfrecord --no-shuffle --index")
    example = sl.parse_example(sl.Dataset("out/0.tfrecord")[1])
    assert (example["__key__"], example["jpg"], *example["cls"]) == ([b"b/1"], [b"b/1.jpg"], 1)
    assert Path("out/0.tfrecord.slidx").exists()


def test_nothing_is_replaced_without_force(cli, refused):
    lay_out("a/1.jpg", "b/1.jpg")
    cli("pack in out/ --max-samples 1")
    before = [path.read_bytes() for path in files_in(Path("out"))]
    assert "--force" in refused("pack in out/", 3)
    cli("pack in out/val.tar")  # The same classes.
    Path("out/val.tar").unlink()
    lay_out("c/1.jpg")
    message = refused("pack in out/other.tar", 3)
    assert all(words in message for words in ("classes.json exists", "--append", "replaces all"))
    assert [path.read_bytes() for path in files_in(Path("out"))] == before
    cli("pack in out/ --force")
    assert [len(untar(shard)) for shard in shards()] == [3]


def test_classes_of_a_stream_need_a_file(cli):
    lay_out("a/1.jpg")
    assert "--classes" in cli(["pack", "in", "pipe:cat > a.tar"]).err
    cli(["pack", "in", "pipe:cat > a.tar", "--classes", "names.json"])
    assert json.loads(Path("names.json").read_text()) == ["a"]
    assert list(untar("a.tar")) == ["a/1"]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("in in/out/", 2, "outside"),
        ("empty out/", 2, "no files"),
        ("missing out/", 3, "missing: no such file"),
        ("in/a.jpg out/", 3, "Not a directory"),
    ],
)
def test_refusals(refused, line, status, words):
    lay_out("a.jpg")
    Path("empty").mkdir()
    assert words in refused(f"pack {line}", status)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "advice"), [("out", "in / for a folder"), ("a-{0..9}.tar", "%03d")]
)
def test_destination_that_is_likely_a_mistake_is_refused(cli, name, advice):
    lay_out("a/1.jpg")
    assert advice in cli(f"pack in {name}", status=2).err


def test_classes_keep_torchvisions_numbers_beside_a_link_to_the_root(cli):
    lay_out("a/1.jpg", "c/1.jpg")
    Path("in/b").symlink_to(".")
    cli("pack -q in out/")
    assert json.loads(Path("out/classes.json").read_text()) == find_classes("in")[0] == [*"abc"]
    assert untar(*shards())["c/1"]["cls"] == b"2"


def test_file_named_like_an_option_keeps_its_name_in_a_warning(cli):
    lay_out("a.jpg", "max_bytes")
    assert "max_bytes" in cli("pack in a.tar").err
    assert "--max-samples and --max-bytes need" in cli("pack in b.tar --max-bytes 1MB", 2).err


def test_large_samples_keep_their_place_among_small_ones(cli):
    sizes = [1, 9 << 20, 2, 10 << 20, 3]
    files = {str(n): {"bin": bytes([n]) * size} for n, size in enumerate(sizes)}
    for key, sample in files.items():
        write(Path("in", f"{key}.bin"), sample["bin"])
    cli("pack in out.tar --no-shuffle")
    assert list(untar("out.tar").items()) == list(files.items())


def test_class_keeps_its_number_in_a_later_pack(cli):
    lay_out("ant/1.jpg", "bee/1.jpg", "cow/1.jpg", root="first")
    lay_out("ant/1.jpg", "cow/1.jpg", root="fewer")
    lay_out("ape/1.jpg", "cow/1.jpg", root="more")
    cli("pack first out/a-%d.tar")
    cli("pack fewer out/b-%d.tar")
    assert untar(Path("out/b-0.tar"))["cow/1"]["cls"] == b"2"
    cli("pack more out/c-%d.tar --force")
    assert [sample["cls"] for _, sample in sorted(untar(Path("out/c-0.tar")).items())] == [
        b"3",
        b"2",
    ]
    assert json.loads(Path("out/classes.json").read_text()) == ["ant", "bee", "cow", "ape"]


def test_held_out_split_has_the_numbers_of_the_training_split(cli):
    lay_out("train/a/1.jpg", "train/b/1.jpg", "train/c/1.jpg", "val/a/1.jpg", "val/c/1.jpg")
    cli("pack in/val out/")
    assert json.loads(Path("out/classes.json").read_text()) == ["a", "b", "c"]
    assert untar(*shards())["c/1"]["cls"] == b"2"
    assert "are splits, not classes" in cli("pack in all/", status=2).err
