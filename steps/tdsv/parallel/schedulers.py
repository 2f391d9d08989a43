"""All that differs between Slurm and Grid Engine. An array is known by a name that no other job has."""

import os
import re
from abc import ABC, abstractmethod
from typing import NamedTuple


class Listing(NamedTuple):
    """What a scheduler says about an array."""

    alive: set[int]  # still in the queue
    failed: dict[int, str]  # with the scheduler's word for it


class Scheduler(ABC):
    task_variable: str
    no_answer: str  # a pattern for the submit command's errors after which the jobs may or may not be queued
    filter_variables: tuple[str, ...] = ()  # prefixes of the variables that would hide our jobs from our commands

    def __init__(self, submit_command: list[str]) -> None:
        self.submit_command = submit_command

    @abstractmethod
    def array_flags(self, name: str, tasks: range, limit: str | None) -> list[str]:
        """Flags to submit an array. Tasks open their own logs, since schedulers expand characters in paths."""

    @abstractmethod
    def list_command(self, name: str) -> list[str]: ...

    @abstractmethod
    def read_listing(self, name: str, output: str) -> Listing: ...

    @abstractmethod
    def cancel_command(self, name: str) -> list[str]: ...


class Slurm(Scheduler):
    task_variable = "SLURM_ARRAY_TASK_ID"
    no_answer = "Unable to contact slurm controller|Transport endpoint|Socket timed out|Zero Bytes were transmitted"
    filter_variables = ("SQUEUE_", "SCANCEL_")
    failures = ("BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT")
    endings = ("COMPLETED", "PREEMPTED")  # the status file tells how these went

    def array_flags(self, name: str, tasks: range, limit: str | None) -> list[str]:
        array = f"--array={tasks[0]}-{tasks[-1]}" + (f"%{limit}" if limit else "")
        return [f"--job-name={name}", array, "--output=/dev/null"]

    def list_command(self, name: str) -> list[str]:
        return ["squeue", *self._selection(name), "--all", "--states=all", "--array", "--noheader", "--format=%K %T"]

    def read_listing(self, name: str, output: str) -> Listing:
        listing = Listing(set(), {})
        for tasks, state in re.findall(r"^(\d\S*) +(\w+)", output, re.MULTILINE):  # not the clusters' headings
            for task in expand(tasks):
                if state in self.failures:
                    listing.failed[task] = state
                elif state not in self.endings:
                    listing.alive.add(task)
        return listing

    def cancel_command(self, name: str) -> list[str]:
        return ["scancel", *self._selection(name)]

    def _selection(self, name: str) -> list[str]:
        """Flags that find the array, on the clusters where sbatch may have sent it. The last choice of them holds."""
        choices = [os.environ.get(variable) for variable in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")]
        choices += re.findall(r" (?:-M ?|--clusters?[= ])(\S+)", " ".join(self.submit_command))
        clusters = [f"--clusters={choice}" for choice in choices if choice]
        return [f"--user={os.getuid()}", f"--name={name}", *clusters[-1:]]


class GridEngine(Scheduler):
    task_variable = "SGE_TASK_ID"
    no_answer = "unable to (contact|send message to) qmaster|failed (sending|receiving) gdi request"

    def array_flags(self, name: str, tasks: range, limit: str | None) -> list[str]:
        array = ["-t", f"{tasks[0]}-{tasks[-1]}", *(["-tc", limit] if limit else [])]
        return ["-N", name, *array, "-notify", "-S", "/bin/bash", "-C", "", "-j", "y", "-o", "/dev/null"]

    def list_command(self, name: str) -> list[str]:
        return ["qstat", "-xml", "-g", "d"]  # the plain listing cuts names short

    def read_listing(self, name: str, output: str) -> Listing:
        from xml.etree.ElementTree import fromstring

        listing = Listing(set(), {})
        for job in fromstring(output).iterfind(f".//job_list[JB_name='{name}']"):
            state = job.findtext("state", "")
            for task in expand(job.findtext("tasks", "")):
                if "E" in state or "d" in state:
                    listing.failed[task] = f"{state} ({'error' if 'E' in state else 'deleted'})"
                listing.alive.add(task)
        return listing

    def cancel_command(self, name: str) -> list[str]:
        return ["qdel", name]


def expand(tasks: str) -> list[int]:
    """The numbers in a list such as `1,3-7:2%4`, where `:` gives a step and `%` a limit on running tasks."""
    numbers: list[int] = []
    for part in tasks.partition("%")[0].split(","):
        span, _, step = part.partition(":")
        first, _, last = span.partition("-")
        if first.isdecimal():
            numbers += range(int(first), int(last or first) + 1, int(step or 1))
    return numbers
