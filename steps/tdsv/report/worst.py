"""The speakers and trials that a score gets most wrong."""

from collections.abc import Sequence

import numpy as np

from tdsv.core.trials import GENUINE, Trials

SHOWN = 8


def worst_speakers(trials: Trials, accepted: np.ndarray, speakers: Sequence[str]) -> list[tuple[str, list[int]]]:
    """The claimed speakers whose miss and false-accept rates have the highest sum.

    Each comes with four counts: misses, genuine trials, false accepts and impostures.
    `accepted` has a boolean for each trial, and `speakers` names the speaker of each model.
    """
    names, numbers = np.unique(speakers, return_inverse=True)
    genuine, imposture = trials.kind == GENUINE, trials.kind > GENUINE
    counts = np.array(
        [
            np.bincount(numbers, np.bincount(trials.model[chosen], minlength=len(numbers)))
            for chosen in (genuine & ~accepted, genuine, imposture & accepted, imposture)
        ],
        int,
    )
    errors = (counts[::2] / np.maximum(counts[1::2], 1)).sum(axis=0)
    return [(str(names[i]), counts[:, i].tolist()) for i in np.argsort(-errors, kind="stable")[:SHOWN] if errors[i]]


def highest(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The positions of the highest scores among the chosen, from the top."""
    count = min(SHOWN, int(np.count_nonzero(chosen)))
    rows = np.flatnonzero(chosen & (scores >= (np.partition(scores[chosen], -count)[-count] if count else np.inf)))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
