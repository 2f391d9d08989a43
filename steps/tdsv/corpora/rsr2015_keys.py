"""RSR2015's own lists of models (.trn files) and of trials (.ndx files)."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from tdsv.core.trials import CLASSES
from tdsv.corpora.protocol import TAKES, Entry, Protocol, write_set
from tdsv.errors import TdsvError
from tdsv.io.files import written_whole
from tdsv.io.tables import text_blocks

KEY_FILES = {
    "digits": ("*/part3/trn/3seq10_{role}_{gender}.trn", "*/part3/ndx/seq5*{role}_{gender}.ndx"),
    "passphrase": ("*/part1/trn/3sess*pwd?{role}_{gender}.trn", "*/part1/ndx/3sess*pwd?{role}_{gender}.ndx"),
}
RECORDING = r"[mf]\d{3}_\d\d_\d{3}"
MODEL_LINE = re.compile(rf"(\S+?)[,\s](.*{RECORDING}.*)")
# The flags say whether the trial is genuine, playback, sly or naive. Part III's lines start with the prompt.
TRIAL_LINE = re.compile(rf"(?:[-\d]+,)?([^,]+),[^,]*({RECORDING})[^,]*,([YN]),[YN],([YN]),[YN]")
EXAMPLES = {
    MODEL_LINE: "m101_001 male/m101/m101_01_001.sph,male/m101/m101_04_001.sph,male/m101/m101_07_001.sph",
    TRIAL_LINE: "m101_001,m101/m101_02_001.sph,Y,N,N,N",
}


@dataclass
class ListedProtocol(Protocol):
    """A protocol in which each model meets only the tests that are listed for it."""

    task: str = "digits"
    trials: dict[str, list[Entry]] = field(default_factory=dict)

    def labelled(self) -> Iterator[tuple[str, Entry, str]]:
        """Each trial's model, test and class."""
        for model, tests in sorted(self.trials.items()):
            take = self.models[model][0]
            for test in tests:
                wrong_text = self.task == "passphrase" and test.words != take.words
                yield model, test, CLASSES[2 * (test.speaker != take.speaker) + wrong_text]

    def counts(self) -> Counter[tuple[str, str]]:
        return Counter((test.gender, kind) for _, test, kind in self.labelled())

    def write(self, path: Path) -> None:
        with written_whole(path / "trials") as stream:
            for model, test, kind in self.labelled():
                stream.write(f"{model} {test.name} {'target' if kind == 'genuine' else 'nontarget'}\n")
        write_set(path, self)


def find_keys(files: Sequence[Path], task: str, role: str, genders: set[str]) -> list[tuple[Path, Path]]:
    """A set's .trn and .ndx file for each gender, or nothing if one is missing."""
    keys, found = [path for path in files if path.suffix in (".trn", ".ndx")], []
    for gender in sorted(genders):
        patterns = (pattern.format(role=role, gender=gender) for pattern in KEY_FILES[task])
        trn, ndx = ([path for path in keys if fnmatch(str(path), pattern)] for pattern in patterns)
        if not (trn and ndx):
            return []
        found.append((trn[0], ndx[0]))
    return found


def read_keys(
    keys: Sequence[tuple[Path, Path]], task: str, enrolling: Mapping[str, Entry], testing: Mapping[str, Entry]
) -> ListedProtocol:
    """The listed models and trials whose recordings are among these. Digit trials with a wrong prompt are left out."""
    protocol = ListedProtocol(task=task)
    for trn, ndx in keys:
        before = len(protocol.trials)
        for model, paths in _lines(trn, MODEL_LINE):
            takes = [enrolling[name] for name in re.findall(RECORDING, paths) if name in enrolling]
            if len(takes) == TAKES:
                protocol.models[model] = takes
        for model, name, genuine, sly in _lines(ndx, TRIAL_LINE):
            if model in protocol.models and name in testing and (task != "digits" or "Y" in (genuine, sly)):
                protocol.trials.setdefault(model, []).append(testing[name])
        if len(protocol.trials) == before:
            raise TdsvError(f"{ndx}: lists no trial of a model in {trn}; move both away to derive the trials")
    protocol.tests = list({test.name: test for tests in protocol.trials.values() for test in tests}.values())
    return protocol


def _lines(path: Path, form: re.Pattern[str]) -> Iterator[tuple[str, ...]]:
    lines = (line.strip() for block in text_blocks(path) for line in block.splitlines())
    for number, line in enumerate(lines, 1):
        if match := form.fullmatch(line):
            yield match.groups()
        elif line:
            remedy = "correct it, or move the file away to derive the trials"
            raise TdsvError(f"{path}:{number}: expected a line such as {EXAMPLES[form]}; {remedy}")
