"""The keys of a seal's items, including those under which format 1 recorded other spellings of them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.datasets.prompt_store import PromptStore, compute_text_id, get_content_hash
from harness.errors import VerdictsError
from harness.ledger.exposure import iterate_tuning_exposures
from harness.ledger.git import read_blobs
from harness.ledger.letter_keys import compute_letter_key, list_letter_keys
from harness.ledger.records import RunStartRecord, SealedItemKeys
from harness.ledger.store import Ledger, cache_per_ledger
from harness.project import RUNS_DIRECTORY
from harness.rollouts.cache_keys import compute_model_digest
from harness.rollouts.log import RolloutLog
from harness.spec import Items


def build_sealed_item_keys(ledger: Ledger, items: Items, prompts: PromptStore) -> SealedItemKeys:
    """Return the keys under which looks at `items` may be recorded.

    A remote file is read only if a run has used it, because there is no look to match otherwise.
    """
    item_ids: Sequence[str] = items.ids or ()
    starts = ledger.list_repository_records(RunStartRecord)
    exposures = (exposure for start in starts for exposure in (*start.exposures, *start.tuning_exposures))
    if items.is_remote and any(exposure.source_digest == items.sha256 for exposure in exposures):
        with suppress(VerdictsError):
            item_ids = prompts.resolve_items(items)
    letter_keys = list_letter_keys(item_ids, prompts)
    hashes = set(map(get_content_hash, item_ids))
    for start in starts:
        if start.format == 1:
            recovered_keys = _recover_letter_keys(ledger, start)
            hashes.update(content_hash for key in letter_keys for content_hash in recovered_keys.get(key, ()))
    hashes.difference_update(map(get_content_hash, items.ids or ()))
    return SealedItemKeys(letter_keys=letter_keys, other_hashes=tuple(sorted(hashes)))


@cache_per_ledger
def _recover_letter_keys(ledger: Ledger, start: RunStartRecord) -> dict[str, set[str]]:
    """Return the content hashes of the items of the format-1 `start`, by letter key, as far as their texts survive."""
    exposures = [*start.exposures, *iterate_tuning_exposures(ledger, start)]
    pending_hashes = {item for exposure in exposures for item in exposure.items}
    hashes_by_key: dict[str, set[str]] = {}
    for text in _iterate_surviving_texts(ledger, start) if pending_hashes else ():
        if (content_hash := get_content_hash(compute_text_id(text))) in pending_hashes:
            hashes_by_key.setdefault(compute_letter_key(text), set()).add(content_hash)
            pending_hashes.remove(content_hash)
            if not pending_hashes:
                break
    return hashes_by_key


def _iterate_surviving_texts(ledger: Ledger, start: RunStartRecord) -> Iterator[str]:
    """Yield the texts in the data files of `start` as they were committed with it, and then its models' prompts."""
    for file in ledger.history.files:
        if file.path == start.path and file.content:
            for path, columns in start.data_files.items():
                (content,) = read_blobs(ledger.root, [f"{file.commit}:{file.prefix}{path}"]).values()
                yield from _read_texts(Path(path).name, content, columns)
    for fingerprint in start.fingerprints.values():
        for log_path in (ledger.root / RUNS_DIRECTORY).glob(f"*{compute_model_digest(fingerprint)}-*/*.jsonl"):
            yield from (rollout["prompt"] for rollout in RolloutLog(log_path.parent, log_path.name).rollouts)


def _read_texts(file_name: str, content: bytes, columns: Sequence[str]) -> Iterable[str]:
    with tempfile.TemporaryDirectory() as directory, suppress(VerdictsError, OSError):
        prompts, path = PromptStore(Path(directory)), Path(directory, file_name)
        path.write_bytes(content)
        prompts.load_file(path, columns)
        return prompts.texts.values()
    return ()
