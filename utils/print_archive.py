#!/usr/bin/env python3
"""Print the entries that an scp file lists, as a Kaldi text archive. Writes only to standard output."""

import argparse
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "steps"))
from tdsv.errors import plain_errors

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scp", metavar="SCP", type=Path)
parser.add_argument("keys", metavar="KEY", nargs="*", help="default: all")
parser.add_argument("--shapes", action="store_true", help="print each entry's type and shape, not its values")
args = parser.parse_args()

with plain_errors():
    from tdsv.io.archives import Archive

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    archive = Archive(args.scp)
    for key in args.keys or archive:
        array = archive[key]
        if args.shapes:
            print(key, array.dtype, *array.shape)
        elif array.dtype.kind == "i":
            print(key, *array, "")
        elif array.ndim == 1:
            print(key, " [", *array, "]")
        else:
            print(key, " [", *("\n  " + " ".join(map(str, row)) for row in array), "]")
