"""Batches for a diffusion model: aspect ratio buckets around 512 x 512, and caption dropout."""

import argparse

import shardline as sl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", help="tar shards with a jpg and a txt for each sample")
size = sl.Buckets(pixels=512 * 512)
fields = {
    "image": sl.Image("jpg", size=size, dtype="float32", layout="CHW", mean=0.5, std=0.5),
    "caption": sl.Text("txt", apply=lambda text, rng: "" if rng.random() < 0.1 else text),
    # The original size and the crop, on which SDXL is conditioned.
    "geometry": sl.Geometry("image"),
}

for batch in sl.Loader(parser.parse_args().shards, fields, 16, shuffle=True):
    print(f"{batch['image'].shape}, {batch['caption'].count('')} without a caption")
