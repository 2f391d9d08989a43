"""The YAML file that describes a corpus of isolated words."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tdsv.config.loading import parse_yaml
from tdsv.corpora.protocol import TAKES
from tdsv.errors import TdsvError, nearest, refuse

PLACEHOLDERS = ("speaker", "word", "take")
LEAST = {"takes": TAKES + 1, "phrase_length": 1, "seed": 0}


@dataclass(frozen=True)
class Description:
    files: str  # the end of each path, without the extension
    words: dict[str, str]  # by their label in the paths; empty for all that are found
    phrase_words: dict[str, str]  # empty for the same as `words`
    genders: dict[str, Any] | str  # by speaker, or the corpus's file that holds them
    takes: int = 10
    phrase_length: int = 2
    handsets: bool = False
    seed: int = 0
    url: str = ""
    sha256: str = ""

    @property
    def pattern(self) -> re.Pattern[str]:
        """A placeholder that recurs matches the same text each time."""
        pattern = re.escape(self.files.removeprefix("./"))
        for name in PLACEHOLDERS:
            written = re.escape(f"{{{name}}}")
            pattern = pattern.replace(written, f"(?P<{name}>[^/]+?)", 1).replace(written, f"(?P={name})")
        return re.compile(rf"/{pattern}(?:\.\w+)?$")


def read_description(path: Path) -> Description:
    tree = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(tree, dict):
        raise TdsvError(f"{path}: expected lines of `name: value`, as in conf/corpora/asc.yaml")
    given = {key: value for key, value in tree.items() if value is not None}
    refuse(
        [f"{path}: {key}: {fault}" for key, value in ({"files": ""} | given).items() if (fault := _fault(key, value))]
    )
    words = {key: _by_label(given.get(key, [])) for key in ("words", "phrase_words")}
    values: dict[str, Any] = {"genders": {}, **given, **words}
    return Description(**values)


def _fault(key: str, value: Any) -> str | None:
    known = [field.name for field in fields(Description)]
    if key not in known:
        return f"no such key; {nearest(key, known)}"
    if key in LEAST:
        return None if type(value) is int and value >= LEAST[key] else f"give a whole number, {LEAST[key]} or more"
    if key == "handsets":
        return None if isinstance(value, bool) else "give true or false"
    if key == "genders":
        return None if isinstance(value, str | dict) else "give lines of `speaker: m|f`, or the name of a file of them"
    if key == "files":
        complete = isinstance(value, str) and set(re.findall("{(.*?)}", value)) == set(PLACEHOLDERS)
        return None if complete else 'give a path in quotes with these three fields, such as "{speaker}/{word}_{take}"'
    if key in ("url", "sha256"):
        return None if isinstance(value, str) else "give text, in quotes"
    if not isinstance(value, list | dict):
        return "give a list of words, or lines of `label: word`"
    words = list(value.values() if isinstance(value, dict) else value)
    if not all(type(word) in (str, int) and len(str(word).split()) == 1 for word in words):
        return "each must be one word; put words such as no, on or 1.5 in quotes"
    return None if len(set(map(str, words))) == len(words) else "a word is given twice; remove one"


def _by_label(words: list[Any] | dict[str, Any]) -> dict[str, str]:
    pairs = words.items() if isinstance(words, dict) else zip(words, words, strict=True)
    return {str(label): str(word) for label, word in pairs}
