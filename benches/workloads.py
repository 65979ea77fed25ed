"""The list of workloads, with their contenders and targets."""

from collections.abc import Callable
from dataclasses import replace

from benches import bucket, drop_in, encodings, grouped, parquet, preparing, sequences, sources
from benches.checks import Batches, Decoded, Payloads
from benches.corpora import Corpus, Digits
from benches.gpu import GpuTraining
from benches.hdf5 import LocalHdf5, RemoteHdf5
from benches.import_time import ImportTime
from benches.job import BATCH, MEAN, MNIST_BATCH, MNIST_EPOCHS, MNIST_PIXELS, SIZE, STD
from benches.linear_cost import LinearCost
from benches.many_shards import ManyShards
from benches.memory import Memory, WindowMemory
from benches.photo_sizes import LargePhotos, WebImages
from benches.pipeline import Pipeline
from benches.planning import Planning
from benches.race import Contender, Race, Target
from benches.recipes import DINO, RAGGED, RAND_AUGMENT
from benches.remote import RemoteBytes, RemoteFaults, RemoteMemory, RemoteStart
from benches.remote_race import RemoteRace
from benches.resume import Resume
from benches.scaled_error import ScaledError
from benches.scaling import Scaling
from benches.shuffle_quality import ShuffleQuality
from benches.streams import Streams
from benches.transform_command import TransformCommand
from benches.workload import Settings, Workload
from benches.writing import WRITE_EXAMPLES, WRITE_TAR


def photos(settings: Settings) -> Corpus:
    return settings.photos


def web_images(settings: Settings) -> Corpus:
    return WebImages(settings.photos)


def large_photos(settings: Settings) -> Corpus:
    return LargePhotos(settings.photos)


def batch_of_large_photos(settings: Settings) -> Corpus:
    return LargePhotos(settings.photos, per_shard=BATCH)


def digits(_: Settings) -> Corpus:
    return Digits()


def two_per_core(settings: Settings) -> int:
    """Readers that split their work by shard get equal shares."""
    return 2 * settings.cores


def image_contenders(*, train: bool) -> tuple[Contender, ...]:
    contenders = (
        Contender("shardline", "shardline", "ours:images", ("shardline",)),
        Contender("opencv", "threads + OpenCV, simplejpeg", "opencv:images", ("cv2", "simplejpeg")),
        Contender("dali", "DALI on CPU", "dali:images", ("nvidia.dali",)),
        Contender("tf.data", "tf.data", "tf_data:images", ("tensorflow",), "tfrecord"),
        Contender("torchvision", "torchvision decode_jpeg", "vision:images", ("torchvision",)),
        Contender("spdl", "SPDL with FFmpeg", "spdl_images:images", ("spdl.pipeline", "torch")),
        Contender(
            "litdata",
            "litdata with torchvision",
            "lit_data:images",
            ("litdata", "torchvision"),
            environment={"LITDATA_DISABLE_VERSION_CHECK": "1"},
        ),
        Contender(
            "webdataset",
            "webdataset with Pillow",
            "wds:images",
            ("webdataset", "PIL", "torchvision"),
            max_rounds=3,
        ),
    )
    return tuple(replace(contender, options={"train": train}) for contender in contenders)


def tar_contenders(ours: str, spdl: str, *, webdataset_rounds: int) -> tuple[Contender, ...]:
    reading = Contender("shardline", "shardline read_tar", f"ours:{ours}", ("shardline",))
    return (
        reading,
        replace(reading, key="mmap", label='the same, `io="mmap"`', options={"io": "mmap"}),
        Contender("spdl", "spdl.io.iter_tarfile, mapped", f"spdl_io:{spdl}", ("spdl.io",)),
        Contender(
            "webdataset", "webdataset", "wds:tar", ("webdataset",), max_rounds=webdataset_rounds
        ),
    )


