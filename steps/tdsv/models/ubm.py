"""The universal background model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from tdsv.core.threads import in_threads
from tdsv.core.utterance import MAIN, TrainingData, Utterance
from tdsv.core.workload import grouped, spread
from tdsv.models.gmm import Gmm, Moments
from tdsv.parts import learned, setting

log = logging.getLogger(__name__)

BLOCK = 200  # utterances
MIN_FRAMES = 50  # for each component; with fewer frames, the mixture gets fewer components
SAMPLE_FRAMES = 400  # for each component, while the mixture grows
GROWTH_PASSES, SETTLING_PASSES = 4, 10
THREAD_FRAMES = 16_384


@dataclass
class Ubm:
    """Grown by splitting on a sample of the frames, then refined on all of them.

    Given an out-of-domain set, it is trained there and adapted to train by iterated mean-only MAP.
    """

    components: int = setting(128, 1, 8192)
    frontend: str = MAIN
    by_gender: bool = False
    iterations: int = setting(6, 1, 1000)
    map_iterations: int = setting(5, 1, 1000)
    map_relevance: float = setting(16.0, 1e-3)
    gmms: dict[str, Gmm] = learned()  # by gender, or under "" for all
    ood: Gmm | None = learned()

    def gmm(self, gender: str = "") -> Gmm:
        return self.gmms.get(gender) or self.gmms[""]

    def train(self, training: TrainingData) -> None:
        self.ood = self._fit(training, training.ood) if training.ood else None
        by_gender = self.by_gender and {utterance.gender for utterance in training.utterances} == {"m", "f"}
        groups = grouped(training.utterances, lambda utterance: utterance.gender if by_gender else "")
        self.gmms = {
            gender: self._adapt(training, self.ood, members) if self.ood else self._fit(training, members)
            for gender, members in sorted(groups.items())
        }

    def _fit(self, training: TrainingData, utterances: Sequence[Utterance]) -> Gmm:
        sample = self._sample(utterances)
        components = min(self.components, max(1, len(sample) // MIN_FRAMES))
        if components < self.components:
            log.warning(f"the UBM shrinks to {components} components: there are only {len(sample)} voiced frames")
        gmm = grow(sample, components)
        for iteration in range(self.iterations):
            moments = self._e_step(training, gmm, utterances)
            log.info(f"UBM pass {iteration + 1}: log-likelihood {moments.loglike_per_frame:.4f} a frame")
            gmm = gmm.m_step(moments)
        return gmm

    def _adapt(self, training: TrainingData, prior: Gmm, utterances: Sequence[Utterance]) -> Gmm:
        gmm = prior
        for _ in range(self.map_iterations):
            gmm = prior.adapt_means(self._e_step(training, gmm, utterances), self.map_relevance)
        return gmm

    def _e_step(self, training: TrainingData, gmm: Gmm, utterances: Sequence[Utterance]) -> Moments:
        return training.workload(utterances, BLOCK).sum(partial(_e_step_block, gmm, self.frontend))

    def _sample(self, utterances: Sequence[Utterance]) -> np.ndarray:
        """Frames in a seeded random order, an equal share from each of many utterances."""
        chosen, rng = spread(utterances, 2000), np.random.default_rng(0)
        share = -(-SAMPLE_FRAMES * self.components // len(chosen))
        speeches = (utterance.speech(self.frontend) for utterance in chosen)
        shares = [speech[rng.permutation(len(speech))[:share]] for speech in speeches]
        return rng.permutation(np.vstack(shares))


def grow(sample: np.ndarray, components: int) -> Gmm:
    """Fit a mixture to shuffled frames, doubling it step by step. Small mixtures need few of the frames."""
    gmm = Gmm.flat(sample.shape[1])
    gmm = gmm.m_step(gmm.e_step([sample]))
    while gmm.size < components:
        gmm = gmm.split(components)
        for _ in range(GROWTH_PASSES if gmm.size < components else SETTLING_PASSES):
            frames = sample[: max(SAMPLE_FRAMES * gmm.size, 10_000)]
            runs = [[frames[start : start + THREAD_FRAMES]] for start in range(0, len(frames), THREAD_FRAMES)]
            gmm = gmm.m_step(reduce(iadd, in_threads(gmm.e_step, runs)))
    return gmm


def _e_step_block(gmm: Gmm, frontend: str, utterances: Sequence[Utterance]) -> Moments:
    return gmm.e_step(utterance.speech(frontend) for utterance in utterances)
