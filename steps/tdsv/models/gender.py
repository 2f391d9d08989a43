"""Which gender a voice is likelier to be of, for models whose UBMs or cohorts are by gender."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdsv.core.utterance import Utterance
from tdsv.core.workload import grouped, spread
from tdsv.kernels.frames import standardised
from tdsv.models.aligner import attempt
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
    alignment: str | None = None  # which sets the attempt apart from other sounds

    @classmethod
    def train(cls, utterances: Sequence[Utterance], alignment: str | None = None) -> "GenderModel | None":
        """Adapt one small mixture to each gender. Gives None if the utterances lack either gender."""
        samples = [_sample([item for item in utterances if item.gender == gender]) for gender in "mf"]
        if not all(samples):
            return None
        frames = [np.vstack([_speech(item, alignment)[:1000] for item in sample]) for sample in samples]
        shared = grow(np.random.default_rng(0).permutation(np.vstack(frames)), COMPONENTS)
        male, female = (shared.adapt_means(shared.e_step([own]), RELEVANCE) for own in frames)
        speakers = grouped([*samples[0], *samples[1]], lambda item: item.speaker).values()
        model = cls(male, female, 0.0, alignment)
        variances = [np.var([model.log_ratio([item]) for item in own], ddof=1) for own in speakers if len(own) > 1]
        return replace(model, deviation=float(np.sqrt(np.mean(variances))) if variances else 0.0)

    def log_ratio(self, utterances: Sequence[Utterance]) -> float:
        """The log-likelihood ratio of male against female, averaged over the frames."""
        frames = np.vstack([_speech(utterance, self.alignment) for utterance in utterances])
        return float((self.male.loglikes(frames) - self.female.loglikes(frames)).mean())

    def contradicts(self, test: Utterance, enrolled_ratio: float) -> bool:
        """Whether the test seems of the other gender than the enrolment, and differs by more than one voice varies."""
        ratio = self.log_ratio([test])
        return ratio * enrolled_ratio < 0 and abs(ratio - enrolled_ratio) > TOLERANCE * self.deviation


def _speech(utterance: Utterance, alignment: str | None) -> np.ndarray:
    if alignment is None:
        return utterance.speech()
    own = attempt(utterance, utterance.alignment(alignment))
    return standardised(utterance.frames(), own)[own]


def _sample(utterances: Sequence[Utterance]) -> list[Utterance]:
    speakers = spread(list(grouped(utterances, lambda item: item.speaker).values()), MAX_SPEAKERS)
    return [item for own in speakers for item in spread(own, MAX_UTTERANCES // len(speakers))]
