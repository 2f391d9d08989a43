"""Stage 2: the UBMs, stored as Kaldi stores them."""

import numpy as np

from tdsv.core.utterance import TrainingData, Utterance
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.io.dubm import read_dubm, write_dubm
from tdsv.models.gmm import Gmm
from tdsv.models.ubm import Ubm

GENDERS = "", "m", "f"


def train_ubms(exp: Experiment) -> None:
    train, ood = (_with_speech(exp, name) if name in exp.audio_sets else [] for name in ("train", "ood"))
    parts = *exp.settings.alignments.values(), *exp.settings.statistics.values(), *exp.settings.systems.values()
    if not any(hasattr(getattr(part, "posteriors", part), "ubm") for part in parts):
        print("  these systems use no UBM, so its size and any out-of-domain set change none of their scores")
    for name, ubm in exp.settings.ubms.items():
        if any(exp.supplied(paths.ubm(name, gender)) for gender in GENDERS):
            continue
        ubm.train(TrainingData(train, ood=ood, map_jobs=exp.map_jobs))
        files = {paths.ubm(name, gender): gmm for gender, gmm in ubm.gmms.items()}
        for gender in GENDERS:
            (exp.root / paths.ubm(name, gender)).unlink(missing_ok=True)
        for file, gmm in (files | ({paths.ubm(name, model="ood"): ubm.ood} if ubm.ood else {})).items():
            write_dubm(exp.root / file, gmm.weights, gmm.means, gmm.variances)


def load_ubms(exp: Experiment) -> dict[str, Ubm]:
    """A final.dubm serves both genders, where there is one."""
    for name, ubm in exp.settings.ubms.items():
        files = {gender: paths.ubm(name, gender) for gender in GENDERS}
        found = [gender for gender in GENDERS if (exp.root / files[gender]).exists()]
        ubm.gmms = {gender: _read(exp, files[gender], ubm) for gender in ([""] if "" in found or not found else found)}
        ood = paths.ubm(name, model="ood")
        ubm.ood = _read(exp, ood, ubm) if "ood" in exp.audio_sets and (exp.root / ood).exists() else None
        if ubm.ood and any(not np.allclose(gmm.variances, ubm.ood.variances, 1e-3) for gmm in ubm.gmms.values()):
            ubm.ood = None  # the UBM has been replaced, and its components are no longer those of this one
    return exp.settings.ubms


def _read(exp: Experiment, file: str, ubm: Ubm) -> Gmm:
    gmm = Gmm(*read_dubm(exp.needed(file, 2)))
    dimension = getattr(exp.settings.frontends[ubm.frontend], "dimension", gmm.means.shape[1])
    if gmm.means.shape[1] != dimension:
        raise TdsvError(
            f"{exp.root / file}: has dimension {gmm.means.shape[1]}, but the front end gives {dimension}; "
            "train it on features with the same deltas, or run from --stage 2"
        )
    return gmm


def _with_speech(exp: Experiment, name: str) -> list[Utterance]:
    part = view(exp, name, as_recorded=True)
    keys = [key for key in part.data.sources if key not in part.screening["unusable"]]
    if not keys:
        raise TdsvError(f"{name}: no utterance is usable; {exp.root / paths.screening(name)} gives the reasons")
    return part.utterances(keys, remember=True)
