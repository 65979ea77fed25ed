"""shardline.webdataset: the same code under both imports, with both releases of webdataset."""

import gzip
import importlib.util
import io
import os
import pickle
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shardline as sl
import shardline.webdataset as ours
import torch
import webdataset as theirs
from builders import (
    TAR_END,
    encode,
    jpeg,
    noise,
    pattern,
    png,
    tar_bytes,
    tar_member,
    tar_shard,
    write,
)
from remote.server import Server

# Where `make test-all` puts the release that open_clip pins.
OLD_RELEASE = Path(sys.prefix) / "webdataset-0.2.86"
IS_OLD = OLD_RELEASE in Path(theirs.__file__).parents

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader")


@pytest.fixture
def shards(tmp_path):
    def samples(first):
        return [
            {"jpg": jpeg(17, 24, seed=n), "cls": b"%d" % n, "TXT": f"é {n}".encode()}
            for n in range(first, first + 7)
        ]

    return [str(tar_shard(tmp_path / f"{n}.tar", samples(7 * n), first=7 * n)) for n in range(4)]


def plain(value):
    """Comparable, with types and the order of keys."""
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    if isinstance(value, PIL.Image.Image):
        return type(value), value.mode, value.size, value.info, value.tobytes()
    if isinstance(value, np.ndarray | torch.Tensor):
        return type(value), value.dtype, value.shape, np.asarray(value).tobytes()
    return type(value), value


def alike(make):
    """The items of `make(wds)`, which must be the same under both imports."""
    found, expected = (list(make(wds)) for wds in (ours, theirs))
    assert plain(found) == plain(expected)
    return found


def submodule(wds, name):
    return importlib.import_module(f"{wds.__name__}.{name}")


def chained(wds, urls, **options):
    return wds.WebDataset(urls, shardshuffle=None if IS_OLD else False, **options)


def staged(wds, urls, **options):
    stages = wds.SimpleShardList(urls), wds.split_by_worker, wds.tarfile_to_samples(**options)
    return wds.DataPipeline(*stages)


def own_grouping(wds, urls, handler=None, **options):
    """Takes the parts from `tariterators` and groups by itself, as training scripts do."""
    parts, handler = submodule(wds, "tariterators"), handler or wds.reraise_exception

    def stage(source):
        sample = None
        streams = parts.url_opener(source, handler=handler)
        for file in filter(None, parts.tar_file_expander(streams, handler=handler, **options)):
            key, field = parts.base_plus_ext(file["fname"])
            if key is not None and (sample is None or key != sample["__key__"]):
                yield from filter(parts.valid_sample, [sample])
                sample = {"__key__": key, "__url__": file["__url__"]}
            if key is not None:
                sample[field.lower()] = file["data"]
        yield from filter(parts.valid_sample, [sample])

    return wds.DataPipeline(wds.SimpleShardList(urls), wds.split_by_worker, stage)


styles = pytest.mark.parametrize("style", [chained, staged, own_grouping])


def keys(samples):
    return [sample["__key__"] for sample in samples]


@styles
def test_samples_are_the_same_dicts_of_bytes(shards, style):
    assert len(alike(lambda wds: style(wds, shards))) == 28


@styles
def test_large_members_are_the_same_and_a_cut_in_one_is_an_error(tmp_path, style):
    samples = [{"a": noise(size), "b": noise(size + 1)} for size in (5, 32767, 32768, 300_000, 9)]
    shard = str(tar_shard(tmp_path / "a.tar", samples))
    assert len(alike(lambda wds: style(wds, [shard]))) == 5
    os.truncate(shard, 600_000)
    with pytest.raises(sl.DataError, match=r"truncated in member '000003.*again$"):
        list(style(ours, [shard]))


