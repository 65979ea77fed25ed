"""`decode_image` against Pillow."""

import contextlib
import struct
import zlib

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
    noise,
    pattern,
    photo,
    pillow_decode,
    png,
)
from hypothesis import given
from hypothesis import strategies as st

GOOD = jpeg(48, 64)
ENCODED = {
    "jpeg": GOOD,
    "progressive-jpeg": jpeg(48, 64, progressive=True),
    "png": png(48, 64),
    "lossy-webp": encode(pattern(48, 64), "WEBP"),
    "lossless-webp": encode(pattern(48, 64), "WEBP", lossless=True),
}


def assert_equals_pillow(data):
    assert level_errors(sl.decode_image(data), pillow_decode(data)).max() == 0


def with_junk_before(marker, data):
    at = data.rindex(marker)
    return data[:at] + b"junk" * 4 + data[at:]


@pytest.mark.parametrize("name", ["rocket.jpg", "hubble_deep_field.jpg", "chelsea.png"])
def test_real_photo_equals_pillows(name):
    assert_equals_pillow(photo(name))


@given(
    height=st.integers(1, 70),
    width=st.integers(1, 70),
    quality=st.integers(1, 100),
    subsampling=st.sampled_from(["4:4:4", "4:2:2", "4:2:0"]),
    progressive=st.booleans(),
    optimize=st.booleans(),
    restart_marker_blocks=st.integers(0, 3),
)
def test_jpeg_of_any_size_and_coding_equals_pillows(height, width, **options):
    assert_equals_pillow(jpeg(height, width, **options))


