"""Stage 0: check the data directories, and store them."""

import shutil
from pathlib import Path

import numpy as np

from tdsv.core.trials import CLASSES
from tdsv.data.datadir import read_corpus
from tdsv.data.protocols import ONE_PHRASE, WRONG_PROMPTS, shaped_like, with_one_phrase, with_wrong_prompts
from tdsv.data.sets import write_set
from tdsv.data.sources import files_of
from tdsv.errors import TdsvError
from tdsv.experiment.directory import Experiment
from tdsv.experiment.stamps import write_json


def check_data(exp: Experiment) -> None:
    options, audio, task = exp.run["options"], exp.settings.audio, exp.settings.task
    root, ood = Path(options["data"]), Path(options["ood_data"]) if options["ood_data"] else None
    corpus = read_corpus(root, task, audio.rate, channel=audio.channel, skip_unreadable=audio.skip_unreadable, ood=ood)
    sets = {name: (data, corpus.trials.get(name)) for name, data in corpus.sets.items()}
    dev, trials = sets["dev"]
    assert trials is not None
    sets["train"] = shaped_like(dev, sets["train"][0], task), None
    if task == "passphrase":
        sets[ONE_PHRASE] = with_one_phrase(dev, trials)
    elif made := with_wrong_prompts(dev, trials, corpus.vocabulary):
        sets[WRONG_PROMPTS] = made
    for name in ONE_PHRASE, WRONG_PROMPTS, "ood":
        shutil.rmtree(exp.root / "sets" / name, ignore_errors=True)
    for name, (data, listed) in sets.items():
        write_set(exp.root / "sets" / name, data, listed)
    files = files_of(source for data in corpus.sets.values() for source in data.sources.values())
    write_json(exp.root / "sets" / "audio_files.json", {"files": files})
    summary = {
        "vocabulary": corpus.vocabulary if task == "digits" else (),
        "utterances": sum(len(data.sources) for data in corpus.sets.values()),
        "synthetic": (root / "synthetic").is_file(),
    }
    write_json(exp.root / "sets" / "corpus.json", summary)
    check_classes(exp, np.concatenate([exp.trials(name).kind for name in exp.calibration_sets]))


def check_classes(exp: Experiment, kinds: np.ndarray) -> None:
    """Refuse a dev set that lacks a class which a fusion learns from."""
    counts = np.bincount(kinds, minlength=len(CLASSES))
    for name, fusion in exp.settings.new_fusions().items():
        if lacking := [CLASSES[kind] for kind in fusion.needs if counts[kind] < 2]:
            raise TdsvError(
                f"{exp.run['options']['data']}/dev/trials: has too few usable {' and '.join(lacking)} trials, which "
                f"the fusion {name} learns from; add some (docs/data.md says what makes each class)"
            )
