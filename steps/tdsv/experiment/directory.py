"""An exp directory, as steps see it."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tdsv.backends.error_rates import Measurements
from tdsv.config.settings import Settings
from tdsv.core.threads import THREADS
from tdsv.core.trials import Trials
from tdsv.core.workload import MapJobs, Workload, in_process
from tdsv.data.sets import DataSet, read_set, read_trials
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.ledger import Ledger
from tdsv.io import parameters
from tdsv.io.archives import Archive, ArchiveWriter, write_scp
from tdsv.io.records import Record, read_json
from tdsv.parallel.jobs import Jobs

T = TypeVar("T")
Entries = Iterator[tuple[str, str, np.ndarray | str]]  # an scp's path in the exp directory, a key and a value
Notes = dict[str, dict[str, str]]


class Experiment:
    """The run's settings and sets, and the reading and writing of its files. It pickles as its path."""

    def __init__(self, root: Path, missing_only: bool = False) -> None:
        self.root, self._missing_only = root.resolve(), missing_only
        run = read_json(self.root / paths.RUN)
        if not run:
            raise TdsvError(f"{root}: is no exp directory; ./run.sh --exp {root} --stop-stage 0 makes one")
        if run["exp"] != str(self.root):
            raise TdsvError(f"{root}: was moved or copied from {run['exp']}, where its files point; run from --stage 0")
        if "settings" not in run:
            raise TdsvError(f"{root}: was scored by an earlier version, which stored too little; run its --score again")
        self.run: Record = {"cwd": "."} | run
        self.map_jobs: MapJobs = in_process
        self._system: tuple[Any, Any] = None, None
        self.data: Callable[[str], DataSet] = cache(lambda name: read_set(self.needed(paths.tables(name), 0).parent))
        self.trials: Callable[[str], Trials] = cache(lambda name: read_trials(self.root / "sets" / name))
        self.archive: Callable[..., Archive] = cache(
            lambda scp, stage, columns=None: Archive(self.needed(scp, stage), columns, self.run["cwd"])
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, (self.root,)

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.run["options"]["task"], self.run["settings"])

    @cached_property
    def corpus(self) -> Record:
        return read_json(self.needed(paths.CORPUS, 0))

    @cached_property
    def measured(self) -> Measurements | None:
        """Dev's error rates, unless stage 9 was a script of the user's or of an earlier version."""
        path = self.root / paths.MEASURED
        return parameters.load(path, "part", Measurements) if path.exists() else None

    @property
    def threshold(self) -> float:
        return self.settings.decision.threshold_given(self.measured)

    @cached_property
    def sets(self) -> paths.SetNames:
        return paths.SetNames(self.root, self.run["settings"])

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.root, self.run["cwd"])

    def use_jobs(self, nj: int | None, cmd: str | None, log: Path, name: str) -> Jobs:
        self._jobs = Jobs(nj or self.run["nj"], cmd or self.run["cmd"], log, name)
        self.map_jobs = self._jobs
        self.suit_jobs(read_json(self.root / paths.CORPUS).get("utterances", 0))
        return self._jobs

    def suit_jobs(self, utterances: int) -> None:
        """Say how large the data is, which sets the number of jobs unless the user did."""
        self._jobs.utterances = utterances
        os.environ[THREADS] = str(self._jobs.threads)

    def workload(self, blocks: Sequence[T]) -> Workload[T]:
        return Workload(blocks, self.map_jobs)

    def needed(self, name: str, stage: int) -> Path:
        if not (self.root / name).exists():
            raise TdsvError(f"{self.root / name}: is missing; run from --stage {stage}")
        return self.root / name

    def wants(self, name: str) -> bool:
        """Whether the step is to write this output. run.sh has removed those that are due, and keeps the rest."""
        return not ((self.root / name).exists() if self._missing_only else self.is_supplied(name))

    def is_supplied(self, name: str) -> bool:
        """Whether a user put this file there, and no run."""
        return self.ledger.state(name) == "foreign"

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """A folder of ours that is empty at the start of the block, and gone at its end."""
        shutil.rmtree(self.root / name, ignore_errors=True)
        try:
            yield self.root / name
        finally:
            shutil.rmtree(self.root / name, ignore_errors=True)

    def save(self, name: str, part: Any) -> None:
        parameters.save(self.root / name, "part", part)

    def load(self, parts: Mapping[str, T], pattern: str, stage: int) -> Mapping[str, T]:
        """The parts, with what they learned. `pattern` is their file, with {} for the name."""
        for name, part in parts.items():
            parameters.load_learned(self.needed(pattern.format(name), stage), "part", part)
        return parts

    def system(self, name: str, pattern: str, stage: int) -> Any:
        """A trained system. Only the latest is kept, since each may be large."""
        if self._system[0] != (name, pattern):
            fresh = Settings(self.settings.task, self.settings.tree).systems[name]
            self._system = (name, pattern), self.load({name: fresh}, pattern, stage)[name]
        return self._system[1]

    def write_archives(self, scps: Iterable[str], blocks: Sequence[T], produce: Callable[[T], Entries]) -> Notes:
        """Write the entries that the blocks produce, in jobs: an ark a job, and then each scp, sorted.

        Entries whose value is text are not written, but returned.
        """
        wanted, notes = list(filter(self.wants, scps)), Notes()
        if not wanted:
            return notes
        shards = list(self.map_jobs(partial(_write_arks, self.root, wanted, produce), list(enumerate(blocks))))
        for scp in wanted:
            lines = (line for own, _ in shards for line in own.get(scp, ()))
            write_scp(self.root / scp, sorted(lines, key=lambda line: line.partition(" ")[0]))
        for name, key, text in sorted(note for _, own in shards for note in own):
            notes.setdefault(name, {})[key] = text
        return notes


@cache
def _opened(root: Path) -> Experiment:
    return Experiment(root)


def _write_arks(
    root: Path, scps: Sequence[str], produce: Callable[[T], Entries], blocks: Iterable[tuple[int, T]]
) -> tuple[dict[str, list[str]], list[tuple[str, str, str]]]:
    writers, notes = dict[str, ArchiveWriter](), []
    with ExitStack() as stack:
        for number, block in blocks:
            for scp, key, array in produce(block):
                if isinstance(array, str):
                    notes.append((scp, key, array))
                    continue
                if scp in scps and scp not in writers:
                    writers[scp] = stack.enter_context(ArchiveWriter((root / scp).with_suffix(f".tdsv{number}.ark")))
                if scp in writers:
                    writers[scp].write(key, array)
    return {scp: writer.lines for scp, writer in writers.items()}, notes
