"""The reference libraries, and a way to go without h5py."""

import contextlib
import sys

import hdf5plugin  # noqa: F401 (before netCDF4, whose own plugins h5py would otherwise load)
import pytest
from cli.conftest import cli  # noqa: F401


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_h5py():
    @contextlib.contextmanager
    def hidden():
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "h5py", None)
            yield

    return hidden