@styles
def test_odd_names_are_grouped_alike(tmp_path, style):
    names = ["./a.jpg", "./a.Seg.PNG", "README", "./a.txt", "v1.0/é.cls", "__meta__/x.txt", "b."]
    names += ["long/" * 40 + "c.txt", "a.jpg", "__info__", "./a.jpg", "d.__key"]
    folder = tar_member("folder.d", type=tarfile.DIRTYPE)
    data = folder + tar_bytes([(name, name.encode()) for name in names], format=tarfile.PAX_FORMAT)
    urls = [
        str(write(tmp_path / "a.tar", data)),
        str(write(tmp_path / "empty.tar", TAR_END)),
        # Its first key is the last of the shard before, which 0.2.86 takes for one sample.
        str(write(tmp_path / "b.tgz", gzip.compress(tar_bytes([("d.x", b""), ("e.x", b"")])))),
    ]
    assert len(alike(lambda wds: style(wds, urls))) >= 8


@styles
def test_a_sample_that_is_marked_bad_is_left_out(tmp_path, style):
    members = [("a.x", b"1"), ("b.x", b"2"), ("b.__bad__", b"1"), ("c.__bad__", b""), ("d.x", b"3")]
    shard = str(write(tmp_path / "a.tar", tar_bytes(members)))
    assert keys(alike(lambda wds: style(wds, [shard]))) == ["a", "c", "d"]


@styles
def test_select_files_and_rename_files_see_the_same_names(shards, style):
    calls = {ours: [], theirs: []}

    def make(wds):
        def select(name):
            calls[wds].append(name)
            return not name.endswith("cls")

        return style(wds, shards, select_files=select, rename_files=lambda name: f"x/{name}")

    assert "cls" not in alike(make)[0]
    assert calls[ours] == calls[theirs]


@styles
@pytest.mark.parametrize("goes_on", [True, False])
@pytest.mark.parametrize("fault", ["missing shard", "duplicate", "select_files", "unknown scheme"])
def test_handlers_get_the_same_errors_to_the_same_effect(shards, tmp_path, style, fault, goes_on):
    options, errors = {}, {ours: [], theirs: []}
    if fault == "missing shard":
        shards[1] += ".absent"
    elif fault == "unknown scheme":
        shards[1] = "unknown://a.tar"
    elif fault == "duplicate":
        write(Path(shards[1]), tar_bytes([("a.x", b"1"), ("a.X", b"2"), ("a.y", b"3")]))
    else:
        options["select_files"] = lambda name: 1 / (name != "000009.cls")

    def make(wds):
        return style(
            wds, shards, handler=lambda e: errors[wds].append(type(e)) or goes_on, **options
        )

    assert len(alike(make)) >= 7
    assert errors[ours] == errors[theirs]


@pytest.mark.parametrize("spec", ["pil", "rgb", "rgb8", "torchrgb", "torchrgb8", "l8", "pilrgba"])
def test_decoded_images_are_identical(tmp_path, spec):
    exif = PIL.Image.Exif()
    exif[0x112] = 6
    files = [jpeg(33, 47, subsampling=kind) for kind in range(3)]
    files += [jpeg(33, 47, mode=mode) for mode in ("L", "CMYK")]
    files += [jpeg(33, 47, progressive=True, exif=exif), png(9, 9), encode(pattern(9, 9), "GIF")]
    shard = str(tar_shard(tmp_path / "a.tar", [{"jpg": file, "bin": file} for file in files]))
    alike(lambda wds: chained(wds, shard).decode(spec))
    alike(lambda wds: staged(wds, shard).compose(wds.decode(spec, only="jpg")))


def test_jpegs_do_not_reach_pillows_decoder_unless_they_are_corrupt(shards, monkeypatch):
    corrupt = jpeg(40, 40)[:-200] + b"\xff\xd9"
    assert plain(ours.imagehandler("rgb8")(".jpg", corrupt)) == plain(
        theirs.imagehandler("rgb8")(".jpg", corrupt)
    )
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", None)
    assert len(list(chained(ours, shards).decode("rgb8"))) == 28
    assert len(list(staged(ours, shards).compose(ours.decode("pil")))) == 28


