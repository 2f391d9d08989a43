#!/usr/bin/env python3
"""Stage 0: validate the data directories, and report all their faults at once.

Reads   ROOT/{train,dev,eval} and the out-of-domain directory, as run.json names them
Writes  sets/<set>/tables.json and trials.npz; also train's enrolments, and the sets made from dev to calibrate on
"""

from tdsv.experiment.step import step

with step(__doc__, "sets") as exp:
    from tdsv.experiment.data import check_data

    check_data(exp)
