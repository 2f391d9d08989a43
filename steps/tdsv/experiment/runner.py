"""Runs one stage's steps, if it is due, and stamps it."""

import os
import resource
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.experiment.stages import STAGES
from tdsv.experiment.stamps import Record, Stamp, read_json, write_json
from tdsv.io.files import written_whole
from tdsv.parallel.children import call


def run_stage(exp: Path, number: int, scripts: Sequence[str]) -> None:
    """A plain run redoes the stage if its stamp is missing or differs. `--stage N` redoes it from N on."""
    run = read_json(exp / "stamps" / "plan.json")
    if run is None:
        raise TdsvError(f"{exp}: no run is planned there; start it with ./run.sh")
    first, stamp, title = run["stage"], Stamp(run, number), f"stage {number}: {STAGES[number].title}"
    if number > run["stop_stage"]:
        return
    forced = first is not None and number >= first
    fault = None if forced else stamp.fault(scripts, with_library=first is None)
    if not forced and not fault:
        print(f"{title}: already done")
        return
    if fault and first is not None and not _completes_users_outputs(stamp):
        remedy = f"run from --stage {number}, or without --stage to keep outputs that you supplied"
        raise TdsvError(f"{exp}: stage {number} ({STAGES[number].title}) {fault}; {remedy}")
    keep = [] if forced else stamp.supplied
    print(f"{title}: keeping your {keep[0]}{' and others' * (len(keep) > 1)}" if keep else title, flush=True)
    write_json(exp / "run.json", run)
    stamp.start(keep)
    sources, began = stamp.sources(scripts), time.monotonic()
    for script in scripts:
        if status := call([*shlex.split(script), str(exp)]):
            cause = f"failed with status {status}" if status > 0 else f"was killed by signal {-status}"
            raise TdsvError(f"{title}: {script} {cause}; the logs are under {exp / STAGES[number].paths[0]}")
    stamp.finish(sources, _timing(began))
    _write_timings(run)


def _completes_users_outputs(stamp: Stamp) -> bool:
    """Outputs that a user put in a stage that never started count as that stage, and stand in for stage 0 as well."""
    return not stamp.started and bool(Stamp(stamp.run, max(stamp.number, 1)).supplied)


def _timing(began: float) -> Record:
    """Of this machine's processes: a cluster's jobs are not among them."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"wall": time.monotonic() - began, "cpu": usage.ru_utime + usage.ru_stime, "memory": megabytes}


def _write_timings(run: Record) -> None:
    with written_whole(os.path.join(run["exp"], "timings.tsv")) as stream:
        stream.write("stage\tname\twall_seconds\tcpu_seconds\tpeak_memory_mb\n")
        for number, stage in enumerate(STAGES):
            if timing := Stamp(run, number).timing:
                stream.write(
                    f"{number}\t{stage.title}\t{timing['wall']:.2f}\t{timing['cpu']:.2f}\t{timing['memory']:.0f}\n"
                )
