"""The command line of Kaldi's queue wrappers, and the bash script that it asks for."""

import re
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from tdsv.errors import TdsvError, plain_errors
from tdsv.parallel.children import end_with_parent

COMMON_OPTIONS = ("config", "gpu", "grace", "max_jobs_run", "mem", "num_threads")
MIN_VALUES = {"grace": 0, "max_jobs_run": 1, "num_threads": 1}
FLAG_VALUE_COUNTS = {"-V": 0, "-pe": 2}  # any other scheduler flag takes one value
OPERATOR = re.compile(r"\|[|&]?|&&?|[;(){}!]|(\d?<|[\d&]?>>?)(&\d|[\w./+-]*)")
SIGNAL_HINTS: dict[int, str] = {
    signal.SIGKILL: " (killed, perhaps for lack of memory)",
    signal.SIGTERM: " (terminated or cancelled)",
    signal.SIGUSR2: " (cancelled, or over a limit)",
}
TAIL_LINES = 20
TAIL_BYTES = 8000

# The command runs in a subshell, so that an `exit` or a syntax error in it still leaves a footer.
SCRIPT = """\
exec >{log} 2>&1 </dev/null || exit
printf '# %s\\n' {quoted} "Running on $HOSTNAME" "Started at $(date)" ''
SECONDS=0
( eval {quoted} )
status=$?
echo "# Accounting: time=$SECONDS threads={threads}"
echo "# Ended (code $status) at $(date), elapsed time $SECONDS seconds"
exit $status
"""


class Request(NamedTuple):
    """One call of a wrapper: an array of tasks that differ in the value of one variable."""

    options: dict[str, str]  # `--num-threads 2` is {"num_threads": "2"}
    flags: list[str]  # single-dash options, for the scheduler
    variable: str  # "JOB", or "" for a single job
    tasks: range
    log_pattern: str
    words: list[str]

    def fill(self, text: str, task: int) -> str:
        return text.replace(self.variable, str(task)) if self.variable else text

    def log(self, task: int) -> Path:
        return Path(self.fill(self.log_pattern, task))

    def command(self, task: int) -> str:
        """The words as bash reads them: operators act, and everything else is text."""
        words = [self.fill(word, task) for word in self.words]
        return " ".join(word if OPERATOR.fullmatch(word) else shlex.quote(word) for word in words)

    def script(self, task: int) -> str:
        """Bash that runs one task into its log, and exits with the task's status."""
        log, quoted = shlex.quote(str(self.log(task))), shlex.quote(self.command(task))
        return SCRIPT.format(log=log, quoted=quoted, threads=self.options.get("num_threads", 1))

    def clear_logs(self) -> None:
        """Make room for the logs. An earlier attempt's log must not explain this attempt's failure."""
        for log in map(self.log, self.tasks):
            log.parent.mkdir(parents=True, exist_ok=True)
            if log.is_file() and not log.is_symlink():
                log.unlink()

    def failure(self, task: int, cause: str) -> TdsvError:
        """The error for a failed task, with the end of its log."""
        log = self.log(task)
        if not log.is_file():
            return TdsvError(f"job {task} {cause}, and wrote no log at {log}")
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - TAIL_BYTES))
            tail = file.read().decode(errors="replace").splitlines()[-TAIL_LINES:]
        return TdsvError("\n  ".join([f"job {task} {cause}. Its log, {log}, ends:", *tail]))

    def check(self, task: int, status: int) -> None:
        """Raise unless the status is 0. For a signal, Python gives its negative and bash adds 128."""
        status = 128 - status if status < 0 else status
        if status:
            raise self.failure(task, f"failed with status {status}{SIGNAL_HINTS.get(status - 128, '')}")


def main(run: Callable[[Request], None], usage: str) -> None:
    """The body of a wrapper script."""
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(usage)
        return
    end_with_parent()
    with plain_errors():
        run(parse_request(sys.argv[1:]))


def parse_request(arguments: Sequence[str]) -> Request:
    """Read `[options] [JOB=1:N] [options] LOG COMMAND...`. A site defines its own options, so argparse cannot."""
    rest = list(arguments)
    options: dict[str, str] = {}
    flags: list[str] = []
    variable, tasks = "", range(1, 2)
    while len(rest) > 1:
        word = rest[0]
        if word.startswith("--") or word == "-tc":
            name, equals, value = ("max-jobs-run" if word == "-tc" else word[2:]).partition("=")
            set_option(options, name.replace("-", "_"), value if equals else rest.pop(1))
        elif word.startswith("-"):
            count = FLAG_VALUE_COUNTS.get(word, 1)
            flags += rest[: 1 + count]
            del rest[1 : 1 + count]
        elif not variable and re.fullmatch(r"\w+=[^/.]*", word):
            variable, tasks = parse_range(word)
        else:
            break
        del rest[0]
    if len(rest) < 2:
        raise TdsvError("expected [options] [JOB=1:N] LOG COMMAND...; see --help")
    if len(tasks) > 1 and variable not in rest[0]:
        raise TdsvError(f"{rest[0]}: all jobs would write this one log; put {variable} in its name")
    return Request(options, flags, variable, tasks, rest[0], rest[1:])


def parse_range(word: str) -> tuple[str, range]:
    match = re.fullmatch(r"(\w+)=([0-9]{1,7})(?::([0-9]{1,7}))?", word)
    if not match or not 1 <= int(match[2]) <= int(match[3] or match[2]):
        raise TdsvError(f"{word}: not a range of jobs; write JOB=FIRST:LAST, with 1 <= FIRST <= LAST")
    return match[1], range(int(match[2]), int(match[3] or match[2]) + 1)


def set_option(options: dict[str, str], name: str, value: str) -> None:
    if name not in COMMON_OPTIONS and (close := get_close_matches(name, COMMON_OPTIONS, n=1, cutoff=0.9)):
        raise TdsvError(f"unknown option {spelling(name)}; did you mean {spelling(close[0])}?")
    if name in MIN_VALUES and not (re.fullmatch(r"[0-9]{1,7}", value) and int(value) >= MIN_VALUES[name]):
        raise TdsvError(f"{spelling(name)} {value}: expected a whole number, {MIN_VALUES[name]} or more")
    if name == "max_jobs_run":  # Kaldi's scripts add a limit of their own to the user's, and the lower one holds
        value = min(value, options.get(name, value), key=int)
    options[name] = value


def spelling(name: str) -> str:
    """An option's name as users type it."""
    return "--" + name.replace("_", "-")
