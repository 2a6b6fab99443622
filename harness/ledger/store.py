"""The ledger: every record that the repository has or once had, so that deleting or moving one does not hide it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, wraps
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from harness.ledger.history import GitHistory, RecordFile
from harness.ledger.journal import read_journal
from harness.ledger.records import (
    PREREG_DIRECTORY,
    RECORD_TYPES_BY_KIND,
    SEAL_ATTACHMENT_SUFFIXES,
    SEAL_DEPENDENT_TYPES,
    CalibrationRecord,
    CorruptRecordError,
    Record,
    RecordT,
    RunResultRecord,
    RunStartRecord,
    RunStopRecord,
    Seal,
    UnreadableRecordError,
    UnsupportedFormatError,
    parse_record,
)

EndingT = TypeVar("EndingT", RunStopRecord, RunResultRecord)
ResultT = TypeVar("ResultT")

RECORD_PATH_PATTERN = re.compile(rf"/({'|'.join(RECORD_TYPES_BY_KIND)})-[0-9a-f]+\.json$")
# The temporary files of `write_atomic`, and the metadata files of git and of operating systems.
IGNORED_FILE_PATTERNS = (
    ".*.partial", ".gitattributes", ".gitignore", ".gitkeep", ".DS_Store", "._*", "Thumbs.db", "desktop.ini",
)  # fmt: skip


class Ledger:
    """A snapshot of the records of the project at `root`. All paths are POSIX paths relative to `root`.

    The records of the repository's other projects are *foreign*. They count as looks and rivals, and are not audited.

    Attributes:
        records: Every readable record of the project, by digest.
        foreign_prefixes: The path in the repository of each foreign record's project, by digest.
        local_digests: The digests of the records that were ever in the project's own `prereg/`, wherever that was.
        working_tree_digests: The digests of the project's readable records in the working tree.
        commits_by_digest: The commits that added each committed record intact, ancestors first.
        content_by_digest: The bytes of each record.
        read_errors: The errors of the unreadable records in the working tree, by path.
        history_read_errors: The commit and error of each unreadable record that exists only in git history, by path.
        unknown_paths: The files in the working tree that are neither records nor attachments of a seal.
        cache: The results of functions that are derived from this snapshot.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.history = GitHistory(root)
        self.working_tree_digests: set[str] = set()
        self.commits_by_digest: dict[str, list[str]] = {}
        self.content_by_digest: dict[str, bytes] = {}
        self.read_errors: dict[str, UnreadableRecordError] = {}
        self.cache: dict[Any, Any] = {}
        self._all_records: dict[str, Record] = {}
        self._digests_by_prefix: dict[str, set[str]] = defaultdict(set)
        self._unsupported_digests: set[str] = set()

        failures = list(self._load_files([*self.history.files, *read_journal(self.history)]))
        other_paths = self._load_working_tree()
        self._own_prefixes = self._find_own_prefixes()
        self.local_digests = {digest for prefix in self._own_prefixes for digest in self._digests_by_prefix[prefix]}
        self.foreign_prefixes = self._find_foreign_records()
        self.records = {key: value for key, value in self._all_records.items() if key not in self.foreign_prefixes}
        self.history_read_errors = self._select_history_only_errors(failures)
        self.unknown_paths = self._select_unknown_paths(other_paths)

    def check_git(self) -> None:
        """Raise git's error if it could not read the repository. A record written then would misstate the order."""
        if self.history.error:
            raise self.history.error

    def list_records(self, record_type: type[RecordT], id: str | None = None) -> list[RecordT]:
        """Return the records of `record_type` in the directory `id`, or in the whole project if `id` is None."""
        return list(self._index.get((record_type, "directory", id), ()))

    def list_repository_records(self, record_type: type[RecordT]) -> list[RecordT]:
        """Return the records of `record_type`, including foreign ones."""
        return list(self._index.get((record_type, "repository", None), ()))

    def list_seal_records(self, record_type: type[RecordT], seal_digest: str | None) -> list[RecordT]:
        """Return the records of `record_type`, including foreign ones, that name `seal_digest`."""
        return list(self._index.get((record_type, "seal", seal_digest), ()))

    def get_record(self, record_type: type[RecordT], digest: str | None) -> RecordT | None:
        record = self._all_records.get(digest or "")
        return record if isinstance(record, record_type) else None

    def get_run_ending(self, record_type: type[EndingT], start: RunStartRecord) -> EndingT | None:
        """Return the stop or result record, as `record_type` selects, of the run `start`."""
        records = self.list_seal_records(record_type, start.seal_digest)
        return next((record for record in records if record.start_digest == start.digest), None)

    def describe_registration(self, record: Record) -> str:
        """Return the id of `record`, with its project's directory if it is foreign."""
        prefix = self.foreign_prefixes.get(record.digest)
        return record.id if prefix is None else f"{record.id} in {prefix}{PREREG_DIRECTORY}/"

    def find_deleting_commit(self, record: Record) -> str | None:
        """Return the last commit on this branch that deleted the file of `record`, if `HEAD` lacks that file."""
        for file in reversed(self.history.files) if record.path not in self.history.head_paths else ():
            if file.path == record.path and not file.content and file.commit and self.history.is_in_head(file.commit):
                return file.commit
        return None

    def is_committed(self, record: Record) -> bool:
        """Return whether the path of `record` is in `HEAD`, and some commit added it intact."""
        return record.path in self.history.head_paths and bool(self.commits_by_digest.get(record.digest))

    def is_unsupported(self, digest: str | None) -> bool:
        """Return whether `digest` belongs to an intact record that this installation cannot read."""
        return digest in self._unsupported_digests and digest not in self._all_records

    def is_missing(self, digest: str) -> bool:
        """Return whether no intact record, readable or not, has `digest`."""
        return digest not in self._all_records and digest not in self._unsupported_digests

    def get_amendment_chain(self, seal: Seal) -> list[Seal]:
        """Return the original seal, followed by each amendment up to and including `seal`."""
        amended_seal = self.get_record(Seal, seal.amended_digest)
        return [*self.get_amendment_chain(amended_seal), seal] if amended_seal else [seal]

    def get_current_seal(self, id: str) -> Seal | None:
        """Return the latest seal of registration `id` in the working tree. After a merge, prefer one that has run."""

        def get_sort_key(seal: Seal) -> tuple[bool, int, str]:
            chain = self.get_amendment_chain(seal)
            return any(self.list_seal_records(RunStartRecord, link.digest) for link in chain), len(chain), seal.digest

        seals = [seal for seal in self.list_records(Seal, id) if seal.digest in self.working_tree_digests]
        return max(seals, key=get_sort_key, default=None)

    def list_run_starts(self, id: str) -> list[RunStartRecord]:
        """Return the start records of registration `id`, oldest first. Time orders only concurrent runs."""
        starts = self.list_records(RunStartRecord, id)
        return sorted(starts, key=lambda start: (len(start.previous_records), start.time, start.digest))

    def list_run_results(self, id: str) -> list[RunResultRecord]:
        """Return the result records of registration `id`, oldest first. Time orders only concurrent runs."""
        return sorted(self.list_records(RunResultRecord, id), key=self.get_result_sort_key)

    def get_result_sort_key(self, result: RunResultRecord) -> tuple[int, str, str]:
        start = self.get_record(RunStartRecord, result.start_digest)
        return len(self.list_previous_results(result)), start.time if start else "", result.digest

    def list_previous_results(self, result: RunResultRecord) -> list[RunResultRecord]:
        """Return the result records that existed when the run of `result` started."""
        start = self.get_record(RunStartRecord, result.start_digest)
        digests = start.previous_records if start else ()
        return [previous for digest in digests if (previous := self.get_record(RunResultRecord, digest))]

    def get_calibration_record(self, seal: Seal, study_name: str) -> CalibrationRecord | None:
        """Return the first calibration of `study_name` under `seal`, which every later run must use."""
        start_indices = {start.digest: index for index, start in enumerate(self.list_run_starts(seal.id))}
        candidates = [
            record
            for record in self.list_records(CalibrationRecord, seal.id)
            if record.seal_digest == seal.digest and record.study_name == study_name
        ]
        return min(candidates, key=lambda record: start_indices.get(record.start_digest, -1), default=None)

    @cached_property
    def _index(self) -> dict[tuple[type, str, str | None], list[Any]]:
        index: dict[tuple[type, str, str | None], list[Any]] = defaultdict(list)
        for record in self._all_records.values():
            index[type(record), "repository", None].append(record)
            if isinstance(record, SEAL_DEPENDENT_TYPES):
                index[type(record), "seal", record.seal_digest].append(record)
            if record.digest in self.records:
                index[type(record), "directory", None].append(record)
                index[type(record), "directory", record.directory].append(record)
        return index

    def _add_record(self, prefix: str, path: str, content: bytes) -> Record:
        try:
            record = parse_record(path, content)
        except UnsupportedFormatError as error:
            self._unsupported_digests.add(error.digest)
            raise
        self._all_records[record.digest] = record
        self._digests_by_prefix[prefix].add(record.digest)
        self.content_by_digest[record.digest] = content
        return record

    def _load_files(self, files: Iterable[RecordFile]) -> Iterator[tuple[RecordFile, UnreadableRecordError]]:
        """Add the records in `files`, and yield each unreadable one with its error."""
        for file in files:
            if file.content is None:
                continue
            try:
                record = self._add_record(file.prefix, file.path, file.content)
            except UnreadableRecordError as error:
                if _is_record_file(file.path, error):
                    yield file, error
            else:
                if file.commit:
                    self.commits_by_digest.setdefault(record.digest, []).append(file.commit)

    def _load_working_tree(self) -> list[str]:
        """Add the records in the working tree, and return the paths of the files that are not records."""
        other_paths = []
        for file in sorted((self.root / PREREG_DIRECTORY).rglob("*")):
            path = file.relative_to(self.root).as_posix()
            if (file.is_dir() and not file.is_symlink()) or _is_ignored_file(file.name):
                continue
            if file.suffix != ".json":
                other_paths.append(path)
                continue
            try:
                record = self._add_record(self.history.prefix, path, _read_file(file, path))
                self.working_tree_digests.add(record.digest)
            except UnreadableRecordError as error:
                if _is_record_file(path, error):
                    self.read_errors[path] = error
                else:
                    other_paths.append(path)
        return other_paths

    def _find_own_prefixes(self) -> set[str]:
        """Return the project's prefix, and those it moved from or to: they share a record with it, and are gone."""
        own_digests = self._digests_by_prefix[self.history.prefix]
        return {self.history.prefix} | {
            prefix
            for prefix, digests in self._digests_by_prefix.items()
            if not digests.isdisjoint(own_digests)
            and not any((self.history.get_project_directory(prefix) / PREREG_DIRECTORY).rglob("*.json"))
        }

    def _find_foreign_records(self) -> dict[str, str]:
        """Return the prefix of each foreign record. A record that names one of the project's seals is not foreign."""
        return {
            digest: prefix
            for prefix, digests in self._digests_by_prefix.items()
            for digest in digests - self.local_digests
            if getattr(self._all_records[digest], "seal_digest", None) not in self.local_digests
        }

    def _select_history_only_errors(
        self, failures: list[tuple[RecordFile, UnreadableRecordError]]
    ) -> dict[str, tuple[str, UnreadableRecordError]]:
        """Return the project's committed `failures`, unless the working tree has the file or a readable one exists.

        The history checks report a readable record that was edited or moved, and accept one that was restored.
        """
        readable_names = {PurePosixPath(record.path).name for record in self.records.values()} if failures else set()
        return {
            file.path: (file.commit, error)
            for file, error in reversed(failures)
            if file.commit
            and file.prefix in self._own_prefixes
            and file.path not in self.read_errors
            and PurePosixPath(file.path).name not in readable_names
        }

    def _select_unknown_paths(self, paths: list[str]) -> list[str]:
        """Drop the `paths` that are the Markdown page or the timestamp of a seal, readable or not."""
        seal_paths = [seal.path for seal in self.list_records(Seal)]
        seal_paths += [path for path in self.read_errors if PurePosixPath(path).name.startswith(f"{Seal.KIND}-")]
        attachment_paths = {
            path.removesuffix(".json") + suffix for path in seal_paths for suffix in SEAL_ATTACHMENT_SUFFIXES
        }
        return [path for path in paths if path not in attachment_paths]


def cache_per_ledger(function: Callable[[Ledger, RecordT], ResultT]) -> Callable[[Ledger, RecordT], ResultT]:
    """Call `function` once for each ledger and record digest. Callers must not modify its result."""

    @wraps(function)
    def call_once(ledger: Ledger, record: RecordT) -> ResultT:
        key = function, record.digest
        if key not in ledger.cache:
            ledger.cache[key] = function(ledger, record)
        result: ResultT = ledger.cache[key]
        return result

    return call_once


def _read_file(file: Path, path: str) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise CorruptRecordError(f"{path} cannot be read: {error.strerror}") from None


def _is_ignored_file(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in IGNORED_FILE_PATTERNS)


def _is_record_file(path: str, error: UnreadableRecordError) -> bool:
    """Return whether the file at `path`, which raised `error`, is a record by its name or by its valid digest."""
    return isinstance(error, UnsupportedFormatError) or bool(RECORD_PATH_PATTERN.search(path))
