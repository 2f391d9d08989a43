"""Kaldi data directories, read and validated. All faults are reported at once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from tdsv.core.trials import Trials
from tdsv.data import validate
from tdsv.data.leaks import SharedAudio
from tdsv.data.sets import DataSet
from tdsv.data.sources import sources_of
from tdsv.data.trial_classes import self_enrolled, with_classes
from tdsv.data.trial_list import read_trials
from tdsv.data.validate import Tables
from tdsv.data.words import Words, one_spelling, vocabulary_of, word_parser
from tdsv.errors import TdsvError
from tdsv.io.audio import Source, check_many
from tdsv.io.tables import Table

DISJOINT_SETS = ("train", "dev"), ("train", "eval"), ("dev", "eval"), ("ood", "eval")
UNTESTED = "train", "unsplit"
Value = TypeVar("Value")


@dataclass(frozen=True)
class Corpus:
    """Sets by their roles: train, dev, eval, ood or unsplit. Their tables are sorted by key."""

    vocabulary: tuple[str, ...]  # empty if unknown
    sets: dict[str, DataSet] = field(default_factory=dict)
    trials: dict[str, Trials] = field(default_factory=dict)  # of dev and eval
    seconds: dict[str, dict[str, float]] = field(default_factory=dict)  # by utterance; not known for commands
    digests: dict[str, str] = field(default_factory=dict)  # of the audio files, by location


def read_corpus(
    root: Path,
    task: str,
    rate: int,
    *,
    channel: int | None = None,
    skip_unreadable: bool = False,
    ood: Path | None = None,
) -> Corpus:
    """Read ROOT/train and ROOT/dev, with ROOT/eval and the out-of-domain directory if they are there."""
    roles = ("train", "dev", "eval") if os.path.lexists(root / "eval") else ("train", "dev")
    paths = {role: root / role for role in roles} | ({"ood": ood} if ood else {})
    return _Reader(task, rate, channel, skip_unreadable).read(paths)


def read_scoring_dir(
    path: Path,
    task: str,
    rate: int,
    vocabulary: Sequence[str],
    *,
    channel: int | None = None,
    skip_unreadable: bool = False,
) -> tuple[DataSet, Trials, list[str]]:
    """Read a directory to be scored with a trained model. Also gives the reasons, if any, to withhold its metrics."""
    reader = _Reader(task, rate, channel, skip_unreadable, allow_leaks=True)
    corpus = reader.read({"eval": path}, vocabulary)
    return corpus.sets["eval"], corpus.trials["eval"], reader.leaks


def listed_sources(path: Path, role: str, task: str, channel: int | None) -> list[Source]:
    """All the audio that a data directory or sheet names, without checking it or reporting any fault."""
    if not (tables := validate.read_tables(path, task, role, [])):
        return []
    sources = sources_of(tables["wav.scp"], tables["segments"], tables["reco2file_and_channel"], channel, [])
    return [sources[key] for key in sorted(sources)]


def read_data_dir(
    path: Path,
    role: str,
    task: str,
    rate: int,
    vocabulary: Sequence[str] = (),
    *,
    channel: int | None = None,
    skip_unreadable: bool = False,
) -> Corpus:
    """Read one directory in one role, without the checks that need the other sets. An unsplit one may be a sheet."""
    return _Reader(task, rate, channel, skip_unreadable).read({role: path}, vocabulary)


def read_unsplit(
    path: Path, task: str, rate: int, vocabulary: Sequence[str], channel: int | None, skip_unreadable: bool
) -> tuple[DataSet, Tables, dict[str, list[str]]]:
    """A sheet or one data directory, its tables as they were written, and the utterances that share their audio."""
    reader = _Reader(task, rate, channel, skip_unreadable)
    data = reader.read({"unsplit": path}, vocabulary).sets["unsplit"]
    return data, reader.tables["unsplit"], reader.audio.between("unsplit", "unsplit")


@dataclass
class _Reader:
    task: str
    rate: int
    channel: int | None
    skip_unreadable: bool
    allow_leaks: bool = False
    faults: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)  # faults that leave scores right and make error rates false
    tables: dict[str, Tables] = field(init=False)
    audio: SharedAudio = field(init=False)
    _source: str = ""  # the set whose words are the vocabulary

    def read(self, paths: Mapping[str, Path], vocabulary: Sequence[str] = ()) -> Corpus:
        found = self.tables = {
            role: tables
            for role, path in paths.items()
            if (tables := validate.read_tables(path, self.task, role, self.faults))
        }
        self._source = "" if vocabulary else next((role for role in found if role in UNTESTED), "")
        corpus = Corpus(vocabulary_of(found[self._source]["text"].values()) if self._source else tuple(vocabulary))
        gendered = any(tables["spk2gender"] for role, tables in found.items() if role != "ood")
        audio = self.audio = SharedAudio(self.rate, self.skip_unreadable)
        for role, tables in found.items():
            self._add_set(corpus, role, tables, gendered and role not in ("ood", "unsplit"), audio)
        for one, other in DISJOINT_SETS:
            if one in found and other in found:
                self.leaks += validate.shared_speakers(found[one]["utt2spk"], found[other]["utt2spk"])
                listings = validate.listing(found[one]), validate.listing(found[other])
                self.leaks += validate.shared_audio(*listings, audio.between(one, other))
        if faults := self.faults + ([] if self.allow_leaks else self.leaks):
            raise TdsvError(validate.summary(faults))
        return corpus

    def _add_set(self, corpus: Corpus, role: str, tables: Tables, gendered: bool, audio: SharedAudio) -> None:
        speakers, sides = tables["utt2spk"], tables["reco2file_and_channel"]
        sources = _sorted(sources_of(tables["wav.scp"], tables["segments"], sides, self.channel, self.faults))
        corpus.seconds[role], unreadable = self._check_audio(validate.listing(tables), sources)
        corpus.digests.update(audio.add(role, sources, corpus.seconds[role]))
        parse = word_parser(corpus.vocabulary)
        text, asked = ({key: parse(typed) for key, typed in tables[name].items()} for name in ("text", "prompts"))
        text = _sorted(text) if self.task == "digits" else one_spelling(_sorted(text))
        pairs = role in ("dev", "eval") and not tables["enroll"]
        listed = self._read_trials(tables) if role in ("dev", "eval") else None
        if pairs and listed:
            tables["enroll"].update({model: model for model in listed[0].models})
        enroll = {model: tuple(takes.split()) for model, takes in tables["enroll"].items()}
        enrolled = {take for takes in enroll.values() for take in takes if take in sources}
        same = audio.between(role, role, enrolled)

        self.faults += validate.unknown_ids(tables)
        self.faults += validate.lacking(speakers, enrolled if role == "eval" else sources, "speaker")
        self.faults += validate.speaker_faults(tables, any_gender=role == "unsplit")
        self.faults += validate.mixed_models(tables["enroll"], speakers, "speaker")
        self.faults += validate.repeated_takes(tables["enroll"], same)
        if gendered:
            modelled = (speakers[key] for key in (sources if role == "train" else enrolled) if key in speakers)
            self.faults += validate.lacking(tables["spk2gender"], modelled, "gender, though other speakers have")
        if role != "ood":
            self._check_words(tables, role, sources, enrolled, text, asked, corpus.vocabulary)

        prompts, tests = text | asked, []
        if listed:
            alone = pairs or self.task == "digits"
            takes = enroll if alone else _takes_of_same_phrase(enroll, speakers, text)
            path = speakers.path.with_name("trials")
            self.leaks += self_enrolled(path, *listed, takes, same)
            # Kaldi's way to say that a speaker is unknown is to name the speaker after the utterance.
            known = {key: speaker for key, speaker in speakers.items() if speaker != key or role == "dev"}
            expected = prompts if self.task == "digits" else None
            corpus.trials[role] = with_classes(path, *listed, enroll, known, text, expected, self.faults)
            tests = listed[0].tests
        words = {}
        if self.task == "digits":
            words = text | {key: prompts[key] for key in tests if key in prompts}
            self.faults += (
                f"{tables['prompts'].at(key)}: {key} also enrols, so its prompt must be its text; remove the line"
                for key in sorted(enrolled & text.keys())
                if words[key] != text[key]
            )
        genders, present = tables["spk2gender"], set(speakers.values())
        corpus.sets[role] = DataSet(
            sources,
            _sorted(speakers),
            {
                speaker: validate.GENDERS.get(genders[speaker].lower(), "")
                for speaker in sorted(present & genders.keys())
            },
            _sorted(tables["utt2session"]),
            text,
            words,
            _sorted(enroll),
            tests,
            unreadable,
            pairs,
        )

    def _check_words(
        self,
        tables: Tables,
        role: str,
        utterances: Iterable[str],
        enrolled: set[str],
        text: dict[str, Words],
        asked: dict[str, Words],
        vocabulary: Sequence[str],
    ) -> None:
        if self.task == "digits":
            # The utterances whose text the models are aligned with; for the others it is the prompt.
            aligned = [key for key in utterances if role in UNTESTED or key in enrolled or key not in asked]
            self.faults += validate.lacking(tables["text"], utterances if role == "dev" else aligned, "text")
            said = {key: text[key] for key in aligned if key in text}
            self.faults += validate.word_faults(tables["text"], said, vocabulary, rare=role == self._source)
            self.faults += validate.word_faults(tables["prompts"], asked, vocabulary)
        elif role == "unsplit":
            self.faults += validate.lacking(tables["text"], utterances if text else (), "text, though others have")
            self.faults += validate.word_faults(tables["text"], text, ())
        elif role != "train":
            self.faults += validate.lacking(tables["text"], utterances if role == "dev" else (), "text")
            phrases = {key: said for key, said in text.items() if key in enrolled}
            self.faults += validate.word_faults(tables["text"], phrases, ())
            self.faults += validate.mixed_models(tables["enroll"], phrases, "text")

    def _read_trials(self, tables: Tables) -> tuple[Trials, np.ndarray] | None:
        path = tables["enroll"].path.with_name("trials")
        try:
            return read_trials(path, tables["enroll"], validate.listing(tables), self.faults)
        except TdsvError as error:
            self.faults.append(str(error))
            return None

    def _check_audio(self, listing: Table, sources: dict[str, Source]) -> tuple[dict[str, float], dict[str, str]]:
        outcomes = dict(zip(sources, check_many(sources.values(), self.rate), strict=True))
        unreadable = {key: str(outcome) for key, outcome in outcomes.items() if isinstance(outcome, TdsvError)}
        if not self.skip_unreadable or len(unreadable) == len(sources):
            self.faults += (f"{listing.at(key)}: {key}: {reason}" for key, reason in unreadable.items())
        return {key: outcome for key, outcome in outcomes.items() if isinstance(outcome, float)}, unreadable


def _takes_of_same_phrase(
    enroll: Mapping[str, Words], speakers: Mapping[str, str], text: Mapping[str, Words]
) -> dict[str, Words]:
    """A speaker's models are trained on one another's takes, so none of those can be a genuine test."""
    phrases = {model: (speakers.get(takes[0]), text.get(takes[0], model)) for model, takes in enroll.items()}
    shared: dict[object, Words] = {}
    for model, takes in enroll.items():
        shared[phrases[model]] = shared.get(phrases[model], ()) + takes
    return {model: shared[phrase] for model, phrase in phrases.items()}


def _sorted(table: Mapping[str, Value]) -> dict[str, Value]:
    return {key: table[key] for key in sorted(table)}
