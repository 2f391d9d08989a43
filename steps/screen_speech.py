#!/usr/bin/env python3
"""Stage 2: find the utterances that cannot be used, such as silence, noise, tones and train's wrong texts.

Reads   feats/<set>/{feats,vad}.scp
Writes  screen/<set>.json  each utterance's frames and voiced frames, and the reason for each unusable one
"""

from functools import partial

from tdsv.core.utterance import TrainingData, Utterance
from tdsv.core.workload import batches
from tdsv.errors import Reason
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import Stored
from tdsv.experiment.step import log, step
from tdsv.frontend.quality import unusable
from tdsv.io.records import read_json, write_json

BLOCK = 2000  # utterances
MAX_LISTED = 50


def screen(exp: Experiment, block: tuple[str, list[str]]) -> list[tuple[str, int, int, Reason | None]]:
    """For each utterance: its key, frames and voiced frames, and the reason if it is unusable."""
    stored, speech, rows = Stored(exp, block[0]), exp.settings.speech, []
    for key in block[1]:
        raw, voiced = stored.cepstra_and_voicing(key)
        reason = unusable(raw, voiced, speech.least_seconds, speech.wideband, speech.other_sounds)
        rows.append((key, len(raw), int(voiced.sum()), reason))
    return rows


def not_as_written(exp: Experiment, keys: list[str]) -> dict[str, str]:
    """The reason for each of these train utterances that does not say its text."""
    from tdsv.models.transcripts import mistranscribed

    data, vocabulary, stored = exp.data("train"), exp.corpus["vocabulary"], Stored(exp, "train", remember=True)
    utterances = [Utterance(key, stored, tuple(map(vocabulary.index, data.words[key]))) for key in keys]
    wrong = [item.key for item in mistranscribed(TrainingData(utterances, len(vocabulary), map_jobs=exp.map_jobs))]
    if wrong:
        lines = [f"    {key}: {' '.join(data.words[key])}: {data.sources[key].location}" for key in wrong[:MAX_LISTED]]
        lines += [f"    and more, which {paths.screening('train')} names"] * (len(wrong) > MAX_LISTED)
        heading = f"train: {len(wrong)} utterances do not say their text, and are left out; correct these lines:"
        log.warning("\n".join([heading, *lines]))
    return dict.fromkeys(wrong, "the audio does not say its text")


with step(__doc__, "screen") as exp:
    sets = [name for name in exp.sets.with_audio if exp.wants(paths.screening(name))]
    blocks = [(name, keys) for name in sets for keys in batches(list(exp.data(name).sources), BLOCK)]
    results = exp.workload(blocks).map(partial(screen, exp))
    for name in sets:
        rows = [row for block, result in zip(blocks, results, strict=True) if block[0] == name for row in result]
        unreadable = read_json(exp.root / paths.unreadable(name))
        reasons = {key: unreadable.get(key, reason) for key, _, _, reason in rows if reason}
        if reasons and not exp.data(name).conditions:  # some of our own noisy copies are bound to be
            log.warning(f"{name}: {len(reasons)} of {len(rows)} utterances are unusable; see {paths.screening(name)}")
        if name == "train" and exp.settings.task == "digits" and exp.settings.speech.check_text:
            reasons |= not_as_written(exp, [key for key, _, _, reason in rows if not reason])
        frames = {key: [total, voiced] for key, total, voiced, _ in rows}
        write_json(exp.root / paths.screening(name), {"frames": frames, "unusable": reasons})
