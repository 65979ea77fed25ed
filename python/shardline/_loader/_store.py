"""Notes that ranks leave for each other in torch.distributed's store. No call waits for a peer."""

import datetime
import importlib
import json
import os
from typing import Any, NamedTuple

from shardline._loader import _ranks


class Address(NamedTuple):
    """Where the store is, for a spawned DataLoader worker, which has no process group."""

    prefix: str
    server: tuple[str, int] | None
    path: str | None


# A client must not be shared with a forked child, so each process connects for itself.
_clients: dict[tuple[int, Address], Any] = {}


def address() -> Address | None:
    distributed = _ranks.torch_distributed()
    if not distributed or distributed.get_backend() == "fake":
        return None
    store = _default_store()
    # torchrun's store outlives a restart of the ranks.
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return Address(
        f"shardline/{restarts}/{distributed.get_world_size()}",
        (store.host, store.port) if isinstance(store, distributed.TCPStore) else None,
        store.path if isinstance(store, distributed.FileStore) else None,
    )


def _default_store() -> Any:
    store = _ranks.torch_distributed().distributed_c10d._get_default_store()
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return store


class StoreError(Exception):
    """The store is out of reach, as when the rank that served it has finished."""


class Notes:
    """JSON values by rank and key."""

    def __init__(self, address: Address) -> None:
        self._address = address

    def put(self, rank: int, key: str, value: Any = True) -> None:
        self._call("set", self._key(rank, key), json.dumps(value))

    def has(self, rank: int, key: str) -> bool:
        return bool(self._call("check", [self._key(rank, key)]))

    def get(self, rank: int, key: str) -> Any:
        return json.loads(self._call("get", self._key(rank, key))) if self.has(rank, key) else None

    def _key(self, rank: int, key: str) -> str:
        return f"{self._address.prefix}/{rank}/{key}"

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._client(), method)(*arguments)
        except RuntimeError as error:
            _clients.pop((os.getpid(), self._address), None)
            raise StoreError from error

    def _client(self) -> Any:
        distributed = importlib.import_module("torch.distributed")
        _, server, path = self._address
        if not server and _ranks.torch_distributed():
            return _default_store()
        if (key := (os.getpid(), self._address)) not in _clients:
            if server:
                timeout = datetime.timedelta(seconds=10)
                _clients[key] = distributed.TCPStore(*server, timeout=timeout)
            elif path:
                _clients[key] = distributed.FileStore(path, -1)
            else:
                raise StoreError
        return _clients[key]
