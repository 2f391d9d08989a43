"""Which sets each calibration learns from, and the calibrations that stage 9 stored."""

from pathlib import Path

import numpy as np

from tdsv.backends.fusion import GENERAL, LONE, Calibrations
from tdsv.core.trials import CLASSES
from tdsv.data.sheet import is_unsplit
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment


def sets_by_calibration(exp: Experiment) -> dict[str, list[str]]:
    """A speaker with one pass-phrase gets a calibration apart, since a speaker's other phrases change the scores."""
    general = [name for name in exp.sets.calibration if name != paths.ONE_PHRASE]
    lone = [name for name in exp.sets.calibration if name in (paths.ONE_PHRASE, paths.SCRAMBLED)]
    return {GENERAL: general} | ({LONE: lone} if paths.ONE_PHRASE in lone else {})


def load_calibrations(exp: Experiment) -> Calibrations:
    return dict(exp.load({name: exp.settings.new_fusions() for name in sets_by_calibration(exp)}, paths.FUSIONS, 9))


def check_classes(exp: Experiment, kinds: np.ndarray) -> None:
    """Refuse a dev set that lacks a class which a fusion learns from."""
    data = Path(exp.run["options"]["data"])
    root = exp.root / paths.SPLIT if is_unsplit(data) else data
    counts = np.bincount(kinds, minlength=len(CLASSES))
    for name, fusion in exp.settings.new_fusions().items():
        if lacking := [CLASSES[kind] for kind in fusion.needs if counts[kind] < 2]:
            raise TdsvError(
                f"{root}/dev/trials: has too few usable {' and '.join(lacking)} trials, which "
                f"the fusion {name} learns from; add some (docs/data.md says what makes each class)"
            )
