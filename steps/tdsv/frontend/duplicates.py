"""Whether two recordings are one, although a copy may have been trimmed, coded again or made louder."""

from collections.abc import Sequence

import numpy as np

MIN_SIMILARITY = 0.8  # of three frames in four. A speaker who repeats a phrase never keeps its timing that well
MIN_OVERLAP = 0.7  # of the shorter recording
CANDIDATES = 4  # earlier recordings that each is compared with, so that time grows in proportion to their number


def repeated_recording(frames: Sequence[np.ndarray], sketches: np.ndarray) -> tuple[int, int] | None:
    """The places of a recording and of its copy, if there is one. Only those with the nearest sketches are compared.

    sketches: (recordings, dimension), such as each one's mean cepstra, which copying barely changes.
    """
    for later in range(1, len(frames)):
        for earlier in np.square(sketches[:later] - sketches[later]).sum(axis=1).argsort()[:CANDIDATES].tolist():
            if is_same_recording(frames[earlier], frames[later]):
                return earlier, later
    return None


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
