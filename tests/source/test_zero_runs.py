"""Zeros in a tar: an end marker if a writer could have put them there, and corruption if not."""

import pytest
import shardline as sl
from builders import tar_member, write

MEMBERS = b"".join(tar_member(f"{n:03}.cls", b"%d" % n) for n in range(300))


def padded(members, record):
    return (members + bytes(1024)).ljust(-(-(len(members) + 1024) // record) * record, b"\0")


@pytest.mark.parametrize("blocks", [1, 20])
def test_joined_archives_with_usual_record_sizes_read_whole(tmp_path, blocks):
    archive = padded(MEMBERS[: 77 * 1024], 512 * blocks)
    path = write(tmp_path / "a.tar", archive + padded(b"", 10240) * (blocks == 20) + archive)
    assert len(list(sl.read_tar(path))) == len(sl.Dataset(path)) == 154


@pytest.mark.parametrize("read", [lambda path: list(sl.read_tar(path)), sl.Dataset])
@pytest.mark.parametrize(
    "hole", [(65536, None), (65536, 69632), (4096, 69632), (65536, 131072), (0, None)]
)
def test_a_hole_is_no_end_marker(tmp_path, read, hole):
    data = bytearray(padded(MEMBERS, 10240))
    data[slice(*hole)] = bytes(len(data[slice(*hole)]))
    with pytest.raises(sl.DataError, match="zeros") as caught:
        read(write(tmp_path / "a.tar", bytes(data)))
    assert caught.value.offset == hole[0]


def test_skipping_goes_on_after_a_hole(tmp_path):
    data = padded(MEMBERS[:10240] + bytes(65536) + MEMBERS[10240 + 65536 :], 10240)
    samples = sl.read_tar(write(tmp_path / "a.tar", data), on_error="skip")
    with pytest.warns(sl.DataWarning) as caught:
        numbers = [int(sample["__key__"]) for sample in samples]
    assert "65536 bytes of zeros" in str(caught[0].message)
    assert numbers == [*range(9), *range(76, 300)]
