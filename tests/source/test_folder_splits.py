"""A class has one number in all the splits of a folder."""

import pickle

import pytest
import shardline as sl
from builders import jpeg, run_code, write


@pytest.fixture
def root(tmp_path):
    for name in ("train/ant", "train/bee", "train/cow", "val/ant", "val/cow"):
        write(tmp_path / name / "1.jpg", jpeg(8, 8))
    return tmp_path


def labels(data):
    return data.column(sl.Int("cls")).tolist()


def test_split_that_lacks_a_class_has_the_numbers_of_the_others(root):
    for data in (sl.Folder(root, split="val"), sl.Folder(root / "val")):
        assert data.classes == ["ant", "bee", "cow"]
        assert labels(data) == labels(pickle.loads(pickle.dumps(data))) == [0, 2]
    assert labels(sl.Folder(root, split="train")) == labels(sl.Folder(root / "train")) == [0, 1, 2]


def test_class_that_only_a_held_out_split_has_shifts_no_other(root):
    write(root / "val/ape/1.jpg", jpeg(8, 8))
    assert labels(sl.Folder(root / "val")) == [0, 3, 2]


def test_classes_set_the_numbers(root):
    assert labels(sl.Folder(root / "val", classes=["cow", "elk", "ant"])) == [2, 0]
    with pytest.raises(ValueError, match=r"cow.*classes= lacks"):
        sl.Folder(root / "val", classes=["ant"])
    with pytest.raises(ValueError, match="twice"):
        sl.Folder(root / "val", classes=["ant", "cow", "ant"])


def test_splits_are_not_taken_for_classes(root):
    with pytest.raises(ValueError, match="split="):
        sl.Folder(root)
    with pytest.raises(FileNotFoundError, match=r"no split .test.*val"):
        sl.Folder(root, split="test")


def test_trains_are_a_class_among_others(tmp_path):
    for name in ("bus", "train"):
        write(tmp_path / name / "1.jpg", jpeg(8, 8))
    assert sl.Folder(tmp_path).classes == ["bus", "train"]


@pytest.mark.parametrize(("train", "val"), [("train2017", "val2017"), ("seg_train", "seg_test")])
def test_splits_are_told_by_a_word_in_their_names(root, train, val):
    (root / "train").rename(root / train)
    (root / "val").rename(root / val)
    assert labels(sl.Folder(root, split=val)) == labels(sl.Folder(root / val)) == [0, 2]
    with pytest.raises(ValueError, match="split="):
        sl.Folder(root)


def test_other_splits_shift_no_number_of_the_training_split(root):
    write(root / "val/ape/1.jpg", jpeg(8, 8))
    write(root / "test/all/1.jpg", jpeg(8, 8))
    assert sl.Folder(root, split="train").classes == ["ant", "bee", "cow", "ape"]
    assert labels(sl.Folder(root, split="val")) == labels(sl.Folder(root / "val"))


def test_globs_of_two_splits_agree_despite_an_empty_class(root):
    (root / "train/ape").mkdir()
    train, val = (sl.Folder(f"{root}/{split}/*/*.jpg") for split in ("train", "val"))
    assert train.classes == val.classes


def test_labels_that_cannot_be_meant(root):
    files = sorted(root.glob("train/*/1.jpg"))
    for unordered in (dict.fromkeys(map(str, files), "ant"), {"a", "b", "c"}, b"abc"):
        with pytest.raises(TypeError, match="labels must be a list"):
            sl.Folder(files, labels=unordered)
    with pytest.raises(ValueError, match="labels= has 2, but classes= has only 2 names"):
        sl.Folder(files, labels=[0, 1, 2], classes=["ant", "bee"])
    with pytest.raises(ValueError, match="all of the files are hidden"):
        sl.Folder([write(root / ".1.jpg", b"")])


def test_closed_training_split_renumbers_nothing():
    code = """
        import os, pathlib, tempfile, pytest, shardline as sl
        if os.geteuid() == 0:
            os.seteuid(65534)
        with tempfile.TemporaryDirectory() as folder:
            (dog := pathlib.Path(folder, "val/dog")).mkdir(parents=True)
            (dog / "1.jpg").touch()
            pathlib.Path(folder, "train").mkdir(mode=0)
            for options in ({"sources": folder, "split": "val"}, {"sources": dog.parent}):
                with pytest.raises(sl.ReadError, match="may not be listed.*classes="):
                    sl.Folder(**options)
                print(sl.Folder(**options, classes=["cat", "dog"])[0]["cls"])
    """
    assert run_code(code).split() == ["b'1'"] * 2
