"""Regularised logistic regression, for two classes or several."""

import numpy as np


def balanced(labels: np.ndarray) -> np.ndarray:
    """Weights that sum to one, and give each class that occurs an equal share."""
    counts = np.bincount(labels)
    return 1 / (counts[labels] * np.count_nonzero(counts))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """logits: (trials, classes)"""
    shifted = _from_largest(logits)[0]
    return (shifted - np.log(np.exp(shifted).sum(axis=0))).T


def log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """From (trials, classes) to (trials,)."""
    shifted, largest = _from_largest(logits)
    return largest + np.log(np.exp(shifted).sum(axis=0))


def _from_largest(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class gets a row, since numpy is slow to reduce many short ones."""
    rows = np.ascontiguousarray(logits.T)
    largest = rows.max(axis=0)
    return rows - largest, largest


def fit(
    design: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Minimise weighted cross-entropy + (w - prior)' penalty (w - prior) / 2, by damped Newton steps.

    design: (examples, classes - 1, parameters). The logit of class k > 0 is design[:, k - 1] @ w; that of class 0 is 0.
    """
    count, others, size = design.shape
    flat, rows = design.reshape(-1, size), np.arange(count)
    wanted = labels[:, None] == np.arange(1, others + 1)

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (flat @ w.astype(flat.dtype)).reshape(count, others)
        logs = log_softmax(np.column_stack([np.zeros(count), logits]))
        return -weights @ logs[rows, labels] + (w - prior) @ penalty @ (w - prior) / 2, np.exp(logs[:, 1:])

    w = prior.astype(float)
    loss, posteriors = evaluate(w)
    for _ in range(100):
        errors = (weights[:, None] * (posteriors - wanted)).astype(flat.dtype)
        gradient = errors.ravel() @ flat + penalty @ (w - prior)
        step = np.linalg.solve(_curvature(design, weights, posteriors) + penalty + 1e-9 * np.eye(size), gradient)
        for _ in range(30):
            next_loss, posteriors = evaluate(w - step)
            if next_loss <= loss + 1e-7:
                break
            step /= 2
        w, loss = w - step, next_loss
        if gradient @ step < 1e-8:
            break
    return w


def fit_binary(
    features: np.ndarray, is_target: np.ndarray, weights: np.ndarray, penalty: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Weights for features: (examples, n), then an offset, which is not penalised."""
    design = np.column_stack([features, np.ones(len(features), features.dtype)])[:, None]
    return fit(design, is_target.astype(int), weights, np.pad(penalty, (0, 1)), np.append(prior, 0))


def _curvature(design: np.ndarray, weights: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    if design.shape[1] == 1:  # one product in place of two, for component fusion's hundreds of weights
        scaled = design[:, 0] * np.sqrt(weights[:, None] * posteriors * (1 - posteriors)).astype(design.dtype)
        return scaled.T @ scaled
    scaled = (design * np.sqrt(weights[:, None] * posteriors)[..., None]).reshape(-1, design.shape[2])
    means = np.einsum("nk,nkp->np", posteriors, design) * np.sqrt(weights)[:, None]
    return scaled.T @ scaled - means.T @ means
