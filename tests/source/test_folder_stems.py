"""Folder(by="stem"), against a tar of the same files."""

import pickle
import tarfile

import pytest
import shardline as sl
from builders import write


def lay_out(root, names):
    return [write(root / name, name.encode()) for name in names]


def members(samples):
    return [{name: one for name, one in own.items() if name != "__url__"} for own in samples]


def test_samples_are_those_of_a_tar(tmp_path):
    names = ["0.jpg", "0.TXT", "0.seg.png", "0-a.jpg", "10.txt", "9.jpeg", "é 1.npy", ".hidden.jpg"]
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        for path in sorted(lay_out(tmp_path / "v1.0", names)):
            archive.add(path, path.name)
    data = sl.Folder(tmp_path / "v1.0", by="stem")
    assert members(data) == members(sl.read_tar(tmp_path / "all.tar"))
    assert (len(data), data.classes, data[1]["__url__"]) == (5, [], str(tmp_path / "v1.0/0"))
    assert data.column(sl.Text("txt", default="")) == ["", "0.TXT", "10.txt", "", ""]
    assert list(pickle.loads(pickle.dumps(data[1:3]))) == list(data)[1:3]


def test_only_wanted_files_are_read(tmp_path):
    image, _ = lay_out(tmp_path, ["0.jpg", "0.txt"])
    data = sl.Folder(tmp_path, by="stem")
    image.unlink()
    assert data.column(sl.Text("txt")) == ["0.txt"]
    with pytest.raises(FileNotFoundError, match=r"0\.jpg"):
        list(sl.Loader(data, {"x": sl.Bytes("jpg")}, 1, on_error="skip"))


def test_subfolders_are_classes_unless_samples_have_their_own(tmp_path):
    lay_out(tmp_path, ["dog/0.jpg", "dog/0.txt", "cat/0.jpg", "cat/v.2/0.jpg", "a.jpg"])
    data = sl.Folder(tmp_path, by="stem")
    assert data.column(sl.Key()) == ["cat/0", "cat/v.2/0", "dog/0", "a"]
    assert data.classes == ["cat", "dog"]
    assert data.column(sl.Int("cls", default=-1)).tolist() == [0, 0, 1, -1]
    write(tmp_path / "dog/0.cls", b"7")
    for source in tmp_path, str(tmp_path / "**/*.*"):
        data = sl.Folder(source, by="stem")
        assert data.classes == []
        assert sorted(data.column(sl.Int("cls", default=-1))) == [-1, -1, -1, 7]


def test_extensions_pick_the_files_and_those_without_a_suffix_are_told(tmp_path):
    lay_out(tmp_path, ["0.jpg", "0.seg.png", "0.depth.png", "README.md", "LICENSE"])
    with pytest.warns(UserWarning, match="LICENSE.*needs a suffix"):
        assert sl.Folder(tmp_path, by="stem").column(sl.Key()) == ["0", "README"]
    [sample] = sl.Folder(tmp_path, by="stem", extensions=["jpg", "seg.png"])
    assert set(sample) == {"__key__", "__url__", "jpg", "seg.png"}


def test_a_list_is_grouped_in_the_order_of_its_stems(tmp_path):
    files = lay_out(tmp_path, ["b.jpg", "a.jpg", "b.txt", "a.txt"])
    data = sl.Folder(files, by="stem", labels=["x", "y", "x", "y"])
    assert [(own["jpg"], own["txt"], own["class"]) for own in data] == [
        (b"b.jpg", b"b.txt", b"x"),
        (b"a.jpg", b"a.txt", b"y"),
    ]
    with pytest.raises(ValueError, match=r"b\.jpg.*b\.txt.*different labels"):
        sl.Folder(files, by="stem", labels=range(4))
    with pytest.raises(ValueError, match=r"LICENSE.*needs a stem and a suffix"):
        sl.Folder(lay_out(tmp_path, ["LICENSE"]), by="stem")
    with pytest.raises(sl.DataError, match="'jpg' occurs twice"):
        sl.Folder([*files, files[0]], by="stem")[0]
    with pytest.raises(ValueError, match="did you mean 'stem'"):
        sl.Folder(files, by="stems")


def test_a_state_by_file_is_refused_by_stem(tmp_path):
    lay_out(tmp_path, ["0.jpg", "1.jpg"])
    by_file, by_stem = (
        sl.Loader(sl.Folder(tmp_path, by=by), {"key": sl.Key()}, 1) for by in ("file", "stem")
    )
    with pytest.raises(ValueError, match="data"):
        by_stem.load_state_dict(by_file.state_dict())


def test_file_url_of_a_folder(tmp_path):
    lay_out(tmp_path, ["cat/0.jpg", "dog/1.jpg"])
    assert sl.Folder(f"file://{tmp_path}", by="stem").classes == ["cat", "dog"]
