"""sl.transform, against Pillow, NumPy, tarfile and TensorFlow."""

import contextlib
import gzip
import io
import json
import os
import pty
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.JpegImagePlugin
import pytest
import shardline as sl
from builders import (
    MANIFEST,
    MEAN,
    STD,
    TAR,
    TAR_END,
    TFRECORD,
    encode,
    example_bytes,
    files_in,
    flip_byte,
    jpeg,
    level_errors,
    noise,
    npy,
    pillow_decode,
    png,
    run_code,
    tar_bytes,
    tar_member,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from loops import assert_is_not_scanned, loaded
from written import DECOMPRESSORS, features, members, names_in, records, tar_samples

PHOTO = jpeg(90, 120)
CROP = sl.Image("jpg", size=16, crop=sl.RandomResizedCrop(), hflip=0.5)


def transformed(source, fields=None, **options):
    """The shard that a shard becomes. The source is a path or bytes."""
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    sl.transform(source, buffer := io.BytesIO(), fields, **options)
    return buffer.getvalue()


def converted(sample, fields):
    """What one tar sample becomes."""
    source = tar_bytes((f"a.{field}", data) for field, data in sample.items())
    return tar_samples(transformed(source, fields))["a"]


def photos(keys):
    return tar_bytes((f"{key}.jpg", PHOTO) for key in keys)


def array(data):
    return np.load(io.BytesIO(data))


def names(paths):
    return [Path(path).name for path in paths]


# Images


def test_imagenet_job_from_standard_input_to_standard_output():
    code = f"""if True:
        import shardline as sl
        image = sl.Image(
            "jpg", size=224, crop=sl.RandomResizedCrop(), hflip=0.5,
            mean={MEAN}, std={STD}, dtype="float16", layout="CHW",
        )
        sl.transform("-", "-", {{"npy": image}}, seed=3, progress=True)
    """
    source = tar_bytes(
        (f"n0/{n}.{field}", data)
        for n in range(4)
        for field, data in [("jpg", jpeg(250 + n, 300, seed=n)), ("cls", b"%d" % n)]
    )
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, input=source, capture_output=True, check=True, timeout=60)
    assert done.stderr == b""
    same_draws = sl.Image("jpg", size=224, crop=sl.RandomResizedCrop(), hflip=0.5)
    crops = tar_samples(transformed(source, {"npy": same_draws}, seed=3))
    found = tar_samples(done.stdout)
    assert list(found) == [f"n0/{n}" for n in range(4)]
    for n, (key, sample) in enumerate(found.items()):
        assert (list(sample), sample["cls"]) == (["cls", "npy"], b"%d" % n)
        image = array(sample["npy"])
        assert (len(sample["npy"]), image.dtype, image.shape) == (301_184, "f2", (3, 224, 224))
        assert sample["npy"] == npy(image)
        expected = (array(crops[key]["npy"]) / 255 - MEAN) / STD
        # Rounding to uint8 is up to half a level, and float16 adds its own.
        assert np.abs(image - expected.transpose(2, 0, 1)).max() < 0.012


@pytest.mark.parametrize(
    "options",
    [{}, {"size": (20, 31)}, {"size": 24, "dtype": "float32", "layout": "CHW", "mean": MEAN}],
    ids=["whole", "uint8", "float32"],
)
def test_npy_is_what_a_loader_gives(tmp_path, options):
    path = tar_shard(tmp_path / "a.tar", [{"jpg": PHOTO}])
    fields = {"npy": sl.Image("jpg", **options)}
    (batch,) = sl.Loader(path, fields, batch_size=1)
    assert members(transformed(path, fields)) == [("000000.npy", npy(batch["npy"][0]))]


@pytest.mark.parametrize("size", [(90, 120), (121, 67), (64, 64), (41, 300), (20, 30)], ids=str)
def test_resize_is_torchvisions(transforms, size):
    source = png(*size)
    found = converted({"png": source}, {"png": sl.Image("png", crop=sl.Resize(40))})
    image = PIL.Image.open(io.BytesIO(found["png"]))
    assert image.format == "PNG"
    assert level_errors(np.asarray(image), transforms.Resize(40)(pillow_decode(source))).max() <= 2


