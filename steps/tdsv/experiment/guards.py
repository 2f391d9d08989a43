"""The refusals that keep a run from destroying a user's files, or from building on damaged ones."""

import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.ledger import Ledger, State
from tdsv.experiment.stages import LAST, TIMINGS_HEADER
from tdsv.experiment.targets import Target, Targets
from tdsv.io.records import Record, read_json


def check_unclaimed(run: Record) -> None:
    """Before any long work, refuse files that the first or the last stage would replace, unless --stage asks for it."""
    root, first = Path(run["exp"]), run["stage"]
    ledger, targets = Ledger(root, run["cwd"]), Targets(run)
    names = [name for number in (0, LAST) if first is None or number < first for name in targets.of(number)[0].reserved]
    if taken := [name for name in names if ledger.state(name) == "foreign"]:
        raise TdsvError(f"{root / taken[0]}: no run made it, and one would replace it; move it, or give --stage 0")
    if (timings := root / paths.TIMINGS).exists() and not TIMINGS_HEADER.encode().startswith(timings.read_bytes()[:20]):
        raise TdsvError(f"{timings}: no run made it, and one would replace it; move it, or give another --exp")


def check_replaceable(ledger: Ledger, stage: int, target: Target, states: Mapping[str, State], fault: str) -> None:
    """Refuse to make a target again if that would replace a user's file. `fault` says why the target is due."""
    check_whole(ledger, stage, states)
    remedy = f"move it away, or give --stage {stage} to replace it"
    for name, state in states.items():
        if state == "changed":
            cause = f"you changed it, and it is now out of date, since its stage {fault}"
            raise TdsvError(f"{ledger.root / name}: {cause}; {remedy}")
        its_scp_is_supplied = name.endswith(".ark") and states.get(f"{name[:-4]}.scp") == "foreign"
        if state == "foreign" and name in target.reserved and not its_scp_is_supplied:
            raise TdsvError(f"{ledger.root / name}: no run made it, and this one would replace it; {remedy}")


def check_unshared(ledger: Ledger, names: Iterable[str]) -> None:
    """Refuse to replace files in a linked folder, unless this directory's runs made them and no other one holds them.

    People link folders to a larger disk, which is fine, but also to a data directory or to another experiment.
    """
    for name in names:
        folder = (ledger.root / name).parent.resolve()
        if not folder.is_relative_to(ledger.root):
            in_other_exp = any((above / paths.LEDGER).exists() for above in (folder, *folder.parents))
            if in_other_exp or ledger.state(name) in ("foreign", "changed") or ledger.shares_with_old_place(name):
                link = next(path for path in (ledger.root / name).parents if path.is_symlink())
                cause = f"a run would replace it, but it lies behind the link {link}, so others may use it"
                raise TdsvError(f"{folder / Path(name).name}: {cause}; remove the link, or the file")


def check_whole(ledger: Ledger, stage: int, states: Mapping[str, State]) -> None:
    """Refuse a changed output that is ours with a piece missing, and so must not pass for a user's own."""
    for name, state in states.items():
        readable_name = re.sub(r"(\.[^./]*)?\.ark$", ".scp", name)  # an ark is read through its scp
        if state == "changed" and not _is_whole(ledger, readable_name):
            raise TdsvError(f"{ledger.root / name}: is cut short or damaged; run from --stage {stage}")


def _is_whole(ledger: Ledger, name: str) -> bool:
    """Files whose format shows where they end are read. Any other counts as cut short if it has become shorter."""
    from tdsv.io.archives import Archive
    from tdsv.io.dubm import read_dubm

    path = ledger.root / name
    shorter = name in ledger.made and (ledger.size(name) or 0) < ledger.made[name][1]
    try:
        if path.suffix == ".scp":
            readable = all(array is not None for array in Archive(path, start=ledger.cwd).values())
            lost_lines = shorter and all(ledger.state(ark) in ("ours", "absent") for ark in ledger.arks(name))
            return readable and not lost_lines
        if path.suffix == ".npz":
            return zipfile.ZipFile(path).testzip() is None
        if path.suffix in (".json", ".dubm"):
            return bool(read_json(path) if path.suffix == ".json" else read_dubm(path))
    except (TdsvError, zipfile.BadZipFile):
        return False
    return not shorter