@styles
def test_a_training_pipeline_in_dataloader_workers(shards, style):
    def make(wds):
        stages = [
            wds.shuffle(5, initial=5, rng=random.Random(0)),
            wds.decode("torchrgb8"),
            wds.to_tuple("jpg", "cls", "txt"),
            wds.batched(4),
        ]
        dataset = wds.DataPipeline(*style(wds, shards).pipeline, *stages)
        return wds.WebLoader(dataset, batch_size=None, num_workers=2).unbatched().batched(7)

    assert len(alike(make)) == 4


@pytest.mark.parametrize("style", [chained, staged])
def test_a_pipeline_pickles_and_does_not_use_tarfile(shards, style, monkeypatch):
    dataset = pickle.loads(pickle.dumps(style(ours, shards).compose(ours.decode("rgb8"))))
    monkeypatch.setattr(tarfile, "open", None)
    assert [sample["cls"] for sample in dataset] == list(range(28))
    with pytest.raises(TypeError, match="not callable"):
        list(style(theirs, shards))


@styles
def test_pipes_and_urls_give_the_same_samples_and_urls_need_no_curl(shards, style, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert len(alike(lambda wds: style(wds, [f"pipe:cat {shard}" for shard in shards]))) == 28
    with Server() as server:
        urls = [server.put(f"{n}.tar", Path(path).read_bytes()) for n, path in enumerate(shards)]
        assert len(alike(lambda wds: style(wds, urls))) == 28
        monkeypatch.setattr(subprocess, "Popen", None)
        assert len(list(style(ours, urls))) == 28
        with ours.gopen(urls[0]) as stream:
            assert stream.read(7) + stream.read() == Path(shards[0]).read_bytes()
        with pytest.raises(FileNotFoundError, match="404"):
            list(style(ours, [urls[0] + "x"]))


def test_a_scheme_that_the_user_set_stays_theirs(shards, monkeypatch):
    data = Path(shards[0]).read_bytes()
    monkeypatch.setitem(ours.gopen_schemes, "http", lambda *_: io.BytesIO(data))
    for style in chained, staged:
        assert len(alike(lambda wds, style=style: style(wds, ["http://127.0.0.1:1/a.tar"]))) == 7


def test_a_cache_folder_is_used(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (cache := tmp_path / "cache").mkdir()
    with Server() as server:
        url = server.put("a.tar", Path(shards[0]).read_bytes())
        cached = {"cache_dir": str(cache)}
        assert len(alike(lambda wds: chained(wds, url, **cached).to_tuple("__url__", "jpg"))) == 7
    assert len(list(chained(ours, url, cache_dir=str(cache)))) == 7


@pytest.mark.parametrize("style", [chained, staged])
@pytest.mark.parametrize("through", ["", "pipe:cat "])
def test_a_shard_cut_between_members_goes_to_the_handler(shards, style, through):
    with tarfile.open(shards[0]) as archive:
        cut = archive.getmember("000002.cls").offset
    os.truncate(shards[0], cut)
    urls, errors = [through + shard for shard in shards[:2]], []
    assert "cls" not in list(style(theirs, urls))[2]
    found = list(style(ours, urls, handler=lambda error: errors.append(error) or True))
    assert [int(key) for key in keys(found)] == [0, 1, *range(7, 14)]
    [error] = errors
    assert isinstance(error, sl.DataError)
    assert isinstance(error, tarfile.ReadError)
    assert error.offset == pickle.loads(pickle.dumps(error)).offset == cut


@styles
@pytest.mark.parametrize("through", ["", "pipe:cat "])
def test_half_samples_of_an_unsorted_tar_go_to_the_handler(tmp_path, style, through):
    names = ["0.a", "1.a", "2.a", "2.b", "0.b", "1.b", "2.a", "2.b"]
    shard, errors = write(tmp_path / "a.tar", tar_bytes([(name, b"x") for name in names])), []
    found = keys(style(ours, [f"{through}{shard}"], handler=lambda e: errors.append(e) or True))
    # A stream has given the first halves before it shows the second.
    assert "".join(found) in (("0122", "012") if through else ("22", "2"))
    assert "".join(error.key for error in errors) == ("01" if through else "0101")
    assert all("--sort=name" in str(error) for error in errors)


def test_halves_count_only_among_the_files_that_are_selected(tmp_path):
    names = ["0.a", "1.a", "0.b", "1.b", "0.c"]
    shard = str(write(tmp_path / "a.tar", tar_bytes([(name, b"x") for name in names])))
    assert len(alike(lambda wds: chained(wds, shard, select_files=lambda n: "a" in n))) == 2
    with pytest.raises(sl.DataError, match="adjacent"):
        list(chained(ours, shard, select_files=lambda name: "c" not in name))


def test_a_signed_query_that_names_the_shard_counts():
    names = {ours.cache._cache_name(f"http://h/get?file={n}.tar&sig=x") for n in range(2)}
    assert len(names) == 2


@pytest.mark.parametrize("query", ["", "?sig=secret"])
def test_shards_of_one_name_are_cached_apart(tmp_path, monkeypatch, query):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (cache := tmp_path / "cache").mkdir()
    with Server() as one, Server() as other:
        places = {"a": (one, "train"), "b": (one, "val"), "c": (other, "val")}
        urls = [
            server.put(f"{folder}/0.tar", tar_bytes([(f"{key}.x", b"")])) + query
            for key, (server, folder) in places.items()
        ]
        assert keys(chained(ours, urls, cache_dir=str(cache))) == [*places]
    signed_anew = [url.replace("secret", "new") for url in urls]
    assert keys(chained(ours, signed_anew, cache_dir=str(cache))) == [*places]
    assert [path.name[32:] for path in cache.iterdir()] == ["-0.tar"] * 3


@styles
def test_side_files_are_ignored_links_are_told_and_joined_tars_go_on(tmp_path, style):
    link = tar_member("x/a.copy", type=tarfile.LNKTYPE, linkname="x/a.jpg")
    members = [tar_member(name) for name in ("x/a.jpg", "x/._a.cls", "x/a.cls")]
    data = b"".join([*members, link, TAR_END, tar_member("b.jpg"), TAR_END])
    shard = str(write(tmp_path / "a.tar", data))
    with pytest.warns(sl.DataWarning, match=r"x/a\.copy.* is a link"):
        assert keys(style(ours, [shard])) == ["x/a", "b"]
    assert keys(style(theirs, [shard])) == ["x/a", "x/", "x/a"]


@styles
@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_a_link_of_another_key_does_not_split_a_sample(tmp_path, style):
    link = tar_member("b.x", type=tarfile.SYMTYPE, linkname="a.x")
    shard = write(tmp_path / "a.tar", tar_member("a.x") + link + tar_member("a.y") + TAR_END)
    assert keys(alike(lambda wds: style(wds, [str(shard)]))) == ["a"]


def test_every_name_and_submodule_is_there():
    exec("from shardline.webdataset import *", names := {})
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(names)
    assert names["WebDataset"] is ours.WebDataset is not theirs.WebDataset
    assert ours.tariterators.gopen.gopen is ours.gopen
    assert submodule(ours, "shardlists") is theirs.shardlists
    assert submodule(ours, "filters")._shuffle is theirs.filters._shuffle
    assert importlib.util.find_spec("shardline.webdataset.multi")


def test_all_of_this_holds_with_the_release_that_open_clip_pins():
    if not OLD_RELEASE.exists():
        pytest.skip("webdataset 0.2.86 is not installed; `make test-all` does that")
    paths = os.pathsep.join(filter(None, [str(OLD_RELEASE), os.environ.get("PYTHONPATH")]))
    check = "import webdataset; assert not hasattr(webdataset.cache, 'StreamingOpen')"
    arguments = [__file__, "-q", "-p", "no:cacheprovider", "-k", "not open_clip"]
    code = f"{check}; import pytest, sys; sys.exit(pytest.main({arguments!r}))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
