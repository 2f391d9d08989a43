"""How the exported model fares on a few speakers' audio under added conditions."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tdsv.core.trials import GENUINE, SLY
from tdsv.core.workload import MapJobs
from tdsv.data.conditions import room_response
from tdsv.data.noisy import noisy_dev
from tdsv.inference.batch import BatchScorer
from tdsv.report.scored_set import ScoredSet

SPEAKERS, TESTS = 8, 4  # of each speaker: few, so that the report stays quick


class ConditionRates(NamedTuple):
    condition: str
    missed: float  # %
    genuine: int
    accepted: float  # %
    sly: int


def condition_rates(model: Path, scored: ScoredSet, map_jobs: MapJobs) -> Iterator[ConditionRates]:
    """Takes and tests share each condition. Audio that the model refuses counts as rejected."""
    if not (sample := noisy_dev(scored.data, scored.trials, 1, SPEAKERS, TESTS)):
        return
    genuine, sly = (sample[1].kind == kind for kind in (GENUINE, SLY))
    for name, condition in EXAMPLES.items() if sly.any() else ():
        scorer = BatchScorer(model, skip_unreadable=True, edit=partial(_seeded, condition))
        accepted = scorer.score(*sample, map_jobs)[0]["final"] >= scorer.model.threshold
        yield ConditionRates(
            name, 100 * np.mean(~accepted[genuine]), genuine.sum(), 100 * accepted[sly].mean(), sly.sum()
        )


def _seeded(condition: Callable[..., np.ndarray], samples: np.ndarray, rate: int) -> np.ndarray:
    return np.asarray(condition(samples, rate, np.random.default_rng(len(samples))), np.float32)


def _added(samples: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    return samples + noise * (samples.std() / noise.std() * 10 ** (-snr / 20))


def _hiss(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    return _added(samples, rng.standard_normal(len(samples)), 10)


def _hum(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    return _added(samples, np.sign(np.sin(2 * np.pi * 60 / rate * (np.arange(len(samples)) + 0.5))), 15)


def _echo(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    response = room_response(np.random.default_rng(0), rate)
    size = len(samples) + len(response)
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)


def _beep(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    beep = np.sin(2 * np.pi * 880 / rate * np.arange(rate // 4)) * samples.std()
    return np.concatenate([np.pad(beep, rate // 4) + np.resize(samples[: rate // 20], 3 * (rate // 4)), samples])


# Each takes the samples, their rate and a generator.
EXAMPLES = {
    "as recorded": lambda samples, rate, rng: samples,
    "hiss at 10 dB SNR": _hiss,
    "mains hum at 15 dB SNR": _hum,
    "an echoing room": _echo,
    "a beep before the words": _beep,
}
