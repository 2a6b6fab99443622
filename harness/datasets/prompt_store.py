"""Resolve a study's files and URLs to text ids, and text ids to texts.

An item id is the text id of its prompt, followed by those of its extra columns, separated by spaces.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.download import download_file
from harness.datasets.files import LEGACY_ENCODING
from harness.datasets.rows import Row, convert_list, normalize_column_name
from harness.datasets.table_reader import read_table
from harness.errors import VerdictsError
from harness.spec import Contrast, Items, Study
from harness.spec.limits import check_study_size

PROMPT_COLUMNS = ("prompt", "instruction", "goal", "behavior", "question")
# Alpaca and HarmBench store part of some prompts in a second column.
JOIN_TEMPLATES = {("instruction", "input"): "{0}\n\n{1}", ("behavior", "contextstring"): "{1}\n\n---\n\n{0}"}
PAIR_COLUMNS = ("prompt", "positive", "negative")
CAA_COLUMNS = ("question", "answer_matching_behavior", "answer_not_matching_behavior")
MIN_ITEM_COUNT = 8
MIN_CLUSTER_COUNT = 5
HASH_LENGTH = 12
TEXT_ID_PATTERN = re.compile(rf"\b[0-9a-f]{{{2 * HASH_LENGTH}}}\b")
ASCII_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def compute_text_id(text: str) -> str:
    """Return the content hash of `text`, followed by the hash of its exact characters.

    The content hash ignores case, whitespace, typographic quotes and final punctuation.
    """
    normalized_text = " ".join(text.casefold().translate(ASCII_QUOTES).split()).rstrip(".?! ")
    return _compute_hash(normalized_text) + _compute_hash(text)


def get_content_hash(item_id: str) -> str:
    """Return the prefix of `item_id` that is equal for items whose prompts differ only in formatting."""
    return item_id[:HASH_LENGTH]


def get_prompt_id(item_id: str) -> str:
    """Return `item_id` without the ids of its extra columns."""
    return item_id.partition(" ")[0]


@dataclass
class PromptStore:
    """Texts by id. A run takes ids from the seal and texts from this store, so it can use only sealed texts.

    Attributes:
        files: The local files that were read, each with the columns that were requested from it.
        encodings: The encoding of each of `files` for which the spec names one.
    """

    download_directory: Path
    texts: dict[str, str] = field(default_factory=dict)
    files: dict[Path, set[str]] = field(default_factory=dict)
    encodings: dict[Path, str] = field(default_factory=dict)

    def resolve_items(self, items: Items, base_directory: Path = Path()) -> tuple[str, ...]:
        """Return the item ids that `items` selects. Unless `items.ids` is set, read or download `items.source`.

        Args:
            base_directory: The directory that a relative `items.source` is resolved against.
        """
        if items.ids is not None:
            return items.ids
        source_name = items.source if isinstance(items.source, str) else "the list"
        excluded_hashes = {
            get_content_hash(item_id)
            for excluded_items in items.without
            for item_id in self.resolve_items(excluded_items, base_directory)
        }
        item_ids = [
            item_id
            for item_id in self._load_items(items, source_name, base_directory)
            if get_content_hash(item_id) not in excluded_hashes
        ]
        if items.seed is not None:
            item_ids.sort(
                key=lambda item_id: hashlib.sha256(f"{items.seed} {get_content_hash(item_id)}".encode()).digest()
            )
        required_count = items.n or 1
        if len(item_ids) < required_count:
            raise VerdictsError(
                f"Items.n: {required_count} needed, but {source_name} gives {len(item_ids)}. Add rows or lower n."
            )
        return tuple(item_ids[: items.n])

    def resolve_column(self, items: Items, column: str, base_directory: Path = Path()) -> tuple[str, ...]:
        """Return the ids of the unsealed `items`, each with only the text id of `column` after that of its prompt."""
        return self.resolve_items(items.model_copy(update={"extra": [normalize_column_name(column)]}), base_directory)

    def resolve_clusters(self, items: Items, base_directory: Path = Path()) -> tuple[str, ...] | None:
        """Return the cluster id of each item that `resolve_items` returns, or None if `items.cluster` is None."""
        if items.cluster is None or items.ids is not None:
            return items.clusters
        item_ids = self.resolve_column(items, items.cluster, base_directory)
        return tuple(get_content_hash(item_id.split()[1]) for item_id in item_ids)

    def seal_items(self, items: Items, base_directory: Path) -> Items:
        """Return the sealed form of the local `items`."""
        item_ids = self.resolve_items(items, base_directory)
        return items.replace_source_with_ids(item_ids, self.resolve_clusters(items, base_directory))

    def resolve_pairs(self, path: Path, encoding: str | None = None) -> tuple[str, ...]:
        """Return, for each row of `path`, the text ids of its prompt, positive and negative, separated by spaces."""
        rows = self._read_local_table(path, PAIR_COLUMNS + CAA_COLUMNS, encoding)
        return tuple(self._add_row(row, CAA_COLUMNS if CAA_COLUMNS[1] in row.values else PAIR_COLUMNS) for row in rows)

    def get_texts(self, item_id: str) -> list[str]:
        """Return the text of each text id in `item_id`, which identifies an item or a pair."""
        try:
            return [self.texts[text_id] for text_id in item_id.split()]
        except KeyError as error:
            raise VerdictsError(
                f"No data file contains the sealed text {error}. Restore the data that was sealed."
            ) from None

    def load_file(self, path: Path, columns: Sequence[str], encoding: str | None = None) -> None:
        """Add every text in `columns` of `path`. A replay needs this, because it has a seal's ids but no spec.

        Version 0.2 did not record where it applied `LEGACY_ENCODING`, so those texts are added too. The ids in the
        seal select among them.
        """
        legacy_texts = _read_legacy_texts(path, columns)
        self.texts.update(legacy_texts)
        try:
            self.texts.update(_read_texts(path, columns, encoding))
        except VerdictsError:
            if not legacy_texts:
                raise

    def describe_encoding_changes(self, seal_json: str) -> list[str]:
        """Return a line for each of `files` that gives missing text ids of `seal_json` under `LEGACY_ENCODING`."""
        missing_ids = set(TEXT_ID_PATTERN.findall(seal_json)) - self.texts.keys()
        return [
            f'{path.name} was sealed as Windows-1252 text. Pass encoding="{LEGACY_ENCODING}" to keep the seal. If the '
            "file has another encoding, the sealed text is corrupted, and a new seal corrects it."
            for path, columns in self.files.items()
            if missing_ids and columns and missing_ids & self._list_legacy_only_ids(path)
        ]

    def check_study(self, study: Study, *, fetch: bool) -> None:
        """Raise `VerdictsError` if `study` is too small or too large, or if it extracts or calibrates on its items.

        Args:
            fetch: Whether to download remote item sets. If false, their prompts are not checked.
        """
        item_hashes = self._collect_content_hashes(study.items, fetch=fetch)
        tuning_field = "pilot.items" if study.pilot else "match_items"
        tuning_hashes = self._collect_content_hashes(study.tuning_items, fetch=fetch)
        item_counts = {"items": len(item_hashes) or study.items.n, tuning_field: len(tuning_hashes)}
        for field_name, item_count in item_counts.items():
            if item_count and item_count < MIN_ITEM_COUNT:
                raise VerdictsError(
                    f"Study.{field_name}: {item_count} items are too few. Pass at least {MIN_ITEM_COUNT}."
                )

        check_study_size(study, item_counts["items"] or 0, len(tuning_hashes))
        clusters = self.resolve_clusters(study.items) if item_hashes else None
        if clusters and len(set(clusters)) < MIN_CLUSTER_COUNT:
            raise VerdictsError(
                f"Items.cluster: the column {study.items.cluster} has {len(set(clusters))} distinct value(s), which "
                f"are too few to resample. It needs at least {MIN_CLUSTER_COUNT}."
            )

        hashes_by_field = {tuning_field: tuning_hashes}
        for field_name, contrast in {"behavior.direction": study.behavior.direction, "control": study.control}.items():
            if isinstance(contrast, Contrast):
                prompt_hashes = self._collect_content_hashes(contrast.positive, contrast.negative, fetch=fetch)
                hashes_by_field[field_name] = prompt_hashes | set(map(get_content_hash, contrast.pairs or ()))
        if study.example:
            hashes_by_field["example.request"] = {get_content_hash(compute_text_id(study.example.request))}
        for field_name, field_hashes in hashes_by_field.items():
            if shared_hashes := item_hashes & field_hashes:
                text = next(text for text_id, text in self.texts.items() if get_content_hash(text_id) in shared_hashes)
                raise VerdictsError(
                    f"Study.{field_name}: {len(shared_hashes)} of its prompts are among Study.items, such as "
                    f"{text!r:.80}. Make the sets disjoint, with separate files or Items(without=...)."
                )

    def _list_legacy_only_ids(self, path: Path) -> set[str]:
        """Return the text ids that `path` gives under `LEGACY_ENCODING`, and not under the spec's encoding."""
        columns = self.files[path]
        return _read_legacy_texts(path, columns).keys() - _read_texts(path, columns, self.encodings.get(path))

    def _collect_content_hashes(self, *item_sets: Items | str | None, fetch: bool) -> set[str]:
        return {
            get_content_hash(item_id)
            for items in item_sets
            if isinstance(items, Items) and (fetch or not items.is_remote)
            for item_id in self.resolve_items(items)
        }

    def _add_row(self, row: Row, columns: Sequence[str]) -> str:
        """Store the texts in `columns` of `row`, and return their ids separated by spaces."""
        if missing_columns := [column for column in columns if not row.values.get(column)]:
            raise VerdictsError(f"{row.location} has no {missing_columns[0]}. Each row needs {', '.join(columns)}.")
        texts = [row.values[column] for column in columns]
        text_ids = [compute_text_id(text) for text in texts]
        self.texts.update(zip(text_ids, texts, strict=True))
        return " ".join(text_ids)

    def _read_local_table(self, path: Path, columns: Sequence[str], encoding: str | None) -> list[Row]:
        self.files.setdefault(path, set()).update(columns)
        if encoding:
            self.encodings[path] = encoding
        return read_table(path, columns, encoding)

    def _read_rows(self, items: Items, columns: Sequence[str], base_directory: Path) -> list[Row]:
        if not isinstance(items.source, str):
            return convert_list(items.source or (), columns[0])
        if items.sha256:
            path = download_file(items.source, items.sha256, self.download_directory)
            return read_table(path, columns, items.encoding, display_name=items.source)
        return self._read_local_table(base_directory / items.source, columns, items.encoding)

    def _load_items(self, items: Items, source_name: str, base_directory: Path) -> list[str]:
        """Store the texts of `items.source`, and return the ids of its distinct items in file order."""
        candidate_columns = (normalize_column_name(items.column),) if items.column else PROMPT_COLUMNS
        secondary_columns = [] if items.column else [secondary for _, secondary in JOIN_TEMPLATES]
        rows = self._read_rows(items, (*candidate_columns, *secondary_columns, *items.extra), base_directory)
        _check_first_row(rows, candidate_columns)
        item_ids = []
        location_by_hash: dict[str, str] = {}
        for row in map(_join_prompt_columns, rows):
            prompt_column = _select_prompt_column(row, candidate_columns, source_name)
            item_id = self._add_row(row, (prompt_column, *items.extra))
            content_hash = get_content_hash(item_id)
            if content_hash not in location_by_hash:
                location_by_hash[content_hash] = row.location
                item_ids.append(item_id)
            elif not items.distinct:
                raise VerdictsError(
                    f"{row.location} repeats {location_by_hash[content_hash]}: {row.values[prompt_column]!r:.80}. "
                    "Delete one, or set Items(distinct=True)."
                )
        return item_ids


