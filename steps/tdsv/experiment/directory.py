"""An exp directory, as steps see it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tdsv.config.settings import Settings
from tdsv.core.trials import Trials
from tdsv.core.workload import MapJobs, Workload, in_process
from tdsv.data.protocols import ONE_PHRASE, WRONG_PROMPTS
from tdsv.data.sets import DataSet, read_set, read_trials
from tdsv.errors import TdsvError
from tdsv.experiment.stamps import Record, read_json
from tdsv.io import parameters
from tdsv.io.archives import Archive, ArchiveWriter, write_scp
from tdsv.parallel.jobs import Jobs

T = TypeVar("T")
Entries = Iterator[tuple[str, str, np.ndarray]]  # an scp's path in the exp directory, a key and an array


class Experiment:
    """The run's settings and sets, and the reading and writing of its files. It pickles as its path."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        run = read_json(self.root / "run.json")
        if run is None:
            raise TdsvError(f"{root}: is no exp directory; ./run.sh --exp {root} --stop-stage 0 makes one")
        if run["exp"] != str(self.root):
            raise TdsvError(f"{root}: was moved or copied from {run['exp']}, where its files point; run from --stage 0")
        self.run: Record = run
        self.map_jobs: MapJobs = in_process
        self._system: tuple[Any, Any] = None, None
        self.data: Callable[[str], DataSet] = cache(
            lambda name: read_set(self.needed(f"sets/{name}/tables.json", 0).parent)
        )
        self.trials: Callable[[str], Trials] = cache(lambda name: read_trials(self.root / "sets" / name))
        self.archive: Callable[..., Archive] = cache(
            lambda scp, stage, columns=None: Archive(self.needed(scp, stage), columns)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, (self.root,)

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.run["options"]["task"], self.run["settings"])

    @cached_property
    def corpus(self) -> Record:
        return read_json(self.needed("sets/corpus.json", 0)) or {}

    @property
    def audio_sets(self) -> list[str]:
        return ["train", "dev", "eval", *(["ood"] if self.run["options"]["ood_data"] else [])]

    @property
    def calibration_sets(self) -> list[str]:
        """Dev, and the sets made from it that the settings ask for."""
        protocol = self.settings.protocol
        wanted = {WRONG_PROMPTS: protocol.wrong_prompts, ONE_PHRASE: protocol.one_phrase and protocol.pool_phrases}
        return ["dev", *(name for name, on in wanted.items() if on and (self.root / "sets" / name).exists())]

    @property
    def trial_sets(self) -> list[str]:
        return [*self.calibration_sets, "eval"]

    def use_jobs(self, nj: int | None, cmd: str | None, log: Path, name: str) -> Jobs:
        self._jobs = Jobs(nj or self.run["nj"], cmd or self.run["cmd"], log, name)
        self.map_jobs = self._jobs
        self.suit_jobs((read_json(self.root / "sets" / "corpus.json") or {}).get("utterances", 0))
        return self._jobs

    def suit_jobs(self, utterances: int) -> None:
        """Say how large the data is, which sets the number of jobs unless the user did."""
        self._jobs.utterances = utterances

    def workload(self, blocks: Sequence[T]) -> Workload[T]:
        return Workload(blocks, self.map_jobs)

    def needed(self, name: str, stage: int) -> Path:
        if not (self.root / name).exists():
            raise TdsvError(f"{self.root / name}: is missing; run from --stage {stage}")
        return self.root / name

    def supplied(self, name: str) -> bool:
        """Whether a user put this output there before its stage ever started. Steps leave such files alone."""
        return name in self._supplied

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

    def write_archives(self, scps: Iterable[str], blocks: Sequence[T], produce: Callable[[T], Entries]) -> None:
        """Write the entries that the blocks produce, in jobs: an ark a job, and then each scp, sorted."""
        wanted = [scp for scp in scps if not self.supplied(scp)]
        if not wanted:
            return
        shards = list(self.map_jobs(partial(_write_arks, self.root, wanted, produce), list(enumerate(blocks))))
        for scp in wanted:
            lines = (line for shard in shards for line in shard.get(scp, ()))
            write_scp(self.root / scp, sorted(lines, key=lambda line: line.partition(" ")[0]))

    @cached_property
    def _supplied(self) -> set[str]:
        return {name for marker in self.root.glob("stamps/*.started") for name in (read_json(marker) or {})["supplied"]}


@cache
def _opened(root: Path) -> Experiment:
    return Experiment(root)


def _write_arks(
    root: Path, scps: Sequence[str], produce: Callable[[T], Entries], blocks: Iterable[tuple[int, T]]
) -> dict[str, list[str]]:
    writers: dict[str, ArchiveWriter] = {}
    with ExitStack() as stack:
        for number, block in blocks:
            for scp, key, array in produce(block):
                if scp in scps and scp not in writers:
                    writers[scp] = stack.enter_context(ArchiveWriter((root / scp).with_suffix(f".tdsv{number}.ark")))
                if scp in writers:
                    writers[scp].write(key, array)
    return {scp: writer.lines for scp, writer in writers.items()}