@pytest.mark.parametrize("quality", [None, 1, 50, 94, 95, 100])
def test_jpeg_is_as_pillow_encodes_it(quality):
    source = tar_bytes([("a.jpg", PHOTO), ("b.png", png(131, 75))])
    image, options = (
        sl.Image("jpg;png", crop=sl.Resize(45)),
        {"quality": quality} if quality else {},
    )
    found = tar_samples(transformed(source, {"jpg": image}, **options))
    sampling = 0 if (quality or 90) >= 95 else 2
    for key, sample in tar_samples(transformed(source, {"npy": image})).items():
        assert list(found[key]) == ["jpg"]
        pixels = PIL.Image.fromarray(array(sample["npy"]))
        reference = encode(pixels, "JPEG", quality=quality or 90, subsampling=sampling)
        ours, theirs = (PIL.Image.open(io.BytesIO(data)) for data in (found[key]["jpg"], reference))
        assert (ours.format, min(ours.size)) == ("JPEG", 45)
        assert PIL.JpegImagePlugin.get_sampling(ours) == sampling
        assert ours.quantization == theirs.quantization
        assert level_errors(np.asarray(ours), theirs).mean() < 1


@pytest.mark.parametrize(("name", "codec"), [("jpeg", "JPEG"), ("small.png", "PNG")])
def test_grey_image_stays_grey(name, codec):
    found = converted({"jpg": PHOTO}, {name: sl.Image("jpg", size=(9, 7), mode="L")})
    image = PIL.Image.open(io.BytesIO(found[name]))
    assert (image.format, image.mode, image.size) == (codec, "L", (7, 9))


def test_image_too_wide_for_jpeg_is_a_bad_sample():
    with pytest.raises(sl.DataError):
        converted({"png": png(1, 70_000)}, {"jpg": sl.Image("png")})


# Draws


def crops(keys, name="npy", **options):
    found = tar_samples(transformed(photos(keys), {name: CROP}, **options))
    return {key: sample[name] for key, sample in found.items()}


def test_draws_differ_by_key_seed_and_outputs_name():
    runs = [crops("abcd"), crops("efgh"), crops("abcd", seed=1), crops("abcd", "other.npy")]
    assert len({crop for run in runs for crop in run.values()}) == 16


def test_draws_depend_on_nothing_else(tmp_path):
    expected = crops("abcd")
    assert crops("dxbyca", seed=0).items() >= expected.items()
    paths = [write(tmp_path / "1.tar", photos("dc")), write(tmp_path / "2.tar", photos("ab"))]
    found = tar_samples(transformed(paths, {"a.npy": CROP, "npy": CROP, "z.npy": CROP}))
    assert {key: sample["npy"] for key, sample in found.items()} == expected


def test_flips_are_drawn_for_each_sample():
    found = tar_samples(transformed(photos(range(60)), {"npy": sl.Image("jpg", hflip=0.5)}))
    images, plain = [sample["npy"] for sample in found.values()], np.asarray(pillow_decode(PHOTO))
    assert set(images) == {npy(plain), npy(plain[:, ::-1])}
    assert 15 < images.count(npy(plain)) < 45


def test_records_without_keys_draw_by_their_bytes(tmp_path):
    paths = [
        tfrecord_shard(tmp_path / f"{n}.tfrecord", [{"jpg": PHOTO, "cls": c} for c in labels])
        for n, labels in enumerate([(0, 1, 2), (3, 4, 0)])
    ]
    found = records(transformed(paths, {"npy": CROP}))
    images = [bytes(*sl.parse_example(record)["npy"]) for record in found]
    assert len(set(images[:5])) == 5
    assert images[5] == images[0]


def test_records_with_keys_draw_as_tar_samples_do():
    source = tfrecord_bytes(example_bytes({"__key__": key, "jpg": PHOTO}) for key in (b"b", b"a"))
    found = tar_samples(transformed(source, {"npy": CROP}, format="tar"))
    assert {key: sample["npy"] for key, sample in found.items()} == crops("ab")


