"""Readers of Parquet files: shardline, `datasets` and pyarrow."""

from collections.abc import Iterator
from typing import Any

import shardline as sl

from benches.contenders.common import normalized
from benches.contenders.ours import image_field
from benches.job import BATCH, NUMERIC_COLUMNS, SIZE, TOKENS, Job, Reader


def image_loader(paths: list[str], threads: int, **options: Any) -> sl.Loader:
    image = image_field(train=True, turns=None, name="image;jpg")
    fields = {"image": image, "label": sl.Int("label;cls")}
    return sl.Loader(paths, fields, BATCH, shuffle=True, threads=threads, **options)


def _anew(loader: sl.Loader) -> Iterator[Any]:
    """Closing frees the decoded blocks, which a window would otherwise keep for the next pass."""
    with loader:
        yield from loader


def images(job: Job, *, window: int) -> Reader:
    loader = image_loader(job.paths, job.threads, shuffle_window=window)
    return Reader(lambda: iter(loader), dict.values)


def images_anew(job: Job) -> Reader:
    return Reader(lambda: _anew(image_loader(job.paths, job.threads)), dict.values)


def hugging_face(job: Job, *, streams: bool) -> Reader:
    import datasets
    import torch
    from torchvision.transforms import v2

    crop = v2.Compose([v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.PILToTensor()])

    def collate(rows: list[dict[str, Any]]) -> tuple[Any, Any]:
        pixels = torch.stack([crop(row["image"].convert("RGB")) for row in rows])
        return pixels, torch.tensor([row["label"] for row in rows])

    torch.set_num_threads(1)
    data = datasets.load_dataset("parquet", data_files=job.paths, split="train", streaming=streams)
    loader = torch.utils.data.DataLoader(
        data.shuffle(seed=0, buffer_size=BATCH, max_buffer_input_shards=1) if streams else data,
        BATCH,
        shuffle=not streams,
        num_workers=job.threads,
        persistent_workers=True,
        collate_fn=collate,
        multiprocessing_context="fork",
    )

    def begin() -> Iterator[Any]:
        for pixels, labels in loader:
            yield normalized(pixels), labels.numpy()

    return Reader(begin)


def ours(job: Job, *, batch: int, tokens: bool) -> Reader:
    fields: dict[str, sl.Field] = {"label": sl.Int("label")}
    if tokens:
        fields["tokens"] = sl.Int("tokens", shape=TOKENS, dtype="int32")
    else:
        fields |= {f"x{number}": sl.Float(f"x{number}") for number in range(NUMERIC_COLUMNS)}
    return Reader(
        lambda: _anew(sl.Loader(job.paths, fields, batch, shuffle=True, threads=job.threads)),
        dict.values,
    )


def theirs(job: Job, *, batch: int, tokens: bool, use_threads: bool) -> Reader:
    import pyarrow.parquet as pq

    def begin() -> Iterator[Any]:
        for path in job.paths:
            for rows in pq.ParquetFile(path).iter_batches(batch, use_threads=use_threads):
                if tokens:
                    yield rows[0].to_numpy(), rows[1].flatten().to_numpy().reshape(-1, TOKENS)
                else:
                    yield [column.to_numpy() for column in rows.columns]

    return Reader(begin)
