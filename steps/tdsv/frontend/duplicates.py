"""Whether two recordings are one, although a copy may have been trimmed, coded again or made louder."""

import numpy as np

MIN_SIMILARITY = 0.8  # of three frames in four. A speaker who repeats a phrase never keeps its timing that well
MIN_OVERLAP = 0.7  # of the shorter recording


def is_same_recording(one: np.ndarray, other: np.ndarray) -> bool:
    """Compares the frames (frames, dimension) at the time shift where they agree best, with no warping."""
    one, other = (frames - frames.mean(axis=0) for frames in (one, other))
    scales = np.vstack([one, other]).std(axis=0) + 1e-9
    one, other = (
        rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9) for rows in (one / scales, other / scales)
    )
    size = len(one) + len(other)
    spectrum = np.fft.rfft(one, size, axis=0) * np.fft.rfft(other, size, axis=0).conj()
    shift = (int(np.fft.irfft(spectrum.sum(axis=1), size).argmax()) + len(other)) % size - len(other)
    first, second = one[max(shift, 0) :], other[max(-shift, 0) :]
    overlap = min(len(first), len(second))
    if overlap < MIN_OVERLAP * min(len(one), len(other)):
        return False
    return bool(np.quantile(np.vecdot(first[:overlap], second[:overlap]), 0.25) > MIN_SIMILARITY)
