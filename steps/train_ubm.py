#!/usr/bin/env python3
"""Stage 2: train the UBM on train; or on the out-of-domain set, and adapt it to train.

Reads   feats/{train,ood}/{feats,vad}.scp, screen/
Writes  ubm/final.dubm  Kaldi's DiagGmm, or ubm/{m,f}/final.dubm when gendered
        ubm/ood.dubm    the same before adaptation; further UBMs are under ubm/others/<name>/
"""

from tdsv.experiment.step import step

with step(__doc__, "ubm") as exp:
    from tdsv.experiment.ubms import train_ubms

    train_ubms(exp)
