"""From run.sh's options to a plan: the record of a run that its stages and steps read."""

import os
import shlex
import shutil
from argparse import Namespace
from pathlib import Path

from tdsv.config.checks import check_settings
from tdsv.config.loading import merged, parse_assignment, resolve
from tdsv.config.settings import Settings
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.dependencies import describe_parts
from tdsv.experiment.encoder import at_data_rate, with_encoder
from tdsv.experiment.options import default_task, users_path
from tdsv.experiment.stages import STAGES
from tdsv.experiment.stamps import STAMP_VERSION, read_run
from tdsv.experiment.targets import MODEL_FILES, OTHER_MODEL_FILES, REPORT_FILES, score_target
from tdsv.inference.model_files import ModelFiles
from tdsv.io.records import Record

DEFAULT_CONFIG = "conf/default.yaml"
REMEMBERED = "task", "corpus", "corpus_dir", "data", "ood_data", "config", "encoder"
ADJUSTABLE = "audio.channel", "audio.skip_unreadable", "decision."


def plan_training(arguments: Namespace) -> Record:
    exp, previous = arguments.exp, read_run(arguments.exp)
    if previous and "model" in previous["options"]:
        raise TdsvError(f"--exp {exp}: holds {_kind(previous)}, which would be lost; give another folder")
    if previous and previous["exp"] != str(exp) and arguments.stage != 0:
        raise TdsvError(f"{exp}: was moved or copied from {previous['exp']}, where its files point; run from --stage 0")
    if arguments.origin:
        previous = _origin(Path(arguments.origin), exp)
    options, accepted = _options(arguments, previous.get("options"))
    _place_corpus(options, exp)
    _check_apart(options, exp)
    with_ood, encoder = bool(options["ood_data"]), options["encoder"]
    tree = resolve(
        Path(options["config"]), Path(DEFAULT_CONFIG), options["task"], with_ood, options["set"], bool(encoder)
    )
    settings = Settings(options["task"], with_encoder(tree, encoder) if encoder else tree)
    check_settings(settings, with_ood)
    external = [path for entry in settings.external.values() for path in (entry.embeddings, *entry.scores.values())]
    return (
        _common(arguments)
        | described(settings, options)
        | {
            "accepted": accepted,
            "stage": arguments.stage,
            "stop_stage": arguments.stop_stage,
            "external_files": {path: _external_file(arguments.caller, path, previous) for path in external if path},
        }
    )


def described(settings: Settings, options: Record) -> Record:
    """What the stages need to know of the settings, so that they need not build the parts to check their stamps."""
    return {
        "options": options,
        "settings": settings.complete_tree(),
        "parts": describe_parts(settings, options),
        "scores_by_system": settings.system_scores,
        "system_scores": [*(name for names in settings.system_scores.values() for name in names), *settings.external],
        "fusions": list(settings.new_fusions()),
    }


def suited_to_data(run: Record) -> Record:
    """The plan at the rate that the data allows, which is known only once a corpus has been prepared."""
    options = run["options"]
    settings = Settings(options["task"], run["settings"])
    if not settings.speech.wideband:
        return run
    settings = at_data_rate(settings, Path(options["data"]), run["cwd"])
    print(f"  the audio is used at {settings.audio.rate} Hz", flush=True)
    return run | described(settings, options)


def plan_with_model(arguments: Namespace) -> Record:
    """For --score and --calibrate."""
    exp, mode, previous = arguments.exp, arguments.mode, read_run(arguments.exp)
    if given := [name for name in (*REMEMBERED[1:], "stage", "origin") if getattr(arguments, name) is not None]:
        option = given[0].replace("_", "-").replace("origin", "from")
        raise TdsvError(f"--{option} does not go with --{mode}: the model holds its own settings")
    if (previous and mode not in previous["options"]) or (exp / "stamps/0.started").exists():
        raise TdsvError(f"--exp {exp}: holds {_kind(previous)}, which would be lost; give another folder")
    settings, globs = _adjusted(ModelFiles(Path(arguments.model)).settings, arguments.set), list[str]()
    if mode == "score":
        names = [*(name for names in settings.system_scores.values() for name in names), *settings.new_fusions()]
        scores = score_target([paths.score_lines("eval"), *(paths.scores("eval", name) for name in names)], (), ())
        outputs = [*scores.outputs, *scores.reserved, *REPORT_FILES, "unusable.tsv", paths.MEASURED]
        outputs += paths.tables("eval"), paths.trials("eval")
    elif Path(arguments.model) == (exp / "model").resolve():
        raise TdsvError(f"--exp {exp}: the new model would replace --model; give another folder")
    else:
        outputs, globs = [*MODEL_FILES, "rates.tsv", "unusable.tsv"], list(OTHER_MODEL_FILES)
    options = {"model": arguments.model, mode: getattr(arguments, mode), "set": arguments.set, "task": settings.task}
    return _common(arguments) | {"options": options, "settings": settings.tree, "outputs": outputs, "globs": globs}


def _adjusted(settings: Settings, assignments: list[str]) -> Settings:
    """A model's settings, with those `--set` values that leave its trained parts valid."""
    tree = settings.tree
    for assignment in assignments:
        if not assignment.startswith(ADJUSTABLE):
            raise TdsvError(f"--set {assignment}: with --model, only {', '.join(ADJUSTABLE)}* can be set")
        tree = merged(tree, parse_assignment(assignment))
    return Settings(settings.task, tree)


def _kind(run: Record) -> str:
    modes = [mode for mode in ("score", "calibrate") if mode in run.get("options", ())]
    return f"the results of --{modes[0]}" if modes else "a training run"


