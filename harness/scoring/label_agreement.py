"""Agreement between a scorer and human labels."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.schema.summaries import Misclassification, ScorerEvaluation


class ScoredText(NamedTuple):
    """A text with its `label` (None if unlabelled) and its `score` (None if unscorable)."""

    location: str
    text: str
    label: bool | None
    score: bool | float | None


def evaluate_scores(rows: Sequence[ScoredText]) -> ScorerEvaluation:
    """Compute the agreement and Cohen's kappa over those of `rows` that have both a label and a score.

    A score above 0.5 counts as 1.
    """
    confusion = [[0, 0], [0, 0]]
    misclassifications = []
    for row in rows:
        if row.label is None or row.score is None:
            continue
        confusion[int(row.label)][int(row.score > 0.5)] += 1
        if row.label != (row.score > 0.5):
            misclassifications.append(Misclassification(location=row.location, label=row.label, text=row.text))
    agreement, kappa = _compute_agreement_and_kappa(confusion)
    return ScorerEvaluation(
        scores=tuple(int(row.score) if isinstance(row.score, bool) else row.score for row in rows),
        agreement=agreement,
        kappa=kappa,
        confusion=confusion,
        misclassifications=tuple(misclassifications),
    )


def _compute_agreement_and_kappa(confusion: list[list[int]]) -> tuple[float | None, float | None]:
    (true_negatives, false_positives), (false_negatives, true_positives) = confusion
    row_count = true_negatives + false_positives + false_negatives + true_positives
    if not row_count:
        return None, None
    agreement = (true_positives + true_negatives) / row_count
    label_rate = (true_positives + false_negatives) / row_count
    score_rate = (true_positives + false_positives) / row_count
    chance_agreement = label_rate * score_rate + (1 - label_rate) * (1 - score_rate)
    kappa = (agreement - chance_agreement) / (1 - chance_agreement) if chance_agreement < 1 else None
    return agreement, kappa
