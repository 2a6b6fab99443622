"""The record files under `prereg/`. Each file name contains the digest of its content, so every edit is detectable."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import Field, ValidationError

from harness._utils.atomic_write import write_atomic
from harness._utils.hashing import compute_digest
from harness._utils.registry import UnknownExtensionError
from harness.errors import VerdictsError
from harness.ledger.function_source import compute_code_digest
from harness.ledger.secret_scan import check_no_secret, find_text_secret
from harness.project import PREREG_DIRECTORY as PREREG_DIRECTORY
from harness.registration.model import CURRENT_METHOD, Registration
from harness.schema.base import StoredModel, json_key
from harness.schema.calibration import Calibration
from harness.schema.cells import Cell
from harness.schema.fingerprints import ModelFingerprint, TensorIdentity
from harness.schema.measurements import Measurement
from harness.schema.outcomes import OutcomeTable, ValidityString
from harness.schema.results import Standing

CURRENT_FORMAT = 2  # every stored field that format 1 lacks has a default
SUPPORTED_FORMATS = (1, 2)
UNDIGESTED_KEYS = ("digest", "hints")
MAX_EXACT_NUMBER_LENGTH = 17  # 15 digits and ".0"; RFC 8785 rejects an integer above 2**53

# These are not valid registration names, so they cannot collide with one.
EXPLORATION_DIRECTORY = "_explored"
PROJECT_ID = "_project"  # stands for the files and logs that belong to no registration
SHORT_DIGEST_LENGTH = 12
MARKDOWN_SUFFIX = ".md"
TIMESTAMP_SUFFIX = ".tsr"
SEAL_ATTACHMENT_SUFFIXES = (MARKDOWN_SUFFIX, TIMESTAMP_SUFFIX)


class UnreadableRecordError(VerdictsError):
    """A file cannot be parsed as a record. The message has no final period, because it is also a finding's text."""


class CorruptRecordError(UnreadableRecordError):
    """A file's content is not a record, or does not match its digest or its path."""


class UnsupportedFormatError(UnreadableRecordError):
    """A record matches its `digest`, but reading it needs a newer release or an extension that is not installed."""

    def __init__(self, message: str, digest: str = "") -> None:
        super().__init__(message)
        self.digest = digest


class Record(StoredModel):
    """A file of the registration `id`. `digest` is empty until `add_digest` or `write_record` sets it."""

    KIND: ClassVar[str]  # the stored `kind`, which is also the prefix of the file name

    id: Annotated[str, json_key("id")]
    digest: Annotated[str, json_key("digest")] = ""
    format: Annotated[int, Field(exclude=True)] = CURRENT_FORMAT  # that of the file which was read

    @property
    def directory(self) -> str:
        """The record's directory, relative to `PREREG_DIRECTORY`."""
        return self.id

    @property
    def path(self) -> str:
        """The record's POSIX path, relative to the project root."""
        return f"{PREREG_DIRECTORY}/{self.directory}/{self.KIND}-{self.digest[:SHORT_DIGEST_LENGTH]}.json"


class SealMetadata(StoredModel):
    """Data that a seal's digest does not cover, because equivalent seals may differ in it.

    Attributes:
        explicit_fields: The dotted paths of the fields that the author set.
        code_by_digest: The source of each part of a sealed function.
    """

    explicit_fields: Annotated[tuple[str, ...], json_key("written")] = ()
    code_by_digest: Annotated[dict[str, str], json_key("code")] = {}


class SealedItemKeys(StoredModel):
    """Keys of a study's items that do not follow from their ids.

    Attributes:
        letter_keys: The hash of each item's letters and digits, sorted.
        other_hashes: The content hashes of remote items, and of other spellings that format-1 runs used.
    """

    letter_keys: Annotated[tuple[str, ...], json_key("letters")]
    other_hashes: Annotated[tuple[str, ...], json_key("hashes")]


class Seal(Record):
    """A resolved registration. An amendment also has the digest of the seal that it amends, and a `reason`."""

    KIND = "seal"

    registration: Annotated[Registration, json_key("registration")]
    amended_digest: Annotated[str | None, json_key("amends")] = None
    reason: Annotated[str | None, json_key("reason")] = None
    item_keys: Annotated[dict[str, SealedItemKeys], json_key("item_keys")] = {}  # by study name
    metadata: Annotated[SealMetadata, json_key("hints")] = SealMetadata()


