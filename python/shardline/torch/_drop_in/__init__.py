"""`DataLoader` and `compile_transform`, which speed up code that was written for torch."""
