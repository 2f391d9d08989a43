"""Stage 1: cepstra and voicing."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tdsv.errors import TdsvError, refuse
from tdsv.io.audio import Source, read_many
from tdsv.stages import paths
from tdsv.stages.experiment import Entries, Experiment
from tdsv.utterance import MAIN
from tdsv.workload import batches

BLOCK = 100  # utterances
Block = tuple[str, list[tuple[str, Source]]]


def make_features(exp: Experiment) -> None:
    scps, blocks = [], []
    for name in exp.audio_sets:
        own = [scp for frontend in exp.settings.frontends if not exp.supplied(scp := paths.cepstra(name, frontend))]
        if own:
            # In the order of their recordings, so that the segments of one are decoded together.
            sources = sorted(exp.data(name).sources.items(), key=lambda item: (item[1].location, item[1].channel or 0))
            scps += [*own, paths.snr(name)]
            blocks += [(name, block) for block in batches(sources, BLOCK)]
    exp.write_archives(scps, blocks, partial(_cepstra, exp))


def compute_vad(exp: Experiment) -> None:
    sets = [name for name in exp.audio_sets if not exp.supplied(paths.voicing(name))]
    blocks = [(name, keys) for name in sets for keys in batches(list(exp.archive(paths.cepstra(name), 1)), 20 * BLOCK)]
    exp.write_archives(map(paths.voicing, sets), blocks, partial(_voicing, exp))


def _cepstra(exp: Experiment, block: Block) -> Entries:
    (name, sources), frontends, audio, faults = block, exp.settings.frontends, exp.settings.audio, []
    for (key, _), samples in zip(sources, read_many((source for _, source in sources), audio.rate), strict=True):
        if isinstance(samples, TdsvError):
            faults.append(f"{name}/wav.scp: {key}: {samples}")
            samples = np.empty(0, np.float32)
        raw, snr = frontends[MAIN].analyse(samples, audio.rate)
        yield paths.cepstra(name), key, raw
        yield paths.snr(name), key, np.array([snr])
        for other in frontends.keys() - {MAIN}:
            yield paths.cepstra(name, other), key, frontends[other].raw(samples, audio.rate, frontends[MAIN])
    if faults and not audio.skip_unreadable:
        refuse([*faults, "mend these, or go on without them: --set audio.skip_unreadable=true"])


def _voicing(exp: Experiment, block: tuple[str, Sequence[str]]) -> Entries:
    name, keys = block
    cepstra, scp = exp.archive(paths.cepstra(name), 1), paths.voicing(name)
    for key in keys:
        raw = cepstra[key]
        yield scp, key, exp.settings.vad.voiced(raw).astype(np.float32) if len(raw) else np.empty(0)