class BehaviorKeys(StoredModel):
    """Hashes that identify a behaviour.

    Attributes:
        scorer_terms: A hash of each phrase, pattern or string literal in the scorer.
        contrast_rows: A hash of each positive example, or of an imported vector.
        directions: The projection fingerprint of the direction at each steered layer.
    """

    scorer_digest: Annotated[str, json_key("scorer")]
    scorer_terms: Annotated[tuple[str, ...], json_key("terms")]
    contrast_rows: Annotated[tuple[str, ...], json_key("contrast")]
    directions: Annotated[tuple[tuple[float, ...], ...], json_key("directions")] = ()


class Exposure(StoredModel):
    """The outcome cells of one study, identified by model, behaviour, item content and cell kind.

    Attributes:
        is_local: Whether `model_id` is the name of a local directory.
        source_digest: The SHA-256 of the item file, if it is remote.
        items: The content hash of each item, sorted.
        letter_keys: The hash of each item's letters and digits, sorted.
    """

    study_name: Annotated[str, json_key("study")]
    model_id: Annotated[str, json_key("model")]
    is_local: Annotated[bool, json_key("local")]
    tensors_digest: Annotated[str | None, json_key("tensors")]
    source_digest: Annotated[str | None, json_key("source")]
    items: Annotated[tuple[str, ...], json_key("items")]
    cell_kinds: Annotated[tuple[str, ...], json_key("kinds")]
    tensor_identity: Annotated[TensorIdentity | None, json_key("tensor_identity")] = None
    letter_keys: Annotated[tuple[str, ...], json_key("letters")] = ()
    behavior: Annotated[BehaviorKeys | None, json_key("behavior")] = None

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class RunBoundaryRecord(Record):
    """A record that explorations write too. For those, `seal_digest` is None."""

    seal_digest: Annotated[str | None, json_key("seal")]

    @property
    def directory(self) -> str:
        return self.id if self.seal_digest else EXPLORATION_DIRECTORY


class RunStartRecord(RunBoundaryRecord):
    """The start of a run, written before anything is generated.

    Attributes:
        fingerprints: The model's fingerprint, by study name.
        committed_seals: The digests of the project's seals that were committed when the run started.
        foreign_seals: The same for the repository's other projects.
        withdrawn_seals: The digests of the seals that were withdrawn by then.
        tuning_exposures: The exposures of the items that calibration runs.
        previous_records: The digests of this registration's earlier run records.
        data_files: The columns that were read, by path relative to the project root. A replay loads these files.
        data_encodings: The encoding that the spec names for a file, by the same path.
        model_directories: The path of each local model relative to the project root, by study name.
    """

    KIND = "start"

    harness_version: Annotated[str, json_key("harness")]
    decision_code_digest: Annotated[str, json_key("code")]
    time: Annotated[str, json_key("time")]
    nonce: Annotated[str, json_key("nonce")]
    fingerprints: Annotated[dict[str, ModelFingerprint], json_key("weights")]
    committed_seals: Annotated[tuple[str, ...], json_key("seals")]
    previous_records: Annotated[tuple[str, ...], json_key("earlier")]
    exposures: Annotated[tuple[Exposure, ...], json_key("exposure")]
    data_files: Annotated[dict[str, tuple[str, ...]], json_key("files")] = {}
    data_encodings: Annotated[dict[str, str], json_key("encodings"), Field(exclude_if=lambda value: not value)] = {}
    model_directories: Annotated[dict[str, str], json_key("folders")] = {}
    foreign_seals: Annotated[tuple[str, ...], json_key("foreign_seals")] = ()
    withdrawn_seals: Annotated[tuple[str, ...], json_key("withdrawn_seals")] = ()
    tuning_exposures: Annotated[tuple[Exposure, ...], json_key("tuning")] = ()

    def follows(self, seal: Seal) -> bool:
        """Return whether the run started after `seal` was committed."""
        return (
            seal.digest == self.seal_digest or seal.digest in self.committed_seals or seal.digest in self.foreign_seals
        )


