"""What each part of the settings is made of: its own settings, its code, and the other parts that it uses."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from tdsv.config.building import plain
from tdsv.config.settings import Settings
from tdsv.experiment.code import code_digests, digest
from tdsv.io.records import Record

NAMED = "frontends", "ubms", "alignments", "statistics", "systems"  # each may use those before it
SINGLE = "audio", "vad", "speech", "protocol", "score_norm", "decision", "results"
REFERENCES = {"frontend": "frontends", "ubm": "ubms", "alignment": "alignments"}
REFERENCES |= {"statistics": "statistics", "ood_statistics": "statistics"}
SCORING_SETTINGS = "backend", "also", "normalise", "top"  # of our systems: training and extraction ignore them


def describe_parts(settings: Settings, options: Record) -> dict[str, Record]:
    """By dotted name. `scoring.NAME` is the system `systems.NAME` with its back ends."""
    parts = {name: _described(getattr(settings, name)) for name in SINGLE}
    parts |= {f"external.{name}": _described(part) for name, part in settings.external.items()}
    data = [options["data"], options["ood_data"], *([] if settings.protocol.make_eval else ["no eval"])]
    parts |= {"task": _described(settings.task), "data": _described(data)}
    parts["noise"] = _described([settings.protocol.noisy_train, settings.protocol.noisy_dev])
    parts["fusions"] = _described(settings.new_fusions())
    # These decide which utterances are long enough to use.
    states = max((aligner.states for aligner in settings.alignments.values()), default=0)
    parts["min_frames"] = _described([states, max(system.min_frames for system in settings.systems.values())])
    for number, section in enumerate(NAMED):
        earlier = {name: getattr(settings, name) for name in NAMED[:number]}
        for name, part in getattr(settings, section).items():
            ignored = SCORING_SETTINGS if section == "systems" and not _is_users(part) else ()
            parts[f"{section}.{name}"] = _described(part, earlier, ignored)
            if section == "systems":
                parts[f"scoring.{name}"] = _described(part, earlier)
    return parts


def _described(part: Any, earlier: Mapping[str, Mapping[str, Any]] = {}, ignored: Sequence[str] = ()) -> Record:
    tree, pieces = plain(part, defaults=False), list(_pieces(part, ignored))
    modules = {type(piece).__module__ for piece in pieces}
    library, code = code_digests(sys.modules[module].__file__ or "" for module in modules)
    # A user's class can ask an utterance for anything, and can read a file that one of its settings names.
    is_users = any(map(_is_users, pieces))
    values = [(item.name, getattr(piece, item.name)) for piece in pieces for item in fields(piece) if item.init]
    if is_users:
        code += digest(value for _, value in values if isinstance(value, str))
    uses = [
        f"{section}.{name}"
        for section, names in earlier.items()
        for name in names
        if is_users or any(REFERENCES.get(key, section) == section and _names(value, name) for key, value in values)
    ]
    tree = {key: value for key, value in tree.items() if key not in ignored} if ignored else tree
    return {"settings": tree, "library": library, "code": code, "uses": uses}


def _is_users(part: Any) -> bool:
    return not type(part).__module__.startswith("tdsv.")


def _names(value: Any, name: str) -> bool:
    return value == name or (isinstance(value, tuple) and name in value)


def _pieces(part: Any, ignored: Sequence[str] = ()) -> Iterator[Any]:
    """The part, and the parts that are written inside it."""
    if is_dataclass(part):
        yield part
        part = {item.name: getattr(part, item.name) for item in fields(part) if item.init and item.name not in ignored}
    for inner in part.values() if isinstance(part, dict) else ():
        yield from _pieces(inner)
