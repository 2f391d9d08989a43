"""Stage 2, first step: find the audio that cannot be used, and why."""

import logging
from collections.abc import Sequence
from functools import partial

from tdsv.core.workload import batches
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.features import UNREADABLE, listing
from tdsv.experiment.sets import Stored
from tdsv.experiment.stamps import read_json, write_json
from tdsv.frontend.quality import unusable

log = logging.getLogger(__name__)
BLOCK = 2000  # utterances


def screen_speech(exp: Experiment) -> None:
    blocks = [(name, keys) for name in exp.audio_sets for keys in batches(list(exp.data(name).sources), BLOCK)]
    results = exp.workload(blocks).map(partial(_screen, exp))
    unreadable = read_json(exp.root / UNREADABLE) or {}
    for name in exp.audio_sets:
        rows = [row for block, result in zip(blocks, results, strict=True) if block[0] == name for row in result]
        reasons = {key: unreadable.get(listing(name, key), reason) for key, _, _, reason in rows if reason}
        frames = {key: [total, voiced] for key, total, voiced, _ in rows}
        write_json(exp.root / paths.screening(name), {"frames": frames, "unusable": reasons})
        if reasons:
            log.warning(f"{name}: {len(reasons)} of {len(rows)} utterances are unusable; see {paths.screening(name)}")


def _screen(exp: Experiment, block: tuple[str, Sequence[str]]) -> list[tuple[str, int, int, str | None]]:
    supplier, rows = Stored(exp, block[0]), []
    for key in block[1]:
        raw, voiced = supplier.cepstra_and_voicing(key)
        rows.append((key, len(raw), int(voiced.sum()), unusable(raw, voiced, exp.settings.speech.least_seconds)))
    return rows
