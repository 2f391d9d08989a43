"""Stamps: a target counts as done only while its stamp says what it was made from, and that is still so."""

import json
import re
import shlex
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.code import code_digests, digest
from tdsv.experiment.ledger import Ledger, signature
from tdsv.experiment.stages import LAST, STAGES
from tdsv.experiment.targets import Target, Targets, maker
from tdsv.io.records import Record, read_json, write_json

STAMP_VERSION = 2
TIMINGS_HEADER = "stage\tname\twall_seconds\tcpu_seconds\tpeak_memory_mb\n"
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
    """N.started holds the sources of each finished target. N.done is written last, and holds the stage's timing.

    N.done is renamed N.unchecked when an earlier stage runs again, until this stage's sources have been compared.
    """
    return root / "stamps" / f"{number}.{state}"


class Stamp:
    """Of one stage, run by these commands. `run` is the record that `plan` makes of the options and settings."""

    def __init__(self, run: Record, number: int, commands: Sequence[str], ledger: Ledger) -> None:
        self.run, self.number, self.ledger, self.root = run, number, ledger, ledger.root
        self.is_stock = list(commands) == STAGES[number].commands
        every = Targets(run)
        self.targets = every.of(number)
        if not self.is_stock and number:  # a swapped step may read anything, and cannot be asked for one target alone
            parts = tuple(sorted({part for n in range(number + 1) for one in every.of(n) for part in one.parts}))
            outside = tuple(run["external_files"].values()) if "score_norm" in parts else ()
            self.targets = [replace(one, parts=parts, inputs=every.before(number) + outside) for one in self.targets]
        files = [[shutil.which(word) or word for word in shlex.split(command)] for command in commands]
        self._library, imported = code_digests(file for own in files for file in own if file.endswith(".py"))
        self._scripts = [*zip(commands, map(digest, files), strict=True), imported]
        self._stored = read_json(stamp_file(self.root, number, "started"))
        self.started = bool(self._stored)
        finished = any(stamp_file(self.root, number, state).exists() for state in ("done", "unchecked"))
        self.sources: Record = dict(self._stored.get("targets", {})) if finished or self._stored.get("busy") else {}

    def faults(self, with_library: bool) -> dict[Target, str]:
        """The targets that are due, each with the reason. Refuses where making one would destroy a user's file."""
        faults: dict[Target, str] = {}
        for target in self.targets:
            states = self.states(target)
            users = {name: self.ledger.digest(name) for name in self.users_files(target)}
            old, new = self.sources.get(target.name), self.describe(target)
            fault = _difference(old, new, with_library) if old else f"has not {'finished' if self.started else 'run'}"
            if not fault and (due := [one.name for one in faults if set(one.outputs) & set(target.inputs)]):
                fault = f"is made from {due[0]}, which is due"
            # Beside a user's files some of ours may be gone, since Kaldi's programs write no such files.
            lost = [name for name, state in states.items() if state == "lost" and not users]
            lost += [name for name in (old["users"] if old else ()) if states.get(name, "lost") == "lost"]
            fault = fault or (f"lacks its output {lost[0]}" if lost else "")
            if old and users != old["users"]:
                self._check_whole(target, states)
                if not fault or (fault.startswith(OTHER_DATA) and "changed" in states.values()):
                    self.sources[target.name], fault = old | {"inputs": new["inputs"], "users": users}, ""
            if fault:
                faults[target] = fault
        if faults and not self.is_stock:
            faults = dict.fromkeys(self.targets, next(iter(faults.values())))
        for target, fault in faults.items():
            self._check_replaceable(target, fault)
        return faults

    def states(self, target: Target) -> dict[str, str]:
        """Of the target's files that exist or should."""
        recorded = [name for name, entry in self.ledger.made.items() if entry[0] == maker(self.number, target)]
        found = [name for name in self.ledger.matching(target.patterns) if name in self.ledger.made]
        states = {name: self.ledger.state(name) for name in (*target.outputs, *target.reserved, *recorded, *found)}
        return {name: state for name, state in states.items() if state != "absent"}

    def users_files(self, target: Target) -> list[str]:
        """Those that a user supplied, or put over ours."""
        states = self.states(target).items()
        return [name for name, state in states if state == "changed" or (state == "foreign" and name in target.outputs)]

    def orphans(self) -> list[str]:
        """What this stage made for parts and sets that the run no longer has."""
        current = {maker(self.number, target) for target in self.targets}
        makers = {name: entry[0] for name, entry in self.ledger.made.items() if entry[0].startswith(f"{self.number}:")}
        made = [name for name, target in makers.items() if target not in current]
        return [name for name in made if self.ledger.state(name) in ("ours", "lost")]

    def describe(self, target: Target) -> Record:
        """What the target is made from, as things are now."""
        parts = {name: self.run["parts"][name] for name in target.parts}
        # Stage 0 reads all the audio itself, so for that stage a file's status is enough.
        inputs = {name: self.ledger.digest(name) if self.number else signature(name) for name in target.inputs}
        return {
            "settings": {name: part["settings"] for name, part in parts.items()},
            "scripts": _digest([self._scripts, *(part["code"] for part in parts.values())]),
            "library": _digest([self._library, *(part["library"] for part in parts.values())]),
            "inputs": inputs,
            "users": {name: self.ledger.digest(name) for name in self.users_files(target)},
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

    def _check_whole(self, target: Target, states: dict[str, str]) -> None:
        for name in (name for name, state in states.items() if state == "changed"):
            if not _is_whole(re.sub(r"(\.[^./]*)?\.ark$", ".scp", name), self.ledger):
                raise TdsvError(f"{self.root / name}: is cut short or damaged; run from --stage {self.number}")

    def _check_replaceable(self, target: Target, fault: str) -> None:
        states, remedy = self.states(target), f"move it away, or give --stage {self.number} to replace it"
        self._check_whole(target, states)
        for name, state in states.items():
            if state == "changed":
                cause = f"you changed it, and it is now out of date, since its stage {fault}"
                raise TdsvError(f"{self.root / name}: {cause}; {remedy}")
            its_scp_is_yours = name.endswith(".ark") and states.get(f"{name[:-4]}.scp") == "foreign"
            if state == "foreign" and name in target.reserved and not its_scp_is_yours:
                raise TdsvError(f"{self.root / name}: no run made it, and this one would replace it; {remedy}")


def withdraw(root: Path, first: int) -> None:
    """From this stage on, none counts as done until it has been checked again."""
    for number in reversed(range(first, len(STAGES))):
        if (done := stamp_file(root, number, "done")).exists():
            done.replace(stamp_file(root, number, "unchecked"))


def check_unclaimed(run: Record) -> None:
    """Before any long work, refuse files that the first or the last stage would replace, unless --stage asks for it."""
    root, first = Path(run["exp"]), run["stage"]
    ledger, targets = Ledger(root, run["cwd"]), Targets(run)
    if first == 0:
        ledger.forget_old_place()
        ledger.save()
    names = [name for number in (0, LAST) if first is None or number < first for name in targets.of(number)[0].reserved]
    if taken := [name for name in names if ledger.state(name) == "foreign"]:
        raise TdsvError(f"{root / taken[0]}: no run made it, and one would replace it; move it, or give --stage 0")
    if (timings := root / paths.TIMINGS).exists() and not TIMINGS_HEADER.encode().startswith(timings.read_bytes()[:20]):
        raise TdsvError(f"{timings}: no run made it, and one would replace it; move it, or give another --exp")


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


def _is_whole(name: str, ledger: Ledger) -> bool:
    """Whether a file that differs from the one we made can be a user's own, and not ours with a piece missing."""
    from tdsv.io.archives import Archive
    from tdsv.io.dubm import read_dubm

    path = ledger.root / name
    shorter = name in ledger.made and (ledger.size(name) or 0) < ledger.made[name][1]
    try:
        if path.suffix == ".scp":
            readable = all(array is not None for array in Archive(path, start=ledger.cwd).values())
            return readable and not (shorter and all(ledger.state(ark) == "ours" for ark in ledger.arks(name)))
        if path.suffix == ".npz":
            return zipfile.ZipFile(path).testzip() is None
        if path.suffix in (".json", ".dubm"):
            return bool(read_json(path) if path.suffix == ".json" else read_dubm(path))
    except (TdsvError, zipfile.BadZipFile):
        return False
    return not shorter
