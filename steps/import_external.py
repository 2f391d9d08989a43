#!/usr/bin/env python3
"""Stage 8: score the outside systems that the setting `external` names.

Reads   each one's embeddings (an scp by utterance), or its scores (an scp by model, or `model utterance score` lines)
Writes  scores/<name>/<set>.scp
"""

from pathlib import Path

import numpy as np

from tdsv.backends.cosine import embedding_cosines
from tdsv.errors import refuse
from tdsv.experiment import paths
from tdsv.experiment.sets import view
from tdsv.experiment.step import step
from tdsv.experiment.trial_view import TrialView, trial_view
from tdsv.io.archives import Archive


def cosines(part: TrialView, embeddings: Archive) -> np.ndarray:
    """Of each test and the mean of the model's takes, about train's mean where train has embeddings."""
    keys, trials = view(part.exp, part.name).in_use, part.trials
    refuse([f"{embeddings.scp}: has no embedding of {key}" for key in keys if key not in embeddings])
    if not keys:
        return np.zeros(len(trials), np.float32)
    train = [key for key in view(part.exp, "train", as_recorded=True).in_use if key in embeddings]
    vectors = {key: embeddings[key].ravel() for key in (*train, *keys)}
    size = len(vectors[keys[0]])
    odd = [key for key, vector in vectors.items() if len(vector) != size or not np.isfinite(vector).all()]
    refuse([f"{embeddings.scp}: {key} is not {size} finite numbers, as the others are" for key in odd])
    return embedding_cosines(vectors, train, part.data.enroll, trials, part.usable)


with step(__doc__, "norm") as exp:
    files = {name: Path(path) for name, path in exp.run["external_files"].items()}
    for system, external in exp.settings.external.items():
        for name in exp.sets.with_trials:
            if exp.wants(scp := paths.scores(name, system)):
                part = trial_view(exp, name)
                if paths.audio_set(name) not in exp.sets.evaluated:  # audio that we made, which no outside system saw
                    scores = np.zeros(len(part.trials), np.float32)
                elif external.embeddings:
                    scores = cosines(part, Archive(files[external.embeddings], start=exp.run["cwd"]))
                else:  # a set made from dev takes the scores of dev's own trials
                    whole = trial_view(exp, paths.audio_set(name))
                    file = files[external.scores[whole.name]]
                    given = whole.files.read(file) if file.suffix == ".scp" else whole.files.read_text(file)
                    scores = given[whole.trials.rows_of(part.trials)]
                part.write(scp, scores)
