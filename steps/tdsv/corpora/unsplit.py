"""A sheet, or one data directory without trials, becomes the data directories that the recipe reads."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tdsv.core.trials import Trials
from tdsv.corpora.preparation import made_in, prepare_once
from tdsv.corpora.protocol import Entry, Protocol, write_corpus
from tdsv.corpora.splitting import add_wrong_prompts, genders_suffice, split, undivided
from tdsv.data import validate
from tdsv.data.datadir import read_scoring_dir, read_unsplit
from tdsv.data.sets import DataSet
from tdsv.errors import TdsvError, refuse
from tdsv.io.tables import Table

UNNAMED_PHRASE = ("passphrase",)


@dataclass(frozen=True)
class Unsplit:
    """The user's recordings, and how their audio is read."""

    path: Path
    task: str
    rate: int
    channel: int | None = None
    skip_unreadable: bool = False

    def write_sets(
        self, out: Path, with_eval: bool = True, seed: int = 0, genders: bool = True, wrong_prompts: bool = True
    ) -> None:
        """Write OUT/{train,dev,eval}, in place of those of an earlier call and of nothing else, and say so."""
        entries = self.entries()
        self._check_output(out, entries)
        if genders and any(entry.gender for entry in entries) and not genders_suffice(entries, self.task, with_eval):
            print("The genders are not used, since that needs everyone's, and two speakers of each for every set.")
            genders = False
        entries = entries if genders else _without_genders(entries)
        protocols = split(entries, self.task, seed, with_eval)
        if wrong_prompts and self.task == "digits":
            add_wrong_prompts([protocol for role, protocol in protocols.items() if role != "train"], entries)
        print(f"Splitting {self.path} by speaker into {out}, for the task {self.task}")
        self._write(out, protocols)

    def one_set(self, out: Path, vocabulary: Sequence[str]) -> tuple[DataSet, Trials]:
        """All speakers in one set, OUT/dev, with enrolments and trials for a model that has this vocabulary.

        A directory that has its own trials is taken as it is.
        """
        folder = self.path
        if not (folder / "trials").exists():
            entries, folder = self.entries(vocabulary), out / "dev"
            self._check_output(out, entries)
            protocol = undivided(entries if all(e.gender for e in entries) else _without_genders(entries), self.task)
            if self.task == "digits":
                add_wrong_prompts([protocol], entries)
            self._write(out, {"dev": protocol})
        data, trials, leaks = read_scoring_dir(
            folder, self.task, self.rate, vocabulary, channel=self.channel, skip_unreadable=self.skip_unreadable
        )
        refuse(leaks)
        return data, trials

    def entries(self, vocabulary: Sequence[str] = ()) -> list[Entry]:
        """The checked utterances, without those that cannot be read or that repeat another's audio."""
        data, tables, shared = read_unsplit(
            self.path, self.task, self.rate, vocabulary, self.channel, self.skip_unreadable
        )
        if not data.text:
            print(f"{self.path} has no text, so everyone is taken to say one pass-phrase.")
        left_out = data.unreadable | self._copies(data, shared, validate.listing(tables))
        if left_out:
            lines = (f"{validate.listing(tables).at(key)}: {key}: {reason}" for key, reason in left_out.items())
            print(f"warning: {len(left_out)} utterances are left out:\n{validate.summary(lines)}", file=sys.stderr)
        return [
            Entry(
                key,
                data.speakers[key],
                source.location,
                data.text.get(key, UNNAMED_PHRASE),
                data.genders.get(data.speakers[key], ""),
                data.sessions.get(key, ""),
                segment=(segment := tables["segments"].get(key, "")),
                side=tables["reco2file_and_channel"].get((segment or key).split()[0], ""),
            )
            for key, source in data.sources.items()
            if key not in left_out
        ]

    def _check_output(self, out: Path, entries: Sequence[Entry]) -> None:
        inputs = [f"{self.path}/", *(entry.location for entry in entries)]
        for earlier in made_in(out):
            if any(f"{earlier}/" in place for place in inputs):
                raise TdsvError(f"{earlier}: holds the input, and would be replaced by its own split; write elsewhere")

    def _write(self, out: Path, protocols: Mapping[str, Protocol]) -> None:
        contents = {"task": self.task, "contents": hashlib.sha256(repr(protocols).encode()).hexdigest()}
        prepare_once(out, contents, list(protocols), lambda: lambda folder: write_corpus(folder, protocols, self.task))

    def _copies(self, data: DataSet, shared: Mapping[str, Sequence[str]], listing: Table) -> dict[str, str]:
        """The utterances that repeat an earlier one, and so could end up testing their own enrolment."""
        firsts = {key: first for key, same in shared.items() if (first := min(same)) < key}
        refuse(
            [
                f"{listing.at(key)}: {key} has the audio of another speaker's {first} ({listing.at(first)}); keep one"
                for key, first in firsts.items()
                if data.speakers[key] != data.speakers[first]
            ]
        )
        return {key: f"has the same audio as {first}" for key, first in firsts.items()}


def _without_genders(entries: Sequence[Entry]) -> list[Entry]:
    return [replace(entry, gender="") for entry in entries]
