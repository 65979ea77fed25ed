"""The races over webdataset's interface, folders and tables."""

from benches.checks import Batches, Columns, Payloads, Views
from benches.corpora import Digits, Purchases
from benches.job import BATCH, CSV_BATCH, SIZE
from benches.race import Contender, Race, Target


def _both_imports(factory: str, **options: object) -> tuple[Contender, ...]:
    return tuple(
        Contender(
            package.partition(".")[0],
            f"import {package}",
            f"wds:{factory}",
            (package.partition(".")[0], "webdataset", "torchvision"),
            options={"package": package, **options},
            max_rounds=3 if package == "webdataset" else None,
        )
        for package in ("shardline.webdataset", "webdataset")
    )


RAW_NOTE = "`WebDataset(urls)` under each import, on one thread. Both give dicts of `bytes`."

WDS_PHOTOS = Race(
    "The webdataset interface: photos",
    RAW_NOTE,
    lambda settings: settings.photos,
    lambda _: 16,
    Payloads(),
    _both_imports("tar"),
    (Target(10),),
)

WDS_SMALL = Race(
    "The webdataset interface: small samples",
    RAW_NOTE,
    lambda _: Digits(20_000),
    lambda _: 1,
    Payloads(),
    _both_imports("tar"),
    (Target(30),),
)

WDS_PILLOW = Race(
    "The webdataset interface: training with Pillow's transforms",
    f'`.decode("pil")`, then RandomResizedCrop {SIZE} and flip on Pillow images, in one DataLoader '
    "worker for each core. The transforms and the whole decode stay, and so most of the time does.",
    lambda settings: settings.photos,
    lambda settings: 2 * settings.cores,
    Views(((BATCH, 3, SIZE, SIZE),)),
    _both_imports("images", train=True, decodes=True),
    (),
)

FOLDER = Race(
    "A folder of classes: train",
    f"Shuffled, RandomResizedCrop {SIZE}, flip and normalize, as float32 batches of {BATCH}. "
    "ImageFolder runs in one persistent DataLoader worker for each core, from which batches come "
    "as uint8, and decodes with Pillow or with torchvision's own decoder.",
    lambda settings: settings.photos,
    lambda settings: 2 * settings.cores,
    Views(((BATCH, 3, SIZE, SIZE),)),
    (
        Contender("shardline", "shardline Folder", "folders:ours_train", ("shardline",)),
        *(
            Contender(
                "torchvision",
                f"ImageFolder, {decoder}",
                "folders:image_folder",
                ("torchvision", "PIL"),
                options={"pillow": decoder == "Pillow"},
                max_rounds=3,
            )
            for decoder in ("Pillow", "decode_image")
        ),
    ),
    (Target(5),),
)

FOLDER_KERAS = Race(
    "A folder of classes: resize",
    f"Shuffled, and each whole photo stretched to {SIZE} x {SIZE}, as float32 batches of {BATCH} "
    "from 0 to 255. Keras does not antialias, and uses the fast, less exact inverse DCT.",
    lambda settings: settings.photos,
    lambda settings: 2 * settings.cores,
    Batches((BATCH, SIZE, SIZE, 3), (0, 255), shuffled=True),
    (
        Contender("shardline", "shardline Folder", "folders:ours_resized", ("shardline",)),
        Contender(
            "keras", "image_dataset_from_directory", "folders:keras", ("keras", "tensorflow")
        ),
    ),
    (Target(3),),
)

CSV = Race(
    "A table",
    f"Shuffled batches of {CSV_BATCH:,} rows, with every column. shardline opens and checks the "
    "files anew in each pass. make_csv_dataset is given the columns' types, reads files in "
    "parallel and in any order, and shuffles within its default buffer.",
    lambda _: Purchases(),
    lambda settings: settings.cores,
    Columns(),
    (
        Contender("shardline", "shardline Csv", "ours:table", ("shardline",), "csv"),
        Contender("tf.data", "make_csv_dataset", "tf_data:table", ("tensorflow",), "csv"),
    ),
    (Target(3),),
)
