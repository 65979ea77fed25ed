"""An array in a file."""

import base64
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _native
from shardline._errors import Error
from shardline._suggest import suggests_keywords
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._member import Member
from shardline.hdf5._selection import Selection
from shardline.hdf5._table import dtype_from_json, quoted

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class Dataset(Member):
    """An array in a file, which is indexed as NumPy's are. Only the chunks asked for are read."""

    def __init__(self, catalog: Catalog, name: str, path: str) -> None:
        super().__init__(catalog, name, path)
        self._variable = own = catalog.variable(path)
        with catalog.reading_table(f"the type of {quoted(path)}"):
            self._dtype = dtype = dtype_from_json(own["dtype"] or "O")
            # The core writes a file's bytes into it.
            is_plain = not (dtype.hasobject or dtype.shape) and dtype.kind in "biufcmMSV"
            if not own["obstacle"] and not (is_plain and dtype.itemsize == own["element_bytes"]):
                raise ValueError(f"{dtype} cannot be read from bytes")

    @property
    def shape(self) -> tuple[int, ...]:
        """It is `()` for a scalar, and `(0,)` for a null dataspace."""
        shape = self._variable["shape"]
        return (0,) if shape is None else tuple(shape)

    @property
    def dtype(self) -> "np.dtype[Any]":
        """In the file's byte order, as h5py has it."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that it takes once decoded."""
        return self.size * self._dtype.itemsize

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of a chunk, or None if it is not chunked."""
        sides = self._variable["chunk_shape"]
        return None if sides is None else tuple(sides)

    @property
    def filters(self) -> tuple[str, ...]:
        """Such as `("shuffle", "deflate")`, in the order of writing."""
        return tuple(self._variable["filters"])

    @property
    def fillvalue(self) -> Any:
        """What unwritten elements read as, or None if only h5py can tell."""
        if (text := self._variable["fill"]) is None or self._variable["obstacle"]:
            return None
        with self._catalog.reading_table(f"the fill value of {quoted(self._path)}"):
            return np.frombuffer(base64.b64decode(text), self._dtype)[0]

    def __getitem__(self, key: Any) -> Any:
        selection = Selection(key, self.shape)
        result = self._read(selection)
        return result[()] if selection.is_scalar and not result.ndim else result

    @suggests_keywords
    def read(self, key: Any = ..., *, out: "NDArray[Any] | None" = None) -> "NDArray[Any]":
        """`self[key]` as an array, which is `out` if that is given.

        `out` is C-contiguous, and has the result's shape and its dtype in either byte order.
        """
        selection = Selection(key, self.shape)
        if out is None:
            return self._read(selection)
        if not isinstance(out, np.ndarray) or np.ma.isMaskedArray(out):
            raise TypeError(f"out must be a plain NumPy array, not {type(out).__name__}")
        if not (out.flags.c_contiguous and out.flags.writeable):
            raise ValueError("out must be C-contiguous and writable")
        array = self._catalog.array(self._path)
        if isinstance(array, str) or selection.shape is None:
            result = self._read(selection)
            _check_out(out, result.shape, result.dtype)
            out[...] = result
            return out
        _check_out(out, selection.shape, self._dtype)
        self._fill(array, selection, out)
        return out if out.dtype == self._dtype else out.byteswap(inplace=True)

    def _read(self, selection: Selection) -> "NDArray[Any]":
        array = self._catalog.array(self._path)
        if self._variable["shape"] is None:
            block = np.empty(selection.counts, self._dtype)
        elif isinstance(array, str):
            block = self._catalog.read_through_library(self._path, array, selection.axes)
        else:
            self._fill(array, selection, block := np.empty(selection.counts, self._dtype))
        return selection.finish(block)

    def _fill(self, array: _native.Hdf5Array, selection: Selection, out: "NDArray[Any]") -> None:
        threads = self._catalog.threads or _native.cores()
        array.read(selection.axes or [(0, 1, 1)], np.asarray(out).reshape(-1).view("u1"), threads)

    def _rows(self) -> _native.Hdf5Array:
        array, what = self._catalog.rows(self._path), f"dataset {quoted(self._path)}"
        if isinstance(array, str):
            cause = f"has {_native.printable(array)}, so its rows cannot be samples"
            raise Error(f"{self._catalog.url}: {what} {cause}")
        if not self.shape:
            raise ValueError(f"{self._catalog.url}: {what} is a scalar, and has no rows")
        return array

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar dataset has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(
        self, dtype: "DTypeLike | None" = None, copy: bool | None = None
    ) -> "NDArray[Any]":
        if copy is False:
            raise ValueError("a dataset must be read to become an array")
        return np.asarray(self.read(), dtype)

    def __repr__(self) -> str:
        return f"<HDF5 dataset {quoted(self.name)} of shape {self.shape} and type {self._dtype}>"


def _check_out(out: "NDArray[Any]", shape: tuple[int, ...], dtype: "np.dtype[Any]") -> None:
    if out.shape != shape or out.dtype not in (dtype, dtype.newbyteorder()):
        raise ValueError(
            f"out has shape {out.shape} and type {out.dtype}, but must have {shape} and {dtype}"
        )
