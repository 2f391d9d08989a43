"""A list of trials, and the four classes that a trial can belong to."""

from dataclasses import dataclass

import numpy as np

CLASSES = ("genuine", "playback", "sly", "naive")
GENUINE, PLAYBACK, SLY, NAIVE = range(4)  # 2 * (another speaker) + (a wrong text)
NONTARGET = 4  # labelled nontarget, class unknown
UNLABELLED = -1


@dataclass(frozen=True)
class Trials:
    """One row for each line of `trials`, in the file's order."""

    models: list[str]  # the names that occur, sorted
    tests: list[str]
    model: np.ndarray  # (trials,) int32, into models
    test: np.ndarray  # (trials,) int32, into tests
    kind: np.ndarray  # (trials,) int8: a class, NONTARGET or UNLABELLED

    def __len__(self) -> int:
        return len(self.kind)

    def subset(self, kept: np.ndarray) -> "Trials":
        """The trials where `kept` is true."""
        (models, model), (tests, test) = (
            np.unique(side[kept], return_inverse=True) for side in (self.model, self.test)
        )
        names = [self.models[i] for i in models], [self.tests[i] for i in tests]
        return Trials(*names, model.astype(np.int32), test.astype(np.int32), self.kind[kept])

    def codes(self) -> np.ndarray:
        """One number for each row's model and test."""
        return self.model * np.int64(len(self.tests)) + self.test

    def rows_of(self, subset: "Trials") -> np.ndarray:
        """Where the trials of a subset stand among these."""
        model, test = np.searchsorted(self.models, subset.models), np.searchsorted(self.tests, subset.tests)
        order = np.argsort(codes := self.codes())
        return order[np.searchsorted(codes[order], model[subset.model] * len(self.tests) + test[subset.test])]

    def by_model(self) -> np.ndarray:
        """The order in which score archives hold the trials: by model, and then as in the file."""
        return np.argsort(self.model.astype(np.min_scalar_type(len(self.models))), kind="stable").astype(np.int32)
