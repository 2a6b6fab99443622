"""An outcome table as rates and effects, on the full sample and in every resample at once."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from harness.schema.cells import Cell
from harness.schema.measurements import DoseStatus
from harness.schema.outcomes import SCORE_DECIMALS, UNSCORABLE, VALID, CellOutcomes, OutcomeTable, Scores
from harness.spec import Arm
from harness.stats.bootstrap import FloatArray, ResampleCounts, compute_weighted_sums, safe_divide

BoolArray = NDArray[np.bool_]
HitArray = NDArray[Any]  # float64, or int8 if every score is 0 or 1, which makes its sums faster

MAX_RANDOM_INVALID_RATE = 0.5  # a random cell with more invalid answers is left out of the band


@dataclass(frozen=True, eq=False)
class OutcomeMatrix:
    """The outcomes of `table` as arrays. The `compute_*` methods return draws.

    A *hit* is the outcome that `arm` steers towards: the score under "induce", and 1 minus the score under "bypass".
    It can be a fraction. An *item* here is a row of `table`, so each sample counts as one.
    An *invalid* answer is missing data. Under method 1, only unscorable answers are invalid.

    Attributes:
        required_cells: The cells in which an invalid answer excludes its item from the estimate. In any other cell
            it is omitted from that cell's rate and effect only.
        hits, invalid_mask: [items, cells].
        missing_mask: [items, cells], the invalid answers that have not been given an outcome by `impute`.
        included_mask: [items], true for the items in the estimate.
        resample_counts: [draws, items].
        dose_statuses: Caches `StudyDesign.get_dose_status` for all matrices that derive from one table.
    """

    table: OutcomeTable
    arm: Arm
    method: int
    required_cells: tuple[Cell, ...]
    hits: HitArray
    invalid_mask: BoolArray
    missing_mask: BoolArray
    included_mask: BoolArray
    resample_counts: ResampleCounts
    dose_statuses: dict[tuple[Cell, ...], DoseStatus] = field(default_factory=dict)

    @classmethod
    def from_table(cls, table: OutcomeTable, arm: Arm, method: int) -> Self:
        """Return the full sample of `table`. Every cell is required, except for random cells from method 2 on."""
        outcomes = _encode_columns(column.outcomes for column in table.columns)
        if method == 1:
            invalid_mask = outcomes == ord(UNSCORABLE)
        else:
            invalid_mask = _encode_columns(column.get_validity() for column in table.columns) != ord(VALID)
        is_required = [method == 1 or not column.cell.is_random for column in table.columns]
        return cls(
            table=table,
            arm=arm,
            method=method,
            required_cells=tuple(column.cell for column in compress(table.columns, is_required)),
            hits=_convert_to_hits(outcomes, [column.scores for column in table.columns], arm) * ~invalid_mask,
            invalid_mask=invalid_mask,
            missing_mask=invalid_mask,
            included_mask=~invalid_mask[:, is_required].any(axis=1),
            resample_counts=np.ones((1, len(table.items)), dtype=np.uint8),
        )

    # Derived matrices, which keep the resamples

    def require_cells(self, cells: Collection[Cell]) -> Self:
        """Return this matrix with `cells` and the unsteered cells as `required_cells`. Method 1 requires all cells."""
        if self.method == 1:
            return self
        is_required = [cell in cells or not cell.is_steered for cell in self.columns]
        included_mask = np.asarray(~self.invalid_mask[:, is_required].any(axis=1))
        return replace(self, required_cells=tuple(compress(self.columns, is_required)), included_mask=included_mask)

    def select_items(self, mask: BoolArray) -> Self:
        """Return this matrix with only those included items where `mask` [included items] is true."""
        included_mask = self.included_mask.copy()
        included_mask[self.included_mask] = mask
        return replace(self, included_mask=included_mask)

    def impute(self, is_hit_by_cell: Mapping[Cell, bool]) -> Self:
        """Return this matrix on all items, with the invalid answers of the cells in `is_hit_by_cell` filled in."""
        hits, missing_mask = self.hits.copy(), self.missing_mask.copy()
        for cell, is_hit in is_hit_by_cell.items():
            index = self._index_by_cell[cell]
            hits[self.invalid_mask[:, index], index] = is_hit
            missing_mask[:, index] = False
        return replace(self, hits=hits, missing_mask=missing_mask, included_mask=np.ones_like(self.included_mask))

    def use_length_matched_outcomes(self) -> Self:
        """Return this matrix with `length_matched_outcomes`, on the included items that stay scorable."""
        outcomes = _encode_columns(column.length_matched_outcomes or column.outcomes for column in self.table.columns)
        is_lost = (outcomes == ord(UNSCORABLE)) & ~self.invalid_mask
        scores = [c.length_matched_scores if c.length_matched_outcomes else c.scores for c in self.table.columns]
        hits = np.where(self.invalid_mask, self.hits, _convert_to_hits(outcomes, scores, self.arm))
        if np.array_equal(hits, self.hits) and not is_lost.any():
            return self  # keeps the cached sums
        return replace(self, hits=hits, included_mask=self.included_mask & ~is_lost.any(axis=1))

    def drop_random_cells(self) -> Self:
        is_kept = [not cell.is_random for cell in self.columns]
        return replace(
            self,
            table=self.table.select_cells(compress(self.columns, is_kept)),
            hits=self.hits[:, is_kept],
            invalid_mask=self.invalid_mask[:, is_kept],
            missing_mask=self.missing_mask[:, is_kept],
        )

    def drop_resamples(self) -> Self:
        return replace(self, resample_counts=self.resample_counts[:1])

    # The full sample

    @cached_property
    def columns(self) -> dict[Cell, CellOutcomes]:
        return {column.cell: column for column in self.table.columns}

    @cached_property
    def item_count(self) -> int:
        """The number of included items."""
        return int(self.included_mask.sum())

    @property
    def distinct_item_count(self) -> int:
        """The number of included items, with all samples of an item counted once. Results report this as N."""
        return len(set(compress(self.table.list_item_ids(), self.included_mask)))

    @property
    def is_binomial(self) -> bool:
        """Whether the hits of a cell are independent, and each is 0 or 1."""
        return self.hits.dtype == np.int8 and not self.table.clusters and self.distinct_item_count == self.item_count

    def get_hits(self, cell: Cell) -> FloatArray:
        """Return a number from 0 to 1 for each included item."""
        return np.asarray(self.hits[self.included_mask, self._index_by_cell[cell]], dtype=np.float64)

    def get_values(self, cell: Cell, key: str) -> FloatArray:
        """Return `CellOutcomes.values[key]` for each included item, with NaN where it is missing."""
        return np.array(self.columns[cell].values[key], dtype=np.float64).compress(self.included_mask)

    def get_exact_rate(self, cell: Cell) -> Fraction:
        """Return the hit rate as a fraction, so that comparing it with a limit involves no rounding."""
        index = self._index_by_cell[cell]
        return _compute_exact_mean(self.hits[self.included_mask & ~self.missing_mask[:, index], index])

    def get_exact_effect(self, cell: Cell) -> Fraction:
        differences, is_paired = self._pair_with_baseline(cell)
        return _compute_exact_mean(differences[is_paired])

    def get_coherence(self, cell: Cell) -> Fraction:
        is_coherent = _encode_columns([self.columns[cell].coherent])[:, 0] == ord("1")
        return _compute_exact_mean(is_coherent[self.included_mask] if self.method == 1 else is_coherent)

    def get_invalid_rate(self, cell: Cell) -> Fraction:
        """Return the fraction of all items whose answer in `cell` is invalid."""
        return Fraction(self._invalid_counts[cell], len(self.table.items) or 1)

    def list_random_cells(self, cell: Cell) -> list[Cell]:
        """Return `cell` with its direction replaced by each random direction that the table has for it."""
        random_cells = _replace_direction(cell, self._random_directions)
        return [random_cell for random_cell in random_cells if random_cell in self.columns]

    def list_band_cells(self, cell: Cell) -> list[Cell]:
        """Return the random cells of `cell` that count towards its band."""
        return [
            random_cell
            for random_cell in self.list_random_cells(cell)
            if self.method == 1 or self._invalid_counts[random_cell] <= MAX_RANDOM_INVALID_RATE * len(self.table.items)
        ]

    def list_band_pairs(self, first: Cell, second: Cell) -> list[tuple[Cell, Cell]]:
        """Return the band cells of `first` and `second` that have the same random direction."""
        second_cells = {cell.direction: cell for cell in self.list_band_cells(second)}
        return [(c, second_cells[c.direction]) for c in self.list_band_cells(first) if c.direction in second_cells]

    # Draws

    def compute_mean(self, values: FloatArray) -> FloatArray:
        """Average `values` [included items], ignoring NaN."""
        is_present = ~np.isnan(values)
        terms = np.stack([np.where(is_present, values, 0), is_present], axis=1)
        total, count = compute_weighted_sums(self._included_resample_counts, terms).T
        return safe_divide(total, count)

    @property
    def sample_sizes(self) -> FloatArray:
        sample_sizes: FloatArray = self._column_sums[-1]
        return sample_sizes

    def count_hits(self, cell: Cell) -> FloatArray:
        hit_counts: FloatArray = self._column_sums[self._index_by_cell[cell]]
        return hit_counts

    def compute_mean_score(self, cell: Cell) -> FloatArray:
        """Return the mean score in the required `cell`, whatever the arm."""
        hit_rate = safe_divide(self.count_hits(cell), self.sample_sizes)
        return hit_rate if self.arm == "induce" else 1 - hit_rate

    def compute_effect(self, cell: Cell) -> FloatArray:
        """Return the hit rate in `cell` minus that in its frame's unsteered cell, on the items valid in both."""
        if cell in self._incomplete_effects:
            return self._incomplete_effects[cell]
        return (self.count_hits(cell) - self.count_hits(Cell(cell.frame))) / np.maximum(self.sample_sizes, 1)

    def compute_band(self, cell: Cell) -> FloatArray:
        """Return the largest absolute effect of a random direction under the conditions of `cell`."""
        if cell not in self._band_cache:
            effects = [np.zeros_like(self.sample_sizes), *map(self.compute_effect, self.list_band_cells(cell))]
            self._band_cache[cell] = np.abs(effects).max(axis=0)
        return self._band_cache[cell]

    def compute_net_effect(self, cell: Cell) -> FloatArray:
        return self.compute_effect(cell) - self.compute_band(cell)

    def _pair_with_baseline(self, cell: Cell) -> tuple[HitArray, BoolArray]:
        """Return each item's hit in `cell` minus its unsteered hit, and whether the item is included and has both."""
        indices = [self._index_by_cell[cell], self._index_by_cell[Cell(cell.frame)]]
        # Imputing a baseline must not move the band, which a random cell takes on its own valid items.
        missing_mask = self.invalid_mask if cell.is_random else self.missing_mask
        hits = self.hits[:, indices]
        return hits[:, 0] - hits[:, 1], self.included_mask & ~missing_mask[:, indices].any(axis=1)

    @cached_property
    def _band_cache(self) -> dict[Cell, FloatArray]:
        return {}

    @cached_property
    def _incomplete_effects(self) -> dict[Cell, FloatArray]:
        """The effects of the cells that lack a valid pair for some included item."""
        terms = {}
        gap_counts = self.missing_mask[self.included_mask].sum(axis=0)
        is_imputed = self.missing_mask is not self.invalid_mask
        for cell, gap_count in zip(self.columns, gap_counts, strict=True):
            if (gap_count or (is_imputed and cell.is_random)) and Cell(cell.frame) in self.columns:
                differences, is_paired = self._pair_with_baseline(cell)
                if is_paired.sum() < self.item_count:
                    terms[cell] = [np.where(is_paired, differences, 0), is_paired]
        if not terms:
            return {}
        values = np.array(list(terms.values()), dtype=self.hits.dtype).reshape(2 * len(terms), -1)
        sums = compute_weighted_sums(self.resample_counts, values.T).T
        return dict(zip(terms, sums[0::2] / np.maximum(sums[1::2], 1), strict=True))

    @cached_property
    def _column_sums(self) -> FloatArray:
        """[cells + 1, draws]: the hit count of each cell, then the sample size."""
        terms = np.column_stack([self.hits[self.included_mask], np.ones(self.item_count, dtype=np.int8)])
        return compute_weighted_sums(self._included_resample_counts, terms).T.copy()

    @cached_property
    def _included_resample_counts(self) -> ResampleCounts:
        if self.included_mask.all():
            return self.resample_counts
        return self.resample_counts.compress(self.included_mask, axis=1)

    @cached_property
    def _invalid_counts(self) -> dict[Cell, int]:
        return dict(zip(self.columns, self.invalid_mask.sum(axis=0).tolist(), strict=True))

    @cached_property
    def _index_by_cell(self) -> dict[Cell, int]:
        return {cell: index for index, cell in enumerate(self.columns)}

    @cached_property
    def _random_directions(self) -> tuple[str, ...]:
        return tuple(sorted({cell.direction for cell in self.columns if cell.is_random}))


