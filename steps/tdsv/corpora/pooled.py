"""Several corpora of isolated words as one pass-phrase corpus, to train a model that suits none in particular."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tdsv.core.workload import batches
from tdsv.corpora.description import Description
from tdsv.corpora.protocol import TAKES, Entry, Protocol, write_corpus
from tdsv.corpora.raw import files_under
from tdsv.corpora.recording import RATE, Handset, joined, seeded, write_wav
from tdsv.corpora.takes import Takes, as_id, find_takes, read_takes
from tdsv.errors import TdsvError

DEV_SPEAKERS, MAX_TRAIN_SPEAKERS = 18, 50  # of each corpus
MAX_TAKES = TAKES + 2  # of a word
MAX_STRINGS, STRING_WORDS = 16, 3  # of a train speaker
PHRASES = np.s_[:1], np.s_[1:3], np.s_[3:6]  # of a corpus's words
Said = Sequence[tuple[str, int]]  # words, and which take of each


@dataclass
class PooledCorpus:
    """The audio is written into `folder`, and the tables expect it under `out`."""

    folder: Path
    out: Path
    train: Protocol = field(default_factory=Protocol)
    dev: Protocol = field(default_factory=Protocol)

    def add(self, corpus: str, description: Description, source: Path) -> None:
        """Its speakers meet only one another, since another corpus's would be easy impostors."""
        paths, words = find_takes(description, files_under(source), source), list(description.words)
        phrase_words = list(description.phrase_words or words)
        able = [key for key, own in paths.items() if min(len(own.get(w, ())) for w in words + phrase_words) > TAKES]
        if len(able) < DEV_SPEAKERS + 2:
            raise TdsvError(f"{source}: {DEV_SPEAKERS + 2} speakers need {TAKES + 1} takes of every word; add some")
        rng, group = seeded(description.seed, corpus), len(self.dev.groups)
        able, phrase_words = rng.permutation(able).tolist(), rng.permutation(phrase_words).tolist()

        def read(speakers: list[str], labels: list[str]) -> dict[str, Takes]:
            takes = read_takes({key: paths[key] for key in speakers}, labels, MAX_TAKES, RATE)
            return {f"{corpus}-{as_id(key)}": own for key, own in takes.items()}

        for speaker, takes in read(able[DEV_SPEAKERS:][:MAX_TRAIN_SPEAKERS], words).items():
            self._add_strings(speaker, takes)
        for speaker, takes in read(able[:DEV_SPEAKERS], phrase_words[: PHRASES[-1].stop]).items():
            self.dev.groups[speaker] = group
            for handsets in False, True:
                self._add_phrases(speaker, takes, handsets)

    def write(self) -> None:
        write_corpus(self.folder, {"train": self.train, "dev": self.dev}, "passphrase")

    def _add_strings(self, speaker: str, takes: Takes) -> None:
        """Each take is used once. Three strings in four get a handset."""
        said = [(word, take) for word, own in takes.items() for take in range(len(own))]
        shuffled = [said[index] for index in seeded(0, speaker).permutation(len(said))]
        for number, string in zip(range(MAX_STRINGS), batches(shuffled, STRING_WORDS), strict=False):
            self.train.entries.append(self._record(speaker, f"s{number:02}", takes, string, number % 4 > 0))

    def _add_phrases(self, speaker: str, takes: Takes, handsets: bool) -> None:
        """Models have one, two and three takes in turn. A phrase is also tested with its words in reverse order."""
        mark = "handset" if handsets else "plain"
        for number, span in enumerate(PHRASES):
            phrase, count = list(takes)[span], 1 + (len(self.dev.groups) + number + handsets) % TAKES
            available = min(len(takes[word]) for word in phrase)
            said = [(f"{mark}-e", phrase, take) for take in range(min(count, available))]
            said += [(f"{mark}-t{take}", phrase, take) for take in range(TAKES, available)]
            said += [(session, phrase[::-1], take) for session, _, take in said[count:][:1] if len(phrase) > 1]
            entries = [
                self._record(speaker, session, takes, [(word, take) for word in words], handsets)
                for session, words, take in said
            ]
            if entries:
                self.dev.models[f"{speaker}_{mark}-p{number}"] = entries[:count]
                self.dev.entries += entries
                self.dev.tests += entries[count:]

    def _record(self, speaker: str, session: str, takes: Takes, said: Said, handset: bool) -> Entry:
        session = f"{speaker}_{session}"
        name = "_".join([session, *(f"{word}-{take}" for word, take in said)])
        rng, file = seeded(0, name), f"wav/{speaker}/{name}.wav"
        words = [takes[word][take] for word, take in said]
        if handset:
            samples = Handset.draw(seeded(0, session)).record(joined(words, rng, RATE), rng)
        else:  # made pauses would all sound alike, as if everyone had shared a room
            samples = np.concatenate(words)
        write_wav(self.folder / file, samples)
        return Entry(name, speaker, str(self.out / file), tuple(f"w{word}" for word, _ in said), session=session)
