"""A second sl.transform keeps an output only if the same samples and options made it."""

import functools
import os
import shutil
from pathlib import Path

import pytest
import shardline as sl
from builders import files_in, numbered_shards, write
from golden_jobs import GOLDEN
from loops import loaded
from transforms import photos

SMALL = {"jpg": sl.Image("jpg", size=16)}


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in" / "a.tar", photos("abc"))


@pytest.fixture
def out(tmp_path):
    return f"{tmp_path}/out/"


def assert_is_refused(*arguments, **options):
    with pytest.raises(FileExistsError, match=r"\.tar.*overwrite=True"):
        sl.transform(*arguments, **options)


def test_output_is_kept_after_its_source_was_moved_or_touched(tmp_path, source, out):
    outputs = sl.transform(source, out, SMALL)["written"]
    os.utime(source, (1, 1))
    assert sl.transform(source, out, SMALL, threads=1)["kept"] == outputs
    moved = shutil.copytree(source.parent, tmp_path / "moved") / source.name
    assert sl.transform(moved, out, SMALL)["kept"] == outputs


@pytest.mark.parametrize(
    ("fields", "options"),
    [({"jpg": sl.Image("jpg", size=17)}, {}), (None, {}), (SMALL, {"quality": 50})],
    ids=["size", "no-fields", "quality"],
)
def test_output_of_other_options_is_refused(source, out, fields, options):
    sl.transform(source, out, SMALL)
    assert_is_refused(source, out, fields, **options)


def test_output_of_a_source_that_changed_in_one_byte_is_refused(tmp_path, out):
    [source] = numbered_shards(tmp_path / "in", [900])
    sl.transform(source, out)
    write(source, source.read_bytes().replace(b"371\0\0", b"372\0\0"))
    assert_is_refused(source, out)
    assert loaded(sl.transform(source, out, overwrite=True)["written"]).count(372) == 2


def test_output_that_was_changed_in_place_is_refused(tmp_path, source, out):
    sl.transform(source, out)
    (tmp_path / "out" / source.name).write_bytes(photos("x"))
    assert_is_refused(source, out)


def test_function_counts_by_its_name_and_code(source, out):
    def fields(code, file="first.py"):
        exec(compile(code, file, "exec"), names := {"__name__": "script"})
        return {"npy": sl.Image("jpg", size=8, apply=names["change"])}

    sl.transform(source, out, fields("def change(a, _): return a + 1"))
    same = fields("# A comment.\n\ndef change(a, _):\n    return a + 1", "second.py")
    assert sl.transform(source, out, same)["written"] == []
    assert_is_refused(source, out, fields("def change(a, _): return a + 2"))
    assert_is_refused(source, out, fields("def change(a, _): return a - 1"))


def test_golden_note_keeps_its_output(tmp_path, out):
    [source] = numbered_shards(tmp_path / "in", [3])
    [output] = sl.transform(source, out, {"n": sl.Int("cls")})["written"]
    write(Path(output), Path(output).read_bytes())  # A new file, which has no note.
    assert_is_refused(source, out, {"n": sl.Int("cls")})
    shutil.copy(GOLDEN / "origin-1" / "note.json", Path(out, f".{source.name}.origin"))
    assert sl.transform(source, out, {"n": sl.Int("cls")})["kept"] == [output]


class Add:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, pixels, _):
        return pixels + self.amount


def add(pixels, _, amounts):
    return pixels + amounts[0]


@pytest.mark.parametrize("bind", [Add, lambda n: functools.partial(add, amounts=[n])])
def test_function_counts_with_its_settings(source, out, bind):
    one, same, other = ({"npy": sl.Image("jpg", size=8, apply=bind(n))} for n in (1, 1, 2))
    sl.transform(source, out, one)
    assert sl.transform(source, out, same)["written"] == []
    assert_is_refused(source, out, other)


def test_overwriting_some_of_a_folder_leaves_none_with_the_old_options(tmp_path, out):
    sources = numbered_shards(tmp_path / "in", [2, 2, 2])
    sl.transform(sources, out)
    sl.transform(sources[0], f"{out}val.tar")
    sl.transform(sources[1], out, overwrite=True)
    assert len(files_in(Path(out))) == 4
    sl.transform(sources[:2], out, {"n": sl.Int("cls")}, overwrite=True)
    assert [path.name for path in files_in(Path(out))] == ["shard-0.tar", "shard-1.tar", "val.tar"]


def test_outputs_of_other_sources_that_have_changed_stay_with_a_warning(tmp_path, out):
    sl.transform(numbered_shards(tmp_path / "v1", [2, 2, 2]), out)
    sources = numbered_shards(tmp_path / "v2", [3, 3, 3])
    with pytest.warns(UserWarning, match=r"leaves 2 of the folder's shards .*shard-\d\.tar"):
        sl.transform(sources[0], out, overwrite=True)
    assert len(files_in(Path(out))) == 3


def test_a_run_deletes_no_shard_that_another_has_renewed_meanwhile(tmp_path, out):
    slow, *others = sources = numbered_shards(tmp_path / "in", [1, 2, 2])
    sl.transform(sources, out)

    def field(meanwhile):
        def apply(number, rng):
            if number == 0:
                meanwhile.run()
            return number

        return {"cls": sl.Int("cls", apply=apply)}

    class Other:
        def run(self):
            sl.transform(others, out, field(self), overwrite=True)

    sl.transform(slow, out, field(Other()), overwrite=True)
    assert loaded(f"{out}*") == list(range(5))


def test_an_output_beside_the_sources_is_not_taken_for_its_own_source(tmp_path):
    first, last = numbered_shards(tmp_path, [2, 2])
    sl.transform([first, last], tmp_path, format="tfrecord")
    last.unlink()
    with pytest.raises(ValueError, match=r"shard-1\.tfrecord is left from the run"):
        sl.transform(first, tmp_path, {"n": sl.Int("cls")}, format="tfrecord", overwrite=True)


def test_earlier_output_whose_source_is_gone_is_neither_deleted_nor_mixed_in(tmp_path, out):
    *_, last = numbered_shards(tmp_path / "in", [2, 2, 2])
    sl.transform(f"{tmp_path}/in/*", out)
    last.unlink()
    with pytest.raises(ValueError, match=r"shard-2\.tar is left from the run"):
        sl.transform(numbered_shards(tmp_path / "in", [3, 3]), out, overwrite=True)
    assert loaded(f"{out}*") == list(range(6))


def test_source_is_not_deleted_as_an_earlier_runs_shard(tmp_path):
    sources = numbered_shards(tmp_path, [1] * 4)
    with pytest.raises(ValueError, match="both a source and the destination"):
        sl.transform(sources[2:], tmp_path / "shard-%d.tar", overwrite=True)
    assert loaded(sources) == [0, 1, 2, 3]
