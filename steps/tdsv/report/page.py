"""report.html: gathers the values that page.html.jinja shows. It needs no exp directory."""

import base64
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml

from tdsv import __version__
from tdsv.config.settings import Settings
from tdsv.core.trials import CLASSES, GENUINE, NONTARGET
from tdsv.errors import TdsvError
from tdsv.io.files import written_whole
from tdsv.io.results import read_tsv
from tdsv.report.conditions import ConditionRates
from tdsv.report.pictures import MAX_PLOTTED, class_pictures, detection_pictures
from tdsv.report.scored_set import ScoredSet, SetOverview
from tdsv.report.summary import GENDERS, blind_spots, main_set, where
from tdsv.report.worst import highest, worst_speakers

log = logging.getLogger(__name__)


def write_report(
    folder: Path,
    sets: Sequence[ScoredSet],
    settings: Settings,
    threshold: float,
    overviews: Sequence[SetOverview],
    options: Mapping[str, Any] | None = None,
    vocabulary: Sequence[str] = (),
    draw_alignment: Callable[[str, str], bytes] | None = None,
    no_model: str | None = None,
    conditions: Sequence[ConditionRates] = (),
) -> None:
    """Write report.html and report/*.png beside the tables that `write_results` left in the folder.

    `draw_alignment` takes the names of a set and an utterance. `no_model` says why none was exported, if so.
    """
    rows, matrices = read_tsv(folder / "results.tsv"), read_tsv(folder / "confusion.tsv")
    by_name = {scored.name: scored for scored in sets}
    shown = by_name.get(main_set(rows), sets[0])
    classed = by_name.get("dev", shown) if (shown.trials.kind == NONTARGET).any() else shown
    final = shown.scores["final"]

    systems = [system for system in shown.scores if shown.scores[system].ndim == 1]
    dual = settings.tree["fusions"].get("classes-dual", {}).get("inputs", ())
    pictures = detection_pictures(shown, systems, threshold) | class_pictures(classed, dual)
    typical = _typical_test(shown, final)
    if typical and draw_alignment:
        try:
            pictures["alignment"] = draw_alignment(shown.name, typical)
        except (TdsvError, OSError) as error:
            log.info(f"no alignment is drawn: {error}")
    _save(folder / "report", pictures)

    kind, speakers = shown.trials.kind, [shown.data.speaker_of(model) for model in shown.trials.models]
    left_out = [
        (one.name, key, reason, one.data.sources[key].location)
        for one in overviews
        for key, reason in one.unusable.items()
    ]
    page = _template().render(
        title=folder.name,
        task=settings.task,
        rows=rows,
        blind=blind_spots(rows),
        matrices=matrices,
        sets=by_name,
        shown=shown,
        classed=classed,
        threshold=threshold,
        no_model=no_model,
        conditions=conditions,
        overviews=overviews,
        vocabulary=vocabulary,
        left_out=left_out,
        reasons=Counter((name, reason.partition(":")[0]) for name, _, reason, _ in left_out),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        typical=typical,
        worst_speakers=worst_speakers(shown.trials, final >= threshold, speakers),
        lowest_genuine=_cases(shown, final, highest(-final, (kind == GENUINE) & shown.usable)),
        highest_impostures=_cases(shown, final, highest(final, (kind > GENUINE) & shown.usable)),
        timings=read_tsv(path) if (path := folder / "timings.tsv").exists() else [],
        options=options or {},
        settings=yaml.safe_dump(settings.tree, allow_unicode=True, sort_keys=False),
    )
    with written_whole(folder / "report.html") as stream:
        stream.write(page)


def _template() -> jinja2.Template:
    """Every value is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tdsv.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        line_statement_prefix="%%",
    )
    environment.filters["fixed"] = lambda value, digits=0: f"{float(value):,.{digits}f}"
    constants = {"version": __version__, "GENDERS": GENDERS, "CLASSES": CLASSES, "MAX_PLOTTED": MAX_PLOTTED}
    return environment.get_template("page.html.jinja", globals=constants | {"where": where})


def _typical_test(scored: ScoredSet, final: np.ndarray) -> str | None:
    """The test of the genuine trial with the median score."""
    trials, genuine = scored.trials, np.flatnonzero((scored.trials.kind == GENUINE) & scored.usable)
    return trials.tests[trials.test[genuine[np.argsort(final[genuine])[len(genuine) // 2]]]] if len(genuine) else None


def _save(folder: Path, pictures: Mapping[str, bytes]) -> None:
    for name, png in pictures.items():
        with written_whole(folder / f"{name}.png", "wb") as stream:
            stream.write(png)


def _cases(scored: ScoredSet, final: np.ndarray, rows: np.ndarray) -> Iterator[tuple[str, str, str, float]]:
    """The model, test, class and score of some trials."""
    trials, kinds = scored.trials, (*CLASSES, "nontarget")
    for row in rows:
        yield trials.models[trials.model[row]], trials.tests[trials.test[row]], kinds[trials.kind[row]], final[row]
