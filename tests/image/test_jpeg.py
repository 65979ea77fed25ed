"""Which decoder takes a JPEG, that users cannot tell them apart, and `scaled_decode`."""

import pickle

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import (
    encode,
    flip_byte,
    jpeg,
    jpeg_without_quantization_tables,
    level_errors,
    pattern,
    photo,
    pillow_decode,
    png,
    run_code,
    tar_shard,
)

END = b"\xff\xd9"
USUAL = jpeg(70, 90, quality=90)
FRAME = USUAL.index(b"\xff\xc0")
RESTARTS = jpeg(70, 90, restart_marker_blocks=2)


def with_unknown_word(data):
    """64 one bits, which no Huffman code has, in the middle of the scan."""
    middle = (data.index(b"\xff\xda") + len(data)) // 2
    return data[:middle] + b"\0" + b"\xff\0" * 8 + data[middle:]


NATIVE = {
    "grey": jpeg(70, 90, mode="L"),
    "4:4:4": jpeg(70, 90, subsampling="4:4:4"),
    "4:2:2": jpeg(70, 90, subsampling="4:2:2"),
    "4:2:0": jpeg(70, 90, subsampling="4:2:0"),
    "optimized": jpeg(70, 90, optimize=True),
    "restarts": RESTARTS,
    "progressive": jpeg(70, 90, progressive=True),
    "progressive with restarts": jpeg(70, 90, progressive=True, restart_marker_blocks=2),
    "quality 1": jpeg(70, 90, quality=1),
    "quality 100": jpeg(70, 90, quality=100),
    "16-bit tables": jpeg(70, 90, qtables=[[300] * 64] * 2),
    "one pixel": jpeg(1, 1, subsampling="4:4:4"),
    "subsampled, 5 wide": jpeg(30, 5),
    "bytes after the end": USUAL + b"more",
    "photo": photo("rocket.jpg"),
}
GENERAL = {
    "CMYK": jpeg(70, 90, mode="CMYK"),
    "stored as RGB": jpeg(70, 90, keep_rgb=True, subsampling="4:4:4"),
    "subsampled, 4 wide": jpeg(30, 4),
    "junk in the header": USUAL[:FRAME] + b"junk" + USUAL[FRAME:],
    "no end marker": USUAL.removesuffix(END),
}
CORRUPT = {
    "cut in the header": USUAL[: FRAME + 6],
    "cut in the scan": USUAL[:-200],
    "cut and closed": USUAL[:-200] + END,
    "no quantization tables": jpeg_without_quantization_tables(USUAL),
    "too many pixels": USUAL[: FRAME + 5] + b"\xfd\0\xfd\0" + USUAL[FRAME + 9 :],
    "restart marker out of order": RESTARTS.replace(b"\xff\xd2", b"\xff\xd5"),
}
FILES = NATIVE | GENERAL | CORRUPT | {"PNG": png(70, 90), "unknown word": with_unknown_word(USUAL)}
FLIPPED = {
    f"{name}, byte {offset} flipped": flip_byte(data, offset)
    for name, data in [("usual", USUAL), ("restarts", RESTARTS)]
    for offset in range(2, len(data), 37)
}

FIELDS = {
    "whole": sl.Image("jpg"),
    "train": sl.Image(
        "jpg", size=(24, 32), crop=sl.RandomResizedCrop(), hflip=0.5, dtype="float32", layout="CHW"
    ),
    "eval": sl.Image("jpg", size=32, crop=sl.CenterCrop(resize=40), interpolation="bicubic"),
    "grey, padded": sl.Image("jpg", size=32, crop=sl.CenterCrop(resize=21), mode="L"),
}
COPIES = 4

LOAD_EACH = """
    import pickle, sys
    import shardline as sl

    def load(shard, field, copies):
        with sl.Loader(shard, {"image": field}, batch_size=copies, threads=1) as loader:
            try:
                [batch] = loader
            except sl.DataError as error:
                return str(error), None
            stats = loader.stats()
        images = [(image.shape, image.tobytes()) for image in batch["image"]]
        return images, (stats["jpegs_native"], stats["jpegs_libjpeg_turbo"])

    results = {key: load(*job) for key, job in pickle.load(sys.stdin.buffer).items()}
    with open(sys.argv[1], "wb") as file:
        pickle.dump((sl.build_info()["jpeg_kernels"], results), file)
"""


