"""A seal from an earlier method. Its finished run is reported from the records, and nothing new is generated."""

from harness.audit.reassessment import reassess_result
from harness.audit.recompute_checks import load_calibrations
from harness.ledger.records import Seal
from harness.ledger.sealing import SealMismatchError
from harness.ledger.store import Ledger
from harness.project import PREREG_DIRECTORY
from harness.registration.model import CURRENT_METHOD
from harness.runner.results import build_sealed_result
from harness.schema.results import RegistrationResult


def report_recorded_run(ledger: Ledger, seal: Seal) -> RegistrationResult:
    """Return the first finished run of `seal`, or raise `SealMismatchError` if there is none."""
    for record in ledger.list_run_results(seal.id):
        if record.seal_digest == seal.digest:
            measurement = record.measurement.model_copy(update={"reassessment": reassess_result(ledger, seal, record)})
            return build_sealed_result(ledger, seal, record, measurement, load_calibrations(ledger, record), ())
    raise SealMismatchError(
        f"{seal.id} was sealed under method {seal.registration.method}, and this release generates rollouts only under "
        f"method {CURRENT_METHOD}. Run `verdicts seal --upgrade` and commit {PREREG_DIRECTORY}/."
    )
