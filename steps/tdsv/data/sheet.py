"""A sheet of recordings, as the tables of a data directory. Their faults are then reported at the sheet's lines."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from tdsv.data.words import word_parser
from tdsv.errors import TdsvError
from tdsv.io.sheets import Row, read_sheet
from tdsv.io.tables import Table, read_table

NEEDED, OPTIONAL = ("path", "speaker"), ("text", "session", "gender")
WHOLE_NUMBER = re.compile(r"[1-9]\d*|[1-9]\d{0,2}(,\d{3})+")
# What a spreadsheet makes of digits that it takes for a number or a date: 1.74E+09, 409.0, 04/05/2009.
REWRITTEN = re.compile(r"\d([.,]\d+)?[eE]\+?\d+|\d+\.\d+|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|(19|20)\d\d-\d\d-\d\d")


def sheet_tables(path: Path, task: str, faults: list[str]) -> dict[str, Table]:
    """`wav.scp`, `utt2spk`, `text`, `utt2session` and `spk2gender`. An utterance's id is its speaker and file name."""
    tables = {name: Table(path) for name in ("wav.scp", "utt2spk", "text", "utt2session", "spk2gender")}

    def put(name: str, key: str, value: str, line: int) -> None:
        if value and key not in tables[name]:
            tables[name][key], tables[name].lines[key] = value, line

    rows, repeats = _recordings(path, faults), Counter[str]()
    has_text = any(row["text"] for _, row in rows)
    for line, row in rows:
        speaker, gender = row["speaker"], row["gender"]
        key = stem = f"{speaker}-{_as_id(Path(row['path']).stem)}"
        while key in tables["wav.scp"]:
            repeats[stem] += 1
            key = f"{stem}-{repeats[stem]}"
        put("wav.scp", key, row["path"], line)
        put("utt2spk", key, speaker, line)
        put("text", key, row["text"], line)
        put("utt2session", key, row["session"] and f"{speaker}-{row['session']}", line)
        put("spk2gender", speaker, gender, line)
        if has_text and not row["text"]:
            tables["text"].lines[key] = line
        if gender and tables["spk2gender"][speaker][0] != gender[0]:
            earlier = tables["spk2gender"].lines[speaker]
            faults.append(f"{path}:{line}: {speaker} has another gender on line {earlier}; correct it, or the name")
    if not rows:
        raise TdsvError(f"{path}: lists no recordings; add a row for each, with its path and speaker")
    if task == "digits" and not has_text:
        raise TdsvError(f"{path}: has no text, which digits need; add that column, or give --task passphrase")
    if task == "digits":
        faults += _damaged_numbers(tables["text"])
    return tables


def is_unsplit(path: Path) -> bool:
    """Whether it is a sheet or one data directory, and not a root that holds the sets."""
    return path.is_file() or ((path / "wav.scp").exists() and not (path / "train" / "wav.scp").exists())


def likely_task(path: Path) -> str:
    """Of a sheet or one data directory. Speakers repeat a pass-phrase, and seldom repeat a prompt."""
    if path.is_file():
        said = [(row["speaker"], row.get("text", "")) for row in read_sheet(path, NEEDED, []).values()]
    else:
        files = path / "utt2spk", path / "text"
        speakers, text = (read_table(file, []) if file.exists() else Table(file) for file in files)
        said = [(speaker, text.get(key, "")) for key, speaker in speakers.items()]
    parse = word_parser(())
    takes = Counter((speaker, parse(typed)) for speaker, typed in said)
    texts = {words for _, words in takes}
    # Single digits are prompts, however often they are repeated.
    single_digits = len(texts) > 1 and all(len(words) == 1 and words[0].isdecimal() for words in texts)
    repeated = sum(count for count in takes.values() if count > 1) > takes.total() / 2
    return "passphrase" if (repeated or len(texts) == 1) and not single_digits else "digits"


def _recordings(path: Path, faults: list[str]) -> list[tuple[int, Row]]:
    """The tidied rows with their lines, one for each file. They are sorted, so that the sheet's order is immaterial."""
    found: dict[str, tuple[int, Row]] = {}
    for line, cells in read_sheet(path, NEEDED, faults).items():
        row = {name: _as_id(cells.get(name, "")) for name in ("speaker", "session", "gender")}
        row |= {"path": _file(cells["path"], path), "text": " ".join(cells.get("text", "").split())}
        if not (cells["path"] and row["speaker"]):
            faults.append(f"{path}:{line}: has no {'speaker' if cells['path'] else 'path'}; fill it in, or remove it")
        elif row["path"].endswith("|"):
            faults.append(f"{path}:{line}: only wav.scp may run commands; give the path of a file")
        elif (first := found.setdefault(row["path"], (line, row)))[1] != row:
            faults.append(f"{path}:{line}: {cells['path']} is described otherwise on line {first[0]}; keep one row")
    return [found[file] for file in sorted(found)]


def _file(typed: str, sheet: Path) -> str:
    file = os.path.join(os.path.dirname(os.path.abspath(sheet)), os.path.expanduser(typed))
    if "\\" in typed and not os.path.exists(file):  # written on Windows
        return _file(typed.replace("\\", "/"), sheet)
    return str(Path(file))


@lru_cache(4096)
def _as_id(name: str) -> str:
    """Names that differ only in case, spacing or invisible marks are one person's, who must stay in one set."""
    joined = "_".join(unicodedata.normalize("NFKC", name).casefold().split())
    return "".join(filter(str.isprintable, joined)).strip("_")


def _damaged_numbers(text: Table) -> Iterator[str]:
    """Digit strings that a spreadsheet took for numbers. One that lost its first zeros has an unusual length."""
    remedy = "write it again with spaces between the digits, or format the column as text first"
    parse = word_parser(())
    digits = {typed: parse(typed) for typed in set(text.values())}
    lengths = Counter(len(digits[typed]) for typed in text.values())
    with_zero = {len(said) for said in digits.values() if said[:1] == ("0",) and len(said) > 1}
    # A length must be rare to be suspect, unless 0 is in use and starts no string at all.
    times = 1 if not with_zero and any("0" in said for said in digits.values()) else 3
    for key, typed in text.items():
        length = len(digits[typed])
        usual = max(length + 1, length + 2, key=lengths.__getitem__)
        if REWRITTEN.fullmatch(typed):
            yield f"{text.at(key)}: a spreadsheet has rewritten the digits as {typed}; {remedy}"
        elif WHOLE_NUMBER.fullmatch(typed) and length not in with_zero and lengths[usual] > times * lengths[length]:
            yield f"{text.at(key)}: {typed} may have lost a leading zero, since most have {usual} digits; {remedy}"
