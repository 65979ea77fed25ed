"""The shards of a run that was stopped do not pass for a whole data set."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import shardline as sl
from builders import numbered_shards, write
from golden_jobs import GOLDEN
from loops import loaded
from written import markers_in, numbered, written

pytestmark = pytest.mark.filterwarnings("error")

FORMS = {
    "planned": ("out/%d.tar", {"shards": 4}),
    "by limit": ("out/", {"max_samples": 5, "index": True}),
    "by source": ("out/", {}),
    "numbered by source": ("out/%d.tar", {}),
}
each_form = pytest.mark.parametrize(("name", "options"), FORMS.values(), ids=FORMS)
ALL = list(range(20))
LATER = b'{"version": 2, "run": "writer", "replaces": false, "shards": {"names": []}}'


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    return numbered_shards(tmp_path / "in", [5] * 4)


def stop(sources, name, at=17, **options):
    """The run ends with a bad sample. The next one has the same options, and a mended source."""
    source, label = sources[at // 5], b"\0%d\0" % at
    whole = source.read_bytes()
    assert whole.count(label) == 1
    source.write_bytes(whole.replace(label, b"\0" + b"?" * (len(label) - 2) + b"\0"))
    with pytest.raises(sl.DataError):
        run(sources, name, **options)
    source.write_bytes(whole)


def run(sources, name, **options):
    return sl.transform(sources, name, {"cls": sl.Int("cls")}, **options)


def refused(pattern="out/*.tar"):
    with pytest.raises(FileNotFoundError, match="has not finished") as caught:
        loaded(pattern)
    return str(caught.value)


@each_form
def test_a_glob_raises_until_the_run_is_finished(sources, name, options):
    stop(sources, name, **options)
    for read in (sl.Dataset, sl.read_tar, lambda pattern: sl.transform(pattern, "more/")):
        with pytest.raises(FileNotFoundError, match="a transform that has not finished"):
            read("out/*")
    assert run(sources, name, **options)["kept"]
    assert (loaded("out/*.tar"), markers_in("out")) == (ALL, [])


def test_a_kill_leaves_the_marker():
    code = """if True:
        import os, time, shardline as sl
        def kill(sample):
            while sample["cls"] == b"1999":
                os.path.exists("out/0.tar") and os.kill(os.getpid(), 9)
                time.sleep(0.01)
            return sample
        sl.transform("many.tar", "out/%d.tar", map=kill, shards=200)
    """
    written(sl.TarWriter("many.tar"), numbered(2000))
    assert subprocess.call([sys.executable, "-c", code], timeout=60) == -signal.SIGKILL
    refused()


def test_a_stream_that_is_cut_into_shards_is_marked(sources):
    sources[0].write_bytes(gzip.compress(sources[0].read_bytes()))
    stop(sources, "out/", max_samples=5)
    assert "again with overwrite=True" in refused()
    run(sources, "out/", max_samples=5, overwrite=True)
    assert loaded("out/*.tar") == ALL


def test_the_finished_shards_can_be_used_on_purpose(sources):
    stop(sources, "out/%d.tar", shards=4)
    assert loaded("out/0.tar") == ALL[:5]
    for names in ("out/{0..2}.tar", sorted(Path("out").iterdir())):
        with pytest.warns(UserWarning, match="has not finished"):
            assert loaded(names) == ALL[:15]
    sl.write_index("out/*.tar")
    os.remove(refused().rpartition("delete ")[2])
    assert loaded("out/*.tar") == ALL[:15]


@each_form
def test_a_run_that_has_changed_nothing_leaves_no_marker(sources, name, options):
    run(sources, name, **options)
    stop(sources, name, at=2, overwrite=True, **options)
    assert (loaded("out/*.tar"), markers_in("out")) == (ALL, [])


def test_a_mix_of_two_runs_raises(sources):
    run(sources, "out/")
    stop(sources, "out/", overwrite=True)
    assert "left from an earlier run" in refused()


@pytest.mark.parametrize("name", ["out/", "out/rank{}-%d.tar"])
def test_runs_that_share_a_folder_are_told_apart(sources, name):
    stop(sources[:2], name.format(1), at=7)
    run(sources[2:], name.format(11))
    refused()
    assert loaded("out/*-[23].tar" if name == "out/" else "out/rank11-*") == ALL[10:]
    run(sources[:2], name.format(1))
    assert sorted(loaded("out/*.tar")) == ALL


def test_a_run_without_the_bad_source_finishes_the_folder_unless_it_leaves_out_more(sources):
    stop(sources, "out/")
    run(sources[:2], "out/")
    refused()
    run(sources[:3], "out/")
    assert loaded("out/*.tar") == ALL[:15]


@pytest.mark.parametrize("options", [[{}, {"shards": 2}], [{"shards": 4}, {}]])
def test_a_marker_does_not_outlast_the_shards_that_were_deleted(sources, options):
    sources = [own.rename(f"in/shard-{n:06}.tar") for n, own in enumerate(sources)]
    stop(sources, "out/", **options[0])
    for shard in Path("out").glob("*.tar"):
        shard.unlink()
    run(sources, "out/", **options[1])
    assert (loaded("out/*.tar"), markers_in("out")) == (ALL, [])


def test_a_writers_shards_load_with_a_warning_until_it_closes():
    writer = sl.TarWriter("out/%d.tar", max_samples=2)
    for sample in numbered(5):
        writer.write(sample)
    with pytest.warns(UserWarning, match="a writer that has not finished"):
        assert loaded("out/*.tar") == ALL[:4]
    writer.close()
    assert (loaded("out/*.tar"), markers_in("out")) == (ALL[:5], [])


def test_markers_are_written_as_before(sources):
    stop(sources, "out/%d.tar", shards=4)
    [marker] = markers_in("out")
    assert marker.name == ".shardline-unfinished-series-8b975bafc47a800b-0"
    assert marker.read_bytes() == (GOLDEN / "marker-1" / "series.json").read_bytes()


@pytest.mark.parametrize(("kind", "words"), [("series", "a transform"), ("names", "--force")])
def test_golden_markers_are_understood(sources, kind, words):
    run(sources, "out/%d.tar")
    run(sources[0], "out/other.tar")
    marker = Path(f"out/.shardline-unfinished-{kind}-0123456789abcdef-0")
    write(marker, (GOLDEN / "marker-1" / f"{kind}.json").read_bytes())
    assert words in refused()
    assert loaded("out/o*") == ALL[:5]
    write(Path(f"{marker}.done"), b"")
    assert loaded("out/?.tar") == ALL


@pytest.mark.parametrize("content", [b"", b"{", LATER])
def test_a_marker_that_cannot_be_read_stands_for_every_shard(content):
    write(Path("in/.shardline-unfinished-\x1b[2J"), content)
    assert "\x1b" not in refused("in/*.tar")
