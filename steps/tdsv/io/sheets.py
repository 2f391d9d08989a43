"""A table as a spreadsheet saves it: CSV with any usual separator, perhaps with a title above its header."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tdsv.errors import TdsvError

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50
Row = dict[str, str]


def read_sheet(path: Path, needed: Sequence[str], faults: list[str]) -> dict[int, Row]:
    """The rows that are not empty, by line number. Each has all named columns, under their case-folded names."""
    text = _text(path)
    for separator in SEPARATORS:
        rows = _rows(path, text, separator)
        header: list[str] = []
        with suppress(TdsvError):  # quotation marks make no sense under the wrong separator
            titles = ((line, _names(cells)) for line, cells in islice(rows, MAX_TITLE_ROWS))
            start, header = next(((line, names) for line, names in titles if set(needed) <= set(names)), (0, []))
        if header:
            return dict(_under_header(path, start, header, rows, faults))
    first = text.strip().partition("\n")[0].strip()[:80]
    raise TdsvError(f"{path}: has no header with the columns {' and '.join(needed)} (it starts {first!r}); add one")


def _text(path: Path) -> str:
    remedy = "save it from the spreadsheet as CSV UTF-8"
    try:
        content = path.read_bytes()
        if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise TdsvError(f"{path}: is a workbook; {remedy}")
        return content.decode(json.detect_encoding(content)).replace("\ufeff", "")  # UTF-8, or "Unicode text"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TdsvError(f"{path}:{line}: is not UTF-8 text, and does not say what else it is; {remedy}") from None
    except OSError as error:
        raise TdsvError(f"{path}: cannot be read: {error.strerror}") from None


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = (
        csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True),
        1,
    )
    try:
        for row in reader:
            if any(cells := [_unwrapped(cell.strip()) for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TdsvError(f"{path}:{line}: cannot be read ({error}); correct its quotation marks") from None


def _unwrapped(cell: str) -> str:
    """Some programs write ="0409", so that a spreadsheet keeps the zero."""
    return re.sub(r'^="(.*)"$', r"\1", cell) if cell.startswith("=") else cell


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.casefold() for cell in cells]


def _under_header(
    path: Path, start: int, header: list[str], rows: Iterator[tuple[int, list[str]]], faults: list[str]
) -> Iterator[tuple[int, Row]]:
    for line, cells in rows:
        if _names(cells) == header:  # of sheets that were joined
            continue
        row: Row = {}
        for name, cell in zip(header, cells + [""] * len(header), strict=False):
            if name and row.setdefault(name, cell) != cell:
                raise TdsvError(f"{path}:{start}: two columns are called {name}, and differ on line {line}; keep one")
        if any(cells[len(header) :]):
            faults.append(f"{path}:{line}: has more cells than the header; quote a cell that holds the separator")
        else:
            yield line, row
