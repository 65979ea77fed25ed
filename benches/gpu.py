"""The workload that trains on a GPU. It runs only when it is named."""

import itertools
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from benches.job import SIZE, Job
from benches.process import in_fresh_process
from benches.shards import shards
from benches.workload import Section, Settings, progress

BATCH = 256
WARM_UP_STEPS, SECONDS = 40, 3
MODELS = {"No model": None, "ResNet-18": "resnet18", "ResNet-50": "resnet50"}
LOADERS = {
    "none": "One batch that stays on the GPU",
    "torch": "torch's `DataLoader`",
    "drop-in": "`shardline.torch.DataLoader`",
    "native": '`shardline.torch.Loader(device="cuda")`',
}


class GpuTraining:
    def run(self, settings: Settings) -> Section:
        job = Job(shards(settings.photos, "tar", 2 * settings.cores), settings.cores)
        device, rates = in_fresh_process(_measure, job, settings.rounds)
        rows = [
            [label, *(f"{rates[m, key]:,.0f}" if (m, key) in rates else "" for m in MODELS)]
            for key, label in LOADERS.items()
        ]
        notes = [
            f"Samples a second of the train workload, in batches of {BATCH}, copied to the GPU and "
            "trained on with SGD, bfloat16 autocast and channels last. Both DataLoaders read an "
            "`ImageFolder` with `pin_memory=True` and one worker for each core, and the `Loader` "
            "reads tars.",
            f"Data: {settings.photos.description}. Medians of {settings.rounds} alternating rounds "
            f"of {SECONDS} s, each after {WARM_UP_STEPS} steps. Cores: {settings.cores}. "
            f"GPU: {device}.",
        ]
        return Section("Training on a GPU", ["Loader", *MODELS], rows, notes)


def _measure(job: Job, rounds: int) -> tuple[str, dict[tuple[str, str], float]]:
    import torch

    torch.backends.cudnn.benchmark = True
    # A process that was spawned would spawn its workers too, which a script does not.
    torch.multiprocessing.set_start_method("fork", force=True)
    rates: dict[tuple[str, str], list[float]] = {}
    for label, model in MODELS.items():
        progress(f" {label}")
        step = _training_step(model) if model else lambda images, labels: None
        for _, key in itertools.product(range(rounds), LOADERS):
            if model or key != "none":
                rates.setdefault((label, key), []).append(_rate(_batches(job, key), step))
    return torch.cuda.get_device_name(), {key: median(found) for key, found in rates.items()}


def _rate(batches: Iterator[Any], step: Callable[[Any, Any], None]) -> float:
    import torch

    for batch in itertools.islice(batches, WARM_UP_STEPS):
        step(*batch)
    torch.cuda.synchronize()
    start, samples = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        images, labels = next(batches)
        step(images, labels)
        samples += len(labels)
    torch.cuda.synchronize()
    return samples / (time.perf_counter() - start)


def _batches(job: Job, key: str) -> Iterator[Any]:
    import shardline as sl
    import shardline.torch
    import torch
    from torchvision.datasets import ImageFolder

    from benches.contenders.drop_in import transform_of
    from benches.contenders.folders import unpacked
    from benches.contenders.ours import image_field

    if key == "none":
        labels = torch.zeros(BATCH, dtype=torch.long, device="cuda")
        yield from itertools.repeat((torch.randn(BATCH, 3, SIZE, SIZE, device="cuda"), labels))
    elif key == "native":
        fields = {"image": image_field(train=True), "label": sl.Int("cls")}
        with shardline.torch.Loader(
            job.paths, fields, BATCH, shuffle=True, epochs=None, device="cuda"
        ) as loader:
            yield from ((batch["image"], batch["label"]) for batch in loader)
    else:
        kind = shardline.torch.DataLoader if key == "drop-in" else torch.utils.data.DataLoader
        folder = ImageFolder(unpacked(job), transform_of("v1 train"))
        data: Any = torch.utils.data.ConcatDataset([folder] * 100)
        for batch in kind(data, BATCH, shuffle=True, num_workers=job.threads, pin_memory=True):
            yield [tensor.to("cuda", non_blocking=True) for tensor in batch]


def _training_step(name: str) -> Callable[[Any, Any], None]:
    import torch
    import torchvision

    model = torchvision.models.get_model(name).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(images: Any, labels: Any) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss: Any = torch.nn.functional.cross_entropy(scores, labels % scores.shape[1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step