@pytest.mark.parametrize("mode", ["L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_grey_and_cmyk_jpeg_become_rgb_as_in_pillow(mode, progressive):
    assert_equals_pillow(jpeg(37, 53, mode=mode, progressive=progressive))


def test_ycck_jpeg_becomes_rgb_as_in_pillow():
    data = bytearray(jpeg(37, 53, mode="CMYK"))
    transform = data.index(b"Adobe") + 11
    data[transform] = 2
    assert_equals_pillow(bytes(data))


def test_jpeg_stored_as_rgb_equals_pillows():
    assert_equals_pillow(jpeg(37, 53, keep_rgb=True))


def test_exif_orientation_is_not_applied():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    assert_equals_pillow(jpeg(20, 40, exif=exif))


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xda", b"\xff\xd9"], ids=bytes.hex)
def test_junk_before_a_jpeg_marker_is_harmless(marker):
    assert_equals_pillow(with_junk_before(marker, GOOD))


def test_bytes_after_the_end_of_a_jpeg_are_harmless():
    assert_equals_pillow(GOOD + noise(100))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA"])
def test_png_equals_pillows_without_alpha(mode):
    assert_equals_pillow(png(37, 53, mode=mode))


@pytest.mark.parametrize("colours", [2, 4, 16, 256])
def test_palette_png_equals_pillows(colours):
    assert_equals_pillow(encode(pattern(37, 53).quantize(colours), "PNG", transparency=0))


def test_one_bit_png_equals_pillows():
    assert_equals_pillow(encode(pattern(37, 53).convert("1"), "PNG"))


def test_sixteen_bit_png_is_scaled_to_eight():
    levels = np.arange(256, dtype=np.uint16).reshape(16, 16)
    decoded = sl.decode_image(encode(PIL.Image.fromarray(levels * 257), "PNG"))
    np.testing.assert_array_equal(decoded, np.dstack([levels] * 3))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("lossless", [False, True])
def test_webp_equals_pillows_without_alpha(mode, lossless):
    assert_equals_pillow(encode(pattern(37, 53, mode=mode), "WEBP", lossless=lossless))


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_animation_gives_its_first_frame(format):
    first, second = pattern(20, 30, seed=1), pattern(20, 30, seed=2)
    data = encode(first, format, save_all=True, append_images=[second], lossless=True)
    assert level_errors(sl.decode_image(data), first).max() == 0


@pytest.mark.parametrize("wrap", [bytearray, memoryview, lambda data: np.frombuffer(data, "u1")])
def test_any_byte_buffer_is_accepted(wrap):
    assert level_errors(sl.decode_image(wrap(GOOD)), pillow_decode(GOOD)).max() == 0


def test_result_is_writable_and_in_c_order():
    flags = sl.decode_image(GOOD).flags
    assert (flags.writeable, flags.c_contiguous) == (True, True)


def test_str_is_refused():
    with pytest.raises(TypeError):
        sl.decode_image("photo.jpg")


@pytest.mark.parametrize("data", [b"", b"\xff\xd8", b"\xff\xd8\xff\xd9", b"<html>Gone</html>"])
def test_what_is_no_image_is_a_data_error(data):
    with pytest.raises(sl.DataError):
        sl.decode_image(data)


@pytest.mark.parametrize("codec", ENCODED)
@pytest.mark.parametrize("kept", [0.05, 0.5, 0.95])
def test_cut_image_is_a_data_error(codec, kept):
    data = ENCODED[codec]
    with pytest.raises(sl.DataError):
        sl.decode_image(data[: int(len(data) * kept)])


def test_good_jpeg_decodes_after_a_header_error():
    with pytest.raises(sl.DataError):
        sl.decode_image(GOOD.replace(b"\xff\xc0\x00\x11", b"\xff\xc0\x00\x05"))
    assert_equals_pillow(GOOD)


def test_jpeg_does_not_borrow_the_last_ones_quantization_tables():
    assert_equals_pillow(GOOD)
    with pytest.raises(sl.DataError):
        sl.decode_image(jpeg_without_quantization_tables(GOOD))


def test_warning_in_the_header_does_not_hide_a_fatal_error():
    with pytest.raises(sl.DataError):
        sl.decode_image(with_junk_before(b"\xff\xda", jpeg_without_quantization_tables(GOOD)))


def test_warning_between_scans_does_not_hide_a_fatal_error():
    data = bytearray(with_junk_before(b"\xff\xda", ENCODED["progressive-jpeg"]))
    component_count = data.rindex(b"\xff\xda") + 4
    data[component_count] = 9
    with pytest.raises(sl.DataError):
        sl.decode_image(data)


def huge_jpeg():
    size = GOOD.index(b"\xff\xc0") + 5
    return GOOD[:size] + struct.pack(">HH", 65_000, 65_000) + GOOD[size + 4 :]


def huge_png():
    data = ENCODED["png"]
    header = b"IHDR" + struct.pack(">II", 500_000, 500_000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def huge_webp():
    data = encode(pattern(8, 8), "WEBP", save_all=True, append_images=[pattern(8, 8, seed=1)])
    canvas = data.index(b"VP8X") + 12
    return data[:canvas] + (60_000).to_bytes(3, "little") * 2 + data[canvas + 6 :]


@pytest.mark.parametrize("build", [huge_jpeg, huge_png, huge_webp])
def test_huge_declared_size_is_refused_by_the_pixel_limit(build):
    with pytest.raises(sl.DataError, match="pixel"):
        sl.decode_image(build())


@pytest.mark.parametrize("codec", ENCODED)
def test_corrupt_byte_raises_nothing_but_a_data_error(codec):
    data = ENCODED[codec]
    for offset in [*range(200), *range(200, len(data), 23)]:
        with contextlib.suppress(sl.DataError):
            sl.decode_image(flip_byte(data, offset))


@pytest.mark.parametrize(
    ("sound", "harmless"),
    [
        (b"\xff\xdb", b"\1\2\3\xff\xdb"),
        (b"JFIF\0\1", b"JFIF\0\7"),
        (b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00"),
    ],
    ids=["junk", "revision", "scan parameters"],
)
def test_a_harmless_fault_in_the_header_hides_no_corruption(sound, harmless):
    whole = jpeg(64, 64)
    odd = whole.replace(sound, harmless, 1)
    assert odd != whole
    assert np.array_equal(sl.decode_image(odd), sl.decode_image(whole))
    with pytest.raises(sl.DataError, match="truncated"):
        sl.decode_image(odd[:-200] + b"\xff\xd9")
