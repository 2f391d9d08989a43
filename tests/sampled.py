"""Frames drawn from known models, and the slow, obvious mathematics that tests hold the library to."""

from itertools import product

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tdsv.core.utterance import Utterance
from tdsv.models.gmm import Gmm
from tdsv.models.ubm import Ubm


def seeded(examples):
    """Hypothesis settings that give the same examples on every run. They are small, so are not shrunk."""
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None, phases=[Phase.generate])


def random_cases(examples):
    """Runs the test with many values of its argument `rng`."""
    return lambda test: seeded(examples)(given(rng=st.integers(0, 2**32).map(np.random.default_rng))(test))


class Arrays:
    """Supplies one utterance's arrays from memory, whatever front end or alignment is named."""

    def __init__(self, **arrays):
        self.arrays = arrays

    def fetch(self, kind, name, utterance):
        return self.arrays[kind]


def utterance_of(frames, voiced=None, alignment=None, **labels):
    frames = np.asarray(frames, np.float32)
    voiced = np.ones(len(frames), bool) if voiced is None else voiced
    return Utterance(
        "utterance", Arrays(frames=frames, voiced=voiced, speech=frames[voiced], alignment=alignment), **labels
    )


def random_gmm(rng, size, dimension, states=1, spread=1.0):
    shape = states * size, dimension
    weights = rng.dirichlet(np.full(size, 10), states).ravel()
    return Gmm(weights, spread * rng.standard_normal(shape), rng.uniform(0.5, 1.5, shape), states)


def ubm_of(gmm):
    ubm = Ubm()
    ubm.gmms, ubm.ood = {"": gmm}, None
    return ubm


def draw(rng, gmm, count):
    component = rng.choice(len(gmm.weights), count, p=gmm.weights)
    return rng.normal(gmm.means[component], np.sqrt(gmm.variances[component])).astype(np.float32)


def weighted_log_densities(gmm, frames):
    """(components, frames)"""
    means, variances = gmm.means[:, None], gmm.variances[:, None]
    terms = (frames - means) ** 2 / variances + np.log(2 * np.pi * variances)
    return np.log(gmm.weights)[:, None] - 0.5 * terms.sum(axis=2)


def loglikes_of(gmm, frames):
    return np.logaddexp.reduce(weighted_log_densities(gmm, frames))


def posteriors_of(gmm, frames):
    return np.exp(weighted_log_densities(gmm, frames) - loglikes_of(gmm, frames))


def gaussian_log_density(points, mean, covariance):
    centred = points - mean
    distances = np.sum(centred @ np.linalg.inv(covariance) * centred, axis=-1)
    return -0.5 * (distances + np.linalg.slogdet(2 * np.pi * covariance)[1])


def all_paths(frames, optional):
    """Every left-to-right path, as each frame's place."""
    for durations in product(*(range(0 if skippable else 1, frames + 1) for skippable in optional)):
        if sum(durations) == frames:
            yield np.repeat(np.arange(len(optional)), durations)
