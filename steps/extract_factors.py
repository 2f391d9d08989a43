#!/usr/bin/env python3
"""Stage 6: extract each test's factors, and enrol each model.

Reads   jfa/<system>.npz, stats/, feats/
Writes  factors/<system>/<set>.scp         by test: for JFA, rows of word, component, count and factors; none
                                           if the system's `store` is false
        factors/<system>/<set>-models.scp  by model: the same, from all its takes
"""

from functools import partial
from typing import Any

from tdsv.core.utterance import Enrolment
from tdsv.core.workload import batches
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries, Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.step import step

MODELS_A_BLOCK, TESTS_A_BLOCK = 30, 128


def factors(exp: Experiment, block: tuple[str, str, list[Any]]) -> Entries:
    name, scp, items = block
    system = exp.system(name, paths.EXTRACTOR, stage=5)
    matrices = system.enroll(items) if isinstance(items[0], Enrolment) else system.extract(items)
    for item, matrix in zip(items, matrices, strict=True):
        yield scp, item.key, matrix


with step(__doc__, "factors") as exp:
    scps: list[str] = []
    blocks: list[tuple[str, str, list[Any]]] = []
    for system_name, system in exp.settings.systems.items():
        for name in "train", *exp.sets.with_trials:
            if exp.wants(scp := paths.models(name, system_name)):
                scps.append(scp)
                blocks += [(system_name, scp, block) for block in batches(view(exp, name).enrolments(), MODELS_A_BLOCK)]
            if system.store and exp.wants(scp := paths.factors(name, system_name)):
                scps.append(scp)
                tests = view(exp, name).utterances(view(exp, name).tests)
                blocks += [(system_name, scp, block) for block in batches(tests, TESTS_A_BLOCK)]
    exp.write_archives(scps, blocks, partial(factors, exp))
