"""The workloads in which a PyTorch script races its own edited form."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benches.checks import WrongOutput
from benches.job import BATCH, SIZE, Job
from benches.race import Contender, Race, Target
from benches.workload import Section, Settings, progress


class Case(NamedTuple):
    label: str
    target: float
    options: dict[str, object]


@dataclass(frozen=True)
class Crops:
    """Batches of float32 crops. Folders number their classes anew, so labels are only counted."""

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        seen: list[int] = []
        for images, labels in items:
            if (images.shape, images.dtype) != ((BATCH, 3, SIZE, SIZE), "f4") or images.std() < 0.3:
                raise WrongOutput("a batch is not of normalized crops")
            seen += labels.tolist()
        found, written = (np.unique(one, return_counts=True)[1] for one in (seen, job.labels))
        if not np.array_equal(found, written):
            raise WrongOutput("the samples are not those that were written")
        return len(seen)


@dataclass(frozen=True)
class DropIn:
    title: str
    note: str
    factory: str
    cases: tuple[Case, ...]

    def run(self, settings: Settings) -> Section:
        rows, sections = [], []
        for case in self.cases:
            progress(f" {case.label}")
            sections.append(section := self._race(case).run(settings))
            ours, theirs = section.rows
            rows.append([case.label, theirs[1], ours[1], theirs[3], ours[3], *theirs[5:]])
        header = ["Script", "Samples/s before", "After", "CPU µs/sample before", "After"]
        note = (
            f"Data: {settings.photos.description}, as normalized float32 batches of {BATCH}. "
            f"Medians of {settings.rounds} alternating rounds. Cores: {settings.cores}."
        )
        failed = any(section.failed for section in sections)
        return Section(self.title, [*header, "Ratio", "Target"], rows, [self.note, note], failed)

    def _race(self, case: Case) -> Race:
        named = {"open_clip", "datasets"}.intersection(case.options.values())
        needs = ("shardline", "torchvision", "timm", *sorted(named))
        contenders = tuple(
            Contender(key, key, self.factory, needs, options={**case.options, "ours": ours})
            for key, ours in [("shardline", True), ("torchvision", False)]
        )
        return Race(
            case.label,
            "",
            lambda settings: settings.photos,
            lambda settings: settings.cores * (2 if case.options.get("has_workers", True) else 1),
            Crops(),
            contenders,
            (Target(case.target),),
        )


DATA_LOADER = DropIn(
    "One changed import",
    "`from shardline.torch import DataLoader` against torch's, shuffled, with one persistent "
    "worker for each core. timm's recipe has `rand-m9-mstd0.5-inc1`, random interpolation and "
    "erasing. Over the unknown data set both run the same code, and 5% is allowed for noise.",
    "drop_in:data_loader",
    (
        *(
            Case(f"`ImageFolder`, {recipe}", 6, {"dataset": "torchvision", "recipe": recipe})
            for recipe in ("v1 train", "v1 eval", "v2 train", "v2 eval")
        ),
        Case("`ImageFolder`, timm's recipe", 5, {"dataset": "torchvision", "recipe": "timm"}),
        Case("timm's `ImageDataset` and recipe", 5, {"dataset": "timm", "recipe": "timm"}),
        Case("An unknown data set", 0.95, {"dataset": "unknown", "recipe": "v1 train"}),
    ),
)

COMPILE_TRANSFORM = DropIn(
    "A compiled transform",
    "`compile_transform` is given encoded images in place of decoded ones, under torch's own "
    "DataLoader. Samples alone are made in one process, and not stacked into a batch. Otherwise "
    "there is one persistent worker for each core. open_clip's pipeline "
    "has its training transform, and the others have torchvision's.",
    "drop_in:compiled",
    tuple(
        Case(
            f"{label}, {'in workers' if has_workers else 'samples alone'}",
            1.9 if has_workers else 3.5,
            {"dataset": dataset, "recipe": recipe, "has_workers": has_workers},
        )
        for label, dataset, recipe in [
            ("A custom `Dataset`", "custom", "v1 train"),
            ("webdataset", "webdataset", "v1 train"),
            ("open_clip's pipeline", "webdataset", "open_clip"),
            ("`datasets`' `with_transform`", "datasets", "v1 train"),
        ]
        for has_workers in (False, True)
    ),
)
