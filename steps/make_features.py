#!/usr/bin/env python3
"""Stage 1: each front end's features. The main one's are raw cepstra, with the log energy in column 0.

Reads   sets/, and the audio
Writes  feats/<set>/feats.scp         by utterance: (frames, cepstra), as from compute-plp-feats or compute-mfcc-feats
        feats/<set>/feats-<name>.scp  the same from each further front end
        feats/<set>/snr.scp           by utterance: the Wiener-residual SNR in dB, as a vector of one
        feats/<set>/unreadable.json   with audio.skip_unreadable: the reason, by utterance
"""

from functools import partial

import numpy as np

from tdsv.core.workload import batches, by_size, grouped
from tdsv.data.conditions import degraded
from tdsv.data.scrambled import scrambled
from tdsv.errors import TdsvError, refuse
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries, Experiment
from tdsv.experiment.step import step
from tdsv.io.audio import Source, read_many
from tdsv.io.records import read_json, write_json
from tdsv.parts import MAIN

BLOCK = 100  # utterances
EDITS = {paths.NOISY_TRAIN: degraded, paths.NOISY_DEV: degraded, paths.SCRAMBLED: scrambled}  # by set


def distinct_audio(exp: Experiment, name: str) -> list[tuple[list[str], Source]]:
    """Each audio of a set once, with its keys. Segments of one recording come together, and share its decoding."""
    sources, digests = exp.data(name).sources, read_json(exp.root / paths.audio_digests(name))
    groups = grouped(sources, lambda key: digests.get(key, key)).values()
    return sorted(((keys, sources[keys[0]]) for keys in groups), key=lambda one: (one[1].location, one[1].channel or 0))


def features(exp: Experiment, block: tuple[str, list[str], list[tuple[list[str], Source]]]) -> Entries:
    name, frontends, sources = block
    conditions = exp.data(name).conditions if name in EDITS else {}
    main, rate = exp.settings.frontend, exp.settings.audio.rate
    recordings = read_many((source for _, source in sources), rate, exp.settings.audio.declip)
    audio = zip((keys for keys, _ in sources), recordings, strict=True)
    for group in by_size(audio):
        entries = []
        for keys, samples in group:
            if isinstance(samples, TdsvError):  # go on, so that all faults are reported at once
                yield from ((paths.unreadable(name), key, str(samples)) for key in keys)
                samples = np.empty(0, np.float32)
            if keys[0] in conditions:
                samples = EDITS[name](samples, rate, conditions[keys[0]])
            for frontend in frontends:
                if frontend == MAIN:
                    raw, snr = main.analyse(samples, rate)
                    entries += [(paths.snr(name), key, np.array([snr])) for key in keys]
                else:
                    raw = exp.settings.frontends[frontend].raw(samples, rate, frames_like=main)
                entries += [(paths.features(name, frontend), key, raw) for key in keys]
        yield from entries


with step(__doc__, "feats") as exp:
    scps, blocks = [], []
    for name in exp.sets.with_audio:
        if frontends := [one for one in exp.settings.frontends if exp.wants(paths.features(name, one))]:
            scps += [paths.features(name, one) for one in frontends] + [paths.snr(name)] * (MAIN in frontends)
            blocks += [(name, frontends, block) for block in batches(distinct_audio(exp, name), BLOCK)]
    notes = exp.write_archives(scps, blocks, partial(features, exp))

    unreadable = {name: notes.get(paths.unreadable(name), {}) for name in exp.sets.with_audio}
    faults = [f"{name}/wav.scp: {key}: {reason}" for name, own in unreadable.items() for key, reason in own.items()]
    if faults and not exp.settings.audio.skip_unreadable:
        refuse(["some audio is unreadable; mend it, or go on without it: --set audio.skip_unreadable=true", *faults])
    for name, reasons in unreadable.items():
        if reasons and paths.features(name) in scps:
            write_json(exp.root / paths.unreadable(name), reasons)
        elif new := reasons.keys() - read_json(exp.root / paths.unreadable(name)).keys():
            raise TdsvError(f"{name}/wav.scp: {min(new)} was read before, but now {reasons[min(new)]}")
