"""The digit paper's duration and SNR measures, and the reasons why a recording cannot be scored."""

import math

import numpy as np

from tdsv.frontend.vad import FRAMES_PER_SECOND, audible

NOISE_SHARE = 0.1  # the quietest frames, whose mean spectrum is taken for the noise's
LEAST_SNR_DB = -30.0


def speech_seconds(voiced: np.ndarray) -> float:
    """The duration that the VAD leaves."""
    return int(np.count_nonzero(voiced)) / FRAMES_PER_SECOND


def wiener_snr(powers: np.ndarray, weights: np.ndarray, raw: np.ndarray) -> float:
    """The power of the Wiener-filtered signal over that of the residual, in dB. Digital silence is left out.

    By Parseval's theorem both are sums over powers: (bands, frames), with weights: (bands,).
    """
    heard = audible(raw)
    if not heard.any():
        return LEAST_SNR_DB
    energy = raw[:, 0]
    if not heard.all():
        powers, energy = powers[:, heard], energy[heard]
    quietest = energy.argsort()[: math.ceil(NOISE_SHARE * len(energy))]
    noise = powers[:, quietest].sum(axis=1, keepdims=True) / len(quietest)
    removed = np.minimum(noise / powers, 1)  # one minus the Wiener gain
    signal, residual = (float(weights @ np.vecdot(share * share, powers)) for share in (1 - removed, removed))
    return 10 * math.log10(max(signal / residual, 10 ** (LEAST_SNR_DB / 10)))


def unusable(raw: np.ndarray, voiced: np.ndarray, least_seconds: float) -> str | None:
    """Why the recording can be neither enrolled nor scored, or None if it can."""
    heard = audible(raw)
    if not (np.isfinite(raw[:, 0]).all() and np.isfinite(raw[heard]).all()):
        return "the audio or its features hold values that are not finite"
    if not heard.any():
        return "the audio is digital silence" if len(raw) else "the audio is shorter than one frame"
    speech = heard & np.asarray(voiced, bool)
    if not speech.any():
        return "no speech was found"
    if speech_seconds(speech) < least_seconds:
        return f"too little speech: {speech_seconds(speech):.2f} s, where {least_seconds:g} s is needed"
    return None
