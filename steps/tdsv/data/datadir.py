"""Kaldi data directories, read and validated. All faults are reported at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from tdsv.core.trials import Trials
from tdsv.data import validate
from tdsv.data.sources import sources_of
from tdsv.data.trial_classes import self_enrolled, with_classes
from tdsv.data.trial_list import read_trials
from tdsv.data.validate import Tables, Words
from tdsv.data.words import parse_words, vocabulary_of
from tdsv.errors import TdsvError
from tdsv.io.audio import Source, check_many
from tdsv.io.tables import Table, write_tables

__all__ = ["Corpus", "DataDir", "read_corpus", "read_data_dir", "read_scoring_dir", "write_tables"]

DISJOINT_SETS = ("train", "dev"), ("train", "eval"), ("dev", "eval"), ("ood", "eval")
Value = TypeVar("Value")


@dataclass(frozen=True)
class DataDir:
    """Every dict is sorted by key. `sources` holds all utterances, the unreadable ones too."""

    path: Path
    sources: dict[str, Source]
    speakers: dict[str, str]
    text: dict[str, Words]  # what was said
    prompts: dict[str, Words]  # what was asked for: text, overridden by the prompts file
    genders: dict[str, str]  # by speaker: "m" or "f"
    sessions: dict[str, str]
    enroll: dict[str, tuple[str, ...]]  # by model
    trials: Trials | None
    seconds: dict[str, float]  # not known for commands
    unreadable: dict[str, str]  # the reason


@dataclass(frozen=True)
class Corpus:
    sets: dict[str, DataDir]  # train, dev, eval and perhaps ood
    vocabulary: tuple[str, ...]


def read_corpus(
    root: Path,
    task: str,
    rate: int,
    *,
    channel: int | None = None,
    skip_unreadable: bool = False,
    ood: Path | None = None,
) -> Corpus:
    """Read ROOT/{train,dev,eval}, and the out-of-domain directory if there is one."""
    faults: list[str] = []
    paths = {role: root / role for role in ("train", "dev", "eval")} | ({"ood": ood} if ood else {})
    found = {role: tables for role, path in paths.items() if (tables := validate.read_tables(path, task, role, faults))}
    vocabulary = vocabulary_of(found["train"]["text"].values()) if "train" in found else ()
    gendered = any(tables["spk2gender"] for role, tables in found.items() if role != "ood")
    for one, other in DISJOINT_SETS:
        if one in found and other in found:
            faults += validate.shared_speakers(found[one]["utt2spk"], found[other]["utt2spk"])
    reader = _Reader(task, rate, vocabulary, channel, skip_unreadable, faults, leaks=faults)
    sets = {role: reader.read(tables, role, gendered and role != "ood") for role, tables in found.items()}
    if faults:
        raise TdsvError(validate.summary(faults))
    return Corpus(sets, vocabulary)


def read_scoring_dir(
    path: Path,
    task: str,
    rate: int,
    vocabulary: Sequence[str],
    *,
    channel: int | None = None,
    skip_unreadable: bool = False,
) -> tuple[DataDir, list[str]]:
    """Read a directory to be scored with a trained model. Also gives the reasons, if any, to withhold its metrics."""
    leaks: list[str] = []
    return _read_alone(path, "eval", _Reader(task, rate, vocabulary, channel, skip_unreadable, [], leaks)), leaks


def read_data_dir(
    path: Path, role: str, task: str, rate: int, *, channel: int | None = None, skip_unreadable: bool = False
) -> DataDir:
    """Read one directory as train, dev, eval or ood, without the checks that need the other sets."""
    faults: list[str] = []
    return _read_alone(path, role, _Reader(task, rate, (), channel, skip_unreadable, faults, leaks=faults))


@dataclass
class _Reader:
    task: str
    rate: int
    vocabulary: Sequence[str]  # empty if unknown
    channel: int | None
    skip_unreadable: bool
    faults: list[str]
    leaks: list[str]  # faults that leave scores right and make error rates false

    def read(self, tables: Tables, role: str, gendered: bool) -> DataDir:
        path, speakers = tables["wav.scp"].path.parent, tables["utt2spk"]
        sides = tables["reco2file_and_channel"]
        sources = _sorted(sources_of(tables["wav.scp"], tables["segments"], sides, self.channel, self.faults))
        words: Callable[[str], Words] = cache(lambda typed: parse_words(typed, self.vocabulary))
        text, asked = ({key: words(typed) for key, typed in tables[name].items()} for name in ("text", "prompts"))
        enroll = {model: tuple(dict.fromkeys(takes.split())) for model, takes in tables["enroll"].items()}
        enrolled = {take for takes in enroll.values() for take in takes if take in sources}

        self.faults += validate.unknown_ids(tables)
        self.faults += validate.lacking(speakers, enrolled if role == "eval" else sources, "speaker")
        self.faults += validate.speaker_faults(tables)
        self.faults += validate.mixed_models(tables["enroll"], speakers, "speaker")
        if gendered:
            modelled = (speakers[key] for key in (sources if role == "train" else enrolled) if key in speakers)
            self.faults += validate.lacking(tables["spk2gender"], modelled, "gender, though other speakers have")
        if role != "ood":
            self._check_words(tables, role, sources, enrolled, text, asked)

        prompts, present = text | asked, set(speakers.values())
        genders = {key: validate.GENDERS.get(value.lower(), "") for key, value in tables["spk2gender"].items()}
        trials = self._trials(tables, role, sources, enroll, text, prompts) if role in ("dev", "eval") else None
        return DataDir(
            path.absolute(),
            sources,
            _sorted(speakers),
            _sorted(text),
            _sorted(prompts),
            _sorted({speaker: gender for speaker, gender in genders.items() if speaker in present}),
            _sorted(tables["utt2session"]),
            _sorted(enroll),
            trials,
            *self._check_audio(validate.listing(tables), sources),
        )

    def _check_words(
        self,
        tables: Tables,
        role: str,
        utterances: Iterable[str],
        enrolled: set[str],
        text: dict[str, Words],
        asked: dict[str, Words],
    ) -> None:
        if self.task == "digits":
            # The utterances whose text the models are aligned with; for the others it is the prompt.
            aligned = [key for key in utterances if role == "train" or key in enrolled or key not in asked]
            self.faults += validate.lacking(tables["text"], utterances if role == "dev" else aligned, "text")
            said = {key: text[key] for key in aligned if key in text}
            self.faults += validate.word_faults(tables["text"], said, self.vocabulary)
            self.faults += validate.word_faults(tables["prompts"], asked, self.vocabulary)
        elif role != "train":
            self.faults += validate.lacking(tables["text"], utterances if role == "dev" else (), "text")
            phrases = {key: said for key, said in text.items() if key in enrolled}
            self.faults += validate.word_faults(tables["text"], phrases, None)
            self.faults += validate.mixed_models(tables["enroll"], phrases, "text")

    def _trials(
        self,
        tables: Tables,
        role: str,
        sources: dict[str, Source],
        enroll: dict[str, tuple[str, ...]],
        text: dict[str, Words],
        prompts: dict[str, Words],
    ) -> Trials | None:
        path, utterances = tables["enroll"].path.with_name("trials"), validate.listing(tables)
        try:
            trials, lines = read_trials(path, enroll, utterances, self.faults)
        except TdsvError as error:
            self.faults.append(str(error))
            return None
        takes = _takes_of_same_phrase(enroll, tables["utt2spk"], text) if self.task == "passphrase" else enroll
        self.leaks += self_enrolled(path, trials, lines, takes, {key: sources.get(key, key) for key in utterances})
        asked = prompts if self.task == "digits" else None
        # Kaldi's way to say that a speaker is unknown is to name the speaker after the utterance.
        speakers = {key: speaker for key, speaker in tables["utt2spk"].items() if speaker != key or role == "dev"}
        return with_classes(path, trials, lines, enroll, speakers, text, asked, self.faults)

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


def _read_alone(path: Path, role: str, reader: _Reader) -> DataDir:
    tables = validate.read_tables(path, reader.task, role, reader.faults)
    if tables is None:
        raise TdsvError(validate.summary(reader.faults))
    data = reader.read(tables, role, gendered=bool(tables["spk2gender"]) and role != "ood")
    if reader.faults:
        raise TdsvError(validate.summary(reader.faults))
    return data


def _sorted(table: Mapping[str, Value]) -> dict[str, Value]:
    return {key: table[key] for key in sorted(table)}
