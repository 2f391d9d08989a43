#!/usr/bin/env python3
"""Check data directories as stage 0 does, and list all their faults. It writes nothing.

DIR is a root that holds train, dev and eval, one data directory, or a sheet. docs/data.md gives the rules.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "steps"))
from tdsv.errors import plain_errors, refuse

ROLES = "train", "dev", "eval", "ood"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("dir", metavar="DIR", type=Path)
parser.add_argument("--task", choices=("digits", "passphrase"), default="digits")
parser.add_argument("--role", choices=ROLES, help="of one directory (default: its name, else eval if it has trials)")
parser.add_argument("--ood-data", metavar="DIR", type=Path, help="an out-of-domain directory to check with a root")
parser.add_argument("--rate", type=int, default=8000, help="the model's, in Hz (default: %(default)s)")
parser.add_argument("--channel", type=int, help="the one to use where channels differ; 0 is the first")
parser.add_argument("--decode", action="store_true", help="also decode all audio, running the commands in wav.scp")
args = parser.parse_args()

with plain_errors():
    import numpy as np

    from tdsv.core.trials import CLASSES, UNLABELLED
    from tdsv.data.datadir import read_corpus, read_data_dir
    from tdsv.io.audio import read_many

    if (args.dir / "train").is_dir() and not args.role:
        corpus = read_corpus(args.dir, args.task, args.rate, channel=args.channel, ood=args.ood_data)
    elif args.ood_data:
        parser.error("--ood-data goes with a root; check one such directory with --role ood")
    else:
        by_content = "eval" if (args.dir / "trials").exists() else "train"
        role = (
            "unsplit" if args.dir.is_file() else args.role or (args.dir.name if args.dir.name in ROLES else by_content)
        )
        corpus = read_data_dir(args.dir, role, args.task, args.rate, channel=args.channel)

    if args.decode:
        refuse(
            [
                f"{role}: {utterance}: {outcome}"
                for role, data in corpus.sets.items()
                for utterance, outcome in zip(data.sources, read_many(data.sources.values(), args.rate), strict=True)
                if isinstance(outcome, Exception)
            ]
        )
    for role, data in corpus.sets.items():
        facts = [f"{len(data.sources)} utterances", f"{len(set(data.speakers.values()))} speakers"]
        if len(corpus.seconds[role]) == len(data.sources):
            facts.append(f"{sum(corpus.seconds[role].values()) / 60:.1f} minutes")
        if trials := corpus.trials.get(role):
            counts = zip(("unlabelled", *CLASSES, "nontarget"), np.bincount(trials.kind - UNLABELLED), strict=False)
            kinds = ", ".join(f"{count} {name}" for name, count in counts if count)
            facts += [f"{len(data.enroll)} models", f"{len(trials)} trials ({kinds})"]
        print(f"{role} is valid: {', '.join(facts)}")
