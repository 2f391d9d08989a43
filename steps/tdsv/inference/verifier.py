"""Enrol and verify with an exported model."""

import math
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from tdsv.backends.fusion import UNUSABLE
from tdsv.core.trials import CLASSES
from tdsv.core.utterance import Enrolment, Utterance
from tdsv.data.words import parse_words
from tdsv.errors import TdsvError, nearest, refuse
from tdsv.frontend.duplicates import is_same_recording
from tdsv.inference.intrusions import intrusion
from tdsv.inference.model import Model, Voiceprint
from tdsv.io import parameters
from tdsv.io.audio import conform, read_file

Audio = str | os.PathLike[str] | np.ndarray
DEFAULT_PHRASE = "default"
LONGEST_SECONDS, MAX_WORDS, MAX_TAKES = 120, 100, 50
AGREEMENT_FOLDS = 5  # with more takes than this, each is tried against those outside its fold, and not all others
# A take is refused below these log-likelihood ratios against the others. Short pass-phrases give less extreme ones.
MIN_AGREEMENT = {
    "digits": {"text": -3.0, "voice": 0.0, "final": -3.0},
    "passphrase": {"voice": -1.0, "final": -2.0},
}
REASONS = {
    "genuine": "the evidence is too weak",
    "playback": "the right voice, but the wrong words",
    "sly": "the right words, but another voice",
    "naive": "another voice, and the wrong words",
}


@dataclass(frozen=True)
class Decision:
    """Scores are natural log-likelihood ratios. `voice`, `text` and `kind` are None where there is none to give."""

    accepted: bool
    score: float
    threshold: float
    voice: float | None
    text: float | None
    kind: str | None  # the likeliest class: genuine, playback, sly or naive
    reason: str | None  # why it was rejected

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True, repr=False)
class Speaker:
    """An enrolled speaker: biometric data, valid for one model."""

    model: str
    phrases: dict[str, Voiceprint]
    takes: dict[str, list[dict[str, np.ndarray]]]  # each pass-phrase's cepstra, since a new phrase changes the others
    gender_lean: float  # the log-likelihood ratio of male against female, a frame

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the file whole, for its owner's eyes only."""
        if os.path.lexists(path):
            if not overwrite:
                raise TdsvError(f"{path}: exists already; ask to overwrite it, or give another name")
            parameters.checksum(Path(path), "speaker")  # which refuses to let it replace any other kind of file
        parameters.save(Path(os.path.realpath(path)), "speaker", self, permissions=0o600)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Speaker":
        return parameters.load(Path(path), "speaker", cls)


