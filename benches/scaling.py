"""The workload that runs one race on 1, 2, 4 ... threads."""

from dataclasses import dataclass, replace

from benches.race import Entry, Race
from benches.workload import Section, Settings, progress, verdict

EFFICIENCY = 0.8


@dataclass(frozen=True)
class Scaling:
    race: Race

    def run(self, settings: Settings) -> Section:
        counts = [*(2**power for power in range((settings.cores - 1).bit_length())), settings.cores]
        results = {}
        for threads in counts:
            progress(f" {threads} threads")
            results[threads], _ = self.race.play(replace(settings, cores=threads))
        timed = [number for number, entry in enumerate(results[1]) if entry.turns]
        rows = [
            [
                self.race.contenders[number].label,
                *(_cell(entries[number], results[1][number], n) for n, entries in results.items()),
            ]
            for number in timed
        ]
        notes = [
            "Samples a second in the train workload, and in brackets the efficiency: the rate for "
            "each thread or worker, over that of one alone. All cores are open to every run.",
            f"Data: {settings.photos.description}; a pass grows with the threads. Medians of "
            f"{settings.rounds} alternating rounds. Cores: {settings.cores}.",
        ]
        if (all_cores := results[settings.cores][0]).turns and results[1][0].turns:
            is_met = all_cores.rate >= EFFICIENCY * settings.cores * results[1][0].rate
            notes.append(f"Target: {EFFICIENCY:.0%} on all cores, {verdict(is_met)}.")
        failed = any(entry.failed for entries in results.values() for entry in entries)
        header = ["Reader", "1 thread", *map(str, counts[1:])]
        return Section("Thread scaling", header, rows, notes, failed)


def _cell(entry: Entry, alone: Entry, threads: int) -> str:
    if not entry.turns:
        return entry.absence or ""
    efficiency = f" ({entry.rate / threads / alone.rate:.0%})" if threads > 1 else ""
    return f"{entry.rate:,.0f}{efficiency}"
