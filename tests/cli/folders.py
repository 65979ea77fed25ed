"""Writes and checks folders of shards, for the tests of several commands."""

import json
import os

import pytest
import shardline as sl
from written import written


def labels(pattern):
    data = sl.Dataset(pattern)
    return dict(zip(data.column(sl.Key()), data.column(sl.Int("cls")).tolist(), strict=True))


def faults(cli, line):
    return [own["message"] for own in json.loads(cli(f"{line} --json", 1).out)["faults"]]


needs_attributes = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="no extended attributes")


def write_series(samples, **options):
    return written(sl.TarWriter("out/%d.tar", max_samples=2, **options), samples).shards
