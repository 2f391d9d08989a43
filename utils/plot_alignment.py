#!/usr/bin/env python3
"""Draw an utterance's alignments over its spectrogram, with a label on each word.

Reads   EXP/ali/<alignment>/SET.scp, which stage 3 writes, and the utterance's audio
Writes  OUT, a PNG
"""

import argparse
from pathlib import Path

from tdsv.errors import plain_errors

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("exp", metavar="EXP", type=Path)
parser.add_argument("set", metavar="SET", help="train, dev or eval")
parser.add_argument("utterance", metavar="UTTERANCE")
parser.add_argument("out", metavar="OUT", type=Path)
parser.add_argument("--alignment", action="append", default=[], help="such as forced; may be repeated (default: all)")
args = parser.parse_args()
with plain_errors():
    from tdsv.experiment.directory import Experiment
    from tdsv.io.files import written_whole
    from tdsv.report.stored import draw_alignment

    png = draw_alignment(Experiment(args.exp), args.set, args.utterance, args.alignment)
    with written_whole(args.out, "wb") as stream:
        stream.write(png)
