#!/usr/bin/env python3
"""Stage 9: train the fusions, calibration and four-class back ends on dev, and apply them.

Reads   scores/<score>/<set>.scp
Writes  scores/<fusion>/<set>.scp  by model: a vector, or for classes a matrix of genuine, playback, sly, naive
        scores/<set>.txt           `model utterance score` for final, in the order of trials
        fusion/*.npz               the fusions, and their error rates on dev
"""

import numpy as np

from tdsv.backends.error_rates import ErrorRates, Measurements, small_dev_margin
from tdsv.backends.fusion import Calibrations, Fusion, calibrate, fuse
from tdsv.backends.metrics import class_sample
from tdsv.core.trials import GENUINE, SLY, UNLABELLED
from tdsv.experiment import paths
from tdsv.experiment.calibration import check_classes, load_calibrations, sets_by_calibration
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.step import log, step
from tdsv.experiment.trial_view import trial_view

MAX_TRIALS = 50_000  # a class and set, to train on
TRIALS_AT_ONCE = 1_000_000


def inputs(exp: Experiment, name: str) -> dict[str, np.ndarray]:
    """The systems' scores that some fusion takes."""
    fusions = exp.settings.new_fusions()
    sources = {source for fusion in fusions.values() for source in fusion.inputs} - fusions.keys()
    return {source: trial_view(exp, name).read(paths.scores(name, source), stage=8) for source in sorted(sources)}


def sample(exp: Experiment, sets: list[str]) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The scores, classes and claimed genders of the trials that a calibration learns from."""
    samples = []
    for name in sets:
        part = trial_view(exp, name)
        rows = class_sample(np.where(part.usable, part.trials.kind, UNLABELLED), MAX_TRIALS)
        scores = {source: values[rows] for source, values in inputs(exp, name).items()}
        samples.append((scores, part.trials.kind[rows], part.model_genders[part.trials.model[rows]]))
    scores = {source: np.concatenate([one[0][source] for one in samples]) for source in samples[0][0]}
    kinds, genders = (np.concatenate([one[column] for one in samples]) for column in (1, 2))
    return scores, kinds, genders


def train(exp: Experiment, sets: list[str]) -> dict[str, Fusion]:
    scores, kinds, genders = sample(exp, sets)
    check_classes(exp, kinds)
    fusions = exp.settings.new_fusions()
    noisy = sample(exp, [paths.NOISY_DEV]) if paths.NOISY_DEV in exp.sets.with_trials else None
    for name, fusion in fusions.items():
        fusion.train(fusion.columns(scores), kinds, genders)
        if noisy and {GENUINE, SLY} <= set(noisy[1]):
            fusion.train_on_noise(fusion.columns(noisy[0]), noisy[1])
            noisy[0].update(fuse({name: fusion}, noisy[0], noisy[2]))
        scores = fuse({name: fusion}, scores, genders)
        log.info(f"{' and '.join(sets)}: {name} from {fusion.inputs}: weights {getattr(fusion, 'weights', None)}")
    return fusions


def measure(exp: Experiment, calibrations: Calibrations) -> Measurements:
    rates = {}
    for name, sets in sets_by_calibration(exp).items():
        scores, kinds, genders = sample(exp, sets)
        rates[name] = ErrorRates.of(fuse(calibrations[name], scores, genders)["final"], kinds)
    speakers = len(set(map(exp.data("dev").speaker_of, view(exp, "dev").models)))
    return Measurements("dev", speakers, small_dev_margin(speakers), rates)


def apply(exp: Experiment, name: str, calibrations: Calibrations) -> None:
    part, scores = trial_view(exp, name), inputs(exp, name)
    lone = np.isin(part.trials.models, [one.key for one in view(exp, name).enrolments() if one.lone])
    fused = exp.settings.empty_scores(len(part.trials), systems=False)
    for rows in (slice(start, start + TRIALS_AT_ONCE) for start in range(0, len(part.trials), TRIALS_AT_ONCE)):
        model, some = part.trials.model[rows], {source: values[rows] for source, values in scores.items()}
        some = calibrate(calibrations, some, part.model_genders[model], lone[model])
        for fusion, values in fused.items():
            values[rows] = some[fusion]
    for fusion, values in fused.items():
        part.write(paths.scores(name, fusion), values)
    if exp.wants(paths.score_lines(name)):
        part.files.write_text(exp.root / paths.score_lines(name), fused["final"])


with step(__doc__, "fusion") as exp:
    for calibration, sets in sets_by_calibration(exp).items():
        if exp.wants(file := paths.FUSIONS.format(calibration)):
            exp.save(file, train(exp, sets))
    if exp.wants(paths.MEASURED):
        exp.save(paths.MEASURED, measure(exp, load_calibrations(exp)))
    for name in exp.sets.evaluated:
        if any(map(exp.wants, [paths.score_lines(name), *(paths.scores(name, one) for one in exp.run["fusions"])])):
            apply(exp, name, load_calibrations(exp))
