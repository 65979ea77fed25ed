"""Rows of variable length, and files in rows of one length, as samples."""

import h5py
import numpy as np
import pytest
import shardline as sl
import shardline.hdf5
from builders import jpeg, noise, pillow_decode, png


@pytest.mark.parametrize("file_options", [{}, {"userblock_size": 512}, {"libver": "latest"}])
@pytest.mark.parametrize("options", [{}, {"chunks": (7,), "compression": "gzip", "shuffle": True}])
def test_rows_equal_h5pys(tmp_path, options, file_options):
    texts = [f"{n} é" * (n % 9) for n in range(300)]
    blobs = [np.frombuffer(noise(n**2 % 9001, n), "u1") for n in range(300)]
    with h5py.File(path := tmp_path / "a.h5", "w", **file_options) as file:
        file.create_dataset("text", data=texts, **options)
        for name, dtype in {"blob": "u1", "numbers": "f4"}.items():
            rows = file.create_dataset(name, (300,), h5py.vlen_dtype(dtype), **options)
            for n in range(299):
                rows[n] = blobs[n].astype(dtype)
    blobs[-1] = blobs[-1][:0]
    fields = {"n": sl.Key(), "text": sl.Text("text"), "blob": sl.Bytes("blob")}
    fields["numbers"] = sl.Array("numbers", ragged=True)
    [batch] = sl.Loader(path, fields, 300, shuffle=True)
    order = [*map(int, batch["n"])]
    assert batch["text"] == [texts[n] for n in order]
    assert batch["blob"] == [blobs[n].tobytes() for n in order]
    np.testing.assert_array_equal(batch["numbers"][0], np.concatenate([blobs[n] for n in order]))
    assert shardline.hdf5.Rows(path, "text")[1] == {"text": "1 é".encode()}


def test_images_in_both_kinds_of_row(tmp_path):
    files = [jpeg(20, 30), png(9, 9), jpeg(8, 8, progressive=True)]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("own", (3,), h5py.vlen_dtype("u1"))
        file["padded"] = [np.frombuffer(own.ljust(9000, b"\0"), "u1") for own in files]
        file["text"] = np.frombuffer(b"ab\0c\0\0def", "u1").reshape(3, 3)
        for n, own in enumerate(files):
            rows[n] = np.frombuffer(own, "u1")
    fields = {"own": sl.Image("own"), "padded": sl.Image("padded"), "text": sl.Text("text")}
    [batch] = sl.Loader(path, fields, 3)
    assert batch["text"] == ["ab", "c", "def"]
    for image, data in zip(batch["own"] + batch["padded"], files * 2, strict=True):
        np.testing.assert_array_equal(image, pillow_decode(data))


@pytest.mark.parametrize("at", [0, 8, 16, 24])
def test_a_corrupt_heap_is_a_bad_sample(tmp_path, at):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["text"] = ["one", "two"]
    data = bytearray(path.read_bytes())
    start = data.index(b"GCOL") + at
    data[start : start + 8] = b"\xfe" * 8
    path.write_bytes(data)
    with pytest.raises(sl.DataError, match="points to a value that is not there"):
        list(sl.Loader(path, {"text": sl.Text("text")}, 2))
