"""From `wav.scp`, `segments` and `reco2file_and_channel` to the audio of each utterance."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from tdsv.io.audio import Source
from tdsv.io.files import caller_dir, locate
from tdsv.io.tables import Table

SIDES = {"a": 0, "b": 1, "1": 0, "2": 1}  # of a call, as NIST writes them


def sources_of(wav: Table, segments: Table, sides: Table, channel: int | None, faults: list[str]) -> dict[str, Source]:
    """A source for each line of `segments`, or for each recording if there is no such file."""
    recordings = {
        name: Source(place, channel=channel, directory=caller_dir())
        if place.endswith("|")
        else Source(locate(place, wav.path), channel=channel)
        for name, place in wav.items()
    }
    for name, value in sides.items():
        side = value.split()[1]
        if name not in recordings:
            faults.append(f"{sides.at(name)}: recording {name} is not in wav.scp; add it there, or remove the line")
        elif side.lower() not in SIDES:
            faults.append(f"{sides.at(name)}: {side} is no channel; write A or B")
        else:
            recordings[name] = replace(recordings[name], channel=SIDES[side.lower()])
    if not segments.path.exists():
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


def _segment(recording: Source, start: str, end: str, channel: str | None = None) -> Source:
    first, last = float(start), float(end)
    if not (0 <= first < math.inf and (last == -1 or first < last < math.inf)):
        raise ValueError
    side = recording.channel if channel is None else int(channel)
    return replace(recording, start=first, end=None if last == -1 else last, channel=side)


def files_of(sources: Iterable[Source]) -> list[str]:
    """The files that the audio comes from, those that commands name included."""
    files = set()
    for source in sources:
        if source.is_command:
            words = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s|<>;'"]+)""", source.location)
            files |= set(
                filter(os.path.isfile, (os.path.join(source.directory or "", "".join(word)) for word in words))
            )
        else:
            files.add(source.location)
    return sorted(files)
