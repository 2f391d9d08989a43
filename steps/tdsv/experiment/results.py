"""Stage 10, first step: results.tsv and confusion.tsv."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from tdsv.core.trials import CLASSES
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.frontend.vad import FRAMES_PER_SECOND
from tdsv.io.results import write_tsv
from tdsv.report.evaluation import COLUMNS, Evaluation, Row


def compute_results(exp: Experiment) -> None:
    blocks = [(score, name) for score in (*exp.run["system_scores"], *exp.run["fusions"]) for name in ("dev", "eval")]
    large = sum(len(exp.trials(name)) for name in ("dev", "eval")) > 200_000
    work = partial(_evaluate, exp)
    results = exp.workload(blocks).map(work) if large else list(map(work, blocks))
    speech: Row = {"speech": "synthetic" if exp.corpus["synthetic"] else "real"}
    write_tsv(exp.root / "results.tsv", COLUMNS, (row | speech for rows, _ in results for row in rows))
    columns = "system", "set", "gender", "class", *CLASSES
    write_tsv(exp.root / "confusion.tsv", columns, (row for _, rows in results for row in rows))


def confusion_rows(evaluation: Evaluation, score: str, loglikes: np.ndarray) -> Iterator[Row]:
    """A row a true class, with the counts of the likeliest class."""
    for gender, matrix in evaluation.confusions(loglikes):
        for kind, counts in zip(CLASSES, matrix.tolist(), strict=True):
            head: Row = {"system": score, "set": evaluation.name, "gender": gender, "class": kind}
            yield head | dict(zip(CLASSES, counts, strict=True))


def _evaluate(exp: Experiment, block: tuple[str, str]) -> tuple[list[Row], list[Row]]:
    score, name = block
    scores = trial_view(exp, name).read(paths.scores(name, score), 9 if score in exp.run["fusions"] else 8)
    evaluations = _evaluations(exp, name)
    rows = [row for evaluation in evaluations for row in evaluation.rows(score, scores)]
    return rows, list(confusion_rows(evaluations[0], score, scores)) if scores.ndim == 2 else []


@cache
def _evaluations(exp: Experiment, name: str) -> list[Evaluation]:
    part, settings = trial_view(exp, name), exp.settings
    selections = {name: np.ones(len(part.trials), bool)}
    if settings.results.quality_filter:
        selections[f"{name}-filtered"] = _passes_quality_filter(exp, name)
    options = settings.task == "passphrase", settings.decision.threshold, settings.results.resamples
    return [
        Evaluation(label, part.data, part.trials, kept, part.usable, *options) for label, kept in selections.items()
    ]


def _passes_quality_filter(exp: Experiment, name: str) -> np.ndarray:
    """The digit paper's lists (V-A): no short or noisy test, and no model left with too few such takes."""
    limits, part, trials = exp.settings.results, view(exp, name), exp.trials(name)
    snrs = exp.archive(paths.snr(name), 1)

    def good(key: str) -> bool:
        seconds = part.screening["frames"][key][1] / FRAMES_PER_SECOND
        return key not in part.unusable and seconds >= limits.least_seconds and snrs[key][0] >= limits.least_snr

    models = np.array([sum(map(good, part.data.enroll[model])) >= limits.least_takes for model in trials.models])
    return models[trials.model] & np.array([good(key) for key in trials.tests])[trials.test]
