"""Wrong phrases for a corpus in which everyone says the same one: its own tests, with their sounds out of order."""

from dataclasses import replace

import numpy as np

from tdsv.core.trials import GENUINE, NAIVE, PLAYBACK, SLY, Trials
from tdsv.core.workload import spread
from tdsv.data.noisy import copied
from tdsv.data.protocols import has_wrong_texts, with_one_phrase
from tdsv.data.sets import DataSet
from tdsv.frontend.cepstra import Cepstra
from tdsv.frontend.vad import FRAMES_PER_SECOND, EnergyVad

MAX_TESTS = 600
MARK = "scrambled~"  # before a test's key, since the same recording may also be a take


def scrambled_dev(dev: DataSet, trials: Trials) -> tuple[DataSet, Trials] | None:
    """Some of dev's genuine and sly trials again, as playback and naive ones, unless it has enough of those."""
    if has_wrong_texts(trials) or not (trials.kind == GENUINE).any():
        return None
    right_text = trials.subset(np.isin(trials.kind, (GENUINE, SLY)))
    kept = with_one_phrase(dev, right_text)[1]
    kept = kept.subset(np.isin(kept.test, spread(np.unique(kept.test[kept.kind == GENUINE]).tolist(), MAX_TESTS)))
    tests, enroll = [MARK + key for key in kept.tests], {model: dev.enroll[model] for model in kept.models}
    originals = {take: take for takes in enroll.values() for take in takes} | dict(zip(tests, kept.tests, strict=True))
    data = copied(dev, originals, enroll=enroll, tests=tests, conditions={key: i for i, key in enumerate(tests)})
    return data, replace(kept, tests=tests, kind=np.where(kept.kind == GENUINE, PLAYBACK, NAIVE).astype(np.int8))


def scrambled(samples: np.ndarray, rate: int, seed: int) -> np.ndarray:
    """The speech backwards, with its halves swapped, or with one half said twice; the seeds take these in turn.

    A warp finds these about as far from the phrase as real other words. Half a phrase alone is nearer, and a threshold
    that was set against it would reject too many genuine attempts.
    """
    speech = np.flatnonzero(EnergyVad().voiced(Cepstra().raw(samples, rate))) * (rate // FRAMES_PER_SECOND)
    if not len(speech):
        return samples[::-1]
    rng = np.random.default_rng(seed)
    cut = speech[int(rng.uniform(0.4, 0.6) * len(speech))]
    before, first, second, after = np.split(samples, [speech[0], cut, speech[-1]])
    edits = (second[::-1], first[::-1]), (second, first), [(first, second)[rng.integers(2)]] * 2
    return np.concatenate([before, *edits[seed % len(edits)], after])