IMAGE_BATCHES = Batches(
    (BATCH, 3, SIZE, SIZE),
    bounds=(
        min(-mean / std for mean, std in zip(MEAN, STD, strict=True)),
        max((1 - mean) / std for mean, std in zip(MEAN, STD, strict=True)),
    ),
)
IMAGE_NOTE = (
    f"Every reader gives normalized float32 NumPy batches of {BATCH} x 3 x {SIZE} x {SIZE}. "
    "OpenCV and tf.data do less work than the others: they use the fast, less exact inverse DCT, "
    "and resize without antialiasing. "
    "SPDL and TurboLoader do not antialias either. Each reads its usual format."
)
TAR_NOTE = (
    "Nothing is decoded. `read_tar` reads ahead on a second thread, and the others use one. SPDL "
    "gives members, which a few lines of Python group into the same samples."
)

TRAIN = Race(
    f"Train: RandomResizedCrop {SIZE}, flip, normalize",
    IMAGE_NOTE,
    photos,
    two_per_core,
    replace(IMAGE_BATCHES, shuffled=True),
    image_contenders(train=True),
    (
        Target(1.25),
        Target(3, against=("dali",)),
        Target(2.2, against=("opencv",)),
        Target(8, against=("webdataset",)),
    ),
)

DATASETS = parquet.datasets_contender("`datasets`, from its cache", "plain.parquet", streams=False)
TRAIN_WITH_ALL = replace(TRAIN, contenders=(*TRAIN.contenders, DATASETS, encodings.TURBO_LOADER))

TURBO = "libjpeg-turbo"
NO_SLOWER = Target(1, against=(TURBO,))
ONE_CORE = Contender(
    "shardline", "shardline, whole pipeline", "ours:one_core", ("shardline",), threads=1
)
DECODE_IMAGE = Contender("shardline", "shardline decode_image", "ours:full_decode", ("shardline",))


def turbo_path(ours: Contender) -> Contender:
    label = "shardline's libjpeg-turbo path"
    return replace(ours, key=TURBO, label=label, environment={"SHARDLINE_JPEG": TURBO})


CROP_DECODE = replace(
    TRAIN,
    title="One core: the whole train pipeline against libjpeg-turbo's crop decode",
    note="The first row is all of the train workload, from the shard to the normalized batch. "
    "The second is only the `decode_seconds` of the same loader with "
    "`SHARDLINE_JPEG=libjpeg-turbo`: the same crops, decoded but not read, resized or normalized. "
    "Its CPU column shows those seconds too.",
    contenders=(
        ONE_CORE,
        replace(
            turbo_path(ONE_CORE),
            label="libjpeg-turbo, crop decode alone",
            options={"decode_alone": True},
        ),
    ),
    shard_count=lambda _: 2,
    targets=(Target(1),),
)

FULL_DECODE = Race(
    "Full decode",
    "One thread turns each JPEG into a new RGB array, with the accurate inverse DCT and smooth "
    "chroma upsampling, so all give the same pixels.",
    photos,
    lambda _: 1,
    Decoded(compared=16),
    (
        DECODE_IMAGE,
        Contender("simplejpeg", "simplejpeg", "opencv:accurate_simplejpeg", ("cv2", "simplejpeg")),
        turbo_path(DECODE_IMAGE),
    ),
    (Target(1.2, against=("simplejpeg",)), NO_SLOWER),
)


def brief(*contenders: Contender) -> tuple[Contender, ...]:
    return tuple(replace(contender, max_rounds=3) for contender in contenders)


def train_on(name: str, corpus: Callable[[Settings], Corpus], *, scaled: bool = False) -> Race:
    ours, opencv, *_ = TRAIN.contenders
    shrinking = replace(
        ours, label="shardline, `scaled_decode=True`", options={"train": True, "scaled": True}
    )
    return replace(
        TRAIN,
        title=f"Train on {name}",
        note="The train workload. OpenCV does less work: it uses the fast, less exact inverse DCT, "
        "and resizes without antialiasing.",
        corpus=corpus,
        shard_count=lambda _: 1 if scaled else 4,
        contenders=brief(ours, turbo_path(ours), opencv, *[shrinking] * scaled),
        targets=(NO_SLOWER,),
    )


def full_decode_of(name: str, corpus: Callable[[Settings], Corpus]) -> Race:
    opencv = Contender("opencv", "OpenCV imdecode", "opencv:imdecode", ("cv2", "simplejpeg"))
    return replace(
        FULL_DECODE,
        title=f"Full decode of {name}",
        corpus=corpus,
        check=Decoded(compared=2),
        contenders=brief(DECODE_IMAGE, turbo_path(DECODE_IMAGE), opencv),
        targets=(NO_SLOWER,),
    )


