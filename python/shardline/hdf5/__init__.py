"""HDF5 and netCDF-4 files, local or remote, whose chunks are decoded on all cores."""

from shardline.hdf5._dataset import Dataset
from shardline.hdf5._file import File, Group, open
from shardline.hdf5._inspect import inspect
from shardline.hdf5._optimize import optimize
from shardline.hdf5._rows import Rows

__all__ = ["Dataset", "File", "Group", "Rows", "inspect", "open", "optimize"]
