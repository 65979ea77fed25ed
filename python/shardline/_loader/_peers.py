"""Checks that data-parallel ranks run the same loader, as dividing its samples assumes.

Ranks need not be in step, and any may have extra loaders. So a difference counts only if it is
mutual: each of two ranks is running something that the other has never had.
"""

import collections
import contextlib
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable
from typing import Any, Self

from shardline import _native
from shardline._errors import warn_of_usage
from shardline._loader import _store
from shardline._loader._ranks import Group

TIMEOUT_SECONDS = 60
# Shorter loops may be one rank's look at the data.
_FIRST_CHECK = 8
_MAX_STREAMS = 32
_ALONE = "pass rank=0, world_size=1"

# How many loaders of each identity this process has constructed, and how many of them have run.
_made: collections.Counter[tuple[Any, ...]] = collections.Counter()
_ran: collections.Counter[tuple[Any, ...]] = collections.Counter()


def identity(core: _native.Loader) -> dict[str, Any]:
    """What must be alike on all ranks. No path or time is part of it."""
    state = json.loads(core.identity())
    return {
        "data": state["fingerprint"],
        "shuffle=": state["shuffle"],
        "shuffle_window=": state["shuffle_window"],
        "seed=": None if state["shuffle"] == "none" else state["seed"],
    }


class Peers:
    """One loader's dealings with the other ranks of its group."""

    def __init__(self, group: Group, address: _store.Address, core: _native.Loader) -> None:
        self.group, self.address = group, address
        self._notes = _store.Notes(address)
        self._identity = identity(core)
        self._name = hashlib.sha256(json.dumps(self._identity).encode()).hexdigest()[:16]
        self._instance = uuid.uuid4().hex
        rank, size = group.ranks()
        self._neighbours = {group.members[(rank + side) % size] for side in (-1, 1)}
        self._passes = 0
        self.batches_unchecked = 0
        _made[address, self._name] += 1
        self._made_as, self._ran_as = _made[address, self._name], 0
        # Where the latest loop started, and how many batches it has given if it is unfinished.
        self.latest_start, self.latest_batches = "", 0

    def announce(self) -> None:
        with contextlib.suppress(_store.StoreError):
            self._notes.put(self.group.own, f"made/{self._name}/{self._made_as}")
            self._notes.put(self.group.own, "present")

    def compare(self, fields: list[str], start: str | None, heads: str) -> bool:
        """Raises if a neighbour runs something else. Returns whether all of them run this."""
        notes, own, ran = self._notes, self.group.own, f"ran/{self._name}"
        self.batches_unchecked = 0
        if heads != "{}":
            streams = notes.get(own, f"streams/{self._name}") or {}
            if len(streams) < _MAX_STREAMS:
                streams.pop(self._instance, None)
                notes.put(own, f"streams/{self._name}", streams | {self._instance: heads})
        notes.put(own, ran)
        notes.put(own, f"{ran}/{start}")
        notes.put(own, f"left/{self._name}/{start}", None)
        if not self._ran_as:
            _ran[self.address, self._name] += 1
            self._ran_as = _ran[self.address, self._name]
        running = {
            "name": self._name,
            "number": self._ran_as,
            "identity": self._identity,
            "fields": fields,
            "start": start,
        }
        notes.put(own, "latest", running)
        for peer in self._neighbours:
            self._compare_with(peer, running)
            if heads != "{}":
                self._compare_streams(peer, heads)
        return all(notes.has(peer, f"{ran}/{start}") for peer in self._neighbours)

    def _compare_with(self, peer: int, own: dict[str, Any]) -> None:
        if (other := self._notes.get(peer, "latest")) is None:
            return

        def is_mutual(key: Callable[[dict[str, Any]], str]) -> bool:
            return not (
                self._notes.has(peer, key(own)) or self._notes.has(self.group.own, key(other))
            )

        ranks = f"ranks {self.group.own} and {peer}"
        if other["name"] == own["name"]:
            if own["start"] and other["start"] and is_mutual("ran/{name}/{start}".format_map):
                raise ValueError(
                    f"{ranks} differ in where they start ({own['start']}; {other['start']}), so "
                    "some samples would be lost and others repeated. Give every rank the same "
                    "set_epoch(), and load a saved state on all of them"
                )
        elif other["fields"] == own["fields"] and is_mutual("made/{name}/{number}".format_map):
            part = next(
                key for key, value in own["identity"].items() if other["identity"][key] != value
            )
            advice = (
                f"Give every rank all the data, in the same order. If it is already split, {_ALONE}"
                if part == "data"
                else f"Give every rank the same {part}; each still gets its own samples and crops"
            )
            raise ValueError(
                f"the loaders of {ranks} differ in their {part}, and each takes only its rank's "
                f"share, so samples would be lost. {advice}"
            )

    def _compare_streams(self, peer: int, heads: str) -> None:
        """Iterables and pipes have no fingerprint to speak of, so their first samples tell."""
        key, differ = f"streams/{self._name}", _native.Loader.heads_differ
        own, other = (
            list((self._notes.get(rank, key) or {}).values()) for rank in (self.group.own, peer)
        )
        if (
            other
            and max(len(own), len(other)) < _MAX_STREAMS
            and all(differ(heads, theirs) for theirs in other)
            and all(differ(other[-1], ours) for ours in own)
        ):
            raise ValueError(
                f"the first samples of a stream differ on ranks {self.group.own} and {peer}, and "
                "each keeps only its rank's share, so samples would be lost. If the stream is "
                f"already split by rank, {_ALONE}. If it shuffles, give it one seed on all ranks"
            )

    def note_left(self, start: str, batches: int) -> None:
        """Tells that this rank left a loop after so many batches, and has moved on for good."""
        self._notes.put(self.group.own, f"left/{self._name}/{start}", batches)
        self._notes.put(self.group.own, f"once-left/{self._name}/{start}")

    def check_none_left(self, start: str, batches: int) -> None:
        """At the end of a pass of so many batches."""
        for peer in self._neighbours:
            taken = self._notes.get(peer, f"left/{self._name}/{start}")
            if (
                taken
                and batches > _well_past(taken)
                # Otherwise both left it, and the peer has yet to come back to it.
                and not self._notes.has(self.group.own, f"once-left/{self._name}/{start}")
            ):
                raise ValueError(
                    f"rank {peer} left the loop from {start} after {taken} batches and went on to "
                    f"the next epoch, while rank {self.group.own} ran it to its end, so some "
                    "samples are lost and others repeated. Call set_epoch() on every rank before "
                    "each epoch"
                )

    def end_pass(self, compare: Callable[[], bool], predates_group: bool) -> None:
        """On the first rank: raises if, after a wait, no peer has even constructed the loader."""
        first, *others = self.group.members
        if self.group.own != first:
            return

        def any_has(key: str) -> bool:
            return any(self._notes.has(peer, key) for peer in others)

        # A peer tells of a loader that is older than the group only once it uses some loader.
        if predates_group and not any_has("present"):
            return
        timeout = float(os.environ.get("SHARDLINE_PEER_TIMEOUT") or TIMEOUT_SECONDS)
        deadline = time.monotonic() + timeout
        while not any_has(f"made/{self._name}/1"):
            if time.monotonic() >= deadline:
                raise ValueError(
                    f"this loader gave rank {first} only its share of the samples, 1 of "
                    f"{len(self.group.members)}, and no other rank has constructed the same loader "
                    f"within {timeout:g} seconds. If this rank reads the data alone, or the data "
                    f"is already split, {_ALONE}. If the others are only late, set "
                    "SHARDLINE_PEER_TIMEOUT to more seconds"
                )
            time.sleep(0.1)
            compare()
        self._passes += 1
        if self._passes == 2 and not any_has(f"ran/{self._name}"):
            warn_of_usage(
                f"rank {first} has twice read its share of a loader that no other rank has read; "
                f"if it is to read all the samples alone, {_ALONE}"
            )


