#!/usr/bin/env python3
"""Split a sheet or one data directory into speaker-disjoint sets with enrolments and trials, for `run.sh --data OUT`.

Writes OUT/{train,dev,eval}. Of each gender, dev and eval get 30% of the speakers each. docs/data.md gives the rules.
"""

from tdsv.corpora.options import absolute, add_task, at_least, plain_parser
from tdsv.errors import plain_errors

LOWEST_RATE = 8000

parser = plain_parser(__doc__)
parser.add_argument("source", type=absolute, metavar="IN", help="the sheet or data directory to read")
parser.add_argument("out", type=absolute, metavar="OUT", help="the directory to write")
add_task(parser)
parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="of the choice of speakers; default: 0")
parser.add_argument("--no-genders", action="store_true", help="leave spk2gender out")
parser.add_argument("--no-eval", action="store_true", help="make no eval, and train on its speakers too")
parser.add_argument("--channel", type=at_least(0), metavar="N", help="the channel that runs will use, from 0")
args = parser.parse_args()


with plain_errors():
    from tdsv.corpora.unsplit import Unsplit

    recordings = Unsplit(args.source, args.task, LOWEST_RATE, args.channel)
    recordings.write_sets(args.out, not args.no_eval, args.seed, not args.no_genders, wrong_prompts=False)
