"""Scores on disk: an archive with an entry a model, in the order of that model's trials; or a text file."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tdsv.core.trials import Trials
from tdsv.errors import TdsvError
from tdsv.io.archives import Archive, write_archive, write_scp
from tdsv.io.files import written_whole
from tdsv.io.tables import text_blocks

LINES_AT_ONCE = 100_000


class ScoreFiles:
    """Reads and writes arrays with a row a trial, in the order of the trial list."""

    def __init__(self, trials: Trials) -> None:
        self.trials, self._order, self._counts = trials, trials.by_model(), np.bincount(trials.model)

    def write(self, scp: Path, scores: np.ndarray) -> None:
        if not np.isfinite(scores).all():
            raise TdsvError(f"{scp}: a score is not a finite number; check the system that gives it")
        runs = np.split(self._order, np.cumsum(self._counts)[:-1])
        entries = ((model, scores[run]) for model, run in zip(self.trials.models, runs, strict=True))
        write_scp(scp, write_archive(scp.with_suffix(".ark"), entries))

    def read(self, scp: Path) -> np.ndarray:
        archive = Archive(scp)
        entries = [archive[model] for model in self.trials.models]
        for model, entry, count in zip(self.trials.models, entries, self._counts, strict=True):
            if len(entry) != count or entry.shape[1:] != entries[0].shape[1:] or not np.isfinite(entry).all():
                raise TdsvError(f"{scp}: {model} needs a finite score for each of its {count} trials; write it again")
        scores = np.empty((len(self.trials), *entries[0].shape[1:]), np.float32)
        scores[self._order] = np.concatenate(entries)
        return scores

    def write_text(self, path: Path, scores: np.ndarray) -> None:
        with written_whole(path) as stream:
            stream.writelines(score_lines(self.trials, scores))

    def read_text(self, path: Path) -> np.ndarray:
        """From `model utterance score` lines in any order."""
        trials, found = self.trials, []
        models, tests = ({name: number for number, name in enumerate(names)} for names in (trials.models, trials.tests))
        lines = (line for block in text_blocks(path) for line in block.splitlines())
        for number, fields in enumerate(map(str.split, lines), 1):
            try:
                if fields and not math.isfinite(float(fields[2])):
                    raise ValueError
            except (IndexError, ValueError):
                raise TdsvError(f"{path}:{number}: expected `model utterance score`, with a finite score") from None
            if fields and fields[0] in models and fields[1] in tests:
                found.append((models[fields[0]] * len(tests) + tests[fields[1]], float(fields[2])))
        codes, values = np.array(sorted(set(found))).reshape(-1, 2).T
        wanted = trials.codes()
        first, last = (np.searchsorted(codes, wanted, side) for side in ("left", "right"))
        for row in np.flatnonzero(last - first != 1)[:1]:
            pair = f"{trials.models[trials.model[row]]} {trials.tests[trials.test[row]]}"
            raise TdsvError(f"{path}: has {last[row] - first[row]} scores for the trial {pair}, which needs one")
        return values[first].astype(np.float32)


def score_lines(trials: Trials, scores: np.ndarray) -> Iterator[str]:
    """Lines of `model utterance score`, many at a time. A trial may have several scores."""
    models, tests = (np.array(names, object) for names in (trials.models, trials.tests))
    for run in (slice(start, start + LINES_AT_ONCE) for start in range(0, len(scores), LINES_AT_ONCE)):
        fields = np.column_stack([models[trials.model[run]], tests[trials.test[run]], scores[run]])
        yield f"%s %s{' %.5f' * (fields.shape[1] - 2)}\n" * len(fields) % tuple(fields.ravel())