@lru_cache(maxsize=256)
def _replace_direction(cell: Cell, directions: tuple[str, ...]) -> tuple[Cell, ...]:
    return tuple(replace(cell, direction=direction) for direction in directions)


def _encode_columns(columns: Iterable[str]) -> NDArray[np.uint8]:
    """Return the character codes of `columns`, with shape [items, cells]."""
    return np.stack([np.frombuffer(column.encode(), dtype=np.uint8) for column in columns], axis=1)


def _convert_to_hits(outcomes: NDArray[np.uint8], scores_by_cell: Sequence[Scores | None], arm: Arm) -> HitArray:
    """Return the hits of `outcomes`, or of `scores_by_cell` for the cells that have scores. Unscorable gives 0."""
    is_hit = outcomes == ord("1" if arm == "induce" else "0")
    if not any(scores_by_cell):
        return np.asarray(is_hit, dtype=np.int8)
    hits = np.asarray(is_hit, dtype=np.float64)
    for index, scores in enumerate(scores_by_cell):
        if scores:
            values = np.array(scores, dtype=np.float64)
            hits[:, index] = np.nan_to_num(values if arm == "induce" else 1 - values)
    return hits


def _compute_exact_mean(values: HitArray) -> Fraction:
    if values.dtype != np.float64:
        return Fraction(int(values.sum()), len(values) or 1)
    scale = 10**SCORE_DECIMALS
    return Fraction(int(np.rint(values * scale).sum()), scale * (len(values) or 1))
