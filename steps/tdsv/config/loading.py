"""Configuration files and `--set`, merged into one tree of plain values."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from tdsv.errors import TdsvError, nearest

TASKS = "digits", "passphrase"
NAMED_PARTS = "frontends", "ubms", "alignments", "statistics", "systems", "external", "fusions"
SECTIONS = "audio", "frontend", "vad", "speech", "ubm", "protocol", "score_norm", "decision", "results", *NAMED_PARTS
LONGEST_FILE, MAX_BASES, MAX_ALIASES, DEEPEST_NAME = 1_000_000, 20, 30, 20


def resolve(
    config: Path, default: Path, task: str, with_ood: bool, assignments: Sequence[str], with_encoder: bool = False
) -> dict[str, Any]:
    """The settings of one run. A file that defines no `final` score of its own is laid over the default one."""
    conditions = {"with_ood": with_ood, "with_encoder": with_encoder}
    tree = _read(config, task, conditions)
    if not isinstance(tree.get("fusions"), dict) or "final" not in tree["fusions"]:
        tree = merged(_read(default, task, conditions), tree)
    for assignment in assignments:
        change = parse_assignment(assignment)
        _check_removals(tree, change)
        tree = merged(tree, change)
    return _without_nulls(tree)


def parse_assignment(assignment: str) -> dict[str, Any]:
    """`ubm.components=512` as a tree. The value is YAML."""
    path, _, text = assignment.partition("=")
    names = path.strip().split(".")
    if not text.strip() or not all(names) or len(names) > DEEPEST_NAME:
        raise TdsvError(f"--set {assignment}: write it as name=value, such as ubm.components=512")
    tree = parse_yaml(text, f"--set {path}")
    for name in reversed(names):
        tree = {name: tree}
    return tree


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise TdsvError(f"{where}{f':{mark.line + 1}' if mark else ''}: {cause}; it must be YAML, in UTF-8") from None


def merged(base: Any, over: Any) -> Any:
    """Mappings merge key by key, unless `over` names another type. Anything else replaces what was there."""
    if isinstance(base, str) and isinstance(over, dict):
        base = {"type": base}  # a part may be given by its type alone
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    if "type" in base and "type" in over and base["type"] != over["type"]:
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def _check_removals(tree: dict[str, Any], change: dict[str, Any]) -> None:
    """A misspelt `systems.name=null` would otherwise do nothing, and say nothing."""
    for section in NAMED_PARTS:
        parts, changes = tree.get(section), change.get(section)
        if isinstance(parts, dict) and isinstance(changes, dict):
            for name, value in changes.items():
                if value is None and name not in parts:
                    raise TdsvError(f"--set {section}.{name}: no such part to remove; {nearest(name, list(parts))}")


def _read(path: Path, task: str, conditions: dict[str, bool], depth: int = 0) -> dict[str, Any]:
    """One file, with the sections of its task and of the conditions that hold laid over the rest, over its `base`."""
    if not os.path.isfile(path) or path.stat().st_size > LONGEST_FILE or depth > MAX_BASES:
        raise TdsvError(f"{path}: no such settings file, or it is over 1 MB, or its own base")
    text = path.read_bytes().replace("\N{NO-BREAK SPACE}".encode(), b" ")  # as lines copied from a web page have
    tree = _section(parse_yaml(text, str(path)), path)
    sections = {name: _section(tree.pop(name, None), path) for name in TASKS}
    tree = merged(tree, sections[task])
    for name, holds in conditions.items():
        extra = _section(tree.pop(name, None), path)
        tree = merged(tree, extra) if holds else tree
    if (base := tree.pop("base", None)) is None:
        return tree
    beside = path.parent / str(base)
    return merged(_read(beside if os.path.exists(beside) else Path(str(base)), task, conditions, depth + 1), tree)


def _section(tree: Any, path: Path) -> dict[str, Any]:
    if not isinstance(tree, dict | None):
        raise TdsvError(f"{path}: expected lines of `name: value`, but found {str(tree)[:60]!r}")
    return tree or {}


def _without_nulls(tree: Any) -> Any:
    """`null` takes a part away, or returns a setting to its default."""
    if not isinstance(tree, dict):
        return tree
    return {key: _without_nulls(value) for key, value in tree.items() if value is not None}


class _Loader(yaml.SafeLoader):
    """Names are text, and none is given twice. Values are JSON's, with no explicit tags and no runaway aliases."""

    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self.aliases += isinstance(event, yaml.AliasEvent)
        if getattr(event, "tag", None) or self.aliases > MAX_ALIASES:
            raise yaml.MarkedYAMLError(problem="settings take no tags, and few aliases", problem_mark=event.start_mark)
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if key.tag != "tag:yaml.org,2002:merge"):
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = f"{key.value} is given twice" if isinstance(key, yaml.ScalarNode) else "a name must be text"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            key.tag, key.style = "tag:yaml.org,2002:str", '"'
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        """Numbers are decimal. YAML 1.1 would read 064 as 52, 1:30 as 90, and 1e-3 as text."""
        kind = node.tag.rpartition(":")[2]
        if kind == "int" and re.fullmatch(r"[-+]?[\d_]+", node.value):
            return int(node.value)
        if kind == "str" and not node.style and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", node.value):
            return float(node.value)
        if kind in ("int", "timestamp") or (kind == "float" and ":" in node.value):
            return node.value
        return super().construct_object(node, deep=True)  # which refuses a value that holds itself
