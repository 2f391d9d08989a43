"""The training data and the trained parts of earlier stages, as stages 3 to 5 need them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdsv.core.utterance import TrainingData
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.io.dubm import read_dubm
from tdsv.models.gmm import Gmm
from tdsv.models.ubm import Ubm


def training_data(exp: Experiment, stage: int) -> TrainingData:
    """With the parts that the stages before this one trained."""
    train, ood = (
        view(exp, name).utterances(view(exp, name).in_use, remember=True) if name in exp.sets.training else []
        for name in ("train", "ood")
    )
    if not train:
        raise TdsvError("train: no utterance has speech enough for its text; lower the aligners' states")
    alignments = exp.load(exp.settings.alignments, paths.ALIGNER, 3) if stage > 3 else {}
    statistics = exp.load(exp.settings.statistics, paths.COLLECTOR, 4) if stage > 4 else {}
    return TrainingData(train, len(exp.corpus["vocabulary"]), ood, load_ubms(exp), alignments, statistics, exp.map_jobs)


def train_parts(exp: Experiment, parts: Mapping[str, Any], pattern: str, stage: int) -> None:
    """Train and save each part whose file is wanted, and load the others. In `pattern`, {} stands for the name."""
    if not parts:
        print("  nothing to do: the settings name none")
    wanted = {name: part for name, part in parts.items() if exp.wants(pattern.format(name))}
    exp.load({name: part for name, part in parts.items() if name not in wanted}, pattern, stage)
    if wanted:
        training = training_data(exp, stage)
        for name, part in wanted.items():
            part.train(training)
            exp.save(pattern.format(name), part)


def load_ubms(exp: Experiment) -> dict[str, Ubm]:
    """A final.dubm serves both genders, where there is one."""
    for name, ubm in exp.settings.ubms.items():
        files = {gender: paths.ubm(name, gender) for gender in paths.GENDERS}
        found = [gender for gender in paths.GENDERS if (exp.root / files[gender]).exists()]
        ubm.gmms = {gender: _read(exp, files[gender], ubm) for gender in ([""] if "" in found or not found else found)}
        ood = paths.ubm(name, model="ood")
        ubm.ood = _read(exp, ood, ubm) if "ood" in exp.sets.training and (exp.root / ood).exists() else None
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
