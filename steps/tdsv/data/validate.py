"""The tables of a data directory, and the rules that hold between them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tdsv.data.sheet import sheet_tables
from tdsv.data.words import Words
from tdsv.errors import MAX_FAULTS_SHOWN, TdsvError
from tdsv.io.tables import Table, read_table

Tables = Mapping[str, Table]

FORMS = {
    "wav.scp": "recording path...",
    "segments": "utterance recording start end [channel]",
    "reco2file_and_channel": "recording file A|B",
    "utt2spk": "utterance speaker",
    "spk2utt": "speaker utterance...",
    "spk2gender": "speaker m|f",
    "utt2session": "utterance session",
    "text": "utterance [word...]",
    "prompts": "utterance word...",
    "enroll": "model utterance...",
}
GENDERS = {"m": "m", "male": "m", "f": "f", "female": "f"}


def read_tables(path: Path, task: str, role: str, faults: list[str]) -> Tables | None:
    """Every table of FORMS, empty if absent or of no use to the role. None if one that is needed cannot be read."""
    if role == "unsplit" and path.is_file():
        try:
            return {name: Table(path) for name in FORMS} | sheet_tables(path, task, faults)
        except TdsvError as error:
            faults.append(str(error))
            return None
    if not path.is_dir():
        faults.append(f"{path}: no such directory; a data directory holds wav.scp, utt2spk and text")
        return None
    needed = {"wav.scp", "utt2spk"}
    needed |= {"text"} if role == "dev" or (task == "digits" and role != "ood") else set()
    unused = {"text", "prompts", "enroll"} if role == "ood" else {"prompts", "enroll"} if role == "unsplit" else set()
    tables = {}
    for name, form in FORMS.items():
        file = path / name
        try:
            if name not in unused and (file.exists() or file.is_symlink()):
                tables[name] = read_table(file, faults, form)
                if not tables[name] and name in needed | {"segments"}:
                    raise TdsvError(f"{file}: is empty of usable lines; add lines of `{form}`")
            elif name in needed:
                raise TdsvError(f"{file}: is missing; write it, with lines of `{form}`")
            else:
                tables[name] = Table(file)
        except TdsvError as error:
            faults.append(str(error))
            tables.pop(name, None)
    return tables if len(tables) == len(FORMS) else None


def listing(tables: Tables) -> Table:
    """The table whose keys are the utterances."""
    return tables["segments"] or tables["wav.scp"]


def unknown_ids(tables: Tables) -> Iterator[str]:
    utterances = listing(tables)
    named = [(tables[name], key, key) for name in ("utt2spk", "text", "prompts", "utt2session") for key in tables[name]]
    named += [(tables["enroll"], model, take) for model, takes in tables["enroll"].items() for take in takes.split()]
    for table, key, utterance in named:
        if utterance not in utterances:
            yield f"{table.at(key)}: utterance {utterance} is not in {utterances.path.name}; add it there, or remove it"


def lacking(table: Table, keys: Iterable[str], what: str) -> Iterator[str]:
    return (f"{table.at(key)}: {key} has no {what}; add it" for key in sorted(set(keys) - table.keys()))


def speaker_faults(tables: Tables, any_gender: bool) -> Iterator[str]:
    speakers, inverse, genders = tables["utt2spk"], tables["spk2utt"], tables["spk2gender"]
    for speaker, utterances in inverse.items():
        for utterance in utterances.split():
            if speakers.get(utterance, speaker) != speaker:
                cause = f"utt2spk gives {utterance} to {speakers[utterance]}, not {speaker}"
                yield f"{inverse.at(speaker)}: {cause}; correct or delete spk2utt"
    for speaker, gender in genders.items():
        if gender.lower() not in GENDERS and not any_gender:
            yield f"{genders.at(speaker)}: speaker {speaker} has the gender {gender}; write m or f"


def mixed_models(enroll: Table, values: Mapping[str, object], what: str) -> Iterator[str]:
    """Models whose utterances do not all have the same value."""
    for model, takes in enroll.items():
        examples = {values[take]: take for take in takes.split() if take in values}
        if len(examples) > 1:
            differing = " and ".join(examples.values())
            yield f"{enroll.at(model)}: model {model} has more than one {what} ({differing}); split it, or correct them"


def repeated_takes(enroll: Table, same: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Models that hold one take twice, which would make them surer of it than one take allows."""
    for model, takes in enroll.items():
        earlier: set[str] = set()
        for take in takes.split():
            if twins := earlier.intersection((take, *same.get(take, ()))):
                yield f"{enroll.at(model)}: model {model} has one take twice ({min(twins)} and {take}); remove one"
            earlier.add(take)


def word_faults(
    table: Table, words: Mapping[str, Words], vocabulary: Sequence[str], rare: bool = False
) -> Iterator[str]:
    """Texts that are empty, or hold a word that the vocabulary lacks. In train, those are the `rare` words."""
    known, shown = set(vocabulary), " ".join(vocabulary[:20]) + " ..." * (len(vocabulary) > 20)
    cause = "are too rare to learn, as typing mistakes are" if rare else "train lacks"
    for utterance, said in words.items():
        if not said:
            yield f"{table.at(utterance)}: {utterance} has no words; add them"
        elif known and not known.issuperset(said):
            unknown = " ".join(dict.fromkeys(word for word in said if word not in known))
            yield f"{table.at(utterance)}: {utterance} has words that {cause}: {unknown}; use only: {shown}"


def shared_speakers(one: Table, other: Table) -> Iterator[str]:
    """Speakers that two utt2spk tables both hold."""
    examples = {speaker: utterance for utterance, speaker in reversed(other.items())}
    for speaker in sorted(examples.keys() & set(one.values())):
        yield (
            f"{other.at(examples[speaker])}: speaker {speaker} is also in {one.path}, so error rates would be false; "
            "keep the speaker in one set"
        )


def shared_audio(one: Table, other: Table, same: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Utterances of one set, each with those of the other that have the `same` audio."""
    for key, (twin, *_) in same.items():
        yield (
            f"{one.at(key)}: {key} has the same audio as {twin} ({other.at(twin)}), so error rates would be false; "
            "keep it in one set"
        )


def summary(faults: Iterable[str]) -> str:
    """The faults, file by file. A file with thousands is cut short, so that it does not hide the others."""
    by_file: dict[str, list[str]] = {}
    for fault in faults:
        by_file.setdefault(fault.partition(":")[0], []).append(fault)
    shown = []
    for file, own in by_file.items():
        hidden = len(own) - MAX_FAULTS_SHOWN
        shown += own[:MAX_FAULTS_SHOWN] + [f"{file}: ... and {hidden} more"] * (hidden > 0)
    return "\n".join(shown)