def settings_in_force(run: Record) -> str:
    options = run["options"]
    line = shlex.join(["--config", options["config"], *(word for one in options["set"] for word in ("--set", one))])
    kept = [one.partition("=")[0] for one in options["set"] if one in run["accepted"]["set"]]
    return f"settings: {line}" + (
        f"\n  kept from the last run: {', '.join(kept)}; --set NAME= forgets one" if kept else ""
    )


def preparation(run: Record) -> list[str] | None:
    """The command that prepares the corpus. It returns at once if that is done."""
    options = run["options"]
    if not options.get("corpus") or run["stage"]:
        return None
    source = ["--corpus-dir", options["corpus_dir"]] if options["corpus_dir"] else []
    return ["local/prepare.py", options["corpus"], options["data"], "--task", options["task"], *source]


def _common(arguments: Namespace) -> Record:
    cmd = arguments.cmd or os.environ.get("tdsv_cmd", "utils/run.py")  # noqa: SIM112 (as Kaldi names them in cmd.sh)
    try:
        program, *flags = shlex.split(cmd)
    except ValueError:
        raise TdsvError(f"--cmd {cmd}: is empty, or has an unclosed quote") from None
    if not (found := shutil.which(users_path(arguments.caller, program) if "/" in program else program)):
        raise TdsvError(f"--cmd {cmd}: there is no program {program}")
    places = {"exp": str(arguments.exp), "cwd": arguments.caller}
    return {"version": STAMP_VERSION, **places, "nj": arguments.nj, "cmd": shlex.join([found, *flags])}


def _origin(origin: Path, exp: Path) -> Record:
    run = read_run(origin)
    if not run or "model" in run["options"]:
        raise TdsvError(f"--from {origin}: is not the exp directory of a training run")
    if exp.is_relative_to(origin):
        raise TdsvError(f"--exp {exp}: is or lies in {origin}, which --from leaves as it is; give another folder")
    return run


def _options(arguments: Namespace, saved: Record | None) -> tuple[Record, Record]:
    """The options in force, and the settings to go back to if a step refuses them.

    With --stage or --from, or with --exp and no data, what is not given again is as it was. Earlier --set values hold
    for as long as the data and the settings file stay the same.
    """
    options = {name: getattr(arguments, name) for name in REMEMBERED}
    if options["config"]:  # the recipe's own files move with it
        options["config"] = options["config"].removeprefix(os.getcwd() + os.sep)
    source = "corpus" if arguments.corpus else "data" if arguments.data else None
    same_data = bool(saved and (not source or saved[source] == options[source]))
    goes_on = arguments.stage is not None or arguments.origin or (arguments.exp_given and not source)
    if saved and goes_on:
        if saved["corpus"] == "synthetic" and source != "data" and saved["ood_data"] == f"{saved['data']}/ood":
            saved = saved | {"ood_data": None}  # the user never gave it
        options |= {
            name: saved.get(name)
            for name in (REMEMBERED if same_data else ("task", "config", "encoder"))
            if options[name] is None
        }
    if options["encoder"] == "none":
        options["encoder"] = None
    if options["corpus_dir"] and not options["corpus"]:
        raise TdsvError("--corpus-dir needs --corpus NAME, to say which corpus lies there")
    options |= {"task": options["task"] or default_task(options["data"]), "config": options["config"] or DEFAULT_CONFIG}
    accepted = {"config": options["config"], "set": []}
    if saved and (goes_on or (same_data and saved["task"] == options["task"])):
        accepted = {name: saved[name] for name in accepted}
    options["set"] = _assignments(accepted["set"] if accepted["config"] == options["config"] else [], arguments.set)
    return options, accepted


def _assignments(earlier: list[str], given: list[str]) -> list[str]:
    """A new value takes the place of an earlier run's, and an empty one forgets it."""
    names = {assignment.partition("=")[0].strip() for assignment in given if not assignment.rstrip().endswith("}")}
    kept = [one for one in earlier if one.partition("=")[0].strip() not in names and one not in given]
    forgotten = {f"{one.partition('=')[0]}=" for one in earlier}
    return [*kept, *(one for one in given if one not in forgotten)]


def _place_corpus(options: Record, exp: Path) -> None:
    """A corpus is prepared under data/, or under the exp directory if the recipe is read-only."""
    if options["corpus"] or not options["data"]:
        options["corpus"] = options["corpus"] or "synthetic"
        folder = Path("data", f"{Path(options['corpus']).stem}-{options['task']}")
        possible = folder.exists() or os.access("data" if os.path.isdir("data") else ".", os.W_OK)
        options["data"] = os.path.realpath(folder if possible else exp / folder)
        if (options["corpus"], options["task"]) == ("synthetic", "digits"):
            options["ood_data"] = options["ood_data"] or os.path.join(options["data"], "ood")


def _check_apart(options: Record, exp: Path) -> None:
    """Data directories are never written to."""
    for folder in (exp / name for name in ("stamps", "screen", "scores", "model", *(one.folder for one in STAGES))):
        for data in filter(None, (options["data"], options["ood_data"])):
            if Path(data).is_relative_to(folder.resolve()):
                raise TdsvError(f"--exp {exp}: a run writes to {folder}, which holds the data; give another --exp")


def _external_file(caller: str, path: str, previous: Record) -> str:
    """A relative path that an earlier run was given holds from any directory."""
    for file in users_path(caller, path), previous.get("external_files", {}).get(path, ""):
        if os.path.isfile(file):
            return file
    raise TdsvError(f"setting external: there is no file {path}")
