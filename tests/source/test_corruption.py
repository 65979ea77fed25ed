"""Cuts and flipped bits are never passed in silence, and skipping loses only what it names."""

import io
import re
import tarfile

import pytest
import shardline as sl
from builders import (
    COMPRESSORS,
    TAR_END,
    flip_bit,
    flip_byte,
    keys,
    noise,
    numbered_record,
    numbered_shards,
    numbered_tfrecords,
    sample_members,
    tar_member,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from loops import NUMBER, RECORD_BYTES, flat, numbers
from ways import INDEXED, READERS, STREAMED, WAYS, read_labels, read_tar

STYLES = {
    "ustar": ("", {}),
    "gnu-long-names": ("k" * 110, {"format": tarfile.GNU_FORMAT}),
    "pax-long-names": ("k" * 110, {"format": tarfile.PAX_FORMAT}),
    "pax-times": ("", {"format": tarfile.PAX_FORMAT, "mtime": 0.5}),
}
LABELS = list(range(4))
RECORDS = b"".join(map(numbered_record, LABELS))


def shard(style, count):
    """Samples, and their archive, in which all members take the same room."""
    prefix, attributes = STYLES[style]
    samples = [
        {"__key__": f"{prefix}s{n}", "cls": b"%d" % n, "txt": b"text %d" % n} for n in range(count)
    ]
    return samples, sample_members(samples, **attributes) + TAR_END


def header_offsets(data):
    return [at for at in range(0, len(data), 512) if data[at + 257 : at + 262] == b"ustar"]


# Cuts


@pytest.mark.slow
@pytest.mark.parametrize(
    "style", [pytest.param("ustar", marks=pytest.mark.slow), "gnu-long-names", "pax-long-names"]
)
@pytest.mark.parametrize("way", WAYS)
def test_tar_cut_anywhere_gives_whole_samples_and_then_an_error(tmp_path, way, style):
    samples, data = shard(style, 2)
    step = 1 if style == "ustar" or way == "reader-file" else 509
    lengths = {*range(0, len(data), step), *range(0, len(data), 512), len(data) - 1}
    # To a loader, no bytes and no name are a TFRecord shard without records.
    for length in sorted(lengths - {0} if way == "loader-file" else lengths):
        outcome = read_tar(way, tmp_path, data[:length])
        assert outcome.error is not None, length
        assert outcome.samples == samples[: len(outcome.samples)], length
        if way in INDEXED:
            assert outcome.samples == [], length
        elif length >= len(data) - len(TAR_END):
            assert outcome.samples[:1] == samples[:1], length


@pytest.mark.parametrize("way", WAYS)
def test_skipping_a_cut_tar_gives_the_same_whole_samples_by_every_way(tmp_path, way):
    samples, data = shard("ustar", 4)
    for length in range(2560, len(data) - len(TAR_END) + 1, 256):
        outcome = read_tar(way, tmp_path, data[:length], on_error="skip")
        # A sample is known to be whole once the next one's first header is.
        assert outcome.samples == samples[: (length - 512) // 2048], length
        assert (outcome.error, len(outcome.warnings)) == (None, 1), length
        assert outcome.skipped in (None, 1), length


@pytest.mark.parametrize("way", WAYS)
def test_tfrecord_cut_anywhere_gives_whole_records_and_then_an_error(tmp_path, way):
    for length in range(1, 2 * RECORD_BYTES + 1):
        outcome = read_labels(way, tmp_path, RECORDS[:length])
        whole, rest = divmod(length, RECORD_BYTES)
        assert outcome.samples == ([] if rest and way in INDEXED else LABELS[:whole]), length
        assert (outcome.error and outcome.error.offset) == (length - rest if rest else None), length


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_compressed_shard_cut_at_any_byte_is_an_error(tmp_path, compression):
    samples, tar = shard("ustar", 3)
    for read, plain, expected in [(read_tar, tar, samples), (read_labels, RECORDS, LABELS)]:
        data = COMPRESSORS[compression](plain)
        for length in range(1, len(data)):
            outcome = read("reader-file", tmp_path, data[:length])
            assert outcome.error is not None, length
            assert outcome.samples == expected[: len(outcome.samples)], length


# Flipped bits


@pytest.mark.parametrize("way", WAYS)
def test_any_flipped_bit_in_a_tfrecord_is_caught_at_its_record(tmp_path, way):
    for bit in range(0, 8 * len(RECORDS), 1 if way == "reader-file" else 13):
        outcome = read_labels(way, tmp_path, flip_bit(RECORDS, bit))
        record = bit // 8 // RECORD_BYTES
        assert outcome.error is not None, bit
        assert outcome.error.offset == record * RECORD_BYTES, bit
        assert outcome.samples in (LABELS[:record], [] if way in INDEXED else None), bit


def members_by_tarfile(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return [member.get_info() for member in archive]


def assert_flip_is_caught(way, folder, samples, data, bit):
    corrupt = flip_bit(data, bit)
    outcome = read_tar(way, folder, corrupt)
    at = bit // 8
    if outcome.error is None:
        # Other writers pad the checksum in these ways, so the flip has made a sound header.
        assert 148 <= at % 512 < 156, bit
        assert {data[at], corrupt[at]} <= set(b" \x000"), bit
        assert members_by_tarfile(corrupt) == members_by_tarfile(data), bit
        assert outcome.samples == samples, bit
    else:
        assert outcome.samples == samples[: len(outcome.samples)], bit
        assert outcome.error.offset == at - at % 512, bit


@pytest.mark.slow
@pytest.mark.parametrize("style", ["ustar", "gnu-long-names", "pax-long-names"])
def test_any_flipped_bit_in_a_tar_header_is_caught_at_that_header(tmp_path, style):
    samples, data = shard(style, 2)
    first, *_, last = header_offsets(data)
    for header in (first, last):
        for bit in range(8 * header, 8 * (header + 512)):
            assert_flip_is_caught("reader-file", tmp_path, samples, data, bit)


@pytest.mark.parametrize("way", WAYS)
def test_flipped_bit_in_a_tar_header_is_caught_by_every_way(tmp_path, way):
    samples, data = shard("ustar", 2)
    for header in header_offsets(data):
        for bit in range(8 * header, 8 * (header + 512), 311):
            assert_flip_is_caught(way, tmp_path, samples, data, bit)


def test_flipped_top_bit_does_not_pass_as_a_signed_checksum(tmp_path):
    samples = [{"__key__": "é猫", "cls": b"1"}]
    data = sample_members(samples) + TAR_END
    for byte in range(512):
        assert_flip_is_caught("reader-file", tmp_path, samples, data, 8 * byte + 7)


# Skipping


@pytest.mark.parametrize("way", READERS + STREAMED + ["loader-index"])
def test_skipping_any_corrupt_byte_of_a_record_costs_that_record(tmp_path, way):
    for at in range(0, len(RECORDS), 1 if way == "reader-file" else 5):
        outcome = read_labels(way, tmp_path, flip_byte(RECORDS, at), on_error="skip")
        record = at // RECORD_BYTES
        assert outcome.error is None, at
        assert sorted(set(outcome.samples)) == [n for n in LABELS if n != record], at
        assert outcome.skipped == len(outcome.warnings) == 1, at
        assert re.search(rf"\b{record * RECORD_BYTES}\b", outcome.warnings[0]), at


@pytest.mark.parametrize("junk", [1, 11, 4096, 2**20 - 45, 3_000_001])
@pytest.mark.parametrize("way", ["reader-mmap", "reader-read", "reader-pipe", "loader-index"])
def test_junk_between_records_is_measured_and_costs_no_record(tmp_path, way, junk):
    data = RECORDS[:RECORD_BYTES] + noise(junk) + RECORDS[RECORD_BYTES:]
    outcome = read_labels(way, tmp_path, data, on_error="skip")
    assert outcome.samples == LABELS
    [warning] = outcome.warnings
    assert f" {junk} bytes" in warning


def assert_losses_are_whole_and_counted(outcome, samples):
    assert outcome.error is None
    assert outcome.samples == [sample for sample in samples if sample in outcome.samples]
    assert outcome.skipped in (None, len(outcome.warnings))
    assert len(outcome.warnings) >= max(1, len(samples) - len(outcome.samples))


def skipping_each_flip(folder, data):
    """(header, bit, outcome) for the bits that mislead most: those of name, size and type."""
    for header in header_offsets(data):
        for bit in [*range(8 * 7), *range(8 * 130, 8 * 136), *range(8 * 156, 8 * 157)]:
            corrupt = flip_bit(data, 8 * header + bit)
            yield header, bit, read_tar("reader-file", folder, corrupt, on_error="skip")


@pytest.mark.parametrize("style", STYLES)
def test_skipping_a_bad_header_gives_no_partial_sample_and_all_distant_ones(tmp_path, style):
    samples, data = shard(style, 5)
    for header, bit, outcome in skipping_each_flip(tmp_path, data):
        assert [one for one in outcome.samples if one not in samples] == [], (header, bit)
        hit = header // ((len(data) - len(TAR_END)) // 5)
        distant = [one for n, one in enumerate(samples) if abs(n - hit) > 1]
        assert [one for one in distant if one not in outcome.samples] == [], (header, bit)


def test_skipping_a_bad_header_gives_no_partial_sample_where_fields_vary(tmp_path):
    fields = [["cls", "jpg", "txt"], ["cls"], ["txt"], ["cls", "jpg", "txt"], ["cls", "txt"]]
    samples = [{"__key__": f"s{n}"} | dict.fromkeys(one, b"1") for n, one in enumerate(fields)]
    for header, bit, outcome in skipping_each_flip(tmp_path, sample_members(samples) + TAR_END):
        assert [one for one in outcome.samples if one not in samples] == [], (header, bit)


@pytest.mark.parametrize("style", STYLES)
def test_skipping_a_bad_header_counts_every_sample_lost(tmp_path, style):
    samples, data = shard(style, 3)
    for header, bit, outcome in skipping_each_flip(tmp_path, data):
        lost = len(samples) - len(outcome.samples)
        assert outcome.skipped == len(outcome.warnings) >= max(lost, 1), (header, bit)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("way", WAYS)
def test_every_way_skips_a_bad_header_alike_and_names_each_loss(tmp_path, way, style):
    samples, data = shard(style, 4)
    for header in header_offsets(data):
        corrupt = flip_byte(data, header + 140)
        outcome = read_tar(way, tmp_path, corrupt, on_error="skip")
        assert_losses_are_whole_and_counted(outcome, samples)
        reference = read_tar("reader-file", tmp_path, corrupt, on_error="skip")
        assert outcome.samples == reference.samples, header
        for key in set(keys(samples)) - set(keys(outcome.samples)):
            assert key[:40] in " ".join(outcome.warnings), header


@pytest.mark.parametrize("way", WAYS)
def test_bad_header_reports_the_bytes_passed_over(tmp_path, way):
    samples, _ = shard("ustar", 3)
    samples[1]["txt"] = noise(5000)
    data = flip_byte(sample_members(samples) + TAR_END, 3072 + 140)
    outcome = read_tar(way, tmp_path, data, on_error="skip")
    assert outcome.samples == [samples[0], samples[2]]
    [warning] = outcome.warnings
    assert f" {512 + 5120} bytes" in warning


@pytest.mark.parametrize("style", STYLES)
def test_zeroed_blocks_never_give_a_partial_sample(tmp_path, style):
    samples, data = shard(style, 5)
    last = header_offsets(data)[-1]
    silent, partial = [], []
    for start in header_offsets(data):
        for size in (512, 1024, 4096):
            if start + size <= last:
                corrupt = data[:start] + bytes(size) + data[start + size :]
                outcome = read_tar("reader-file", tmp_path, corrupt, on_error="skip")
                # Whole members turned to zeros are an end marker, with an archive after it.
                if size >= 1024 and start + size in header_offsets(data):
                    continue
                silent += [(start, size)] * (not outcome.warnings)
                partial += [(start, size)] * any(one not in samples for one in outcome.samples)
    assert (silent, partial) == ([], [])


@pytest.mark.slow
@settings(max_examples=300)
@given(style=st.sampled_from(list(STYLES)), draws=st.data())
def test_several_bad_headers_never_give_a_partial_sample(scratch, style, draws):
    samples, data = shard(style, 6)
    for header in draws.draw(
        st.sets(st.sampled_from(header_offsets(data)), min_size=2, max_size=4)
    ):
        data = flip_byte(data, header + draws.draw(st.sampled_from([1, 4, 134, 140, 156])))
    outcome = read_tar("reader-file", scratch, data, on_error="skip")
    assert [sample for sample in outcome.samples if sample not in samples] == []
    assert outcome.skipped == len(outcome.warnings) > 0


@pytest.mark.parametrize("shift", [-300, -1, 1, 300])
@pytest.mark.parametrize("way", ["reader-mmap", "reader-pipe", "loader-index"])
def test_tar_is_picked_up_again_after_bytes_are_lost_or_added(tmp_path, way, shift):
    samples, data = shard("ustar", 6)
    at = 2 * 2048 + 1024 + 20
    corrupt = data[:at] + b"?" * shift + data[at - min(shift, 0) :]
    outcome = read_tar(way, tmp_path, corrupt, on_error="skip")
    assert_losses_are_whole_and_counted(outcome, samples)
    assert {"s0", "s1", "s4", "s5"} <= set(keys(outcome.samples))


def test_members_of_a_tar_within_a_lost_member_are_not_taken_for_samples(tmp_path):
    samples, _ = shard("ustar", 5)
    inner = b"".join(tar_member(f"inner{n}.txt", b"?") for n in range(4)) + TAR_END
    samples[1]["txt"] = inner
    data = flip_byte(sample_members(samples) + TAR_END, 3072 + 140)
    outcome = read_tar("reader-file", tmp_path, data, on_error="skip")
    assert [key for key in keys(outcome.samples) if key.startswith("inner")] == []


# max_errors


def run_skipping(paths, **options):
    with sl.Loader(paths, NUMBER, batch_size=50, threads=2, **options) as loader:
        return flat(numbers(loader)), loader.stats()["skipped"]


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("index", ["auto", False])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize(("max_errors", "allowed"), [(0, 0), (3, 3), (0.01, 20)])
def test_max_errors_allows_exactly_so_many(tmp_path, index, on_error, max_errors, allowed):
    options = {"index": index, "on_error": on_error, "max_errors": max_errors}
    bad = [*range(99, 2000, 100), 1998]
    within = numbered_tfrecords(tmp_path / "within", [2000], bad=set(bad[:allowed]))
    seen, skipped = run_skipping(within, **options)
    assert (set(seen), skipped) == (set(range(2000)) - set(bad[:allowed]), allowed)
    past = numbered_tfrecords(tmp_path / "past", [2000], bad=set(bad[: allowed + 1]))
    with pytest.raises(sl.DataError, match="max_errors"):
        run_skipping(past, **options)


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("index", ["auto", False])
def test_corrupt_framing_counts_towards_max_errors(tmp_path, index):
    paths = numbered_shards(tmp_path, [20] * 3)
    for path in paths:
        write(path, path.read_bytes()[:15_000])
    assert run_skipping(paths, index=index, on_error="skip", max_errors=3)[1] == 3
    with pytest.raises(sl.DataError, match="max_errors"):
        run_skipping(paths, index=index, on_error="skip", max_errors=2)


@pytest.mark.parametrize("way", ["dataset-index", "loader-index"])
def test_index_made_while_skipping_hides_no_corruption_later(tmp_path, way):
    _, data = shard("ustar", 4)
    path = write(tmp_path / "a.tar", flip_byte(data, 3072 + 140))
    first = read_tar(way, tmp_path, path, on_error="skip")
    assert first.warnings
    assert read_tar(way, tmp_path, path, on_error="skip") == first
    assert read_tar(way, tmp_path, path).error.offset == 3072
