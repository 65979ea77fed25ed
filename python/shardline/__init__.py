"""WebDataset tar and TFRecord shards to NumPy batches, fast and in a reproducible order."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from shardline._build import __version__, build_info
from shardline._errors import DataError, DataWarning, Error, ReadError, WriteError
from shardline._export._transform import transform
from shardline._export._writers import TarWriter, TFRecordWriter
from shardline._fields._array import Array
from shardline._fields._audio import Audio
from shardline._fields._augment import (
    Augmentation,
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandAugment,
    RandomErasing,
    Solarize,
    TrivialAugmentWide,
)
from shardline._fields._boxes import Boxes
from shardline._fields._buckets import Buckets
from shardline._fields._crops import (
    CenterCrop,
    Letterbox,
    RandomCrop,
    RandomResizedCrop,
    Resize,
    Stretch,
)
from shardline._fields._decode_images import decode_image, decode_images
from shardline._fields._dependent import Geometry, Mask, Shape
from shardline._fields._field import Field
from shardline._fields._image import Image, ImageSize
from shardline._fields._numbers import Float, Int, Packed
from shardline._fields._strings import Bytes, Json, Key, Text
from shardline._limits import limits, set_limits
from shardline._loader._grouping import Budget
from shardline._loader._loader import Loader
from shardline._native import parse_example, parse_sequence_example
from shardline._sources._arrays import Arrays
from shardline._sources._arrow import Arrow
from shardline._sources._dataset import Dataset
from shardline._sources._folder import Folder
from shardline._sources._index import write_index
from shardline._sources._mix import Mix
from shardline._sources._readers import read_tar, read_tfrecord
from shardline._sources._text import Csv, Lines
from shardline._sources._tfds import Tfds
from shardline._suggest import hint as _hint

__all__ = [
    "Array",
    "Arrays",
    "Arrow",
    "Audio",
    "Augmentation",
    "Boxes",
    "Buckets",
    "Budget",
    "Bytes",
    "CenterCrop",
    "ColorJitter",
    "Csv",
    "DataError",
    "DataWarning",
    "Dataset",
    "Error",
    "Field",
    "Float",
    "Folder",
    "GaussianBlur",
    "Geometry",
    "Grayscale",
    "Image",
    "ImageSize",
    "Int",
    "Json",
    "Key",
    "Letterbox",
    "Lines",
    "Loader",
    "Mask",
    "Mix",
    "Packed",
    "RandAugment",
    "RandomCrop",
    "RandomErasing",
    "RandomResizedCrop",
    "ReadError",
    "Resize",
    "Shape",
    "Solarize",
    "Stretch",
    "TFRecordWriter",
    "TarWriter",
    "Text",
    "Tfds",
    "TrivialAugmentWide",
    "WriteError",
    "__version__",
    "build_info",
    "decode_image",
    "decode_images",
    "limits",
    "parse_example",
    "parse_sequence_example",
    "read_tar",
    "read_tfrecord",
    "set_limits",
    "transform",
    "write_index",
]

if not _TYPE_CHECKING:  # Checkers would take every name for valid.

    def __getattr__(name: str) -> object:
        if name in ("hdf5", "ray", "tensorflow", "torch", "transformers", "webdataset"):
            raise AttributeError(f"shardline.{name} is not imported; add `import shardline.{name}`")
        advice = "" if name.startswith("_") else _hint(name, __all__)
        raise AttributeError(f"module 'shardline' has no attribute {name!r}{advice}")
