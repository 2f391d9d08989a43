#!/usr/bin/env python3
"""Stage 10: export all that `tdsv verify` needs, once it has given this run's scores from audio alone.

Reads   the models of stages 2 to 9, and the audio of a few dev trials
Writes  model/  or, if a swapped step makes the scores differ, only a message that says so
"""

from tdsv.experiment.step import step

with step(__doc__, "report") as exp:
    from tdsv.experiment.export import export_model

    export_model(exp)
