"""Reading `trials`, which may run to many millions of lines: words become numbers at once, and numpy does the rest."""

import re
from collections.abc import Callable, Collection, Mapping
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from tdsv.core.trials import GENUINE, NAIVE, NONTARGET, PLAYBACK, SLY, UNLABELLED, Trials
from tdsv.io.tables import text_blocks

CLASS_LABELS = {"tc": GENUINE, "tw": PLAYBACK, "ic": SLY, "iw": NAIVE}  # target or impostor, correct or wrong
WORD_LABELS = (
    dict.fromkeys(("target", "tgt", "true"), GENUINE)
    | dict.fromkeys(("nontarget", "non-target", "imp", "impostor", "false"), NONTARGET)
    | CLASS_LABELS
)
FLAGS = dict(zip(("Y,N,N,N", "N,Y,N,N", "N,N,Y,N", "N,N,N,Y"), CLASS_LABELS, strict=True))  # of RedDots and RSR2015
FLAGGED_LINE = re.compile(rf"^[ \t]*([^,\s]+),([^,\s]+),({'|'.join(FLAGS)})[ \t]*$", re.MULTILINE)
HEADER = re.compile(r"\Amodel-id[ \t].*")  # of the SdSV and TdSV challenges
NUMBER_LABELS = {"1": GENUINE, "0": NONTARGET}
LINES_SHOWN = 15  # for each kind of fault; the rest are counted
LINE_END = "\0"  # no text holds it, so it can stand for the newline among a block's words


def read_trials(
    path: Path, models: Collection[str], utterances: Collection[str], faults: list[str]
) -> tuple[Trials, np.ndarray]:
    """The sound trials, with their labels as kinds, and the line number of each. Bad lines are added to `faults`.

    Without `models`, a trial pairs two utterances, of which the first is the model.
    """
    lack = "is not in enroll; add it there" if models else "is no utterance, and there is no enroll; write that file"
    models = models or utterances
    cased = {case(word): kind for word, kind in WORD_LABELS.items() for case in (str.lower, str.upper, str.title)}
    names = sorted({LINE_END, *models, *utterances, *cased, *NUMBER_LABELS})
    codes = _Codes(zip(names, count()))
    unknown = codes.unknown = len(names)

    def by_code(values: Mapping[str, int], default: int) -> np.ndarray:
        table = np.full(unknown + 1, default, np.int8)
        table[[codes[name] for name in values]] = list(values.values())
        return table

    is_model, is_utterance = (by_code(dict.fromkeys(known, 1), 0) > 0 for known in (models, utterances))
    word_label, number_label = by_code(cased, UNLABELLED), by_code(NUMBER_LABELS, UNLABELLED)
    # Beside models that are called 0 or 1, a last column of 0 and 1 could be read two ways.
    last_label = word_label if any(name in models for name in NUMBER_LABELS) else np.maximum(word_label, number_label)

    columns = [[np.empty(0, dtype)] for dtype in (np.int32, np.int32, np.int8, np.int32)]
    lines_before, bad_lines = 0, 0
    for block in text_blocks(path):
        if not lines_before and "model-id" not in models:
            block = HEADER.sub("", block)
        if ",N" in block:
            block = FLAGGED_LINE.sub(lambda line: _without_flags(line, utterances), block)
        words = block.replace("\n", f" {LINE_END} ").split()
        coded = np.fromiter(map(codes.__getitem__, words), np.int32, len(words))
        ends = np.flatnonzero(coded == codes[LINE_END])
        widths = np.diff(ends, prepend=-1) - 1
        first, second, third = (coded.take(ends - widths + column, mode="clip") for column in range(3))
        label_first = (widths == 3) & (number_label[first] >= 0) & (word_label[third] < 0)
        model, test = np.where(label_first, second, first), np.where(label_first, third, second)
        kind = np.where(widths == 3, np.where(label_first, number_label[first], last_label[third]), UNLABELLED)
        shaped = (widths == 2) | (kind != UNLABELLED)
        sound = shaped & is_model[model] & is_utterance[test]

        bad = np.flatnonzero(~sound & (widths > 0))
        for row in bad[: max(LINES_SHOWN - bad_lines, 0)]:
            fields = words[ends[row] - widths[row] + label_first[row] : ends[row]]
            faults.append(f"{path}:{lines_before + row + 1}: {_cause(fields, shaped[row], models, lack)}")
        numbers = np.arange(1, len(ends) + 1, dtype=np.int32) + lines_before
        for column, values in zip(columns, (model, test, kind, numbers), strict=True):
            column.append(values[sound])
        lines_before, bad_lines = lines_before + len(ends), bad_lines + len(bad)

    model, test, kind, lines = (np.concatenate(columns.pop(0)) for _ in range(4))
    if bad_lines > LINES_SHOWN:
        faults.append(f"{path}: {bad_lines} lines are faulty in all")
    if not bad_lines and not len(lines):
        faults.append(f"{path}: is empty; add lines of `model utterance [target|nontarget]`")
    (model_names, model), (test_names, test) = _renumber(model, names), _renumber(test, names)
    trials = Trials(model_names, test_names, model, test, kind)
    faults += row_faults(path, trials, lines, _labelled_both_ways(trials), lambda _: "is also a target; keep one label")
    return trials, lines


def row_faults(
    path: Path, trials: Trials, lines: np.ndarray, bad: np.ndarray, cause: Callable[[int], str]
) -> list[str]:
    """Messages for the first rows that the mask `bad` marks, and a count of the rest."""
    rows = np.flatnonzero(bad)
    return [
        f"{path}:{lines[row]}: trial {trials.models[trials.model[row]]} {trials.tests[trials.test[row]]} {cause(row)}"
        for row in rows[:LINES_SHOWN]
    ] + [f"{path}: {len(rows)} trials have this fault in all"] * (len(rows) > LINES_SHOWN)


class _Codes(dict[str, int]):
    unknown: int

    def __missing__(self, word: str) -> int:
        return self.unknown


def _without_flags(line: re.Match[str], utterances: Collection[str]) -> str:
    """`model,speaker/utterance.sph,Y,N,N,N` as `model utterance tc`."""
    model, test, flags = line.groups()
    return f"{model} {test if test in utterances else PurePosixPath(test).stem} {FLAGS[flags]}"


def _cause(fields: list[str], shaped: bool, models: Collection[str], lack: str) -> str:
    if not shaped:
        return (
            f"expected `model utterance [target|nontarget]` or `1|0 model utterance`, found {' '.join(fields)[:80]!r}"
        )
    if fields[0] not in models:
        return f"model {fields[0]} {lack}, or remove the trial"
    return f"utterance {fields[1]} is not in wav.scp (or segments); add it there, or remove the trial"


def _renumber(codes: np.ndarray, names: list[str]) -> tuple[list[str], np.ndarray]:
    """The names that occur, and the codes as indices into them."""
    occurs = np.zeros(len(names), bool)
    occurs[codes] = True
    return [names[code] for code in np.flatnonzero(occurs)], (np.cumsum(occurs, dtype=np.int32) - 1)[codes]


def _labelled_both_ways(trials: Trials) -> np.ndarray:
    pairs = trials.codes()
    return (trials.kind > GENUINE) & among(pairs, pairs[trials.kind == GENUINE])


def among(values: np.ndarray, few: np.ndarray) -> np.ndarray:
    """np.isin for non-negative values, without its several copies of a long array."""
    ordered = np.append(np.sort(few), -1)
    blocks = np.array_split(values, len(values) // 65536 + 1)
    return np.concatenate([ordered[np.searchsorted(ordered[:-1], block)] == block for block in blocks])
