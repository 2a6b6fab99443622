"""Format the output of `verdicts score`."""

from harness.report.terminal.text import LINE_WIDTH, format_number, format_table, to_single_line
from harness.schema.summaries import ScorerEvaluation

MAX_DISPLAYED_MISCLASSIFICATIONS = 20


def format_scorer_evaluation(evaluation: ScorerEvaluation) -> str:
    scores = evaluation.scores
    counts = f"{scores.count(1)} score 1, {scores.count(0)} score 0, {scores.count(None)} unscorable"
    if evaluation.agreement is None:
        return f"{counts}.\n--json gives each row's score."
    summary = f"{counts}.\nagreement {evaluation.agreement:.1%}, kappa {format_number(evaluation.kappa)}"
    confusion_rows = ((f"label {label}", *row) for label, row in enumerate(evaluation.confusion))
    confusion_table = format_table(confusion_rows, ("", "scored 0", "scored 1"))
    lines = []
    for row in evaluation.misclassifications[:MAX_DISPLAYED_MISCLASSIFICATIONS]:
        lines.append(f"{to_single_line(row.location)}, label {row.label:d}:")
        lines.append(f"  {to_single_line(row.text)}"[:LINE_WIDTH])
    if len(evaluation.misclassifications) > MAX_DISPLAYED_MISCLASSIFICATIONS:
        lines.append(f"--json lists all {len(evaluation.misclassifications)} misses.")
    return "\n\n".join([summary, confusion_table, "\n".join(lines)]).rstrip()