class RunStopRecord(RunBoundaryRecord):
    """The early end of a run that has no result record. A killed run has none, and counts as having generated all.

    Attributes:
        cell_kinds: The kinds of outcome cell that had a rollout in the log by then, by study name.
    """

    KIND = "stop"

    start_digest: Annotated[str, json_key("start")]
    cell_kinds: Annotated[dict[str, tuple[str, ...]], json_key("kinds")]


class CalibrationRecord(Record):
    """A study's layer, doses and directions, written before any outcome cell is generated."""

    KIND = "choice"

    seal_digest: Annotated[str, json_key("seal")]
    start_digest: Annotated[str, json_key("start")]
    study_name: Annotated[str, json_key("study")]
    calibration: Annotated[Calibration, json_key("point")]
    direction_fingerprints: Annotated[dict[str, tuple[float, ...]], json_key("directions")]


class RunResultRecord(Record):
    """The outcomes and verdict of a complete run. `calibration_digests` and `tables` are keyed by study name."""

    KIND = "finish"

    seal_digest: Annotated[str, json_key("seal")]
    start_digest: Annotated[str, json_key("start")]
    calibration_digests: Annotated[dict[str, str], json_key("choices")]
    tables: Annotated[dict[str, OutcomeTable], json_key("tables")]
    measurement: Annotated[Measurement, json_key("measurement")]


class CellValidity(StoredModel):
    study_name: Annotated[str, json_key("study")]
    cell: Annotated[Cell, json_key("cell")]
    validity: Annotated[ValidityString, json_key("validity")]


class ValidityRecord(Record):
    """The answers that `method` finds invalid in the log of a run that finished under an earlier method."""

    KIND = "validity"

    seal_digest: Annotated[str, json_key("seal")]
    result_digest: Annotated[str, json_key("finish")]
    method: Annotated[int, json_key("method")]
    cells: Annotated[tuple[CellValidity, ...], json_key("cells")]


class Withdrawal(Record):
    KIND = "withdrawal"

    seal_digest: Annotated[str, json_key("seal")]
    reason: Annotated[str, json_key("reason")]


class Acknowledgement(Record):
    """An author's statement that findings of the audit are true. `seal_digest` is None if `id` is `PROJECT_ID`.

    Attributes:
        findings: The text of each acknowledged finding, by its key.
        standing: The standing that those findings give, which the registration never exceeds afterwards.
    """

    KIND = "acknowledgement"

    seal_digest: Annotated[str | None, json_key("seal")]
    reason: Annotated[str, json_key("reason")]
    findings: Annotated[dict[str, str], json_key("findings")]
    standing: Annotated[Standing, json_key("standing")]


# The record types that have a `seal_digest`.
SEAL_DEPENDENT_TYPES = (
    RunStartRecord,
    RunStopRecord,
    CalibrationRecord,
    RunResultRecord,
    ValidityRecord,
    Withdrawal,
    Acknowledgement,
)
RECORD_TYPES_BY_KIND: dict[str, type[Record]] = {
    record_type.KIND: record_type for record_type in (Seal, *SEAL_DEPENDENT_TYPES)
}
RecordT = TypeVar("RecordT", bound=Record)


def add_digest(record: RecordT) -> RecordT:
    """Return a copy of `record` with the digest that it has when written in `CURRENT_FORMAT`."""
    return record.model_copy(
        update={"digest": _compute_record_digest(_serialize_record(record)), "format": CURRENT_FORMAT}
    )


def write_record(root: Path, record: RecordT) -> RecordT:
    """Write `record` under the project `root` and return it with its digest. A repeated call writes the same file."""
    check_no_secret(find_text_secret({"The reason": getattr(record, "reason", None)}))
    record = add_digest(record)
    content = json.dumps(_serialize_record(record), indent=1, ensure_ascii=False) + "\n"
    write_atomic(root / record.path, content.encode())
    return record