# Order, threads and memory


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tfrecord.zst"])
def test_order_and_bytes_do_not_depend_on_threads(tmp_path, suffix):
    images = [jpeg(400, 500, progressive=True), *[jpeg(8, 8)] * 6]
    samples = [{"jpg": images[n % 7], "cls": b"%d" % n, "bin": bytes(20_000)} for n in range(150)]
    paths = [tar_shard(tmp_path / f"{n}.tar", samples[n : n + 50], first=n) for n in (0, 50, 100)]
    outputs = [tmp_path / f"by-{threads}.{suffix}" for threads in (1, 2, 7)]
    for output, threads in zip(outputs, (1, 2, 7), strict=True):
        result = sl.transform(paths, output, {"npy": CROP}, threads=threads)
        assert result == {"samples": 150, "skipped": 0, "written": [str(output)], "kept": []}
    assert len({output.read_bytes() for output in outputs}) == 1
    assert loaded(outputs[0]) == list(range(150))


def test_reading_stays_a_few_mib_ahead_of_a_slow_destination():
    class Source(io.RawIOBase):
        count, rest = 0, memoryview(b"")

        def readable(self):
            return True

        def readinto(self, buffer):
            if not self.rest and self.count <= 150:
                member = tar_member(f"{self.count}.bin", bytes(2**20))
                self.rest = memoryview(member if self.count < 150 else TAR_END)
                self.count += 1
            size = min(len(buffer), len(self.rest))
            buffer[:size], self.rest = self.rest[:size], self.rest[size:]
            return size

    class Destination(io.RawIOBase):
        size = lead = 0

        def writable(self):
            return True

        def write(self, data):
            seen = -1
            while self.size == 0 and seen != (seen := source.count):
                time.sleep(0.2)
            self.lead = max(self.lead, source.count - self.size / 2**20)
            self.size += len(data)
            return len(data)

    source, destination = Source(), Destination()
    assert sl.transform(source, destination, threads=2)["samples"] == 150
    assert destination.lead < 50


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_bounded_where_outputs_are_far_larger_than_inputs():
    code = """
        import re
        import shardline as sl

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10

        image, before = sl.Image("jpg", size=512, dtype="float32"), peak()
        sl.transform("-", "pipe:sleep 0.5; cat > /dev/null", {"npy": image}, threads=2)
        print(peak() - before)
    """
    source = tar_bytes((f"{n}.jpg", jpeg(8, 8)) for n in range(150))
    assert int(run_code(code, stdin=source)) < 150, "of 450 MiB in all"


# Outputs


def test_output_replaces_what_its_field_read_and_all_else_is_kept():
    sample = {"jpg": PHOTO, "png": b"a mask", "cls": b" 7\n", "txt.gz": b"as it is"}
    found = converted(sample, {"npy": sl.Image("jpg;png", size=4)})
    assert array(found.pop("npy")).shape == (4, 4, 3)
    assert found == {"cls": b" 7\n", "png": b"a mask", "txt.gz": b"as it is"}


def test_output_takes_the_place_of_a_member_with_its_name():
    assert converted({"txt": b"new", "cls": b"old"}, {"cls": sl.Bytes("txt")}) == {"cls": b"new"}


def test_outputs_of_other_fields_in_a_tar():
    sample = {
        "json": b'{"label": 7, "score": 0.1, "caption": "\\u00e9"}',
        "meta": b'{"a": [1]}',
        "raw": bytes([1, 2, 3]),
        "in.npy": npy(np.arange(6, dtype="i2").reshape(2, 3)),
    }
    fields = {
        "cls": sl.Int("json", path="label"),
        "score": sl.Float("json", path="score"),
        "txt": sl.Text("json", path="caption"),
        "absent": sl.Int("none", default=-1),
        "jsn": sl.Json("meta"),
        "copy": sl.Bytes("raw"),
        "key": sl.Key(),
        "numbers": sl.Packed("raw", "uint8", 3, dtype="int32"),
        "cls.npy": sl.Int("json", path="label", dtype="int32"),
        "scaled.npy": sl.Packed("raw", "uint8", 3, scale=0.5),
        "out.npy": sl.Array("in.npy"),
    }
    found = converted(sample, fields)
    assert json.loads(found.pop("jsn")) == {"a": [1]}
    assert np.float32(found.pop("score")) == np.float32(0.1)
    assert found.pop("numbers").split() == [b"1", b"2", b"3"]
    assert found == {
        "json": sample["json"],
        "cls": b"7",
        "txt": "é".encode(),
        "absent": b"-1",
        "copy": sample["raw"],
        "key": b"a",
        "cls.npy": npy(np.array(7, "i4")),
        "scaled.npy": npy(np.array([0.5, 1, 1.5], "f4")),
        "out.npy": sample["in.npy"],
    }


