"""Copies of train and dev under generated conditions, so that a model has met noise before its users do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tdsv.core.trials import GENUINE, SLY, Trials
from tdsv.data.sets import DataSet

MAX_TRAIN_COPIES = 2000
FIRST_TRAIN_CONDITION = 1_000_000  # so that none is one of dev's


def noisy_train(train: DataSet, share: float) -> DataSet:
    """A share of train's utterances under their own keys, each in a condition of its own."""
    count = min(round(share * len(train.sources)), MAX_TRAIN_COPIES)
    keys = sorted(np.random.default_rng(0).permutation(list(train.sources))[:count].tolist())
    conditions = {key: FIRST_TRAIN_CONDITION + number for number, key in enumerate(keys)}
    return copied(train, {key: key for key in keys}, conditions=conditions)


def noisy_dev(
    dev: DataSet, trials: Trials, conditions: int, speakers: int = 5, tests: int = 2
) -> tuple[DataSet, Trials] | None:
    """For each condition, the genuine and sly trials among so many `speakers`, whose takes and `tests` all share it.

    That is the case of an impostor who has the victim's phone, or stands in their room.
    """
    rng, genuine = np.random.default_rng(0), np.flatnonzero(trials.kind == GENUINE)
    if not (conditions and len(genuine)):
        return None
    originals, seeds, enroll, listed = {}, {}, {}, []
    right_text = np.flatnonzero((trials.kind == GENUINE) | (trials.kind == SLY))
    its_model, its_test = trials.model[right_text], trials.test[right_text]
    for condition in range(conditions):
        test = trials.test[rng.choice(genuine)]
        rivals = rng.permutation(its_model[its_test == test])
        models = list({dev.speaker_of(trials.models[i]): i for i in rivals}.values())[:speakers]
        own = [rng.permutation(trials.test[genuine[trials.model[genuine] == i]])[:tests] for i in models]
        rows = right_text[np.isin(its_model, models)]
        rows = rows[np.isin(trials.test[rows], np.concatenate(own))]
        mark = f"~{condition}"
        for row in rows:
            model, key = trials.models[trials.model[row]], trials.tests[trials.test[row]]
            enroll[model + mark] = tuple(take + mark for take in dev.enroll[model])
            for original in key, *dev.enroll[model]:
                originals[original + mark], seeds[original + mark] = original, condition
            listed.append((model + mark, key + mark, trials.kind[row]))
    *sides, kinds = zip(*listed, strict=True)
    (model_names, model), (test_names, test) = (np.unique(side, return_inverse=True) for side in sides)
    made = Trials(
        model_names.tolist(), test_names.tolist(), model.astype("i4"), test.astype("i4"), np.array(kinds, "i1")
    )
    # With `pairs`, a speaker's models in different conditions do not learn from one another.
    changes = {"conditions": seeds, "enroll": enroll, "tests": made.tests, "pairs": True}
    return copied(dev, dict(sorted(originals.items())), **changes), made


def copied(data: DataSet, originals: Mapping[str, str], **changes: Any) -> DataSet:
    """A set whose utterances stand for these originals."""
    tables: dict[str, Any] = {"enroll": {}, "tests": []}
    for name in "sources", "speakers", "sessions", "text", "words", "unreadable":
        table = getattr(data, name)
        tables[name] = {key: table[original] for key, original in originals.items() if original in table}
    return replace(data, **tables | changes)
