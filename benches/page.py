"""Which workloads the manual's page shows, and its tables from one run of them."""

from collections.abc import Mapping
from pathlib import Path

from benches import chart, report
from benches.workload import Section

# Each is shown whole, with these of its columns.
TABLES = {
    "train": ["Reader", "Samples/s", "Range", "CPU µs/sample", "Ratio"],
    "data-loader": ["Script", "Samples/s before", "After", "Ratio"],
    "parquet-remote": ["Layout", "Remote over local, first epoch", "Second epoch"],
    "remote-train-apart": ["Reader", "Samples/s", "CPU µs/sample", "Ratio"],
}
# Each is one row, beside its fastest peer.
ROWS = {
    "eval": "Resize 256, centre crop 224",
    "rand-augment": "Train with RandAugment and erasing",
    "dino": "DINO's 10 views",
    "folder-keras": "A folder of photos, stretched to 224",
    "large-train": "Train, 12-megapixel JPEG",
    "optimized-train": "Train, after `optimize_jpeg`",
    "progressive-train": "Train, progressive JPEG",
    "webp-train": "Train, lossy WebP",
    "png-train": "Train, PNG",
    "wds-pillow": "`shardline.webdataset`, keeping Pillow's transforms",
    "buckets": "Aspect ratio buckets around 512",
    "pairs": "Image pairs",
    "clips": "Clips of 8 frames",
    "audio-crops": "4 s crops of FLAC, resampled",
    "windows": "Windows over an array",
    "ragged": "40 ragged features",
    "mnist": "MNIST from TFRecord",
    "csv": "CSV",
    "parquet-snappy": "Train, from Parquet",
    "parquet-tokens": "Parquet token lists",
    "parquet-columns": "40 numeric Parquet columns",
    "photo-tar": "Read photo tars, without decoding",
    "small-tar": "Read small tar samples",
    "photo-tfrecord": "Read photo TFRecords",
}
WORKLOADS = [*TABLES, *ROWS]


def update(path: Path, sections: Mapping[str, Section], method: str, cores: int) -> None:
    """Rewrites the marked tables of the page at `path`, and the chart beside it."""
    blocks = {name: _columns(sections[name], columns) for name, columns in TABLES.items()}
    nearest = {
        label: min(sections[name].comparisons, key=lambda own: own.ratio)
        for name, label in ROWS.items()
        if sections[name].comparisons
    }
    rows = [
        [label, f"{own.ours:,.0f}", own.peer, f"{own.theirs:,.0f}", f"{own.ratio:.2f}x"]
        for label, own in sorted(nearest.items(), key=lambda item: -item[1].ratio)
    ]
    header = ["Workload", "Samples/s", "Fastest peer", "Its samples/s", "Ratio"]
    page = path.read_text(encoding="utf-8")
    for name, body in (blocks | {"others": report.table(header, rows), "method": method}).items():
        page = report.splice(page, name, body)
    path.write_text(page, encoding="utf-8")
    title = f"Images a second: decode, random crop, flip and normalize on {cores} cores"
    path.with_name("train.svg").write_text(chart.draw(sections["train"], title))


def _columns(section: Section, names: list[str]) -> str:
    places = [*map(section.header.index, names)]
    return report.table(names, [[row[at] for at in places] for row in section.rows])
