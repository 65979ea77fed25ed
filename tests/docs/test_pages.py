"""Each page's code, run on the data that it speaks of. The pages on clusters are run elsewhere."""

import gzip
import json
import re
import struct
from importlib.metadata import metadata
from pathlib import Path

import boto3
import h5py
import numpy as np
import pytest
import shardline as sl
from builders import jpeg, png, tar_shard, write
from hdf5.files import write_netcdf
from remote.hub import Hub
from remote.server import Server

from .pages import PAGES, ROOT, documented

FIELDS = {"image": sl.Image("jpg", size=8), "label": sl.Int("cls")}


def count(loader, name="label"):
    return sum(len(batch[name]) for batch in loader)


def lay_out_classes(folder):
    for n in range(6):
        write(Path(folder, f"class-{n % 2}", f"{n}.jpg"), jpeg(30, 40, seed=n))


def test_readme(train):
    with documented("README.md") as page:
        assert re.search(r"demo\.py.*pytest", page.make(), re.DOTALL)
        assert "import DataLoader" in page.take("python")  # The page that it links to runs it.
        assert page.python()["images"].shape == (294 - 256, 3, 224, 224)
        # `make check-commands` runs each of these ways, which take minutes and a package index.
        install = page.take("sh")
    extras = {one for found in re.findall(r"\[(.*?)\]", install) for one in found.split(",")}
    assert set() < extras <= set(metadata("shardline").get_all("Provides-Extra"))


def test_contributing():
    with documented("CONTRIBUTING.md") as page:
        assert "-m benches" in page.make()
        assert (
            'include_str!("../../../CONTRIBUTING.md")'
            in (ROOT / "rust/core/src/lib.rs").read_text()
        )
        page.take("rust")  # So Cargo compiles it, as a doctest.
        # `make check-commands` runs this on a build that has it.
        with pytest.raises(ValueError, match="no field type Length"):
            page.python()
        assert re.search(
            r"installs\.py python3.11 python3.15.*commands\.py", page.make(), re.DOTALL
        )


def test_guide(train, torch):
    with documented("guide.md") as page:
        assert page.python(torch=torch)["images"].shape == (294 - 256, 224, 224, 3)
        names = page.python()
        assert (names["pixels"].shape, names["features"]["label"]) == ((30, 40, 3), [2])


def test_tuning(train, capsys):
    with documented("tuning.md") as page:
        page.python(fields=FIELDS)
    [shown] = re.findall(r"```text\n(.*?)```", PAGES["tuning.md"].read_text(), re.DOTALL)
    printed = capsys.readouterr().out
    for start in "The data is indexed", "Time for each sample", "Memory: up to", "Limited by":
        assert f"\n{start}" in shown
        assert f"\n{start}" in printed


def test_drop_in(train, torch):
    import datasets

    for n in range(3):
        write(Path("train", "cat", f"{n}.jpg"), jpeg(30, 40, seed=n))
    with documented("drop-in.md") as page:
        names = page.python()
        assert names["images"].shape == (3, 3, 224, 224)
        assert "natively, on threads" in names["loader"].report()
        assert repr(page.python()["fast"]) == "<compiled transform: 4 native steps>"
        page.python(photos=datasets.Dataset.from_dict({"image": ["train/cat/0.jpg"]}))
        assert next(iter(names["pipeline"]))[0].shape == names["photos"][0]["pixels"].shape
        assert count(page.python()["loader"]) == 294
        assert count(sl.Loader(train[0], FIELDS | {"image": page.python()["image"]}, 2)) == 2


def test_images(train):
    with documented("images.md") as page:
        assert page.python(jpeg_bytes=jpeg(30, 40))["pixels"].shape == (1, 224, 224, 3)
        cut = tar_shard(Path("cut.tar"), [{"jpg": jpeg(300, 300)[:-500]}])
        assert (
            count(sl.Loader(cut, FIELDS | {"image": page.python()["image"], "label": sl.Key()}, 1))
            == 1
        )
        assert sl.decode_images([png(300, 300)], page.python()["depth"]).dtype == "uint16"
        raw = tar_shard(Path("raw.tar"), [{"image_raw": bytes(18), "height": b"2", "width": b"3"}])
        [batch] = sl.Loader(raw, {"image": page.python()["image"]}, 1)
        assert batch["image"].shape == (1, 224, 224, 3)
        page.shell()
        assert count(sl.Loader("optimized/*.tar", FIELDS, 64)) == 294


def test_order(train):
    loader = sl.Loader(train, FIELDS, 100, shuffle=True)
    next(iter(loader))
    with documented("order.md") as page:
        page.python(loader=loader, checkpoint={})
        assert count(loader) == 194
        loader.set_epoch(3)
        labels = list(loader)[2]["label"].tolist()
        assert [int(own["cls"]) for own in page.python()["samples"]] == labels
        page.python()
        assert len(list(Path().rglob("*.slidx"))) == 2 * 147
        [batch] = page.python(fields=FIELDS)["loader"]
        assert batch["label"].tolist() == [1] * 147
        assert [batch["label"].tolist() for batch in page.python()["loader"]] == [[1, 1, 0], [1, 1]]


