"""Google's Speech Commands (Warden, 2018; CC BY 4.0): its digits, and its own division of the speakers."""

from collections.abc import Collection
from pathlib import Path

from tdsv.corpora.description import Description
from tdsv.corpora.protocol import SETS
from tdsv.errors import TdsvError
from tdsv.io.tables import text_blocks

URL = "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz"
SHA256 = "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58"
RATE = 16000
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
LISTS = {"validation_list.txt": "dev", "testing_list.txt": "eval"}


def describe(files: Collection[Path], handsets: bool, seed: int) -> Description:
    """A copy may hold only some of the digits. Most speakers who say a digit often say it five times."""
    present = {path.parent.name for path in files}
    words = {word: word for word in DIGITS if word in present} or {word: word for word in DIGITS}
    return Description("{word}/{speaker}_nohash_{take}", words, {}, {}, takes=5, handsets=handsets, seed=seed)


def held_out(files: Collection[Path]) -> dict[str, str]:
    """Speakers' sets, from a table `sets` or else from the corpus's lists of validation and test files."""
    tables = {path.name: path for path in files if path.name in ("sets", *LISTS)}
    if "sets" not in tables:
        listed = ((line, role) for name, role in LISTS.items() if name in tables for line in _lines(tables[name]))
        return {Path(line.strip()).name.partition("_nohash_")[0]: role for line, role in listed if line.strip()}
    roles = {}
    for number, fields in enumerate(map(str.split, _lines(tables["sets"])), 1):
        if len(fields) == 2 and fields[1] in SETS:
            roles[fields[0]] = fields[1]
        elif fields:
            raise TdsvError(f"{tables['sets']}:{number}: expected a speaker, and then train, dev or eval")
    return roles


def _lines(path: Path) -> list[str]:
    return "".join(text_blocks(path)).splitlines()
