#!/usr/bin/env python3
"""Stage 1: raw cepstra for every frame, with the log energy in column 0.

Reads   sets/, and the audio
Writes  feats/<set>/feats.scp         by utterance: (frames, cepstra), as from compute-plp-feats or compute-mfcc-feats
        feats/<set>/feats-<name>.scp  the same frames from each further front end
        feats/<set>/snr.scp           by utterance: the Wiener-residual SNR in dB, as a vector of one
"""

from tdsv.experiment.step import step

with step(__doc__, "feats") as exp:
    from tdsv.experiment.features import make_features

    make_features(exp)
