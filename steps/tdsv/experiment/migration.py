"""Brings an exp directory of format version 1 up to date, without touching its outputs."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from tdsv.config.settings import Settings
from tdsv.experiment import paths
from tdsv.experiment.code import digest
from tdsv.experiment.ledger import Ledger, signature
from tdsv.experiment.stages import LAST, STAGES
from tdsv.experiment.stamps import STAMP_VERSION, Stamp, read_run, stamp_file
from tdsv.experiment.targets import MODEL_FILES, REPORT_FILES, maker
from tdsv.io.records import Record, read_json, write_json

# Digests of the steps that version 1 shipped. Today's steps do the same work, so they count as unchanged.
RELEASED_STEPS = (
    "cf451bd7499d337e 254141e3ea24b03c 6bec22b07ecb0ce5 0d1d7342a0985de8 6a6f354f27876656 fa94646d09290361 "
    "a09c92f2dc1d4ae5 a4f6df1953d3f24f 1e2ce3d738479711 9741887ca8f78db7 581f034111e782f3 22f103e39230eb61 "
    "4e2fc95521fb6dc8 48d0dc9bbce846f1 6da9c35db09c0e34 51fdb08f30364e8b"
)
SCORING_OUTPUTS = "scores/*/eval.scp", "scores/*/eval.ark", "scores/eval.txt", "results.tsv", "unusable.tsv"


def migrate(root: Path) -> None:
    """run.json is rewritten last, so an interrupted migration starts again."""
    run = read_run(root)
    if not run or run["version"] == STAMP_VERSION:
        return
    run |= {"version": STAMP_VERSION, "cwd": os.getcwd()}
    ledger = Ledger(root, run["cwd"], f"{run['exp']}/")
    if "score" in run["options"]:
        for name in ledger.matching(SCORING_OUTPUTS):
            ledger.record(name, "once")
        ledger.save()
    else:
        from tdsv.experiment.plan import described

        run |= described(Settings(run["options"]["task"], run["settings"]), run["options"])
        here = run | {"exp": str(root)}
        markers = [read_json(stamp_file(root, number, "started")) for number in range(len(STAGES))]
        for number, marker in enumerate(markers):
            if "paths" in marker:
                _record_outputs(ledger, number, marker)
        ledger.save()
        for number, marker in enumerate(markers):
            if "paths" in marker:
                _convert_stamp(here, number, ledger)
        ledger.save()
    write_json(root / paths.RUN, run)


def _record_outputs(ledger: Ledger, number: int, marker: Record) -> None:
    """Version 1 took all files in a stage's folders for its own. Having no target here, they are removed only where a
    target has their very name. One that was written after the stage finished counts as changed by the user."""
    finished = signature(stamp_file(ledger.root, number, "done"))
    for name in ledger.matching(path + "/*" * depth for path in marker["paths"] for depth in range(5)):
        status = signature(ledger.root / name)
        if number == LAST and name not in (*REPORT_FILES, *MODEL_FILES) and not name.startswith("model/cohort-"):
            continue
        if status and (ledger.root / name).is_file() and name not in marker["supplied"] and "/log/" not in name:
            ledger.record(name, "")
            if finished and status[1] > finished[1] and number < LAST:
                ledger.made[name][2] = None


def _convert_stamp(run: Record, number: int, ledger: Ledger) -> None:
    """A stage that counted as done still does, as one that ran with an earlier library."""
    done = read_json(stamp_file(ledger.root, number, "done"))
    steps = [(command, old) for command, old in done.get("scripts", ()) if command not in run["plugins"]]
    stamp = Stamp(run, number, [command for command, _ in steps] or STAGES[number].commands, ledger)
    stamp.sources = {}
    unchanged = all(old in RELEASED_STEPS.split() or old == _digest(command) for command, old in steps)
    if done and unchanged and _still_holds(run, done):
        for target in stamp.targets:
            stamp.sources[target.name] = stamp.describe(target) | {"library": "version 1"}
            for name in stamp.states(target):
                if name in ledger.made:
                    ledger.made[name][0] = maker(number, target)
    stamp.save(busy=not stamp.sources)


def _still_holds(run: Record, done: Record) -> bool:
    """Whether the stage's inputs, outputs and users' modules are as they were, by version 1's rules."""
    modules = {name: sys.modules[name.partition(":")[0]].__file__ or "" for name in run["plugins"]}
    needed = [name for name in done["outputs"] if name.endswith((".scp", ".npz")) and not name.endswith("/snr.scp")]
    return (
        all((signature(path) or [])[:2] == (old or []) for path, old in done["inputs"].items())
        and all(os.path.exists(os.path.join(run["exp"], name)) for name in needed)
        and all(digest([modules[name]]) == old for name, old in done["scripts"] if name in modules)
    )


def _digest(command: str) -> str:
    return digest(shutil.which(word) or word for word in shlex.split(command))
