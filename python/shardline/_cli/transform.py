"""`shardline transform`."""

from argparse import ArgumentParser, Namespace

from shardline._cli import _image, convert
from shardline._cli._console import Console, Status

USAGE = convert.USAGE
DESCRIPTION = """
Replace each sample's image with a cropped, resized, normalized or re-encoded
one, and keep its other fields. Random draws follow from the seed and the
sample's key. The image is the first of jpg, jpeg, png, webp, image/encoded,
image, gif, bmp, tif, tiff, ppm, pgm and avif that a sample has, unless
--image names it.

A run can be stopped and run again, as one of convert can.
"""
EXAMPLES = """
shardline transform - - --imagenet-train < in.tar > out.tar
shardline transform 'train-*.tar' small/ --resize 256 --quality 85
shardline transform in.tar out.tar --size 64 --mean 0.5 --std 0.5 --layout CHW
"""

_USUAL_NAMES = "jpg;jpeg;png;webp;image/encoded;image;gif;bmp;tif;tiff;ppm;pgm;avif"


def configure(parser: ArgumentParser) -> None:
    convert.configure(parser, has_seed=False)
    _image.add_flags(parser)
    parser.add_argument(
        "--to",
        metavar="FIELD",
        help="the output's name, which ends in npy, jpg or png (default: jpg, or png for RGBA, "
        "and npy for CHW or any dtype but uint8)",
    )
    parser.add_argument("--quality", type=int, metavar="N", help="of JPEGs, to 100 (default: 90)")


def run(args: Namespace, console: Console) -> Status:
    flags = _image.chosen(args)
    if not flags and args.to is None and args.quality is None:
        raise ValueError(
            "say what to do, as with --imagenet-train, --size 224 or --resize 256; "
            "shardline convert copies samples as they are"
        )
    image = _image.field(args.image or _USUAL_NAMES, flags)
    encoded = "png" if image.mode == "RGBA" else "jpg"
    name = args.to or (encoded if (image.dtype, image.layout) == ("uint8", "HWC") else "npy")
    if args.quality is None:
        return convert.rewrite(args, console, {name: image})
    if name.endswith(("npy", "png")):
        raise ValueError(f"--quality is for JPEG, and the output is {name}")
    return convert.rewrite(args, console, {name: image}, quality=args.quality)
