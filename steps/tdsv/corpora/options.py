"""The command line that all preparers have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(typed: str) -> int:
        if int(typed) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(typed)

    return whole_number


def absolute(typed: str) -> Path:
    return Path(typed).resolve()


def plain_parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )


def add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", choices=("digits", "passphrase"), default="digits", help="default: digits")


def add_preparer_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=absolute, metavar="OUT", help="the directory to write")
    add_task(parser)
    parser.add_argument("--corpus-dir", type=absolute, metavar="DIR", help="where the raw corpus is")
    parser.add_argument("--nj", type=at_least(1), default=1, metavar="N", help="threads; the output is the same")