def _well_past(batches: int) -> int:
    """Ranks that break at one step may be a few batches apart."""
    return batches + batches // 4 + 2


class CheckedLoop:
    """A loop that compares notes a few batches in, and then ever more rarely until they agree."""

    def __init__(
        self,
        loop: _native.Loop,
        peers: Peers,
        compare: Callable[[bool], bool],
        start: str,
        predates_group: bool,
    ) -> None:
        """`compare` is told whether the loop is long enough for its start to count."""
        self.confirm, self.ended_epoch = loop.confirm, loop.ended_epoch
        self._loop, self._peers, self._compare = loop, peers, compare
        self._predates_group = predates_group
        self._batches, self._next_check, self._is_settled = 0, _FIRST_CHECK, False
        self._start, self._has_ended_pass = start, False
        is_after_break = peers.latest_batches > 1 and peers.latest_start != start
        self._left = (peers.latest_start, peers.latest_batches) if is_after_break else None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._has_ended_pass:
            return next(self._loop)
        try:
            batch = next(self._loop)
        except StopIteration:
            if self._batches:
                self._end_pass()
            raise
        self._batches += 1
        if self._batches > 1:
            self._peers.latest_start, self._peers.latest_batches = self._start, self._batches
            if self._left and self._batches == _well_past(self._left[1]):
                with contextlib.suppress(_store.StoreError):
                    self._peers.note_left(*self._left)
            if self.ended_epoch():
                self._end_pass()
            elif not self._is_settled:
                self._check_now_and_then()
        return batch

    def _check_now_and_then(self) -> None:
        self._peers.batches_unchecked += 1
        if self._batches == self._next_check:
            self._next_check *= 2
            self._check(True)
        elif self._batches < _FIRST_CHECK < self._peers.batches_unchecked:
            self._check(False)

    def _end_pass(self) -> None:
        self._has_ended_pass, self._peers.latest_batches = True, 0
        if not self._is_settled:
            self._check(True, ends_pass=True)
        with contextlib.suppress(_store.StoreError):
            self._peers.check_none_left(self._start, self._batches)

    def _check(self, with_start: bool, ends_pass: bool = False) -> None:
        try:
            agrees = self._compare(with_start)
            if ends_pass and not agrees:
                self._peers.end_pass(lambda: self._compare(True), self._predates_group)
            self._is_settled = ends_pass or (agrees and with_start)
        except _store.StoreError:
            self._is_settled = True


Loop = _native.Loop | CheckedLoop
