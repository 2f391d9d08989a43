#!/usr/bin/env python3
"""Stage 5: train each system's extractor: JFA's subspaces, by EM with minimum divergence.

Reads   stats/<name>/{train,ood}.scp, and the models of stages 2 to 4
Writes  jfa/<system>.npz
"""

from tdsv.experiment import paths
from tdsv.experiment.step import log, step
from tdsv.experiment.training import training_data

with step(__doc__, "jfa") as exp:
    # Train's utterances, and the UBMs, aligners and collectors. A system reads the statistics that it names.
    training = training_data(exp, stage=5)
    for name, system in exp.settings.systems.items():
        if exp.wants(file := paths.EXTRACTOR.format(name)):
            log.info(f"training {name} on {len(training.utterances)} utterances")
            system.train(training)
            exp.save(file, system)
