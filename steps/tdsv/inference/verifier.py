"""Enrol and verify with an exported model."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tdsv.backends.fusion import UNUSABLE
from tdsv.core.trials import CLASSES
from tdsv.errors import Reason, TdsvError, nearest
from tdsv.inference.arguments import Audio, as_list, as_path, as_sound, as_words, require, require_number
from tdsv.inference.decision import REASONS, Decision
from tdsv.inference.model import Model, Voiceprint
from tdsv.inference.speaker import Speaker
from tdsv.inference.takes import Take, check_recordings, check_speech

DEFAULT_PHRASE = "default"
MAX_TAKES = 50
# In words. Shorter prompts are so few that recordings could be found for them, and longer ones are misread.
MIN_PROMPT, MAX_PROMPT = 4, 30


class Verifier:
    """Audio is a path, a file's bytes, an open file, or an array with its `rate`. One verifier serves several threads.

    `channel`, from 0, picks one from recordings whose channels differ.
    """

    def __init__(self, model: str | os.PathLike[str], channel: int | None = None) -> None:
        if channel is not None:
            require_number(channel, "the channel", whole=True)
        self._model = Model(as_path(model, "the model"))
        audio = self._model.settings.audio
        self._audio = audio if channel is None else replace(audio, channel=channel)
        self.task, self.vocabulary = self._model.settings.task, self._model.vocabulary
        self.threshold = self._model.threshold

    def prompt(self, length: int | None = None) -> str:
        """A fresh prompt of so many words, from the system's secure source of randomness.

        No word comes twice while there are others, since each new word adds the most evidence.
        """
        if self.task != "digits":
            raise TdsvError("this model is for pass-phrases, which take no prompt")
        if length is None:
            length = self._model.extras.prompt_length
        else:
            require_number(length, "the prompt's length", MIN_PROMPT, MAX_PROMPT, whole=True)
        size = len(self.vocabulary)
        rounds = [secrets.SystemRandom().sample(self.vocabulary, size) for _ in range(0, length, size)]
        return " ".join([word for words in rounds for word in words][:length])

    def enroll(
        self,
        takes: Sequence[Audio],
        texts: Sequence[str] | None = (),
        *,
        rate: int | None = None,
        gender: str | None = None,
        phrase: str = DEFAULT_PHRASE,
        speaker: Speaker | None = None,
    ) -> Speaker:
        """Digits need a text for each take. Given a `speaker`, the result holds their other pass-phrases too."""
        model = self._model
        takes, texts = as_list(takes, "the takes"), [] if texts is None else as_list(texts, "the texts")
        self._check_enrolment(len(takes), len(texts), gender, phrase, speaker)
        loaded = []
        for number, audio in enumerate(takes):
            name = str(audio) if isinstance(audio, str | os.PathLike) else f"take {number + 1}"
            words = as_words(texts[number], self.vocabulary, f"the text of {name}") if texts else ()
            loaded.append(self._take(audio, rate, name, words))
        check_recordings(model, loaded)

        new = [take.utterance for take in loaded]
        kept = {name: own for name, own in (speaker.takes if speaker else {}).items() if name != phrase}
        gender = gender or (next(iter(speaker.phrases.values())).gender if speaker else model.likelier_gender(new))
        check_speech(model, loaded, gender, [speaker.phrases[name] for name in kept] if speaker else [])

        phrases = {name: [model.utterance(name, raw) for raw in own] for name, own in kept.items()} | {phrase: new}
        prints = model.enroll(model.enrolments(phrases, gender))
        everything = [take for own in phrases.values() for take in own]
        ratio = model.extras.gender_model.log_ratio(everything) if model.extras.gender_model else 0.0
        stored = kept | {phrase: [take.cepstra for take in loaded]} if self.task == "passphrase" else {}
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
        require_number(threshold, "the threshold")
        if (prompt is None) == (self.task == "digits"):
            raise TdsvError(
                "digits need the prompt that was given" if prompt is None else "pass-phrases take no prompt"
            )
        words = () if prompt is None else as_words(prompt, self.vocabulary, "the prompt")
        take = self._take(audio, rate, "the audio", words)
        test, threshold = take.utterance, float(threshold)
        if fault := model.fault(test):
            return Decision.of(fault, take.quality, UNUSABLE, threshold)

        scores = {name: values[0] for name, values in model.score([voiceprint], [test], *np.zeros((2, 1), int)).items()}
        if not all(np.isfinite(values).all() for values in scores.values()):
            return Decision.of(Reason("a score is not a finite number", "bad-audio"), take.quality, UNUSABLE, threshold)
        classes = scores.get("classes", scores.get("classes-dual"))
        kind, score = None if classes is None else CLASSES[int(classes.argmax())], float(scores["final"])
        if score < threshold:
            fault = REASONS[kind]
        elif model.extras.gender_model and model.extras.gender_model.contradicts(test, speaker.gender_lean):
            # No trial list, and so no calibration, covers this.
            fault = Reason("the voice is of the other gender", "wrong-voice")
        voice, text = (float(scores[name]) if name in scores else None for name in ("voice", "text"))
        return Decision.of(fault, take.quality, score, threshold, voice, text, kind)

    def _take(self, audio: Audio, rate: int | None, name: str, words: Sequence[str]) -> Take:
        return Take.of(self._model, name, as_sound(audio, rate, self._audio, name), words)

    def _check_enrolment(
        self, takes: int, texts: int, gender: str | None, phrase: str, speaker: Speaker | None
    ) -> None:
        require(phrase, str, "the phrase's name", "a string")
        require(gender, str | None, "the gender", "m or f")
        if speaker is not None:
            self._check_model(speaker)
        if not 1 <= takes <= MAX_TAKES:
            raise TdsvError(f"enrolment takes a list of 1 to {MAX_TAKES} recordings, and for digits a list of texts")
        if self.task == "digits" and texts != takes:
            raise TdsvError(f"digits need one text for each recording: there are {texts} for {takes}")
        if self.task == "digits" and (speaker or phrase != DEFAULT_PHRASE):
            raise TdsvError("this model is for digits, and knows no pass-phrases")
        if self.task == "passphrase" and texts:
            raise TdsvError("pass-phrases are enrolled without a text")
        if gender not in (None, "m", "f"):
            raise TdsvError(f"the gender is {gender!r}, and must be m or f")

    def _voiceprint(self, speaker: Speaker, phrase: str | None) -> Voiceprint:
        self._check_model(speaker)
        require(phrase, str | None, "the phrase's name", "a string")
        if phrase is None and len(speaker.phrases) == 1:
            return next(iter(speaker.phrases.values()))
        if phrase is None:
            raise TdsvError(f"the speaker has several pass-phrases; name one of: {', '.join(speaker.phrases)}")
        if phrase not in speaker.phrases:
            raise TdsvError(f"the speaker has no pass-phrase {phrase}; {nearest(phrase, list(speaker.phrases))}")
        return speaker.phrases[phrase]

    def _check_model(self, speaker: Speaker) -> None:
        require(speaker, Speaker, "the speaker", "a Speaker, from enroll, Speaker.load or Speaker.from_bytes")
        if speaker.model != self._model.files.fingerprint:
            raise TdsvError(
                f"the speaker belongs to another model than {self._model.files.path}; enrol afresh, in a new file"
            )
