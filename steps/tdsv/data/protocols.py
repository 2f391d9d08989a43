"""Trials that the recipe makes for itself: train shaped like dev, and dev under other conditions."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np

from tdsv.core.trials import GENUINE, NAIVE, PLAYBACK, Trials
from tdsv.core.workload import grouped, spread
from tdsv.data.sets import DataSet
from tdsv.data.words import Words

MAX_MODELS_A_SPEAKER = 5
MAX_REPROMPTED, MAX_LONE_MODELS = 1500, 100
ENOUGH_WRONG = 50  # with so many playback and naive trials, dev needs no made ones


def shaped_like(dev: DataSet, train: DataSet, task: str) -> DataSet:
    """Train with enrolments, unless its own leave some tests, and with its other utterances as tests."""
    enroll = train.enroll
    if not enroll or train.sources.keys() <= {take for takes in enroll.values() for take in takes}:
        wanted = min(MAX_MODELS_A_SPEAKER, median_low(map(len, grouped(dev.enroll, dev.speaker_of).values())))
        size = median_low(_size(dev, takes) for takes in dev.enroll.values())
        form = _string_models if task == "digits" else _phrase_models
        speakers = grouped(train.sources, train.speakers.__getitem__).values()
        models = [takes for keys in speakers for takes in form(train, keys, size)[:wanted]]
        enroll = {f"model-{number:06d}": takes for number, takes in enumerate(models)}
    enrolled = {take for takes in enroll.values() for take in takes}
    rest = [key for key in train.sources if key not in enrolled]
    longest = max(len(dev.words.get(key, ())) for key in dev.tests)
    short = [key for key in rest if len(train.words.get(key, ())) <= longest]
    return replace(train, enroll=enroll, tests=short if len(short) > len(rest) / 4 else rest)


def has_wrong_texts(trials: Trials) -> bool:
    return bool(np.bincount(trials.kind, minlength=4)[[PLAYBACK, NAIVE]].min() >= ENOUGH_WRONG)


def with_wrong_prompts(dev: DataSet, trials: Trials, vocabulary: Sequence[str]) -> tuple[DataSet, Trials] | None:
    """Dev's tests again, each under a prompt that it does not say."""
    if has_wrong_texts(trials) or len(vocabulary) < 2:
        return None
    enrolled, rng = {take for takes in dev.enroll.values() for take in takes}, np.random.default_rng(0)
    eligible = [key for key in trials.tests if key not in enrolled and dev.words[key] == dev.text[key]]
    prompts = {key: wrong_prompt(dev.text[key], vocabulary, rng) for key in spread(eligible, MAX_REPROMPTED)}
    kept = trials.subset(np.array([key in prompts for key in trials.tests])[trials.test])
    kinds = np.where(kept.kind == GENUINE, PLAYBACK, NAIVE).astype(np.int8)
    return replace(dev, words=dev.words | prompts, tests=kept.tests), replace(kept, kind=kinds)


def wrong_prompt(said: Words, vocabulary: Sequence[str], rng: np.random.Generator) -> Words:
    """One word replaced, two neighbours swapped, one word more, or an unrelated string, each equally often."""
    prompt = list(said)
    while tuple(prompt) == said:
        at, change = int(rng.integers(len(said))), rng.integers(4)
        if change == 0:
            prompt[at] = vocabulary[int(rng.integers(len(vocabulary)))]
        elif change == 1:
            prompt[at : at + 2] = prompt[at : at + 2][::-1]
        elif change == 2:
            prompt.insert(at + int(rng.integers(2)), vocabulary[int(rng.integers(len(vocabulary)))])
        else:
            prompt = [vocabulary[word] for word in rng.integers(len(vocabulary), size=len(said))]
    return tuple(prompt)


def with_one_phrase(dev: DataSet, trials: Trials) -> tuple[DataSet, Trials]:
    """Some of dev's models, to be enrolled as if their speakers had no other phrase."""
    chosen = np.random.default_rng(0).permutation(len(trials.models))[:MAX_LONE_MODELS]
    kept = trials.subset(np.isin(trials.model, chosen))
    return replace(dev, enroll={model: dev.enroll[model] for model in kept.models}, tests=kept.tests), kept


def _size(data: DataSet, takes: Sequence[str]) -> int:
    """Words, or takes where there are no words to align."""
    return sum(len(data.words.get(take, ())) or 1 for take in takes)


def _string_models(train: DataSet, keys: list[str], size: int) -> list[Words]:
    """Runs of the longest strings, a session at a time, that leave at least half of the utterances as tests."""
    ordered = sorted(keys, key=lambda key: (-len(train.words[key]), train.sessions.get(key, ""), key))
    models: list[list[str]] = [[]]
    for key in ordered[: len(keys) // 2]:
        if _size(train, models[-1]) >= size:
            models.append([])
        models[-1].append(key)
    return [tuple(takes) for takes in [takes for takes in models if _size(train, takes) >= size] or models if takes]


def _phrase_models(train: DataSet, keys: list[str], size: int) -> list[Words]:
    """Takes of one text, from the texts that the speaker repeats most. Without text, each take stands alone."""
    texts = sorted(grouped(keys, lambda key: train.text.get(key, key)).values(), key=len, reverse=True)
    return [tuple(takes[:size]) for takes in texts[: len(texts) // 2]] or [
        tuple(keys[: min(size, len(keys) // 2 or 1)])
    ]
