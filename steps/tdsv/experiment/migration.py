"""Brings an exp directory of format 1 up to date, without touching its outputs.

Format 1 had no ledger. Its N.started lists the stage's folders (`paths`) and the files that a user `supplied`. Its
N.done lists the stage's `outputs`, the digests of its `scripts`, and the size and time of each of its `inputs`.
"""

import os
import re
import sys
from pathlib import Path

from tdsv.config.settings import Settings
from tdsv.experiment import paths
from tdsv.experiment.code import digest
from tdsv.experiment.ledger import ONE_STAGE, Ledger, signature
from tdsv.experiment.stages import STAGES
from tdsv.experiment.stamps import STAMP_VERSION, Stamp, command_files, read_run, stamp_file
from tdsv.experiment.targets import maker
from tdsv.io.records import Record, read_json, write_json

# Digests of the steps that wrote format 1. Today's steps do the same work, so they count as unchanged.
RELEASED_STEPS = (
    "cf451bd7499d337e 254141e3ea24b03c 6bec22b07ecb0ce5 0d1d7342a0985de8 6a6f354f27876656 fa94646d09290361 "
    "a09c92f2dc1d4ae5 a4f6df1953d3f24f 1e2ce3d738479711 9741887ca8f78db7 581f034111e782f3 22f103e39230eb61 "
    "4e2fc95521fb6dc8 48d0dc9bbce846f1 6da9c35db09c0e34 51fdb08f30364e8b"
)
OTHERS_ARK = re.compile(r"(?!.*\.tdsv\d+\.ark$|\w*scores/[^/]+/[^./]+\.ark$).*\.ark$")  # named as no step named one


def migrate(root: Path) -> None:
    """run.json is rewritten last, so an interrupted migration starts again."""
    run = read_run(root)
    if not run or run["version"] == STAMP_VERSION:
        return
    run |= {"version": STAMP_VERSION, "cwd": os.getcwd()}
    ledger = Ledger(root, run["cwd"], f"{run['exp']}/")
    if "score" in run["options"]:
        _record_scoring(ledger)
    else:
        from tdsv.experiment.plan import described  # only now, since every step imports this module

        run |= described(Settings(run["options"]["task"], run["settings"]), run["options"])
        started = {number: read_json(stamp_file(root, number, "started")) for number in range(len(STAGES))}
        old = {number: stamp for number, stamp in started.items() if "paths" in stamp}
        supplied = {name for stamp in old.values() for name in stamp["supplied"]}
        for number, stamp in old.items():
            _record_stage(ledger, number, stamp["paths"], supplied)
        ledger.save()
        for number in old:
            _convert_stamp(run | {"exp": str(root)}, number, ledger)
    ledger.save()
    write_json(root / paths.RUN, run)


def _record_scoring(ledger: Ledger) -> None:
    """--score wrote scores/eval.txt after its archives, so any later archive is a user's."""
    last = ledger.root / "scores/eval.txt"
    archives = ledger.matching(["scores/*/eval.scp", "scores/*/eval.ark"])
    ours = [name for name in archives if not _is_later(ledger.root / name, last)]
    for name in *ours, *ledger.matching(["scores/eval.txt", "results.tsv", "unusable.tsv"]):
        ledger.record(name, ONE_STAGE)


def _record_stage(ledger: Ledger, number: int, folders: list[str], supplied: set[str]) -> None:
    """Enter a stage's outputs in the ledger. If it did not finish, those are the files in its folders.

    They belong to no target yet, so a run removes only those whose names one of its targets has.
    """
    done = stamp_file(ledger.root, number, "done")
    if (names := read_json(done).get("outputs")) is None:
        found = ledger.matching(folder + "/*" * depth for folder in folders for depth in range(5))
        names = [name for name in found if "/log/" not in name and not OTHERS_ARK.match(name)]
    for name in names:
        if name not in supplied and (ledger.root / name).is_file():
            ledger.record(name, "")
            if _is_later(ledger.root / name, done):
                ledger.made[name][2] = None  # no content has this digest, so the file counts as changed by the user


def _convert_stamp(run: Record, number: int, ledger: Ledger) -> None:
    """A stage that counted as done still does, as one that ran with an earlier library."""
    done = read_json(stamp_file(ledger.root, number, "done"))
    steps = [(command, old) for command, old in done.get("scripts", ()) if command not in run["plugins"]]
    stamp = Stamp(run, number, [command for command, _ in steps] or STAGES[number].commands, ledger)
    stamp.sources = {}
    unchanged = all(old in RELEASED_STEPS.split() or old == digest(command_files(command)) for command, old in steps)
    if done and unchanged and _still_holds(run, done):
        for target in stamp.targets:
            stamp.sources[target.name] = stamp.describe(target) | {"library": "format 1"}
            for name in stamp.states(target).keys() & ledger.made.keys():
                ledger.made[name][0] = maker(number, target)
    stamp.save(busy=not stamp.sources)


def _still_holds(run: Record, done: Record) -> bool:
    """Whether the stage's inputs, outputs and users' modules are as they were, by format 1's rules."""
    modules = {name: sys.modules[name.partition(":")[0]].__file__ or "" for name in run["plugins"]}
    needed = [name for name in done["outputs"] if name.endswith((".scp", ".npz")) and not name.endswith("/snr.scp")]
    return (
        all((signature(path) or [])[:2] == (old or []) for path, old in done["inputs"].items())
        and all(os.path.exists(os.path.join(run["exp"], name)) for name in needed)
        and all(digest([modules[name]]) == old for name, old in done["scripts"] if name in modules)
    )


def _is_later(path: Path, other: Path) -> bool:
    return path.exists() and other.exists() and path.stat().st_mtime_ns > other.stat().st_mtime_ns