class Run:
    """Every file through every field, in a process with SHARDLINE_JPEG set to `choice`."""

    def __init__(self, choice, jobs, output):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("SHARDLINE_JPEG", raising=False)
            if choice:
                patch.setenv("SHARDLINE_JPEG", choice)
            run_code(LOAD_EACH, output, stdin=pickle.dumps(jobs))
        self.kernels, results = pickle.loads(output.read_bytes())
        self.outcomes = {key: outcome for key, (outcome, _) in results.items()}
        self.counts = {key: counts for key, (_, counts) in results.items()}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, jobs = tmp_path_factory.mktemp("jpeg"), {}
    for number, (name, data) in enumerate((FILES | FLIPPED).items()):
        shard = tar_shard(folder / f"{number}.tar", [{"jpg": data}] * COPIES)
        jobs |= {(name, use): (shard, field, COPIES) for use, field in FIELDS.items()}
    choices = [None, "plain", "libjpeg-turbo"]
    return {choice: Run(choice, jobs, folder / f"{choice}.pickle") for choice in choices}


def test_the_variable_chooses_the_decoder(runs):
    assert runs["plain"].kernels == "plain"
    assert runs["libjpeg-turbo"].kernels == "libjpeg-turbo"


def test_the_variable_is_read_once(monkeypatch):
    before = sl.build_info()["jpeg_kernels"]
    monkeypatch.setenv("SHARDLINE_JPEG", "libjpeg-turbo" if before == "plain" else "plain")
    assert sl.build_info()["jpeg_kernels"] == before


@pytest.mark.parametrize("name", NATIVE)
def test_usual_files_take_our_decoder_unless_it_is_turned_off(runs, name):
    for run in runs.values():
        expected = (0, COPIES) if run.kernels == "libjpeg-turbo" else (COPIES, 0)
        assert {run.counts[name, use] for use in FIELDS} == {expected}


@pytest.mark.parametrize("name", GENERAL)
def test_other_files_take_libjpeg_turbo(runs, name):
    assert {run.counts[name, use] for run in runs.values() for use in FIELDS} == {(0, COPIES)}


def test_a_png_counts_as_no_jpeg(runs):
    assert {run.counts["PNG", "whole"] for run in runs.values()} == {(0, 0)}


@pytest.mark.parametrize("name", CORRUPT)
def test_corrupt_files_raise(runs, name):
    assert all(isinstance(run.outcomes[name, "whole"], str) for run in runs.values())


@pytest.mark.parametrize("choice", [None, "plain"])
@pytest.mark.parametrize("name", FILES)
def test_batches_and_errors_are_those_of_libjpeg_turbo(runs, choice, name):
    for use in FIELDS:
        assert runs[choice].outcomes[name, use] == runs["libjpeg-turbo"].outcomes[name, use], use


@pytest.mark.parametrize("choice", [None, "plain"])
def test_a_flipped_byte_gives_the_pixels_or_the_error_of_libjpeg_turbo(runs, choice):
    ours, theirs = runs[choice].outcomes, runs["libjpeg-turbo"].outcomes
    assert {type(theirs[name, "whole"]) for name in FLIPPED} == {str, list}
    assert [name for name in FLIPPED if ours[name, "whole"] != theirs[name, "whole"]] == []


@pytest.mark.parametrize("choice", [None, "plain"])
def test_a_flipped_byte_never_changes_a_crop_that_libjpeg_turbo_can_decode(runs, choice):
    # Our decoder reads less of a file for a crop, so it may pass corruption that the other meets.
    ours, theirs = runs[choice].outcomes, runs["libjpeg-turbo"].outcomes
    keys = [(name, use) for name in FLIPPED for use in FIELDS]
    decoded = [key for key in keys if isinstance(theirs[key], list)]
    assert len(decoded) > len(keys) / 2
    assert [key for key in decoded if ours[key] != theirs[key]] == []


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.filterwarnings("ignore")
def test_a_failure_midway_leaves_no_pixels_in_a_batch(tmp_path, on_error):
    bad = jpeg(64, 64, quality=95)[:-1000] + END
    black = encode(PIL.Image.new("RGB", (64, 64)), "JPEG")
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": bad}, {"jpg": black}, {"jpg": black}] * 4)
    fields = {"image": sl.Image("jpg", size=48, crop=sl.CenterCrop(resize=40))}
    with sl.Loader(shard, fields, batch_size=4, threads=1, on_error=on_error) as loader:
        images = np.concatenate([batch["image"] for batch in loader])
        assert loader.stats()["skipped"] >= 4
    assert len(images) == (8 if on_error == "skip" else 12)
    assert not images.any()


