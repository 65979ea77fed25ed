"""webdataset, with shardline's tar reading, JPEG decoding and remote opening.

`import shardline.webdataset as wds` has every name and submodule of the installed webdataset,
which is itself left as it is.
"""

from shardline.webdataset import _upstream, autodecode, cache, compat, filters, tariterators
from shardline.webdataset.autodecode import imagehandler
from shardline.webdataset.compat import FluidInterface, FluidWrapper, WebDataset, WebLoader
from shardline.webdataset.filters import decode
from shardline.webdataset.gopen import gopen
from shardline.webdataset.tariterators import tarfile_samples, tarfile_to_samples

_upstream.share_submodules(__name__)
if hasattr(_upstream.module(), "cached_tarfile_to_samples"):
    from shardline.webdataset.cache import cached_tarfile_samples, cached_tarfile_to_samples

__getattr__, __dir__ = _upstream.inherit(globals())
