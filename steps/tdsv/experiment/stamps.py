"""Stamps: a stage counts only once its stamp says what it was made from, and that is still so."""

import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tdsv.errors import TdsvError
from tdsv.experiment.stages import ALIGNMENT, FUSION, SCORING_SETTINGS, STAGES, TRAINING
from tdsv.io.files import locate, written_whole

STAMP_VERSION = 1
SCP_FILE = re.compile(r"^\S+[ \t]+(.+?)(?::\d+)?(?:\[[\d:,]*\])?[ \t]*$", re.MULTILINE)
Record = dict[str, Any]


def read_json(path: Path) -> Record | None:
    try:
        return json.loads(path.read_bytes()) if path.exists() else None
    except ValueError:
        raise TdsvError(f"{path}: is damaged; remove it, and run again") from None


def write_json(path: Path, record: Record) -> None:
    with written_whole(path) as stream:
        stream.write(json.dumps(record))


class Stamp:
    """One stage's two files in `stamps/`: N.started, written first, and N.done, written last.

    `run` is the record that `runner.plan` makes of the options and settings.
    """

    def __init__(self, run: Record, number: int) -> None:
        self.run, self.number, self.exp = run, number, Path(run["exp"])
        self._started, self._done = (self.exp / "stamps" / f"{number}.{state}" for state in ("started", "done"))

    @property
    def started(self) -> bool:
        return self._started.exists()

    @property
    def supplied(self) -> list[str]:
        """The outputs that a user put there before the stage ever started."""
        marker = read_json(self._started)
        if marker is None:
            return self.outputs() if 0 < self.number < len(STAGES) - 1 else []
        return [name for name in marker["supplied"] if (self.exp / name).exists()]

    def fault(self, scripts: Sequence[str], with_library: bool) -> str | None:
        """Why the stage does not count as done, if it does not."""
        done = read_json(self._done)
        if done is None:
            return "was left unfinished, or an earlier one has run since" if self.started else "has not run"
        if missing := self._missing(done["outputs"]):
            return f"lacks its output {missing}"
        settings = self._settings()
        if changed := [key for key in settings | done["settings"] if settings.get(key) != done["settings"].get(key)]:
            return f"ran with other settings ({', '.join(changed)})"
        if done["scripts"] != self._scripts(scripts) or (with_library and done["library"] != self.run["library"]):
            return "ran with other scripts"
        inputs = _signatures([*self._inputs(), *done["referenced"]])
        if changed := [key for key in inputs | done["inputs"] if inputs.get(key) != done["inputs"].get(key)]:
            return f"ran with other data ({changed[0]})"
        return None

    def start(self, keep: Sequence[str]) -> None:
        """Withdraw this stamp and all later ones, and clear the stage's outputs, except the user's files in `keep`."""
        shared = Stamp(self.run, FUSION).supplied if self.number == FUSION - 1 else []
        kept = {self.exp / name for name in (*keep, *shared)}
        paths = [self.exp / name for name in self._paths()]
        for number in reversed(range(self.number, len(STAGES))):
            Stamp(self.run, number)._done.unlink(missing_ok=True)
        write_json(self._started, {"supplied": list(keep), "paths": self._paths()})
        for path in paths:
            _clear(path, kept)

    def sources(self, scripts: Sequence[str]) -> Record:
        """What the stage is made from. Taken before the work, so that a change during it makes the stamp differ."""
        referenced = self._referenced()
        record = {"settings": self._settings(), "scripts": self._scripts(scripts), "library": self.run["library"]}
        return record | {"referenced": referenced, "inputs": _signatures([*self._inputs(), *referenced])}

    def finish(self, sources: Record, timing: Record) -> None:
        if self.number == 0:  # only now is the audio known
            audio = self._referenced()
            sources = sources | {"referenced": audio, "inputs": _signatures(audio) | sources["inputs"]}
        write_json(self._done, sources | {"version": STAMP_VERSION, "outputs": self.outputs(), "timing": timing})

    @property
    def timing(self) -> Record | None:
        return (read_json(self._done) or {}).get("timing")

    def outputs(self) -> list[str]:
        """The files that the stage owns, relative to the exp directory. Logs are none of them."""
        others = set(Stamp(self.run, FUSION).outputs()) if self.number == FUSION - 1 else set()
        files = (os.path.relpath(file, self.exp) for name in self._paths() for file in _files(self.exp / name))
        return sorted(set(files) - others)

    def _paths(self) -> list[str]:
        paths = list(STAGES[self.number].paths)
        if self.number == FUSION:  # it shares scores/ with the stage before
            earlier = (read_json(self._started) or {}).get("paths", [])
            paths += [path for path in earlier if path.removeprefix("scores/") not in self.run["system_scores"]]
            paths += [f"scores/{name}" for name in self.run["fusions"]]
        return sorted(set(paths))

    def _settings(self) -> Record:
        settings = {name: self.run["settings"].get(name, {}) for name in STAGES[self.number].settings}
        if self.number == 0:
            settings |= {name: self.run["options"][name] for name in ("task", "data", "ood_data")}
        if self.number == ALIGNMENT and (settings["alignments"] or self.run["settings"]["statistics"]):
            settings["least_frames"] = self.run["least_frames"]  # of the systems: it decides which utterances are used
        if self.number == TRAINING:
            settings["systems"] = {name: _without(tree, SCORING_SETTINGS) for name, tree in settings["systems"].items()}
        return settings

    def _scripts(self, scripts: Sequence[str]) -> list[list[str]]:
        """Each command with a digest of the files that it names, and likewise the user's modules in the settings."""
        named = json.dumps(self._settings())
        modules = [[name, digest([path])] for name, path in self.run["plugins"].items() if name in named]
        return [[script, digest(map(_found, shlex.split(script)))] for script in scripts] + modules

    def _inputs(self) -> list[str]:
        if self.number > 0:
            own = self.run["external_files"].values() if self.number == FUSION - 1 else []
            return [*own, *(f"{self.exp}/{name}" for n in range(self.number) for name in Stamp(self.run, n).outputs())]
        data, ood = (self.run["options"][name] for name in ("data", "ood_data"))
        folders = [Path(data, name) for name in ("train", "dev", "eval")] + ([Path(ood)] if ood else [])
        return [entry.path for folder in folders if folder.is_dir() for entry in os.scandir(folder) if entry.is_file()]

    def _referenced(self) -> list[str]:
        """The files elsewhere that scp files point to: audio for stage 0, and users' own archives after it."""
        if self.number == 0:
            return (read_json(self.exp / "sets" / "audio_files.json") or {"files": []})["files"]
        files = set()
        for scp in (Path(name) for name in self._inputs() if name.endswith(".scp") and os.path.exists(name)):
            text = scp.read_text("utf-8", "replace")
            beside = self.exp in scp.parents and str(scp) not in self.run["external_files"].values()
            if not beside or text.count(f" {scp.parent}/") != len(text.splitlines()):
                files |= {locate(name, scp) for name in set(SCP_FILE.findall(text))}
        return sorted(files)

    def _missing(self, outputs: Iterable[str]) -> str | None:
        return next((name for name in outputs if not (self.exp / name).exists() and self._is_needed(name)), None)

    def _is_needed(self, name: str) -> bool:
        """Some outputs may go when users put their own in a finished stage, as Kaldi's programs write no such files."""
        if name.endswith(".ark"):
            return any(os.fsencode(name) in scp.read_bytes() for scp in (self.exp / name).parent.glob("*.scp"))
        if name in ("ubm/m/final.dubm", "ubm/f/final.dubm"):
            return not (self.exp / "ubm" / "final.dubm").exists()
        return not (name.startswith(("feats/", "ubm/")) and name.endswith(("/snr.scp", "/ood.dubm")))


def digest(paths: Iterable[str | Path]) -> str:
    contents = (Path(path).read_bytes() for path in paths if os.path.isfile(path))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def _found(word: str) -> str:
    return shutil.which(word) or word


def _signatures(paths: Iterable[str]) -> Record:
    def signature(path: str) -> list[int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return [status.st_size, status.st_mtime_ns]

    return {path: signature(path) for path in paths}


def _files(path: Path) -> Iterable[str]:
    if path.is_file():
        yield str(path)
    for folder, folders, names in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if name != "log"]
        yield from (os.path.join(folder, name) for name in names if not name.startswith("."))


def _clear(path: Path, kept: set[Path]) -> None:
    """Beside a user's files, their logs and whatever a link leads to are left too."""
    if any(path in file.parents for file in kept):
        for child in () if path.is_symlink() else path.iterdir():
            if child.name != "log":
                _clear(child, kept)
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path not in kept:
        path.unlink(missing_ok=True)


def _without(tree: Any, keys: Sequence[str]) -> Any:
    return {key: value for key, value in tree.items() if key not in keys} if isinstance(tree, dict) else tree
