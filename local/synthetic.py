#!/usr/bin/env python3
"""Generate a corpus with a seeded source-filter synthesiser. Reads nothing.

Writes the data directories OUT/{train,dev,eval,ood}, their 8 kHz audio in OUT/wav, and the file OUT/synthetic, by which
results are labelled as synthetic.
"""

from dataclasses import replace

from tdsv.corpora.options import add_preparer_arguments, at_least, plain_parser
from tdsv.corpora.preparation import Writer, prepare_once
from tdsv.errors import plain_errors

parser = plain_parser(__doc__)
add_preparer_arguments(parser)
parser.add_argument("--shape", choices=("small", "rsr2015"), default="small", help="default: small")
parser.add_argument("--speakers", type=at_least(12), metavar="N", help="in all (small: 36; rsr2015: 300)")
parser.add_argument("--sessions", type=at_least(1), metavar="N", help="test sessions a speaker (4; 6); 3 more enrol")
parser.add_argument("--tests", type=at_least(2), metavar="N", help="strings or phrases a session (5; 10 or 30)")
parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")
parser.add_argument("--wrong-prompts", action="store_true", help="digits: one test a session says another string")
args = parser.parse_args()
if args.corpus_dir:
    parser.error("the synthetic corpus reads no --corpus-dir; name the corpus that is there")
if args.wrong_prompts and args.task != "digits":
    parser.error("--wrong-prompts needs --task digits")


def plan() -> Writer:
    from tdsv.corpora.synthetic import SyntheticCorpus, shape_of

    shape = shape_of(args.shape, args.task)
    shape = replace(shape, sessions=args.sessions or shape.sessions, tests=args.tests or shape.tests)
    shape = shape.with_speakers(args.speakers or sum(shape.shares))
    corpus = SyntheticCorpus(args.out, args.task, shape, args.seed, args.wrong_prompts)
    return lambda staging: corpus.write(staging, args.nj)


with plain_errors():
    prepare_once(args.out, vars(args), ("train", "dev", "eval", "ood", "wav", "synthetic"), plan)
