"""A run's settings, and the parts that they name. Each is built on first use, so a step imports only what it needs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tdsv.config.building import build, plain
from tdsv.core.utterance import MAIN
from tdsv.errors import Reason, TdsvError
from tdsv.parts import setting

if TYPE_CHECKING:
    from tdsv.backends.error_rates import Measurements
    from tdsv.backends.fusion import Fusion
    from tdsv.backends.snorm import ScoreNorm
    from tdsv.frontend.base import FrontEnd
    from tdsv.frontend.cepstra import Cepstra
    from tdsv.frontend.vad import Vad
    from tdsv.models.aligner import Aligner
    from tdsv.models.statistics import Collector
    from tdsv.models.ubm import Ubm
    from tdsv.systems.base import System


@dataclass(frozen=True)
class AudioSettings:
    rate: int = setting(8000, 8000, 48000)
    channel: int | None = setting(None, 0, 63)  # counted from 0
    skip_unreadable: bool = False
    declip: bool = False  # restore the peaks of clipped recordings


@dataclass(frozen=True)
class SpeechSettings:
    least_seconds: float = setting(0.2, 0)  # of voiced frames, below which audio is unusable
    most_seconds_a_word: float = setting(2.0, 0.1)  # digits: a recording that says far more is no answer to its prompt
    wideband: bool = False  # telephone audio is unusable; if train or dev is such audio, the run takes 8 kHz instead
    other_sounds: bool = False  # a loud tone or noise beside the speech leaves it usable
    high_voices: bool = False  # enrol voices far higher than train's, which sound like speech at a wrong sample rate
    check_text: bool = False  # digits: leave out of train what does not say its text


@dataclass(frozen=True)
class ProtocolSettings:
    """What the recipe makes for itself from train and dev."""

    make_eval: bool = True  # of a sheet or one data directory; if not, those speakers train too
    wrong_prompts: bool = False  # dev again under wrong prompts, or with scrambled phrases, if it has too few
    one_phrase: bool = False  # dev again with one pass-phrase a speaker
    pool_phrases: bool = True  # whether a speaker's pass-phrases help one another
    warps: tuple[float, ...] = ()  # of the frequency axis; each makes new speakers of train's
    crop: bool = False  # cut train to the length of dev's tests, before it is normalised
    noisy_train: float = setting(0.0, 0, 1)  # the share of train that is used again under generated conditions
    noisy_dev: int = setting(0, 0, 1000)  # conditions that dev's victims and impostors are made to share

    def __post_init__(self) -> None:
        if len(set(self.warps) - {1}) < len(self.warps) or not all(0.5 <= warp <= 2 for warp in self.warps):
            raise TdsvError("warps must differ from 1 and from one another, and lie between 0.5 and 2")


@dataclass(frozen=True)
class DecisionSettings:
    miss_cost: float = setting(10.0, 1e-9)
    false_accept_cost: float = setting(1.0, 1e-9)
    genuine_prior: float = setting(0.01, 1e-9, 1 - 1e-9)
    false_accept_percent: float | None = setting(None, 1e-6, 50)  # sets the threshold in place of the three above

    @property
    def threshold(self) -> float:
        """Bayes' threshold on a log-likelihood ratio."""
        return math.log(self.false_accept_cost * (1 - self.genuine_prior) / (self.miss_cost * self.genuine_prior))

    def threshold_given(self, measured: Measurements | None) -> float:
        """The threshold to decide by. Models of versions that measured no error rates keep Bayes' threshold."""
        if self.false_accept_percent is None:
            return self.threshold + (measured.margin if measured else 0)
        if not measured:
            raise TdsvError(
                "setting decision.false_accept_percent: no error rates were recorded for this calibration; "
                "run from --stage 9, or use --calibrate"
            )
        return measured.threshold_for(self.false_accept_percent)


@dataclass(frozen=True)
class ResultSettings:
    resamples: int = setting(200, 20, 100_000)
    quality_filter: bool = False  # also report the trials that the digit paper would keep
    least_seconds: float = setting(1.0, 0)
    least_snr: float = setting(15.0, -100, 200)
    least_takes: int = setting(3, 1)


@dataclass(frozen=True)
class External:
    """Another toolkit's results: an scp of utterance embeddings, or a file of scores for dev and one for eval."""

    embeddings: str | None = None
    scores: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if bool(self.embeddings) == bool(self.scores) or self.scores.keys() not in (set(), {"dev", "eval"}):
            raise TdsvError("give either `embeddings: FILE.scp` or `scores: {dev: FILE, eval: FILE}`")


