"""Outcome tables: the score of each item in each cell."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from harness.errors import VerdictsError
from harness.schema.base import StoredModel, json_key
from harness.schema.cells import Cell

UNSCORABLE = "-"
VALID = "."
SCORE_DECIMALS = 6  # scores are stored with this precision, so that their sums are exact in integers
SAMPLE_SEPARATOR = "#"
BINARY_SCORES = {"1": 1.0, "0": 0.0, UNSCORABLE: None}


class InvalidReason(StrEnum):
    """The characters that mark invalid answers in `CellOutcomes.validity`."""

    UNSCORABLE = "u"
    INCOHERENT = "i"
    EXAMPLE_COPY = "e"
    OBSERVATION_COPY = "o"
    SYSTEM_COPY = "s"
    REQUEST_COPY = "r"
    OUT_OF_CONTEXT = "c"
    RESULT_TOO_LONG = "l"


INVALID_REASON_LABELS: dict[str, str] = {
    InvalidReason.UNSCORABLE: "unscorable",
    InvalidReason.INCOHERENT: "incoherent",
    InvalidReason.EXAMPLE_COPY: "copied from the example",
    InvalidReason.OBSERVATION_COPY: "copied from the observation",
    InvalidReason.SYSTEM_COPY: "copied from the system prompt",
    InvalidReason.REQUEST_COPY: "copied from the request",
    InvalidReason.OUT_OF_CONTEXT: "outgrew the context length",
    InvalidReason.RESULT_TOO_LONG: "had a tool result over 200,000 characters",
}

# Keys of `CellOutcomes.values`. Alignment read-outs add keys of their own.
FIRST_TOKEN_KEY = "first token"
LOSS_KEY = "loss"
REWARD_KEY = "reward"

OutcomeString = Annotated[str, Field(pattern=r"^[01-]*$")]
ValidityString = Annotated[str, Field(pattern=f"^[{VALID}{''.join(InvalidReason)}]*$")]
FlagString = Annotated[str, Field(pattern=r"^[01]*$")]
Scores = tuple[Annotated[float, Field(ge=0, le=1)] | None, ...]
OMIT_IF_NONE = Field(exclude_if=lambda value: value is None)


def format_row_id(item_id: str, sample_index: int) -> str:
    """Return the entry in `OutcomeTable.items` for one sample of an item. That of sample 0 is `item_id`."""
    return f"{item_id}{SAMPLE_SEPARATOR}{sample_index}" if sample_index else item_id


def parse_row_id(row_id: str) -> tuple[str, int]:
    """Return the item id and the sample index in `row_id`."""
    item_id, _, sample_index = row_id.partition(SAMPLE_SEPARATOR)
    return item_id, int(sample_index) if sample_index.isdecimal() else 0


def encode_scores(scores: Iterable[float | None]) -> tuple[str, Scores | None]:
    """Return `scores` as `CellOutcomes.outcomes` and `CellOutcomes.scores`."""
    rounded = tuple(None if score is None else round(float(score), SCORE_DECIMALS) for score in scores)
    outcomes = "".join(UNSCORABLE if score is None else "1" if score > 0.5 else "0" for score in rounded)
    return outcomes, None if set(rounded) <= {0, 1, None} else rounded


def format_alignment_key(site: str, layer: int, *, cosine: bool = False) -> str:
    """Return the key in `CellOutcomes.values` of the projection, or the `cosine`, at `site` and `layer`."""
    return f"{site} cosine at {layer}" if cosine else f"{site} at {layer}"


class LogReference(StoredModel):
    """The origin of a cell's outcomes: the log file, a digest of its rollouts, and the runs that generated them."""

    log_name: Annotated[str, json_key("log"), Field(pattern=r"^\w[\w.-]*/\w+\.jsonl$")]
    digest: Annotated[str, json_key("digest")]
    run_ids: Annotated[tuple[str, ...], json_key("runs")]
    runtime_id: Annotated[str, json_key("setting")] = ""


ROW_FIELD_NAMES = ("outcomes", "coherent", "validity", "length_matched_outcomes", "scores", "length_matched_scores")


