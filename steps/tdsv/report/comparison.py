"""Two runs side by side: the settings that differ, and whether their results really do."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tdsv.errors import TdsvError
from tdsv.report.scored_set import ScoredSet
from tdsv.report.summary import aligned

METRICS = {
    **{"eer": "EER %", "mindcf08": "minDCF08", "mindcf10": "minDCF10", "actdcf08": "actDCF08", "actdcf10": "actDCF10"},
    **{"cllr": "Cllr", "miss": "misses %", "false_accept": "false accepts %"},
}
MIN_SPEAKERS, RESAMPLES = 4, 1000


def settings_table(a: Mapping[str, Any], b: Mapping[str, Any]) -> str:
    lines = [[name, _brief(one), _brief(other)] for name, one, other in _differences(a, b, "")]
    return aligned([["setting", "A", "B"], *lines], text_columns=3) if lines else "The settings are the same."


def metrics_table(a: ScoredSet, b: ScoredSet, system: str, thresholds: tuple[float, float]) -> str:
    """Both runs are judged on the same draws of speakers, so what they share cancels out of the interval."""
    scores = a.scores[system], b.scores[system][_matching_rows(a, b)]
    table = [["versus", "metric", "A", "B", "B - A", "95% interval", ""]]
    for contrast in (contrast for contrast in a.contrasts() if contrast.gender == "all"):
        runs = list(zip(scores, thresholds, strict=True))
        one, other = (contrast.detection(values).figures(threshold) for values, threshold in runs)
        draws, other_draws = (a.resampled(contrast, *run, RESAMPLES) for run in runs)
        speakers = len(np.unique(a.speakers(contrast.targets)[0]))
        for name, label in METRICS.items():
            interval = (
                _interval(other_draws[name] - draws[name]) if speakers >= MIN_SPEAKERS else ["too few speakers", ""]
            )
            figures = f"{one[name]:.3f}", f"{other[name]:.3f}", f"{other[name] - one[name]:+.3f}"
            table.append([contrast.versus, label, *figures, *interval])
    if len(table) == 1:
        raise TdsvError(f"{a.name} has no labelled target and nontarget trials to compare on; try --on dev")
    return aligned(table, text_columns=2)


def _interval(differences: np.ndarray) -> list[str]:
    """The interval, and the verdict. Less is better for every metric."""
    low, high = np.quantile(differences, [0.025, 0.975]).round(3)
    verdict = "B is better" if high < 0 else "A is better" if low > 0 else ""
    return [f"{low:+.3f} to {high:+.3f}" if low < high else "no spread seen", verdict]


def _differences(a: Any, b: Any, name: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        for key in dict.fromkeys([*a, *b]):
            yield from _differences(a.get(key), b.get(key), f"{name}.{key}" if name else key)
    elif a != b:
        yield name, a, b


def _brief(value: Any) -> str:
    """A part that one run lacks is shown by its type."""
    if isinstance(value, Mapping):
        return str(value.get("type", "present"))
    return "-" if value is None else f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)


def _matching_rows(a: ScoredSet, b: ScoredSet) -> np.ndarray:
    """For each of A's trials, the position of the same trial in B, whose list may be in another order."""
    ours, theirs = a.trials, b.trials
    orders = [np.lexsort((trials.test, trials.model)) for trials in (ours, theirs)]
    if (ours.models, ours.tests, len(ours)) != (theirs.models, theirs.tests, len(theirs)) or any(
        (getattr(ours, column)[orders[0]] != getattr(theirs, column)[orders[1]]).any()
        for column in ("model", "test", "kind")
    ):
        sizes = [
            f"{len(one):,} trials of {len(one.models):,} models and {len(one.tests):,} tests" for one in (ours, theirs)
        ]
        raise TdsvError(
            f"the trials of {a.name} differ, in their names or labels: A has {sizes[0]}, and B has {sizes[1]}. "
            "A paired comparison needs the same trials; run both on the same data"
        )
    return orders[1][np.argsort(orders[0])]
