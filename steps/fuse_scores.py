#!/usr/bin/env python3
"""Stage 9: train the fusions, calibration and four-class back ends on dev, and apply them.

Reads   scores/<score>/<set>.scp
Writes  scores/<fusion>/<set>.scp  by model: a vector, or for classes a matrix of genuine, playback, sly, naive
        scores/<set>.txt           `model utterance score` for final, in the order of trials
        fusion/*.npz
"""

from tdsv.experiment.step import step

with step(__doc__, "fusion") as exp:
    from tdsv.experiment.fusing import fuse_scores

    fuse_scores(exp)
