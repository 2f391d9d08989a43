"""Whether two recordings are one, although a copy may have been trimmed, coded again or made louder."""

from collections.abc import Sequence

import numpy as np

from tdsv.core.utterance import Utterance

MIN_SIMILARITY = 0.7  # of three voiced frames in four. A speaker who repeats a phrase never keeps its timing that well
MIN_OVERLAP = 0.7  # of the shorter recording
CANDIDATES = 4  # earlier recordings that each is compared with, so that time grows in proportion to their number


def repeated_recording(recordings: Sequence[Utterance]) -> tuple[int, int] | None:
    """The places of a recording and of its copy, if there is one.

    Only those with the nearest mean cepstra are compared, since copying barely changes them.
    """
    means = np.array([one.cepstra()[one.voiced(), 1:].mean(axis=0) for one in recordings])
    for later in range(1, len(recordings)):
        for earlier in np.square(means[:later] - means[later]).sum(axis=1).argsort()[:CANDIDATES].tolist():
            if is_same_recording(
                recordings[earlier].frames(), recordings[later].frames(), recordings[earlier].voiced()
            ):
                return earlier, later
    return None


def is_same_recording(one: np.ndarray, other: np.ndarray, voiced: np.ndarray) -> bool:
    """Compares the frames (frames, dimension) at the time shift where they agree best, with no warping.

    `voiced` marks the speech of `one`. Pauses are not compared, since a codec replaces their faint noise.
    """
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
    compared = voiced[max(shift, 0) :][:overlap]
    if overlap < MIN_OVERLAP * min(len(one), len(other)) or not compared.any():
        return False
    return bool(np.quantile(np.vecdot(first[:overlap], second[:overlap])[compared], 0.25) > MIN_SIMILARITY)
