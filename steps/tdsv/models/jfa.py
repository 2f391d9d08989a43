"""Joint factor analysis, as in section III of the digit paper.

The supervector of recording r is

    (3)  s^r = m + D z + V y + U x^r

The channel factors x^r belong to that recording alone. The speaker factors z and y are shared by a group of
recordings: a training speaker's, or the takes of an enrolment. Each system keeps one of the two speaker terms, and a
local system has a set of speaker factors for each word d:

    (4)  s^r     = m + D z   + U x^r      global z
    (5)  s^(r,d) = m + D z^d + U x^r      local z
    (6)  s^(r,d) = m + V y^d + U x^r      local y
    (7)  s^r     = m + V y   + U x^r      global y

The statistics N and F of equations (1) and (2) are first centred on m and divided by the UBM's standard deviations.
Then m is 0, the covariances are I, and D is I / sqrt(relevance). The posterior means satisfy, all at once:

    x^r = (I + U' N^r U)^-1 U' (F^r - N^r s)      where s is the speaker term, D z or V y
    D z = (F - N U x) / (N + relevance)           where F, N and N U x are summed over the group's recordings
    y   = (I + V' N V)^-1 V' (F - N U x)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdsv.core.workload import Accumulator
from tdsv.kernels.cholesky import quadratic_forms, solve
from tdsv.kernels.subspaces import expand, project
from tdsv.models.gmm import Gmm
from tdsv.models.jfa_batch import Batch, Group, sums_by
from tdsv.models.subspace import Subspace, SubspaceSums

TRAINING_TOLERANCE, EXTRACTION_TOLERANCE, MAX_STEPS = 1e-2, 1e-4, 200


@dataclass
class JfaSums(Accumulator):
    channel: SubspaceSums
    speaker: SubspaceSums | int  # 0 for z, since D is not learned


@dataclass(frozen=True)
class Jfa:
    gmm: Gmm  # its means are m
    channel: Subspace  # U
    speaker: Subspace | None  # V, or None to use D z
    relevance: float  # which fixes D
    local: bool  # whether each word has its own speaker factors

    def extract(self, groups: Sequence[Group]) -> list[np.ndarray]:
        """Each group's z or y, laid out as statistics are: rows of word, component, count and values.

        z has a row for each visited component, and is zero elsewhere. y has one row a word, under component 0.
        """
        batch = Batch(groups, self.gmm, self.local, self.speaker)
        if all(len(group) == 1 for group in groups):
            x = self._x_of_single_recordings(batch)
        else:
            x = self._x_of_groups(batch, self.channel.precisions(batch.utterance_counts()), EXTRACTION_TOLERANCE)
        factors, _ = self._speaker_factors(batch, batch.cell_sums - self._NUx(batch, x))
        return batch.by_group(factors, by_component=self.speaker is None)

    def e_step(self, groups: Sequence[Group]) -> JfaSums:
        """The means are those of the joint posterior. The covariances treat x and y, or z, as independent."""
        batch = Batch(groups, self.gmm, self.local, self.speaker)
        N = batch.utterance_counts()
        precisions = self.channel.precisions(N)
        x = self._x_of_groups(batch, precisions, TRAINING_TOLERANCE)
        without_channel = batch.cell_sums - self._NUx(batch, x)  # F - N U x, which V must explain
        y, s = self._speaker_factors(batch, without_channel)
        without_speaker = batch.subtract_from_rows(s)  # F^r - N^r s, which U must explain
        channel = self.channel.e_step(N, precisions, x, batch.by_utterance, without_speaker)
        if self.speaker is None:
            return JfaSums(channel, 0)
        speaker = self.speaker.e_step(batch.unit_counts, batch.unit_precisions, y, batch.by_unit, without_channel)
        return JfaSums(channel, speaker)

    def m_step(self, sums: JfaSums) -> "Jfa":
        speaker = self.speaker.m_step(sums.speaker) if self.speaker and not isinstance(sums.speaker, int) else None
        return replace(self, channel=self.channel.m_step(sums.channel), speaker=speaker)

    def _speaker_factors(self, batch: Batch, F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """z and D z, or y and V y, that best explain the sums F. F and the speaker term are (cells, dimension)."""
        if self.speaker is None:
            Dz = F / (batch.cell_counts[:, None] + np.float32(self.relevance))
            return Dz * np.float32(np.sqrt(self.relevance)), Dz
        V = self.speaker.loadings
        y = solve(batch.unit_precisions, project(V, batch.by_unit, F, len(batch.unit_word)))  # (I + V'NV)^-1 V'F
        return y, expand(self.speaker.transposed, batch.by_unit, y)

    def _NUx(self, batch: Batch, x: np.ndarray) -> np.ndarray:
        """N^r U x^r, summed over each group's recordings: (cells, dimension), from x: (utterances, rank)."""
        return expand(self.channel.transposed, batch.pooled, x)

    def _UNs(self, batch: Batch, F: np.ndarray) -> np.ndarray:
        """U' N^r s for each recording, where s is the speaker term that best explains F: (utterances, rank)."""
        _, s = self._speaker_factors(batch, F)
        return project(self.channel.loadings, batch.pooled, s, batch.utterances)

    def _right_side(self, batch: Batch) -> np.ndarray:
        """U' (F^r - N^r s), with the speaker term that would hold if x were 0: (utterances, rank)."""
        UF = project(self.channel.loadings, batch.by_utterance, batch.row_sums, batch.utterances)
        return UF - self._UNs(batch, batch.cell_sums)

    def _x_of_groups(self, batch: Batch, precisions: np.ndarray, tolerance: float) -> np.ndarray:
        """x for all recordings jointly. `precisions` holds I + U' N^r U.

        s is linear in F - N U x, so putting it into the equation for x leaves one linear system:
        (I + U' N^r U) x^r - U' N^r s(N U x) = U' (F^r - N^r s(F)).
        """

        def coupling(x: np.ndarray) -> np.ndarray:
            return self._UNs(batch, self._NUx(batch, x))

        return _conjugate_gradients(precisions, coupling, self._right_side(batch), batch.utterance_group, tolerance)

    def _x_of_single_recordings(self, batch: Batch) -> np.ndarray:
        """The same system when each group is one recording, as a test is. Its matrix can then be written down."""
        if self.speaker is None:  # I + U' N relevance / (N + relevance) U
            damping = self.relevance / (batch.cell_counts[batch.row_cell] + self.relevance)
            precisions = self.channel.precisions(batch.utterance_counts(damping))
        else:  # I + U'NU - U'NV (I + V'NV)^-1 V'NU, with the last term summed over the words
            VNU = np.tensordot(batch.unit_counts, self._VU, 1)
            explained = sums_by(batch.unit_group, quadratic_forms(batch.unit_precisions, VNU), batch.utterances)
            precisions = self.channel.precisions(batch.utterance_counts(), explained)
        return solve(precisions, self._right_side(batch))

    @cached_property
    def _VU(self) -> np.ndarray:
        """V_c' U_c for each component c: (components, speaker rank, channel rank)."""
        assert self.speaker
        return self.speaker.loadings.mT @ self.channel.loadings


def _conjugate_gradients(
    precisions: np.ndarray,
    coupling: Callable[[np.ndarray], np.ndarray],
    right_side: np.ndarray,
    group: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Solve (precisions - coupling) x = right_side, with the precisions as the preconditioner.

    Each group takes its own steps and stops on its own, so that its answer does not depend on the others.
    """

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.bincount(group, np.einsum("ij,ij->i", a, b))[group, None].astype(np.float32)

    x, residual = np.zeros_like(right_side), right_side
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
