"""Deltas, column selection and normalisation in one pass, a cepstrum's track at a time.

Against numpy, this saves about a fifth of stage 4 with the default settings.
"""

import numpy as np

from tdsv.kernels import kernel
from tdsv.kernels.products import transpose

REACH = 4  # frames either side that a second delta sees
MIN_VARIANCE = 1e-6


@kernel
def _deltas(track: np.ndarray, padded: np.ndarray, tracks: np.ndarray, first: int) -> None:
    """Write a track and its two deltas to tracks[:, first:]. As in Kaldi, the track's ends are repeated."""
    frames = len(track)
    for t in range(REACH):
        padded[t], padded[REACH + frames + t] = track[0], track[-1]
    for t in range(frames):
        padded[REACH + t] = track[t]
    static, slope, curve = tracks[0, first:], tracks[1, first:], tracks[2, first:]
    for t in range(frames):
        static[t] = padded[t + 4]
        slope[t] = np.float32(0.2) * (padded[t + 6] - padded[t + 2]) + np.float32(0.1) * (padded[t + 5] - padded[t + 3])
    for t in range(frames):  # the slope's filter, convolved with itself
        curve[t] = (
            np.float32(0.04)
            * (padded[t] + padded[t + 1] - padded[t + 3] - padded[t + 5] + padded[t + 7] + padded[t + 8])
            + np.float32(0.01) * (padded[t + 2] + padded[t + 6])
            - np.float32(0.1) * padded[t + 4]
        )


@kernel
def _moments(track: np.ndarray, weights: np.ndarray) -> tuple[np.float32, np.float32]:
    """Mean and variance under weights that add up to one."""
    mean = variance = np.float32(0)
    for t in range(len(track)):
        mean += weights[t] * track[t]
    for t in range(len(track)):
        variance += weights[t] * (track[t] - mean) * (track[t] - mean)
    return mean, variance


def features(
    raw: np.ndarray, audible: np.ndarray, voiced: np.ndarray, columns: np.ndarray, centre: bool, scale: bool
) -> np.ndarray:
    """Normalised features for every frame. columns: (3, cepstra), where each static and delta goes, or -1.

    Each audible stretch has its own deltas, and the frames between are held at the quietest audible frame.
    The moments are those of the voiced frames, or of all audible frames if fewer than two are voiced.
    """
    frames, dimension = len(raw), np.count_nonzero(columns + 1)
    stretches, result = np.empty((frames, 2), np.int64), np.empty((frames, dimension), np.float32)
    scratch = np.zeros((5, frames + 2 * REACH), np.float32), np.empty((dimension, frames), np.float32)
    _features(raw, audible, voiced, columns, centre, scale, stretches, *scratch, result)
    return result


@kernel
def _features(
    raw: np.ndarray,
    audible: np.ndarray,
    voiced: np.ndarray,
    columns: np.ndarray,
    centre: bool,
    scale: bool,
    stretches: np.ndarray,
    rows: np.ndarray,
    by_column: np.ndarray,
    result: np.ndarray,
) -> None:
    frames, cepstra = raw.shape
    tracks, padded, weights = rows[:3], rows[3], rows[4]
    count, speech, heard, quietest = 0, 0, 0, -1
    for t in range(frames):
        if audible[t]:
            if t == 0 or not audible[t - 1]:
                stretches[count, 0] = t
                count += 1
            stretches[count - 1, 1] = t + 1
            speech, heard = speech + voiced[t], heard + 1
            if quietest < 0 or raw[t, 0] < raw[quietest, 0]:
                quietest = t
    if not heard:
        result.fill(0)
        return
    for t in range(frames):
        weights[t] = (audible[t] & voiced[t]) / speech if speech > 1 else audible[t] / heard

    for cepstrum in range(cepstra):
        background = raw[quietest, cepstrum]
        for t in range(frames):
            tracks[0, t] = background
        for i in range(count):
            _deltas(raw[stretches[i, 0] : stretches[i, 1], cepstrum], padded, tracks, stretches[i, 0])
        for order in range(3):
            if columns[order, cepstrum] >= 0:
                track, column = tracks[order, :frames], by_column[columns[order, cepstrum]]
                mean, variance = _moments(track, weights)
                offset = mean if centre or order == cepstrum == 0 else np.float32(0)
                factor = np.float32(1 / np.sqrt(max(variance, MIN_VARIANCE)) if scale else 1.0)
                for t in range(frames):
                    column[t] = (track[t] - offset) * factor
    transpose(by_column, len(by_column), frames, result)


def standardised(frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """All the frames, scaled so that the chosen ones have zero mean and unit variance. Fewer than two choose none."""
    result = np.empty(frames.shape, frames.dtype)
    return result if _standardise(frames, chosen, *np.zeros((2, frames.shape[1])), result) else frames


@kernel
def _standardise(
    frames: np.ndarray, chosen: np.ndarray, sums: np.ndarray, squares: np.ndarray, result: np.ndarray
) -> bool:
    count = 0
    for t in range(len(frames)):
        if chosen[t]:
            count += 1
            for i in range(len(sums)):
                sums[i] += frames[t, i]
                squares[i] += frames[t, i] * frames[t, i]
    if count < 2:
        return False
    for i in range(len(sums)):
        mean = sums[i] / count
        sums[i], squares[i] = mean, 1 / np.sqrt(max(squares[i] / count - mean * mean, MIN_VARIANCE))
    for t in range(len(frames)):
        for i in range(len(sums)):
            result[t, i] = (frames[t, i] - sums[i]) * squares[i]
    return True
