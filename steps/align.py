#!/usr/bin/env python3
"""Stage 3: train the aligners, and align each utterance with its text or prompt.

Reads   feats/, screen/, ubm/
Writes  ali/<name>/<set>.scp  by utterance: an int vector with a state for every frame, 0 for silence
        ali/<name>/model.npz
"""

from tdsv.experiment.step import step

with step(__doc__, "ali") as exp:
    from tdsv.experiment.training import align

    align(exp)
