"""The races over whole training recipes."""

from benches.checks import RaggedCounts, Views
from benches.corpora import Interactions
from benches.job import BATCH, DINO_BATCH, ERASING, LOCAL_SIZE, LOCAL_VIEWS, RAGGED_BATCH, SIZE
from benches.race import Contender, Race, Target

PEER_NOTE = (
    "torchvision's v2 transforms run in one persistent DataLoader worker for each core, on JPEGs "
    "that are in memory already, and batches cross between processes as uint8."
)


def _image_contenders(recipe: str) -> tuple[Contender, ...]:
    peers = (
        Contender(
            "torchvision",
            f"torchvision v2 on {kind}",
            f"vision_recipes:{recipe}",
            ("torchvision", "PIL"),
            options={"pillow": kind != "tensors"},
            max_rounds=3,
        )
        for kind in ("Pillow images", "tensors")
    )
    return Contender("shardline", "shardline", f"ours:{recipe}", ("shardline",)), *peers


RAND_AUGMENT = Race(
    "Recipe: RandAugment and erasing",
    f"RandomResizedCrop {SIZE}, flip, RandAugment with its defaults, normalize, and RandomErasing "
    f"with p = {ERASING}, as float32 batches of {BATCH}. {PEER_NOTE}",
    lambda settings: settings.photos,
    lambda settings: 2 * settings.cores,
    Views(((BATCH, 3, SIZE, SIZE),)),
    _image_contenders("rand_augment"),
    (Target(4),),
)

DINO = Race(
    "Recipe: DINO",
    f"A sample is 2 bicubic crops of {SIZE} and {LOCAL_VIEWS} of {LOCAL_SIZE}, with DINO's flip, "
    f"colour jitter, greyscale, blur and solarizing, as float32 batches of {DINO_BATCH}. "
    f"{PEER_NOTE} They blur with Pillow's filter, or with a kernel of 9 on tensors.",
    lambda settings: settings.photos,
    lambda settings: settings.cores,
    Views(
        (
            *[(DINO_BATCH, 3, SIZE, SIZE)] * 2,
            (DINO_BATCH, LOCAL_VIEWS, 3, LOCAL_SIZE, LOCAL_SIZE),
        )
    ),
    _image_contenders("dino"),
    (Target(4),),
)

RAGGED = Race(
    "Recipe: 40 ragged features",
    f"Shuffled batches of {RAGGED_BATCH:,}, with each feature as NumPy values and offsets. tf.data "
    "batches the records first, and parses batches in parallel; its sparse row gives indices in "
    "place of offsets.",
    lambda _: Interactions(),
    lambda settings: 2 * settings.cores,
    RaggedCounts(),
    (
        Contender("shardline", "shardline", "ours:ragged", ("shardline",), "tfrecord"),
        *(
            Contender(
                "tf.data",
                f"tf.data, {feature}",
                "tf_data:ragged",
                ("tensorflow",),
                "tfrecord",
                options={"sparse": feature == "VarLenFeature"},
            )
            for feature in ("RaggedFeature", "VarLenFeature")
        ),
    ),
    (Target(3),),
)
