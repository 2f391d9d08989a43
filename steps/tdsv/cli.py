"""Text-dependent speaker verification: lay out a recipe, or enrol and verify with the model that one exported."""

import json
import os
import sys
import traceback
from argparse import Namespace
from pathlib import Path
from typing import BinaryIO

from tdsv import __version__
from tdsv.errors import TdsvError, plain_errors
from tdsv.experiment.options import Parser
from tdsv.io.files import locked
from tdsv.parallel.children import collect_seldom

ACCEPTED, REJECTED, ERROR = range(3)
STDIN = "-"


def main() -> None:
    arguments = _parser().parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # one recording is too little work to share among threads
    collect_seldom()
    try:
        with plain_errors(ERROR):
            sys.exit(arguments.run(arguments))
    except Exception:  # a fault of ours must not pass for a rejection
        traceback.print_exc()
        sys.exit(ERROR)


def _parser() -> Parser:
    parser = Parser(prog="tdsv", description=__doc__)
    parser.add_argument("--version", action="version", version=f"tdsv {__version__}")
    commands, parsers = parser.add_subparsers(required=True, metavar="COMMAND"), {}
    for run in init, starter, rates, prompt, enroll, verify:
        parsers[run] = command = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("path", type=Path, metavar="DIR" if run in (init, starter) else "MODEL")
        if run in (enroll, verify):
            command.add_argument("speaker", metavar="SPEAKER_FILE")
            command.add_argument(
                "audio", nargs="+" if run is enroll else None, metavar="AUDIO", help="a file, or - for standard input"
            )
            command.add_argument("--phrase", metavar="NAME", help="one of several pass-phrases in the speaker file")
            command.add_argument("--channel", type=int, metavar="N", help="from 0: for audio whose channels differ")
    parsers[starter].add_argument("--encoder", default="campplus", metavar="FILE.onnx", help="default: download it")
    parsers[prompt].add_argument("--length", type=int, metavar="N", help="in words (default: as in dev's tests)")
    add = parsers[enroll].add_argument
    add("--text", action="append", default=[], help="for digits: what a recording says; one for each, in order")
    add("--gender", choices=["m", "f"], help="default: the likelier one, where the model is by gender")
    add("--overwrite", action="store_true", help="replace the speaker file, or with --phrase that phrase alone")
    add("--json", action="store_true", help="print enrolled, and a refusal's reason and code")
    add = parsers[verify].add_argument
    add("--prompt", help="for digits: what the user was asked to say")
    add("--threshold", type=float, help="on the log-likelihood ratio (default: the model's)")
    add("--json", action="store_true", help="print the whole decision, with its scores, reason and code")
    return parser


def init(arguments: Namespace) -> None:
    """Lay out a recipe directory, to run and to edit."""
    from tdsv.experiment.recipe import lay_out

    lay_out(arguments.path)
    print(f"laid out {arguments.path}; now: cd {arguments.path} && ./run.sh")


def starter(arguments: Namespace) -> None:
    """Write a pass-phrase model that needs no corpus."""
    from tdsv.inference.starter import write_starter

    path = arguments.path
    done = f"wrote {path}" if write_starter(path, arguments.encoder) else f"{path} holds the starter already"
    print(f"{done}; now: tdsv enroll {path} me.speaker take1.wav take2.wav take3.wav")


def rates(arguments: Namespace) -> None:
    """Print a model's threshold, and the error rates that were measured for it."""
    from tdsv.inference.model import Model
    from tdsv.report.rates import rate_rows, rates_table

    model = Model(arguments.path)
    if model.extras.generated:
        print("This model learned from GENERATED speech. It enrols no real voice, and its rates say nothing of one.")
    if measured := model.extras.measured:
        print(rates_table(list(rate_rows("", measured, model.threshold)), measured))
    else:
        print(f"The threshold is {model.threshold:.2f}. This model records no error rates; --calibrate measures them.")


def prompt(arguments: Namespace) -> None:
    """Print a fresh random prompt."""
    from tdsv.inference.verifier import Verifier

    print(Verifier(arguments.path).prompt(arguments.length))


def enroll(arguments: Namespace) -> None:
    """Enrol a speaker from recordings, or add a pass-phrase to a speaker file."""
    try:
        _enroll(arguments)
    except TdsvError as error:
        if arguments.json:
            print(json.dumps({"enrolled": False, "reason": str(error), "code": error.code}))
        raise
    done = f"enrolled {arguments.speaker} from {len(arguments.audio)} recordings"
    print(json.dumps({"enrolled": True, "reason": None, "code": None}) if arguments.json else done)


def _enroll(arguments: Namespace) -> None:
    from tdsv.inference.verifier import DEFAULT_PHRASE, Speaker, Verifier

    path, verifier = Path(arguments.speaker), Verifier(arguments.path, arguments.channel)
    if arguments.speaker == STDIN:
        raise TdsvError("-: enrolment writes the speaker file, so it needs a name")
    takes = _inputs(*arguments.audio)
    with locked(path):  # or two commands that add a phrase would each write the file without the other's
        exists = os.path.lexists(path)
        stored = Speaker.load(path) if exists else None  # so that a recording named by mistake is never replaced
        earlier = stored if arguments.phrase else None
        if exists and not arguments.overwrite and (earlier is None or arguments.phrase in earlier.phrases):
            raise TdsvError(f"{path}: {'holds that phrase' if earlier else 'exists'} already; --overwrite replaces it")
        options = {"gender": arguments.gender, "phrase": arguments.phrase or DEFAULT_PHRASE, "speaker": earlier}
        verifier.enroll(takes, arguments.text, **options).save(path, overwrite=exists)


def verify(arguments: Namespace) -> int:
    """Verify a recording. Exits 0 to accept, 1 to reject, and 2 on an error."""
    from tdsv.inference.verifier import Speaker, Verifier

    verifier, (stored, audio) = Verifier(arguments.path, arguments.channel), _inputs(arguments.speaker, arguments.audio)
    speaker = Speaker.load(stored) if isinstance(stored, str) else Speaker.from_bytes(stored.read())
    options = {"phrase": arguments.phrase, "threshold": arguments.threshold}
    decision = verifier.verify(speaker, audio, arguments.prompt, **options)
    if arguments.json:
        print(json.dumps({"class" if name == "kind" else name: value for name, value in vars(decision).items()}))
    else:
        verdict = "accepted" if decision.accepted else f"rejected: {decision.reason}"
        print(f"{verdict} (score {decision.score:.2f}, threshold {decision.threshold:.2f})")
    return ACCEPTED if decision.accepted else REJECTED


def _inputs(*names: str) -> list[str | BinaryIO]:
    if names.count(STDIN) > 1:
        raise TdsvError("-: standard input holds only one file; give the others by name")
    if STDIN in names and (sys.stdin is None or sys.stdin.isatty()):
        raise TdsvError("-: nothing is piped to standard input")
    return [sys.stdin.buffer if name == STDIN else name for name in names]


if __name__ == "__main__":
    main()
