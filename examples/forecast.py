"""Forecast 6 rows of a CSV file's column from the 48 rows before, with a linear model."""

import argparse

import numpy as np
import shardline as sl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("columns", nargs="+", help="the inputs, of which the first is the target")
args = parser.parse_args()

rows = sl.Csv(args.csv)
cut = len(rows) * 4 // 5  # The model is judged on what comes later.
fields = {
    "past": sl.Float(args.columns, steps=slice(0, 48), dtype="float64"),
    "future": sl.Float(args.columns[0], steps=slice(48, 54)),
}

width = 48 * len(args.columns)
squares, products = np.zeros((width, width)), np.zeros((width, 6))
for batch in sl.Loader(rows[:cut].windows(54), fields, 256, shuffle=True):
    past = batch["past"].reshape(-1, width)
    squares += past.T @ past
    products += past.T @ batch["future"]
weights = np.linalg.lstsq(squares, products, rcond=None)[0]

later = rows[cut:].windows(54)
past, future = later.column(fields["past"]), later.column(fields["future"])
error = abs(past.reshape(-1, width) @ weights - future).mean()
print(
    f"mean error {error:.3f}; repeating the last value gives "
    f"{abs(past[:, -1:, 0] - future).mean():.3f}"
)
