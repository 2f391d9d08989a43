#!/usr/bin/env python3
"""Stage 2: find the utterances that cannot be used, such as silence, noise and tones.

Reads   feats/<set>/{feats,vad}.scp
Writes  screen/<set>.json  each utterance's frames and voiced frames, and the reason for each unusable one
"""

from tdsv.experiment.step import step

with step(__doc__, "screen") as exp:
    from tdsv.experiment.screening import screen_speech

    screen_speech(exp)
