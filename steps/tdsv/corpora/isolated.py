"""Strings and pass-phrases joined from isolated words. A word's first takes enrol, and only the later ones test."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tdsv.core.workload import grouped
from tdsv.corpora.description import Description
from tdsv.corpora.protocol import SETS, TAKES, TEST_WORDS, Entry, Protocol, split_speakers, write_corpus
from tdsv.corpora.raw import files_under
from tdsv.corpora.recording import RATE, Handset, for_each, joined, seeded, write_wav
from tdsv.corpora.takes import as_id, find_takes, read_genders, read_takes
from tdsv.data.words import vocabulary_of
from tdsv.errors import TdsvError, refuse

HANDSETS = 3  # that each take of a digit is played through
MIN_TAKES = 4  # in all, of a speaker who only trains


class JoinedCorpus:
    """Making one reads the takes and plans the protocols; `write` joins the audio.

    `roles` gives speakers' sets, where the corpus has its own; others go to train. With `few_takes`, speakers who have
    too few takes to enrol and test are kept for train.
    """

    def __init__(
        self,
        description: Description,
        folder: Path,
        out: Path,
        task: str,
        rate: int = RATE,
        roles: Mapping[str, str] | None = None,
        few_takes: bool = False,
    ) -> None:
        self.description, self.out, self.task, self.rate = description, out, task, rate
        files = files_under(folder)
        paths = find_takes(description, files, folder)
        found = sorted({label for own in paths.values() for label in own})
        self.words = description.words or {label: as_id(label) for label in found}
        self.phrase_words = (description.phrase_words or self.words) if task == "passphrase" else {}
        self.spelling = self.words | self.phrase_words
        self._check_words(found, folder)

        self.takes = read_takes(paths, self.spelling, description.takes, rate)
        able = {speaker for speaker in self.takes if self._count(speaker) > TAKES}
        if not able:
            raise TdsvError(f"{folder}: no speaker has {TAKES + 1} usable takes of every word; add takes or drop words")
        if not few_takes and (lacking := sorted(self.takes.keys() - able)):
            cause = f"they lack {TAKES + 1} usable takes of every word"
            print(f"warning: speakers {', '.join(lacking)} are left out: {cause}", file=sys.stderr)
        self.genders = read_genders(description, sorted(self.takes if few_takes else able), files, folder)
        roles = roles or split_speakers({speaker: self.genders[speaker] for speaker in able}, description.seed)
        for role in SETS[1:]:
            if sum(roles.get(speaker) == role for speaker in able) < 2:
                raise TdsvError(f"{folder}: {role} needs two speakers with {TAKES + 1} takes of every word; add some")

        self.parts: dict[str, list[np.ndarray]] = {}  # by utterance
        self.protocols = {role: Protocol() for role in SETS}
        for speaker in self.genders:
            role = roles.get(speaker, "train")
            if speaker in able:
                add_speaker = self._add_strings if task == "digits" or role == "train" else self._add_phrases
                add_speaker(self.protocols[role], speaker)
            elif role == "train":
                self._add_few_takes(self.protocols[role], speaker)
        if task == "passphrase":
            self.protocols["train"].models.clear()  # its strings are no pass-phrases

    def write(self, folder: Path, threads: int) -> None:
        """Write the corpus into `folder`. Its tables expect the audio under `out`."""
        entries = [entry for protocol in self.protocols.values() for entry in protocol.entries]
        sessions = grouped(entries, lambda entry: entry.session or entry.name)
        for_each(partial(self._record, folder), list(sessions.values()), threads)
        write_corpus(folder, self.protocols, self.task)

    def _check_words(self, found: list[str], folder: Path) -> None:
        hint = f"its files have the labels {' '.join(found[:40])}; put a label such as 01 in quotes"
        refuse([f"{folder}: holds no take of {label}; {hint}" for label in self.spelling if label not in found])
        words = list(self.words.values())
        if any(len(word) > 1 and word.isdecimal() for word in words) or len(vocabulary_of(words)) != len(words):
            raise TdsvError(f"{' '.join(words)} would not read as separate words; give `words` lines of `label: word`")
        if self.phrase_words and len(self.phrase_words) < max(2, self.description.phrase_length):
            raise TdsvError("pass-phrases need two words at least, and as many as `phrase_length`; add words")

    def _add_strings(self, protocol: Protocol, speaker: str) -> None:
        rng, labels = seeded(self.description.seed, "text", speaker), list(self.words)
        for copy in range(1, 1 + (HANDSETS if self.description.handsets else 1)):
            enrolment = [self._join(speaker, f"e{copy}", rng.permutation(labels), take) for take in range(TAKES)]
            protocol.models[f"{as_id(speaker)}_e{copy}"] = enrolment
            tests = [
                self._join(speaker, f"t{take + 1:02}-{copy}", string, take)
                for take in range(TAKES, self._count(speaker))
                for string in np.array_split(rng.permutation(labels), max(len(labels) // TEST_WORDS, 1))
            ]
            protocol.entries += enrolment + tests
            protocol.tests += tests

    def _add_phrases(self, protocol: Protocol, speaker: str) -> None:
        labels = seeded(self.description.seed, "phrases").permutation(list(self.phrase_words))
        length = self.description.phrase_length
        phrases = [labels[start : start + length] for start in range(0, len(labels) - length + 1, length)]
        for number, phrase in enumerate(phrases, 1):
            enrolment = [self._join(speaker, "e", phrase, take) for take in range(TAKES)]
            protocol.models[f"{as_id(speaker)}_p{number}"] = enrolment
            protocol.entries += enrolment
        said = phrases + [phrase[::-1] for phrase in phrases if length > 1]
        for take in range(TAKES, self._count(speaker)):
            tests = [self._join(speaker, f"t{take + 1:02}", phrase, take) for phrase in said]
            protocol.entries += tests
            protocol.tests += tests

    def _add_few_takes(self, protocol: Protocol, speaker: str) -> None:
        """Deal all the speaker's takes into strings: two at least, so that training sees how one voice varies."""
        takes = [(label, take) for label in self.words for take in range(len(self.takes[speaker][label]))]
        order = seeded(self.description.seed, "text", speaker).permutation(len(takes))
        if len(takes) >= MIN_TAKES:
            for number, string in enumerate(np.array_split(order, max(len(takes) // TEST_WORDS, 2)), 1):
                labels, numbers = zip(*(takes[index] for index in string), strict=True)
                protocol.entries.append(self._join(speaker, f"s{number:02}", labels, numbers))

    def _count(self, speaker: str) -> int:
        return min(map(len, self.takes[speaker].values()))

    def _join(
        self, speaker: str, occasion: str, labels: Sequence[str] | np.ndarray, take: int | Sequence[int]
    ) -> Entry:
        """An utterance of these words. `take` says which take to use, of all of them or of each."""
        who = as_id(speaker)
        name = f"{who}_{occasion}_{len(self.parts):05}"
        pairs = zip(labels, np.broadcast_to(take, len(labels)), strict=True)
        self.parts[name] = [self.takes[speaker][label][number] for label, number in pairs]
        words = tuple(self.spelling[label] for label in labels)
        session = f"{who}_{occasion}" if self.description.handsets else ""
        return Entry(name, who, f"{self.out}/wav/{who}/{name}.wav", words, self.genders[speaker], session)

    def _record(self, folder: Path, session: list[Entry]) -> None:
        rng = seeded(self.description.seed, "audio", session[0].name)
        handset = Handset.draw(rng, rate=self.rate) if self.description.handsets else None
        for entry in session:
            samples = joined(self.parts[entry.name], rng, self.rate)
            path = folder / Path(entry.location).relative_to(self.out)
            write_wav(path, handset.record(samples, rng) if handset else samples, self.rate)
