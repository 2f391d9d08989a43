"""From run.sh's options to a plan: the record of a run that its stages and steps read."""

import os
import re
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tdsv
from tdsv.errors import TdsvError
from tdsv.experiment.stages import STAGES
from tdsv.experiment.stamps import STAMP_VERSION, Record, digest, read_json
from tdsv.io.files import caller_dir

DEFAULT_CONFIG = "conf/default.yaml"
SCORING_OUTPUTS = "scores", "results.tsv", "unusable.tsv"
REMEMBERED = "task", "corpus", "corpus_dir", "data", "ood_data", "config"


def exp_dir(arguments: Namespace) -> Path:
    if bool(arguments.model) != bool(arguments.score) or (arguments.score and not arguments.exp):
        raise TdsvError("--model, --score and --exp go together: ./run.sh --model MODEL --score DIR --exp OUT")
    source = Path(users_path(arguments.data)).name if arguments.data else Path(arguments.corpus or "synthetic").stem
    exp = Path(users_path(arguments.exp) if arguments.exp else f"exp/{source}-{arguments.task or 'digits'}").resolve()
    if (exp / "run.sh").exists() or (exp / "wav.scp").exists():
        raise TdsvError(f"--exp {exp}: is a recipe or data directory; give a folder of its own, such as exp/mine")
    return exp


def plan_training(arguments: Namespace, exp: Path) -> Record:
    from tdsv.config.checks import check_settings
    from tdsv.config.loading import resolve
    from tdsv.config.settings import Settings

    previous = read_json(exp / "run.json")
    _check_directory(exp, previous, arguments.stage)
    options = _options(arguments, previous)
    _place_corpus(options, exp)
    tree = resolve(
        Path(options["config"]), Path(DEFAULT_CONFIG), options["task"], bool(options["ood_data"]), options["set"]
    )
    settings = Settings(options["task"], tree)
    check_settings(settings, bool(options["ood_data"]))
    tree = settings.complete_tree()
    external = [path for entry in settings.external.values() for path in (entry.embeddings, *entry.scores.values())]
    return _common(arguments, exp) | {
        "options": options,
        "settings": tree,
        "stage": arguments.stage,
        "stop_stage": arguments.stop_stage,
        "library": digest(sorted(Path(tdsv.__file__).parent.rglob("*.py"))),
        "plugins": {name: sys.modules[name.partition(":")[0]].__file__ for name in _plugins(tree)},
        "external_files": {path: _external_file(path, previous) for path in external if path},
        "least_frames": max(system.min_frames for system in settings.systems.values()),
        "system_scores": [*(name for names in settings.system_scores.values() for name in names), *settings.external],
        "fusions": list(settings.new_fusions()),
    }


def plan_scoring(arguments: Namespace, exp: Path) -> Record:
    if given := [name for name in (*REMEMBERED[1:], "stage") if getattr(arguments, name) is not None]:
        raise TdsvError(f"--{given[0].replace('_', '-')} does not go with --score: the model holds its own settings")
    if (exp / "stamps").exists():
        raise TdsvError(f"--exp {exp}: holds a training run, whose scores would be lost; give another folder")
    if not (exp / "run.json").exists() and (taken := [name for name in SCORING_OUTPUTS if (exp / name).exists()]):
        raise TdsvError(f"{exp / taken[0]}: no run made it, and this one would replace it; give another --exp")
    options = {"model": users_path(arguments.model), "score": users_path(arguments.score), "set": arguments.set}
    return _common(arguments, exp) | {"options": options}


def preparation(run: Record) -> list[str] | None:
    """The command that prepares the corpus. It returns at once if that is done."""
    options = run["options"]
    if not options.get("corpus") or run["stage"]:
        return None
    source = ["--corpus-dir", options["corpus_dir"]] if options["corpus_dir"] else []
    return ["local/prepare.py", options["corpus"], options["data"], "--task", options["task"], *source]


def users_path(path: str) -> str:
    """Relative paths start where the user stood; failing that, in the recipe, as conf/paper.yaml does."""
    there = os.path.join(caller_dir(), os.path.expanduser(path))
    return os.path.realpath(path if os.path.isfile(path) and not os.path.exists(there) else there)


