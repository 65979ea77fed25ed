"""`Audio`, against soundfile and soxr."""

import io
import json
import pickle
import random
import re
import struct

import numpy as np
import pytest
import shardline as sl
import soundfile
import soxr
from builders import jpeg, tar_shard, tfrecord_shard, write
from clips import clip, decoded, signal
from tables import parquet
from written import tar_samples

LOSSLESS = [
    *(("WAV", own) for own in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *(("WAV", "ULAW"), ("WAV", "ALAW"), ("WAVEX", "PCM_24"), ("RF64", "PCM_16")),
    *(("FLAC", own) for own in ("PCM_S8", "PCM_16", "PCM_24")),
]
CODECS = ["WAV", "FLAC", "MP3", "OGG"]


def load(*files, **options):
    fields = {"x": sl.Audio("a", **options), "shape": sl.Shape("x")}
    [batch] = sl.Loader(sl.Arrays(a=list(files)), fields, len(files))
    return batch["x"], batch["shape"]


def one(file, **options):
    return load(file, **options)[0][0]


@pytest.mark.parametrize(("format", "subtype"), LOSSLESS)
def test_lossless_formats_equal_soundfile(format, subtype):
    for channels in 1, 2, 3:
        file = clip(format, 9001, channels=channels, subtype=subtype)
        np.testing.assert_array_equal(one(file, channels=channels), decoded(file), strict=True)
        np.testing.assert_array_equal(one(file), decoded(file).mean(0, keepdims=True))


@pytest.mark.parametrize("format", ["MP3", "OGG"])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22050, 2), (44100, 1), (48000, 2)])
def test_lossy_formats_have_the_same_length_and_no_shift(format, rate, channels):
    for frames in 100, 1152, 30_001:
        file = clip(format, frames, rate, channels, loudness=1)
        ours = one(file, channels=channels)
        assert ours.shape == (channels, frames)
        np.testing.assert_allclose(ours, decoded(file), rtol=0, atol=1e-4)


@pytest.mark.parametrize("channels", [2, 3, 6, 8, 12])
def test_vorbis_with_many_channels_and_a_sudden_onset(channels):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, (20_000, channels))
    noise[:9000] = 0
    soundfile.write(file := io.BytesIO(), noise, 44100, format="OGG")
    ours = one(file.getvalue(), channels=channels)
    np.testing.assert_allclose(ours, decoded(file.getvalue()), rtol=0, atol=1e-4)


def test_mp3_with_less_of_a_header():
    file = clip("MP3", 30_000, 44100, compression_level=0.5, bitrate_mode="CONSTANT")
    at = file.index(b"LAME")
    for own in file[file.index(file[:2], at) :], file[:at] + bytes(36) + file[at + 36 :]:
        np.testing.assert_allclose(one(own), decoded(own), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("own", "rate"),
    [(44100, 16000), (48000, 16000), (8000, 16000), (22050, 24000), (48000, 44100), (11127, 8000)],
)
def test_resampling_is_within_60_db_of_soxr_below_90_percent_of_the_band(own, rate):
    noise = np.random.default_rng(0).uniform(-1, 1, own + 123).astype("f4")
    soundfile.write(file := io.BytesIO(), noise, own, "FLOAT", format="WAV")
    ours, theirs = one(file.getvalue(), rate=rate)[0], soxr.resample(noise, own, rate, "HQ")
    assert ours.shape == theirs.shape
    is_in_band = np.fft.rfftfreq(len(ours), 1 / rate) < 0.9 * min(own, rate) / 2
    error, wanted = (
        np.linalg.norm(np.fft.rfft(x * np.hanning(len(x)))[is_in_band])
        for x in (ours - theirs, theirs)
    )
    assert 20 * np.log10(error / wanted) < -70


