"""The one error that users can cause, and how scripts show it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal, Self

MAX_FAULTS_SHOWN = 50
# What a program can act on. docs/verifier.md says what each means.
Code = Literal[
    "no-speech",
    "too-short",
    "too-long",
    "too-noisy",
    "clipped",
    "bad-audio",
    "wrong-text",
    "wrong-voice",
    "uncertain",
    "same-recording",
    "other-sound",
    "unfamiliar-speech",
    "bad-input",
]


class Reason(str):
    """A sentence for people that says why audio is turned down, with its `code` for programs."""

    code: Code

    def __new__(cls, text: str, code: Code = "bad-input") -> Self:
        reason = super().__new__(cls, text)
        reason.code = code
        return reason


class TdsvError(Exception):
    """A fault in the user's input. The message names the place, the cause and the remedy."""

    def __init__(self, message: str = "", code: Code = "bad-input") -> None:
        super().__init__(message)
        self.code = code


class JobError(TdsvError):
    """A job failed, perhaps through no fault of the input."""


def refuse(faults: Sequence[str], code: Code = "bad-input") -> None:
    """Raise one error that lists the faults, if there are any."""
    if faults:
        hidden = len(faults) - MAX_FAULTS_SHOWN
        lines = [*faults[:MAX_FAULTS_SHOWN], *([f"... and {hidden} more"] if hidden > 0 else [])]
        raise TdsvError("\n".join(lines), code)


def nearest(name: str, known: Sequence[str]) -> str:
    """The end of a message about a misspelt name."""
    close = get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from: {', '.join(known) or '(none is defined)'}"


@contextmanager
def plain_errors(status: int = 1) -> Iterator[None]:
    """Wrap a script's body, so that users see no traceback for their own mistakes or a full disk."""
    try:
        yield
    except (TdsvError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(status)
    except KeyboardInterrupt:
        sys.exit(130)
