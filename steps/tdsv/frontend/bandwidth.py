"""Tells telephone audio from wideband audio, whatever rate its file has."""

import numpy as np

from tdsv.frontend.envelope import envelopes

TELEPHONE_RATE, WIDE_RATE = 8000, 16000
BANDS, LOWER, UPPER = 23, slice(3, 16), slice(19, 22)  # at WIDE_RATE: 0.4 to 3.3 kHz, and 5 to 6.4 kHz
MIN_UPPER_DB = -30.0  # against the lower bands, after pre-emphasis; speech gives about -10, and upsampled speech -50


def is_narrowband(speech: np.ndarray) -> bool:
    """Whether the upper band is empty in these raw MFCC: (frames, cepstra)."""
    if not len(speech):
        return False
    powers = envelopes(speech, BANDS).mean(axis=0)
    return bool(powers[UPPER].mean() < 10 ** (MIN_UPPER_DB / 10) * powers[LOWER].mean())
