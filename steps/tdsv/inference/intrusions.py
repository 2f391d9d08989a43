"""What a pass-phrase's takes hold besides the speaker, and the VAD has let through.

It would become part of the template, and then match anyone whose recording holds it too.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tdsv.core.utterance import Enrolment, Utterance
from tdsv.core.workload import spread
from tdsv.frontend.foreground import sounds
from tdsv.frontend.vad import FRAMES_PER_SECOND
from tdsv.inference.model import Model
from tdsv.models.repeats import unit

LAG = 3  # frames either side, against which a frame's detail is measured
CHANCE_COSINE = 0.4  # of the detail of two frames, where a person repeats a sound well
MAX_LIKENESS = 10.0  # cosines above chance, summed along one stretch; people reach about 6
EDGE = 1000  # frames at each end of a take's speech that are searched, so that time grows in proportion
PAUSE, MIN_PART, MAX_PAUSES = 25, 15, 4  # the first two in frames
# The log-likelihood ratio that a take's two parts are one voice. A lone take cannot be searched for a played
# sound, so it must prove this; among several it is enough that nothing disproves it.
MIN_VOICE_ALONE, MIN_VOICE = 3.5, -1.2


def intrusion(model: Model, takes: Sequence[Utterance], gender: str) -> str | None:
    """Why the takes must not be enrolled, if so. What only a few of them hold stays out of the template."""
    pairs = pairwise([*takes, takes[0]] if len(takes) > 1 else [])
    found = [(*played_sound(take.cepstra(), take.voiced(), other.cepstra()), take, other) for take, other in pairs]
    played = [match[1:] for match in found if match[0] > MAX_LIKENESS]
    if 2 * len(played) >= len(takes):
        stretch, take, other = played[0]
        return (
            f"{take.key}: the sound {_span(stretch)} is in {other.key} too, more exactly than a person repeats "
            "anything; record each take afresh, after any chime or instruction has ended"
        )
    splits = [(*split, take) for take in takes if (split := _least_alike_parts(model, take, gender))]
    if len(takes) == 1 and splits and splits[0][0] < MIN_VOICE_ALONE:
        remedy = "say the phrase alone and without a pause, or give two takes"
        return f"{takes[0].key}: the sound {_span(splits[0][1])} may not be the voice of the rest; {remedy}"
    if 2 * len(splits) >= len(takes) and np.mean([voice for voice, _, _ in splits]) < MIN_VOICE:
        _, part, take = min(splits, key=lambda split: split[0])
        return f"{take.key}: the sound {_span(part)} is not the voice of the rest; record the phrase alone"
    return None


def played_sound(raw: np.ndarray, voiced: np.ndarray, other: np.ndarray) -> tuple[float, slice]:
    """The stretch of `raw` that `other` repeats most exactly, frame for frame, and how exactly.

    A person repeats the course of the spectrum. Only a recording repeats its detail too, and at the same speed.
    """
    places = np.flatnonzero(voiced)
    detail, others = _detail(raw), _detail(other)
    best, runs, starts = (0.0, slice(0, 0)), np.zeros(len(other) + 1), np.zeros(len(other) + 1, int)
    span = range(places[0], places[-1] + 1)
    for frame in sorted({*span[:EDGE], *span[-EDGE:]}):
        gains = others @ detail[frame] - CHANCE_COSINE
        starts[1:] = np.where(runs[:-1] > 0, starts[:-1], frame)
        runs[1:] = (runs[:-1] + (gains if voiced[frame] else gains.clip(None, 0))).clip(0)
        if runs[end := runs.argmax()] > best[0]:
            best = runs[end], slice(starts[end], frame + 1)
    return best


def _detail(raw: np.ndarray) -> np.ndarray:
    """Unit vectors of what each frame's cepstra have that their neighbours' lack."""
    cepstra = np.pad(raw[:, 1:], ((LAG, LAG), (0, 0)), "edge")
    detail = 2 * cepstra[LAG:-LAG] - cepstra[2 * LAG :] - cepstra[: -2 * LAG]
    return unit(detail / (detail.std(axis=0) + 1e-9))


def _least_alike_parts(model: Model, take: Utterance, gender: str) -> tuple[float, slice] | None:
    """The lowest voice score between what comes before a pause and what follows, and the shorter of those parts."""
    voiced, splits = take.voiced(), []
    min_frames = max(MIN_PART, *(system.min_frames for system in model.settings.systems.values()))
    for sound in spread(sounds(voiced, PAUSE)[:-1], MAX_PAUSES):
        before = np.arange(len(voiced)) < sound.stop
        shorter, longer = sorted((voiced & before, voiced & ~before), key=np.count_nonzero)
        if np.count_nonzero(shorter) >= min_frames:
            rest, part = model.with_voicing(take, longer), model.with_voicing(take, shorter)
            prints = model.enroll([Enrolment("", [rest], [rest], gender)])
            if (voice := model.score(prints, [part], *np.zeros((2, 1), int)).get("voice")) is not None:
                splits.append((float(voice[0]), sounds(shorter, len(shorter))[0]))
    return min(splits, key=lambda split: split[0], default=None)


def _span(frames: slice) -> str:
    return f"from {frames.start / FRAMES_PER_SECOND:.1f} to {frames.stop / FRAMES_PER_SECOND:.1f} s"