class Verifier:
    """Audio is a path, or an array with its `rate`. One verifier serves several threads.

    `channel`, from 0, picks one from recordings whose channels differ.
    """

    def __init__(self, model: str | os.PathLike[str], channel: int | None = None) -> None:
        self._model = Model(Path(model))
        self._channel = self._model.settings.audio.channel if channel is None else channel
        self.task, self.vocabulary = self._model.settings.task, self._model.vocabulary
        self.threshold = self._model.threshold

    def prompt(self) -> str:
        """A fresh prompt, from the system's secure source of randomness."""
        return random_prompt(self.task, self.vocabulary, self._model.extras.prompt_length)

    def enroll(
        self,
        takes: Sequence[Audio],
        texts: Sequence[str] = (),
        *,
        rate: int | None = None,
        gender: str | None = None,
        phrase: str = DEFAULT_PHRASE,
        speaker: Speaker | None = None,
    ) -> Speaker:
        """Digits need a text for each take. Given a `speaker`, the result holds their other pass-phrases too."""
        model = self._model
        self._check_enrolment(takes, texts, gender, phrase, speaker)
        names = [f"take {i + 1}" if isinstance(take, np.ndarray) else os.fspath(take) for i, take in enumerate(takes)]
        cepstra = [model.cepstra(self._samples(take, rate, name)) for take, name in zip(takes, names, strict=True)]
        words = (
            [self._words(text, name) for text, name in zip(texts, names, strict=True)] if texts else [()] * len(takes)
        )
        new = list(map(model.utterance, names, cepstra, words))
        refuse([f"{take.key}: {fault}; record it again" for take in new if (fault := model.fault(take))])
        for first, second in combinations(new, 2):
            if is_same_recording(first.frames(), second.frames()):
                raise TdsvError(f"{second.key}: is the same recording as {first.key}; give each take once")
        if uncovered := [word for word in self.vocabulary if not any(word in said for said in words)]:
            raise TdsvError(f"{', '.join(names)}: no take says {' '.join(uncovered)}; add one that does")

        kept = {name: own for name, own in (speaker.takes if speaker else {}).items() if name != phrase}
        phrases = {name: [model.utterance(name, raw) for raw in own] for name, own in kept.items()} | {phrase: new}
        everything = [take for own in phrases.values() for take in own]
        gender = gender or (next(iter(speaker.phrases.values())).gender if speaker else model.likelier_gender(new))
        if self.task == "passphrase" and (heard := intrusion(model, new, gender)):
            raise TdsvError(heard)
        self._check_agreement(new, gender)
        if speaker and kept:
            self._check_same_voice(new, [speaker.phrases[name] for name in kept])
        prints = model.enroll(model.enrolments(phrases, gender))
        ratio = model.extras.gender_model.log_ratio(everything) if model.extras.gender_model else 0.0
        stored = kept | {phrase: cepstra} if self.task == "passphrase" else {}
        return Speaker(model.files.fingerprint, dict(zip(phrases, prints, strict=True)), stored, ratio)

    def verify(
        self,
        speaker: Speaker,
        audio: Audio,
        prompt: str | None = None,
        *,
        rate: int | None = None,
        phrase: str | None = None,
        threshold: float | None = None,
    ) -> Decision:
        """Digits need the prompt that the user was given. Audio that cannot be judged is rejected, with a reason."""
        model, voiceprint = self._model, self._voiceprint(speaker, phrase)
        threshold = self.threshold if threshold is None else threshold
        if not math.isfinite(threshold):
            raise TdsvError(f"the threshold is {threshold}, and must be a finite number")
        if (prompt is None) == (self.task == "digits"):
            raise TdsvError(
                "digits need the prompt that was given" if prompt is None else "pass-phrases take no prompt"
            )
        words = () if prompt is None else self._words(prompt, "the prompt")
        test = model.utterance("test", model.cepstra(self._samples(audio, rate, "the audio")), words)
        if fault := model.fault(test):
            return Decision(False, UNUSABLE, threshold, None, None, None, fault)

        scores = {name: values[0] for name, values in model.score([voiceprint], [test], *np.zeros((2, 1), int)).items()}
        if not all(np.isfinite(values).all() for values in scores.values()):
            return Decision(False, UNUSABLE, threshold, None, None, None, "a score is not a finite number")
        classes = scores.get("classes", scores.get("classes-dual"))
        kind, score, reason = None if classes is None else CLASSES[int(classes.argmax())], float(scores["final"]), None
        if score < threshold:
            reason = REASONS.get(kind or "", "the score is below the threshold")
        elif model.extras.gender_model and model.extras.gender_model.contradicts(test, speaker.gender_lean):
            reason = "the voice is of the other gender"  # which no trial list, and so no calibration, covers
        voice, text = (float(scores[name]) if name in scores else None for name in ("voice", "text"))
        return Decision(reason is None, score, threshold, voice, text, kind, reason)

    def _check_enrolment(
        self, takes: Sequence[Audio], texts: Sequence[str], gender: str | None, phrase: str, speaker: Speaker | None
    ) -> None:
        if isinstance(takes, str | os.PathLike) or isinstance(texts, str) or not 1 <= len(takes) <= MAX_TAKES:
            raise TdsvError(f"enrolment takes a list of 1 to {MAX_TAKES} recordings, and for digits a list of texts")
        if self.task == "digits" and len(texts) != len(takes):
            raise TdsvError(f"digits need one text for each recording: there are {len(texts)} for {len(takes)}")
        if self.task == "digits" and (speaker or phrase != DEFAULT_PHRASE):
            raise TdsvError("this model is for digits, and knows no pass-phrases")
        if self.task == "passphrase" and texts:
            raise TdsvError("pass-phrases are enrolled without a text")
        if gender not in (None, "m", "f"):
            raise TdsvError(f"the gender is {gender!r}, and must be m or f")
        if speaker:
            self._check_model(speaker)

    def _check_agreement(self, takes: Sequence[Utterance], gender: str) -> None:
        """Each take is tried against the others. The worst is named, since one bad take lowers them all."""
        model, fold = self._model, np.arange(len(takes)) % AGREEMENT_FOLDS
        outside = [
            [take for take, own in zip(takes, fold, strict=True) if own != one] or takes for one in np.unique(fold)
        ]
        prints = model.enroll([Enrolment("", own, own, gender) for own in outside])
        scores, others = model.score(prints, takes, fold, np.arange(len(takes))), [outside[one] for one in fold]
        wrong_text = "does not say its text" if self.task == "digits" else "is not the phrase of the other takes"
        checks = {"text": wrong_text, "voice": "is not the voice of the other takes"}
        if "voice" not in scores:
            checks = {"final": "disagrees with the other takes"}
        elif self.task == "passphrase":  # which is too short for either score alone, so the lower only names the fault
            worst = scores["final"].argmin()
            checks = {"final": checks[min(checks.keys() & scores.keys(), key=lambda name: scores[name][worst])]}
        # A take whose words no other take says has nothing to be compared with.
        comparable = [
            set(take.words) <= {word for other in own for word in other.words}
            for take, own in zip(takes, others, strict=True)
        ]
        for name, fault in checks.items():
            values = np.where(name == "text" or comparable, scores.get(name, 0), 0)
            if values.min() < MIN_AGREEMENT[self.task][name]:
                raise TdsvError(f"{takes[int(values.argmin())].key}: {fault}; record it again")

    def _check_same_voice(self, takes: Sequence[Utterance], prints: Sequence[Voiceprint]) -> None:
        """A new pass-phrase joins the speaker's other ones, so it must not be someone else's."""
        voices = self._model.score(prints, takes, *np.indices((len(prints), len(takes))).reshape(2, -1)).get("voice")
        if voices is not None and voices.mean() < MIN_AGREEMENT[self.task]["voice"]:
            raise TdsvError(f"{takes[0].key}: is not the voice of the speaker's other phrases; enrol it apart")

    def _voiceprint(self, speaker: Speaker, phrase: str | None) -> Voiceprint:
        self._check_model(speaker)
        if phrase is None and len(speaker.phrases) == 1:
            return next(iter(speaker.phrases.values()))
        if phrase is None:
            raise TdsvError(f"the speaker has several pass-phrases; name one of: {', '.join(speaker.phrases)}")
        if phrase not in speaker.phrases:
            raise TdsvError(f"the speaker has no pass-phrase {phrase}; {nearest(phrase, list(speaker.phrases))}")
        return speaker.phrases[phrase]

    def _check_model(self, speaker: Speaker) -> None:
        if speaker.model != self._model.files.fingerprint:
            raise TdsvError(
                f"the speaker belongs to another model than {self._model.files.path}; enrol afresh, in a new file"
            )

    def _words(self, text: str, where: str) -> tuple[str, ...]:
        words = parse_words(text, self.vocabulary)
        if not 1 <= len(words) <= MAX_WORDS:
            raise TdsvError(f"{where}: has {len(words)} words, where 1 to {MAX_WORDS} are needed")
        if unknown := [word for word in words if word not in self.vocabulary]:
            raise TdsvError(f"{where}: the model has no word {unknown[0]!r}; it knows {' '.join(self.vocabulary)}")
        return words

    def _samples(self, audio: Audio, rate: int | None, name: str) -> np.ndarray:
        settings = self._model.settings.audio
        if not isinstance(audio, np.ndarray):
            return read_file(audio, settings.rate, self._channel, LONGEST_SECONDS, name)
        if rate is None:
            raise TdsvError(f"{name}: is an array, so its rate must be given")
        return conform(audio, rate, settings.rate, self._channel, name, LONGEST_SECONDS)


def random_prompt(task: str, vocabulary: Sequence[str], length: int) -> str:
    """No word comes twice while there are others, since each new word adds the most evidence."""
    if task != "digits":
        raise TdsvError("this model is for pass-phrases, which take no prompt")
    rounds = [secrets.SystemRandom().sample(vocabulary, len(vocabulary)) for _ in range(0, length, len(vocabulary))]
    return " ".join([word for words in rounds for word in words][:length])
