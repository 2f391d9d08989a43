"""How speech differs when it is said again, learned without text from stretches of train that sound alike."""

from collections.abc import Sequence

import numpy as np

from tdsv.kernels.warping import best_path

STRETCH = 30  # frames: about a syllable, which recurs even where no phrase does
PARTNERS = 12  # utterances searched for each stretch
MAX_SEEKERS = 800
KEPT = 0.5  # of the stretches; the rest are taken to have found no true repeat
SHRINKAGE = 0.05  # of a covariance, toward its diagonal


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + np.float32(1e-9))


def repeat_covariance(
    guides: Sequence[np.ndarray], frames: Sequence[np.ndarray], allowed: np.ndarray, penalty: float
) -> np.ndarray:
    """The covariance of `frames` between a stretch and its best match in another utterance.

    guides: each utterance's frames as unit vectors, by which stretches are matched.
    allowed: (utterances, utterances) booleans, the pairs that may be matched.
    """
    rng, scores, differences = np.random.default_rng(0), [], []
    for seeker in rng.permutation(np.flatnonzero(allowed.any(axis=1)))[:MAX_SEEKERS]:
        partners = rng.permutation(np.flatnonzero(allowed[seeker]))[:PARTNERS]
        similarity = guides[seeker] @ np.vstack([guides[partner] for partner in partners]).T
        candidates = np.vstack([frames[partner] for partner in partners])
        for start in range(0, max(1, len(similarity) - STRETCH + 1), STRETCH):
            path, score = best_path(similarity[start : start + STRETCH], penalty)
            scores.append(score)
            differences.append(frames[seeker][start : start + STRETCH] - candidates[path])
    kept = np.vstack([differences[i] for i in np.argsort(scores)[int(len(scores) * (1 - KEPT)) :]])
    return (kept.T @ kept).astype(float) / (2 * len(kept))


def discriminants(wanted: np.ndarray, unwanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratios of two covariances, largest first, and their axes as columns, along which `unwanted` is white."""
    shrunk = (1 - SHRINKAGE) * unwanted + np.diag(SHRINKAGE * np.diag(unwanted) + 1e-6)
    whitener = np.linalg.inv(np.linalg.cholesky(shrunk))
    ratios, axes = np.linalg.eigh(whitener @ wanted @ whitener.T)
    return ratios[::-1], whitener.T @ axes[:, ::-1]