def test_outputs_in_an_example(tf):
    kept = {"label": [3, -4], "box": [0.5], "words": [b"a", b"b"]}
    source = {"image/encoded": PHOTO, "raw": bytes([1, 2]), "text": b"12"} | kept
    fields = {
        "image/encoded": sl.Image("image/encoded", size=8),
        "planes": sl.Image("image/encoded", size=8, layout="CHW"),
        "halves": sl.Packed("raw", "uint8", 2, scale=0.5),
        "number": sl.Int("text"),
    }
    (record,) = records(transformed(tfrecord_bytes([example_bytes(source)]), fields))
    found = features(tf, record)
    image = PIL.Image.open(io.BytesIO(*found.pop("image/encoded")))
    assert (image.format, image.size) == ("JPEG", (8, 8))
    assert array(*found.pop("planes")).shape == (3, 8, 8)
    assert found == kept | {"halves": [0.5, 1.0], "number": [12]}
    assert [type(found[name][0]) for name in ("halves", "number")] == [float, int]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"jpg": sl.Image("jpg", size=8, dtype="float32")}, {}),
        ({"png": sl.Image("jpg", size=8, layout="CHW")}, {}),
        ({"pixels": CROP}, {}),
        ({"x.webp": CROP}, {}),
        ({"npy": CROP, "NPY": CROP}, {}),
        ({"npy": "jpg"}, {}),
        ({"jpg": CROP}, {"quality": 0}),
        ({"jpg": CROP}, {"quality": 101}),
        (None, {"format": "zip"}),
        (None, {"on_error": "replace"}),
        (None, {"threads": 0}),
        (None, {"max_samples": 1}),
    ],
    ids=lambda value: "-".join(value or []),
)
def test_wrong_argument_writes_nothing(tmp_path, fields, options):
    with pytest.raises((TypeError, ValueError)):
        sl.transform(io.BytesIO(photos("a")), tmp_path / "a.tar", fields, **options)
    assert names_in(tmp_path) == []


# Destinations and reruns


@pytest.fixture
def sources(tmp_path, format):
    return format.build(tmp_path / "in", [3, 0, 4, 2])


def test_folder_gets_a_shard_for_each_source(tmp_path, sources):
    (tmp_path / "exists").mkdir()
    for folder in (tmp_path / "exists", f"{tmp_path}/new/er/"):
        result = sl.transform(f"{tmp_path}/in/*", folder)
        assert names(result["written"]) == names_in(Path(folder)) == names(sources)
        assert list(map(loaded, result["written"][::2])) == [[0, 1, 2], [3, 4, 5, 6]]


def test_compressed_source_gives_a_shard_that_matches_its_name(tmp_path):
    source = write(tmp_path / "a.tar.gz", gzip.compress(photos("ab")))
    sl.transform(source, f"{tmp_path}/out/")
    assert members(gzip.decompress((tmp_path / "out/a.tar.gz").read_bytes())) == members(
        photos("ab")
    )


def test_resharding_crosses_sources_and_replaces_what_exists(tmp_path, sources, format):
    write(tmp_path / f"out/1.{format.name}", b"old")
    result = sl.transform(sources, tmp_path / f"out/%d.{format.name}", max_samples=4)
    assert list(map(loaded, result["written"])) == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]
    assert result["kept"] == []