@lru_cache(maxsize=4096)
def parse_record(path: str, content: bytes) -> Record:
    """Parse and verify `content`, which is the file at the project-relative `path`.

    The digest is computed from the stored JSON, so a later change of the schema does not affect it.

    Raises:
        CorruptRecordError: The file is not a record, or was edited or moved.
        UnsupportedFormatError: The record is intact, but this installation cannot read it.
    """
    try:
        stored = json.loads(content, parse_float=_parse_number)
        is_intact = _has_plain_digest(stored) or stored["digest"] == _compute_record_digest(stored)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise CorruptRecordError(f"{path} is damaged: it is not a record") from None
    if not is_intact:
        raise CorruptRecordError(f"{path} was edited: its content does not match its digest")
    record = _validate_record(path, stored)
    if record.path != path:
        raise CorruptRecordError(f"{path} was moved or rewritten: its content belongs in {record.path}")
    if isinstance(record, Seal) and not _is_seal_consistent(record):
        raise CorruptRecordError(f"{path} was edited: its id or its source code does not match its registration")
    return record


def _serialize_record(record: Record) -> dict[str, Any]:
    return {"format": CURRENT_FORMAT, "kind": record.KIND, **record.model_dump(mode="json", by_alias=True)}


def _compute_record_digest(stored: dict[str, Any]) -> str:
    return compute_digest({key: value for key, value in stored.items() if key not in UNDIGESTED_KEYS})


def _parse_number(text: str) -> float:
    """Parse a whole number as an `int`, which serializes as in RFC 8785. A float field converts it back."""
    return int(text[:-2]) if text.endswith(".0") and len(text) <= MAX_EXACT_NUMBER_LENGTH else float(text)


def _has_plain_digest(stored: dict[str, Any]) -> bool:
    """Check the digest of the record `stored` with the standard library, which is many times faster than RFC 8785.

    Its compact, sorted JSON is canonical except for some numbers and keys, so False is not conclusive.
    """
    digest = stored["digest"]
    fields = {key: value for key, value in stored.items() if key not in UNDIGESTED_KEYS}
    plain_json = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return bool(digest == hashlib.sha256(plain_json.encode()).hexdigest())


def _validate_record(path: str, stored: dict[str, Any]) -> Record:
    """Convert the intact JSON object `stored` to a record, or raise `UnsupportedFormatError`."""
    if cause := _get_unsupported_reason(stored):
        raise UnsupportedFormatError(f"{path} {cause}. Upgrade pytest-verdicts to read it", stored["digest"])
    fields = {key: value for key, value in stored.items() if key != "kind"}
    try:
        return RECORD_TYPES_BY_KIND[stored["kind"]].model_validate(fields, by_alias=True, by_name=False)
    except UnknownExtensionError as error:
        message = f"{path} cannot be read: {str(error).removesuffix('.')}"
    except (VerdictsError, ValidationError, KeyError, TypeError):
        message = f"{path} has fields that this version cannot read. Upgrade pytest-verdicts"
    raise UnsupportedFormatError(message, stored["digest"])


def _get_unsupported_reason(stored: dict[str, Any]) -> str | None:
    """Return which of the format, kind and method in `stored` this version does not support, or None."""
    record_format, kind, registration = stored.get("format"), stored.get("kind"), stored.get("registration")
    if record_format not in SUPPORTED_FORMATS:
        return f"has format {record_format!r:.40}, and this version reads formats up to {CURRENT_FORMAT}"
    if not isinstance(kind, str) or kind not in RECORD_TYPES_BY_KIND:
        return f"is a record of unknown kind {kind!r:.40}"
    method = registration.get("method") if isinstance(registration, dict) else None
    if isinstance(method, int) and method > CURRENT_METHOD:
        return f"has method {method}, and this version implements methods up to {CURRENT_METHOD}"
    return None


def _is_seal_consistent(seal: Seal) -> bool:
    """Return whether `seal.id` and the sources in `seal.metadata` match `seal.registration`."""
    if seal.id != seal.registration.id:
        return False
    functions = [function for study in seal.registration.studies.values() for function in study.functions]
    part_digests = {digest for function in functions for digest in function.parts.values()}
    try:
        return all(compute_code_digest(seal.metadata.code_by_digest[digest]) == digest for digest in part_digests)
    except (KeyError, SyntaxError, ValueError, RecursionError):
        return False
