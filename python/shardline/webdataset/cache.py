"""webdataset's openers, of which each release has other ones."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from shardline import _native
from shardline.webdataset import _upstream, tariterators
from shardline.webdataset._files import Dict
from shardline.webdataset._upstream import Handler, reraise
from shardline.webdataset.gopen import _open

_theirs = _upstream.module("cache")

# The parameters that sign a URL on S3, Google Cloud, CloudFront and Azure. Its shard outlasts them.
_SIGNING = (
    r"x-amz-[\w-]+|x-goog-[\w-]+|signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|"
    r"sig|s[etpvr]|spr|sip|sk(?:oid|tid|[tesv])"
)
_SIGNING_PARAMETER = re.compile(rf"""(?<=[?&])(?:{_SIGNING})=[^&\s'"]*""", re.IGNORECASE)
_SIGNATURE = re.compile(r"[?&](?:[\w-]*signature|sig)=", re.IGNORECASE)


def _cache_name(url: str) -> str:
    """webdataset's own names are alike for shards that differ only in their folder or host."""
    unsigned = _SIGNING_PARAMETER.sub("", url) if _SIGNATURE.search(url) else url
    digest = hashlib.sha256(unsigned.encode(errors="surrogateescape")).hexdigest()
    last = re.findall(r"\w[\w.-]*", _native.Sources.shown(url), re.ASCII)[-1:]
    return "-".join([digest[:32], *last])[:200]


if hasattr(_theirs, "FileCache"):

    class FileCache(_theirs.FileCache):  # type: ignore[misc,name-defined]
        """Keeps each shard under a name that follows from its whole URL."""

        def __init__(self, *args: Any, url_to_name: Any = _cache_name, **kw: Any) -> None:
            super().__init__(*args, url_to_name=url_to_name, **kw)


if hasattr(_theirs, "StreamingOpen"):

    class StreamingOpen(_theirs.StreamingOpen):  # type: ignore[misc,name-defined]
        """Opens each URL, without a child process where shardline reads its scheme."""

        def __call__(self, urls: Iterable[Any]) -> Iterator[Dict]:
            for given in urls:
                url = given["url"] if isinstance(given, dict) else given
                try:
                    stream = _open(url)
                    [shard] = (
                        [{"url": url, "stream": stream}]
                        if stream
                        else _theirs.StreamingOpen(self.verbose)([url])
                    )
                except Exception as error:
                    if not self.handler(error):
                        return
                else:
                    yield shard


if hasattr(_theirs, "cached_tarfile_samples"):

    def cached_tarfile_samples(
        src: Iterable[Dict],
        handler: Handler = reraise,
        cache_size: int = -1,
        cache_dir: Any = None,
        verbose: bool = False,
        url_to_name: Any = _theirs.pipe_cleaner,
        always: bool = False,
        select_files: tariterators.Select = None,
        rename_files: tariterators.Rename = None,
    ) -> Iterator[Dict]:
        """The samples of shards, which webdataset fetches into its cache."""
        url_to_name = _cache_name if url_to_name is _theirs.pipe_cleaner else url_to_name
        options = {"cache_size": cache_size, "cache_dir": cache_dir, "url_to_name": url_to_name}
        shards = _theirs.cached_url_opener(src, handler, verbose=verbose, always=always, **options)
        files = tariterators.tar_file_expander(shards, handler, select_files, rename_files)
        return tariterators.group_by_keys(files, handler=handler)

    cached_tarfile_to_samples = _upstream.module("filters").pipelinefilter(cached_tarfile_samples)

__getattr__, __dir__ = _upstream.inherit(globals())
