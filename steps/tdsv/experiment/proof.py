"""The check that an exported model gives this run's scores from audio alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tdsv.core.trials import GENUINE
from tdsv.core.utterance import Enrolment
from tdsv.core.workload import grouped, spread
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.score_blocks import dev_folds
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.inference.model import Model
from tdsv.io.audio import read_audio

MODELS, TESTS = 3, 2  # of each model's genuine trials, and as many of its others
TOLERANCE = 0.02
INT8_TOLERANCE = 0.3  # of fusions, since an 8-bit encoder magnifies the differences between a cluster's processors


def disagreement(exp: Experiment, folder: Path) -> str:
    """How the model in the folder differs from the run on a few dev trials, if it does.

    Audio that cannot be read raises an error, since that says nothing about the model.
    """
    listed = set(exp.trials("dev").models)
    chosen = spread([item for item in view(exp, "dev").enrolments() if item.key in listed], MODELS)
    by_gender = list(grouped(chosen, lambda item: item.gender).values())  # each of which has its own cohort
    return next(filter(None, exp.workload(by_gender).map(partial(_compare, exp, folder))), "")


def _compare(exp: Experiment, folder: Path, chosen: Sequence[Enrolment]) -> str:
    part, model = trial_view(exp, "dev"), Model(folder)
    trials, data, rows = part.trials, part.data, {}
    for item in chosen:
        its = np.flatnonzero((trials.model == trials.models.index(item.key)) & part.usable)
        genuine = trials.kind[its] == GENUINE
        rows[item.key] = [*spread(its[genuine].tolist(), TESTS), *spread(its[~genuine].tolist(), TESTS)]
    keys = {take.key for item in chosen for take in item.speaker_takes}
    keys |= {trials.tests[trials.test[row]] for own in rows.values() for row in own}
    rate, declip = model.settings.audio.rate, model.settings.audio.declip
    audio = {key: read_audio(data.sources[key], rate, declip) for key in sorted(keys)}
    fresh = {key: model.utterance(key, model.cepstra(audio[key]), data.words.get(key, ())) for key in audio}
    if faults := [f"{key}: {fault}" for key, item in fresh.items() if (fault := model.fault(item))]:
        return f"the run used audio that the model would reject ({faults[0]}); was a step swapped?"

    enrolments = [
        Enrolment(
            "", [fresh[one.key] for one in item.takes], [fresh[one.key] for one in item.speaker_takes], item.gender
        )
        for item in chosen
    ]
    prints = model.enroll(enrolments, [dev_folds(exp)[data.speaker_of(item.key)] for item in chosen])
    stored = {name: part.read(paths.scores("dev", name), 8) for name in model.settings.empty_scores(0)}
    rounded = any(getattr(frontend, "int8", False) for frontend in model.settings.frontends.values())
    tolerances = dict.fromkeys(model.settings.new_fusions() if rounded else (), INT8_TOLERANCE)
    for (key, own), voiceprint in zip(rows.items(), prints, strict=True):
        tests = [fresh[trials.tests[trials.test[row]]] for row in own]
        scores = model.score([voiceprint], tests, np.zeros(len(own), int), np.arange(len(own))) if own else {}
        for name, values in scores.items():
            gaps = np.abs(values - stored[name][own])
            if not (gaps <= tolerances.get(name, TOLERANCE) * (1 + np.abs(values) / 10)).all():
                return (
                    f"from audio alone, {name} differs from this run's by {gaps.max():.3g} for {key}; "
                    "a swapped step or supplied file does what the library cannot repeat"
                )
    return ""
