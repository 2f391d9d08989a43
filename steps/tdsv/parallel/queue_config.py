"""Kaldi's queue configuration files, which turn a wrapper's options into a site's submit command."""

import re
import shlex
import subprocess
from pathlib import Path

from tdsv.errors import TdsvError, nearest
from tdsv.parallel.request import spelling

OWN_OPTIONS = ("config", "grace", "max_jobs_run")  # the wrappers act on these themselves
LINE_FORMS = "`command PROGRAM...`, `option NAME=VALUE FLAGS...` or `default NAME=VALUE`"


def submit_command(path: Path, options: dict[str, str]) -> list[str]:
    """The file's command, followed by its flags for these options."""
    command: list[str] = []
    defaults: dict[str, str] = {}
    rules: dict[str, dict[str, list[str]]] = {}  # by option, then by value; "*" is any other value
    for number, line in enumerate(path.read_text(errors="surrogateescape").split("\n"), 1):
        try:
            words = _words(line)
        except ValueError as error:
            raise TdsvError(f"{path}:{number}: {error}; balance the quotes, and quote any of ( ) | & ; < >") from None
        setting = re.fullmatch(r"([\w-]+)=(.+)", words[1]) if len(words) > 1 else None
        match words:
            case []:
                pass
            case ["command", _, *_]:
                command = words[1:]
            case ["option", _, *flags] if setting:
                rules.setdefault(setting[1].replace("-", "_"), {})[setting[2]] = flags
            case ["default", _] if setting:
                defaults[setting[1].replace("-", "_")] = setting[2]
            case _:
                raise TdsvError(f"{path}:{number}: expected {LINE_FORMS}")
    if not command:
        raise TdsvError(f"{path}: no `command` line; add one, such as `command sbatch` or `command qsub`")
    for name, value in (defaults | options).items():
        if name not in OWN_OPTIONS:
            command += option_flags(path, rules, name, value)
    return command


def _words(line: str) -> list[str]:
    """A line's words. As in Kaldi, the shell expands `$USER`, `~` and the like. `$0` is left for an option's value."""
    words = shlex.split(line, comments=True)
    if not re.search(r"[~`]|\$[^0]", " ".join(words)):
        return words
    script = f'words=({line.strip()}\n); printf "%s\\0" "${{words[@]}}"'
    shell = subprocess.run(["bash", "-fc", script, "$0"], capture_output=True, errors="surrogateescape", check=False)
    if shell.returncode:
        raise ValueError("bash cannot expand this line")
    return shell.stdout.split("\0")[:-1]


def option_flags(path: Path, rules: dict[str, dict[str, list[str]]], name: str, value: str) -> list[str]:
    if name not in rules:
        hint = nearest(spelling(name), [spelling(known) for known in rules])
        raise TdsvError(f"{path}: no `option {name}=...` line defines {spelling(name)}; {hint}")
    flags = rules[name].get(value, rules[name].get("*"))
    if flags is None:
        raise TdsvError(f"{path}: {spelling(name)} cannot be {value}; {nearest(value, list(rules[name]))}")
    return [flag.replace("$0", value) for flag in flags]
