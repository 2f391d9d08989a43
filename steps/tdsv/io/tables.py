"""Kaldi's text tables: a key and a value on each line."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.io.files import written_whole

BLOCK_CHARACTERS = 1 << 18  # small enough that a block's words stay in cache


class Table(dict[str, str]):
    """A table's values by key, in the file's order. It remembers its lines, for messages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[str, int] = {}

    def at(self, key: str) -> str:
        return f"{self.path}:{self.lines[key]}" if key in self.lines else str(self.path)


def text_blocks(path: Path) -> Iterator[str]:
    """A UTF-8 file in blocks of whole lines, each ending in a newline."""
    not_text = TdsvError(f"{path}: is not UTF-8 text; save it as UTF-8, or convert it with iconv")
    try:
        with open(path, encoding="utf-8") as stream:
            while block := stream.read(BLOCK_CHARACTERS) + stream.readline():
                if "\0" in block:
                    raise not_text
                # Files that were joined with cat have byte-order marks in the middle too.
                yield block.replace("\ufeff", "").removesuffix("\n") + "\n"
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10].decode("utf-8", "replace")
        raise TdsvError(f"{not_text} (near {near!r})") from None
    except OSError as error:
        raise TdsvError(f"{path}: cannot be read: {error.strerror}") from None


def read_table(path: Path, faults: list[str], form: str = "key value...") -> Table:
    """Read a table, adding its bad lines to `faults`. Raises only if the file cannot be read as text.

    `form` names the fields for messages, and sets their number: `[name]` is optional, `name...` takes the rest.
    """
    fields = form.split()
    least = sum(not field.startswith("[") for field in fields)
    most = float("inf") if "..." in form else len(fields)
    table = Table(path)
    for number, line in enumerate("".join(text_blocks(path)).split("\n"), 1):
        if not (words := line.split()):
            continue
        key = words[0]
        value = line.strip()[len(key) :].lstrip()
        if not least <= len(words) <= most:
            faults.append(f"{path}:{number}: cannot read {line.strip()[:80]!r}; write `{form}`, separated by spaces")
        elif key not in table:
            table[key], table.lines[key] = value, number
        elif table[key].split() != words[1:]:
            faults.append(f"{path}:{number}: {key} has another value on line {table.lines[key]}; keep one of the two")
    return table


def write_tables(path: Path, tables: Mapping[str, Mapping[str, str]]) -> None:
    """Write each table to the file of its name in the directory `path`, sorted as Kaldi wants."""
    for name, table in tables.items():
        with written_whole(path / name) as stream:
            for key, value in sorted(table.items()):
                if key.split() != [key] or "\n" in value or "\r" in value:
                    raise TdsvError(
                        f"{path / name}: {key!r}: ids cannot hold spaces, nor values line breaks; rename it"
                    )
                stream.write(f"{key} {value}\n")
