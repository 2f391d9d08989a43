#!/usr/bin/env python3
"""Prepare a corpus by name: writes the data directories OUT/{train,dev,eval}.

NAME is a script local/NAME.py (synthetic, rsr2015, or your own), a description conf/corpora/NAME.yaml, or the path of
your own description. The other arguments go to that preparer; `local/prepare.py NAME --help` lists them.
"""

import argparse
import os
import sys
from pathlib import Path

from tdsv.corpora.options import plain_parser
from tdsv.errors import TdsvError, nearest, plain_errors

LOCAL = Path(__file__).resolve().parent
NOT_CORPORA = {"prepare", "isolated_words", "an4", "starter"}

parser = plain_parser(__doc__)
parser.add_argument("name", metavar="NAME")
parser.add_argument("rest", nargs=argparse.REMAINDER, help="OUT [--task digits|passphrase] [--corpus-dir DIR] [--nj N]")
args = parser.parse_args()

with plain_errors():
    known = {path.stem: [LOCAL / "isolated_words.py", path] for path in LOCAL.parent.glob("conf/corpora/*.yaml")}
    known |= {path.stem: [path] for path in LOCAL.glob("*.py") if path.stem not in NOT_CORPORA}
    if args.name.endswith((".yaml", ".yml")):
        known[args.name] = [LOCAL / "isolated_words.py", Path(args.name)]
    if args.name == "an4" and args.name not in known:
        raise TdsvError("an4 is an out-of-domain set: run local/an4.py data/an4, then give --ood-data data/an4")
    if args.name not in known:
        raise TdsvError(f"no corpus is called {args.name}; {nearest(args.name, sorted(known))}")
    os.execv(sys.executable, [sys.executable, *map(str, known[args.name]), *args.rest])
