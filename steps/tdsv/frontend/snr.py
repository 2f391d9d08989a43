"""The digit paper's SNR measure."""

import math

import numpy as np

from tdsv.frontend.vad import audible
from tdsv.kernels.bands import wiener_powers

NOISE_SHARE = 0.1  # the quietest frames, whose mean spectrum is taken for the noise's
MIN_SNR_DB = -30.0


def wiener_snr(powers: np.ndarray, weights: np.ndarray, raw: np.ndarray) -> float:
    """The power of the Wiener-filtered signal over that of the residual, in dB. Digital silence is left out.

    By Parseval's theorem both are sums over powers: (bands, frames), with weights: (bands,).
    """
    sounding, energy = audible(raw), raw[:, 0]
    levels = energy[sounding]
    if not len(levels):
        return MIN_SNR_DB
    levels.sort()
    quiet = sounding & (energy <= levels[math.ceil(NOISE_SHARE * len(levels)) - 1])
    signal, residual = wiener_powers(powers, weights, sounding, quiet)
    return 10 * math.log10(max(signal / residual, 10 ** (MIN_SNR_DB / 10)))
