"""Joint factor analysis (digit paper, III): s = m + D z + U x, or s = m + V y + U x.

Each utterance has its own channel factors x. The speaker factors, z or y, are shared by a *group* of utterances: one
set for the group (global, equations 4 and 7) or one a word (local, equations 5 and 6). D is sqrt(Sigma / relevance).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdsv.core.trial_blocks import renumbered
from tdsv.core.workload import Accumulator
from tdsv.errors import TdsvError
from tdsv.kernels.cholesky import quadratic_forms, solve
from tdsv.kernels.gaussians import add_by_cell
from tdsv.kernels.subspaces import Ties, expand, project, standard_sums
from tdsv.models.gmm import Gmm
from tdsv.models.statistics import COMPONENT, COUNT, VALUES, WORD
from tdsv.models.subspace import Subspace, SubspaceSums

Group = Sequence[np.ndarray]  # the statistics of utterances that share their speaker factors
TRAINING_TOLERANCE, EXTRACTION_TOLERANCE, MAX_STEPS = 1e-2, 1e-4, 200


@dataclass
class JfaSums(Accumulator):
    channel: SubspaceSums
    speaker: SubspaceSums | int  # 0 for z, which has nothing to learn


@dataclass(frozen=True)
class Jfa:
    """`speaker` is V, or None for z-vectors."""

    gmm: Gmm
    channel: Subspace
    speaker: Subspace | None
    relevance: float
    local: bool

    def extract(self, groups: Sequence[Group]) -> list[np.ndarray]:
        """Each group's speaker factors, laid out as statistics are: rows of word, component, count and values.

        z has a row for each visited component, and is zero elsewhere. y has one row a word, under component 0.
        """
        batch = _Batch(self, groups)
        if all(len(group) == 1 for group in groups):
            x = self._lone_channels(batch)
        else:
            x = self._coupled_channels(batch, self.channel.precisions(batch.utterance_counts()), EXTRACTION_TOLERANCE)
        factors, _ = self._speaker_given(batch, batch.cell_sums - expand(self.channel.loadings, batch.pooled, x))
        if self.speaker is None:
            unit, component, counts = batch.cell_unit, batch.cell_component, batch.cell_counts
        else:
            unit, counts = np.arange(len(factors)), batch.unit_counts.sum(axis=1)
            component = np.zeros_like(unit)
        order = np.argsort(unit, kind="stable")
        rows = np.column_stack([np.column_stack([batch.unit_word[unit], component, counts]).astype("f4"), factors])
        return np.split(rows[order], np.searchsorted(batch.unit_group[unit[order]], np.arange(1, len(groups))))

    def e_step(self, groups: Sequence[Group]) -> JfaSums:
        """The E-step. Means are those of the joint posterior; covariances treat the factors as independent."""
        batch = _Batch(self, groups)
        counts = batch.utterance_counts()
        precisions = self.channel.precisions(counts)
        x = self._coupled_channels(batch, precisions, TRAINING_TOLERANCE)
        residuals = batch.cell_sums - expand(self.channel.loadings, batch.pooled, x)
        factors, offsets = self._speaker_given(batch, residuals)
        row_residuals = batch.row_sums  # which nothing needs after this
        add_by_cell(np.arange(len(row_residuals)), batch.row_cell, -batch.row_counts, offsets, row_residuals)
        channel = self.channel.e_step(counts, precisions, x, batch.by_utterance, row_residuals)
        if self.speaker is None:
            return JfaSums(channel, 0)
        speaker = self.speaker.e_step(batch.unit_counts, batch.unit_precisions, factors, batch.by_unit, residuals)
        return JfaSums(channel, speaker)

    def m_step(self, sums: JfaSums) -> "Jfa":
        speaker = self.speaker.m_step(sums.speaker) if self.speaker and not isinstance(sums.speaker, int) else None
        return replace(self, channel=self.channel.m_step(sums.channel), speaker=speaker)

    def _speaker_given(self, batch: "_Batch", residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The speaker factors that best explain each cell's residual sums, and the offsets they give its mean."""
        if self.speaker is None:
            offsets = residuals / (batch.cell_counts[:, None] + np.float32(self.relevance))
            return offsets * np.float32(np.sqrt(self.relevance)), offsets
        targets = project(self.speaker.loadings, batch.by_unit, residuals, len(batch.unit_word))
        y = solve(batch.unit_precisions, targets)
        return y, expand(self.speaker.loadings, batch.by_unit, y)

    def _explained(self, batch: "_Batch", sums: np.ndarray) -> np.ndarray:
        """What the speaker factors take from each utterance's projection on U, when the cells hold these sums."""
        offsets = self._speaker_given(batch, sums)[1]
        return project(self.channel.loadings, batch.pooled, offsets, len(batch.utterance_group))

    def _targets(self, batch: "_Batch") -> np.ndarray:
        projections = project(self.channel.loadings, batch.by_utterance, batch.row_sums, len(batch.utterance_group))
        return projections - self._explained(batch, batch.cell_sums)

    def _lone_channels(self, batch: "_Batch") -> np.ndarray:
        """x for utterances that share no speaker factors, which then integrate out in closed form."""
        if self.speaker is None:  # z damps each count
            damping = self.relevance / (batch.cell_counts[batch.row_cell] + self.relevance)
            return solve(self.channel.precisions(batch.utterance_counts(damping)), self._targets(batch))
        crosses = np.tensordot(batch.unit_counts, self._crosses, 1)
        by_unit = quadratic_forms(batch.unit_precisions, crosses)
        explained = _sums_by(batch.unit_group, by_unit, len(batch.utterance_group))
        return solve(self.channel.precisions(batch.utterance_counts(), explained), self._targets(batch))

    @cached_property
    def _crosses(self) -> np.ndarray:
        """V_c' U_c: (components, speaker rank, channel rank)."""
        assert self.speaker
        return self.speaker.loadings.mT @ self.channel.loadings

    def _coupled_channels(self, batch: "_Batch", precisions: np.ndarray, tolerance: float) -> np.ndarray:
        """x for all utterances jointly, with the speaker factors integrated out."""

        def coupling(x: np.ndarray) -> np.ndarray:
            return self._explained(batch, expand(self.channel.loadings, batch.pooled, x))

        return _conjugate_gradients(precisions, coupling, self._targets(batch), batch.utterance_group, tolerance)


