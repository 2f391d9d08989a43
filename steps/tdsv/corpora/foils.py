"""Generated sounds that a model learns to tell from real speech. They are the same for every model."""

from collections.abc import Iterator

import numpy as np

from tdsv.corpora.recording import RATE, Handset, seeded
from tdsv.corpora.synthesiser import Voice, made_up_words

VOICES, TUNES, NOTES = 400, 60, 8


def generated_voices() -> Iterator[np.ndarray]:
    """Far more voices than a generated corpus has, each saying two words and two digits through its own handset."""
    rng = seeded(0, "foil voices")
    for number in range(VOICES):
        words = *made_up_words(rng, 2), *map(str, rng.integers(10, size=2))
        voice = Voice.draw(rng, "mff"[number % 3]).varied(rng, 0.7)  # high and unusual voices are the hardest to know
        yield Handset.draw(rng, 2.5, (18, 32)).record(voice.say(words, rng), rng)


def tunes() -> Iterator[np.ndarray]:
    """Notes and chords on instruments of random timbre, each held or dying away."""
    rng = seeded(0, "foil tunes")
    for _ in range(TUNES):
        harmonics = np.arange(1, rng.integers(2, 16))
        timbre = rng.lognormal(0, 0.5, len(harmonics)) / harmonics ** rng.uniform(0.5, 2)
        chord, decay, notes = rng.integers(1, 5), rng.uniform(0, 3), []
        for seconds in rng.uniform(0.1, 0.5, NOTES):
            time = np.arange(round(seconds * RATE), dtype=np.float32) / RATE
            hertz = np.outer(110 * 2 ** (rng.integers(36, size=chord) / 12), harmonics)
            waves = np.sin(np.outer(2 * np.pi * hertz.astype(np.float32), time))
            notes.append((timbre * (hertz < RATE / 2)).ravel() @ waves * np.exp(-decay * time / seconds))
        yield Handset.draw(rng, 2.5, (20, 50)).record(np.pad(np.concatenate(notes), RATE // 4), rng)
