"""Scripts of the usual shape, unedited or with shardline's `DataLoader` or `compile_transform`."""

from collections.abc import Callable
from typing import Any

import PIL.Image
import torch

from benches.contenders.common import deferred, jpegs
from benches.contenders.folders import unpacked
from benches.job import BATCH, MEAN, RESIZE, SIZE, STD, Job, Reader


def transform_of(recipe: str) -> Any:
    if recipe == "timm":
        from timm.data.transforms_factory import create_transform

        return create_transform(
            SIZE,
            is_training=True,
            interpolation="random",
            auto_augment="rand-m9-mstd0.5-inc1",
            re_prob=0.25,
            re_mode="pixel",
        )
    if recipe == "open_clip":
        import open_clip.transform

        return open_clip.transform.image_transform(SIZE, is_train=True)
    from torchvision import transforms
    from torchvision.transforms import v2

    own = v2 if recipe.startswith("v2") else transforms
    if recipe.endswith("train"):
        steps = [own.RandomResizedCrop(SIZE), own.RandomHorizontalFlip()]
    else:
        steps = [own.Resize(RESIZE), own.CenterCrop(SIZE)]
    steps += [v2.ToImage(), v2.ToDtype(torch.float32, True)] if own is v2 else [own.ToTensor()]
    return own.Compose([*steps, own.Normalize(MEAN, STD)])


class _Photos(torch.utils.data.Dataset[Any]):
    """A data set of one's own."""

    def __init__(self, job: Job, load: Callable[[str], Any]) -> None:
        from torchvision.datasets import ImageFolder

        self._samples, self._load = ImageFolder(unpacked(job)).samples, load

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Any:
        path, label = self._samples[index]
        return self._load(path), label


def data_loader(job: Job, *, ours: bool, dataset: str, recipe: str) -> Reader:
    import shardline.torch
    from timm.data.dataset import ImageDataset
    from torchvision.datasets import ImageFolder

    transform = transform_of(recipe)
    data: Any
    if dataset == "unknown":
        data = _Photos(job, lambda path: transform(PIL.Image.open(path).convert("RGB")))
    elif dataset == "timm":
        data = ImageDataset(unpacked(job), transform=transform)  # type: ignore[no-untyped-call]
    else:
        data = ImageFolder(unpacked(job), transform)
    kind = shardline.torch.DataLoader if ours else torch.utils.data.DataLoader
    return _reader(kind, data, job.threads, shuffle=True)


def compiled(job: Job, *, ours: bool, dataset: str, recipe: str, has_workers: bool) -> Reader:
    import shardline.torch

    transform = transform_of(recipe)
    fast = shardline.torch.compile_transform(transform)
    data: Any
    if dataset == "custom":
        data = _Photos(job, fast if ours else lambda p: transform(PIL.Image.open(p).convert("RGB")))
    elif dataset == "datasets":
        data = _hugging_face(job, ours, fast if ours else lambda one: transform(one.convert("RGB")))
    else:
        import shardline.webdataset
        import webdataset

        wds: Any = shardline.webdataset if ours else webdataset
        data = wds.DataPipeline(
            wds.SimpleShardList(job.paths),
            wds.split_by_worker,
            wds.tarfile_to_samples(),
            wds.decode() if ours else wds.decode("pilrgb"),
            wds.map_dict(jpg=fast if ours else transform),
            wds.to_tuple("jpg", "cls"),
        )
    return _reader(torch.utils.data.DataLoader, data, job.threads * has_workers)


def _hugging_face(job: Job, ours: bool, load: Callable[[Any], Any]) -> Any:
    import datasets

    images = [{"bytes": bytes(data), "path": None} for data in jpegs(job.paths)]
    data = datasets.Dataset.from_dict({"image": images, "label": job.labels})
    data = data.cast_column("image", datasets.Image(decode=not ours))
    return data.with_transform(lambda rows: rows | {"image": list(map(load, rows["image"]))})


def _reader(kind: Any, dataset: Any, workers: int, **options: Any) -> Reader:
    if workers:
        options |= {"persistent_workers": True, "multiprocessing_context": "fork"}
    else:
        torch.set_num_threads(1)
        options |= {"collate_fn": list}
    loader = kind(dataset, BATCH, num_workers=workers, **options)

    def unpack(batch: Any) -> list[Any]:
        batch = batch if workers else torch.utils.data.default_collate(batch)
        return [one.numpy() for one in (batch.values() if isinstance(batch, dict) else batch)]

    return Reader(deferred(lambda: loader), unpack)
