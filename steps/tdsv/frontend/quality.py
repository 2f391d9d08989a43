"""The digit paper's duration measure, and the reasons why a recording cannot be scored."""

import math
from functools import cache

import numpy as np

from tdsv.errors import Reason
from tdsv.frontend.bandwidth import is_narrowband
from tdsv.frontend.envelope import lifter
from tdsv.frontend.vad import DECIBEL, FRAMES_PER_SECOND, audible, quantile, spread

LOUD_RANGE = 15 * DECIBEL  # only loud frames are judged, since the background colours the others
MIN_JUDGED = 15  # fewer loud frames prove nothing
MIN_VARIETY = 1.15  # noise and steady tones give about 1; speech about 6, and two syllables in an echoing room 1.2
HELD_VARIETY = 8.0  # a series of held tones gives more; so does some speech
MAX_SKEW = 1.0  # most tones give 1 to 2; speech gives about 0
SURE_VARIETY, SURE_SKEW = 2.0, 0.5  # what one sound must show to pass for speech among others
SHAPE_BANDS = 23
SYLLABLE, NOISE_SWELL = 10, 4 * DECIBEL  # the level of steady noise varies less, when averaged over so many frames


def speech_seconds(voiced: np.ndarray) -> float:
    """The duration that the VAD leaves."""
    return int(np.count_nonzero(voiced)) / FRAMES_PER_SECOND


def unusable(
    raw: np.ndarray, voiced: np.ndarray, least_seconds: float, wideband: bool = False, other_sounds: bool = False
) -> Reason | None:
    """Why the recording can be neither enrolled nor scored, or None if it can.

    With `other_sounds`, one sound that is surely speech is enough, however loud a tone or a noise beside it is.
    """
    sounding = audible(raw)
    if not (np.isfinite(raw[:, 0]).all() and np.isfinite(raw[sounding]).all()):
        return Reason("the audio or its features hold values that are not finite", "bad-audio")
    if not sounding.any():
        return Reason(
            "the audio is digital silence" if len(raw) else "the audio is shorter than one frame", "no-speech"
        )
    speech = sounding & np.asarray(voiced, bool)
    if not speech.any():
        return Reason("no speech was found", "too-noisy" if _swells(raw[sounding, 0]) else "no-speech")
    if speech_seconds(speech) < least_seconds:
        return Reason(
            f"too little speech: {speech_seconds(speech):.2f} s, where {least_seconds:g} s is needed", "too-short"
        )
    if (reason := _not_speech(raw, speech, other_sounds)) and not (other_sounds and _holds_speech(raw, speech)):
        return Reason(reason, "no-speech")
    if wideband and is_narrowband(raw[speech]):
        return Reason("the audio holds only the telephone band, and the model is for wideband speech", "bad-audio")
    return None


def _swells(energy: np.ndarray) -> bool:
    """Whether the level rises and falls, as it does where noise drowns someone who speaks."""
    levels = np.convolve(energy, np.ones(SYLLABLE) / SYLLABLE, "valid")
    return quantile(levels, 0.9) - quantile(levels, 0.1) > NOISE_SWELL


def _not_speech(raw: np.ndarray, speech: np.ndarray, other_sounds: bool) -> str | None:
    """Both measures are ratios, so they serve PLP and MFCC alike. A doubtful recording passes."""
    pairs = _loud_pairs(raw, speech)
    if len(pairs) < MIN_JUDGED or raw.shape[1] < 9:
        return None
    change = variety(raw[:, 1:9], pairs)
    if change < MIN_VARIETY:
        if other_sounds and variety(raw[:, 1:9], _pairs(speech)) >= MIN_VARIETY:
            return None  # the loud frames are one vowel or hiss, and the rest of the word is quieter
        return "not speech: the spectrum never changes, as in noise or a tone"
    if change > HELD_VARIETY and skew(raw[pairs[:: len(pairs) // MIN_JUDGED], :20]) > MAX_SKEW:
        return "not speech: the spectrum is one narrow peak, as in tones or beeps"
    return None


def _holds_speech(raw: np.ndarray, speech: np.ndarray) -> bool:
    """Whether any voiced stretch, judged alone, both changes as speech does and has no narrow peak."""
    for start, end in np.flatnonzero(np.diff(speech, prepend=False, append=False)).reshape(-1, 2):
        sound = raw[start:end]
        pairs = _loud_pairs(sound, speech[start:end])
        if (
            len(pairs) >= MIN_JUDGED
            and variety(sound[:, 1:9], pairs) > SURE_VARIETY
            and skew(sound[pairs, :20]) < SURE_SKEW
        ):
            return True
    return False


def _loud_pairs(raw: np.ndarray, speech: np.ndarray) -> np.ndarray:
    return _pairs(speech & (raw[:, 0] > quantile(raw[speech, 0], 0.9) - LOUD_RANGE))


def _pairs(marked: np.ndarray) -> np.ndarray:
    """The places of the marked frames that still are marked 20 ms later."""
    inner = ~spread(~marked, 2, 2)  # an abrupt edge spreads any sound over the whole spectrum
    return np.flatnonzero(inner[2:] & inner[:-2])


def variety(cepstra: np.ndarray, pairs: np.ndarray) -> float:
    """How much more the frames at `pairs` differ among themselves than from those 20 ms later.

    Speech moves from sound to sound. In noise, frames far apart differ no more than near ones.
    """
    early, late = cepstra.T.take(pairs, axis=1), cepstra.T.take(pairs + 2, axis=1)
    near, far = early - late, early - early.sum(axis=1, keepdims=True) / len(pairs)
    return 2 * (np.vecdot(far, far) / (np.vecdot(near, near) + 1e-9)).sum() / len(early)


def skew(raw: np.ndarray) -> float:
    """The median skew of the log spectrum's values, without its tilt. One narrow peak raises it; formants do not."""
    shape = raw[:, 2:] @ _cosines(raw.shape[1])
    power = np.vecdot(shape, shape) + 1e-9
    return math.sqrt(SHAPE_BANDS) * quantile(np.vecdot(shape * shape, shape) / power**1.5, 0.5)


@cache
def _cosines(cepstra: int) -> np.ndarray:
    """From liftered cepstra, the third onward, to a log spectrum: (cepstra - 2, SHAPE_BANDS)."""
    angles = np.pi / SHAPE_BANDS * np.outer(np.arange(cepstra), np.arange(SHAPE_BANDS) + 0.5)
    return (np.cos(angles) / lifter(cepstra)[:, None])[2:]
