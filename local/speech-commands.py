#!/usr/bin/env python3
"""Join the digits of Google's Speech Commands into strings or pass-phrases, at 16 kHz.

Reads <digit>/<speaker>_nohash_<take>.wav under --corpus-dir; without that option, downloads the corpus (2.4 GB) into
`downloads` beside OUT. Writes the data directories OUT/{train,dev,eval}, and their audio in OUT/wav.
"""

import argparse

from tdsv.corpora.options import add_preparer_arguments, at_least, plain_parser
from tdsv.corpora.preparation import Writer, prepare_once
from tdsv.errors import plain_errors

parser = plain_parser(__doc__)
add_preparer_arguments(parser)
parser.add_argument("--handsets", action=argparse.BooleanOptionalAction, default=True, help="simulate them (default)")
parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="of the texts and handsets; default: 0")
args = parser.parse_args()


def plan() -> Writer:
    from tdsv.corpora.isolated import JoinedCorpus
    from tdsv.corpora.raw import downloaded, files_under
    from tdsv.corpora.speech_commands import RATE, SHA256, URL, describe, held_out

    folder = args.corpus_dir or downloaded(URL, SHA256, args.out.parent / "downloads")
    files = files_under(folder)
    description = describe(files, args.handsets, args.seed)
    corpus = JoinedCorpus(description, folder, args.out, args.task, RATE, held_out(files), few_takes=True)
    return lambda staging: corpus.write(staging, args.nj)


with plain_errors():
    prepare_once(args.out, {**vars(args), "corpus": "speech-commands"}, ("train", "dev", "eval", "wav"), plan)
