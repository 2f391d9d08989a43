"""Runs a stage's steps for the targets that are due, and stamps it."""

import resource
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.guards import check_unshared
from tdsv.experiment.ledger import ONE_STAGE, Ledger, signature
from tdsv.experiment.stages import LAST, REFUSED, STAGES, TIMINGS_HEADER
from tdsv.experiment.stamps import OTHER_DATA, Stamp, stamp_file, withdraw
from tdsv.experiment.targets import Target, Targets, maker
from tdsv.io.files import written_whole
from tdsv.io.records import Record, read_json, write_json
from tdsv.parallel.children import call


def run_stage(run: Record, number: int, commands: Sequence[str]) -> None:
    """A plain run makes the targets whose sources have changed. `--stage N` makes all targets from stage N on."""
    if number > run["stop_stage"]:
        return
    root, first, title = Path(run["exp"]), run["stage"], f"stage {number}: {STAGES[number].title}"
    ledger, forced = Ledger(root, run["cwd"]), first is not None and number >= first
    if forced and number == 0:
        check_unshared(ledger, filter(ledger.shares_with_old_place, ledger.made))
        ledger.forget_old_place()
    stamp = Stamp(run, number, commands, ledger)
    due = dict.fromkeys(stamp.targets, "") if forced else stamp.faults(with_library=first is None)
    users = [] if forced else [name for target in stamp.targets for name in stamp.users_files(target)]
    if due and first is not None and not forced and not users and not _may_catch_up(stamp, due):
        remedy = f"run from --stage {number}, or without --stage to redo only what has changed"
        raise TdsvError(f"{root}: stage {number} ({STAGES[number].title}) {next(iter(due.values()))}; {remedy}")

    has_work = bool(due) or forced or not stamp.started  # a stage without targets runs once, to say so
    notes = [] if has_work else ["already done"]
    if stamp.started and 0 < len(due) < len(stamp.targets):
        notes.append(f"{len(due)} of {len(stamp.targets)} outputs")
    if users:
        notes.append(f"keeping your {users[0]}{' and others' if users[1:] else ''}")
    print(": ".join([title, *notes]), flush=True)
    check_unshared(ledger, [*stamp.orphans(), *_replaced(stamp, list(due), forced)])
    ledger.remove(stamp.orphans())
    if has_work:
        write_json(root / paths.RUN, run)
        _make(stamp, list(due), commands, forced)
    else:
        stamp.finish({})
        # Steps that run alone read run.json, so it takes the new options even if no stage so far needed them.
        if number == run["stop_stage"] and read_json(root / paths.RUN).get("options") != run["options"]:
            withdraw(root, number + 1)
            write_json(root / paths.RUN, run)
    ledger.save()
    _write_timings(root)


def run_once(run: Record, commands: Sequence[str]) -> None:
    """A run of one stage, such as --score. The plan lists its outputs, which replace those of the run before."""
    root, target = Path(run["exp"]), Target((), reserved=tuple(run["outputs"]), globs=tuple(run["globs"]))
    ledger = Ledger(root, run["cwd"])
    if taken := [name for name in target.reserved if ledger.state(name) in ("foreign", "changed")]:
        raise TdsvError(f"{root / taken[0]}: no run made it, and this one would replace it; give another --exp")
    old = {name: signature(root / name) for name in ledger.made if ledger.state(name) != "changed"}
    check_unshared(ledger, old)
    write_json(root / paths.RUN, run)
    with ledger.writing({ONE_STAGE: target.patterns}):
        for command in commands:
            if status := call([*shlex.split(command), str(root)]):
                sys.exit(status if status > 0 else 128 - status)
    _remove_unless_rewritten(ledger, old)


def _may_catch_up(stamp: Stamp, due: dict[Target, str]) -> bool:
    """Whether stage 0 runs although --stage names a later one: to see if data whose files were touched is still the
    same, or because the user supplied stage 1's outputs to a new directory."""
    if stamp.number:
        return False
    if stamp.started:
        return all(fault.startswith(OTHER_DATA) for fault in due.values())
    return any(stamp.root.glob("feats/*/*.scp"))


def _replaced(stamp: Stamp, due: Sequence[Target], forced: bool) -> list[str]:
    """The files of these targets that the stage replaces. Only --stage replaces a user's."""
    states = {name: state for target in due for name, state in stamp.states(target).items()}
    return [name for name, state in states.items() if forced or state in ("ours", "lost")]


def _make(stamp: Stamp, due: Sequence[Target], commands: Sequence[str], forced: bool) -> None:
    ledger, root, began = stamp.ledger, stamp.root, time.monotonic()
    # Described before the work, so that a change during it makes the stamp differ.
    before = {target.name: stamp.describe(target)["inputs"] for target in due}
    stamp.start(due)
    old = {name: signature(root / name) for name in _replaced(stamp, due, forced)}
    if stamp.number != LAST:  # the old model must outlast a failure to write the new one
        ledger.remove(old)
    with ledger.writing({maker(stamp.number, target): target.patterns for target in due}):
        for command in commands:
            if status := call([*shlex.split(command), *["--missing-only"] * stamp.is_stock, str(root)]):
                raise _failure(stamp, command, status)
    _remove_unless_rewritten(ledger, old)

    # Inputs that this stage made itself, as the VAD's features are, keep their new digests.
    made = {name for target in due for name in target.outputs}
    # Only now is it known which audio stage 0 reads.
    sources = {target.name: stamp.describe(target) for target in (due if stamp.number else Targets(stamp.run).of(0))}
    for name, inputs in before.items():
        sources[name]["inputs"] |= {key: inputs[key] for key in inputs.keys() & sources[name]["inputs"].keys() - made}
    stamp.finish(sources, _timing(began))


def _remove_unless_rewritten(ledger: Ledger, old: Record) -> None:
    """Remove what an earlier run made and this one did not. `old` holds the files' signatures before the run."""
    ledger.remove([name for name in old.keys() & ledger.made.keys() if signature(ledger.root / name) == old[name]])
    ledger.save()


def _failure(stamp: Stamp, command: str, status: int) -> TdsvError:
    """The error for a failed step. If it refused its settings, run.json goes back to the last accepted ones."""
    run, stage = stamp.run, STAGES[stamp.number]
    cause = f"failed with status {status}" if status > 0 else f"was killed by signal {-status}"
    message = f"stage {stamp.number}: {stage.title}: {command} {cause}; the logs are under {stamp.root / stage.folder}"
    if status == REFUSED and (options := run["options"] | run["accepted"]) != run["options"]:
        write_json(stamp.root / paths.RUN, run | {"options": options})
        message += "\nThis run's --set and --config are not remembered: give again those that you still want."
    return TdsvError(message)


def _timing(began: float) -> Record:
    """The time and memory of this machine's processes, which leaves out a cluster's jobs."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"wall": time.monotonic() - began, "cpu": usage.ru_utime + usage.ru_stime, "memory": megabytes}


def _write_timings(root: Path) -> None:
    text = TIMINGS_HEADER
    for number, stage in enumerate(STAGES):
        if timing := read_json(stamp_file(root, number, "done")).get("timing"):
            text += f"{number}\t{stage.title}\t{timing['wall']:.2f}\t{timing['cpu']:.2f}\t{timing['memory']:.0f}\n"
    path = root / paths.TIMINGS
    if not path.exists() or path.read_text("utf-8", "replace") != text:
        with written_whole(path) as stream:
            stream.write(text)
