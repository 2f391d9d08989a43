"""Work that has no step of its own, as a process to be timed: `python tasks.py NAME ARGUMENT...`."""

import sys
from pathlib import Path

import numpy as np

from tdsv.io.archives import Archive


def read_speech(root: str, most: str) -> None:
    """Deltas, normalisation and frame selection, which the recipe does whenever it reads features."""
    from tdsv.core.utterance import Utterance
    from tdsv.experiment.directory import Experiment
    from tdsv.experiment.sets import Stored

    exp = Experiment(Path(root))
    for name in exp.sets.with_audio:
        supplier = Stored(exp, name)
        for key in list(exp.archive(f"feats/{name}/feats.scp", 1))[: int(most)]:
            Utterance(key, supplier).speech()


def score_vectors(backend_file: str, model_scp: str, test_scp: str, trial_list: str, output: str) -> None:
    """From a trial list and archives of vectors to a text file, as stages 0, 7 and 9 do between them."""
    from tdsv.backends.jdb import Jdb
    from tdsv.core.trial_blocks import trial_blocks
    from tdsv.data.trial_list import read_trials
    from tdsv.io import parameters
    from tdsv.io.scores import ScoreFiles

    backend, models, tests = (
        parameters.load(Path(backend_file), "part", Jdb),
        Archive(Path(model_scp)),
        Archive(Path(test_scp)),
    )
    trials, _ = read_trials(Path(trial_list), set(models), set(tests), [])
    left = backend.model_side(np.stack([models[key] for key in trials.models])[:, None], 0, np.empty(0))[:, 0]
    right = backend.test_side(np.stack([tests[key] for key in trials.tests])[:, None])[:, 0]
    scores = np.empty(len(trials), np.float32)
    for block in trial_blocks(trials.model, trials.test, np.ones(len(trials), bool), np.zeros(len(left))):
        scores[block.trials] = (left[block.models] @ right[block.tests].T).ravel()[block.cells]
    ScoreFiles(trials).write_text(Path(output), scores)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
