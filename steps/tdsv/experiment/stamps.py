"""Stamps say what each target of a stage was made from. A target is done only while all that is unchanged.

stamps/N.started    the sources of each finished target of stage N: its settings, code and inputs
stamps/N.done       written last, with the stage's timing
stamps/N.unchecked  N.done, renamed when an earlier stage runs again, until stage N has been checked
"""

import json
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.code import code_digests, digest
from tdsv.experiment.guards import check_replaceable, check_whole
from tdsv.experiment.ledger import Ledger, State, signature
from tdsv.experiment.stages import STAGES
from tdsv.experiment.targets import Target, Targets, maker
from tdsv.io.records import Record, read_json, write_json

STAMP_VERSION = 2
OTHER_DATA = "ran with other data"


def read_run(root: Path) -> Record:
    """The record of the last run in an exp directory, which is empty if there was none."""
    run = read_json(path := root / paths.RUN)
    if path.exists() and not (isinstance(run, dict) and {"version", "exp", "options", "cmd"} <= run.keys()):
        raise TdsvError(f"{path}: is another program's, and a run would replace it; move it, or give another --exp")
    if run and run["version"] > STAMP_VERSION:
        raise TdsvError(f"{root}: was written by a newer tdsv; upgrade to go on with it")
    return run


def stamp_file(root: Path, number: int, state: str) -> Path:
    return root / "stamps" / f"{number}.{state}"


def stamped_sources(root: Path, number: int) -> Record:
    """By the target's name."""
    return read_json(stamp_file(root, number, "started")).get("targets", {})


class Stamp:
    """The stamp of one stage, run by these commands. `run` is the record that `plan` makes of the options."""

    def __init__(self, run: Record, number: int, commands: Sequence[str], ledger: Ledger) -> None:
        self.run, self.number, self.ledger, self.root = run, number, ledger, ledger.root
        self.is_stock = list(commands) == STAGES[number].commands
        self.targets = Targets(run).of(number) if self.is_stock or not number else _swapped_targets(run, number)
        files = [command_files(command) for command in commands]
        self._library, imported = code_digests(file for own in files for file in own if file.endswith(".py"))
        self._scripts = [*zip(commands, map(digest, files), strict=True), imported]
        if not self.is_stock:  # an earlier script of the user's may have left it files that we know nothing of
            earlier = (one["scripts"] for n in range(number) for one in stamped_sources(self.root, n).values())
            self._scripts += sorted(set(earlier))
        self._stored = read_json(stamp_file(self.root, number, "started"))
        self.started = bool(self._stored)
        finished = any(stamp_file(self.root, number, state).exists() for state in ("done", "unchecked"))
        # A stage that was interrupted keeps its finished targets. One whose N.done was deleted keeps none.
        self.sources: Record = dict(self._stored.get("targets", {})) if finished or self._stored.get("busy") else {}

    def faults(self, with_library: bool) -> dict[Target, str]:
        """The targets that are due, each with the reason. Refuses where making one would destroy a user's file."""
        faults: dict[Target, str] = {}
        for target in self.targets:
            if fault := self._fault(target, with_library):
                faults[target] = fault
            elif due := [one.name for one in faults if set(one.outputs) & set(target.inputs)]:
                faults[target] = f"is made from {due[0]}, which is due"
        if faults and not self.is_stock:  # a swapped step cannot be asked for one target alone
            faults = dict.fromkeys(self.targets, next(iter(faults.values())))
        for target, fault in faults.items():
            check_replaceable(self.ledger, self.number, target, self.states(target), fault)
        return faults

    def states(self, target: Target) -> dict[str, State]:
        """The state of each of the target's files that exists or should."""
        recorded = [name for name, entry in self.ledger.made.items() if entry[0] == maker(self.number, target)]
        found = [name for name in self.ledger.matching(target.patterns) if name in self.ledger.made]
        states = {name: self.ledger.state(name) for name in (*target.outputs, *target.reserved, *recorded, *found)}
        return {name: state for name, state in states.items() if state != "absent"}

    def users_files(self, target: Target) -> dict[str, str | None]:
        """The digest of each file that a user supplied, or put over ours."""
        return {
            name: self.ledger.digest(name)
            for name, state in self.states(target).items()
            if state == "changed" or (state == "foreign" and name in target.outputs)
        }

    def orphans(self) -> list[str]:
        """What this stage made for parts and sets that the run no longer has."""
        current = {maker(self.number, target) for target in self.targets}
        makers = {name: entry[0] for name, entry in self.ledger.made.items() if entry[0].startswith(f"{self.number}:")}
        made = [name for name, target in makers.items() if target not in current]
        return [name for name in made if self.ledger.state(name) in ("ours", "lost")]

    def describe(self, target: Target) -> Record:
        """What the target is made from, as things are now."""
        parts = {name: self.run["parts"][name] for name in target.parts}
        return {
            "settings": {name: part["settings"] for name, part in parts.items()},
            "scripts": _digest([self._scripts, *(part["code"] for part in parts.values())]),
            "library": _digest([self._library, *(part["library"] for part in parts.values())]),
            "inputs": _inputs(self.ledger, self.number, target.inputs),
            "users": self.users_files(target),
        }

    def start(self, due: Sequence[Target]) -> None:
        for target in due:
            self.sources.pop(target.name, None)
        withdraw(self.root, self.number)
        self.save(busy=True)

    def finish(self, sources: Record, timing: Record | None = None) -> None:
        """`sources` are those of the targets that were made. With no work done, the earlier timing stands."""
        self.sources |= sources
        self.save(busy=False)
        done, unchecked = (stamp_file(self.root, self.number, state) for state in ("done", "unchecked"))
        if timing or not done.exists():
            write_json(done, {"timing": timing or read_json(unchecked).get("timing")})
        unchecked.unlink(missing_ok=True)

    def save(self, busy: bool) -> None:
        targets = {one.name: self.sources[one.name] for one in self.targets if one.name in self.sources}
        if (record := {"version": STAMP_VERSION, "targets": targets, "busy": busy}) != self._stored:
            write_json(stamp_file(self.root, self.number, "started"), record)
            self._stored = record

    def _fault(self, target: Target, with_library: bool) -> str:
        """Why the target is not done, if it is not. Files that a user has put there since are entered in the stamp."""
        if not (old := self.sources.get(target.name)):
            return f"has not {'finished' if self.started else 'run'}"
        states, new = self.states(target), self.describe(target)
        lost = self._lost(states, old["users"], new["users"])
        if new["users"] != old["users"]:
            check_whole(self.ledger, self.number, states)
            old = self.sources[target.name] = old | {"users": new["users"]}
            if all(state != "ours" for name, state in states.items() if not name.endswith(".ark")):
                old["inputs"] = new["inputs"]  # all of it is the user's, who made it from the inputs as they are now
        return _difference(old, new, with_library) or (f"lacks its output {lost[0]}" if lost else "")

    def _lost(self, states: dict[str, State], users_before: Record, users: Record) -> list[str]:
        """The files that have gone, be they ours or a user's."""
        lost = [name for name, state in states.items() if state == "lost"]
        if users:  # these replace our arks, and Kaldi's features and UBM come without snr.scp or a UBM for each gender
            lost = [name for name in lost if not name.endswith((".ark", "/snr.scp", ".dubm"))]
        return lost + [name for name in users_before if states.get(name, "lost") == "lost"]


