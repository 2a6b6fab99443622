"""The result of running a registration, as `--verdicts-json` prints it."""

from typing import Annotated, Literal

from harness.schema.base import StoredModel, json_key
from harness.schema.measurements import Measurement

Prediction = Literal["live", "die", "inconclusive"]
# In ascending order.
Standing = Literal["exploratory", "unverifiable", "amended", "replication", "post hoc", "confirmatory"]


class PrimaryVerdict(StoredModel):
    """The verdict of the first complete run, which no later run replaces."""

    seal: Annotated[str, json_key("seal")]
    verdict: Annotated[str, json_key("verdict")]
    prediction: Annotated[Prediction, json_key("prediction")]


class RivalSummary(StoredModel):
    """Another registration on the same question. `was_seen` says whether a look preceded the choice between them."""

    id: Annotated[str, json_key("id")]
    live: Annotated[tuple[str, ...], json_key("live")]
    verdict: Annotated[str | None, json_key("verdict")]
    withdrawal_reason: Annotated[str | None, json_key("withdrawn")]
    was_seen: Annotated[bool, json_key("seen")]


class AcknowledgementSummary(StoredModel):
    """An author's `reason` for some `findings`, which are quoted as they read at the time."""

    reason: Annotated[str, json_key("reason")]
    findings: Annotated[tuple[str, ...], json_key("findings")]


class Disclosures(StoredModel):
    """What every output shows beside a standing."""

    standing_reason: Annotated[str, json_key("standing_reason")] = ""
    rivals: Annotated[tuple[RivalSummary, ...], json_key("rivals")] = ()
    acknowledgements: Annotated[tuple[AcknowledgementSummary, ...], json_key("acknowledgements")] = ()


class RegistrationResult(Disclosures, Measurement):
    """A registration's measurement. `primary` is set if an earlier run has already decided the registration."""

    id: Annotated[str, json_key("id")]
    claim: Annotated[str, json_key("claim")]
    live: Annotated[tuple[str, ...], json_key("live")]
    die: Annotated[tuple[str, ...], json_key("die")]
    prediction: Annotated[Prediction, json_key("prediction")]
    standing: Annotated[Standing, json_key("standing")]
    seal: Annotated[str | None, json_key("seal")]
    primary: Annotated[PrimaryVerdict | None, json_key("primary")] = None
    notes: Annotated[tuple[str, ...], json_key("notes")] = ()

    @property
    def passed(self) -> bool:
        return self.prediction == "live" and (self.primary is None or self.primary.prediction == "live")
