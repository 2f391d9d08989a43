#!/usr/bin/env python3
"""Split one data directory into speaker-disjoint sets with enrolments and trials, for `run.sh --data OUT`.

Reads IN/{wav.scp,utt2spk,text}, and segments, reco2file_and_channel, spk2gender and utt2session if they are there.
Writes OUT/{train,dev,eval}. Of each gender, dev and eval get 30% of the speakers each.
"""

import hashlib
from pathlib import Path

from tdsv.corpora.options import absolute, add_task, at_least, plain_parser
from tdsv.corpora.preparation import made_in, prepare_once
from tdsv.errors import TdsvError, plain_errors

LOWEST_RATE = 8000

parser = plain_parser(__doc__)
parser.add_argument("source", type=absolute, metavar="IN", help="the data directory to read")
parser.add_argument("out", type=absolute, metavar="OUT", help="the directory to write")
add_task(parser)
parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="of the choice of speakers; default: 0")
parser.add_argument("--no-genders", action="store_true", help="leave spk2gender out")
parser.add_argument("--channel", type=at_least(0), metavar="N", help="the channel that runs will use, from 0")
args = parser.parse_args()


def write(folder: Path) -> None:
    for role, protocol in protocols.items():
        recordings = {entry.recording for entry in protocol.entries}
        if sides := {key: side for key, side in tables["reco2file_and_channel"].items() if key in recordings}:
            write_tables(folder / role, {"reco2file_and_channel": sides})
    write_corpus(folder, protocols, args.task)


with plain_errors():
    from tdsv.corpora.protocol import SETS, Entry, write_corpus
    from tdsv.corpora.splitting import split
    from tdsv.data.datadir import read_data_dir
    from tdsv.data.validate import read_tables
    from tdsv.io.tables import write_tables

    # Read as a digit train set whatever the task, since that is the role in which every utterance needs its text.
    data = read_data_dir(args.source, "train", "digits", LOWEST_RATE, channel=args.channel).sets["train"]
    tables = read_tables(args.source, "digits", "train", []) or {}
    inputs = [f"{args.source}/", *(source.location for source in data.sources.values())]
    for earlier in made_in(args.out):
        if any(f"{earlier}/" in place for place in inputs):
            raise TdsvError(f"{earlier}: holds the input, and would be replaced by its own split; choose another OUT")
    genders = {} if args.no_genders else data.genders
    entries = [
        Entry(
            name,
            data.speakers[name],
            source.location,
            data.text[name],
            genders.get(data.speakers[name], ""),
            data.sessions.get(name, ""),
            segment=tables["segments"].get(name, ""),
        )
        for name, source in data.sources.items()
    ]
    protocols = split(entries, args.task, args.seed)
    contents = hashlib.sha256(repr((entries, tables["reco2file_and_channel"])).encode()).hexdigest()
    prepare_once(args.out, {**vars(args), "contents": contents}, SETS, lambda: write)
