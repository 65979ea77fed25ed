"""Train one of torchvision's detectors on shards with COCO's annotations."""

import argparse

import shardline as sl
import shardline.torch
import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", help="tar shards with a jpg and a json for each sample")
crop = sl.RandomResizedCrop(scale=(0.5, 1))
fields = {
    "image": sl.Image("jpg", size=320, crop=crop, hflip=0.5, dtype="float32", layout="CHW"),
    "target": sl.Boxes(
        "json", path="annotations.*.bbox", format="xywh", labels="annotations.*.category_id"
    ),
}
model = ssdlite320_mobilenet_v3_large(weights_backbone=None)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for batch in shardline.torch.Loader(parser.parse_args().shards, fields, 16, shuffle=True):
    loss = torch.stack([*model(list(batch["image"]), batch["target"]).values()]).sum()
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    print(f"{sum(len(own['boxes']) for own in batch['target'])} boxes, loss {loss.item():.2f}")
