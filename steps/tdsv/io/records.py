"""The JSON files in which a run keeps its plan, stamps and other records."""

import json
from pathlib import Path
from typing import Any

from tdsv.errors import TdsvError
from tdsv.io.files import written_whole

Record = dict[str, Any]


def read_json(path: Path) -> Record:
    """Empty if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise TdsvError(f"{path}: is damaged, or no run made it; move it away, and run from --stage 0") from None


def write_json(path: Path, record: Record) -> None:
    with written_whole(path) as stream:
        stream.write(json.dumps(record))