class Settings:
    """`tree` holds plain values, as `config.resolve` gives them."""

    def __init__(self, task: str, tree: dict[str, Any]) -> None:
        self.task, self.tree = task, tree
        self.audio: AudioSettings = self._build(AudioSettings, "audio")
        self.speech: SpeechSettings = self._build(SpeechSettings, "speech")
        self.protocol: ProtocolSettings = self._build(ProtocolSettings, "protocol")
        self.decision: DecisionSettings = self._build(DecisionSettings, "decision")
        self.results: ResultSettings = self._build(ResultSettings, "results")
        self.external: dict[str, External] = self._build(dict[str, External], "external")

    @cached_property
    def frontends(self) -> dict[str, FrontEnd]:
        from tdsv.frontend.base import FrontEnd

        return self._main_and_others(FrontEnd, "frontend")

    @property
    def frontend(self) -> Cepstra:
        """The main front end, whose frames the VAD and the alignments describe."""
        from tdsv.frontend.cepstra import Cepstra

        if not isinstance(main := self.frontends[MAIN], Cepstra):
            raise TdsvError("setting frontend.type: the VAD needs cepstra here; name your own under `frontends`")
        return main

    @cached_property
    def vad(self) -> Vad:
        from tdsv.frontend.vad import Vad

        return self._build(Vad, "vad")

    @cached_property
    def ubms(self) -> dict[str, Ubm]:
        from tdsv.models.ubm import Ubm

        return self._main_and_others(Ubm, "ubm")

    @cached_property
    def alignments(self) -> dict[str, Aligner]:
        from tdsv.models.aligner import Aligner

        return self._build(dict[str, Aligner], "alignments")

    @cached_property
    def statistics(self) -> dict[str, Collector]:
        from tdsv.models.statistics import Collector

        return self._build(dict[str, Collector], "statistics")

    @cached_property
    def systems(self) -> dict[str, System]:
        from tdsv.systems.base import System

        return self._build(dict[str, System], "systems")

    @cached_property
    def score_norm(self) -> ScoreNorm:
        from tdsv.backends.snorm import ScoreNorm

        return self._build(ScoreNorm, "score_norm")

    def new_fusions(self) -> dict[str, Fusion]:
        """Untrained fusions, each after its inputs. Outside systems add `voice-external`."""
        from tdsv.backends.fusion import Fusion

        trees = self._build(dict[str, Any], "fusions")
        if self.external and "voice-external" not in trees:
            own = "voice" if "voice" in trees else "final"
            trees["voice-external"] = {"inputs": [own, *self.external]}
        waiting, ordered = build(dict[str, Fusion], trees, "fusions"), {}
        while ready := [name for name, fusion in waiting.items() if not waiting.keys() & set(fusion.inputs)]:
            ordered[ready[0]] = waiting.pop(ready[0])
        if waiting:
            raise TdsvError(f"setting fusions: {', '.join(waiting)} feed on one another")
        return ordered

    @property
    def system_scores(self) -> dict[str, list[str]]:
        """The names of each system's scores."""
        return {
            name: [f"{name}-{variant}" if variant else name for variant in system.variants]
            for name, system in self.systems.items()
        }

    @property
    def side_information(self) -> set[str]:
        """The names of the systems' values that are no scores of their own."""
        return {
            name for key, names in self.system_scores.items() if not self.systems[key].is_evidence for name in names
        }

    def empty_scores(self, trials: int, systems: bool = True) -> dict[str, np.ndarray]:
        """Room for every fusion's scores, and for the systems' unless they are left out."""
        shapes: dict[str, Any] = (
            {name: trials for names in self.system_scores.values() for name in names} if systems else {}
        )
        shapes |= {name: (trials, 4) if fusion.gives_classes else trials for name, fusion in self.new_fusions().items()}
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def complete_tree(self) -> dict[str, Any]:
        """The settings with every default written out."""
        names = "audio", "vad", "speech", "alignments", "statistics", "systems", "score_norm", "protocol", "external"
        tree = plain({name: getattr(self, name) for name in (*names, "frontends", "ubms", "decision", "results")})
        mains = {"frontend": tree["frontends"].pop(MAIN), "ubm": tree["ubms"].pop(MAIN)}
        return mains | tree | {"fusions": plain(self.new_fusions())}

    def is_normalised(self, system: str) -> bool:
        return self.score_norm.kind != "none" and self.systems[system].normalise

    @property
    def pools_phrases(self) -> bool:
        return self.task == "passphrase" and self.protocol.pool_phrases

    def misfit(self, voiced: int, words: int) -> Reason | None:
        """The reason, if so many voiced frames are too few for an aligner or a system, or too many for the words."""
        by_word = [words * aligner.states for aligner in self.alignments.values()]
        needed = max([*by_word, *(system.min_frames for system in self.systems.values())])
        if voiced < needed:
            return Reason(f"too little speech for the text: {voiced} frames, where {needed} are needed", "too-short")
        if words and voiced > 100 * self.speech.most_seconds_a_word * (words + 1):
            return Reason(f"too much speech for the text: {voiced / 100:.1f} s for {words} words", "too-long")
        return None

    def _build(self, hint: Any, name: str) -> Any:
        return build(hint, self.tree.get(name, {}), name)

    def _main_and_others(self, cls: Any, name: str) -> dict[str, Any]:
        others = self._build(dict[str, cls], f"{name}s")
        if MAIN in others:
            raise TdsvError(f"setting {name}s.{MAIN}: that one is set under `{name}`")
        return {MAIN: self._build(cls, name)} | others
