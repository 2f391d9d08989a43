#!/usr/bin/env python3
"""Stage 1: decide which frames are voiced, whatever the recording level.

Reads   feats/<set>/feats.scp, or that of the front end which the VAD names
Writes  feats/<set>/vad.scp  by utterance: a float vector of 0 and 1 for every frame, as from compute-vad
"""

from functools import partial

import numpy as np

from tdsv.core.workload import batches, by_size
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries, Experiment
from tdsv.experiment.step import step

BLOCK = 2000  # utterances


def voicing(exp: Experiment, block: tuple[str, list[str]]) -> Entries:
    name, keys = block
    scp, vad = paths.voicing(name), exp.settings.vad
    cepstra = exp.archive(paths.features(name, vad.frontend), stage=1)
    for group in by_size((key, cepstra[key]) for key in keys):
        yield from [(scp, key, vad.voiced(raw).astype(np.float32) if len(raw) else np.empty(0)) for key, raw in group]


with step(__doc__, "feats") as exp:
    sets = [name for name in exp.sets.with_audio if exp.wants(paths.voicing(name))]
    blocks = [
        (name, keys) for name in sets for keys in batches(list(exp.archive(paths.features(name), stage=1)), BLOCK)
    ]
    exp.write_archives(map(paths.voicing, sets), blocks, partial(voicing, exp))
