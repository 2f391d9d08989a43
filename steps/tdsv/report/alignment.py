"""Alignments over a spectrogram."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tdsv.report.canvas import GREY, WIDTH, drawable, picture

SHIFT = 0.01  # seconds a frame
RANGE_DB, MAX_COLUMNS = 55, 600


class Span(NamedTuple):
    """A word, and the runs of frames (first, one past the last) that were given to it."""

    label: str
    runs: list[tuple[int, int]]


def word_spans(path: np.ndarray, states: int, words: Sequence[str], vocabulary: Sequence[str]) -> list[Span] | None:
    """Where the words lie, or None if the path does not go through them, as a recogniser's senones do not.

    With one state a word, the path does not show where a repeated word starts again, so the two share a span.
    """
    frames = np.flatnonzero(path)
    owner, state = np.divmod(path[frames] - 1, states)
    starts = np.flatnonzero((np.diff(owner, prepend=-1) != 0) | (np.diff(state, prepend=0) < 0))
    groups = [list(group) for _, group in groupby(words)] if states == 1 else [[word] for word in words]
    if owner[starts].tolist() != [vocabulary.index(group[0]) for group in groups]:
        return None
    return [Span(" ".join(group), _runs(own)) for group, own in zip(groups, np.split(frames, starts[1:]), strict=True)]


@picture
def alignment_picture(samples: np.ndarray, rate: int, tiers: Mapping[str, Sequence[Span]], window: float) -> Figure:
    """A row of words for each alignment, and the first one's boundaries on the spectrogram. `window` is in seconds."""
    below, tier, spectrum = 0.5, 0.34 * len(tiers), 2.3
    height, seconds = below + tier + spectrum + 0.12, len(samples) / rate
    figure = Figure((WIDTH, height))
    upper = figure.add_axes((0.08, (below + tier) / height, 0.905, spectrum / height), xticks=[], ylabel="kHz")
    lower = figure.add_axes((0.08, below / height, 0.905, tier / height), xlabel="seconds")
    levels, extent = _spectrogram(samples, rate), (0, seconds, 0, rate / 2000)
    upper.imshow(levels, "Greys", aspect="auto", origin="lower", extent=extent, interpolation="nearest")
    for row, spans in enumerate(tiers.values()):
        for number, (label, runs) in enumerate(spans):
            times = np.array(runs) * SHIFT + (window - SHIFT) / 2  # a frame stands for the middle of its window
            ends, bars = (times[0, 0], times[-1, 1]), [(start, end - start) for start, end in times]
            lower.broken_barh(bars, (row - 0.4, 0.8), color=("#b5d9f0", "#f7dca3")[number % 2], lw=0)
            middle = times[np.diff(times).argmax()].mean()
            lower.text(middle, row, drawable(label, f"#{number + 1}"), ha="center", va="center", clip_on=True)
            if row == 0:
                upper.vlines(ends, 0, rate / 2000, color="#d55e00", lw=0.9)
    upper.set(xlim=extent[:2], ylim=extent[2:])
    lower.set(xlim=extent[:2], ylim=(len(tiers) - 0.5, -0.5))
    lower.set_yticks(range(len(tiers)), list(map(drawable, tiers)), color=GREY)
    return figure


def _runs(frames: np.ndarray) -> list[tuple[int, int]]:
    return [(int(run[0]), int(run[-1]) + 1) for run in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)]


def _spectrogram(samples: np.ndarray, rate: int) -> np.ndarray:
    """(bins, columns) in whole dB below the peak, pre-emphasised so that fricatives show."""
    size = rate // 50
    signal = np.pad(np.nan_to_num(np.append(samples[1:] - 0.95 * samples[:-1], 0)), size // 2)
    centres = ((np.arange(MAX_COLUMNS) + 0.5) * len(samples) / MAX_COLUMNS).astype(int)
    spectra = np.abs(np.fft.rfft(signal[centres[:, None] + np.arange(size)] * np.hanning(size)))
    levels = 20 * np.log10(spectra.T + 1e-30)
    return np.maximum(levels - levels.max(), -RANGE_DB).round()