@pytest.mark.filterwarnings("ignore:.*no index")
def test_remote(bucket, tmp_path, monkeypatch):
    profile = b"[sso]\naws_access_key_id = AKIDTESTER\naws_secret_access_key = dummy\n"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(write(tmp_path / "aws", profile)))
    with documented("remote.md") as page:
        assert count(page.python(fields=FIELDS)["loader"]) == 294
        bucket.take_log()
        assert count(page.python(urls="s3://bucket/train-000.tar", boto3=boto3)["loader"]) == 2
        assert "AKIDTESTER" in bucket.take_log()[-1].headers["authorization"]


def test_sources():
    lay_out_classes("flowers")
    write(Path("reviews-0.txt"), b"title\ngood\nbad\n")
    write(Path("sales.csv"), b"price,city\n2.5,Oslo\n,Bergen\n")
    np.save("x.npy", np.eye(3))
    write(Path("captioned/0.jpg"), jpeg(8, 8))
    write(Path("captioned/0.txt"), b"a rose")
    write(Path("labels.csv"), b"path,label\nclass-0/0.jpg,0\nclass-1/1.jpg,1\n")
    write(Path("metadata.jsonl"), b'{"file_name": "class-0/0.jpg", "caption": "a rose"}')
    with documented("sources.md") as page:
        assert count(page.python()["loader"]) == 6
        assert [batch["caption"] for batch in page.python()["loader"]] == [["a rose"]]
        names = page.python()
        [batch] = sl.Loader(names["table"], names["fields"], 2)
        assert (len(names["lines"]), batch["price"].tolist()) == (2, [2.5, 0])
        [batch] = page.python(np=np, labels=[0, 1, 2])["loader"]
        assert batch["x"].argmax(1).tolist() == batch["y"].tolist()
        names = page.python()
        [batch] = sl.Loader(names["lines"], names["fields"], 2)
        assert (count(names["loader"]), batch["caption"]) == (2, ["a rose"])
        paths = list(Path("flowers").rglob("*.jpg"))
        assert count(page.python(paths=paths, label_of=lambda path: int(path.stem))["loader"]) == 6


def test_writing(train):
    with documented("writing.md") as page:
        page.python(jpeg_bytes=jpeg(8, 8))
        assert len(sl.Dataset("out-000000.tar")) == len(sl.Dataset("out.tfrecord")) == 1
        page.python()
    for shards in "cropped/*.tar", "small/*.tar", "train-0000.tfrecord":
        assert len(sl.Dataset(shards)) == 294


def test_preparing(train):
    with documented("preparing.md") as page:
        page.python()
        assert sorted(len(sl.Dataset(own)) for own in Path("clean").glob("*.tar")) == [
            *[18] * 5,
            *[19] * 3,
        ]
        names = page.python()
        assert len(names["train"]) + len(names["validation"]) == 147
        assert [own["__key__"] for own in names["some"]] == ["000003", "000001"]
        assert len(page.python()["distinct"]) == 1
        page.python()
        assert [own["txt"] for own in sl.Dataset("captioned.tar")] == [b"A HERON", b"TWO BOATS"]
        page.python()
        assert len(sl.Dataset("clean/train-0008.tar")) == 1
        assert page.shell() == ""


