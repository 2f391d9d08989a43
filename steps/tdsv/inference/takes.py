"""The checks that an enrolment's takes must pass. Each raises a TdsvError that names the take at fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from tdsv.core.utterance import Enrolment, Utterance
from tdsv.errors import Reason, TdsvError, refuse
from tdsv.frontend.duplicates import repeated_recording
from tdsv.frontend.quality import speech_seconds
from tdsv.frontend.vad import FRAMES_PER_SECOND, EnergyVad, spread
from tdsv.inference.arguments import Sound
from tdsv.inference.decision import Quality
from tdsv.inference.intrusions import intrusion
from tdsv.inference.model import Model, Voiceprint
from tdsv.models.aligner import attempt

NEAR_SPEECH = 15  # frames, within which a sound is taken for part of the words
AGREEMENT_FOLDS = 5  # with more takes than this, each is tried against those outside its fold, and not all others
# A take is refused below these log-likelihood ratios against the others. Short pass-phrases give less extreme ones.
MIN_AGREEMENT = {
    "digits": {"text": -3.0, "voice": 0.0, "final": -3.0},
    "passphrase": {"voice": -1.0, "final": -2.0},
}


@dataclass(frozen=True)
class Take:
    """One recording, as the model hears it."""

    sound: Sound
    cepstra: dict[str, np.ndarray]
    utterance: Utterance
    quality: Quality

    @classmethod
    def of(cls, model: Model, name: str, sound: Sound, words: Sequence[str]) -> "Take":
        cepstra = model.cepstra(sound.samples)
        utterance = model.utterance(name, cepstra, words)
        snr = model.settings.frontend.analyse(sound.samples, model.settings.audio.rate)[1]
        return cls(sound, cepstra, utterance, Quality(snr, sound.clipping, speech_seconds(utterance.voiced())))

    def refuse(self, fault: Reason) -> NoReturn:
        reason = self.quality.explain(fault)
        raise TdsvError(f"{self.utterance.key}: {reason}; record it again", reason.code)


def check_recordings(model: Model, takes: Sequence[Take]) -> None:
    """That they are usable and familiar speech, that none is given twice, and that together they say every word."""
    utterances = [take.utterance for take in takes]
    faults = [
        (take.utterance.key, take.quality.explain(fault)) for take in takes if (fault := model.fault(take.utterance))
    ]
    if faults:
        refuse([f"{name}: {fault}; record it again" for name, fault in faults], faults[0][1].code)
    names, familiarity = ", ".join(item.key for item in utterances), model.extras.familiarity
    recordings = [_without_other_sounds(model, take) for take in takes]
    if familiarity and (objection := familiarity.objection(recordings, model.settings.audio.rate)):
        raise TdsvError(f"{names}: {objection}", "unfamiliar-speech")
    if pair := repeated_recording(utterances):
        first, second = (utterances[place].key for place in pair)
        raise TdsvError(f"{second}: is the same recording as {first}; give each take once", "same-recording")
    said = {word for item in utterances for word in item.words}
    if uncovered := [word for number, word in enumerate(model.vocabulary) if number not in said]:
        raise TdsvError(f"{names}: no take says {' '.join(uncovered)}; add one that does")


def check_speech(model: Model, takes: Sequence[Take], gender: str, other_phrases: Sequence[Voiceprint]) -> None:
    """That they hold one voice and nothing else, which says what it should."""
    utterances = [take.utterance for take in takes]
    if model.settings.task == "passphrase" and (reason := intrusion(model, utterances, gender)):
        raise TdsvError(reason, "other-sound")
    if found := _disagreement(model, utterances, gender):
        takes[found[0]].refuse(found[1])
    if other_phrases:
        _check_same_voice(model, utterances, other_phrases)


def _without_other_sounds(model: Model, take: Take) -> np.ndarray:
    """The take's samples, less each sound that the scores leave out, such as a chime before the words."""
    utterance, samples, speech = take.utterance, take.sound.samples, take.utterance.voiced()
    for aligner in list(model.settings.alignments)[:1]:
        speech = attempt(utterance, utterance.alignment(aligner))
    other = EnergyVad().voiced(utterance.cepstra()) & ~spread(speech, NEAR_SPEECH, NEAR_SPEECH)
    cut = np.flatnonzero(np.repeat(other, model.settings.audio.rate // FRAMES_PER_SECOND))
    return np.delete(samples, cut)


def _disagreement(model: Model, takes: Sequence[Utterance], gender: str) -> tuple[int, Reason] | None:
    """Each take is tried against the others. The worst is named, since one bad take lowers them all."""
    task, fold = model.settings.task, np.arange(len(takes)) % AGREEMENT_FOLDS
    outside = [[take for take, own in zip(takes, fold, strict=True) if own != one] or takes for one in np.unique(fold)]
    prints = model.enroll([Enrolment("", own, own, gender) for own in outside])
    scores = model.score(prints, takes, fold, np.arange(len(takes)))
    wrong_text = "does not say its text" if task == "digits" else "is not the phrase of the other takes"
    checks = {
        "text": Reason(wrong_text, "wrong-text"),
        "voice": Reason("is not the voice of the other takes", "wrong-voice"),
    }
    if "voice" not in scores:
        checks = {"final": Reason("disagrees with the other takes", "uncertain")}
    elif task == "passphrase":  # which is too short for either score alone, so the lower only names the fault
        worst = scores["final"].argmin()
        checks = {"final": checks[min(checks.keys() & scores.keys(), key=lambda name: scores[name][worst])]}
    # A take whose words no other take says has nothing to be compared with.
    said = [{word for other in own for word in other.words} for own in outside]
    comparable = [set(take.words) <= said[one] for take, one in zip(takes, fold, strict=True)]
    for name, fault in checks.items():
        values = np.where(name == "text" or comparable, scores.get(name, 0), 0)
        if values.min() < MIN_AGREEMENT[task][name]:
            return int(values.argmin()), fault
    return None


def _check_same_voice(model: Model, takes: Sequence[Utterance], prints: Sequence[Voiceprint]) -> None:
    """A new pass-phrase joins the speaker's other ones, so it must not be someone else's."""
    voices = model.score(prints, takes, *np.indices((len(prints), len(takes))).reshape(2, -1)).get("voice")
    if voices is not None and voices.mean() < MIN_AGREEMENT["passphrase"]["voice"]:
        raise TdsvError(
            f"{takes[0].key}: is not the voice of the speaker's other phrases; enrol it apart", "wrong-voice"
        )
