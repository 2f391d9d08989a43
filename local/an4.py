#!/usr/bin/env python3
"""Prepare CMU's AN4 as an out-of-domain set, for --ood-data.

Reads wav/*/<speaker>/*.wav and etc/an4_{train,test}.transcription under --corpus-dir; without that option, downloads
them into `downloads` beside OUT. Writes the one data directory OUT, which is the same for both tasks.
"""

import re

from tdsv.corpora.options import add_preparer_arguments, plain_parser
from tdsv.corpora.preparation import Writer, prepare_once
from tdsv.errors import TdsvError, plain_errors

URL = "https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.zip"

parser = plain_parser(__doc__)
add_preparer_arguments(parser)
args = parser.parse_args()


def plan() -> Writer:
    from tdsv.corpora.protocol import Entry, Protocol, write_set
    from tdsv.corpora.raw import audio_among, downloaded, files_under, named
    from tdsv.io.tables import text_blocks

    folder = args.corpus_dir or downloaded(URL, None, args.out.parent / "downloads")
    files = files_under(folder)
    audio = {path.stem: path for path in audio_among(files)}
    transcripts = (named(f"an4_{part}.transcription", files, folder) for part in ("train", "test"))
    text = re.sub("</?s>", "", "".join(block for path in transcripts for block in text_blocks(path)))
    lines = re.findall(r"(.*)\((\w+-(([mf])\w+)-\w+)\)", text)  # such as: GO (an253-fash-b)
    entries = [
        Entry(f"{speaker}-{name}", speaker, str(audio[name]), tuple(words.lower().split()), gender)
        for words, name, speaker, gender in lines
        if name in audio
    ]
    if not entries:
        raise TdsvError(f"{folder}: holds no audio that its transcriptions name; give AN4's top folder")
    print(f"{args.out}: {len(entries)} of {len(lines)} transcribed utterances")
    return lambda folder: write_set(folder, Protocol(entries))


with plain_errors():
    prepare_once(args.out, {"an4": args.corpus_dir}, ("wav.scp", "utt2spk", "spk2utt", "spk2gender", "text"), plan)
