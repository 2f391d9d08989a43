"""One data directory becomes speaker-disjoint sets with enrolments and tests."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tdsv.core.workload import grouped, spread
from tdsv.corpora.protocol import SETS, TAKES, Entry, Protocol, split_speakers
from tdsv.data.protocols import MAX_REPROMPTED, wrong_prompt
from tdsv.errors import TdsvError

# These two keep the number of trials in proportion to the number of utterances.
MAX_PHRASES_ENROLLED, MAX_MODELS_A_GROUP = 15, 200
TOO_FEW_SPEAKERS = (
    "With few speakers, adapt a model instead, such as the pass-phrase one of `tdsv starter MODEL`: "
    "./run.sh --model MODEL --calibrate DATA --exp OUT"
)


def split(entries: Sequence[Entry], task: str, seed: int, with_eval: bool = True) -> dict[str, Protocol]:
    """Speakers who cannot both enrol and test go to train."""
    by_speaker = grouped(entries, lambda entry: entry.speaker)
    own = _own_protocols(by_speaker, task)
    able = {speaker: by_speaker[speaker][0].gender for speaker in own if own[speaker].models}
    try:
        roles = split_speakers(able, seed, with_eval)
    except TdsvError as error:
        raise TdsvError(f"{error}\n{_needs(by_speaker, task, len(able))}\n{TOO_FEW_SPEAKERS}") from None
    members = grouped(own, lambda speaker: roles.get(speaker, "train"))
    protocols = {role: _joined([own[speaker] for speaker in members[role]]) for role in SETS if role in members}
    protocols["train"].entries = [entry for speaker in members["train"] for entry in by_speaker[speaker]]
    _warn_of_sessions({speaker: by_speaker[speaker] for speaker, role in roles.items() if role != "train"})
    return protocols


def undivided(entries: Sequence[Entry], task: str) -> Protocol:
    """One set of all speakers. Those who cannot enrol are still impostors."""
    by_speaker = grouped(entries, lambda entry: entry.speaker)
    own = _own_protocols(by_speaker, task)
    _warn_of_sessions(by_speaker)
    return _joined(list(own.values()))


def genders_suffice(entries: Sequence[Entry], task: str, with_eval: bool) -> bool:
    """Whether everyone has a gender, and each set can have two speakers of each gender."""
    own = _own_protocols(grouped(entries, lambda entry: entry.speaker), task)
    able = Counter(protocol.entries[0].gender for protocol in own.values() if protocol.models)
    return all(entry.gender and able[entry.gender] >= 2 * (2 + with_eval) for entry in entries)


def add_wrong_prompts(protocols: Sequence[Protocol], entries: Sequence[Entry]) -> None:
    """Try tests again under prompts that they do not say, which gives playback and naive trials."""
    vocabulary, rng = sorted({word for entry in entries for word in entry.words}), np.random.default_rng(0)
    for protocol in protocols:
        again = [
            replace(test, name=f"{test.name}~wrong-prompt", prompt=wrong_prompt(test.words, vocabulary, rng))
            for test in spread(protocol.tests, MAX_REPROMPTED)
        ]
        protocol.entries += again
        protocol.tests += again


def _own_protocols(by_speaker: Mapping[str, Sequence[Entry]], task: str) -> dict[str, Protocol]:
    """Each speaker's models and tests. Models have fewer than TAKES takes only if most speakers can spare no more."""
    vocabulary = {word for said in by_speaker.values() for entry in said for word in entry.words if task == "digits"}
    choices = [
        {speaker: _protocol(said, task, vocabulary, takes) for speaker, said in by_speaker.items()}
        for takes in range(TAKES, 0, -1)
    ]
    able = [sum(bool(protocol.models) for protocol in own.values()) for own in choices]
    if not any(able):
        raise TdsvError(f"no speaker can both enrol and test\n{_needs(by_speaker, task, 0)}")
    return next(own for own, count in zip(choices, able, strict=True) if 2 * count > max(able))


def _joined(own: Sequence[Protocol]) -> Protocol:
    """Several speakers' protocols as one. Where a gender has very many models, its speakers are dealt into groups."""
    protocol = Protocol()
    for one in own:
        protocol.entries += one.entries
        protocol.models |= one.models
        protocol.tests += one.tests
    for speakers in grouped(own, lambda one: one.entries[0].gender).values():
        groups = max(1, min(-(-sum(len(one.models) for one in speakers) // MAX_MODELS_A_GROUP), len(speakers) // 2))
        protocol.groups |= {one.entries[0].speaker: number % groups for number, one in enumerate(speakers)}
    return protocol


def _warn_of_sessions(by_speaker: Mapping[str, Sequence[Entry]]) -> None:
    unsure = [said for said in by_speaker.values() if len(sessions := {e.session for e in said}) < 2 or "" in sessions]
    if unsure:
        print(
            f"warning: the sessions of {len(unsure)} of the {len(by_speaker)} tested speakers are unknown, or are one. "
            "Their genuine trials may share a session with their enrolment, and then real error rates will be higher "
            "than these. Record on several days, and name them in a `session` column or in utt2session.",
            file=sys.stderr,
        )


def _protocol(said: Sequence[Entry], task: str, vocabulary: set[str], takes: int) -> Protocol:
    """One speaker's models and tests: one model for digits, and one a phrase for pass-phrases."""
    protocol = Protocol()
    in_sessions = len({entry.session for entry in said}) > 1
    groups = grouped(said, lambda entry: entry.words if task == "passphrase" else ())
    for number, group in enumerate(groups.values(), 1):
        # Where a speaker has several sessions, one that enrols never tests.
        occasions = list(grouped(group, lambda entry: (in_sessions and entry.session) or entry.name).values())
        enrolling = _covering(occasions, vocabulary, takes) if len(protocol.models) < MAX_PHRASES_ENROLLED else []
        tests = [entry for occasion in occasions if occasion not in enrolling for entry in occasion]
        if enrolling and tests:
            singles = _covering([[entry] for occasion in enrolling for entry in occasion], vocabulary, takes)
            protocol.models[f"{group[0].speaker}_m{number}"] = [entry for [entry] in singles]
            protocol.entries += [entry for [entry] in singles]
        protocol.tests += tests or group
    protocol.entries += protocol.tests
    return protocol


def _covering(groups: list[list[Entry]], vocabulary: set[str], takes: int) -> list[list[Entry]]:
    """Few groups that hold every word, and so many `takes` at least. Empty if there are none such."""
    words = [{word for entry in group for word in entry.words} & vocabulary for group in groups]
    left, missing = list(range(len(groups))), set(vocabulary)
    chosen: list[list[Entry]] = []
    while missing or sum(map(len, chosen)) < takes:
        if not left or not missing <= set().union(*words):
            return []
        best = max(left, key=lambda index: (len(words[index] & missing), len(words[index])))
        left.remove(best)
        missing -= words[best]
        chosen.append(groups[best])
    return chosen


def _needs(by_speaker: Mapping[str, Sequence[Entry]], task: str, able: int) -> str:
    need = "two takes of one phrase"
    if task == "digits":
        sayers = Counter(word for own in by_speaker.values() for word in {w for entry in own for w in entry.words})
        rarest, count = min(sayers.items(), key=lambda item: item[::-1])
        need = f"utterances that hold all {len(sayers)} words (the rarest, {rarest}, is said by {count}), and one more"
    return f"{able} of {len(by_speaker)} speakers are usable: each needs {need}, the last from another session if any"
