"""Predict the next grid of a netCDF variable from the two before, with one weight for each."""

import argparse

import numpy as np
import shardline as sl
from shardline import hdf5

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", help="a pattern such as 'era5-*.nc'")
parser.add_argument("variable", help="one whose first dimension is time")
args = parser.parse_args()

windows = hdf5.Rows(args.files, args.variable, decode_cf=True).windows(3)
fields = {
    "before": sl.Array(args.variable, steps=slice(0, 2), dtype="float64"),
    "next": sl.Array(args.variable, steps=slice(2, 3), dtype="float64"),
}

squares, products = np.zeros((2, 2)), np.zeros(2)
for batch in sl.Loader(windows, fields, 8, shuffle=True):
    before, target = batch["before"].swapaxes(0, 1).reshape(2, -1), batch["next"].ravel()
    is_known = ~np.isnan(before.sum(0) + target)  # Fill values have become NaN.
    squares += before[:, is_known] @ before[:, is_known].T
    products += before[:, is_known] @ target[is_known]
older, newer = np.linalg.solve(squares, products)
print(f"{len(windows)} windows: next = {newer:.2f} * last {older:+.2f} * the one before")