@pytest.mark.parametrize("rate", [None, 16000])
@pytest.mark.parametrize("format", CODECS)
def test_a_crop_is_a_part_of_the_whole_clip(format, rate):
    file = clip(format, 90_000, 44100, 2)
    whole, (crops, _) = one(file, rate=rate)[0], load(*[file] * 24, rate=rate, seconds=0.25)
    width, starts = crops.shape[2], set()
    for [crop] in crops:
        places = np.flatnonzero(whole[: len(whole) - width + 1] == crop[0])
        [start] = [at for at in places if np.array_equal(whole[at : at + width], crop)]
        starts.add(start)
    assert (width, len(starts)) == ((rate or 44100) // 4, 24)
    assert np.array_equal(one(file, rate=rate, seconds=0.25, crop="start")[0], whole[:width])


@pytest.mark.parametrize("options", [{}, {"seconds": 0.05}, {"seconds": 0.05, "rate": 16000}])
def test_padding_and_lengths(options):
    files = [clip("WAV", 800), clip("FLAC", 300), clip("WAV", 0), None]
    batch, shapes = load(*files, channels=2, pad=-2, default=0, **options)
    assert (batch.shape, shapes[:3].tolist()) == ((4, 2, 800), [[2, 800], [2, 300], [2, 0]])
    assert (batch[1, :, :300] == decoded(files[1])).all()
    assert (batch[1, :, 300:] == -2).all()
    assert (batch[2] == -2).all()


def test_rates_and_channels_that_do_not_fit():
    data = sl.Arrays(a=[clip("WAV", 50, 8000), clip("WAV", 50, channels=3)])
    with pytest.raises(ValueError, match=r"has \d+ Hz and another \d+ Hz; pass rate="):
        list(sl.Loader(data, {"x": sl.Audio("a")}, 1, on_error="skip"))
    with pytest.raises(sl.DataError, match="3 channels cannot become 2"):
        data.column(sl.Audio("a", rate=8000, channels=2))


def test_any_source(tmp_path):
    files = [clip(format, 700) for format in CODECS]
    sources = {
        "audio": parquet(
            tmp_path / "a.parquet", {"audio": [{"bytes": own, "path": "a"} for own in files]}
        ),
        "bin": tar_shard(tmp_path / "a.tar", [{"bin": own} for own in files]),
        "clip": tfrecord_shard(tmp_path / "a.tfrecord", [{"clip": own} for own in files]),
    }
    for n, (format, file) in enumerate(zip(CODECS, files, strict=True)):
        write(tmp_path / f"clips/{n}/a.{format}", file)
    sources["data"] = pickle.loads(pickle.dumps(sl.Folder(tmp_path / "clips")))
    for name, source in sources.items():
        [batch] = sl.Loader(source, {"x": sl.Audio(name)}, 4)
        assert np.array_equal(batch["x"], load(*files)[0])
    write(tmp_path / "clips/0/cover.jpg", jpeg(8, 8))
    with pytest.warns(UserWarning, match="left out|no samples"):
        assert len(sl.Folder(tmp_path / "clips")) == 1


def test_files_as_taggers_and_pipes_leave_them():
    id3, ape = (
        b"ID3\3\0\0\0\0\1\0" + b"\xff\xfb\x90\0" * 32,
        b"APETAGEX" + struct.pack("<4I8x", 2000, 40, 0, 0),
    )
    for format in CODECS:
        file = clip(format, 9000)
        for own in (
            id3 + file,
            file + b"\xff\xfb\x90\0" * 2 + ape + b"TAG".ljust(128),
            file + bytes(300),
        ):
            assert np.array_equal(one(own), one(file)), format
    wav, flac = clip("WAV", 9000), clip("FLAC", 9000)
    for size in 0, 0x7FFFF000, 0xFFFFFFFF:
        unknown = struct.pack("<I", size)
        assert np.array_equal(one(wav[:4] + unknown + wav[8:40] + unknown + wav[44:]), one(wav))
    assert np.array_equal(
        one(wav[:36] + b"LIST\3\0\0\0abc\0" + wav[36:] + b"id3 \0\0\0\0"), one(wav)
    )
    for own in wav[:32] + b"\4" + wav[33:], wav[:40] + bytes(4) + wav[44:]:
        assert np.array_equal(one(own), one(wav))
    assert np.array_equal(one(flac[:22] + bytes(4) + flac[26:]), one(flac))


@pytest.mark.parametrize("format", CODECS)
def test_a_truncated_clip_is_a_bad_sample_wherever_its_crop_lies(format):
    file = clip(format, 40_000)
    cuts = [file[:at] for at in (20, len(file) // 2, len(file) - 300, len(file) - 3)]
    field = sl.Audio("a", rate=16000, seconds=0.01, crop="start")
    with pytest.warns(sl.DataWarning, match="the clip is truncated") as caught:
        column = sl.Arrays(a=[*[file] * 9, *cuts]).column(field, on_error="skip")
    assert (column.mask.any((1, 2)).tolist(), len(caught)) == ([False] * 9 + [True] * 4, 4)


@pytest.mark.parametrize("format", ["FLAC", "MP3", "OGG"])
def test_a_hole_is_never_closed_in_silence(format):
    file = clip(format, 60_000)
    middle = len(file) // 2
    for own in (
        file[:middle] + bytes(900) + file[middle + 900 :],
        file[:middle] + file[middle + 901 :],
    ):
        with pytest.raises(sl.DataError, match=r"the clip is (corrupt|truncated)"):
            one(own)


@pytest.mark.parametrize("format", ["FLAC", "MP3", "OGG"])
@pytest.mark.parametrize("second", [30_000, 40_000, 50_000])
def test_files_that_were_joined_are_refused(format, second):
    with pytest.raises(sl.DataError, match=r"joined|another file|several streams"):
        one(clip(format, 40_000) + clip(format, second))


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (22050, 2), (44100, 1), (48000, 2)])
def test_an_mp3_that_was_cut_out_at_a_frame_equals_soundfile(rate, channels):
    soundfile.write(
        whole := io.BytesIO(),
        signal(30_000, channels),
        rate,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=0.6,
    )
    file = whole.getvalue()
    header = re.escape(file[:2]) + b"[%c%c]" % (file[2] & ~2, file[2] | 2)
    starts = [own.start() for own in re.finditer(header, file)]
    for start in starts[3:9]:
        ours, theirs = one(file[start:], channels=channels), decoded(file[start:])
        # Without a header, soundfile guesses the length from the bit rate.
        assert 0 <= ours.shape[1] - theirs.shape[1] < 100
        np.testing.assert_allclose(ours[:, : theirs.shape[1]], theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("format", CODECS)
def test_mangled_files_give_samples_or_a_data_error(format):
    rng, file, refused = random.Random(0), clip(format, 5000, channels=2), 0
    for _ in range(150):
        own = bytearray(file)
        for _ in range(rng.randint(1, 3)):
            own[rng.randrange(rng.choice([48, 200, len(own)]))] = rng.choice(
                [0, 255, rng.randrange(256)]
            )
        try:
            sl.Arrays(a=[bytes(own)]).column(sl.Audio("a", rate=8000, seconds=0.1), threads=1)
        except sl.DataError:
            refused += 1
    assert refused > 5


@pytest.mark.parametrize(
    ("format", "subtype", "name"),
    [("OGG", "OPUS", "Opus"), ("AIFF", None, "AIFF"), ("WAV", "IMA_ADPCM", "WAV with ADPCM")],
)
def test_other_codecs_are_named_with_a_field_that_reads_them(format, subtype, name):
    data = sl.Arrays(a=[file := clip(format, 2000, subtype=subtype)])
    with pytest.raises(sl.DataError, match=f"it is {name}, ") as caught:
        data.column(sl.Audio("a"))
    code = str(caught.value).partition("use ")[2].partition("pad=0)")
    field = eval(code[0] + code[1], {"sl": sl, "soundfile": soundfile, "io": io, "name": "a"})
    np.testing.assert_allclose(data.column(field)[0], decoded(file), atol=1e-6)


def test_other_data_is_named():
    with pytest.raises(sl.DataError, match=r"not audio.*it is an image, so use Image"):
        one(jpeg(8, 8))
    with pytest.raises(sl.DataError, match="it is audio, so use Audio"):
        sl.Arrays(a=[clip("FLAC", 9)]).column(sl.Array("a"))


@pytest.mark.parametrize(
    "limit", [{"audio_seconds": 1}, {"sample_rate": 8000}, {"decompressed_bytes": 999}]
)
def test_limits(limit):
    earlier = sl.set_limits(**limit)
    try:
        with pytest.raises(sl.DataError, match=rf"set_limits\({next(iter(limit))}="):
            one(clip("FLAC", 20_000))
    finally:
        sl.set_limits(**earlier)


def test_transform_writes_wav_or_npy(tmp_path):
    files = [clip("FLAC", 9000, 44100, 2), clip("FLAC", 900, subtype="PCM_24")]
    loud = np.sign(signal(9000, 1))
    soundfile.write(square := io.BytesIO(), loud, 44100, format="FLAC")
    files.append(square.getvalue())
    source = tar_shard(
        tmp_path / "a.tar", [{"flac": own, "json": json.dumps(1).encode()} for own in files]
    )
    fields = {
        "wav": sl.Audio("flac", rate=8000),
        "npy": sl.Audio("flac", rate=8000),
        "own.wav": sl.Audio("flac"),
        "half.wav": sl.Audio("flac", rate=8000, apply=lambda clip, _: clip / 2),
    }
    sl.transform(source, tmp_path / "b.tar", fields)
    kinds = ["PCM_16", "FLOAT", "FLOAT"]
    for sample, file, kind in zip(
        tar_samples(tmp_path / "b.tar").values(), files, kinds, strict=True
    ):
        wanted, infos = (
            one(file, rate=8000),
            [soundfile.info(io.BytesIO(own)) for own in (sample["wav"], sample["own.wav"], file)],
        )
        assert (infos[0].samplerate, infos[0].subtype, infos[1].samplerate) == (
            8000,
            kind,
            infos[2].samplerate,
        )
        assert "flac" not in sample
        np.testing.assert_array_equal(np.load(io.BytesIO(sample["npy"])), wanted)
        np.testing.assert_allclose(decoded(sample["wav"]), wanted, rtol=0, atol=2**-16)
        np.testing.assert_allclose(decoded(sample["half.wav"]), wanted / 2, rtol=0, atol=2**-16)
    with pytest.raises(ValueError, match="stored as wav or npy"):
        sl.transform(source, tmp_path / "c.tar", {"flac": fields["wav"]})
