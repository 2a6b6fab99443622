"""Format the output of `verdicts merge`."""

from pathlib import Path

from harness.report.terminal.text import to_single_line, wrap_text
from harness.schema.summaries import MergeSummary


def format_merge_summary(source_directory: Path, summary: MergeSummary) -> str:
    warnings = []
    if summary.corrupt_count:
        warnings.append(f"Damaged lines that were left out: {summary.corrupt_count}. A run makes them again.")
    if summary.unrecorded_run_count:
        warnings.append(
            f"Runs with no record here: {summary.unrecorded_run_count}. Commit prereg/ on that machine, and pull it."
        )
    if summary.differing_direction_count:
        warnings.append(
            f"Directions that were extracted there too, with other rounding: {summary.differing_direction_count}. "
            "Reports and audits use the rollouts of both machines, and new runs here keep to this machine's directions."
        )
    counts = f"{summary.added_count} rollouts added, {summary.duplicate_count} already here."
    return "\n".join([f"{to_single_line(str(source_directory))}: {counts}", *map(wrap_text, warnings)])
