#!/usr/bin/env python3
"""Stage 5: train each system's extractor: JFA's subspaces, by EM with minimum divergence.

Reads   stats/<name>/{train,ood}.scp, and the models of stages 2 to 4
Writes  jfa/<system>.npz
"""

from tdsv.experiment.step import step

with step(__doc__, "jfa") as exp:
    from tdsv.experiment.training import train_systems

    train_systems(exp)
