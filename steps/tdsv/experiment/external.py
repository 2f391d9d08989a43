"""Stage 8: outside systems, from their utterance embeddings or their scores."""

import math
from pathlib import Path

import numpy as np

from tdsv.core.trial_blocks import trial_blocks
from tdsv.errors import TdsvError, refuse
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import TrialView, trial_view
from tdsv.io.archives import Archive
from tdsv.io.tables import text_blocks


def import_external(exp: Experiment) -> None:
    files = {name: Path(path) for name, path in exp.run["external_files"].items()}
    for system, external in exp.settings.external.items():
        for name in exp.trial_sets:
            part = trial_view(exp, name)
            if external.embeddings:
                scores = _cosines(part, Archive(files[external.embeddings]))
            else:
                whole = trial_view(exp, paths.audio_set(name))
                scores = _given(whole, files[external.scores[whole.name]])[_rows_in(whole, part)]
            part.write(paths.scores(name, system), scores)


def _cosines(part: TrialView, embeddings: Archive) -> np.ndarray:
    """Of each test and the mean of the model's takes, about train's mean where train has embeddings."""
    usable, data, trials = view(part.exp, part.name), part.data, part.trials
    refuse([f"{embeddings.scp}: has no embedding of {key}" for key in usable.in_use if key not in embeddings])
    if not usable.in_use:
        return np.zeros(len(trials), np.float32)
    known = [key for key in view(part.exp, "train", as_recorded=True).in_use if key in embeddings]
    vectors = {key: embeddings[key].ravel() for key in (*known, *usable.in_use)}
    size = len(vectors[usable.in_use[0]])
    odd = [key for key, vector in vectors.items() if len(vector) != size or not np.isfinite(vector).all()]
    refuse([f"{embeddings.scp}: {key} is not {size} finite numbers, as the others are" for key in odd])
    centre: np.ndarray = (
        np.mean([_unit(vectors[key]) for key in known], axis=0) if known else np.zeros(size, np.float32)
    )
    centred = {key: _unit(_unit(vectors[key]) - centre) for key in usable.in_use}
    models = np.stack(
        [_unit(np.sum([centred.get(take, centre) for take in data.enroll[key]], 0)) for key in trials.models]
    )
    tests, scores = np.stack([centred.get(key, centre) for key in trials.tests]), np.zeros(len(trials), np.float32)
    for tile in trial_blocks(trials.model, trials.test, part.usable, part.model_genders):
        scores[tile.trials] = (models[tile.models] @ tests[tile.tests].T).ravel()[tile.cells]
    return scores


def _given(part: TrialView, path: Path) -> np.ndarray:
    """From an scp laid out as ours, or from `model utterance score` lines in any order."""
    if path.suffix == ".scp":
        return part.files.read(path)
    trials, found = part.trials, []
    models, tests = ({name: number for number, name in enumerate(names)} for names in (trials.models, trials.tests))
    lines = (line for block in text_blocks(path) for line in block.splitlines())
    for number, fields in enumerate(map(str.split, lines), 1):
        try:
            if fields and not math.isfinite(float(fields[2])):
                raise ValueError
        except (IndexError, ValueError):
            raise TdsvError(f"{path}:{number}: expected `model utterance score`, with a finite score") from None
        if fields and fields[0] in models and fields[1] in tests:
            found.append((models[fields[0]] * len(tests) + tests[fields[1]], float(fields[2])))
    codes, values = np.array(sorted(set(found))).reshape(-1, 2).T
    wanted = _codes(trials.model, trials.test, len(tests))
    first, last = (np.searchsorted(codes, wanted, side) for side in ("left", "right"))
    for row in np.flatnonzero(last - first != 1)[:1]:
        pair = f"{trials.models[trials.model[row]]} {trials.tests[trials.test[row]]}"
        raise TdsvError(f"{path}: has {last[row] - first[row]} scores for the trial {pair}, which needs one")
    return values[first].astype(np.float32)


def _rows_in(whole: TrialView, part: TrialView) -> np.ndarray:
    """Where the trials of a set made from dev stand among dev's own."""
    own, other = part.trials, whole.trials
    model, test = np.searchsorted(other.models, own.models), np.searchsorted(other.tests, own.tests)
    codes = _codes(other.model, other.test, len(other.tests))
    order = np.argsort(codes)
    return order[np.searchsorted(codes[order], _codes(model[own.model], test[own.test], len(other.tests)))]


def _codes(model: np.ndarray, test: np.ndarray, tests: int) -> np.ndarray:
    return model.astype(np.int64) * tests + test


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-12)
