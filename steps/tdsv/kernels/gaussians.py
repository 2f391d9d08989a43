"""Gaussian posteriors and their sums. Frames run along the last axis, so that every loop vectorises."""

import numpy as np

from tdsv.kernels import kernel

NEGLIGIBLE = np.float32(-30)  # smaller terms count as zero, which keeps denormals out of the matrix products


@kernel
def exp(x: np.float32) -> np.float32:
    """exp(x) to 3e-7 for x in [-80, 80], clamped beyond. The C library's does not vectorise."""
    x = min(max(x, np.float32(-80)), np.float32(80))
    twos = np.floor(x * np.float32(1.442695041) + np.float32(0.5))
    rest = x - twos * np.float32(0.693147181)
    series = np.float32(1 / 720)
    series = series * rest + np.float32(1 / 120)
    series = series * rest + np.float32(1 / 24)
    series = series * rest + np.float32(1 / 6)
    series = series * rest + np.float32(1 / 2)
    series = (series * rest + np.float32(1)) * rest + np.float32(1)
    return series * np.int32((np.int32(twos) + np.int32(127)) << np.int32(23)).view(np.float32)


@kernel
def powers(frames: np.ndarray) -> np.ndarray:
    """Rows [1, x, x squared]: a log density is linear in them, and their sums are EM's accumulators."""
    count, dimension = frames.shape
    rows = np.empty((count, 1 + 2 * dimension), np.float32)
    for t in range(count):
        frame, linear, square = frames[t], rows[t, 1:], rows[t, 1 + dimension :]
        rows[t, 0] = 1
        for d in range(dimension):
            linear[d] = frame[d]
            square[d] = frame[d] * frame[d]
    return rows


@kernel
def softmax(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn log densities (mixtures, components, frames) into posteriors in place.

    Returns peaks and totals (mixtures, frames): a mixture's log-likelihood is peak + log(total).
    """
    mixtures, components, frames = scores.shape
    peaks = np.full((mixtures, frames), -np.inf, np.float32)
    totals = np.zeros((mixtures, frames), np.float32)
    for m in range(mixtures):
        peak, total = peaks[m], totals[m]
        for c in range(components):
            row = scores[m, c]
            for t in range(frames):
                peak[t] = row[t] if row[t] > peak[t] else peak[t]
        for c in range(components):
            row = scores[m, c]
            for t in range(frames):
                gap = row[t] - peak[t]
                value = exp(gap)
                row[t] = value if gap > NEGLIGIBLE else np.float32(0)
                total[t] += row[t]
        scale = np.float32(1) / total
        for c in range(components):
            row = scores[m, c]
            for t in range(frames):
                row[t] *= scale[t]
    return peaks, totals


@kernel
def state_scores(coefficients: np.ndarray, rows: np.ndarray, states: np.ndarray, size: int) -> np.ndarray:
    """Log densities (size, frames) of each frame under the `size` components of its own state alone."""
    scores = np.empty((size, len(rows)), np.float32)
    for t in range(len(rows)):
        row = rows[t]
        for g in range(size):
            weights, total = coefficients[states[t] * size + g], np.float32(0)
            for k in range(len(row)):
                total += weights[k] * row[k]
            scores[g, t] = total
    return scores


@kernel
def prune(posteriors: np.ndarray, floor: float, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (component, frame, weight) of each frame's best components, sorted by component.

    A frame keeps its best, and up to `most` in all that reach `floor`. Its weights are scaled to sum to one.
    """
    components, frames = posteriors.shape
    cut = np.full(frames, np.inf, np.float32)
    for rank in range(most if most < components else 1):
        best = np.zeros(frames, np.float32)
        for c in range(components):
            row = posteriors[c]
            for t in range(frames):
                value = row[t] if row[t] < cut[t] else np.float32(0)
                best[t] = value if value > best[t] else best[t]
        if rank == 0:
            least = np.minimum(best, np.float32(max(floor, 1e-30)))
        cut = best
    cut = np.maximum(cut, least) if most < components else least
    kept = 0
    for c in range(components):
        row = posteriors[c]
        for t in range(frames):
            kept += row[t] >= cut[t]
    component, frame = np.empty(kept + 1, np.int64), np.empty(kept + 1, np.int64)
    at = 0
    for c in range(components):
        row = posteriors[c]
        for t in range(frames):
            component[at], frame[at] = c, t
            at += row[t] >= cut[t]
    weight, total = np.empty(kept, np.float32), np.zeros(frames, np.float32)
    for i in range(kept):
        weight[i] = posteriors[component[i], frame[i]]
        total[frame[i]] += weight[i]
    for i in range(kept):
        weight[i] /= total[frame[i]]
    return component[:kept], frame[:kept], weight


@kernel
def sum_by_cell(
    cell: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add weight[i] * rows[frame[i]] into cell[i]. Returns the visited cells, in order, and their sums."""
    place = np.zeros(cell.max() + 1 if len(cell) else 0, np.int64)
    for i in range(len(cell)):
        place[cell[i]] = 1
    visited = np.flatnonzero(place)
    for i in range(len(visited)):
        place[visited[i]] = i
    sums = np.zeros((len(visited), rows.shape[1]), np.float32)
    for i in range(len(cell)):
        total, row, share = sums[place[cell[i]]], rows[frame[i]], weight[i]
        for k in range(len(row)):
            total[k] += share * row[k]
    return visited, sums


@kernel
def standardised(
    frames: np.ndarray, frame: np.ndarray, component: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Rows of frames[frame[i]] less the mean of component[i], times its scales, and then a 1."""
    rows = np.empty((len(frame), frames.shape[1] + 1), np.float32)
    for i in range(len(frame)):
        row, values, mean, scale = rows[i], frames[frame[i]], means[component[i]], scales[component[i]]
        for d in range(len(values)):
            row[d] = (values[d] - mean[d]) * scale[d]
        row[-1] = 1
    return rows


@kernel
def adapted_ratios(
    bounds: np.ndarray, frame: np.ndarray, weight: np.ndarray, rows: np.ndarray, shifts: np.ndarray, frames: int
) -> np.ndarray:
    """Likelihood ratios (frames, mixtures) of mean-adapted mixtures against the one they came from.

    Entries bounds[c]:bounds[c + 1] of frame, weight and rows belong to component c, and one product with
    shifts[c]: (width, mixtures) gives that component's log ratios under all mixtures.
    """
    ratios = np.zeros((frames, shifts.shape[2]), np.float32)
    for c in range(len(shifts)):
        for start in range(bounds[c], bounds[c + 1], 256):
            logs = np.dot(rows[start : min(start + 256, bounds[c + 1])], shifts[c])
            for i in range(len(logs)):
                total, row, share = ratios[frame[start + i]], logs[i], weight[start + i]
                for m in range(len(row)):
                    total[m] += share * exp(row[m])
    return ratios


@kernel
def transform_rows(rows: np.ndarray, matrices: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row times its own one of the matrices: rows[i] @ matrices[chosen[i]]."""
    products = np.zeros((len(rows), matrices.shape[2]), np.float32)
    for i in range(len(rows)):
        total = products[i]
        for j in range(rows.shape[1]):
            value, line = rows[i, j], matrices[chosen[i], j]
            for k in range(len(line)):
                total[k] += value * line[k]
    return products
