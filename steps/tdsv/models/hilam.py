"""HiLAM (imposture paper, section 2): a UBM, a speaker's GMM adapted from it, and a phrase's HMM adapted from that."""

from collections.abc import Sequence

import numpy as np

from tdsv.kernels.viterbi import best_path
from tdsv.models.aligner import equal_split
from tdsv.models.gmm import Gmm


def adapt_speaker(ubm: Gmm, takes: Sequence[np.ndarray], relevance: float) -> Gmm:
    """The middle layer, from the frames of all the speaker's enrolments."""
    return ubm.adapt_means(ubm.e_step(takes), relevance)


def adapt_phrase(speaker: Gmm, takes: Sequence[np.ndarray], states: int, relevance: float, passes: int) -> list[Gmm]:
    """The bottom layer, a mixture a state: an equal split, then mean-only MAP and Viterbi in turn."""
    frames, chain, none_optional = np.concatenate(takes), np.arange(states), np.zeros(states, bool)
    path = np.concatenate([equal_split(len(take), states) for take in takes])
    for _ in range(passes):
        mixtures = [speaker.adapt_means(speaker.e_step([frames[path == state]]), relevance) for state in chain]
        loglikes = np.vstack([mixture.loglikes(frames) for mixture in mixtures])
        by_take = np.split(loglikes, np.cumsum([len(take) for take in takes[:-1]], dtype=int), axis=1)
        previous = path
        path = np.concatenate([best_path(np.ascontiguousarray(take), chain, none_optional) for take in by_take])
        if (path == previous).all():
            break
    return mixtures
