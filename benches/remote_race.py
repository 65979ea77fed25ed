"""The races in which some contenders read their shards over HTTP."""

import contextlib
import os
from dataclasses import dataclass, replace

from benches.bucket import APART_NOTE, SERVER_NOTE, bucket
from benches.race import Contender, Race
from benches.slow_server import Server, serving
from benches.workload import LinuxWorkload, Section, Settings

CPU_NOTE = "Its CPU time is given for each sample's worth of bytes that it sent."


@dataclass
class RemoteRace(LinuxWorkload):
    """A race over photos whose contenders take `place`, the URL or the folder of the shards."""

    race: Race
    local: Contender | None = None
    """The contender that is given the folder."""
    apart: bool = False
    """Whether the servers have a core to themselves, as a store has a machine."""

    def __post_init__(self) -> None:
        self.title = self.race.title

    def measure(self, settings: Settings) -> Section:
        with contextlib.ExitStack() as stack:
            data = stack.enter_context(bucket(settings, self.race.shard_count(settings)))
            cores = os.sched_getaffinity(0)
            stack.callback(os.sched_setaffinity, 0, cores)
            theirs = {max(cores)} if self.apart else cores
            ours = cores - theirs or cores
            os.sched_setaffinity(0, theirs)
            # One each, so that each row has its own counts. An idle server costs nothing.
            servers = [
                None if contender == self.local else stack.enter_context(serving(data.folder))
                for contender in self.race.contenders
            ]
            os.sched_setaffinity(0, ours)
            contenders = tuple(
                replace(c, options={**c.options, "place": server.url if server else data.folder})
                for c, server in zip(self.race.contenders, servers, strict=True)
            )
            note = f"{self.race.note} The shards come to {data.size / 1e6:,.0f} MB."
            race = replace(self.race, contenders=contenders, note=note)
            section = race.run(replace(settings, cores=len(ours)))
            costs = [_cost(server, data.size / data.job.samples) for server in servers]
        at = section.header.index("Rounds")
        header, *rows = (
            [*line[:at], cell, *line[at:]]
            for line, cell in zip(
                [section.header, *section.rows], ["Server µs/sample", *costs], strict=True
            )
        )
        notes = [*section.notes, APART_NOTE if self.apart else f"{SERVER_NOTE} {CPU_NOTE}"]
        return replace(section, header=header, rows=rows, notes=notes)


def _cost(server: Server | None, sample_bytes: float) -> str:
    if server is None or not (traffic := server.traffic()).body_bytes:
        return ""
    return f"{traffic.cpu_seconds / traffic.body_bytes * sample_bytes * 1e6:,.0f}"
