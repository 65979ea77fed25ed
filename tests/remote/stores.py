"""A folder in each kind of store, behind one interface."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

from builders import write

from .hub import Hub
from .server import Server
from .stand_ins import AisGateway, AisTarget, Azure, Buckets, Gcs

STORES = ["http", "nginx", "s3", "gs", "az", "hf", "ais"]
LISTING = ["s3", "gs", "az", "hf", "hf-bucket", "ais"]
LOGGING = ["http", "s3-stand-in", "gs", "az", "hf", "ais"]

_serial = itertools.count()


@dataclass
class Store:
    base: str
    write: Callable
    storage_options: dict = field(default_factory=dict)
    front: Server | None = None
    """The stand-in that is asked first."""
    back: Server | None = None
    """The stand-in that sends the bytes."""

    @property
    def options(self):
        return {"storage_options": self.storage_options}

    def take_log(self):
        """The requests to both stand-ins since the last call."""
        return self.front.take_log() + self.back.take_log()

    def url(self, name):
        return f"{self.base}/{quote(name) if self.base.startswith('http') else name}"

    def put(self, name, data):
        self.write(name, data)
        return self.url(name)


@contextlib.contextmanager
def open_store(kind, fixture):
    """`fixture` gives a fixture's value by name, so that only the servers in use are started."""
    folder = f"t{next(_serial)}"
    with contextlib.ExitStack() as stack:
        start = stack.enter_context

        def stand_in(base, root, front, back=None, **options):
            def put(name, data):
                front.put(f"{root}{name}", data)

            return Store(base, put, options, front, back or front)

        match kind:
            case "nginx":
                nginx = fixture("nginx")
                root = nginx.root / folder
                yield Store(f"{nginx.url}/{folder}", lambda name, data: write(root / name, data))
            case "s3":
                s3 = fixture("seaweed")
                yield Store(
                    f"s3://bucket/{folder}",
                    lambda name, data: s3.put(f"{folder}/{name}", data),
                    dict(s3.options),
                )
            case "http":
                server = start(Server())
                yield stand_in(server.url, "", server)
            case "s3-stand-in":
                server = start(Buckets())
                yield stand_in("s3://bucket/data", "bucket/data/", server, endpoint=server.url)
            case "gs":
                server = start(Gcs())
                yield stand_in("gs://bucket/data", "bucket/data/", server, endpoint=server.url)
            case "az":
                server = start(Azure())
                options = {"endpoint": f"{server.url}/account", "account_name": Azure.ACCOUNT}
                yield stand_in("az://bucket/data", "bucket/data/", server, **options)
            case "hf":
                hub = start(Hub(start(Server())))
                base, root = "hf://datasets/owner/name/data", "datasets/owner/name/main/data/"
                yield stand_in(base, root, hub, hub.files, endpoint=hub.url)
            case "hf-url":
                hub = start(Hub(start(Server())))
                base = f"{hub.url}/datasets/owner/name/resolve/main/data"
                yield stand_in(base, "datasets/owner/name/main/data/", hub, hub.files)
            case "hf-bucket":
                hub = start(Hub(start(Server())))
                base, root = "hf://buckets/owner/name/data", "buckets/owner/name/data/"
                yield stand_in(base, root, hub, hub.files, endpoint=hub.url)
            case "ais":
                gate = start(AisGateway(start(AisTarget())))
                base, root = "ais://bucket/data", "bucket/data/"
                yield stand_in(base, root, gate, gate.target, endpoint=gate.url)
