#!/usr/bin/env python3
"""Stage 8: score the outside systems that the setting `external` names.

Reads   each one's embeddings (an scp by utterance), or its scores (an scp by model, or `model utterance score` lines)
Writes  scores/<name>/<set>.scp
"""

from tdsv.experiment.step import step

with step(__doc__, "norm") as exp:
    from tdsv.experiment.external import import_external

    import_external(exp)
