"""The class of each trial, from who spoke and what was said, checked against its label."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tdsv.core.trials import CLASSES, GENUINE, NONTARGET, Trials
from tdsv.data.trial_list import among, row_faults
from tdsv.data.words import Words


def with_classes(
    path: Path,
    trials: Trials,
    lines: np.ndarray,
    enroll: Mapping[str, Sequence[str]],
    speakers: Mapping[str, str],
    text: Mapping[str, Words],
    prompts: Mapping[str, Words] | None,
    faults: list[str],
) -> Trials:
    """Replace labels by classes wherever speaker and text are known. Without prompts, the enrolled phrase is asked."""
    speaker_codes: dict[Hashable, int] = {}
    text_codes: dict[Hashable, int] = {}
    takes = [enroll[model] for model in trials.models]
    claimed = [speakers.get(utterances[0]) for utterances in takes]
    spoke = map(speakers.get, trials.tests)
    other_speaker, speaker_known = _differ(
        _coded(claimed, speaker_codes)[trials.model], _coded(spoke, speaker_codes)[trials.test]
    )
    if prompts is None:
        phrases = [next(filter(None, map(text.get, utterances)), None) for utterances in takes]
        asked = _coded(phrases, text_codes)[trials.model]
    else:
        asked = _coded(map(prompts.get, trials.tests), text_codes)[trials.test]
    wrong_text, text_known = _differ(asked, _coded(map(text.get, trials.tests), text_codes)[trials.test])

    derived = 2 * other_speaker.astype(np.int8) + wrong_text
    known = speaker_known & text_known
    classed = (trials.kind >= GENUINE) & (trials.kind < NONTARGET)
    differs = (speaker_known & (other_speaker != trials.kind >> 1)) | (text_known & (wrong_text != trials.kind & 1))
    contradicted = np.where(classed, differs, known & (derived == GENUINE) & (trials.kind == NONTARGET))

    def cause(row: int) -> str:
        label = ("target", *CLASSES[1:], "nontarget")[trials.kind[row]]
        truth = CLASSES[derived[row]] if known[row] else "of another class"
        return f"is labelled {label}, but by utt2spk and text it is {truth}; correct one of them, or drop the labels"

    faults += row_faults(path, trials, lines, contradicted, cause)
    return replace(trials, kind=np.where(known, derived, trials.kind))


def self_enrolled(
    path: Path,
    trials: Trials,
    lines: np.ndarray,
    enroll: Mapping[str, Sequence[str]],
    same: Mapping[str, Sequence[str]],
) -> list[str]:
    """A message for each trial whose test also enrols its model. `same` gives the utterances with a take's audio."""
    tests = {test: index for index, test in enumerate(trials.tests)}
    own = [
        model * len(tests) + tests[utterance]
        for model, name in enumerate(trials.models)
        for take in enroll[name]
        for utterance in (take, *same.get(take, ()))
        if utterance in tests
    ]
    if not own:
        return []
    cause = "tests audio that also enrols the model, so error rates would be false; remove the trial"
    return row_faults(path, trials, lines, among(trials.codes(), np.array(own)), lambda _: cause)


def _coded(values: Iterable[Hashable], codes: dict[Hashable, int]) -> np.ndarray:
    """Equal values get equal numbers, and None gets -1."""
    return np.array([-1 if value is None else codes.setdefault(value, len(codes)) for value in values], np.int32)


def _differ(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where two codes are known to differ, and where both are known."""
    known = (one >= 0) & (other >= 0)
    return known & (one != other), known
