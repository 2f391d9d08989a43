"""From MFCC back to band powers, for what a logarithm serves badly."""

from functools import cache

import numpy as np


@cache
def lifter(cepstra: int) -> np.ndarray:
    """The weights that Kaldi puts on cepstra: (cepstra,)."""
    return (1 + 11 * np.sin(np.pi * np.arange(cepstra) / 22)).astype(np.float32)


@cache
def cosines(cepstra: int, bands: int) -> np.ndarray:
    """The discrete cosine transform: (cepstra, bands)."""
    angles = np.pi / bands * np.outer(np.arange(cepstra), np.arange(bands) + 0.5)
    return (np.sqrt(2 / bands) * np.cos(angles)).astype(np.float32)


def envelopes(raw: np.ndarray, bands: int) -> np.ndarray:
    """Smoothed powers (frames, bands) that sum to each frame's energy, as a share of the loudest frame's."""
    logs = (raw / lifter(raw.shape[1]))[:, 1:] @ cosines(raw.shape[1], bands)[1:]
    shapes = np.exp(logs - logs.max(axis=1, keepdims=True))
    return shapes * (np.exp(raw[:, :1] - raw[:, 0].max()) / shapes.sum(axis=1, keepdims=True))


def root_cepstra(raw: np.ndarray, voiced: np.ndarray, bands: int, root: int) -> np.ndarray:
    """Cepstra of a root of the powers, which heeds the noisy valleys less than their logarithm does.

    A root does not turn the channel into an offset, so each band is first divided by its mean over speech.
    """
    powers = envelopes(raw, bands)
    relative = powers / (powers[voiced].mean(axis=0) + np.finfo(np.float32).tiny)
    return relative ** np.float32(1 / root) @ cosines(raw.shape[1], bands).T
