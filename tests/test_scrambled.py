"""A corpus in which everyone says one phrase. All speech here is generated."""

from dataclasses import replace

import numpy as np
import pytest

from recipes import SMALL, copy_tables, edit, results, table
from tdsv.core.trials import GENUINE, NAIVE, PLAYBACK, SLY, Trials
from tdsv.corpora.synthesiser import RATE, Voice
from tdsv.data.scrambled import scrambled, scrambled_dev
from tdsv.data.sets import DataSet


def test_tests_are_scrambled_and_takes_are_not_even_where_they_are_one_recording():
    keys = ["a1", "a2", "b1"]
    speakers, enroll = {key: key[0] for key in keys}, {"m": ("a1",), "n": ("a2",)}
    dev = DataSet(dict(zip(keys, keys, strict=True)), speakers, {}, {}, {}, {}, enroll, keys, {})
    trials = Trials(["m", "n"], keys, np.array([0, 1, 0]), np.array([1, 0, 2]), np.array([GENUINE, GENUINE, SLY]))
    data, made = scrambled_dev(dev, replace(trials, kind=np.array([GENUINE, SLY, SLY])))
    assert [data.sources[key] for key in made.tests] == ["a2"] and made.kind.tolist() == [PLAYBACK]
    data, made = scrambled_dev(dev, trials)
    assert data.conditions.keys() == set(made.tests) == data.sources.keys() - {"a1", "a2"}
    wrong = Trials(["m"], keys, np.zeros(200, int), np.zeros(200, int), np.resize([GENUINE, PLAYBACK, NAIVE], 200))
    assert scrambled_dev(dev, wrong) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_speech_is_changed_wherever_it_lies_and_the_silence_is_not(seed):
    rng = np.random.default_rng(0)
    speech = Voice.draw(rng, "f").say(["malu", "rino"], rng)
    samples = np.pad(speech / np.abs(speech).max(), (0, 5 * RATE)) + rng.normal(0, 1e-3, len(speech) + 5 * RATE)
    changed = scrambled(samples, RATE, seed)
    assert np.array_equal(changed[-5 * RATE :], samples[-5 * RATE :])
    assert np.linalg.norm(changed[: len(speech)] - samples[: len(speech)]) > 0.5 * np.linalg.norm(samples)


def test_a_dev_set_without_wrong_phrases_gives_a_model_that_rejects_them(recipe, corpus, tmp_path):
    data = copy_tables(corpus("passphrase"), tmp_path / "data")
    text, enroll = table(data / "dev/text"), table(data / "dev/enroll")
    edit(data / "dev/trials", lambda words: words if text[words[1]] == text[enroll[words[0]].split()[0]] else None)
    recipe("--data", data, "--task", "passphrase", "--exp", tmp_path / "exp", *SMALL)
    rows = [row for row in results(tmp_path / "exp") if (row["system"], row["gender"]) == ("final", "all")]
    assert {row["versus"] for row in rows if row["set"] == "dev"} == {"sly"}
    (playback,) = [row for row in rows if (row["set"], row["versus"]) == ("eval", "playback")]
    assert float(playback["false_accept"]) <= 2 and float(playback["miss"]) < 50
