"""Stage 1: cepstra and voicing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np

from tdsv.core.utterance import MAIN
from tdsv.core.workload import batches
from tdsv.errors import TdsvError, refuse
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries, Experiment
from tdsv.experiment.stamps import read_json, write_json
from tdsv.io.audio import Source, read_many

BLOCK = 100  # utterances
GATHERED_BYTES = 1 << 20
UNREADABLE = "feats/unreadable.json"
Block = tuple[str, list[tuple[str, Source]]]
T = TypeVar("T")


def make_features(exp: Experiment) -> None:
    scps, blocks = [], []
    for name in exp.audio_sets:
        own = [scp for frontend in exp.settings.frontends if not exp.supplied(scp := paths.cepstra(name, frontend))]
        if own:
            # In the order of their recordings, so that the segments of one are decoded together.
            sources = sorted(exp.data(name).sources.items(), key=lambda item: (item[1].location, item[1].channel or 0))
            scps += [*own, paths.snr(name)]
            blocks += [(name, block) for block in batches(sources, BLOCK)]
    # Jobs leave their faults in files and go on, so that all are reported at once.
    with TemporaryDirectory(dir=exp.root / "feats", prefix=".faults.") as folder:
        exp.write_archives(scps, blocks, partial(_cepstra, exp, Path(folder)))
        faults = [read_json(path) or {} for path in Path(folder).iterdir()]
    unreadable = dict(sorted(item for block in faults for item in block.items()))
    if unreadable and not exp.settings.audio.skip_unreadable:
        heading = "some audio is unreadable; mend it, or go on without it: --set audio.skip_unreadable=true"
        refuse([heading, *(f"{place}: {reason}" for place, reason in unreadable.items())])
    if unreadable:
        write_json(exp.root / UNREADABLE, unreadable)


def listing(name: str, key: str) -> str:
    """An utterance's name in messages, and in the file of unreadable audio."""
    return f"{name}/wav.scp: {key}"


def compute_vad(exp: Experiment) -> None:
    sets = [name for name in exp.audio_sets if not exp.supplied(paths.voicing(name))]
    blocks = [(name, keys) for name in sets for keys in batches(list(exp.archive(paths.cepstra(name), 1)), 20 * BLOCK)]
    exp.write_archives(map(paths.voicing, sets), blocks, partial(_voicing, exp))


def _cepstra(exp: Experiment, notes: Path, block: Block) -> Entries:
    (name, sources), frontends, rate, faults = block, exp.settings.frontends, exp.settings.audio.rate, {}
    main, others = exp.settings.frontend, frontends.keys() - {MAIN}
    audio = zip((key for key, _ in sources), read_many((source for _, source in sources), rate), strict=True)
    for group in _gathered(audio):
        entries = []
        for key, samples in group:
            if isinstance(samples, TdsvError):
                faults[listing(name, key)] = str(samples)
                samples = np.empty(0, np.float32)
            raw, snr = main.analyse(samples, rate)
            entries += [(paths.cepstra(name), key, raw), (paths.snr(name), key, np.array([snr]))]
            entries += [
                (paths.cepstra(name, other), key, frontends[other].raw(samples, rate, main)) for other in others
            ]
        yield from entries
    if faults:
        write_json(notes / os.urandom(8).hex(), faults)


def _gathered(items: Iterable[tuple[str, T]]) -> Iterator[list[tuple[str, T]]]:
    """Keyed arrays, some at a time. Reading, computing and writing by turns would evict one another's code."""
    group, size = [], 0
    for item in items:
        group.append(item)
        if (size := size + getattr(item[1], "nbytes", 0)) > GATHERED_BYTES:
            yield group
            group, size = [], 0
    yield group


def _voicing(exp: Experiment, block: tuple[str, Sequence[str]]) -> Entries:
    name, keys = block
    cepstra, scp, vad = exp.archive(paths.cepstra(name), 1), paths.voicing(name), exp.settings.vad
    for group in _gathered((key, cepstra[key]) for key in keys):
        yield from [(scp, key, vad.voiced(raw).astype(np.float32) if len(raw) else np.empty(0)) for key, raw in group]