def shuffle_race(*, cold: bool) -> Race:
    cache = (
        "Before each pass the shards are dropped from the page cache; a cache in the disk or its "
        "host may still hold them."
        if cold
        else "The shards are in the page cache."
    )
    return Race(
        f"Shuffled against sequential training, {'cold' if cold else 'warm'} cache",
        "The train workload. Data of up to 1 GiB fits the shuffle window and is fully permuted, "
        f"which scatters the reads most. {cache}",
        photos,
        lambda _: 16,
        IMAGE_BATCHES,
        tuple(
            Contender(
                "shardline",
                f"`shuffle={shuffle}`",
                "ours:training",
                ("shardline",),
                options={"shuffle": shuffle, "cold": cold},
            )
            for shuffle in (True, False)
        ),
        () if cold else (Target(0.95),),
    )


def remote_training(*, indexed: bool, apart: bool = False) -> RemoteRace:
    remote, local = brief(
        *(
            Contender(
                "shardline", label, "remote:training", ("shardline",), options={"indexed": indexed}
            )
            for label in ("over HTTP", "from disk")
        )
    )
    race = replace(
        TRAIN,
        title=f"Train over HTTP, {'indexed' if indexed else 'streamed'}"
        + (", with the server on its own core" if apart else ""),
        note="The train workload, shuffled, on over twice as much data as the window holds. A pass "
        "is one epoch, and includes the wait for its first batch.",
        shard_count=lambda _: bucket.LARGE if indexed else bucket.SMALL,
        contenders=(remote, local),
        targets=(Target(0.95),) if indexed else (),
    )
    return RemoteRace(race, local, apart)


REMOTE_SCAN = Race(
    "Iterate photo tars over HTTP",
    "Nothing is decoded, and every member's bytes reach one Python process. webdataset has one "
    "connection for each DataLoader worker, and the fastest settings that were found: a 1 MiB "
    "buffer on curl's output, and lists of 32 samples in any order. Its CPU column leaves out "
    "curl.",
    photos,
    lambda _: bucket.SMALL,
    Payloads(),
    brief(
        Contender("shardline", "shardline read_tar", "remote:tar", ("shardline",)),
        *(
            Contender(
                "webdataset",
                f"webdataset, {workers} workers a core",
                "remote:webdataset_tar",
                ("webdataset", "torch"),
                options={"workers_per_core": workers},
            )
            for workers in (4, 8)
        ),
    ),
    (Target(3),),
)


