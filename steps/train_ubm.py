#!/usr/bin/env python3
"""Stage 2: train the UBM on train; or on the out-of-domain set, and adapt it to train.

Reads   feats/{train,ood}/{feats,vad}.scp, screen/
Writes  ubm/final.dubm  Kaldi's DiagGmm, or ubm/{m,f}/final.dubm when gendered
        ubm/ood.dubm    the same before adaptation; further UBMs are under ubm/others/<name>/
"""

from tdsv.core.utterance import TrainingData, Utterance
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.step import step
from tdsv.io.dubm import write_dubm


def with_speech(exp: Experiment, name: str) -> list[Utterance]:
    part = view(exp, name, as_recorded=True)
    keys = [key for key in part.data.sources if key not in part.screening["unusable"]]
    if not keys:
        raise TdsvError(f"{name}: no utterance is usable; {exp.root / paths.screening(name)} gives the reasons")
    return part.utterances(keys, remember=True)


with step(__doc__, "ubm") as exp:
    train, ood = (with_speech(exp, name) if name in exp.sets.training else [] for name in ("train", "ood"))
    if not any(used.startswith("ubms.") for part in exp.run["parts"].values() for used in part["uses"]):
        print("  these systems use no UBM, so its size and any out-of-domain set change none of their scores")
    for name, ubm in exp.settings.ubms.items():
        if all(exp.wants(paths.ubm(name, gender)) for gender in paths.GENDERS):
            ubm.train(TrainingData(train, ood=ood, map_jobs=exp.map_jobs))
            files = {paths.ubm(name, gender): gmm for gender, gmm in ubm.gmms.items()}
            for file, gmm in (files | ({paths.ubm(name, model="ood"): ubm.ood} if ubm.ood else {})).items():
                write_dubm(exp.root / file, gmm.weights, gmm.means, gmm.variances)
