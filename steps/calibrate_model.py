#!/usr/bin/env python3
"""./run.sh --model MODEL --calibrate DATA: adapt a model's calibration and threshold to a few speakers.

Reads   the model, and the sheet or data directory, that run.json names
Writes  model/     MODEL's speaker files work with it
        rates.tsv  error rates before and after, by cross-validation over speakers
        unusable.tsv, and data/dev/ with the trials, unless DATA has its own
"""

from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from tdsv.backends.error_rates import ErrorRates, Measurements
from tdsv.core.workload import spread
from tdsv.corpora.unsplit import Unsplit
from tdsv.data.sets import DataSet
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.step import log, step
from tdsv.inference.batch import BatchScorer
from tdsv.inference.model import Model
from tdsv.inference.model_files import install_model, speaker_digest, write_recalibrated
from tdsv.inference.recalibration import adapted_calibrations, margin, score_for_each_calibration
from tdsv.io.audio import read_many
from tdsv.io.results import write_tsv
from tdsv.report.rates import COLUMNS, rate_rows, rates_table

MAX_SAMPLED = 10  # recordings, which tell whether the data is generated


def check_enrollable(model: Model, data: DataSet) -> None:
    """A model of generated speech enrols no real voice, however it is calibrated."""
    familiarity, rate = model.extras.familiarity, model.settings.audio.rate
    if familiarity and familiarity.generated:
        audio = read_many(spread(list(data.sources.values()), MAX_SAMPLED), rate)
        if familiarity.objection([samples for samples in audio if not isinstance(samples, TdsvError)], rate):
            raise TdsvError(
                f"{model.files.path}: learned from generated speech, and would enrol none of these real voices even "
                "once adapted; adapt a model of real speech, such as `tdsv starter` writes, or train one with --data"
            )


with step(__doc__, "report") as exp:
    options, settings = exp.run["options"], exp.settings
    audio, scorer = settings.audio, BatchScorer(Path(options["model"]), settings.audio.skip_unreadable)
    model = scorer.model
    with chdir(exp.run["cwd"]):
        recordings = Unsplit(
            Path(options["calibrate"]), settings.task, audio.rate, audio.channel, audio.skip_unreadable
        )
        data, trials = recordings.one_set(exp.root / "data", model.vocabulary)
    check_enrollable(model, data)
    speakers = set(map(speaker_digest, data.speakers.values()))
    if seen := speakers & set(model.extras.trained_on):
        log.warning(f"{len(seen)} speakers have the names of those that made MODEL; if they are, the rates are too low")

    exp.suit_jobs(len(data.sources))
    new, reasons = score_for_each_calibration(scorer, data, trials, exp.map_jobs)
    write_tsv(
        exp.root / "unusable.tsv", ("utterance", "reason"), ({"utterance": k, "reason": v} for k, v in reasons.items())
    )
    if reasons:
        log.warning(f"{len(reasons)} recordings are unusable, and are left out; {exp.root / 'unusable.tsv'} says why")

    before = {name: ErrorRates.of(one.scores["final"], one.kinds) for name, one in new.items()}
    after = {name: ErrorRates.of(one.cross_validated(model.calibrations[name]), one.kinds) for name, one in new.items()}
    count = min(one.speakers for one in new.values())
    raised = margin(after, count, settings.decision.threshold)
    measured = Measurements("the calibration data, cross-validated", count, raised, after)
    rows = [
        *rate_rows("before", replace(measured, rates=before), model.threshold),
        *rate_rows("after", measured, settings.decision.threshold_given(measured)),
    ]

    extras = replace(model.extras, measured=measured, trained_on=tuple(sorted({*model.extras.trained_on, *speakers})))
    with exp.scratch(paths.NEW_MODEL) as folder:
        write_recalibrated(
            folder, model.files, settings.decision, adapted_calibrations(model.calibrations, new), extras
        )
        install_model(folder, exp.root / "model")
    write_tsv(exp.root / "rates.tsv", COLUMNS, rows)
    print(f"\n{rates_table(rows, measured)}\n\nModel: {exp.root / 'model'}")
