"""The universal background model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdsv.models.gmm import Gmm, Moments
from tdsv.parts import learned, setting
from tdsv.utterance import MAIN, Background, Utterance
from tdsv.workload import grouped, spread

log = logging.getLogger(__name__)

BLOCK = 200  # utterances
LEAST_FRAMES = 50  # a component; with fewer the mixture shrinks
SAMPLE_FRAMES = 400  # a component, while the mixture grows
GROWTH_PASSES, SETTLING_PASSES = 4, 10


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

    def train(self, background: Background) -> None:
        self.ood = self._fit(background, background.ood) if background.ood else None
        by_gender = self.by_gender and {utterance.gender for utterance in background.utterances} == {"m", "f"}
        groups = grouped(background.utterances, lambda utterance: utterance.gender if by_gender else "")
        self.gmms = {
            gender: self._adapt(background, self.ood, members) if self.ood else self._fit(background, members)
            for gender, members in sorted(groups.items())
        }

    def _fit(self, background: Background, utterances: Sequence[Utterance]) -> Gmm:
        sample = self._sample(utterances)
        components = min(self.components, max(1, len(sample) // LEAST_FRAMES))
        if components < self.components:
            log.warning(f"the UBM shrinks to {components} components: there are only {len(sample)} voiced frames")
        gmm = grow(sample, components)
        for iteration in range(self.iterations):
            moments = self._expect(background, gmm, utterances)
            log.info(f"UBM pass {iteration + 1}: log-likelihood {moments.loglike_per_frame:.4f} a frame")
            gmm = gmm.maximise(moments)
        return gmm

    def _adapt(self, background: Background, prior: Gmm, utterances: Sequence[Utterance]) -> Gmm:
        gmm = prior
        for _ in range(self.map_iterations):
            gmm = prior.adapt_means(self._expect(background, gmm, utterances), self.map_relevance)
        return gmm

    def _expect(self, background: Background, gmm: Gmm, utterances: Sequence[Utterance]) -> Moments:
        return background.workload(utterances, BLOCK).sum(partial(_expect_block, gmm, self.frontend))

    def _sample(self, utterances: Sequence[Utterance]) -> np.ndarray:
        """Frames in a seeded random order, an equal share from each of many utterances."""
        chosen, rng = spread(utterances, 2000), np.random.default_rng(0)
        share = -(-SAMPLE_FRAMES * self.components // len(chosen))
        shares = [rng.permutation(utterance.speech(self.frontend))[:share] for utterance in chosen]
        return rng.permutation(np.vstack(shares))


def grow(sample: np.ndarray, components: int) -> Gmm:
    """Fit a mixture to shuffled frames, doubling it step by step. Small mixtures need few of the frames."""
    gmm = Gmm.flat(sample.shape[1])
    gmm = gmm.maximise(gmm.expect([sample]))
    while gmm.size < components:
        gmm = gmm.split(components)
        for _ in range(GROWTH_PASSES if gmm.size < components else SETTLING_PASSES):
            gmm = gmm.maximise(gmm.expect([sample[: max(SAMPLE_FRAMES * gmm.size, 10_000)]]))
    return gmm


def _expect_block(gmm: Gmm, frontend: str, utterances: Sequence[Utterance]) -> Moments:
    return gmm.expect(utterance.speech(frontend) for utterance in utterances)