def test_shard_left_from_a_longer_run_is_warned_of(tmp_path, sources):
    sl.transform(sources, pattern := tmp_path / "out/%d.x", max_samples=3)
    with pytest.warns(UserWarning, match=r"2\.x"):
        sl.transform(sources, pattern, max_samples=5)


def test_folder_whose_slash_was_forgotten_does_not_become_one_shard(tmp_path, sources):
    with pytest.raises(ValueError, match="out"):
        sl.transform(sources, tmp_path / "out")
    assert names_in(tmp_path) == ["in"]


@pytest.mark.parametrize("destination", ["out/", "out/%02d.x"])
def test_rerun_does_only_what_is_unfinished(tmp_path, sources, destination):
    destination = f"{tmp_path}/{destination}"
    outputs = list(map(Path, sl.transform(sources, destination)["written"]))
    before = [path.read_bytes() for path in outputs]
    outputs[2].unlink()
    for number in (0, 1, 3):
        write(sources[number], noise(2000))
    kept = [str(outputs[number]) for number in (0, 1, 3)]
    result = sl.transform(sources, destination)
    assert result == {"samples": 4, "skipped": 0, "written": [str(outputs[2])], "kept": kept}
    assert [path.read_bytes() for path in files_in(tmp_path / "out")] == before
    assert sl.transform(sources, destination)["written"] == []


def test_run_that_was_killed_is_finished_by_another(tmp_path):
    # The second is long enough that the first is finished before reading has to wait.
    shards = [range(9), range(10, 900), range(900, 909)]
    paths = [write(tmp_path / f"{n}.tar", photos(keys)) for n, keys in enumerate(shards)]
    sl.transform(paths, f"{tmp_path}/whole/%d.tar", {"npy": CROP})
    code = """if True:
        import sys
        import shardline as sl
        crop = sl.Image("jpg", size=16, crop=sl.RandomResizedCrop(), hflip=0.5)
        sl.transform([sys.argv[1], "-", sys.argv[2]], sys.argv[3], {"npy": crop}, threads=1)
    """
    command = [sys.executable, "-c", code, paths[0], paths[2], pattern := tmp_path / "out/%d.tar"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as victim:
        victim.stdin.write(paths[1].read_bytes()[:-30_000])
        victim.stdin.flush()
        deadline = time.monotonic() + 30
        while not (tmp_path / "out/0.tar").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    result = sl.transform(paths, pattern, {"npy": CROP})
    assert (names(result["kept"]), names(result["written"])) == (["0.tar"], ["1.tar", "2.tar"])
    for whole in files_in(tmp_path / "whole"):
        assert (tmp_path / "out" / whole.name).read_bytes() == whole.read_bytes()


def test_ctrl_c_ends_a_wait_and_leaves_no_shard(tmp_path):
    code = """
        import os, signal, sys, threading
        import shardline as sl

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(25)
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            sl.transform(f"pipe:head -c 30000 '{sys.argv[1]}'; exec sleep 30", sys.argv[2])
        except KeyboardInterrupt:
            print("interrupted")
    """
    source = write(tmp_path / "a.tar", photos(range(20)))
    assert run_code(code, source, tmp_path / "b.tar") == "interrupted\n"
    assert names_in(tmp_path) == ["a.tar"]


@pytest.mark.parametrize("progress", [True, False])
def test_bar_is_drawn_on_a_terminal_if_asked_for(tmp_path, progress):
    code = f"""if True:
        import io, sys
        import shardline as sl

        # A run of under a second draws nothing.
        late = f"pipe:sleep 1.3; cat '{{sys.argv[1]}}'"
        sl.transform(late, io.BytesIO(), progress={progress})
        print("end", file=sys.stderr)
    """
    source = write(tmp_path / "a.tar", photos(range(200)))
    screen, terminal = pty.openpty()
    command, env = [sys.executable, "-c", code, source], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, env=env) as child:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while part := file.read(4096):
                shown += part
    assert child.returncode == 0
    assert (b"/s" in shown) == progress == (shown != b"end\r\n")


