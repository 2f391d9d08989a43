"""A set's trials, with what scoring needs to know of each."""

from functools import cache, cached_property

import numpy as np

from tdsv.backends.fusion import reject
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.io.files import written_whole
from tdsv.io.scores import ScoreFiles


class TrialView:
    def __init__(self, exp: Experiment, name: str) -> None:
        self.exp, self.name, self.trials, self.data = exp, name, exp.trials(name), exp.data(name)

    @cached_property
    def files(self) -> ScoreFiles:
        return ScoreFiles(self.trials)

    @cached_property
    def model_genders(self) -> np.ndarray:
        return np.array([self.data.gender_of(model) for model in self.trials.models], "U1")

    @cached_property
    def usable(self) -> np.ndarray:
        """Whether each trial's test and enrolment can both be used."""
        part = view(self.exp, self.name)
        models, tests = set(part.models), set(part.tests)
        good_models = np.array([model in models for model in self.trials.models], bool)
        return (
            good_models[self.trials.model]
            & np.array([test in tests for test in self.trials.tests], bool)[self.trials.test]
        )

    def read(self, scp: str, stage: int) -> np.ndarray:
        return self.files.read(self.exp.needed(scp, stage))

    def write(self, scp: str, scores: np.ndarray, source: str = "") -> None:
        """Write the scores, once unusable trials have been rejected in them.

        If the run's own `source` holds the same scores, the scp points into its ark, and no second one is written.
        """
        reject(scores, ~self.usable)
        if not self.exp.wants(scp):
            return
        if source and self.exp.ledger.state(source) == "ours" and np.array_equal(scores, self.read(source, stage=7)):
            with written_whole(self.exp.root / scp, "wb") as stream:
                stream.write((self.exp.root / source).read_bytes())
        else:
            self.files.write(self.exp.root / scp, scores)


trial_view = cache(TrialView)