def withdraw(root: Path, first: int) -> None:
    """From this stage on, none counts as done until it has been checked again."""
    for number in reversed(range(first, len(STAGES))):
        if (done := stamp_file(root, number, "done")).exists():
            done.replace(stamp_file(root, number, "unchecked"))


def forget_outdated(run: Record, number: int, ledger: Ledger) -> None:
    """Take the targets out of a stamp whose settings or inputs have changed, before a step that runs alone makes them.

    Otherwise its outputs would pass for the stamped ones, once the settings and inputs were as before.
    """

    def holds(old: Record) -> bool:
        settings = {name: run["parts"].get(name, {}).get("settings") for name in old["settings"]}
        return old["settings"] == settings and old["inputs"] == _inputs(ledger, number, old["inputs"])

    if stored := read_json(path := stamp_file(ledger.root, number, "started")):
        write_json(path, stored | {"targets": {name: old for name, old in stored["targets"].items() if holds(old)}})


def command_files(command: str) -> list[str]:
    """The words of a command, with programs by their path. Those that are files count as its scripts."""
    return [shutil.which(word) or word for word in shlex.split(command)]


def _swapped_targets(run: Record, number: int) -> list[Target]:
    """A user's step may read anything: all settings so far, all earlier outputs, and any table of the data."""
    every, data = Targets(run), Path(run["options"]["data"])
    parts = tuple(sorted({part for n in range(number + 1) for target in every.of(n) for part in target.parts}))
    tables = [file for name in ("train", "dev", "eval") for file in data.glob(f"{name}/*") if file.is_file()]
    inputs = [*every.before(number), *(str(file) for file in tables if file.name != "wav.scp")]
    inputs += run["external_files"].values() if "score_norm" in parts else ()
    return [replace(target, parts=parts, inputs=tuple(inputs)) for target in every.of(number)]


def _inputs(ledger: Ledger, number: int, names: Sequence[str]) -> Record:
    """Stage 0 takes a digest of all the audio itself, so for its inputs a file's status is enough."""
    return {name: ledger.digest(name) if number else signature(name) for name in names}


def _difference(old: Record, new: Record, with_library: bool) -> str:
    def changed(key: str) -> list[str]:
        return [name for name in new[key] | old[key] if new[key].get(name) != old[key].get(name)]

    if settings := changed("settings"):
        return f"ran with other settings ({', '.join(name.replace('s.main', '') for name in settings)})"
    if old["scripts"] != new["scripts"] or (with_library and old["library"] != new["library"]):
        return "ran with other scripts"
    return f"{OTHER_DATA} ({inputs[0]})" if (inputs := changed("inputs")) else ""


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value).encode())
