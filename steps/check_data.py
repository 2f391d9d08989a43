#!/usr/bin/env python3
"""Stage 0: validate the data directories, and report all their faults at once.

Reads   ROOT/{train,dev,eval} and the out-of-domain directory, as run.json names them
Writes  sets/<set>/tables.json and trials.npz; also train's enrolments, and the sets made from dev to calibrate on
        sets/<set>/audio.json  a digest of each utterance's audio, by which stage 1 knows whether that has changed
"""

from contextlib import chdir
from pathlib import Path

import numpy as np

from tdsv.data.datadir import read_corpus
from tdsv.data.protocols import shaped_like, with_one_phrase, with_wrong_prompts
from tdsv.data.sets import write_set
from tdsv.data.sources import content_digests, files_of
from tdsv.experiment import paths
from tdsv.experiment.calibration import check_classes
from tdsv.experiment.step import step
from tdsv.io.records import write_json

with step(__doc__, "sets") as exp:
    options, audio, task = exp.run["options"], exp.settings.audio, exp.settings.task
    root, ood = Path(options["data"]), Path(options["ood_data"]) if options["ood_data"] else None
    with chdir(exp.run["cwd"]):  # as in Kaldi, relative paths and commands in wav.scp start where the user stood
        corpus = read_corpus(
            root, task, audio.rate, channel=audio.channel, skip_unreadable=audio.skip_unreadable, ood=ood
        )
    for name, data in corpus.sets.items():
        write_json(exp.root / paths.audio_digests(name), content_digests(data.sources))

    dev, dev_trials = corpus.sets["dev"], corpus.trials["dev"]
    sets = {name: (data, corpus.trials.get(name)) for name, data in corpus.sets.items()}
    sets["train"] = shaped_like(dev, corpus.sets["train"], task), None
    if task == "passphrase":
        sets[paths.ONE_PHRASE] = with_one_phrase(dev, dev_trials)
    elif made := with_wrong_prompts(dev, dev_trials, corpus.vocabulary):
        sets[paths.WRONG_PROMPTS] = made
    for name, (data, trials) in sets.items():
        write_set(exp.root / "sets" / name, data, trials)

    sources = [source for data in corpus.sets.values() for source in data.sources.values()]
    write_json(exp.root / paths.AUDIO_FILES, {"files": files_of(sources)})
    vocabulary, synthetic = corpus.vocabulary if task == "digits" else (), (root / "synthetic").is_file()
    write_json(exp.root / paths.CORPUS, {"vocabulary": vocabulary, "utterances": len(sources), "synthetic": synthetic})
    check_classes(exp, np.concatenate([exp.trials(name).kind for name in exp.sets.calibration]))
