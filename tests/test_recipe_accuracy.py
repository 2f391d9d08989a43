"""Bounds on the accuracy of the shipped settings. The speech is generated, so they serve only to catch regressions.

Each figure is the mean of dev's and eval's, since a set has just four speakers.
"""

from statistics import mean

import pytest

from recipes import results

# By run and task: the score, the imposture, the column of results.tsv, and the bound.
BOUNDS = {
    ("default_run", "digits"): [
        *((system, "sly", "eer", 3) for system in ("z-mel", "z-linear", "z-lfcc", "voice")),
        ("text", "playback", "eer", 3),
        *(("final", versus, "eer", 3) for versus in ("playback", "sly", "naive")),
        *(("final", versus, "cllr", 0.15) for versus in ("playback", "sly", "naive")),
    ],
    ("default_run", "passphrase"): [
        ("voice", "sly", "eer", 7),
        ("text", "playback", "eer", 4),
        *(("final", versus, "eer", 4) for versus in ("playback", "sly", "naive")),
        *(("final", versus, "cllr", 0.25) for versus in ("playback", "sly", "naive")),
    ],
    ("paper_run", "digits"): [
        *((system, "sly", "eer", 15) for system in ("gmm-ubm", "z-forced", "z-forced-cosine")),
        *((system, "sly", "eer", 20) for system in ("z-global", "z-local", "z-local-fused")),
        ("y-local", "sly", "eer", 33),
        ("final", "sly", "eer", 11),
    ],
    ("paper_run", "passphrase"): [
        ("s-ti", "sly", "eer", 4),
        ("s-td", "sly", "eer", 4),
        *(("final", versus, "eer", 8) for versus in ("playback", "sly", "naive")),
        *(("final", versus, "cllr", 0.3) for versus in ("playback", "sly", "naive")),
    ],
}


@pytest.mark.parametrize(("run", "task"), BOUNDS)
def test_the_shipped_settings_stay_accurate(request, run, task):
    rows = [row for row in results(request.getfixturevalue(run)(task).exp) if row["gender"] == "all"]
    exceeded = []
    for system, versus, column, bound in BOUNDS[run, task]:
        figure = mean(float(row[column]) for row in rows if (row["system"], row["versus"]) == (system, versus))
        exceeded += [f"{system} against {versus}: {column} {figure:.2f} > {bound}"] * (figure > bound)
    assert not exceeded
