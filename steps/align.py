#!/usr/bin/env python3
"""Stage 3: train the aligners, and align each utterance with its text or prompt.

Reads   feats/, screen/, ubm/
Writes  ali/<name>/<set>.scp  by utterance: an int vector with a state for every frame, 0 for silence
        ali/<name>/model.npz
"""

from functools import partial

from tdsv.core.utterance import Utterance
from tdsv.core.workload import batches
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries
from tdsv.experiment.sets import view
from tdsv.experiment.step import step
from tdsv.experiment.training import train_parts
from tdsv.models.aligner import Aligner

BLOCK = 128  # utterances


def alignments(aligners: dict[str, Aligner], block: tuple[dict[str, str], list[Utterance]]) -> Entries:
    scps, utterances = block
    for utterance in utterances:
        for aligner, scp in scps.items():
            yield scp, utterance.key, aligners[aligner].align(utterance)


with step(__doc__, "ali") as exp:
    aligners, sets = exp.settings.alignments, ["train", *exp.sets.with_trials]
    for aligner in aligners:
        ours = [scp for name in sets if not exp.is_supplied(scp := paths.alignments(name, aligner))]
        if 0 < len(ours) < len(sets):
            raise TdsvError(
                f"{exp.root / ours[0]}: is not yours, and our states would not match those of your other alignments; "
                f"supply {', '.join(ours)} too" + ", or --set protocol.noisy_dev=0" * (paths.NOISY_DEV in sets)
            )
    train_parts(exp, aligners, paths.ALIGNER, stage=3)

    wanted, blocks = list[str](), []
    for name in sets:
        if scps := {aligner: scp for aligner in aligners if exp.wants(scp := paths.alignments(name, aligner))}:
            part = view(exp, name, as_recorded=True)  # train's augmented copies share the alignment of their original
            wanted += scps.values()
            blocks += [(scps, block) for block in batches(part.utterances(part.in_use), BLOCK)]
    exp.write_archives(wanted, blocks, partial(alignments, aligners))
