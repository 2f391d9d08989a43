"""The bookkeeping of JFA: sparse statistics, arranged so that each of its sums is one matrix product a component."""

from collections.abc import Sequence

import numpy as np

from tdsv.core.trial_blocks import renumbered
from tdsv.errors import TdsvError
from tdsv.kernels.gaussians import add_by_cell
from tdsv.kernels.subspaces import Ties, standard_sums
from tdsv.models.gmm import Gmm
from tdsv.models.statistics import COMPONENT, COUNT, VALUES, WORD
from tdsv.models.subspace import Subspace

Group = Sequence[np.ndarray]  # the statistics of utterances that share their speaker factors


class Batch:
    """Many groups' statistics, centred, divided by the UBM's standard deviations, and sorted by component.

    Each array is named after what it has an entry for:
    - A *row* is one row of an utterance's statistics. It holds N^r and F^r of one word and component.
    - A *unit* owns one set of speaker factors. It is a group, or in a local system one word of a group.
    - A *cell* is a component that a unit visits. It holds N and F, the sums of that unit's rows there.
    """

    def __init__(self, groups: Sequence[Group], ubm: Gmm, local: bool, speaker: Subspace | None) -> None:
        utterances = [statistics for group in groups for statistics in group]
        self.groups, self.utterances, self.components = len(groups), len(utterances), len(ubm.means)
        self.utterance_group = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        rows = np.concatenate(utterances)
        utterance = np.repeat(np.arange(len(utterances)), [len(statistics) for statistics in utterances])
        word, component = rows[:, WORD].astype(np.int64) * local, rows[:, COMPONENT].astype(np.int64)
        if rows[:, VALUES].shape[1] != ubm.means.shape[1] or ((component < 0) | (component >= self.components)).any():
            raise TdsvError("the statistics do not fit their collector's components and dimension; run from --stage 4")
        words = word.max(initial=0) + 1
        units, unit = renumbered(self.utterance_group[utterance] * words + word)
        self.unit_group, self.unit_word = np.divmod(units, words)

        # Small integer types let numpy use a radix sort.
        order = np.lexsort([key.astype(np.min_scalar_type(key.max(initial=0))) for key in (unit, component)])
        unit, self.row_utterance, self.row_component = unit[order].astype(np.int64), utterance[order], component[order]
        self.row_counts = rows[order, COUNT]
        means, scales = ubm.means.astype(np.float32), (ubm.variances**-0.5).astype(np.float32)
        self.row_sums = standard_sums(rows, order, self.row_component, self.row_counts, means, scales)

        opens_cell = np.diff(self.row_component * len(units) + unit, prepend=-1) > 0
        first_rows, self.row_cell = np.flatnonzero(opens_cell), np.cumsum(opens_cell) - 1
        self.cell_unit, self.cell_component = unit[first_rows], self.row_component[first_rows]
        self.cell_counts = np.bincount(self.row_cell, self.row_counts).astype(np.float32)
        self.cell_sums = sums_by(self.row_cell, self.row_sums, len(first_rows))

        # Which factors act on each row or cell: x on rows, y on cells, and x on cells, weighted by the counts.
        self.by_utterance = self._one_to_one(self.row_component, self.row_utterance)
        self.by_unit = self._one_to_one(self.cell_component, self.cell_unit)
        self.pooled = Ties(self.by_unit.bounds, np.append(first_rows, len(rows)), self.row_utterance, self.row_counts)
        if speaker:
            self.unit_counts = self._counts(unit, len(units), self.row_counts)
            self.unit_precisions = speaker.precisions(self.unit_counts)

    def utterance_counts(self, damping: np.ndarray | float = 1.0) -> np.ndarray:
        """N^r: (utterances, components), with each row's count multiplied by its `damping`."""
        return self._counts(self.row_utterance, self.utterances, self.row_counts * damping)

    def subtract_from_rows(self, speaker_term: np.ndarray) -> np.ndarray:
        """F^r - N^r s: (rows, dimension), from s: (cells, dimension). It overwrites `row_sums`, which is large."""
        add_by_cell(np.arange(len(self.row_sums)), self.row_cell, -self.row_counts, speaker_term, self.row_sums)
        return self.row_sums

    def by_group(self, factors: np.ndarray, by_component: bool) -> list[np.ndarray]:
        """Each group's rows of word, component, count and factors, from the factors of each cell, or of each unit."""
        if by_component:
            unit, component, counts = self.cell_unit, self.cell_component, self.cell_counts
        else:
            unit, component, counts = np.arange(len(factors)), np.zeros(len(factors), int), self.unit_counts.sum(axis=1)
        order = np.argsort(unit, kind="stable")
        rows = np.column_stack([np.column_stack([self.unit_word[unit], component, counts]).astype("f4"), factors])
        return np.split(rows[order], np.searchsorted(self.unit_group[unit[order]], np.arange(1, self.groups)))

    def _counts(self, owner: np.ndarray, owners: int, counts: np.ndarray) -> np.ndarray:
        totals = np.bincount(owner * self.components + self.row_component, counts, owners * self.components)
        return totals.reshape(owners, self.components).astype(np.float32)

    def _one_to_one(self, component: np.ndarray, owner: np.ndarray) -> Ties:
        bounds = np.searchsorted(component, np.arange(self.components + 1))
        return Ties(bounds, np.arange(len(owner) + 1), owner, np.ones(len(owner), np.float32))


def sums_by(owner: np.ndarray, rows: np.ndarray, owners: int) -> np.ndarray:
    """(owners, columns): the sum of the rows that belong to each owner."""
    sums = np.zeros((owners, rows.shape[1]), np.float32)
    add_by_cell(owner, np.arange(len(rows)), np.ones(len(rows), np.float32), rows, sums)
    return sums