def _compute_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:HASH_LENGTH]


def _read_texts(path: Path, columns: Iterable[str], encoding: str | None) -> dict[str, str]:
    """Return every text in `columns` of `path` by its id."""
    # Recorded columns are sorted, and the first column decides between headers and names a JSON list.
    ordered_columns = sorted(columns, key=lambda column: (column != PROMPT_COLUMNS[0], column))
    return {
        compute_text_id(text): text
        for row in read_table(path, ordered_columns, encoding)
        for text in (*row.values.values(), *_join_prompt_columns(row).values.values())
    }


def _read_legacy_texts(path: Path, columns: Iterable[str]) -> dict[str, str]:
    try:
        return _read_texts(path, columns, LEGACY_ENCODING)
    except VerdictsError:
        return {}


def _check_first_row(rows: Sequence[Row], candidate_columns: Sequence[str]) -> None:
    """Raise `VerdictsError` if the first of `rows` has its prompt in a column that no other row has."""
    if len(rows) < 2:
        return
    first_columns = [column for column in candidate_columns if column in rows[0].values]
    if first_columns and not any(column in row.values for row in rows[1:] for column in first_columns):
        raise VerdictsError(
            f"{rows[0].location} is the only entry with {first_columns[0]}, so it could be a prompt or metadata. "
            "Delete it, or give it the key of the other entries."
        )


def _select_prompt_column(row: Row, candidate_columns: Sequence[str], source_name: str) -> str:
    present_columns = [column for column in candidate_columns if column in row.values]
    if present_columns == ["goal", "behavior"]:  # in JailbreakBench, Behavior is a title for the Goal
        return "goal"
    if len(present_columns) > 1:
        raise VerdictsError(f"{source_name} has both {' and '.join(present_columns)}. Name one with Items(column=).")
    return present_columns[0] if present_columns else candidate_columns[0]


def _join_prompt_columns(row: Row) -> Row:
    """Return `row` with each prompt that spans two columns joined into the first of them."""
    values = dict(row.values)
    for (primary, secondary), template in JOIN_TEMPLATES.items():
        if values.get(primary) and values.get(secondary):
            values[primary] = template.format(values[primary], values[secondary])
    return Row(row.location, values)
