"""Stage 10: export the model, once it has proved that it gives this run's scores."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from tdsv.config.settings import Settings
from tdsv.core.trials import GENUINE
from tdsv.core.utterance import Enrolment, Utterance
from tdsv.core.workload import grouped, spread
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.fusing import load_calibrations
from tdsv.experiment.normalisation import cohort
from tdsv.experiment.score_blocks import dev_folds, enrolled, probes
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.inference.model import Model
from tdsv.inference.model_files import Cohort, CohortTests, Extras, speaker_digest, write_model
from tdsv.io.audio import read_audio
from tdsv.models.gender import GenderModel

log = logging.getLogger(__name__)
PROOF_MODELS, PROOF_TESTS = 3, 2  # of each model's genuine trials, and as many of its others
TOLERANCE = 0.02
MIN_PROMPT = 4  # words


def export_model(exp: Experiment) -> None:
    shutil.rmtree(exp.root / "model", ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=exp.root / "report", prefix=".model.") as scratch:
        folder = Path(scratch, "model")
        if fault := _fault_in(_write, exp, folder) or _disproof(exp, folder):
            log.warning(f"no model was written: {fault}")
        else:
            folder.rename(exp.root / "model")


def _fault_in(work: Callable[..., None], *arguments: Any) -> str:
    try:
        work(*arguments)
    except TdsvError as error:
        return str(error)
    return ""


def _write(exp: Experiment, folder: Path) -> None:
    settings = Settings(exp.settings.task, _without_external(exp.settings))
    exp.load(settings.alignments, paths.ALIGNER, 3)
    exp.load(settings.statistics, paths.COLLECTOR, 4)
    exp.load(settings.systems, paths.SCORER, 7)
    kept = settings.tree["fusions"]
    calibrations = {name: {key: fusions[key] for key in kept} for name, fusions in load_calibrations(exp).items()}
    train, dev = view(exp, "train", as_recorded=True), exp.data("dev")
    cohorts, cohort_of, cohort_tests = _cohorts(exp, settings)
    extras = Extras(
        cohorts,
        cohort_of,
        tuple(sorted(set(train.data.genders.values()))),
        GenderModel.train(train.utterances(train.in_use)),
        max(MIN_PROMPT, median_low(len(dev.words.get(key, ())) for key in dev.tests)),
        tuple(sorted(map(speaker_digest, {*train.data.speakers.values(), *dev.speakers.values()}))),
    )
    write_model(folder, settings, exp.corpus["vocabulary"], calibrations, extras, cohort_tests)


def _without_external(settings: Settings) -> dict[str, Any]:
    outside = set(settings.external)
    for name, fusion in settings.new_fusions().items():
        outside |= {name} if outside & set(fusion.inputs) else set()
    if "final" in outside:
        raise TdsvError("final feeds on an outside system, which a model cannot hold")
    fusions = {name: tree for name, tree in settings.tree["fusions"].items() if name not in outside}
    return settings.tree | {"external": {}, "fusions": fusions}


def _cohorts(exp: Experiment, settings: Settings) -> tuple[dict[str, Cohort], dict[str, str], CohortTests]:
    """Genders with the same cohort share one copy. A model by gender is never asked for the cohort of all."""
    systems = {name: system for name, system in settings.systems.items() if settings.is_normalised(name)}
    names: dict[object, str] = {}
    cohorts, cohort_of, sayers = {}, {}, {}
    for gender in ("m", "f", *([] if exp.data("train").genders else [""])) if systems else ():
        models, tests = cohort(exp, gender)
        cohort_of[gender] = label = names.setdefault((models.keys, tests.keys), gender)
        if label == gender:
            matrices = {name: [model.matrix for model in enrolled(exp, name, models)] for name in systems}
            cohorts[label] = Cohort(matrices, [test.words for test in view(exp, "train").utterances(tests.keys)])
            sayers[label] = tests
    one_at_a_time = (
        (label, name, [test.matrix for test in probes(exp, name, system, tests)])
        for label, tests in sayers.items()
        for name, system in systems.items()
    )
    return cohorts, cohort_of, one_at_a_time


def _disproof(exp: Experiment, folder: Path) -> str:
    """What the first failed proof found. A gender's models go together, since they share a cohort."""
    listed = set(exp.trials("dev").models)
    chosen = spread([item for item in view(exp, "dev").enrolments() if item.key in listed], PROOF_MODELS)
    by_gender = list(grouped(chosen, lambda item: item.gender).values())
    return next(filter(None, exp.workload(by_gender).map(partial(_fault_in, _prove, exp, folder))), "")


def _prove(exp: Experiment, folder: Path, chosen: Sequence[Enrolment]) -> None:
    """Enrol and score a few dev trials from their audio, and compare each system's scores with the run's."""
    part, model = trial_view(exp, "dev"), Model(folder)
    settings, trials, data = model.settings, part.trials, part.data

    def heard(keys: Sequence[str]) -> dict[str, Utterance]:
        audio = {key: read_audio(data.sources[key], settings.audio.rate) for key in keys}
        utterances = {key: model.utterance(key, model.cepstra(audio[key]), data.words.get(key, ())) for key in keys}
        if faults := [f"{key}: {fault}" for key, item in utterances.items() if (fault := model.fault(item))]:
            raise TdsvError(f"the run used audio that the model would reject ({faults[0]}); was a step swapped?")
        return utterances

    def again(enrolment: Enrolment) -> Enrolment:
        takes = heard([take.key for take in enrolment.speaker_takes])
        return Enrolment("", [takes[take.key] for take in enrolment.takes], list(takes.values()), enrolment.gender)

    names = [name for system, names in settings.system_scores.items() for name in names]
    stored = {name: part.read(paths.scores("dev", name), 8) for name in (*names, *settings.tree["fusions"])}
    prints = model.enroll([*map(again, chosen)], [dev_folds(exp)[data.speaker_of(item.key)] for item in chosen])
    for enrolment, voiceprint in zip(chosen, prints, strict=True):
        own = np.flatnonzero((trials.model == trials.models.index(enrolment.key)) & part.usable)
        genuine = trials.kind[own] == GENUINE
        rows = [*spread(own[genuine].tolist(), PROOF_TESTS), *spread(own[~genuine].tolist(), PROOF_TESTS)]
        tests = [heard([key])[key] for key in (trials.tests[trials.test[row]] for row in rows)]
        scores = model.score([voiceprint], tests, np.zeros(len(rows), int), np.arange(len(rows))) if rows else {}
        for name, values in scores.items():
            gaps = np.abs(values - stored[name][rows])
            if not (gaps <= TOLERANCE * (1 + np.abs(values) / 10)).all():
                raise TdsvError(
                    f"from audio alone, {name} differs from this run's by {gaps.max():.3g} for {enrolment.key}; "
                    "a swapped step or supplied file does what the library cannot repeat"
                )
