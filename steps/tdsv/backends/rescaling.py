"""Adapts trained fusions to new data, by a scale and an offset on each log-likelihood ratio that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, Literal

import numpy as np

from tdsv.backends.fusion import Fusion, fuse
from tdsv.backends.logistic import balanced, fit, log_softmax
from tdsv.core.trials import CLASSES, GENUINE
from tdsv.parts import learned, setting

UNCHANGED = np.array([1.0, 0.0])  # the scale and the offset
PRIOR_DEVIATIONS = np.array([0.3, 2.0])  # how far each is expected to move
TRIALS_PER_SPEAKER = 40  # a speaker's trials share one voice, so however many they are, they count as this many


@dataclass
class Rescaling(Fusion):
    """Of one ratio. The fewer the `speakers` that it learns from, the nearer it stays to changing nothing."""

    against: tuple[Literal["playback", "sly", "naive"], ...] = ("playback", "sly", "naive")
    speakers: int = setting(5, 1)
    weights: np.ndarray = learned()  # (ratios, 2): scales and offsets

    @property
    def needs(self) -> tuple[int, ...]:
        return GENUINE, *map(CLASSES.index, self.against)

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:
        self.weights = self._fit(scores[:, 0], kinds, list(self.needs))[None]

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        return scores[:, 0] * self.weights[0, 0] + self.weights[0, 1]

    def _fit(self, ratios: np.ndarray, kinds: np.ndarray, against: list[int]) -> np.ndarray:
        used = np.isin(kinds, [GENUINE, *against])
        ratios, is_target, shares = ratios[used], kinds[used] == GENUINE, balanced(kinds[used])
        if is_target.all() or not is_target.any():
            return UNCHANGED
        shares /= 2 * np.where(is_target, shares[is_target].sum(), shares[~is_target].sum())
        penalty = np.diag(PRIOR_DEVIATIONS**-2) / (TRIALS_PER_SPEAKER * self.speakers)
        design = np.column_stack([ratios, np.ones(len(ratios))])[:, None]
        return fit(design, is_target.astype(int), shares, penalty, UNCHANGED)


@dataclass
class ClassRescaling(Rescaling):
    """Of genuine against each imposture, from four classes. An imposture that the data lacks keeps its ratio."""

    gives_classes: ClassVar[bool] = True

    def train(self, scores: np.ndarray, kinds: np.ndarray, genders: np.ndarray) -> None:
        ratios = scores[:, :1] - scores
        self.weights = np.stack(
            [self._fit(ratios[:, kind], kinds, [kind] * (name in self.against)) for kind, name in enumerate(CLASSES)]
        )

    def apply(self, scores: np.ndarray, genders: np.ndarray) -> np.ndarray:
        return log_softmax((scores - scores[:, :1]) * self.weights[:, 0] - self.weights[:, 1])


def adapted(
    fusions: Mapping[str, Fusion],
    scores: Mapping[str, np.ndarray],
    kinds: np.ndarray,
    genders: np.ndarray,
    speakers: int,
) -> dict[str, Fusion]:
    """The fusions, where each trained one is renamed and followed by a rescaling under its old name."""
    result: dict[str, Fusion] = {}
    rescaled_already = {fusion.inputs[0] for fusion in fusions.values() if isinstance(fusion, Rescaling)}
    for name, fusion in fusions.items():
        if not fusion.needs or name in rescaled_already:
            result[name] = fusion.adapted_to(fusion.columns(scores)) if len(kinds) else fusion
            scores = fuse({name: result[name]}, scores, genders)
            continue
        before = next(new for number in count(1) if (new := f"{name}-before-{number}") not in fusions)
        against: Any = tuple(CLASSES[kind] for kind in fusion.needs if kind != GENUINE)
        rescaling = (ClassRescaling if fusion.gives_classes else Rescaling)((before,), against, speakers)
        scores = fuse({before: fusion}, scores, genders)
        rescaling.train(rescaling.columns(scores), kinds, genders)
        scores = fuse({name: rescaling}, scores, genders)
        result |= {before: fusion, name: rescaling}
    return result
