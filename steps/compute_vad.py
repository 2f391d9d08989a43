#!/usr/bin/env python3
"""Stage 1: decide which frames are voiced, whatever the recording level.

Reads   feats/<set>/feats.scp
Writes  feats/<set>/vad.scp  by utterance: a float vector of 0 and 1 for every frame, as from compute-vad
"""

from tdsv.experiment.step import step

with step(__doc__, "feats") as exp:
    from tdsv.experiment.features import compute_vad

    compute_vad(exp)
