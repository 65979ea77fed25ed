"""40 lists of ids from each TFRecord Example, pooled by an embedding bag.

python examples/recommender.py 'clicks-*.tfrecord'
"""

import sys

import shardline as sl
import shardline.torch
import torch

FEATURES = [f"ids_{n}" for n in range(40)]
BUCKETS = 100_000

fields: dict[str, sl.Field] = {name: sl.Int(name, ragged=True, default=[]) for name in FEATURES}
fields["clicked"] = sl.Float("clicked")
bag = torch.nn.EmbeddingBag(BUCKETS, 16, include_last_offset=True)

for batch in shardline.torch.Loader(sys.argv[1], fields, batch_size=1024, shuffle=True):
    lists = [batch[name] for name in FEATURES]
    pooled = torch.cat([bag(ids % BUCKETS, offsets) for ids, offsets in lists], dim=1)
    print(tuple(pooled.shape), sum(len(ids) for ids, _ in lists), "ids")
