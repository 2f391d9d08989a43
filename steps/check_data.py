#!/usr/bin/env python3
"""Stage 0: validate the data directories, and report all their faults at once.

Reads   ROOT/{train,dev,eval}, or a sheet or one data directory, and the out-of-domain directory that run.json names
Writes  sets/<set>/tables.json and trials.npz; also train's enrolments, and the sets made from dev to calibrate on
        sets/<set>/audio.json  a digest of each utterance's audio, by which stage 1 knows whether that has changed
        sets/split/            the data directories that are made of a sheet, or of one directory
"""

from contextlib import chdir
from pathlib import Path

import numpy as np

from tdsv.corpora.splitting import TOO_FEW_SPEAKERS
from tdsv.corpora.unsplit import Unsplit
from tdsv.data.datadir import listed_sources, read_corpus
from tdsv.data.noisy import noisy_dev, noisy_train
from tdsv.data.protocols import shaped_like, with_one_phrase, with_wrong_prompts
from tdsv.data.scrambled import scrambled_dev
from tdsv.data.sets import write_set
from tdsv.data.sheet import is_unsplit
from tdsv.data.sources import content_digests, files_of
from tdsv.experiment import paths
from tdsv.experiment.calibration import check_classes
from tdsv.experiment.step import log, step
from tdsv.io.records import write_json

FEW_SPEAKERS = 8

with step(__doc__, "sets") as exp:
    options, audio, task = exp.run["options"], exp.settings.audio, exp.settings.task
    root, ood = Path(options["data"]), Path(options["ood_data"]) if options["ood_data"] else None
    synthetic = ((root.parent if is_unsplit(root) else root) / "synthetic").is_file()
    with chdir(exp.run["cwd"]):  # as in Kaldi, relative paths and commands in wav.scp start where the user stood
        listed = []  # a sheet's audio is all watched, since a recording that the split leaves out may be mended
        if is_unsplit(root):
            listed = listed_sources(root, "unsplit", task, audio.channel)
            recordings = Unsplit(root, task, audio.rate, audio.channel, audio.skip_unreadable)
            root = exp.root / paths.SPLIT
            recordings.write_sets(root, exp.settings.protocol.make_eval)
        corpus = read_corpus(
            root, task, audio.rate, channel=audio.channel, skip_unreadable=audio.skip_unreadable, ood=ood
        )
    if (speakers := len(set(corpus.sets["train"].speakers.values()))) < FEW_SPEAKERS and not synthetic:
        log.warning(f"train has only {speakers} speakers, so expect a weak model. {TOO_FEW_SPEAKERS}")
    dev, dev_trials = corpus.sets["dev"], corpus.trials["dev"]
    sets = {name: (data, corpus.trials.get(name)) for name, data in corpus.sets.items()}
    sets["train"] = shaped_like(dev, corpus.sets["train"], task), None
    if task == "passphrase":
        sets[paths.ONE_PHRASE] = with_one_phrase(dev, dev_trials)
        if made := scrambled_dev(dev, dev_trials):
            sets[paths.SCRAMBLED] = made
    elif made := with_wrong_prompts(dev, dev_trials, corpus.vocabulary):
        sets[paths.WRONG_PROMPTS] = made
    if share := exp.settings.protocol.noisy_train:
        sets[paths.NOISY_TRAIN] = noisy_train(corpus.sets["train"], share), None
    if made := noisy_dev(dev, dev_trials, exp.settings.protocol.noisy_dev):
        sets[paths.NOISY_DEV] = made
    for name, (data, trials) in sets.items():
        write_set(exp.root / "sets" / name, data, trials)
        if name == paths.audio_set(name):
            digests = content_digests(data.sources, corpus.digests)
            digests |= {key: f"{digests[key]}~{condition}" for key, condition in data.conditions.items()}
            write_json(exp.root / paths.audio_digests(name), digests)

    sources = [source for data in corpus.sets.values() for source in data.sources.values()]
    write_json(exp.root / paths.AUDIO_FILES, {"files": files_of([*sources, *listed])})
    vocabulary = corpus.vocabulary if task == "digits" else ()
    write_json(exp.root / paths.CORPUS, {"vocabulary": vocabulary, "utterances": len(sources), "synthetic": synthetic})
    check_classes(exp, np.concatenate([exp.trials(name).kind for name in exp.sets.calibration]))
