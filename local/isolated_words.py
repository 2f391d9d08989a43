#!/usr/bin/env python3
"""Join a corpus of isolated words into strings or pass-phrases.

Reads a YAML description (see docs/corpora.md) and the recordings under --corpus-dir; without that option, downloads
them into `downloads` beside OUT. Writes the data directories OUT/{train,dev,eval}, and their 8 kHz audio in OUT/wav.
"""

import argparse
from dataclasses import replace

from tdsv.corpora.options import absolute, add_preparer_arguments, at_least, plain_parser
from tdsv.corpora.preparation import Writer, prepare_once
from tdsv.errors import TdsvError, plain_errors

parser = plain_parser(__doc__)
parser.add_argument("description", type=absolute, metavar="YAML", help="such as conf/corpora/asc.yaml")
add_preparer_arguments(parser)
parser.add_argument("--handsets", action=argparse.BooleanOptionalAction, help="simulate them; overrides the YAML")
parser.add_argument("--seed", type=at_least(0), metavar="N", help="of the sets, texts and handsets; overrides the YAML")
args = parser.parse_args()


def plan() -> Writer:
    from tdsv.corpora.isolated import JoinedCorpus
    from tdsv.corpora.raw import downloaded

    folder = args.corpus_dir or downloaded(description.url, description.sha256 or None, args.out.parent / "downloads")
    corpus = JoinedCorpus(description, folder, args.out, args.task)
    return lambda staging: corpus.write(staging, args.nj)


with plain_errors():
    from tdsv.corpora.description import read_description

    overrides = {name: value for name in ("handsets", "seed") if (value := getattr(args, name)) is not None}
    description = replace(read_description(args.description), **overrides)
    if not (args.corpus_dir or description.url):
        raise TdsvError(f"{args.description}: has no url to download from; give the recordings as --corpus-dir")
    arguments = {"description": description, "task": args.task, "corpus_dir": args.corpus_dir}
    prepare_once(args.out, arguments, ("train", "dev", "eval", "wav"), plan)
