"""Enrol and score a whole data directory with an exported model, in jobs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tdsv.backends.fusion import reject
from tdsv.core.trial_blocks import trial_blocks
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

        genders = np.array([prints[name].gender if name in prints else "" for name in trials.models])
        enrolled = np.isin(trials.models, list(prints))[trials.model]
        blocks = list(trial_blocks(trials.model, trials.test, enrolled, genders))
        work = [
            ([prints[trials.models[i]] for i in one.models], recordings(trials.tests[i] for i in one.tests), one.cells)
            for one in blocks
        ]
        scores, usable = self.model.settings.empty_scores(len(trials)), np.zeros(len(trials), bool)
        for block, (scored, values, faults) in zip(blocks, Workload(work, map_jobs).map(self._score), strict=True):
            usable[block.trials] = scored
            reasons |= faults
            for name in values:
                scores[name][block.trials[scored]] = values[name]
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

    def _score(self, block: tuple[list[Voiceprint], Recordings, np.ndarray]) -> tuple[np.ndarray, Scores, Reasons]:
        prints, recordings, cells = block
        usable, reasons = self._read(recordings)
        good, (model, test) = (
            np.array([key in usable for key in recordings]),
            np.divmod(cells.astype(int), len(recordings)),
        )
        scored, place = good[test], np.cumsum(good) - 1
        scores = self.model.score(prints, list(usable.values()), model[scored], place[test[scored]]) if usable else {}
        return scored, scores, reasons

    def _read(self, recordings: Recordings) -> tuple[dict[str, Utterance], Reasons]:
        model, usable, reasons, unreadable = self.model, {}, {}, []
        audio = read_many((source for source, _ in recordings.values()), model.settings.audio.rate)
        for (key, (_, words)), samples in zip(recordings.items(), audio, strict=True):
            if isinstance(samples, TdsvError):
                reasons[key] = str(samples)
                unreadable.append(f"wav.scp: {key}: {samples}")
            elif fault := model.fault(utterance := model.utterance(key, model.cepstra(samples), words)):
                reasons[key] = fault
            else:
                usable[key] = utterance
        refuse([] if self.skip_unreadable else unreadable)
        return usable, reasons
