"""Folder, against torchvision's ImageFolder, and Dataset.split."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, png, run_code, write
from loops import NUMBER, checkpoint, flat, numbers, ranks, resumed, take
from torchvision.datasets import ImageFolder

NAMES = [
    "dog/10.jpg",
    "dog/9.JPEG",
    "dog/young/a.b.png",
    "dog/young-2/a.png",
    "dog/young/a/b.png",
    "Zebra/1.jpeg",
    "cat/é 1.png",
    "cat/{a,b}*.jpg",
]


def put(root, name, data):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return write(root / name, data)


@pytest.fixture
def root(tmp_path):
    for n, name in enumerate(NAMES):
        put(tmp_path / "train", name, (png if name.endswith("png") else jpeg)(9, 12, seed=n))
    return tmp_path / "train"


def keys(data):
    return data.column(sl.Key())


def test_classes_order_and_pixels_are_torchvisions(root):
    data, theirs = sl.Folder(root), ImageFolder(root)
    assert data.classes == theirs.classes == ["Zebra", "cat", "dog"]
    assert [sample["__url__"] for sample in data] == [path for path, _ in theirs.samples]
    fields = {"image": sl.Image("data"), "label": sl.Int("cls"), "name": sl.Text("class")}
    [batch] = sl.Loader(data, fields, len(NAMES))
    assert batch["label"].tolist() == theirs.targets
    assert batch["name"] == [theirs.classes[label] for label in theirs.targets]
    np.testing.assert_array_equal(batch["image"], [image for image, _ in theirs])


def test_the_fields_of_shards_carry_over(root):
    data = sl.Folder(root)
    assert data.column(sl.Bytes("jpg;png")) == [(root / key).read_bytes() for key in keys(data)]
    assert set(data[0]) == {"__key__", "__url__", "data", "jpeg", "jpg", "cls", "class"}


@pytest.mark.filterwarnings("error")
def test_hidden_files_and_folders_are_ignored(root):
    before = keys(sl.Folder(root))
    for name in (".DS_Store", "dog/._9.JPEG", ".ipynb_checkpoints/a.jpg", "__MACOSX/dog/a.jpg"):
        put(root, name, b"no image")
    assert keys(sl.Folder(root)) == before
    put(root, "__MACOSX/a.jpg", b"no image")
    for source in root, sorted(root.glob("*/*.*g")), str(root / "*/*g"):
        assert sl.Folder(source).classes == ["Zebra", "cat", "dog"]


@pytest.mark.parametrize(("name", "outcome"), [(".link", "1"), ("link", "denied: True")])
def test_link_to_a_closed_folder_is_named_unless_it_is_hidden(name, outcome):
    # Other users cannot enter tmp_path, so the folder is made after root has given up its rights.
    code = """
        import os, pathlib, sys, tempfile, shardline as sl
        if os.geteuid() == 0:
            os.seteuid(65534)
        with tempfile.TemporaryDirectory() as folder:
            (dog := pathlib.Path(folder, "train/dog")).mkdir(parents=True)
            (dog / "1.jpg").touch()
            (dog / sys.argv[1]).symlink_to("../../closed")
            pathlib.Path(folder, "closed").mkdir(mode=0)
            try:
                print(len(sl.Folder(dog.parent)))
            except PermissionError as error:
                print("denied:", "dog/link" in str(error))
    """
    assert run_code(code, name) == f"{outcome}\n"


def test_link_to_itself_is_named(root):
    (root / "dog/self.jpg").symlink_to("self.jpg")
    with pytest.raises(OSError, match=r"self\.jpg.*symbolic links"):
        sl.Folder(root)


def test_listed_files_are_kept_under_a_hidden_folder_further_up(tmp_path):
    names = [".cache/pets/cat/1.jpg", "pets/dog/2.jpg"]
    for name in names:
        put(tmp_path, name, b"")
    assert sl.Folder([tmp_path / name for name in names]).classes == ["cat", "dog"]


def test_a_fifo_in_a_flat_folder_is_no_sample(tmp_path):
    put(tmp_path, "a.jpg", b"")
    os.mkfifo(tmp_path / "b.jpg")
    assert len(sl.Folder(tmp_path)) == 1


def test_what_is_left_out_is_told(root):
    put(root, "dog/a.svg", b"")
    (root / "empty").mkdir()
    with pytest.warns(UserWarning, match="left out|no samples") as caught:
        assert len(sl.Folder(root)) == len(NAMES)
    assert ["empty" in str(caught[0].message), "a.svg" in str(caught[1].message)] == [True, True]
    with pytest.warns(UserWarning, match="left out|no samples"):
        assert keys(sl.Folder(root, extensions=".SVG")) == ["dog/a.svg"]


def test_text_files_are_samples_where_most_files_are_text(tmp_path):
    put(tmp_path, "pos/1.txt", "très bon".encode())
    put(tmp_path, "neg/1.txt", b"\xef\xbb\xbfbad")
    put(tmp_path, "neg/2.txt", "poor".encode("utf-16"))
    data = sl.Folder(tmp_path)
    assert data.select([0, 2]).column(sl.Text("txt")) == ["bad", "très bon"]
    with pytest.raises(sl.DataError, match=r"2\.txt.*UTF-8"):
        data.column(sl.Text("txt"))


def test_a_glob_or_a_list_of_files(root):
    found = sl.Folder(str(root / "*/*.jp*g"))
    assert (found.classes, len(found)) == (["Zebra", "cat", "dog"], 3)
    chosen = sl.Folder([root / NAMES[1], root / NAMES[0]], labels=np.array([7, 3]))
    assert chosen.column(sl.Int("cls")).tolist() == [7, 3]
    assert chosen[0]["data"] == (root / NAMES[1]).read_bytes()
    with pytest.raises(ValueError, match="1 labels for 2 files"):
        sl.Folder([root / NAMES[1], root / NAMES[0]], labels=[1])


def test_labels_may_be_the_names_of_classes(root):
    files, labels = [root / name for name in NAMES[:4]], ["rose", "Tulip", "rose", "daisy"]
    data = pickle.loads(pickle.dumps(sl.Folder(files, labels=np.array(labels))))
    classes, numbers = np.unique(labels, return_inverse=True)
    assert data.classes == classes.tolist()
    assert data.column(sl.Int("cls")).tolist() == numbers.tolist()
    given = sl.Folder(files, labels=labels, classes=["rose", "lily", "daisy", "Tulip"])
    assert given.column(sl.Int("cls")).tolist() == [0, 3, 0, 2]
    assert given.column(sl.Text("class")) == data.column(sl.Text("class")) == labels
    with pytest.raises(ValueError, match='"daisy", which classes= lacks'):
        sl.Folder(files, labels=labels, classes=["rose", "Tulip"])
    with pytest.raises(ValueError, match="3 labels for 4 files"):
        sl.Folder(files, labels=labels[:3])
    for mistake in "rose", ["rose", 1, 2, 3]:
        with pytest.raises(TypeError, match="a number for each file, or a name for each"):
            sl.Folder(files, labels=mistake)


def test_a_folder_without_samples_or_a_missing_one_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="has no samples"):
        sl.Folder(tmp_path)
    with pytest.raises(FileNotFoundError, match="trian"):
        sl.Folder(tmp_path / "trian")


def test_a_corrupt_file_is_named_and_a_vanished_one_is_never_skipped(root):
    data, fields = sl.Folder(root), {"image": sl.Image("data", size=4)}
    write(root / "dog/10.jpg", jpeg(9, 12)[:-40])
    with pytest.raises(sl.DataError, match=r"dog/10\.jpg"):
        list(sl.Loader(data, fields, 8))
    (root / "dog/10.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"dog/10\.jpg"):
        list(sl.Loader(data, fields, 8, on_error="skip"))


def test_it_pickles_as_its_folder_and_notices_a_change(root):
    part = sl.Folder(root)[2:5]
    copy = pickle.loads(stored := pickle.dumps(part))
    assert (keys(copy), copy.classes) == (keys(part), part.classes)
    put(root, "cat/new.jpg", jpeg(4, 4))
    with pytest.raises(sl.DataError, match="has changed"):
        pickle.loads(stored)


def test_a_split_is_seeded_and_its_parts_do_not_overlap(root):
    data = sl.Folder(root)
    train, validation = data.split(0.25, seed=1)
    assert (len(train), len(validation), train.classes) == (6, 2, data.classes)
    assert sorted(keys(train) + keys(validation)) == sorted(keys(data))
    assert len({tuple(keys(data.split(0.25, seed=seed)[1])) for seed in range(9)}) > 4
    with pytest.raises(ValueError, match="from 0 to 1"):
        data.split(20)


def test_a_split_stays_the_same_from_release_to_release():
    held = sl.Arrays(n=np.arange(20)).split(0.25, seed=1)[1].column(sl.Int("n"))
    assert held.tolist() == [2, 9, 16, 17, 18]


def numbered(kind, folder, count):
    if kind == "folder":
        files = [put(folder, f"{n}.bin", b"") for n in range(count)]
        return sl.Folder(files, labels=range(count))
    if kind == "csv":
        return sl.Csv(write(folder / "a.csv", "\n".join(["cls", *map(str, range(count))]).encode()))
    return sl.Arrays(cls=np.arange(count))


@pytest.mark.parametrize("shuffle", [True, "global"])
@pytest.mark.parametrize("kind", ["folder", "csv", "arrays"])
def test_every_source_shuffles_splits_among_ranks_and_resumes(tmp_path, kind, shuffle):
    data, options = numbered(kind, tmp_path, 96), {"batch_size": 4, "shuffle": shuffle}
    first = ranks(data, 2, **options)
    seen = [n for loader in first for n in flat(numbers(take(loader, 3)))]
    rest = resumed(ranks(pickle.loads(pickle.dumps(data)), 3, **options), checkpoint(first))
    seen += [n for loader in rest for n in flat(numbers(loader))]
    assert sorted(seen) == list(range(96)) != seen
    loader = sl.Loader(data, NUMBER, 96, shuffle=shuffle)
    assert numbers(loader) != numbers(loader)


def test_state_saved_with_fewer_suffixes_ends_its_epoch_and_then_has_all_images(tmp_path):
    golden = json.loads(
        (Path(__file__).parents[1] / "golden/folder-state-1/fewer-suffixes.json").read_text()
    )
    for n in range(30):
        put(tmp_path, f"{n % 2}/{n}.{['jpg', 'gif', 'png', 'jfif', 'bmp'][n % 5]}", b"")
    loader = sl.Loader(sl.Folder(tmp_path), {"key": sl.Key()}, 4, shuffle=True)
    loader.load_state_dict(golden["state"])
    assert [batch["key"] for batch in loader] == golden["keys"]
    assert len({key for batch in loader for key in batch["key"]}) == 30
