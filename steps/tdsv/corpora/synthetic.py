"""Who says what in the generated corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from tdsv.core.workload import grouped
from tdsv.corpora.protocol import SETS, TAKES, TEST_WORDS, Entry, Protocol, write_corpus
from tdsv.corpora.recording import Handset, for_each, seeded, write_wav
from tdsv.corpora.synthesiser import Voice, made_up_words
from tdsv.data.protocols import wrong_prompt
from tdsv.data.words import Words

DIGITS = tuple("0123456789")
OOD_SESSIONS, OOD_WORDS = 4, 16


@dataclass(frozen=True)
class Shape:
    shares: tuple[int, ...]  # men and women of train, of dev and of eval
    sessions: int  # that test; TAKES more enrol
    tests: int  # in a session
    train_phrases: int = 0  # in a session, if not as many as dev has
    strings: int = 0  # different digit strings in tests, if not all are random
    complete: bool = False  # every session records everything, used or not
    tested: float = 1  # the share of digit tests that trials use

    def with_speakers(self, total: int) -> "Shape":
        """The same proportions, with two at least of each gender in each set."""
        counts = [2] * len(self.shares)
        for _ in range(total - sum(counts)):
            counts[int(np.argmin(np.divide(counts, self.shares)))] += 1
        return replace(self, shares=tuple(counts))


def shape_of(name: str, task: str) -> Shape:
    if name == "small":
        return Shape((8, 8, 5, 5, 5, 5), sessions=4, tests=5)
    # The digit paper's quality filter leaves about five ninths of its trials.
    tests = 10 if task == "digits" else 30
    return Shape((50, 47, 50, 47, 57, 49), 6, tests, train_phrases=43, strings=52, complete=True, tested=5 / 9)


@dataclass(frozen=True)
class SyntheticCorpus:
    out: Path
    task: str
    shape: Shape
    seed: int
    wrong_prompts: bool = False

    def write(self, folder: Path, threads: int) -> None:
        """Write the corpus into `folder`. Its tables expect the audio under `out`."""
        (folder / "synthetic").write_text("The speech here is generated: its error rates say nothing of real speech.\n")
        protocols = self.protocols()
        entries = [entry for protocol in protocols.values() for entry in protocol.entries]
        for_each(partial(self._record, folder), list(grouped(entries, lambda entry: entry.session).values()), threads)
        write_corpus(folder, protocols, self.task)

    def protocols(self) -> dict[str, Protocol]:
        protocols = {role: Protocol() for role in ("ood", *SETS)}
        add_speaker = self._add_digits if self.task == "digits" else self._add_phrases
        for (role, gender), count in zip(product(SETS, "mf"), self.shape.shares, strict=True):
            for number in range(1, count + 1):
                add_speaker(protocols[role], role, f"{gender}{number:03}{role}")
                if role == "train":
                    protocols["ood"].entries += self._calls(f"{gender}{number:03}ood")
        return protocols

    def _add_digits(self, protocol: Protocol, role: str, speaker: str) -> None:
        rng, pool_rng = seeded(self.seed, "text", speaker), seeded(self.seed, "strings")
        pool = [_digit_string(pool_rng) for _ in range(self.shape.strings)]
        for session in range(TAKES + self.shape.sessions):
            enrols = session < TAKES
            long = [tuple(rng.permutation(DIGITS).tolist()) for _ in range(TAKES * (enrols or self.shape.complete))]
            short = [
                pool[rng.integers(len(pool))] if pool else _digit_string(rng)
                for _ in range(self.shape.tests * (not enrols or self.shape.complete))
            ]
            entries = self._session(speaker, session, long + short)
            if enrols:
                protocol.models[entries[0].session] = entries[:TAKES]
            else:
                if self.wrong_prompts and role != "train":
                    entries[-1] = replace(entries[-1], prompt=wrong_prompt(entries[-1].words, DIGITS, rng))
                protocol.tests += [test for test in entries[len(long) :] if rng.random() < self.shape.tested]
            protocol.entries += entries

    def _add_phrases(self, protocol: Protocol, role: str, speaker: str) -> None:
        trains = role == "train"
        rng = seeded(self.seed, "other phrases" if trains else "phrases")
        count = (trains and self.shape.train_phrases) or self.shape.tests
        phrases, enrolled = [made_up_words(rng, 4) for _ in range(count)], (count + 1) // 2
        for session in range(TAKES + self.shape.sessions):
            said = phrases if session >= TAKES or self.shape.complete else phrases[:enrolled]
            entries = self._session(speaker, session, said)
            protocol.entries += entries
            if session >= TAKES:
                protocol.tests += entries
            elif not trains:
                for number, entry in enumerate(entries[:enrolled], 1):
                    protocol.models.setdefault(f"{speaker}_p{number:02}", []).append(entry)

    def _calls(self, speaker: str) -> Iterator[Entry]:
        rng = seeded(self.seed, "text", speaker)
        for session in range(min(OOD_SESSIONS, self.shape.sessions + 1)):
            yield from self._session(speaker, session, [made_up_words(rng, OOD_WORDS)])

    def _session(self, speaker: str, number: int, texts: Sequence[Words]) -> list[Entry]:
        session = f"{speaker}_{number + 1:02}"
        named = {f"{session}_{index:03}": words for index, words in enumerate(texts, 1)}
        return [
            Entry(name, speaker, f"{self.out}/wav/{speaker}/{name}.wav", words, speaker[0], session)
            for name, words in named.items()
        ]

    def _record(self, folder: Path, session: list[Entry]) -> None:
        first = session[0]
        rng = seeded(self.seed, "audio", first.session)
        voice = Voice.draw(seeded(self.seed, "voice", first.speaker), first.gender).varied(rng)
        handset = Handset.draw(rng, 5, (12, 25)) if first.speaker.endswith("ood") else Handset.draw(rng, 2.5, (18, 32))
        for entry in session:
            write_wav(
                folder / Path(entry.location).relative_to(self.out), handset.record(voice.say(entry.words, rng), rng)
            )


def _digit_string(rng: np.random.Generator) -> Words:
    return tuple(rng.choice(DIGITS, TEST_WORDS, replace=rng.random() < 0.3).tolist())
