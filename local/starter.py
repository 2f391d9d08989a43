#!/usr/bin/env python3
"""Rebuild the model that `tdsv starter` writes, from openly licensed corpora. docs/starter.md credits them.

Pools them into WORK/data, runs the recipe with conf/starter.yaml in WORK/exp, and writes the parts that ship to
WORK/starter_model. To ship them, copy that folder's files into steps/tdsv/starter_model. A corpus whose folder is
not given is downloaded into WORK/downloads (3 GB in all).
"""

import subprocess
import sys
from pathlib import Path

from tdsv.corpora import speech_commands
from tdsv.corpora.description import read_description
from tdsv.corpora.options import absolute, plain_parser
from tdsv.corpora.pooled import PooledCorpus
from tdsv.corpora.preparation import prepare_once
from tdsv.corpora.raw import downloaded, files_under
from tdsv.errors import plain_errors
from tdsv.inference.starter import pack
from tdsv.io.hub import encoder_file

RECIPE = Path(__file__).resolve().parents[1]
CORPORA = "asc", "dspspeech", "speech-commands"

parser = plain_parser(__doc__)
parser.add_argument("work", type=absolute, metavar="WORK")
for corpus in CORPORA:
    parser.add_argument(f"--{corpus}", dest=corpus, type=absolute, metavar="DIR", help="where that raw corpus is")
parser.add_argument("--without", choices=CORPORA, help="leave one corpus out, to test the model on it")
parser.add_argument("--encoder", default="campplus", metavar="FILE.onnx", help="default: CAM++, from the hub")
parser.add_argument("--nj", default="1", metavar="N", help="jobs")
args = parser.parse_args()
folders = {corpus: vars(args)[corpus] for corpus in CORPORA if corpus != args.without}
data, exp, downloads = (args.work / name for name in ("data", "exp", "downloads"))


def pool(staging: Path) -> None:
    pooled = PooledCorpus(staging, data)
    for corpus, folder in folders.items():
        if corpus == "speech-commands":
            folder = folder or downloaded(speech_commands.URL, speech_commands.SHA256, downloads)
            description = speech_commands.describe(files_under(folder), handsets=True, seed=0)
        else:
            description = read_description(RECIPE / f"conf/corpora/{corpus}.yaml")
            folder = folder or downloaded(description.url, description.sha256 or None, downloads)
        pooled.add(corpus, description, folder)
    pooled.write()


with plain_errors():
    prepare_once(data, {"corpus": "starter", **folders}, ("train", "dev", "wav"), lambda: pool)
    options = ["--data", data, "--exp", exp, "--task", "passphrase", "--encoder", args.encoder, "--nj", args.nj]
    if status := subprocess.call([RECIPE / "run.sh", "--config", RECIPE / "conf/starter.yaml", *options]):
        sys.exit(status)
    pack(exp / "model", encoder_file(args.encoder), args.work / "starter_model")
    print(f"The parts that ship: {args.work / 'starter_model'}")