def _common(arguments: Namespace, exp: Path) -> Record:
    cmd = arguments.cmd or os.environ.get("tdsv_cmd", "utils/run.py")  # noqa: SIM112 (as Kaldi names them in cmd.sh)
    try:
        program, *flags = shlex.split(cmd)
    except ValueError:
        raise TdsvError(f"--cmd {cmd}: is empty, or has an unclosed quote") from None
    if not (found := shutil.which(users_path(program) if "/" in program else program)):
        raise TdsvError(f"--cmd {cmd}: there is no program {program}")
    return {"version": STAMP_VERSION, "exp": str(exp), "nj": arguments.nj, "cmd": shlex.join([found, *flags])}


def _options(arguments: Namespace, previous: Record | None) -> Record:
    """With --stage, or with --exp and no data, what is not given again is as it was."""
    options = {name: getattr(arguments, name) for name in (*REMEMBERED, "set")}
    paths = ["corpus_dir", "data", "ood_data", "config", *(["corpus"] if "." in (arguments.corpus or "") else [])]
    options |= {name: users_path(options[name]) for name in paths if options[name]}
    if options["config"]:  # the recipe's own files move with it
        options["config"] = options["config"].removeprefix(os.getcwd() + os.sep)
    source = "corpus" if arguments.corpus else "data" if arguments.data else None
    if previous and (arguments.stage is not None or (arguments.exp and not source)):
        saved = previous["options"]
        if saved["corpus"] == "synthetic" and source != "data" and saved["ood_data"] == f"{saved['data']}/ood":
            saved = saved | {"ood_data": None}  # the user never gave it
        inherited = REMEMBERED if not source or saved[source] == options[source] else ("task", "config")
        options |= {name: saved[name] for name in inherited if options[name] is None}
        options["set"] = [*(saved["set"] if options["config"] == saved["config"] else []), *arguments.set]
    if options["corpus_dir"] and not options["corpus"]:
        raise TdsvError("--corpus-dir needs --corpus NAME, to say which corpus lies there")
    return options | {"task": options["task"] or "digits", "config": options["config"] or DEFAULT_CONFIG}


def _place_corpus(options: Record, exp: Path) -> None:
    """A corpus is prepared under data/, or under the exp directory if the recipe is read-only."""
    if options["corpus"] or not options["data"]:
        options["corpus"] = options["corpus"] or "synthetic"
        folder = Path("data", f"{Path(options['corpus']).stem}-{options['task']}")
        possible = folder.exists() or os.access("data" if os.path.isdir("data") else ".", os.W_OK)
        options["data"] = os.path.realpath(folder if possible else exp / folder)
        if (options["corpus"], options["task"]) == ("synthetic", "digits"):
            options["ood_data"] = options["ood_data"] or os.path.join(options["data"], "ood")


def _external_file(path: str, previous: Record | None) -> str:
    """A relative path that an earlier run was given holds from any directory."""
    for file in users_path(path), previous["external_files"].get(path, "") if previous else "":
        if os.path.isfile(file):
            return file
    raise TdsvError(f"setting external: there is no file {path}")


def _check_directory(exp: Path, previous: Record | None, stage: int | None) -> None:
    if previous and previous["version"] > STAMP_VERSION:
        raise TdsvError(f"{exp}: was written by a newer tdsv; upgrade to go on with it")
    if previous and "score" in previous["options"]:
        raise TdsvError(f"--exp {exp}: holds the results of --score, which would be lost; give another folder")
    if previous and previous["exp"] != str(exp) and stage != 0:
        raise TdsvError(f"{exp}: was moved or copied from {previous['exp']}, where its files point; run from --stage 0")
    if not previous and stage is None and not any(exp.glob("stamps/*.started")):
        taken = [name for name in (*STAGES[0].paths, *STAGES[-1].paths) if (exp / name).exists()]
        if taken:
            raise TdsvError(f"{exp / taken[0]}: no run made it, and one would replace it; move it, or give --stage 0")


def _plugins(tree: Any) -> Iterator[str]:
    """The `module:name` values, among the modules that building the settings imported."""
    if isinstance(tree, dict):
        for value in tree.values():
            yield from _plugins(value)
    elif isinstance(tree, str) and re.fullmatch(r"[\w.]+:\w+", tree) and tree.partition(":")[0] in sys.modules:
        yield tree
