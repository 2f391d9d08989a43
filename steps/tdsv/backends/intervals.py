"""How far an error rate can be trusted. Errors cluster by speaker, so speakers count for more than trials."""

from collections.abc import Iterator

import numpy as np

from tdsv.backends.metrics import COSTS, equal_error_rate, surprisal

BINS, RESAMPLED_AT_ONCE = 200, 40


def speaker_bootstrap(
    scores: np.ndarray, is_target: np.ndarray, claimed: np.ndarray, actual: np.ndarray, threshold: float, resamples: int
) -> dict[str, np.ndarray]:
    """Each of `Detection.figures` on many sets of speakers, drawn from these with replacement.

    `claimed` and `actual` number each trial's two speakers. The draws do not depend on the scores, so the results of
    two systems on the same trials are paired. A draw that leaves no target or no nontarget is skipped.
    Trials are first binned by score and by pair of speakers, so that a resample does not visit them all.
    """
    from scipy.sparse import csr_array

    fixed = np.array([threshold, *np.log(list(COSTS.values()))], scores.dtype)
    edges = np.quantile(scores[is_target], np.linspace(0, 1, BINS) ** 2, method="lower")
    edges = np.unique(np.concatenate([fixed, edges, np.nextafter(edges, edges.dtype.type(np.inf))]))
    bins, speakers = len(edges) + 1, int(max(claimed.max(), actual.max())) + 1
    pairs, pair = np.unique(claimed.astype(np.int64) * speakers + actual, return_inverse=True)
    cell = np.searchsorted(edges, scores, side="right") + bins * is_target
    histogram = csr_array((np.ones(len(scores)), (cell, pair)), shape=(2 * bins, len(pairs)))
    bits = np.bincount(pair + len(pairs) * is_target, surprisal(np.where(is_target, scores, -scores)), 2 * len(pairs))

    sums = [
        (histogram @ draws, bits.reshape(2, -1) @ draws) for draws in _draws(*np.divmod(pairs, speakers), resamples)
    ]
    counts, bits = (np.hstack(chunks) for chunks in zip(*sums, strict=True))
    below = np.pad(counts.reshape(2, bins, -1).cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    complete = below[:, -1].all(axis=0)
    below, bits = below[..., complete], bits[:, complete]
    rejected, miss = below / below[:, -1:]  # each (thresholds, resamples)
    false_accept, (chosen, *bayes) = 1 - rejected, np.searchsorted(edges, fixed) + 1
    costs = {name: miss + cost * false_accept for name, cost in COSTS.items()}
    return {
        "eer": np.array(list(map(equal_error_rate, miss.T, false_accept.T))),
        **{f"min{name}": cost.min(axis=0) for name, cost in costs.items()},
        **{f"act{name}": cost[row] for (name, cost), row in zip(costs.items(), bayes, strict=True)},
        "cllr": (bits / below[:, -1]).mean(axis=0),
        "miss": 100 * miss[chosen],
        "false_accept": 100 * false_accept[chosen],
    }


def rate_interval(rate: float, trials: float, speakers: float, confidence: float = 0.95) -> tuple[float, float]:
    """An interval for an error rate that holds even with no errors seen, or with two speakers.

    A bootstrap cannot show how speakers differ in those cases. This assumes that their own rates vary as much as
    their mean, by an exponential distribution. The count of errors is then negative binomial, and these are its exact
    limits. With many speakers and no errors, the upper one tends to the familiar 3.7 / trials.
    """
    from scipy.special import betaincinv

    tail, errors = (1 - confidence) / 2, rate * trials
    odds = np.array([betaincinv(speakers, errors, 1 - tail) if errors else 1, betaincinv(speakers, errors + 1, tail)])
    low, high = np.minimum(speakers * (1 / odds - 1) / trials, 1).tolist()
    return low, high


def _draws(one: np.ndarray, other: np.ndarray, resamples: int) -> Iterator[np.ndarray]:
    """How often each pair of speakers occurs in each resample: (pairs, resamples), a few resamples at a time."""
    present, rng = np.union1d(one, other), np.random.default_rng(0)
    for start in range(0, resamples, RESAMPLED_AT_ONCE):
        times = np.zeros((present[-1] + 1, min(RESAMPLED_AT_ONCE, resamples - start)))
        times[present] = rng.multinomial(len(present), np.full(len(present), 1 / len(present)), times.shape[1]).T
        yield times[one] * np.where((one == other)[:, None], 1, times[other])
