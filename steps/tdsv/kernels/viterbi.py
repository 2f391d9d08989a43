"""Best paths through left-to-right chains of states.

Against numpy, this saves about two fifths of stage 3 for digits.
"""

import numpy as np

from tdsv.kernels import kernel


def best_path(loglikes: np.ndarray, chain: np.ndarray, optional: np.ndarray) -> np.ndarray:
    """Each frame's place in `chain`, whose entries are rows of loglikes: (states, frames).

    Every place takes at least one frame, except the optional ones, of which no two are neighbours.
    There must be frames enough for that.
    """
    frames, places = loglikes.shape[1], len(chain)
    path = np.empty(frames, np.int64)
    _best_path(loglikes, chain, optional, np.empty(places + 2), np.empty((frames, places), np.int8), path)
    return path


@kernel
def _best_path(
    loglikes: np.ndarray, chain: np.ndarray, optional: np.ndarray, best: np.ndarray, steps: np.ndarray, path: np.ndarray
) -> None:
    frames, places = steps.shape
    best.fill(-np.inf)  # best[p + 2] is place p, and best[1] the start
    best[1] = 0
    for t in range(frames):
        for p in range(places - 1, -1, -1):
            score, step = best[p + 2], 0
            if best[p + 1] > score:
                score, step = best[p + 1], 1
            if p > 0 and optional[p - 1] and best[p] > score:
                score, step = best[p], 2
            best[p + 2], steps[t, p] = score + loglikes[chain[p], t], step
        best[1] = -np.inf
    place = places - 2 if optional[-1] and best[-2] > best[-1] else places - 1
    for t in range(frames - 1, -1, -1):
        path[t] = place
        place -= steps[t, place]


def free_path(loglikes: np.ndarray, jump_cost: float) -> np.ndarray:
    """What each frame adds to the best score through any states in any order. loglikes is (frames, states)."""
    gains = np.empty(len(loglikes), np.float32)
    _free_path(loglikes, jump_cost, np.zeros(loglikes.shape[1], np.float32), gains)
    return gains


@kernel
def _free_path(loglikes: np.ndarray, jump_cost: float, behind: np.ndarray, gains: np.ndarray) -> None:
    """`behind` holds each state's score, less the best one's."""
    frames, states = loglikes.shape
    gain = np.float32(0)
    for t in range(frames):
        for s in range(states):
            behind[s] = max(behind[s] - gain, np.float32(-jump_cost)) + loglikes[t, s]
        gain = behind[0]
        for s in range(states):
            gain = max(gain, behind[s])
        gains[t] = gain


def best_string_score(loglikes: np.ndarray, size: int, word_cost: float) -> float:
    """The best score of any words in any order. loglikes is (frames, states): the gap, then `size` states a word."""
    return _best_string_score(loglikes, size, word_cost, np.full(loglikes.shape[1], -np.inf))


@kernel
def _best_string_score(loglikes: np.ndarray, size: int, word_cost: float, best: np.ndarray) -> float:
    best[0] = ended = 0.0  # the best score at which a word may start
    for row in loglikes:
        entry, best[0] = ended - word_cost, ended + row[0]
        ended = best[0]
        for first in range(1, len(best), size):
            for s in range(first + size - 1, first, -1):
                best[s] = max(best[s], best[s - 1]) + row[s]
            best[first] = max(best[first], entry) + row[first]
            ended = max(ended, best[first + size - 1])
    return ended


def best_scores(loglikes: np.ndarray, first: int, bounds: np.ndarray) -> np.ndarray:
    """The score (utterances, models) of the best path through the states from `first` on.

    loglikes: (frames, states, models) holds the utterances end to end, and `bounds` cuts them.
    """
    states, models = loglikes.shape[1] - first, loglikes.shape[2]
    scores = np.empty((len(bounds) - 1, models), np.float32)
    _best_scores(loglikes, first, bounds, np.empty((states + 1, models), np.float32), scores)
    return scores


@kernel
def _best_scores(loglikes: np.ndarray, first: int, bounds: np.ndarray, best: np.ndarray, scores: np.ndarray) -> None:
    states, models = len(best) - 1, best.shape[1]
    for u in range(len(scores)):
        best.fill(-np.inf)
        best[0].fill(0)
        for t in range(bounds[u], bounds[u + 1]):
            for s in range(states - 1, -1, -1):
                stay, enter, row = best[s + 1], best[s], loglikes[t, first + s]
                for m in range(models):
                    stay[m] = row[m] + (stay[m] if stay[m] > enter[m] else enter[m])
            best[0].fill(-np.inf)
        for m in range(models):
            scores[u, m] = best[states, m]
