"""`--from EXP`: a new exp directory that starts with EXP's outputs and stamps, and shares the large files on disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.ledger import Ledger
from tdsv.experiment.lock import is_locked
from tdsv.experiment.stages import LAST
from tdsv.experiment.stamps import STAMP_VERSION, read_run, stamp_file, stamped_sources
from tdsv.io.files import written_whole
from tdsv.io.records import Record, read_json, write_json


def share_outputs(origin: Path, run: Record) -> None:
    """The stages then redo what differs, as they would in EXP itself.

    Runs replace files and never write into them, so a hard link keeps its content whatever becomes of EXP.
    """
    root, theirs = Path(run["exp"]), read_run(origin)
    if (root / paths.RUN).exists():
        return
    if is_locked(origin):
        raise TdsvError(f"--from {origin}: a run is using it; wait for that one")
    if theirs["version"] < STAMP_VERSION or theirs["exp"] != str(origin):
        print(f"{origin} was moved, or made by an earlier version: its settings are taken, but none of its outputs")
        return
    old, new = Ledger(origin, theirs["cwd"]), Ledger(root, run["cwd"])
    users = [
        name
        for number in range(LAST)
        for target in stamped_sources(origin, number).values()
        for name in target["users"]
    ]
    made = {name: entry for name, entry in old.made.items() if not entry[0].startswith(f"{LAST}:")}
    new.made |= made
    new.save()  # first, so that no file of an interrupted copy passes for the user's
    names = [*made, *users]
    arks = [ark for scp in names for ark in old.arks(scp) if not os.path.isabs(ark)]
    for name in dict.fromkeys([*names, *arks]):
        if (origin / name).is_file() and not os.path.lexists(root / name):
            _share(origin, root, name, link=name.endswith((".ark", ".npz")) and old.state(name) == "ours")
    for number in range(LAST):
        if stamp := read_json(stamp_file(origin, number, "started")):
            write_json(stamp_file(root, number, "started"), stamp)
            write_json(stamp_file(root, number, "unchecked"), {})
    write_json(root / paths.RUN, run)


def _share(origin: Path, root: Path, name: str, link: bool) -> None:
    """Link the file if asked and able to, or else copy it.

    Small files are copied, since people edit them in place. So are a user's archives: Kaldi's programs write into them.
    """
    source, target = origin / name, root / name
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        with suppress(OSError):  # another file system
            return os.link(source.resolve(), target)
    with source.open("rb") as content, written_whole(target, "wb") as stream:
        if name.endswith(".scp"):
            stream.write(content.read().replace(os.fsencode(f" {origin}/"), os.fsencode(f" {root}/")))
        else:
            shutil.copyfileobj(content, stream)
