"""Checks of the RFC 3161 tokens that are stored beside seals."""

from pathlib import Path

from harness.audit.findings import Findings, create_note, create_violation
from harness.errors import VerdictsError
from harness.ledger.looks import list_later_looks
from harness.ledger.records import TIMESTAMP_SUFFIX, Seal
from harness.ledger.store import Ledger
from harness.schema.audit import Finding


def check_timestamps(ledger: Ledger, latest_seal: Seal, certificate: Path | None) -> Findings:
    """Verify the token of `latest_seal`, and of each seal that it amends, against the root in `certificate`."""
    for seal in ledger.get_amendment_chain(latest_seal):
        token_path = (ledger.root / seal.path).with_suffix(TIMESTAMP_SUFFIX)
        if not token_path.is_file():
            continue
        if certificate:
            yield _verify_token(ledger, seal, token_path, certificate)
        else:
            yield create_note(f"{token_path.name} is a timestamp; name its authority with --certificate to verify it")


def _verify_token(ledger: Ledger, seal: Seal, token_path: Path, certificate: Path) -> Finding:
    from harness.ledger.timestamp import load_root_certificates, verify_timestamp  # slow to import

    root_certificates = load_root_certificates(certificate)
    try:
        token_time = verify_timestamp(seal, token_path, root_certificates).isoformat(timespec="seconds")
    except VerdictsError as error:
        return create_violation("timestamp", seal, str(error))
    text = f"{token_path.name} is verified: the seal existed by {token_time}"
    if any(start.time < token_time for start in list_later_looks(ledger, seal)):
        text += ", which is after a run began"
    return create_note(text)
