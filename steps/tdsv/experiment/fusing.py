"""Stage 9: train the fusions on dev, and apply them."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from tdsv.backends.fusion import GENERAL, LONE, Fusion, fuse
from tdsv.backends.metrics import class_sample
from tdsv.core.trials import UNLABELLED
from tdsv.core.workload import grouped
from tdsv.data.protocols import ONE_PHRASE
from tdsv.experiment import paths
from tdsv.experiment.data import check_classes
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view

log = logging.getLogger(__name__)
MAX_TRIALS = 50_000  # a class and set, to train on
TRIALS_AT_ONCE = 1_000_000


def fuse_scores(exp: Experiment) -> None:
    """A speaker with one pass-phrase gets its own calibration, since the other phrases change the scores."""
    calibrations = {GENERAL: _train(exp, [name for name in exp.calibration_sets if name != ONE_PHRASE])}
    if ONE_PHRASE in exp.calibration_sets:
        calibrations[LONE] = _train(exp, [ONE_PHRASE])
    for calibration, fusions in calibrations.items():
        exp.save(paths.fusions(calibration), fusions)
    for name in "dev", "eval":
        _apply(exp, name, calibrations)


def load_calibrations(exp: Experiment) -> dict[str, dict[str, Fusion]]:
    names = [GENERAL, *([LONE] if ONE_PHRASE in exp.calibration_sets else [])]
    return dict(exp.load({name: exp.settings.new_fusions() for name in names}, paths.fusions("{}"), 9))


def _inputs(exp: Experiment, name: str, fusions: Mapping[str, Fusion]) -> dict[str, np.ndarray]:
    sources = {source for fusion in fusions.values() for source in fusion.inputs} - fusions.keys()
    return {source: trial_view(exp, name).read(paths.scores(name, source), 8) for source in sorted(sources)}


def _train(exp: Experiment, sets: Sequence[str]) -> dict[str, Fusion]:
    fusions, samples = exp.settings.new_fusions(), []
    for name in sets:
        part = trial_view(exp, name)
        rows = class_sample(np.where(part.usable, part.trials.kind, UNLABELLED), MAX_TRIALS)
        scores = {source: values[rows] for source, values in _inputs(exp, name, fusions).items()}
        samples.append((scores, part.trials.kind[rows], part.model_genders[part.trials.model[rows]]))
    scores = {source: np.concatenate([sample[0][source] for sample in samples]) for source in samples[0][0]}
    kinds, genders = (np.concatenate([sample[column] for sample in samples]) for column in (1, 2))
    check_classes(exp, kinds)
    for name, fusion in fusions.items():
        fusion.train(fusion.columns(scores), kinds, genders)
        scores = fuse({name: fusion}, scores, genders)
        log.info(f"{' and '.join(sets)}: {name} from {fusion.inputs}: weights {getattr(fusion, 'weights', None)}")
    return fusions


def _apply(exp: Experiment, name: str, calibrations: Mapping[str, Mapping[str, Fusion]]) -> None:
    part, fusions = trial_view(exp, name), calibrations[GENERAL]
    inputs, model = _inputs(exp, name, fusions), part.trials.model
    outputs = {
        key: np.zeros((len(model), 4) if fusion.gives_classes else len(model), "f4") for key, fusion in fusions.items()
    }
    phrases = grouped(view(exp, name).models, part.data.speaker_of)
    lone = np.array(
        [LONE in calibrations and len(phrases.get(part.data.speaker_of(key), ())) == 1 for key in part.trials.models]
    )
    for calibration, members in (GENERAL, ~lone), (LONE, lone):
        for start in range(0, len(model), TRIALS_AT_ONCE):
            if len(rows := start + np.flatnonzero(members[model[start : start + TRIALS_AT_ONCE]])):
                scores = {source: values[rows] for source, values in inputs.items()}
                fused = fuse(calibrations[calibration], scores, part.model_genders[model[rows]])
                for key, values in outputs.items():
                    values[rows] = fused[key]
    for key, values in outputs.items():
        part.write(paths.scores(name, key), values)
    if not exp.supplied(f"scores/{name}.txt"):
        part.files.write_text(exp.root / "scores" / f"{name}.txt", outputs["final"])
