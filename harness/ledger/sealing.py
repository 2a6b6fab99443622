"""Write seals and withdrawals, and find the seal under which a spec may run."""

from harness._utils.atomic_write import write_atomic
from harness.errors import VerdictsError
from harness.ledger.diff import apply_sealed_defaults, describe_changes, list_explicit_fields, map_equivalent_imports
from harness.ledger.item_keys import build_sealed_item_keys
from harness.ledger.looks import has_dependent_records
from harness.ledger.records import (
    MARKDOWN_SUFFIX,
    PREREG_DIRECTORY,
    SEAL_ATTACHMENT_SUFFIXES,
    CorruptRecordError,
    Seal,
    SealMetadata,
    Withdrawal,
    add_digest,
    write_record,
)
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.seal_markdown import render_seal_markdown
from harness.ledger.secret_scan import find_registration_secret
from harness.ledger.store import Ledger
from harness.registration.model import CURRENT_METHOD, Registration

REASON_PLACEHOLDER = "REASON"  # in the commands that findings name


class SealMismatchError(VerdictsError):
    """The spec has no seal, or differs from its seal. It can still run as an exploration."""


def get_matching_seal(ledger: Ledger, registration: Registration, inputs: ResolvedInputs) -> Seal:
    """Return the seal that the resolved `registration` matches, or raise `SealMismatchError`.

    The import statements of a format-1 seal are added to `inputs.code_by_digest`, so that its functions can be loaded.
    """
    seal = _get_verified_seal(ledger, registration.id)
    if seal is None:
        raise SealMismatchError(
            f"{registration.id} is not sealed. Run `verdicts seal` and commit {PREREG_DIRECTORY}/, "
            "or run with --explore."
        )
    if edits := _describe_edits(registration, inputs, seal):
        command = "verdicts seal" if _is_draft(ledger, seal) else 'verdicts seal --amend "the reason"'
        raise SealMismatchError(
            f"{registration.id} has changed since it was sealed:{edits}\n"
            f"Undo the change, or run `{command}` and commit {PREREG_DIRECTORY}/, or run with --explore."
        )
    for digest in map_equivalent_imports(seal).values():
        inputs.code_by_digest.setdefault(digest, seal.metadata.code_by_digest[digest])
    return seal


def write_seal(
    ledger: Ledger, registration: Registration, inputs: ResolvedInputs, reason: str | None = None
) -> tuple[Seal, str]:
    """Seal the resolved `registration`, and return its seal with a description of what was done.

    If it differs from an existing seal, a `reason` makes the new seal an amendment. Without a `reason` the existing
    seal must be a draft, and is replaced.
    """
    existing_seal = _get_verified_seal(ledger, registration.id)
    if existing_seal is None:
        return _write_seal_files(ledger, _build_original_seal(registration, inputs), inputs), "sealed"
    edits = _describe_edits(registration, inputs, existing_seal)
    if not edits:
        return existing_seal, "unchanged"
    if reason:
        amendment = _build_amendment(registration, inputs, existing_seal, reason)
        return _write_seal_files(ledger, amendment, inputs), f"amended{edits}"
    if not _is_draft(ledger, existing_seal):
        raise VerdictsError(
            f"{registration.id} has changed, and its seal can no longer be replaced:{edits}\n"
            'Undo the change, or record it with `verdicts seal --amend "the reason"`.'
        )
    seal = _write_seal_files(ledger, _build_original_seal(registration, inputs), inputs)
    _delete_seal_files(ledger, existing_seal)
    return seal, f"sealed in place of its draft{edits}"


def upgrade_seal(ledger: Ledger, seal: Seal, registration: Registration, inputs: ResolvedInputs) -> tuple[Seal, str]:
    """Amend `seal` to the current method and defaults, and return the amendment with a description of the changes.

    Args:
        registration: The resolved spec, which must match `seal`.
    """
    reason = f"Upgrade from method {seal.registration.method} to method {CURRENT_METHOD}."
    amendment = _build_original_seal(registration, inputs)
    amendment = amendment.model_copy(update={"amended_digest": seal.digest, "reason": reason})
    code_by_digest = seal.metadata.code_by_digest | inputs.code_by_digest
    changes = describe_changes(seal.registration, amendment.registration, code_by_digest)
    return _write_seal_files(ledger, amendment, inputs), "upgraded" + "".join(f"\n  {change}" for change in changes)


def preview_seal(ledger: Ledger, registration: Registration, inputs: ResolvedInputs) -> Seal:
    """Return the seal or amendment that would be written for `registration`, which matches no seal."""
    existing_seal = ledger.get_current_seal(registration.id)
    if existing_seal is None or _is_draft(ledger, existing_seal):
        return _complete_seal(ledger, _build_original_seal(registration, inputs), inputs)
    return _complete_seal(ledger, _build_amendment(registration, inputs, existing_seal, ""), inputs)


