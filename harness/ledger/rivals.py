"""Rivals: registrations that ask the same question, among which an author could choose after a look.

A question is a model, a behaviour, an arm, and the instruments with their frames. Predictions, rules, items, doses and
seeds are not part of it. A comparison of several studies is another question than that of any one of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from harness.instruments.roster import Roster
from harness.ledger.behavior_keys import is_same_behavior
from harness.ledger.exposure import is_same_model, list_planned_exposures
from harness.ledger.looks import has_dependent_records, list_later_looks
from harness.ledger.records import RunResultRecord, RunStartRecord, Seal, Withdrawal
from harness.ledger.store import Ledger, cache_per_ledger


class Rival(NamedTuple):
    """Another registration on the same question.

    Attributes:
        name: Its id, followed by its project's directory if that is another project.
        seal: The latest of its seals that asks the question.
        result: Its first result on the question.
        was_seen: Whether there was a look at its outcomes while it and the other registration were both open.
    """

    name: str
    seal: Seal
    result: RunResultRecord | None
    withdrawal: Withdrawal | None
    was_seen: bool

    @property
    def is_unreported(self) -> bool:
        """Whether its outcomes were seen, and it has no verdict on record."""
        return self.was_seen and self.result is None


class _QuestionForm(NamedTuple):
    """A question without its model and behaviour. Each of `instruments` is a kind, an arm and frames."""

    instruments: set[tuple[str, ...]]
    compares_studies: bool
    roster_claim: str | None


@cache_per_ledger
def list_rivals(ledger: Ledger, seal: Seal) -> list[Rival]:
    """Return the rivals of the registration whose latest seal is `seal`, sorted by name."""
    chain = ledger.get_amendment_chain(seal)
    seals_by_name: dict[str, list[Seal]] = defaultdict(list)
    for other in ledger.list_repository_records(Seal):
        if any(is_same_question(ledger, own, other) for own in chain) and not _is_discarded(ledger, other):
            seals_by_name[ledger.describe_registration(other)].append(other)
    seals_by_name.pop(seal.id, None)
    return [_build_rival(ledger, chain, name, seals) for name, seals in sorted(seals_by_name.items())]


def is_same_question(ledger: Ledger, first: Seal, second: Seal) -> bool:
    return _get_question_form(ledger, first) == _get_question_form(ledger, second) and any(
        is_same_model(one, other) and is_same_behavior(one.behavior, other.behavior)
        for one, other in product(list_planned_exposures(ledger, first), list_planned_exposures(ledger, second))
    )


@cache_per_ledger
def _get_question_form(ledger: Ledger, seal: Seal) -> _QuestionForm:
    studies, analysis = seal.registration.studies, seal.registration.analysis
    instruments = list(analysis.iterate_instruments())
    return _QuestionForm(
        {(instrument.kind, studies[instrument.study].arm, *instrument.frames) for instrument in instruments},
        compares_studies=len({instrument.study for instrument in instruments}) > 1,
        roster_claim=analysis.universal if isinstance(analysis, Roster) else None,
    )


def _is_discarded(ledger: Ledger, seal: Seal) -> bool:
    is_present = seal.digest in ledger.working_tree_digests or ledger.is_committed(seal)
    return not is_present and not has_dependent_records(ledger, seal)


def _build_rival(ledger: Ledger, chain: Sequence[Seal], name: str, seals: list[Seal]) -> Rival:
    seals.sort(key=lambda seal: (len(ledger.get_amendment_chain(seal)), seal.digest))
    results = [result for seal in seals for result in ledger.list_seal_records(RunResultRecord, seal.digest)]
    withdrawals = (record for seal in seals for record in ledger.list_seal_records(Withdrawal, seal.digest))
    was_seen = any(_is_choice_open(start, chain, seals) for seal in seals for start in list_later_looks(ledger, seal))
    first_result = min(results, key=ledger.get_result_sort_key, default=None)
    return Rival(name, seals[-1], first_result, next(withdrawals, None), was_seen)


def _is_choice_open(start: RunStartRecord, chain: Sequence[Seal], rival_seals: Sequence[Seal]) -> bool:
    """Return whether a seal in `chain` preceded `start`, and had not already been preferred to `rival_seals`."""

    def is_withdrawn(seals: Sequence[Seal]) -> bool:
        return any(seal.digest in start.withdrawn_seals for seal in seals)

    return any(map(start.follows, chain)) and (is_withdrawn(chain) or not is_withdrawn(rival_seals))
