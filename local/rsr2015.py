#!/usr/bin/env python3
"""Prepare RSR2015: part III for digits; part I for pass-phrases, with parts II and III to train on.

Reads sph/{male,female}/m001/m001_01_001.sph (or .wav), infos/promptpart{1,2,3}.lst and, if they are there, the key
files under --corpus-dir. Writes the data directories OUT/{train,dev,eval} and OUT/protocol, which says where the trials
come from. Prints its trial counts beside the papers'.
"""

from tdsv.corpora.options import add_preparer_arguments, plain_parser
from tdsv.corpora.preparation import Writer, prepare_once
from tdsv.errors import TdsvError, plain_errors

parser = plain_parser(__doc__)
add_preparer_arguments(parser)
args = parser.parse_args()


def plan() -> Writer:
    from tdsv.corpora.rsr2015 import comparison, read_protocols, write_protocols

    protocols = read_protocols(args.corpus_dir, args.task)
    print(*comparison(protocols, args.task), sep="\n")
    return lambda folder: write_protocols(folder, protocols, args.task)


with plain_errors():
    if not args.corpus_dir:
        raise TdsvError("RSR2015 is licensed, and cannot be downloaded; give your copy as --corpus-dir")
    prepare_once(args.out, vars(args), ("train", "dev", "eval", "protocol"), plan)