def test_overwrite(tmp_path, sources):
    old = write(tmp_path / "out" / sources[0].name, b"old")
    assert sl.transform(sources, old.parent, overwrite=False)["kept"] == [str(old)]
    with pytest.raises(FileExistsError):
        sl.transform(sources, old, overwrite=False)
    assert old.read_bytes() == b"old"
    assert len(sl.transform(sources, old.parent, overwrite=True)["written"]) == 4
    assert loaded(old) == [0, 1, 2]


@pytest.mark.parametrize(
    ("destination", "options"),
    [
        ("in/", {}),
        ("link/", {"overwrite": True}),
        ("in/../in/shard-2.tar", {}),
        ("in/shard-%d.tar", {"overwrite": True}),
        ("in/shard-%d.tar", {"max_samples": 1}),
    ],
    ids=str,
)
def test_destination_that_is_a_source_is_refused(tmp_path, destination, options):
    paths = TAR.build(tmp_path / "in", [3, 4, 5])
    (tmp_path / "link").symlink_to("in")
    before = [path.read_bytes() for path in paths]
    with pytest.raises(ValueError, match="source"):
        sl.transform(paths[1:], f"{tmp_path}/{destination}", **options)
    assert [path.read_bytes() for path in paths[1:]] == before[1:]


def test_sources_of_one_name_cannot_share_a_folder(tmp_path):
    paths = [write(tmp_path / folder / "a.tar", photos(folder)) for folder in "xy"]
    with pytest.raises(ValueError, match=r"a\.tar"):
        sl.transform(paths, f"{tmp_path}/out/")
    assert files_in(tmp_path) == paths


def test_key_that_two_sources_share_is_never_merged_into_one_sample(tmp_path):
    paths = [write(tmp_path / f"{f}.tar", tar_bytes([(f"same.{f}", b"1")])) for f in "xy"]
    with pytest.raises(sl.DataError, match="same"):
        sl.transform(paths, tmp_path / "both.tar")
    assert files_in(tmp_path) == paths
    with pytest.warns(sl.DataWarning, match="same"):
        assert members(transformed(paths, on_error="skip")) == [("same.x", b"1")]


def test_rerun_whose_sources_have_shifted_is_refused(tmp_path):
    paths = TAR.build(tmp_path / "in", [1, 2, 3])
    try:
        os.setxattr(paths[0], "user.test", b"")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    sl.transform(paths[1:], pattern := tmp_path / "out/%d.tar")
    with pytest.raises(ValueError, match=r"0\.tar"):
        sl.transform(paths, pattern)
    assert names_in(tmp_path / "out") == ["0.tar", "1.tar"]
    assert loaded(sl.transform(paths, pattern, overwrite=True)["written"]) == list(range(6))


def test_index_files_cover_kept_shards_too(tmp_path, format):
    paths = format.build(tmp_path / "in", [1000, 2])
    sl.transform(paths[0], folder := f"{tmp_path}/out/")
    sl.transform(paths, folder, index=True)
    assert all(path.name in Path(folder, MANIFEST).read_text() for path in paths)
    assert all(Path(folder, f"{path.name}.slidx").exists() for path in paths)
    assert_is_not_scanned(format, Path(folder, paths[0].name))


# Formats

MEMBERS = [
    (f"d.1/{key}.{field}", data)
    for key in ("b", "é" * 80)
    for field, data in [("cls", b"-7"), ("empty", b""), ("id", b"12"), ("seg.png", b"\0\xff")]
]


def test_tar_to_tfrecord_and_back(tf, tmp_path):
    sl.transform(
        write(tmp_path / "a.tar", tar_bytes(MEMBERS, format=tarfile.GNU_FORMAT)),
        path := tmp_path / "a.tfrecord",
    )
    values = {"cls": [-7], "empty": [b""], "id": [b"12"], "seg.png": [b"\0\xff"]}
    assert [features(tf, record.numpy()) for record in tf.data.TFRecordDataset(str(path))] == [
        {"__key__": [f"d.1/{key}".encode()]} | values for key in ("b", "é" * 80)
    ]
    sl.transform(path, tmp_path / "back.tar")
    assert members(tmp_path / "back.tar") == MEMBERS


