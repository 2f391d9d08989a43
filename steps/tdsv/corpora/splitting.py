"""One data directory becomes speaker-disjoint sets with enrolments and tests."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence

from tdsv.core.trials import CLASSES
from tdsv.core.workload import grouped
from tdsv.corpora.protocol import SETS, TAKES, Entry, Protocol, count_trials, split_speakers
from tdsv.errors import TdsvError


def split(entries: Sequence[Entry], task: str, seed: int) -> dict[str, Protocol]:
    """Speakers who cannot both enrol and test go to train."""
    by_speaker = grouped(entries, lambda entry: entry.speaker)
    vocabulary = {word for entry in entries for word in entry.words} if task == "digits" else set()
    own = {speaker: _protocol(said, task, vocabulary) for speaker, said in by_speaker.items()}
    able = {speaker: by_speaker[speaker][0].gender for speaker in own if own[speaker].models}
    try:
        if not able:
            raise TdsvError("no speaker can both enrol and test")
        roles = split_speakers(able, seed)
    except TdsvError as error:
        raise TdsvError(f"{error}\n{_needs(by_speaker, task, len(able))}") from None

    protocols = {role: Protocol() for role in SETS}
    for speaker, protocol in own.items():
        role = roles.get(speaker, "train")
        protocols[role].entries += by_speaker[speaker] if role == "train" else protocol.entries
        protocols[role].models |= protocol.models
        protocols[role].tests += protocol.tests
    if task == "passphrase":
        counts = count_trials(protocols["dev"], task)
        if absent := [kind for kind in CLASSES if not any(counts[gender, kind] for gender in set(able.values()))]:
            remedy = "have speakers record several phrases, and each other's"
            print(f"warning: dev has no {' or '.join(absent)} trials to calibrate on; {remedy}", file=sys.stderr)
    return protocols


def _protocol(said: Sequence[Entry], task: str, vocabulary: set[str]) -> Protocol:
    """One speaker's models and tests: one model for digits, and one a phrase for pass-phrases."""
    protocol = Protocol()
    in_sessions = len({entry.session for entry in said}) > 1
    groups = grouped(said, lambda entry: entry.words if task == "passphrase" else ())
    for number, group in enumerate(groups.values(), 1):
        # Where a speaker has several sessions, one that enrols never tests.
        occasions = list(grouped(group, lambda entry: (in_sessions and entry.session) or entry.name).values())
        enrolling = _covering(occasions, vocabulary)
        tests = [entry for occasion in occasions if occasion not in enrolling for entry in occasion]
        if enrolling and tests:
            singles = _covering([[entry] for occasion in enrolling for entry in occasion], vocabulary)
            protocol.models[f"{group[0].speaker}_m{number}"] = [entry for [entry] in singles]
            protocol.entries += [entry for [entry] in singles]
        protocol.tests += tests or group
    protocol.entries += protocol.tests
    return protocol


def _covering(groups: list[list[Entry]], vocabulary: set[str]) -> list[list[Entry]]:
    """Few groups that hold every word, and TAKES utterances at least. Empty if there are none such."""
    words = [{word for entry in group for word in entry.words} & vocabulary for group in groups]
    left, missing = list(range(len(groups))), set(vocabulary)
    chosen: list[list[Entry]] = []
    while missing or sum(map(len, chosen)) < TAKES:
        if not left or not missing <= set().union(*words):
            return []
        best = max(left, key=lambda index: (len(words[index] & missing), len(words[index])))
        left.remove(best)
        missing -= words[best]
        chosen.append(groups[best])
    return chosen


def _needs(by_speaker: Mapping[str, Sequence[Entry]], task: str, able: int) -> str:
    need = f"{TAKES + 1} takes of one phrase"
    if task == "digits":
        sayers = Counter(word for own in by_speaker.values() for word in {w for entry in own for w in entry.words})
        rarest, count = min(sayers.items(), key=lambda item: item[::-1])
        need = (
            f"{TAKES} or more utterances that hold all {len(sayers)} words (the rarest, {rarest}, is said by {count})"
        )
        need += ", and one more"
    return f"{able} of {len(by_speaker)} speakers are usable: each needs {need}, the last from another session if any"