@pytest.mark.slow
def test_command_line(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    profile = b"[research]\naws_access_key_id = AKIDTESTER\naws_secret_access_key = dummy\n"
    write(tmp_path / ".aws/credentials", profile)
    lay_out_classes("imagenet/train")
    write(Path("in.tar"), Path("train-000.tar").read_bytes())
    write_climate()
    with documented("command-line.md") as page:
        page.shell()
    assert len(sl.Dataset("small/*.tar")) == len(sl.Dataset("train-0000.tfrecord")) == 6
    assert [len(sample["npy"]) > 3 * 224 * 224 * 2 for sample in sl.read_tar("out.tar")] == [
        True
    ] * 2


def write_climate():
    air = np.arange(24 * 6 * 8, dtype="f4").reshape(24, 6, 8)
    with h5py.File("climate.nc", "w") as file:
        file.create_dataset("model/air", data=air, compression="gzip").attrs["units"] = "K"
        file["time"] = np.arange(24)
    return air


def test_hdf5():
    air = write_climate()
    for part in range(4):
        with h5py.File(f"part-{part}.h5", "w") as file:
            file["train/x"], file["train/y"] = np.ones((5, 3)), np.arange(5)
    write_netcdf("era5-0.nc", name="t2m")
    with documented("hdf5.md") as page:
        np.testing.assert_array_equal(page.python()["part"], air[10:20, ::2])
        names = page.python()
        assert (names["x"].shape, len(names["validation"])) == ((20, 3), 2)
        assert count(page.python()["loader"], "t2m") == 4
        assert "model/air" in page.shell()
    with h5py.File("by-time.nc") as file:
        assert file["model/air"].chunks == (1, 6, 8)


def test_formats(train):
    sl.write_index(train[0])
    written = json.loads(Path("shardline-manifest.json").read_text())
    with documented("formats.md") as page:
        shown = json.loads(page.take("json"))
    for manifest in written, shown:
        entry = manifest["shards"]["train-000.tar"]
        entry |= {key: type(value) for key, value in entry.items()}
    assert shown == written


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*fork.*")
def test_frameworks(train, torch, tf):
    import accelerate
    import jax
    import keras
    from jobs import hugging_face_model
    from jobs.lightning_model import Model, trainer

    with documented("frameworks.md") as page:
        steps = []
        page.python(first_epoch=88, model=len, criterion=lambda size, labels: steps.append(size))
        assert steps == [256, 38] * 2

        digits = np.random.default_rng(0).bytes(100 * 784)
        write(Path("t10k-images-idx3-ubyte.gz"), gzipped_idx(digits, 100, 28, 28))
        write(Path("t10k-labels-idx1-ubyte.gz"), gzipped_idx(bytes(range(10)) * 10, 100))
        Path("examples").symlink_to(ROOT / "examples")
        assert "of 20 held-out digits" in page.shell()

        numbers = {"n": sl.Int("cls")}
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        try:
            names = page.python(shards=train, fields=numbers, replicas=1, shards_of_model=1)
            assert count(names["loader"], "n") == 294
        finally:
            torch.distributed.destroy_process_group()

        earlier = trainer(".", max_epochs=1)
        earlier.fit(
            Model(), page.names["shardline"].torch.Loader(train, numbers, 256, shuffle=True)
        )
        earlier.save_checkpoint("last.ckpt")
        page.python(shards=train, fields=numbers, trainer=trainer(".", max_epochs=2), model=Model())
        assert [len(batch) for batch in page.names["model"].seen] == [256, 38]

        model, accelerator = Model(), accelerate.Accelerator(cpu=True)
        optimizer = model.configure_optimizers()
        loop = {"first_epoch": 0, "epochs": 2, "loss_of": Model.training_step}
        page.python(accelerator=accelerator, model=model, optimizer=optimizer, **loop)
        assert (len(model.seen), optimizer.param_groups[0]["lr"]) == (4, 0)
        assert list(Path(accelerator.save_state("state")).glob("custom_checkpoint*"))

        class Classifier(torch.nn.Linear):
            def forward(self, pixel_values, labels):
                logits = super().forward(pixel_values.mean((2, 3)))
                return {"loss": torch.nn.functional.cross_entropy(logits, labels % 2)}

        names = page.python(
            model=Classifier(3, 2),
            training_arguments=hugging_face_model.arguments("trained", num_train_epochs=1),
            validation_shards=train,
            checkpoint=None,
        )
        assert (names["trainer"].state.global_step, names["metrics"]["eval_loss"] > 0) == (5, True)

        assert count(page.python(fields=FIELDS, torch=torch)["batches"]) == 294
        assert count(page.python(checkpoint={})["batches"]) == 294

        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        saved = sl.Loader(train, FIELDS, 256, shuffle=True, last="drop")
        saved.set_epoch(1)
        page.python(model=model)
        assert model.optimizer.iterations == len(model.history.epoch) == 3
        page.python(saved_state=saved.state_dict())
        assert (model.optimizer.iterations, model.history.epoch) == (5, [1, 2])

        names = page.python(
            jax=jax, model=0, step=lambda n, batch: (n + batch["__mask__"].sum(), 0)
        )
        assert names["model"] == 294


def gzipped_idx(data, *shape):
    return gzip.compress(struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + data)


@pytest.mark.slow
def test_parquet(monkeypatch):
    import datasets

    row = {"image": {"bytes": jpeg(30, 40)}, "label": 1, "meta": {"width": 40}, "tokens": [7]}
    row |= {"objects": [{"bbox": [1.0, 2, 3, 4]}], "source": "books", "caption": None}
    dataset = datasets.Dataset.from_list([row] * 5).cast_column("image", datasets.Image())
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["cat", "dog"]))
    dataset.to_parquet("train-0.parquet")
    with documented("parquet.md") as page, Server() as files, Hub(files) as hub:
        hub.put(
            "datasets/owner/name/main/data/train-0.parquet", Path("train-0.parquet").read_bytes()
        )
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "dummy")
        assert count(page.python()["loader"]) == 5
        names = page.python()
        [batch] = sl.Loader(names["data"][:1], names["fields"], 1)
        assert (names["names"], batch["split"], batch["caption"]) == (["cat", "dog"], [1], [""])
        assert (batch["boxes"][0].tolist(), batch["tokens"].sum()) == ([[1, 2, 3, 4]], 7)
        assert count(page.python(dataset=dataset)["loader"]) == 4