def test_a_file_that_starts_over_in_libjpeg_turbo_keeps_its_crop_and_flip():
    field = sl.Image(size=32, crop=sl.RandomResizedCrop(), hflip=0.5)
    # The same coefficients, and a marker that our decoder meets only after it has drawn the crop.
    late = USUAL.removesuffix(END) + b"\xff\xfe\0\2" + END
    expected = sl.decode_images([USUAL] * 8, field, seed=3)
    assert np.array_equal(sl.decode_images([late] * 8, field, seed=3), expected)


# scaled_decode

needs_our_decoder = pytest.mark.skipif(
    sl.build_info()["jpeg_kernels"] == "libjpeg-turbo", reason="only our decoder shrinks"
)


def exact_and_scaled(data, count=1, **options):
    fields = (sl.Image(**options), sl.Image(**options, scaled_decode=True))
    return [np.asarray(sl.decode_images([data] * count, field)) for field in fields]


def test_scaled_decode_is_off_by_default():
    data = jpeg(256, 256)
    default, off = (sl.Image(size=32), sl.Image(size=32, scaled_decode=False))
    assert np.array_equal(sl.decode_images([data], default), sl.decode_images([data], off))


@needs_our_decoder
@pytest.mark.parametrize("factor", [2, 4, 8])
def test_scaled_decode_by_exactly_its_factor_is_a_box_average(factor):
    data = jpeg(256, 192, mode="L", quality=90)
    size = (256 // factor, 192 // factor)
    [exact], [scaled] = exact_and_scaled(data, size=size, crop=sl.Stretch(), mode="L")
    average = np.asarray(pillow_decode(data, "L").reduce(factor))[..., None]
    assert level_errors(scaled, average).max() <= 2 < level_errors(exact, average).max()


@needs_our_decoder
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize("size", [250, 120, 60, 30])
@pytest.mark.parametrize(
    "crop", [sl.CenterCrop(), sl.Stretch(), sl.RandomResizedCrop(scale=(0.6, 1.0))], ids=repr
)
def test_scaled_decode_stays_near_the_exact_path(subsampling, size, crop):
    source = pillow_decode(photo("astronaut.png")).resize((1001, 803))
    data = encode(source, "JPEG", quality=90, subsampling=subsampling)
    exact, scaled = exact_and_scaled(data, 3, size=size, crop=crop, hflip=0.5)
    errors = scaled.astype(int) - exact
    assert 0 < np.abs(errors).mean() < 2.5
    assert abs(errors.mean()) < 0.5


@pytest.mark.parametrize(
    ("data", "options"),
    [
        pytest.param(jpeg(127, 127), {"size": 64}, id="less than twice the output"),
        pytest.param(jpeg(100, 512), {"size": 64, "crop": sl.Stretch()}, id="one long side"),
        pytest.param(jpeg(40, 40), {"size": 64}, id="enlarged"),
        pytest.param(jpeg(256, 256), {}, id="no size"),
        pytest.param(encode(pattern(256, 256), "PNG"), {"size": 32}, id="PNG"),
    ],
)
def test_scaled_decode_is_the_exact_path_otherwise(data, options):
    assert np.array_equal(*exact_and_scaled(data, **options))


@pytest.mark.parametrize("name", CORRUPT)
def test_scaled_decode_raises_the_same_errors(name):
    messages = set()
    for scaled in (False, True):
        field = sl.Image(size=8, crop=sl.Stretch(), scaled_decode=scaled)
        with pytest.raises(sl.DataError) as caught:
            sl.decode_images([CORRUPT[name]], field)
        messages.add(str(caught.value))
    assert len(messages) == 1
