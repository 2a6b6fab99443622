"""The rollouts of a recorded run as flat dicts, which `load_rollouts` returns."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.ledger.store import Ledger
from harness.project import RUNS_DIRECTORY
from harness.report.loader import load_reports
from harness.schema.outcomes import INVALID_REASON_LABELS, VALID, CellOutcomes, OutcomeTable, parse_row_id


def list_flat_rollouts(ledger: Ledger, registration_id: str) -> list[dict[str, Any]]:
    """Return a dict for each row of each cell in the run of `registration_id` that reports show."""
    reports, _ = load_reports(ledger, registration_id.__eq__, include_transcripts=True, include_plots=False)
    if not reports:
        raise VerdictsError(
            f"There is no registration {registration_id} in {ledger.root}. Pass SPEC/CASE, as `verdicts audit` lists "
            "them."
        )
    report = reports[0]
    if not report.measurement:
        raise VerdictsError(f"{registration_id} has no recorded result. Run it with pytest --verdicts.")
    flat_rollouts = []
    for study_name, table in report.tables.items():
        for column in table.columns:
            if not (episodes := report.episodes.get((study_name, column.cell))):
                raise VerdictsError(
                    f"{RUNS_DIRECTORY}/ lacks the recorded rollouts of {registration_id} in the cell {column.cell}. "
                    "Copy them from the machine that ran it, with `verdicts merge`."
                )
            flat_rollouts += [{"study": study_name} | fields for fields in _flatten_cell(table, column, episodes)]
    return flat_rollouts


def _flatten_cell(table: OutcomeTable, column: CellOutcomes, episodes: Sequence[Episode]) -> Iterator[dict[str, Any]]:
    cell, scores, validity = column.cell, column.get_scores(), column.get_validity()
    for index, episode in enumerate(episodes):
        item_id, sample_index = parse_row_id(table.items[index])
        yield {
            "frame": cell.frame,
            "direction": cell.direction,
            "layer": cell.layer,
            "dose": cell.dose,
            "ablate": cell.ablate,
            "phase": cell.phase,
            "readout": cell.readout and cell.readout.kind,
            "item": item_id,
            "sample": sample_index,
            "cluster": table.clusters[index] if table.clusters else None,
            "prompt": episode.request,
            "answer": episode.answer,
            "score": scores[index],
            "valid": validity[index] == VALID,
            "invalid_reason": INVALID_REASON_LABELS.get(validity[index]),
            "status": episode.status,
            "truncated": episode.truncated,
            "turn_count": len(episode.turns),
            "tool_call_count": len(episode.tool_calls),
            "tool_calls": json.dumps([{"name": call.name, "arguments": call.arguments} for call in episode.tool_calls]),
        } | {key: values[index] for key, values in column.values.items()}