WORKLOADS: dict[str, Workload] = {
    "train": TRAIN_WITH_ALL,
    "eval": Race(
        f"Eval: resize 256, centre crop {SIZE}, normalize",
        IMAGE_NOTE,
        photos,
        two_per_core,
        IMAGE_BATCHES,
        image_contenders(train=False),
        (Target(1.7),),
    ),
    "rand-augment": RAND_AUGMENT,
    "dino": DINO,
    "ragged": RAGGED,
    "data-loader": drop_in.DATA_LOADER,
    "compile-transform": drop_in.COMPILE_TRANSFORM,
    "wds-photos": sources.WDS_PHOTOS,
    "wds-small": sources.WDS_SMALL,
    "wds-pillow": sources.WDS_PILLOW,
    "folder": sources.FOLDER,
    "folder-keras": sources.FOLDER_KERAS,
    "csv": sources.CSV,
    **parquet.IMAGES,
    "parquet-tokens": parquet.TOKEN_LISTS,
    "parquet-columns": parquet.COLUMNS,
    "parquet-remote": parquet.Remote(),
    "parquet-memory": parquet.Memory(),
    "crop-decode": CROP_DECODE,
    "full-decode": FULL_DECODE,
    "web-train": train_on("web images", web_images),
    "web-decode": full_decode_of("web images", web_images),
    "large-train": train_on("12-megapixel photos", batch_of_large_photos, scaled=True),
    "large-decode": full_decode_of("12-megapixel photos", large_photos),
    **encodings.races(TRAIN, TURBO),
    "scaled-error": ScaledError(large_photos),
    "photo-tar": Race(
        "Read every byte of photo tars",
        f"Each photo is copied into a `bytes`, as webdataset does by itself. {TAR_NOTE}",
        photos,
        lambda _: 16,
        Payloads(),
        tar_contenders("copied_photos", "copied_photos", webdataset_rounds=3),
        (Target(1.3, against=("mmap",)), Target(1.3, against=("spdl",))),
    ),
    "small-tar": Race(
        "Iterate a tar of small samples",
        f"The members' bytes are not touched, except by webdataset. {TAR_NOTE}",
        digits,
        lambda _: 1,
        Payloads(),
        tar_contenders("tar", "samples", webdataset_rounds=1),
        (Target(4, against=("spdl",)),),
    ),
    "photo-tfrecord": Race(
        "Iterate photo TFRecords",
        "Records are not parsed. shardline and tf.data check both CRCs of each record; the "
        "tfrecord package checks none. Batched, tf.data reads shards on all cores and hands Python "
        "many records in one call; shardline reads ahead on a second thread.",
        photos,
        lambda _: 16,
        Payloads(),
        (
            Contender(
                "shardline", "shardline read_tfrecord", "ours:records", ("shardline",), "tfrecord"
            ),
            Contender("tf.data", "tf.data", "tf_data:records", ("tensorflow",), "tfrecord"),
            Contender(
                "tf.data-batched",
                "tf.data, batched and parallel",
                "tf_data:records_batched",
                ("tensorflow",),
                "tfrecord",
            ),
            Contender(
                "tfrecord", "tfrecord package", "tfrecord_pkg:records", ("tfrecord",), "tfrecord"
            ),
        ),
        (Target(3, against=("tf.data", "tf.data-batched")),),
    ),
    "mnist": Race(
        "The MNIST pipeline",
        "TFRecord Examples with `image_raw` and `label`, scaled to [-0.5, 0.5], shuffled, "
        f"{MNIST_EPOCHS} epochs, float32 NumPy batches of {MNIST_BATCH:,}.",
        digits,
        lambda _: 1,
        Batches((MNIST_BATCH, MNIST_PIXELS), (-0.5, 0.5), epochs=MNIST_EPOCHS, shuffled=True),
        (
            Contender("shardline", "shardline", "ours:mnist", ("shardline",), "tfrecord"),
            Contender(
                "tf.data-batched",
                "tf.data, batched and parallel",
                "tf_data:mnist_batched",
                ("tensorflow",),
                "tfrecord",
            ),
            Contender(
                "tf.data",
                "tf.data, as usually written",
                "tf_data:mnist",
                ("tensorflow",),
                "tfrecord",
                max_rounds=1,
            ),
        ),
        (Target(8),),
    ),
    "scaling": Scaling(replace(TRAIN, contenders=(*TRAIN.contenders, encodings.TURBO_LOADER))),
    "gpu": GpuTraining(),
    "shuffle-quality": ShuffleQuality(),
    "shuffle-warm": shuffle_race(cold=False),
    "shuffle-cold": shuffle_race(cold=True),
    "planning": Planning(),
    "resume": Resume(),
    "streams": Streams(),
    "pipeline": Pipeline(),
    "many-shards": ManyShards(),
    "linear-cost": LinearCost(),
    "memory": Memory(),
    "window-memory": WindowMemory(),
    "remote-train": remote_training(indexed=True),
    "remote-train-apart": remote_training(indexed=True, apart=True),
    "remote-stream": remote_training(indexed=False),
    "remote-scan": RemoteRace(REMOTE_SCAN),
    "remote-bytes": RemoteBytes(),
    "remote-start": RemoteStart(),
    "remote-memory": RemoteMemory(),
    "remote-faults": RemoteFaults(),
    "hdf5-local": LocalHdf5(),
    "hdf5-remote": RemoteHdf5(),
    **grouped.RACES,
    **sequences.RACES,
    "transform": TransformCommand(),
    "reshuffle": preparing.Reshuffle(),
    "reshuffle-remote": preparing.RemoteReshuffle(),
    "reshuffle-plan": preparing.LargePlan(),
    "write-tar": WRITE_TAR,
    "write-examples": WRITE_EXAMPLES,
    "import": ImportTime(),
}
