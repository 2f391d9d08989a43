#!/usr/bin/env python3
"""Stage 4: Baum-Welch statistics, from the UBM, the tied-mixture model or a forced alignment.

Reads   feats/, screen/, ubm/, ali/
Writes  stats/<name>/<set>.scp  by utterance: a row a visited component: word, component, count, first-order sums;
                                none if the extractor's `store` is false
        stats/<name>/model.npz
"""

from dataclasses import replace
from functools import partial

from tdsv.core.utterance import Utterance
from tdsv.core.workload import batches
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries, Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.step import step
from tdsv.experiment.training import load_ubms, train_parts
from tdsv.models.statistics import Collector

BLOCK = 128  # utterances


def statistics(collectors: dict[str, Collector], block: tuple[dict[str, str], list[Utterance]]) -> Entries:
    scps, utterances = block
    for utterance in utterances:
        for collector, scp in scps.items():
            yield scp, utterance.key, collectors[collector].collect(utterance)


def collect(exp: Experiment, collectors: dict[str, Collector], sets: list[str]) -> None:
    wanted, blocks = list[str](), []
    for name in sets:
        if scps := {collector: scp for collector in collectors if exp.wants(scp := paths.statistics(name, collector))}:
            part = view(exp, name)
            wanted += scps.values()
            blocks += [(scps, block) for block in batches(part.utterances(part.in_use), BLOCK)]
    exp.write_archives(wanted, blocks, partial(statistics, collectors))


with step(__doc__, "stats") as exp:
    train_parts(exp, exp.settings.statistics, paths.COLLECTOR, stage=4)
    stored = {name: collector for name, collector in exp.settings.statistics.items() if collector.store}
    collect(exp, stored, ["train", *exp.sets.with_trials])

    # The out-of-domain set's statistics come from its own UBM, before that was adapted to train.
    names = {name for system in exp.settings.systems.values() if (name := getattr(system, "ood_statistics", None))}
    for_ood = {name: replace(exp.settings.statistics[name]) for name in sorted(names)}
    for collector in for_ood.values():
        ubm = load_ubms(exp)[vars(collector)["ubm"]]
        collector.gmm, collector.frontend = ubm.ood or ubm.gmm(), ubm.frontend
    collect(exp, for_ood, ["ood"])