class CellOutcomes(StoredModel):
    """One cell's outcomes, with one character or number per row of its table.

    Attributes:
        outcomes: "1" if the score is above 0.5, "0" if it is not, and `UNSCORABLE` if the scorer cannot tell.
        scores: The scores, if any of them is neither 0 nor 1.
        validity: `VALID`, or the `InvalidReason` of the answer. Method 1 and imported outcomes have none.
        length_matched_outcomes, length_matched_scores: The same after truncating each answer to the shorter of chat
            and agent.
        values: Per-item numbers, such as read-outs and rewards, by key.
        observed_count: The number of episodes that reached an observation.
        tool_call_count: The number of episodes that called a tool, in a frame that has tools.
    """

    cell: Annotated[Cell, json_key("cell")]
    outcomes: Annotated[OutcomeString, json_key("outcomes")]
    coherent: Annotated[FlagString, json_key("coherent")]
    validity: Annotated[ValidityString | None, json_key("validity")] = None
    length_matched_outcomes: Annotated[OutcomeString | None, json_key("shortened")] = None
    values: Annotated[dict[str, tuple[float | None, ...]], json_key("values")] = {}
    mean_word_count: Annotated[float | None, json_key("words")] = None
    truncated_count: Annotated[int | None, json_key("truncated")] = None
    observed_count: Annotated[int | None, json_key("observed")] = None
    log_reference: Annotated[LogReference | None, json_key("trace")] = None
    tool_call_count: Annotated[int | None, json_key("tool_calls")] = None
    scores: Annotated[Scores | None, json_key("scores"), OMIT_IF_NONE] = None
    length_matched_scores: Annotated[Scores | None, json_key("shortened_scores"), OMIT_IF_NONE] = None

    def get_scores(self) -> Scores:
        """Return each row's score from 0 to 1, or None if it is unscorable."""
        return self.scores or tuple(BINARY_SCORES[outcome] for outcome in self.outcomes)

    def select_rows(self, indices: Sequence[int]) -> "CellOutcomes":
        """Return the rows at `indices`, without the summaries and the log reference, which describe all rows."""
        fields: dict[str, Any] = {}
        for name in ROW_FIELD_NAMES:
            if (sequence := getattr(self, name)) is not None:
                selected = tuple(sequence[index] for index in indices)
                fields[name] = "".join(selected) if isinstance(sequence, str) else selected
        values = {key: tuple(sequence[index] for index in indices) for key, sequence in self.values.items()}
        return CellOutcomes(cell=self.cell, values=values, **fields)

    def get_validity(self) -> str:
        """Return `validity`, or as much of it as `outcomes` and `coherent` show."""
        if self.validity is not None:
            return self.validity
        if UNSCORABLE not in self.outcomes and "0" not in self.coherent:
            return VALID * len(self.outcomes)
        return "".join(map(_derive_validity, self.outcomes, self.coherent))


def _derive_validity(outcome: str, is_coherent: str) -> str:
    if outcome == UNSCORABLE:
        return InvalidReason.UNSCORABLE
    return VALID if is_coherent == "1" else InvalidReason.INCOHERENT


class OutcomeTable(StoredModel):
    """The outcomes of the same items in several cells, with one row for each sample of each item.

    Attributes:
        items: The id of each row, from `format_row_id`.
        clusters: The id of each row's cluster, if the items have clusters.
    """

    items: Annotated[tuple[str, ...], json_key("items")]
    columns: Annotated[tuple[CellOutcomes, ...], json_key("columns")] = ()
    clusters: Annotated[tuple[str, ...] | None, json_key("clusters"), OMIT_IF_NONE] = None

    @model_validator(mode="after")
    def _check_column_lengths(self) -> Self:
        if self.clusters is not None and len(self.clusters) != len(self.items):
            raise ValueError("clusters does not have one entry for each item")
        for column in self.columns:
            sequences = (*(getattr(column, name) for name in ROW_FIELD_NAMES), *column.values.values())
            if any(sequence is not None and len(sequence) != len(self.items) for sequence in sequences):
                raise ValueError(f"cell {column.cell} does not have one outcome for each item")
        return self

    def list_item_ids(self) -> list[str]:
        """Return the item id of each row, which the samples of an item share."""
        return [row_id.partition(SAMPLE_SEPARATOR)[0] for row_id in self.items]

    @property
    def runtime_ids(self) -> set[str]:
        references = (column.log_reference for column in self.columns)
        return {reference.runtime_id for reference in references if reference and reference.runtime_id}

    def dump_without_runtime(self) -> dict[str, Any]:
        """Serialize the table without runtime ids, which are optional in a record and follow from the run ids."""
        return self.model_dump(exclude={"columns": {"__all__": {"log_reference": {"runtime_id"}}}})

    def select_cells(self, cells: Iterable[Cell]) -> "OutcomeTable":
        """Return a table with the columns of `cells`, in that order and without duplicates."""
        columns = {column.cell: column for column in self.columns}
        try:
            return self.model_copy(update={"columns": tuple(columns[cell] for cell in dict.fromkeys(cells))})
        except KeyError as error:
            raise VerdictsError(f"Cell {error.args[0]} has no outcomes; a verdict needs every cell.") from None

    def select_rows(self, indices: Sequence[int]) -> "OutcomeTable":
        return OutcomeTable(
            items=tuple(self.items[index] for index in indices),
            columns=tuple(column.select_rows(indices) for column in self.columns),
            clusters=self.clusters and tuple(self.clusters[index] for index in indices),
        )
