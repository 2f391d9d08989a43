"""Which gender a voice is likelier to be of, for models whose UBMs or cohorts are by gender."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdsv.core.utterance import Utterance
from tdsv.core.workload import grouped, spread
from tdsv.models.gmm import Gmm
from tdsv.models.ubm import grow

COMPONENTS, RELEVANCE = 32, 16.0
MAX_SPEAKERS, MAX_UTTERANCES = 50, 250  # of each gender
TOLERANCE = 3.0  # standard deviations


@dataclass(frozen=True)
class GenderModel:
    male: Gmm
    female: Gmm
    deviation: float  # the standard deviation of `log_ratio` among one speaker's recordings

    @classmethod
    def train(cls, utterances: Sequence[Utterance]) -> "GenderModel | None":
        """Adapt one small mixture to each gender. Gives None if the utterances lack either gender."""
        samples = [_sample([item for item in utterances if item.gender == gender]) for gender in "mf"]
        if not all(samples):
            return None
        frames = [np.vstack([item.speech()[:1000] for item in sample]) for sample in samples]
        shared = grow(np.random.default_rng(0).permutation(np.vstack(frames)), COMPONENTS)
        male, female = (shared.adapt_means(shared.e_step([own]), RELEVANCE) for own in frames)
        speakers = grouped([*samples[0], *samples[1]], lambda item: item.speaker).values()
        ratios = [[cls(male, female, 0).log_ratio([item]) for item in own] for own in speakers if len(own) > 1]
        return cls(male, female, float(np.sqrt(np.mean([np.var(own, ddof=1) for own in ratios]))) if ratios else 0.0)

    def log_ratio(self, utterances: Sequence[Utterance]) -> float:
        """The log-likelihood ratio of male against female, averaged over the frames."""
        frames = np.vstack([utterance.speech() for utterance in utterances])
        return float((self.male.loglikes(frames) - self.female.loglikes(frames)).mean())

    def contradicts(self, test: Utterance, enrolled_ratio: float) -> bool:
        """Whether the test seems of the other gender than the enrolment, and differs by more than one voice varies."""
        ratio = self.log_ratio([test])
        return ratio * enrolled_ratio < 0 and abs(ratio - enrolled_ratio) > TOLERANCE * self.deviation


def _sample(utterances: Sequence[Utterance]) -> list[Utterance]:
    speakers = spread(list(grouped(utterances, lambda item: item.speaker).values()), MAX_SPEAKERS)
    return [item for own in speakers for item in spread(own, MAX_UTTERANCES // len(speakers))]
