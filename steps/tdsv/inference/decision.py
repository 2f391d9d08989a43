"""The answer to an attempt, and the reason for a rejection."""

from dataclasses import dataclass

from tdsv.errors import Code, Reason

# Beyond these, a genuine attempt may well fail. Ordinary recordings through a handset measure 22 dB or more.
MIN_SNR_DB, MAX_CLIPPING = 20.0, 0.01
REASONS = {
    None: Reason("the score is below the threshold", "uncertain"),
    "genuine": Reason("the evidence is too weak", "uncertain"),
    "playback": Reason("the right voice, but the wrong words", "wrong-text"),
    "sly": Reason("the right words, but another voice", "wrong-voice"),
    "naive": Reason("another voice, and the wrong words", "wrong-voice"),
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
    code: Code | None = None  # the same, for a program
    snr: float | None = None  # these three are as in Quality
    clipping: float | None = None
    speech_seconds: float | None = None

    @classmethod
    def of(
        cls,
        fault: Reason | None,
        quality: "Quality",
        score: float,
        threshold: float,
        voice: float | None = None,
        text: float | None = None,
        kind: str | None = None,
    ) -> "Decision":
        """It is an acceptance if there is no fault."""
        reason = quality.explain(fault) if fault else None
        why = (str(reason), reason.code) if reason else (None, None)
        return cls(fault is None, score, threshold, voice, text, kind, *why, **vars(quality))

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Quality:
    """How well a recording was made."""

    snr: float  # the Wiener-residual SNR, in dB
    clipping: float  # the share of the samples
    speech_seconds: float

    def explain(self, reason: Reason) -> Reason:
        """The reason, under the code of a flaw in the audio if that may be its cause."""
        if reason.code in ("no-speech", "bad-audio", "too-long"):
            return reason
        if self.clipping > MAX_CLIPPING:
            return Reason(f"{reason}, perhaps because {self.clipping:.0%} of the audio is clipped", "clipped")
        if self.snr < MIN_SNR_DB:
            return Reason(f"{reason}, perhaps because the audio is noisy (SNR {self.snr:.0f} dB)", "too-noisy")
        return reason
