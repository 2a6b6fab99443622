"""Looks: the runs that generated a seal's outcomes, and whether they came before or after the seal.

A run overlaps a seal if they share a model, items and a kind of cell. The overlap is a look if it includes a steered
cell of the same behaviour, or any cell of it if the seal steers nothing. Any other overlap, such as a baseline, is only
disclosed. A run came after a seal if its start record lists that seal's digest, so the order depends on neither dates
nor branches.
"""

from typing import NamedTuple

from harness.ledger.behavior_keys import is_same_behavior
from harness.ledger.exposure import (
    count_shared_items,
    is_same_model,
    iterate_actual_exposures,
    iterate_tuning_exposures,
    list_planned_exposures,
    reveals_outcome,
)
from harness.ledger.records import Acknowledgement, Exposure, RunStartRecord, RunStopRecord, Seal, Withdrawal
from harness.ledger.store import Ledger, cache_per_ledger


class Overlap(NamedTuple):
    """The run `start` exposed `item_count` of a study's `total_item_count` items, in cells of `cell_kinds`."""

    start: RunStartRecord
    item_count: int
    total_item_count: int
    cell_kinds: tuple[str, ...]
    is_tuning: bool
    is_same_behavior: bool
    is_look: bool


def list_prior_overlaps(ledger: Ledger, seal: Seal) -> list[Overlap]:
    """Return the overlaps of `seal` with the runs that started before it was committed."""
    return [overlap for overlap in _list_overlaps(ledger, seal) if not overlap.start.follows(seal)]


def list_prior_looks(ledger: Ledger, seal: Seal) -> list[Overlap]:
    return [overlap for overlap in list_prior_overlaps(ledger, seal) if overlap.is_look]


@cache_per_ledger
def list_later_looks(ledger: Ledger, seal: Seal) -> list[RunStartRecord]:
    """Return the runs that looked after `seal` was committed. Its own runs count, unless they stopped too early."""
    starts = [start for start in ledger.list_seal_records(RunStartRecord, seal.digest) if _has_data(ledger, start)]
    starts += [overlap.start for overlap in _list_overlaps(ledger, seal) if overlap.is_look]
    return list({start.digest: start for start in starts if start.follows(seal)}.values())


def is_amended_after_data(ledger: Ledger, amendment: Seal) -> bool:
    """Return whether there was a look at `amendment`, or at a seal that it amends, before its commit."""
    for seal in ledger.get_amendment_chain(amendment)[:-1]:
        if not all(start.follows(amendment) for start in list_later_looks(ledger, seal)):
            return True
    return bool(list_prior_looks(ledger, amendment))


@cache_per_ledger
def has_dependent_records(ledger: Ledger, seal: Seal) -> bool:
    """Return whether another record depends on `seal`. If none does, it is a replaceable draft."""
    return bool(
        any(ledger.list_seal_records(kind, seal.digest) for kind in (RunStartRecord, Withdrawal, Acknowledgement))
        or any(other.amended_digest == seal.digest for other in ledger.list_records(Seal, seal.id))
        or list_later_looks(ledger, seal)
    )


def is_finished_in_format_1(ledger: Ledger, seal: Seal) -> bool:
    """Return whether the first result of the registration of `seal` has format 1, so that it keeps its standing."""
    results = ledger.list_run_results(seal.id) if seal.digest not in ledger.foreign_prefixes else []
    return bool(results) and results[0].format == 1


def _has_data(ledger: Ledger, start: RunStartRecord) -> bool:
    stop = ledger.get_run_ending(RunStopRecord, start)
    return stop is None or any(reveals_outcome(kinds, start.exposures) for kinds in stop.cell_kinds.values())


@cache_per_ledger
def _list_overlaps(ledger: Ledger, seal: Seal) -> list[Overlap]:
    """Return each overlap between a study of `seal` and a study of a run that is not its own."""
    is_format_1 = is_finished_in_format_1(ledger, seal)
    overlaps = []
    for planned in list_planned_exposures(ledger, seal):
        total_count = seal.registration.studies[planned.study_name].items.count or len(planned.letter_keys)
        for start in ledger.list_repository_records(RunStartRecord):
            for actual, is_tuning in _list_run_exposures(ledger, start) if start.seal_digest != seal.digest else ():
                if not is_same_model(planned, actual):
                    continue
                cell_kinds = tuple(kind for kind in planned.cell_kinds if kind in actual.cell_kinds)
                if not cell_kinds or not (item_count := count_shared_items(planned, actual, is_tuning)):
                    continue
                is_related = is_same_behavior(planned.behavior, actual.behavior)
                is_look = is_related and reveals_outcome(cell_kinds, list_planned_exposures(ledger, seal))
                if is_format_1:  # any shared outcome cell counted, but only within the project
                    is_look = not is_tuning and start.digest in ledger.records
                total_item_count = total_count or len(planned.items) or item_count
                item_count = min(item_count, total_item_count)
                overlaps.append(
                    Overlap(start, item_count, total_item_count, cell_kinds, is_tuning, is_related, is_look)
                )
    return overlaps


@cache_per_ledger
def _list_run_exposures(ledger: Ledger, start: RunStartRecord) -> list[tuple[Exposure, bool]]:
    """Return each exposure of `start`, with whether its items are tuning items."""
    exposures = [(exposure, False) for exposure in iterate_actual_exposures(ledger, start)]
    return exposures + [(exposure, True) for exposure in iterate_tuning_exposures(ledger, start)]
