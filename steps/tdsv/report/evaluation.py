"""results.tsv and confusion.tsv: each score against each kind of imposture, by gender."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tdsv.backends.intervals import rate_interval
from tdsv.backends.metrics import DCF08, confusion, multiclass_cllr, multiclass_cllr_min
from tdsv.config.settings import Settings
from tdsv.core.trials import CLASSES, NONTARGET, UNLABELLED
from tdsv.core.workload import MapJobs, Workload, in_process
from tdsv.io.results import write_tsv
from tdsv.report.scored_set import Contrast, ScoredSet

Row = dict[str, str | int | float]
COLUMNS = (
    *("system", "set", "gender", "versus", "targets", "nontargets", "eer", "mindcf08", "mindcf10"),
    *("actdcf08", "actdcf10", "cllr", "miss", "false_accept", "eer_low", "eer_high", "mindcf08_low", "mindcf08_high"),
    *("multiclass_cllr", "multiclass_cllr_min", "speakers", "unusable", "speech", "warning"),
)
MIN_ERRORS, MIN_SPEAKERS = 30, 20  # below either, a figure is little more than a guess
MIN_TRIALS_FOR_JOBS = 200_000


def write_results(
    folder: Path, sets: Sequence[ScoredSet], settings: Settings, threshold: float, map_jobs: MapJobs = in_process
) -> None:
    blocks = [(scored, system) for system in sets[0].scores for scored in sets]
    large = sum(len(scored.trials) for scored in sets) > MIN_TRIALS_FOR_JOBS
    evaluate = partial(_evaluate, threshold, settings.results.resamples, settings.task == "passphrase")
    results = Workload(blocks, map_jobs if large else in_process).map(evaluate)
    write_tsv(folder / "results.tsv", COLUMNS, (row for rows, _ in results for row in rows))
    columns = "system", "set", "gender", "class", *CLASSES
    write_tsv(folder / "confusion.tsv", columns, (row for _, rows in results for row in rows))


def _evaluate(
    threshold: float, resamples: int, split_playback: bool, block: tuple[ScoredSet, str]
) -> tuple[list[Row], list[Row]]:
    """The rows of both files, for one score on one set."""
    whole, system = block
    scores, rows = whole.scores[system], []
    parts = [whole] if whole.filtered is None else [whole, whole.only(whole.filtered, f"{whole.name}-filtered")]
    for part in parts:
        shared: Row = {"system": system, "set": part.name, "speech": "synthetic" if part.synthetic else "real"}
        multiclass = dict(_multiclass(part, scores))
        for contrast in part.contrasts(split_playback):
            figures = _figures(part, contrast, scores, threshold, resamples)
            rows.append(shared | figures | multiclass.get(contrast.gender, {}))
    return rows, [{"system": system, "set": whole.name} | row for row in _confusions(whole, scores)]


def _figures(scored: ScoredSet, contrast: Contrast, scores: np.ndarray, threshold: float, resamples: int) -> Row:
    gender, versus, targets, nontargets = contrast
    figures = contrast.detection(scores).figures(threshold)
    speakers = len(np.unique(scored.speakers(targets)[0]))
    errors = round(figures["eer"] / 100 * min(len(targets), len(nontargets)))
    doubts = [f"only {speakers} speakers"] * (speakers < MIN_SPEAKERS)
    doubts += [{0: "no errors", 1: "only 1 error"}.get(errors, f"only {errors} errors") + " at the EER"] * (
        errors < MIN_ERRORS
    )

    resampled = scored.resampled(contrast, scores, threshold, resamples)
    for name, unit, cost, guessing in ("eer", 100, 1, 50), ("mindcf08", 1, DCF08, 1):
        low, high = np.quantile(resampled[name], [0.025, 0.975]) if len(resampled[name]) else (0, guessing)
        if doubts:  # the bootstrap then has too little to draw from, and its interval may have no width at all
            limits = rate_interval(figures[name] / unit, min(len(targets), len(nontargets) / cost), speakers)
            low, high = min(low, unit * limits[0]), max(high, min(unit * limits[1], guessing))
        figures |= {f"{name}_low": float(low), f"{name}_high": float(high)}
    return {
        **{"gender": gender, "versus": versus, "targets": len(targets), "nontargets": len(nontargets)},
        **figures,
        "speakers": speakers,
        "unusable": int(np.count_nonzero(~scored.usable[targets]) + np.count_nonzero(~scored.usable[nontargets])),
        "warning": "; ".join(doubts),
    }


def _classed(scored: ScoredSet, scores: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """By gender, the class of each trial, or UNLABELLED. Nothing, unless the scores are of the four classes."""
    if scores.ndim == 2:
        for gender, members in scored.by_gender():
            yield gender, np.where(members & (scored.trials.kind != NONTARGET), scored.trials.kind, UNLABELLED)


def _multiclass(scored: ScoredSet, scores: np.ndarray) -> Iterator[tuple[str, Row]]:
    for gender, kinds in _classed(scored, scores):
        if all((kinds == kind).any() for kind in range(len(CLASSES))):
            actual, least = multiclass_cllr(scores, kinds), multiclass_cllr_min(scores, kinds)
            yield gender, {"multiclass_cllr": actual, "multiclass_cllr_min": least}


def _confusions(scored: ScoredSet, scores: np.ndarray) -> Iterator[Row]:
    """A row for each true class, with the counts of the likeliest class."""
    for gender, kinds in _classed(scored, scores):
        if (known := kinds != UNLABELLED).any():
            for name, counts in zip(CLASSES, confusion(scores[known], kinds[known]).tolist(), strict=True):
                yield {"gender": gender, "class": name, **dict(zip(CLASSES, counts, strict=True))}
