"""An AIStore transformer: each `jpg` in a shard becomes a cropped and normalized `npy`.

AIS_TARGET_URL=http://... python examples/aistore_transformer.py
"""

import argparse
import io
from pathlib import Path

import shardline as sl
from aistore.sdk.etl.webserver.http_multi_threaded_server import HTTPMultiThreadedServer

IMAGE = sl.Image(
    "jpg",
    size=224,
    crop=sl.RandomResizedCrop(),
    hflip=0.5,
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    dtype="float16",
    layout="CHW",
)


class Transformer(HTTPMultiThreadedServer):  # type: ignore[misc]
    # Not transform_stream: the SDK sends status 200 before that runs, so that a corrupt shard
    # would pass for a short one.
    def transform(self, data: bytes | str, path: str, etl_args: str) -> bytes:
        """`data` is the shard, or with direct file access its path. `etl_args` is the seed."""
        # A Path is only ever a file's name, where a string could be a pattern or a command.
        source = Path(data) if isinstance(data, str) else io.BytesIO(data)
        output = io.BytesIO()
        sl.transform(source, output, {"npy": IMAGE}, seed=int(etl_args or 0))
        return output.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="0.0.0.0")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    Transformer(args.host, args.port).start()


if __name__ == "__main__":
    main()