def _conjugate_gradients(
    precisions: np.ndarray,
    coupling: Callable[[np.ndarray], np.ndarray],
    targets: np.ndarray,
    group: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Solve (precisions - coupling) x = targets, preconditioned by the precisions.

    Each group takes its own steps and stops on its own, so that its answer does not depend on the others.
    """

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.bincount(group, np.einsum("ij,ij->i", a, b))[group, None].astype(np.float32)

    x, residual = np.zeros_like(targets), targets
    direction, weighted_direction = solve(precisions, residual), residual
    error = dot(residual, direction)
    enough = tolerance**2 * error
    for _ in range(MAX_STEPS):
        active = error > enough
        if not active.any():
            break
        change = weighted_direction - coupling(direction)
        step = np.divide(error, dot(direction, change), out=np.zeros_like(error), where=active)
        x, residual = x + step * direction, residual - step * change
        solved = solve(precisions, residual)
        error, previous = dot(residual, solved), error
        carry = np.divide(error, previous, out=np.zeros_like(error), where=active)
        direction, weighted_direction = solved + carry * direction, residual + carry * weighted_direction
    return x


def _sums_by(owner: np.ndarray, rows: np.ndarray, owners: int) -> np.ndarray:
    sums = np.zeros((owners, rows.shape[1]), np.float32)
    add_by_cell(owner, np.arange(len(rows)), np.ones(len(rows), np.float32), rows, sums)
    return sums


class _Batch:
    """Many groups' statistics, centred, whitened and sorted by component.

    A *unit* owns one set of speaker factors: a group, or a word of a group. A *cell* is a unit's visited component,
    and pools the *rows* that the unit's utterances have there.
    """

    def __init__(self, jfa: Jfa, groups: Sequence[Group]) -> None:
        utterances = [statistics for group in groups for statistics in group]
        self.components = len(jfa.gmm.means)
        self.utterance_group = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        rows = np.concatenate(utterances)
        utterance = np.repeat(np.arange(len(utterances)), [len(statistics) for statistics in utterances])
        word, component = rows[:, WORD].astype(np.int64) * jfa.local, rows[:, COMPONENT].astype(np.int64)
        if (
            rows[:, VALUES].shape[1] != jfa.gmm.means.shape[1]
            or ((component < 0) | (component >= self.components)).any()
        ):
            raise TdsvError("the statistics do not fit their collector's components and dimension; run from --stage 4")
        words = word.max(initial=0) + 1
        units, unit = renumbered(self.utterance_group[utterance] * words + word)
        self.unit_group, self.unit_word = np.divmod(units, words)

        # Radix sorts, since the keys are small.
        order = np.lexsort([key.astype(np.min_scalar_type(key.max(initial=0))) for key in (unit, component)])
        unit, self.row_utterance, self.row_component = unit[order].astype(np.int64), utterance[order], component[order]
        self.row_counts = rows[order, COUNT]
        means, scales = jfa.gmm.means.astype(np.float32), (jfa.gmm.variances**-0.5).astype(np.float32)
        self.row_sums = standard_sums(rows, order, self.row_component, self.row_counts, means, scales)

        opens_cell = np.diff(self.row_component * len(units) + unit, prepend=-1) > 0
        first_rows, self.row_cell = np.flatnonzero(opens_cell), np.cumsum(opens_cell) - 1
        self.cell_unit, self.cell_component = unit[first_rows], self.row_component[first_rows]
        self.cell_counts = np.bincount(self.row_cell, self.row_counts).astype(np.float32)
        self.cell_sums = _sums_by(self.row_cell, self.row_sums, len(first_rows))

        self.by_utterance = self._one_to_one(self.row_component, self.row_utterance)
        self.by_unit = self._one_to_one(self.cell_component, self.cell_unit)
        self.pooled = Ties(self.by_unit.bounds, np.append(first_rows, len(rows)), self.row_utterance, self.row_counts)
        if jfa.speaker:
            self.unit_counts = self._counts(unit, len(units), self.row_counts)
            self.unit_precisions = jfa.speaker.precisions(self.unit_counts)

    def utterance_counts(self, damping: np.ndarray | float = 1.0) -> np.ndarray:
        """(utterances, components)"""
        return self._counts(self.row_utterance, len(self.utterance_group), self.row_counts * damping)

    def _counts(self, owner: np.ndarray, owners: int, counts: np.ndarray) -> np.ndarray:
        totals = np.bincount(owner * self.components + self.row_component, counts, owners * self.components)
        return totals.reshape(owners, self.components).astype(np.float32)

    def _one_to_one(self, component: np.ndarray, owner: np.ndarray) -> Ties:
        bounds = np.searchsorted(component, np.arange(self.components + 1))
        return Ties(bounds, np.arange(len(owner) + 1), owner, np.ones(len(owner), np.float32))
