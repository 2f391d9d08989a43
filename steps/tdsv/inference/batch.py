"""Enrol and score a whole data directory with an exported model, in jobs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tdsv.backends.fusion import reject
from tdsv.core.trial_blocks import MAX_TESTS, renumbered, trial_blocks
from tdsv.core.trials import Trials
from tdsv.core.utterance import Utterance
from tdsv.core.workload import MapJobs, Workload, batches, grouped, in_process
from tdsv.data.sets import DataSet
from tdsv.data.words import Words
from tdsv.errors import TdsvError, refuse
from tdsv.inference.model import Model, Voiceprint
from tdsv.io.audio import Source, read_many

ENROLLED_AT_ONCE = 100  # models
Recordings = dict[str, tuple[Source, Words]]
Reasons = dict[str, str]  # why an utterance is unusable
Scores = dict[str, np.ndarray]
_loaded = cache(Model)


@dataclass(frozen=True)
class BatchScorer:
    """Jobs are sent the model's path, and each loads it once."""

    path: Path
    skip_unreadable: bool = False
    edit: Callable[[np.ndarray, int], np.ndarray] = lambda samples, rate: samples  # applied to all audio

    @property
    def model(self) -> Model:
        return _loaded(self.path)

    def score(
        self, data: DataSet, trials: Trials, map_jobs: MapJobs = in_process
    ) -> tuple[Scores, np.ndarray, Reasons]:
        """Every system's and fusion's scores, whether each trial was usable, and why any audio was not."""

        def recordings(keys: Iterable[str]) -> Recordings:
            return {key: (data.sources[key], data.words.get(key, ())) for key in keys}

        speakers = [
            (data.gender_of(models[0]), {model: recordings(data.enroll[model]) for model in models})
            for models in grouped(data.enroll, data.pool_of).values()
        ]
        prints, reasons = dict[str, Voiceprint](), Reasons()
        groups = batches(speakers, max(1, ENROLLED_AT_ONCE * len(speakers) // len(data.enroll)))
        for own, faults in Workload(groups, map_jobs).map(self._enroll):
            prints |= own
            reasons |= faults

        # All of a test's trials go to one job, since its features may cost far more than its scores.
        enrolled = np.flatnonzero(np.isin(trials.models, list(prints))[trials.model])
        run = trials.test[enrolled] // MAX_TESTS
        runs = np.split(enrolled[run.argsort(kind="stable")], np.bincount(run).cumsum()[:-1])
        runs, work = [rows for rows in runs if len(rows)], []
        for rows in runs:
            (models, model), (tests, test) = renumbered(trials.model[rows]), renumbered(trials.test[rows])
            claimed = [prints[trials.models[i]] for i in models]
            work.append((claimed, recordings(trials.tests[i] for i in tests), model, test))
        scores, usable = self.model.settings.empty_scores(len(trials)), np.zeros(len(trials), bool)
        for rows, (scored, values, faults) in zip(runs, Workload(work, map_jobs).map(self._score), strict=True):
            usable[rows] = scored
            reasons |= faults
            for name in values:
                scores[name][rows] = values[name]
        for column in scores.values():
            reject(column, ~usable)
        return scores, usable, reasons

    def _enroll(self, speakers: Sequence[tuple[str, dict[str, Recordings]]]) -> tuple[dict[str, Voiceprint], Reasons]:
        enrolments, reasons = [], Reasons()
        for gender, models in speakers:
            usable, faults = self._read({key: value for takes in models.values() for key, value in takes.items()})
            whole = {
                name: [usable[key] for key in takes] for name, takes in models.items() if takes.keys() <= usable.keys()
            }
            enrolments += self.model.enrolments(whole, gender)
            reasons |= faults
        return dict(zip((item.key for item in enrolments), self.model.enroll(enrolments), strict=True)), reasons

    def _score(
        self, work: tuple[list[Voiceprint], Recordings, np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, Scores, Reasons]:
        """The trials (prints[model[i]], recordings[test[i]])."""
        prints, recordings, model, test = work
        usable, reasons = self._read(recordings)
        keys, scores = list(recordings), self.model.settings.empty_scores(len(model))
        scored = np.array([key in usable for key in keys])[test]
        for block in trial_blocks(model, test, scored, np.array([item.gender for item in prints])):
            sides = [prints[i] for i in block.models], [usable[keys[i]] for i in block.tests]
            for name, values in self.model.score(*sides, *np.divmod(block.cells.astype(int), len(block.tests))).items():
                scores[name][block.trials] = values
        return scored, scores, reasons

    def _read(self, recordings: Recordings) -> tuple[dict[str, Utterance], Reasons]:
        """Utterances that share a source, as a test under two prompts does, share its features."""
        model, usable, reasons, unreadable = self.model, {}, {}, []
        sources = dict.fromkeys(source for source, _ in recordings.values())
        audio = read_many(sources, model.settings.audio.rate, model.settings.audio.declip)
        features = {
            source: samples
            if isinstance(samples, TdsvError)
            else model.cepstra(self.edit(samples, model.settings.audio.rate))
            for source, samples in zip(sources, audio, strict=True)
        }
        for key, (source, words) in recordings.items():
            if isinstance(own := features[source], TdsvError):
                reasons[key] = str(own)
                unreadable.append(f"wav.scp: {key}: {own}")
            elif fault := model.fault(utterance := model.utterance(key, own, words)):
                reasons[key] = fault
            else:
                usable[key] = utterance
        refuse([] if self.skip_unreadable else unreadable)
        return usable, reasons
