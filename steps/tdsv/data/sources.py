"""From `wav.scp`, `segments` and `reco2file_and_channel` to the audio of each utterance."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import xxhash

from tdsv.errors import TdsvError
from tdsv.io.audio import Source, file_and_offset, open_location
from tdsv.io.files import locate
from tdsv.io.tables import Table

SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s|<>;'"]+)""")
SIDES = {"a": 0, "b": 1, "1": 0, "2": 1}  # of a call, as NIST writes them


def sources_of(wav: Table, segments: Table, sides: Table, channel: int | None, faults: list[str]) -> dict[str, Source]:
    """A source for each line of `segments`, or for each recording if there is no such file."""
    recordings = {}
    for name, place in wav.items():
        if place.endswith("|"):
            recordings[name] = Source(place, channel=channel, directory=os.getcwd())
        else:
            recordings[name] = Source(located(place, wav, name, faults), channel=channel)
    for name, value in sides.items():
        side = value.split()[1]
        if name not in recordings:
            faults.append(f"{sides.at(name)}: recording {name} is not in wav.scp; add it there, or remove the line")
        elif side.lower() not in SIDES:
            faults.append(f"{sides.at(name)}: {side} is no channel; write A or B")
        else:
            recordings[name] = replace(recordings[name], channel=SIDES[side.lower()])
    if not segments:
        return recordings

    sources = {}
    for utterance, value in segments.items():
        name, *numbers = value.split()
        if name not in recordings:
            faults.append(f"{segments.at(utterance)}: recording {name} is not in wav.scp; add it, or remove the line")
            continue
        try:
            sources[utterance] = _segment(recordings[name], *numbers)
        except ValueError:
            faults.append(
                f"{segments.at(utterance)}: {utterance} has the times `{' '.join(numbers)}`; "
                "give a start and then a later end (or -1), in seconds such as 1.25"
            )
    return sources


def located(place: str, table: Table, key: str, faults: list[str]) -> str:
    """A path or `ark:offset` from a table's line, made absolute."""
    try:
        _, offset = file_and_offset(location := locate(place, table.path))
        return location if offset is None else f"{locate(place.rpartition(':')[0], table.path)}:{offset}"
    except TdsvError as error:
        faults.append(f"{table.at(key)}: {error}")
        return os.path.join(os.getcwd(), place)


def _segment(recording: Source, start: str, end: str, channel: str | None = None) -> Source:
    first, last = float(start), float(end)
    if not (0 <= first < math.inf and (last == -1 or first < last < math.inf)):
        raise ValueError
    side = recording.channel if channel is None else int(channel)
    return replace(recording, start=first, end=None if last == -1 else last, channel=side)


def files_of(sources: Iterable[Source]) -> list[str]:
    """The files that the audio comes from, archives and the files that commands name included."""
    files: set[str | None] = set()
    for source in sources:
        if source.is_command:
            files |= {_file_named(word, source) for word in SHELL_WORD.finditer(source.location)}
        else:
            files.add(file_and_offset(source.location)[0])
    return sorted(filter(None, files))


def content_digests(sources: Mapping[str, Source], known: Mapping[str, str] = {}) -> dict[str, str]:
    """For each utterance, a digest that changes when its audio does, and not when its file is moved or touched.

    `known` has the digests of files that were just read, by location.
    """
    recordings = recording_digests({key: source for key, source in sources.items() if source.location not in known})
    recordings |= {key: known[source.location] for key, source in sources.items() if key not in recordings}
    return {
        key: _digest(f"{recordings[key]} {float(source.start)} {source.end} {source.channel}")
        for key, source in sources.items()
    }


def recording_digests(sources: Mapping[str, Source]) -> dict[str, str]:
    """For each utterance, a digest of its whole recording: the file's bytes, or the command and the files it names."""
    of_file = cache(_file_digest)

    @cache
    def of_command(source: Source) -> str:
        def by_content(word: re.Match[str]) -> str:
            return of_file(file) if (file := _file_named(word, source)) else word[0]

        return _digest(f"{source.directory} {SHELL_WORD.sub(by_content, source.location).split()}")

    return {
        key: of_command(Source(source.location, directory=source.directory))
        if source.is_command
        else of_file(source.location)
        for key, source in sources.items()
    }


def _file_named(word: re.Match[str], command: Source) -> str | None:
    path = os.path.join(command.directory or "", "".join(word.groups("")))
    return path if os.path.isfile(path) else None


def _file_digest(location: str) -> str:
    """What cannot be read, or can be read only once as a named pipe is, has the digest of its name."""
    digest = xxhash.xxh3_128()
    if os.path.isfile(file_and_offset(location)[0]):
        with suppress(TdsvError), open_location(location) as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
            return digest.hexdigest()
    return _digest(location)


def _digest(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode("utf-8", "surrogateescape"))
