"""Models and speaker files of each released format version must keep opening, and keep their scores.

formats/1 holds tiny models of the default systems, trained on the generated corpus. Never make them again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tdsv import Speaker, Verifier

SCORES = {("1", "digits"): (-11.61, 0.833, -8.997), ("1", "passphrase"): (-38.559, -4.73, -10.629)}


def babble():
    """Two seconds of a buzz whose two formants wander, between pauses."""
    time, harmonics = np.arange(16000) / 8000, 120 * np.arange(1, 31)[:, None]
    formants = 550 + 250 * np.sin(9 * time), 1600 + 600 * np.sin(14 * time)
    gains = sum(1 / (1 + ((harmonics - formant) / 150) ** 2) for formant in formants)
    buzz = np.pad((gains * np.sin(2 * np.pi * harmonics * time)).sum(axis=0), 3000)
    return 0.05 * buzz + 1e-3 * np.sin(np.arange(len(buzz)) ** 2.0)


@pytest.mark.parametrize(("version", "task"), SCORES)
def test_stored_files_give_the_scores_that_they_gave(version, task, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "formats" / version / f"{task}.zip", tmp_path)
    speaker, prompt = Speaker.load(tmp_path / "speaker"), "1 2 3" if task == "digits" else None
    decision = Verifier(tmp_path / "model").verify(speaker, babble(), prompt, rate=8000)
    assert (decision.score, decision.voice, decision.text) == pytest.approx(SCORES[version, task], abs=0.02)
