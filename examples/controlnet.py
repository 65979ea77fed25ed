"""Batches for a ControlNet: each image and its condition under one crop and flip."""

import argparse

import shardline as sl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", help="tar shards with a jpg, a depth.png and a txt for each sample")
crop = sl.RandomCrop()
fields = {
    "image": sl.Image(
        "jpg", size=512, crop=crop, hflip=0.5, dtype="float32", layout="CHW", mean=0.5, std=0.5
    ),
    "condition": sl.Image("depth.png", like="image", dtype="float32", layout="CHW"),
    "caption": sl.Text("txt"),
}

for batch in sl.Loader(parser.parse_args().shards, fields, 8, shuffle=True):
    print(batch["image"].shape, batch["condition"].shape)
