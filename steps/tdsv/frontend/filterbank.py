"""Framing and triangular filters as Kaldi defines them, and the tables that turn band powers into cepstra."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdsv.errors import TdsvError
from tdsv.frontend.envelope import cosines
from tdsv.frontend.vad import FRAMES_PER_SECOND
from tdsv.kernels.spectra import PREEMPHASIS, band_powers

COMPRESSION = 0.33333  # PLP's law from intensity to loudness, rounded as in Kaldi


@dataclass(frozen=True)
class Filterbank:
    """Filters on frames of `length` samples. Their edges are evenly spaced in mels, or else in hertz."""

    rate: int
    length: int
    bands: int
    mel: bool
    low_hz: float
    high_hz: float
    cepstra: int
    ordered: bool = False  # sums in one order on every processor

    def __post_init__(self) -> None:
        if not self.low_hz < self.high_hz <= self.rate / 2:
            raise TdsvError(
                f"the front end's filters run from {self.low_hz:g} to {self.high_hz:g} Hz, "
                f"but must rise within 0 to {self.rate / 2:g} Hz; change low_hz or high_hz"
            )
        if not self.filters.any(axis=0).all():
            raise TdsvError(f"{self.bands} bands leave a filter with no FFT bin; lower bands or raise window_ms")

    @property
    def shift(self) -> int:
        return self.rate // FRAMES_PER_SECOND

    @property
    def bins(self) -> int:
        return 1 << ((self.length - 1).bit_length() - 1)

    def powers(self, samples: np.ndarray, gain: float, frames: int) -> np.ndarray:
        """Each frame's energy (row 0) and its power in each band: (1 + bands, frames)."""
        return band_powers(samples, np.float32(gain), frames, self.shift, *self._fft_tables, self.filters, self.ordered)

    @cached_property
    def _fft_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Povey's window, the roots of unity and the bit-reversed order."""
        roots = np.exp(-1j * np.pi * np.arange(self.bins) / self.bins)
        order = np.arange(self.bins).reshape([2] * (self.bins.bit_length() - 1)).T.flatten()
        return (np.hanning(self.length) ** 0.85).astype(np.float32), roots.astype(np.complex64), order

    def _warp(self, hertz: np.ndarray | float) -> np.ndarray:
        return np.log1p(hertz / 700) if self.mel else np.asarray(hertz)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.linspace(self._warp(self.low_hz), self._warp(self.high_hz), self.bands + 2)

    def warped_places(self, warp: float) -> tuple[np.ndarray, np.ndarray]:
        """Even places from 0 to 1 along the bands, and where each lay before frequencies were multiplied by `warp`."""
        places, (low, high) = (np.arange(512) + 0.5) / 512, self._edges[[0, -1]]
        hertz = np.linspace(self.low_hz, self.high_hz, 512)
        scale = (self._warp(hertz) - low) / (high - low)
        return places, np.interp(np.interp(places, scale, hertz) / warp, hertz, scale)

    @cached_property
    def filters(self) -> np.ndarray:
        """(bins, bands)"""
        place = self._warp(np.arange(self.bins) * self.rate / (2 * self.bins))
        distance = np.abs(place[:, None] - self._edges[1:-1]) / (self._edges[1] - self._edges[0])
        return np.maximum(1 - distance, 0).astype(np.float32)

    @cached_property
    def deemphasis(self) -> np.ndarray:
        """Weights that undo the pre-emphasis of band powers: (bands,)."""
        response = np.abs(1 - PREEMPHASIS * self._fft_tables[1]) ** 2
        return self.filters.sum(axis=0) / (response @ self.filters)

    @cached_property
    def dct(self) -> np.ndarray:
        """From log powers to MFCC: (cepstra, bands). Row 0 is not scaled, since the energy replaces it."""
        return cosines(self.cepstra, self.bands)

    @cached_property
    def autocorrelation(self) -> np.ndarray:
        """From compressed powers to PLP's lags, with Hermansky's equal-loudness curve: (cepstra, bands)."""
        centres = self._edges[1:-1]
        square = (700 * np.expm1(centres) if self.mel else centres) ** 2
        loudness = (square / (square + 1.6e5)) ** 2 * (square + 1.44e6) / (square + 9.61e6)
        waves = np.cos(np.pi / (self.bands + 1) * np.outer(np.arange(self.cepstra), np.arange(self.bands + 2)))
        basis = 2 * waves[:, 1:-1]
        basis[:, [0, -1]] += waves[:, [0, -1]]  # the outer bands also stand for 0 Hz and the Nyquist frequency
        return (basis * loudness**COMPRESSION).astype(np.float32)