def get_withdrawal_reason(ledger: Ledger, id: str) -> str | None:
    """Return the reason why registration `id` was withdrawn, or None if it was not."""
    return next((withdrawal.reason for withdrawal in ledger.list_records(Withdrawal, id)), None)


def write_withdrawal(ledger: Ledger, id: str, reason: str) -> Withdrawal:
    seal = ledger.get_current_seal(id)
    if seal is None:
        raise VerdictsError(f"There is no registration {id}. Pass NAME/CASE, as `verdicts audit` lists them.")
    check_reason("A withdrawal", reason)
    return write_record(ledger.root, Withdrawal(id=id, seal_digest=seal.digest, reason=reason))


def check_reason(subject: str, reason: str) -> None:
    """Raise unless the author has written a `reason`. `subject` starts the error message."""
    if reason.strip() in ("", REASON_PLACEHOLDER):
        raise VerdictsError(f"{subject} needs a reason, got {reason!r}.")


def _get_verified_seal(ledger: Ledger, id: str) -> Seal | None:
    """Return the current seal of registration `id`. Raise if a record is unreadable or a required seal is absent."""
    for path, error in ledger.read_errors.items():
        if path.startswith(f"{PREREG_DIRECTORY}/{id}/"):
            if isinstance(error, CorruptRecordError):
                raise VerdictsError(f"{error}. Restore it from git with `verdicts restore`.")
            raise VerdictsError(f"{error}.")
    for seal in ledger.list_records(Seal, id):
        if seal.digest not in ledger.working_tree_digests and has_dependent_records(ledger, seal):
            raise VerdictsError(
                f"{seal.path} is not in the working tree, but a record depends on it. Merge the branch that has it, "
                "or run `verdicts restore`. A seal with data can be amended, but not replaced."
            )
    return ledger.get_current_seal(id)


def _is_draft(ledger: Ledger, seal: Seal) -> bool:
    return not seal.amended_digest and not has_dependent_records(ledger, seal)


def _describe_edits(registration: Registration, inputs: ResolvedInputs, seal: Seal) -> str:
    """Return the differences between `seal` and `registration` as indented lines, or "" if they match."""
    code_by_digest = seal.metadata.code_by_digest | inputs.code_by_digest
    changes = describe_changes(seal.registration, apply_sealed_defaults(registration, seal), code_by_digest)
    if changes:
        changes += inputs.prompts.describe_encoding_changes(seal.registration.model_dump_json())
    for version in (registration, seal.registration) if changes else ():
        if finding := find_registration_secret(version, code_by_digest):
            changes = ["The differences are not shown, because one version has a credential.", finding]
    return "".join(f"\n  {change}" for change in changes)


def _build_original_seal(registration: Registration, inputs: ResolvedInputs) -> Seal:
    return Seal(
        id=registration.id,
        registration=registration.model_copy(update={"method": CURRENT_METHOD}),
        metadata=SealMetadata(
            explicit_fields=tuple(list_explicit_fields(registration)), code_by_digest=inputs.code_by_digest
        ),
    )


def _build_amendment(registration: Registration, inputs: ResolvedInputs, amended_seal: Seal, reason: str) -> Seal:
    """Return a seal of `registration` that keeps the method, defaults and import statements of `amended_seal`."""
    sealed_digests = map_equivalent_imports(amended_seal)
    code_by_digest = {}
    for digest, source in inputs.code_by_digest.items():
        if sealed_digest := sealed_digests.get(digest):
            code_by_digest[sealed_digest] = amended_seal.metadata.code_by_digest[sealed_digest]
        else:
            code_by_digest[digest] = source
    return Seal(
        id=registration.id,
        registration=apply_sealed_defaults(registration, amended_seal),
        amended_digest=amended_seal.digest,
        reason=reason,
        metadata=SealMetadata(explicit_fields=tuple(list_explicit_fields(registration)), code_by_digest=code_by_digest),
    )


def _complete_seal(ledger: Ledger, seal: Seal, inputs: ResolvedInputs) -> Seal:
    """Return `seal` with its item keys and its digest."""
    studies = seal.registration.studies
    item_keys = {name: build_sealed_item_keys(ledger, study.items, inputs.prompts) for name, study in studies.items()}
    return add_digest(seal.model_copy(update={"item_keys": item_keys}))


def _write_seal_files(ledger: Ledger, seal: Seal, inputs: ResolvedInputs) -> Seal:
    """Write `seal` and its Markdown page, and return it with its digest."""
    seal = write_record(ledger.root, _complete_seal(ledger, seal, inputs))
    write_atomic((ledger.root / seal.path).with_suffix(MARKDOWN_SUFFIX), render_seal_markdown(seal).encode())
    return seal


def _delete_seal_files(ledger: Ledger, seal: Seal) -> None:
    """Delete `seal` after its attachments, so that an interruption leaves no attachment without a seal."""
    seal_file = ledger.root / seal.path
    for suffix in SEAL_ATTACHMENT_SUFFIXES:
        seal_file.with_suffix(suffix).unlink(missing_ok=True)
    seal_file.unlink(missing_ok=True)
