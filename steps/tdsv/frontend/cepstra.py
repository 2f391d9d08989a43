"""PLP and MFCC as Kaldi computes them, and the features that models see."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from tdsv.errors import TdsvError
from tdsv.frontend.base import FrontEnd
from tdsv.frontend.envelope import lifter, root_cepstra
from tdsv.frontend.filterbank import COMPRESSION, Filterbank
from tdsv.frontend.snr import wiener_snr
from tdsv.frontend.vad import DECIBEL, KALDI_SILENCE, SILENCE_DEPTH, audible
from tdsv.kernels.bands import all_pole_cepstra, by_frame, compressed
from tdsv.kernels.frames import features
from tdsv.kernels.spectra import MIN_POWER, peak
from tdsv.parts import STEPS_PER_UNIT, setting

FULL_SCALE = 32768  # Kaldi's samples are 16-bit integers
MIN_PEAK = 1e-30  # below this, the gain to full scale would overflow


@dataclass(frozen=True)
class Cepstra(FrontEnd):
    """Cepstra every 10 ms. The defaults give the digit paper's 60 dimensions."""

    kind: Literal["plp", "mfcc"] = "plp"
    cepstra: int = setting(20, 2, 128)  # the log energy included
    bands: int = setting(23, 3, 256)
    scale: Literal["mel", "linear"] = "mel"
    window_ms: float = setting(25.0, 10, 200)
    low_hz: float = setting(20.0, 0)
    high_hz: float = -300.0  # zero or less is an offset from the Nyquist frequency
    deltas: int = setting(2, 0, 2)
    second_deltas: int | None = None  # keep only so many, from the first cepstrum after the energy
    static_energy: bool = True
    normalise: Literal["mean-variance", "mean", "none"] = "mean-variance"
    root: int | None = setting(None, 1, 100)  # of MFCC's band powers, taken on reading, in place of their logarithm
    rounded: bool = False  # to multiples of 1/256, which archives hold in two bytes

    def __post_init__(self) -> None:
        if self.cepstra > self.bands:
            raise TdsvError(f"{self.bands} bands cannot give {self.cepstra} cepstra; raise bands or lower cepstra")
        if 0 < self.high_hz <= self.low_hz:
            raise TdsvError(f"high_hz is {self.high_hz:g}, but must be above low_hz, {self.low_hz:g}")
        if self.root and self.kind != "mfcc":
            raise TdsvError(f"root is set, but kind is {self.kind}; unset it, or set kind to mfcc")
        if self.second_deltas is not None and self.deltas < 2:
            raise TdsvError(f"second_deltas is set, but deltas is {self.deltas}; unset it, or set deltas to 2")
        if not 0 <= (self.second_deltas or 0) < self.cepstra:
            raise TdsvError(f"second_deltas is {self.second_deltas}, but must be from 0 to {self.cepstra - 1}")

    @property
    def dimension(self) -> int:
        """The number of columns that `process` gives."""
        return int(_columns(self).max()) + 1

    def compute(self, samples: np.ndarray, rate: int) -> np.ndarray:
        return self.raw(samples, rate)

    def raw(self, samples: np.ndarray, rate: int, frames_like: "Cepstra | None" = None) -> np.ndarray:
        """The log energy and the cepstra: (frames, cepstra). All are NaN if a sample is not finite.

        With `frames_like`, the frames are as many as that front end's, and centred on them.
        """
        return self._cepstra(*self._powers(samples, rate, frames_like or self), _filterbank(self, rate))

    def analyse(self, samples: np.ndarray, rate: int) -> tuple[np.ndarray, float]:
        """What `raw` gives, and the Wiener-residual SNR in dB from the same spectra."""
        bank = _filterbank(self, rate)
        powers, level = self._powers(samples, rate, self)
        raw = self._cepstra(powers, level, bank)
        return raw, wiener_snr(powers[1:], bank.deemphasis, raw)

    def process(self, raw: np.ndarray, voiced: np.ndarray) -> np.ndarray:
        """Add deltas, select columns, and normalise by the voiced frames: (frames, dimension), for every frame."""
        if raw.shape != (len(voiced), self.cepstra):
            raise TdsvError(
                f"features of shape {raw.shape} do not fit {len(voiced)} voicing decisions and {self.cepstra} "
                "cepstra; compute the features and the VAD again with these settings"
            )
        raw, voiced = np.ascontiguousarray(raw, np.float32), np.ascontiguousarray(voiced, bool)
        centre, scale = self.normalise != "none", self.normalise == "mean-variance"
        cepstra = root_cepstra(raw, voiced, self.bands, self.root) if self.root and voiced.any() else raw
        return features(cepstra, audible(raw), voiced, _columns(self), centre, scale)

    def warped(self, raw: np.ndarray, rate: int, warp: float) -> np.ndarray:
        """The cepstra of a voice whose spectrum is stretched by `warp`, as a shorter or longer vocal tract would."""
        return raw @ _warping(self, rate, warp)

    def _length(self, rate: int) -> int:
        return int(rate * self.window_ms / 1000)

    def _powers(self, samples: np.ndarray, rate: int, frames_like: "Cepstra") -> tuple[np.ndarray, float]:
        """Energy and band powers (1 + bands, frames) at full scale, and the log of the true power over that.

        At full scale nothing overflows, and the floor on powers is the same for every recording level.
        """
        bank, length = _filterbank(self, rate), frames_like._length(rate)
        frames = max(0, 1 + (len(samples) - length) // bank.shift)
        samples = np.ascontiguousarray(samples, np.float32)
        loudest = max(peak(samples), MIN_PEAK) if frames else math.nan
        if not math.isfinite(loudest):
            return np.full((1 + self.bands, frames), np.nan, np.float32), math.nan
        overhang = (bank.length - length) // 2
        samples = (
            np.pad(samples, (overhang, overhang + 1), "symmetric") if bank.length > length else samples[-overhang:]
        )
        return bank.powers(samples, FULL_SCALE / loudest, frames), 2 * math.log(loudest)

    def _cepstra(self, powers: np.ndarray, level: float, bank: Filterbank) -> np.ndarray:
        if math.isnan(level):
            return np.full((powers.shape[1], self.cepstra), np.nan, np.float32)
        if self.kind == "mfcc":
            cepstra = bank.dct @ compressed(powers[1:], 0.0)
        else:
            cepstra = all_pole_cepstra(bank.autocorrelation @ compressed(powers[1:], COMPRESSION))
        raw = by_frame(cepstra, lifter(self.cepstra), powers[0], level)
        silent = powers[0] <= MIN_POWER
        if np.count_nonzero(silent):  # in a very quiet recording, Kaldi's value would pass for sound
            deepest = math.inf if silent.all() else raw[~silent, 0].max() - SILENCE_DEPTH - DECIBEL
            raw[silent, 0] = min(KALDI_SILENCE, deepest)
        return _rounded(raw) if self.rounded else raw


def _rounded(raw: np.ndarray) -> np.ndarray:
    """Energies are rounded from the loudest one, so that their differences do not depend on the recording level."""
    loudest = raw[:, 0].max()
    raw[:, 0] -= loudest
    steps = np.rint(raw * STEPS_PER_UNIT)
    steps[:, 0] += np.rint(loudest * STEPS_PER_UNIT)
    return steps / STEPS_PER_UNIT


@cache
def _filterbank(front: Cepstra, rate: int) -> Filterbank:
    high_hz = front.high_hz if front.high_hz > 0 else rate / 2 + front.high_hz
    return Filterbank(
        rate, front._length(rate), front.bands, front.scale == "mel", front.low_hz, high_hz, front.cepstra
    )


@cache
def _warping(front: Cepstra, rate: int, warp: float) -> np.ndarray:
    """Cepstra are a cosine series of the log spectrum, so resampling that spectrum is linear in them."""
    before, after = (
        np.cos(np.pi * np.outer(np.arange(front.cepstra), place))
        for place in _filterbank(front, rate).warped_places(warp)
    )
    matrix = after @ np.linalg.pinv(before) * lifter(front.cepstra) / lifter(front.cepstra)[:, None]
    matrix[0], matrix[:, 0], matrix[0, 0] = 0, 0, 1
    return matrix.astype(np.float32)


@cache
def _columns(front: Cepstra) -> np.ndarray:
    """Each static, delta and second delta's column among the features, or -1: (3, cepstra)."""
    kept = np.zeros((3, front.cepstra), bool)
    kept[: front.deltas + 1] = True
    kept[0, 0] = front.static_energy
    if front.second_deltas is not None:
        kept[2, 0] = kept[2, 1 + front.second_deltas :] = False
    return np.where(kept, kept.cumsum().reshape(kept.shape) - 1, -1)
