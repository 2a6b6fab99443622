"""The layer and doses that a study steers with."""

from typing import Annotated

from harness.schema.base import StoredModel, json_key
from harness.schema.measurements import GateFailure
from harness.schema.outcomes import OutcomeTable


class Calibration(StoredModel):
    """The result of a study's calibration stage.

    Attributes:
        matched_doses: The doses of second interventions that instruments matched to the study's dose, by key.
        failure: The gate that closed the study, if calibration failed.
        tuning_table: Every outcome that calibration read, on the pilot's or the match items.
        median_norms: The median residual norm by layer, from which a pilot derives its doses.
    """

    layer_count: Annotated[int, json_key("depth")] = 0
    layer: Annotated[int | None, json_key("layer")] = None
    doses: Annotated[tuple[float, ...], json_key("doses")] = ()
    matched_doses: Annotated[dict[str, float], json_key("matched")] = {}
    failure: Annotated[GateFailure | None, json_key("failure")] = None
    tuning_table: Annotated[OutcomeTable | None, json_key("seen")] = None
    median_norms: Annotated[dict[int, float], json_key("norms")] = {}

    def has_same_selection(self, other: "Calibration") -> bool:
        """Return whether `other` selects the same layer and doses, or fails the same gate."""
        return (
            self.layer == other.layer
            and self.doses == other.doses
            and self.matched_doses == other.matched_doses
            and (self.failure and self.failure.gate) == (other.failure and other.failure.gate)
        )

    def get_runtime_warning(self, table: OutcomeTable) -> str | None:
        """Return a warning if the doses were selected in another runtime than the one that generated `table`."""
        if not self.tuning_table or not table.runtime_ids:
            return None
        if other_runtime_ids := sorted(self.tuning_table.runtime_ids - table.runtime_ids):
            return f"the doses were chosen in another numeric setting: {'; '.join(other_runtime_ids)}"
        return None
