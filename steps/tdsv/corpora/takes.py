"""The usable takes of a corpus of isolated words."""

import hashlib
import re
import sys
from collections.abc import Collection
from pathlib import Path

import numpy as np

from tdsv.config.loading import parse_yaml
from tdsv.corpora.description import Description
from tdsv.corpora.raw import audio_among, named
from tdsv.data.validate import GENDERS
from tdsv.errors import TdsvError, refuse
from tdsv.io.audio import read_file

FRAMES_A_SECOND = 100
MARGIN, LONGEST_PAUSE = 4, 30  # frames
FAULTS_SHOWN = 5
Paths = dict[str, dict[str, list[Path]]]  # by speaker and label, in the order of the takes
Takes = dict[str, list[np.ndarray]]  # one speaker's, by label


def find_takes(description: Description, files: list[Path], folder: Path) -> Paths:
    pattern = description.pattern
    found: dict[tuple[str, str, str], Path] = {}
    for path in audio_among(files):
        if match := pattern.search(path.as_posix()):
            first = found.setdefault((match["speaker"], match["word"], match["take"]), path)
            if first != path:
                raise TdsvError(f"{first} and {path} are the same take; give a folder that holds one copy")
    if not found:
        raise TdsvError(f"{folder}: no audio file's path ends in {description.files}; check --corpus-dir and `files`")
    paths: Paths = {}
    for speaker, label, take in sorted(found, key=lambda key: (*key[:2], len(key[2]), key[2])):
        paths.setdefault(speaker, {}).setdefault(label, []).append(found[speaker, label, take])
    return paths


def read_takes(paths: Paths, labels: Collection[str], max_takes: int, rate: int) -> dict[str, Takes]:
    """Trimmed audio. A copy of an earlier take is left out, since it could end up testing its own enrolment."""
    seen: dict[bytes, Path] = {}
    faults = []
    takes: dict[str, Takes] = {speaker: {label: [] for label in labels} for speaker in paths}
    for speaker, own in takes.items():
        for label, usable in own.items():
            for path in paths[speaker].get(label, ()):
                if len(usable) < max_takes:
                    try:
                        usable.append(trimmed(_read_new(path, rate, seen), rate))
                    except TdsvError as error:
                        faults.append(str(error))
    if faults:
        print(f"warning: {len(faults)} takes are left out:", *faults[:FAULTS_SHOWN], sep="\n  ", file=sys.stderr)
    return takes


def trimmed(samples: np.ndarray, rate: int) -> np.ndarray:
    """The run of sound around the loudest frame, with a faded margin. A click well before or after it is cut off."""
    frame = rate // FRAMES_A_SECOND
    power = np.square(samples[: len(samples) // frame * frame]).reshape(-1, frame).mean(axis=1)
    peak = power.max()
    loud = np.flatnonzero(power > np.clip(4 * np.quantile(power, 0.1), 3e-4 * peak, 0.01 * peak))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > LONGEST_PAUSE) + 1)
    run = max(runs, key=lambda frames: np.sqrt(power[frames]).sum())
    word = samples[max(run[0] - MARGIN, 0) * frame : (run[-1] + 1 + MARGIN) * frame]
    from_edge = np.minimum(np.arange(len(word)), np.arange(len(word))[::-1])
    return word * np.minimum(from_edge / frame, 1).astype(np.float32)


def read_genders(
    description: Description, speakers: Collection[str], files: list[Path], folder: Path
) -> dict[str, str]:
    """Each speaker's "m" or "f", or "" for all where the description gives none."""
    table, where = description.genders, "genders"
    if not table:
        return dict.fromkeys(speakers, "")
    if isinstance(table, str):
        where = str(named(table, files, folder))
        table = parse_yaml(Path(where).read_bytes(), where)
    given = {speaker: table.get(speaker) if isinstance(table, dict) else None for speaker in speakers}
    typed = {speaker: value.get("gender") if isinstance(value, dict) else value for speaker, value in given.items()}
    genders = {speaker: GENDERS.get(str(value).lower(), "") for speaker, value in typed.items()}
    refuse([f"{where}: speaker {key} has no gender; give it m or f" for key, gender in genders.items() if not gender])
    return genders


def as_id(name: str) -> str:
    return re.sub(r"\s", "_", name)


def _read_new(path: Path, rate: int, seen: dict[bytes, Path]) -> np.ndarray:
    samples, frame = read_file(path, rate), rate // FRAMES_A_SECOND
    if len(samples) < MARGIN * frame or not np.isfinite(samples).all() or np.abs(samples[:-frame]).max() < 1e-6:
        raise TdsvError(f"{path}: is silent or damaged")
    if (first := seen.setdefault(hashlib.sha1(samples.tobytes()).digest(), path)) != path:
        raise TdsvError(f"{path}: is a copy of {first}")
    return samples
