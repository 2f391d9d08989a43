"""Utterances, enrolments and tests become Kaldi data directories with labelled trials."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tdsv.core.trials import CLASSES
from tdsv.core.workload import grouped
from tdsv.data.words import Words
from tdsv.errors import TdsvError
from tdsv.io.files import written_whole
from tdsv.io.tables import write_tables

SETS = ("train", "dev", "eval")
TAKES = 3  # utterances that enrol a model, in both papers
TEST_WORDS = 5


@dataclass(frozen=True)
class Entry:
    """One utterance of a data directory. What is not known is empty."""

    name: str
    speaker: str
    location: str  # as in wav.scp
    words: Words = ()
    gender: str = ""
    session: str = ""
    prompt: Words = ()  # only where it differs from the words
    segment: str = ""  # `recording start end`
    side: str = ""  # `file A|B`, of a call

    @property
    def recording(self) -> str:
        return (self.segment or self.name).split()[0]


@dataclass
class Protocol:
    """Every model meets every test of its gender and group."""

    entries: list[Entry] = field(default_factory=list)
    models: dict[str, list[Entry]] = field(default_factory=dict)
    tests: list[Entry] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)  # by speaker; without them all are in one

    def group_of(self, entry: Entry) -> tuple[str, int]:
        return entry.gender, self.groups.get(entry.speaker, 0)


def split_speakers(genders: Mapping[str, str], seed: int, with_eval: bool = True) -> dict[str, str]:
    """Each speaker's set. Of each gender, dev and eval get 30% each, and two at least, so that impostors exist."""
    rng = np.random.default_rng(seed)
    sets: dict[str, str] = {}
    tested = ["dev", "eval"] if with_eval else ["dev"]
    for gender, speakers in grouped(sorted(genders), genders.__getitem__).items():
        held_out = max(2, round(0.3 * len(speakers)))
        if len(speakers) < len(tested) * held_out + 2:
            who = f"speakers of gender {gender}" if gender else "speakers"
            remedy = "add speakers, or leave the genders out" if gender else "add speakers"
            raise TdsvError(
                f"{len(speakers)} usable {who} are too few, since each set needs two; {remedy}. "
                "Five are enough to adapt a trained model: ./run.sh --model MODEL --calibrate DATA --exp OUT"
            )
        roles = tested * held_out + ["train"] * (len(speakers) - len(tested) * held_out)
        sets |= {speakers[index]: role for index, role in zip(rng.permutation(len(speakers)), roles, strict=True)}
    return sets


def count_trials(protocol: Protocol, task: str) -> Counter[tuple[str, str]]:
    """The number of trials by gender and class."""
    counts: Counter[tuple[str, str]] = Counter()
    groups = grouped((takes[0] for takes in protocol.models.values()), protocol.group_of)
    for (gender, group), tests in grouped(protocol.tests, protocol.group_of).items():
        models = groups.get((gender, group), [])
        by_speaker = Counter(model.speaker for model in models)
        by_text = Counter(_text_key(model, task) for model in models)
        by_both = Counter((model.speaker, _text_key(model, task)) for model in models)
        for test in tests:
            text = _text_key(test, task)
            genuine = by_both[test.speaker, text]
            playback, sly = by_speaker[test.speaker] - genuine, by_text[text] - genuine
            numbers = genuine, playback, sly, len(models) - genuine - playback - sly
            counts.update({(gender, name): number for name, number in zip(CLASSES, numbers, strict=True)})
    return counts


def write_corpus(out: Path, protocols: Mapping[str, Protocol], task: str) -> None:
    """Write a data directory for each set; dev and eval get trials."""
    for name, protocol in protocols.items():
        summary = f"{len({entry.speaker for entry in protocol.entries})} speakers, {len(protocol.entries)} utterances"
        if name in ("dev", "eval"):
            _write_trials(out / name / "trials", protocol, task)
            summary += f", {len(protocol.models)} models, {count_trials(protocol, task).total()} trials"
        write_set(out / name, protocol)
        print(f"{name}: {summary}")


def write_set(path: Path, protocol: Protocol) -> None:
    entries = protocol.entries
    by_speaker = grouped(entries, lambda entry: entry.speaker)
    prompted = any(entry.prompt for entry in entries)
    tables = {
        "utt2spk": {entry.name: entry.speaker for entry in entries},
        "spk2utt": {speaker: " ".join(sorted(entry.name for entry in own)) for speaker, own in by_speaker.items()},
        "text": {entry.name: " ".join(entry.words) for entry in entries if entry.words},
        "prompts": {entry.name: " ".join(entry.prompt or entry.words) for entry in entries if prompted},
        "spk2gender": {entry.speaker: entry.gender for entry in entries if entry.gender},
        "utt2session": {entry.name: entry.session for entry in entries if entry.session},
        "segments": {entry.name: entry.segment for entry in entries if entry.segment},
        "reco2file_and_channel": {entry.recording: entry.side for entry in entries if entry.side},
        "enroll": {model: " ".join(take.name for take in takes) for model, takes in protocol.models.items()},
        # Last, since a directory without it passes for no data directory.
        "wav.scp": {entry.recording: entry.location for entry in entries},
    }
    write_tables(path, {name: table for name, table in tables.items() if table})


def _text_key(entry: Entry, task: str) -> Hashable:
    """Equal for a model and a test when the test says the right text."""
    return entry.words if task == "passphrase" else bool(entry.prompt)


def _write_trials(path: Path, protocol: Protocol, task: str) -> None:
    """One model's lines at a time, made by one join, since there may be many millions."""
    tests = grouped(sorted(protocol.tests, key=lambda test: test.name), protocol.group_of)
    nontargets = {group: [f"{test.name} nontarget\n" for test in own] for group, own in tests.items()}
    rows = {group: _rows_by_claim(own, task) for group, own in tests.items()}
    with written_whole(path) as stream:
        for model, (take, *_) in sorted(protocol.models.items()):
            if (group := protocol.group_of(take)) in tests:
                ends = nontargets[group].copy()
                for row in rows[group].get((take.speaker, _text_key(take, task)), ()):
                    ends[row] = f"{tests[group][row].name} target\n"
                stream.write(f"{model} " + f"{model} ".join(ends))


def _rows_by_claim(tests: Sequence[Entry], task: str) -> dict[tuple[str, Hashable], list[int]]:
    return grouped(range(len(tests)), lambda row: (tests[row].speaker, _text_key(tests[row], task)))