def test_label_that_is_no_number_survives_the_trip():
    source = tar_bytes([("a.class", b"9" * 30), ("a.cls", b"cat")])
    back = transformed(transformed(source, format="tfrecord"), format="tar")
    assert members(back) == members(source)


def test_tfrecord_to_tar(tmp_path):
    example = {"image/Class": 3, "box": [0.1, -2e30], "ids": [1, 2], "word": [b"a", b"b"]}
    path = tfrecord_shard(tmp_path / "train.tfrecord", [example] * 2)
    shard = write(tmp_path / "a.tar", transformed(path, format="tar"))
    found = tar_samples(shard)
    for offset, (key, sample) in zip([0, path.stat().st_size // 2], found.items(), strict=True):
        assert key.startswith("train")
        assert key.endswith(str(offset))
        assert set(sample) == {"image_class", "box", "ids", "0.word", "1.word"}
        assert [sample[name] for name in ("image_class", "0.word", "1.word")] == [b"3", b"a", b"b"]
    fields = {"box": sl.Float("box", shape=2), "ids": sl.Int("ids", shape=2)}
    (batch,) = sl.Loader(shard, fields, batch_size=2)
    assert batch["box"].tolist() == [np.float32(example["box"]).tolist()] * 2
    assert batch["ids"].tolist() == [[1, 2]] * 2


@pytest.mark.parametrize(
    "example",
    [
        {"__key__": b"../a", "cls": 1},
        {"__key__": b"/a", "cls": 1},
        {"__key__": [b"a", b"b"], "cls": 1},
        {"a/b": 1, "a_b": 2},
    ],
    ids=["parent", "absolute", "two-keys", "one-name-twice"],
)
def test_example_that_would_give_a_harmful_tar_is_a_bad_sample(example):
    with pytest.raises(sl.DataError):
        transformed(tfrecord_bytes([example_bytes(example)]), format="tar")


def test_record_that_is_no_plain_example_can_only_be_copied(tf):
    sequence = tf.train.SequenceExample()
    sequence.context.feature["cls"].int64_list.value.append(1)
    sequence.feature_lists.feature_list["frames"].feature.add().int64_list.value.append(2)
    for record in (b"\xff no protobuf", sequence.SerializeToString()):
        source = tfrecord_bytes([record])
        assert transformed(source) == source
        with pytest.raises(sl.DataError):
            transformed(source, format="tar")
        with pytest.raises(sl.DataError):
            transformed(source, {"label": sl.Int("cls")})


@pytest.mark.parametrize(
    ("source", "name", "options", "read"),
    [
        (TAR, "a.tfrecord.gz", {}, records),
        (TAR, "a.data", {}, members),
        (TAR, "a.data", {"format": "tfrecord"}, records),
        (TFRECORD, "a.tar.xz", {}, members),
        (TFRECORD, "a.data", {}, records),
        (TFRECORD, "a.tfrecord", {"format": "tar"}, members),
    ],
)
def test_format_is_the_argument_then_the_names_then_the_sources(
    tmp_path, source, name, options, read
):
    sl.transform(source.shard(tmp_path, 3), path := tmp_path / name, **options)
    assert len(read(DECOMPRESSORS.get(path.suffix[1:], bytes)(path.read_bytes()))) == 3


# Regrouping

UNSORTED = [(f"{key}.{field}", f"{key}{field}".encode()) for field in "yx" for key in "bca"]


def test_regroup_brings_members_together(tmp_path):
    path = write(tmp_path / "a.tar", tar_bytes(UNSORTED))
    with pytest.raises(sl.DataError):
        transformed(path)
    expected = [(f"{key}.{field}", f"{key}{field}".encode()) for key in "bca" for field in "xy"]
    assert members(transformed(path, regroup=True)) == expected


def test_regrouped_sample_has_all_its_fields_for_the_outputs(tmp_path):
    link = tar_member("b.jpg", type=tarfile.LNKTYPE, linkname="a.jpg")
    parts = [tar_member("a.jpg", PHOTO), link, tar_member("a.cls", b"1"), tar_member("b.cls", b"2")]
    path = write(tmp_path / "a.tar", b"".join([*parts, TAR_END]))
    found = tar_samples(transformed(path, {"npy": CROP, "id": sl.Int("cls")}, regroup=True))
    expected = crops("ab")
    assert found == {k: {"id": n, "npy": expected[k]} for k, n in [("a", b"1"), ("b", b"2")]}


def test_regroup_finds_a_field_that_comes_twice(tmp_path):
    path = write(tmp_path / "a.tar", tar_bytes([*UNSORTED, ("c.y", b"again")]))
    with pytest.raises(sl.DataError):
        transformed(path, regroup=True)
    with pytest.warns(sl.DataWarning):
        assert list(tar_samples(transformed(path, regroup=True, on_error="skip"))) == ["b", "a"]


@pytest.mark.parametrize("kind", ["compressed", "command"])
def test_regroup_needs_a_tar_that_can_seek(tmp_path, kind):
    store = gzip.compress if kind == "compressed" else bytes
    path = write(tmp_path / "a.tar", store(tar_bytes(UNSORTED)))
    with pytest.raises(ValueError, match="regroup"):
        transformed(f"pipe:cat '{path}'" if kind == "command" else path, regroup=True)


# Bad samples


@pytest.fixture
def flawed(tmp_path):
    """A sound shard, and one with a cut image, a missing one, and a cut in its last sample."""
    samples = [{"jpg": PHOTO}, {"jpg": PHOTO[:900]}, {"txt": b""}, {"jpg": PHOTO}, {"jpg": PHOTO}]
    bad = tar_shard(tmp_path / "bad.tar", samples)
    with tarfile.open(bad) as archive:
        end = archive.getmembers()[-1].offset_data + 100
    return [write(tmp_path / "sound.tar", photos("ab")), write(bad, bad.read_bytes()[:end])]


def test_first_bad_sample_is_raised_and_only_its_shard_is_lost(tmp_path, flawed):
    with pytest.raises(sl.DataError) as caught:
        sl.transform(flawed, f"{tmp_path}/out/", {"npy": CROP}, threads=4)
    assert (caught.value.url, caught.value.key) == (str(flawed[1]), "000001")
    assert names_in(tmp_path / "out") == ["sound.tar"]


def test_skip_leaves_out_each_bad_sample_with_a_warning(tmp_path, flawed):
    with pytest.warns(sl.DataWarning) as caught:
        result = sl.transform(flawed, tmp_path / "a.tar", {"npy": CROP}, on_error="skip")
    assert tar_samples(tmp_path / "a.tar") == {
        key: {"npy": crop} for key, crop in crops(["a", "b", "000000", "000003"]).items()
    }
    assert (result["samples"], result["skipped"], len(caught)) == (4, 3, 3)
    assert "000001" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
def test_shard_of_nothing_but_bad_samples_is_raised_despite_skip(tmp_path):
    source = write(tmp_path / "a.tar", photos("abc"))
    old = write(tmp_path / "old.tar", b"old")
    for destination in (f"{tmp_path}/out/", old):
        with pytest.raises(sl.DataError):
            sl.transform(source, destination, {"npy": sl.Image("jpeg")}, on_error="skip")
    assert (files_in(tmp_path), old.read_bytes()) == ([source, old], b"old")


def test_record_that_fails_its_checksum_is_not_given_a_new_one():
    source = flip_byte(tfrecord_bytes([b"first", b"second"]), 13)
    with pytest.raises(sl.DataError):
        transformed(source)
    with pytest.warns(sl.DataWarning):
        assert records(transformed(source, on_error="skip")) == [b"second"]


def test_failed_read_or_write_is_never_skipped(tmp_path):
    source = write(tmp_path / "a.tar", photos(range(200)))
    with pytest.raises(sl.ReadError):
        sl.transform(f"pipe:cat '{source}'; exit 1", tmp_path / "b.tar", on_error="skip")
    with pytest.raises(sl.WriteError):
        sl.transform(source, "pipe:exit 1", on_error="skip")
    assert names_in(tmp_path) == ["a.tar"]
