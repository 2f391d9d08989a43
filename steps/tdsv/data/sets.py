"""A checked data directory, and how stage 0 stores it so that later steps and their jobs open it at once."""

import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from tdsv.core.trials import Trials
from tdsv.data.words import Words
from tdsv.io import parameters
from tdsv.io.audio import Source
from tdsv.io.files import written_whole


@dataclass(frozen=True)
class DataSet:
    """One set's tables, by utterance unless they say otherwise. Its trials are kept apart, since they may be many."""

    sources: dict[str, Source]  # of all utterances, the unreadable ones too
    speakers: dict[str, str]
    genders: dict[str, str]  # by speaker: "m" or "f"
    sessions: dict[str, str]
    text: dict[str, Words]  # what was said
    words: dict[str, Words]  # what a digit string is aligned with: a test's prompt, or else its text
    enroll: dict[str, Words]  # by model
    tests: list[str]
    unreadable: dict[str, str]  # the reason
    pairs: bool = False  # each model stands alone, as where the trials pair utterances
    conditions: dict[str, int] = field(default_factory=dict)  # seeds of the edits that stage 1 makes to its audio

    def speaker_of(self, model: str) -> str:
        return self.speakers[self.enroll[model][0]]

    def pool_of(self, model: str) -> str:
        """Equal for the models that may learn from one another's takes. In pairs, those takes are also the tests."""
        return model if self.pairs else self.speaker_of(model)

    def gender_of(self, model: str) -> str:
        return self.genders.get(self.speaker_of(model), "")


def write_set(folder: Path, data: DataSet, trials: Trials | None) -> None:
    tables = {item.name: getattr(data, item.name) for item in fields(data)}
    tables["sources"] = {key: list(vars(source).values()) for key, source in data.sources.items()}
    with written_whole(folder / "tables.json") as stream:
        stream.write(json.dumps(tables))
    if trials is not None:
        model, test = (side.astype(np.min_scalar_type(side.max(initial=0))) for side in (trials.model, trials.test))
        parameters.save(folder / "trials.npz", "trials", replace(trials, model=model, test=test))


def read_set(folder: Path) -> DataSet:
    tables = json.loads((folder / "tables.json").read_bytes())
    tables["sources"] = {key: Source(*values) for key, values in tables["sources"].items()}
    for name in "text", "words", "enroll":
        tables[name] = {key: tuple(values) for key, values in tables[name].items()}
    return DataSet(**tables)


def read_trials(folder: Path) -> Trials:
    stored = parameters.load(folder / "trials.npz", "trials", Trials)
    return replace(stored, model=stored.model.astype(np.int32), test=stored.test.astype(np.int32))
