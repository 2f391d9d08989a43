#!/usr/bin/env python3
"""Stage 10: export all that `tdsv verify` needs, once it has given this run's scores from audio alone.

Reads   the models of stages 2 to 9, and the audio of a sample of train and of a few dev trials
Writes  model/  or, if a swapped step makes the scores differ, only a message that says so
"""

from dataclasses import replace
from statistics import median_low

from tdsv.config.settings import Settings
from tdsv.core.workload import spread
from tdsv.corpora import foils
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.calibration import load_calibrations
from tdsv.experiment.cohorts import exported_cohorts
from tdsv.experiment.directory import Experiment
from tdsv.experiment.proof import disagreement
from tdsv.experiment.sets import view
from tdsv.experiment.step import log, step
from tdsv.inference.model_files import Extras, install_model, speaker_digest, write_model
from tdsv.inference.verifier import MIN_PROMPT
from tdsv.io.audio import read_many
from tdsv.models.familiarity import Familiarity
from tdsv.models.gender import GenderModel

MAX_UTTERANCES, MAX_SECONDS = 200, 10  # the utterances of train that say what is familiar, and how much of each


def without_outside_systems(settings: Settings) -> Settings:
    """A model cannot hold another toolkit's system, nor a fusion that feeds on one."""
    outside = set(settings.external)
    for name, fusion in settings.new_fusions().items():
        outside |= {name} if outside & set(fusion.inputs) else set()
    fusions = {name: tree for name, tree in settings.tree["fusions"].items() if name not in outside}
    return Settings(settings.task, settings.tree | {"external": {}, "fusions": fusions})


def familiarity(exp: Experiment) -> Familiarity:
    train, rate = view(exp, "train", as_recorded=True), exp.settings.audio.rate
    audio = read_many((train.data.sources[key] for key in spread(train.in_use, MAX_UTTERANCES)), rate)
    own = [samples[: MAX_SECONDS * rate].copy() for samples in audio if not isinstance(samples, TdsvError)]
    trained = Familiarity.train(own, rate, exp.corpus["synthetic"], foils.generated_voices(), foils.tunes())
    return replace(trained, high_voices=exp.settings.speech.high_voices)


def write(exp: Experiment, settings: Settings) -> None:
    exp.load(settings.alignments, paths.ALIGNER, stage=3)
    exp.load(settings.statistics, paths.COLLECTOR, stage=4)
    exp.load(settings.systems, paths.SCORER, stage=7)
    kept = settings.tree["fusions"]
    calibrations = {name: {key: fusions[key] for key in kept} for name, fusions in load_calibrations(exp).items()}
    train, dev = view(exp, "train", as_recorded=True), exp.data("dev")
    cohorts, cohort_of, cohort_tests = exported_cohorts(exp, settings)
    spotter = next((name for name, one in settings.alignments.items() if getattr(one, "garbage", None)), None)
    extras = Extras(
        cohorts,
        cohort_of,
        genders=tuple(sorted(set(train.data.genders.values()))),
        gender_model=GenderModel.train(train.utterances(train.in_use), spotter),
        prompt_length=max(MIN_PROMPT, median_low(len(dev.words.get(key, ())) for key in dev.tests)),
        trained_on=tuple(sorted(map(speaker_digest, {*train.data.speakers.values(), *dev.speakers.values()}))),
        measured=exp.measured,
        familiarity=familiarity(exp),
    )
    write_model(exp.root / paths.NEW_MODEL, settings, exp.corpus["vocabulary"], calibrations, extras, cohort_tests)


with step(__doc__, "report") as exp:
    settings, fault = (
        without_outside_systems(exp.settings),
        "final feeds on an outside system, which a model cannot hold",
    )
    with exp.scratch(paths.NEW_MODEL) as folder:
        if "final" in settings.tree["fusions"]:
            write(exp, settings)
            fault = disagreement(exp, folder)
        if fault:
            log.warning(f"no model was written: {fault}")
        else:
            install_model(folder, exp.root / "model")
