"""Generated conditions, the measures of them, and the final score that allows for them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recipes import results
from tdsv.backends.caution import CautiousRatio
from tdsv.backends.fusion import GenuineRatio
from tdsv.core.trials import GENUINE, SLY
from tdsv.core.utterance import Enrolment
from tdsv.data.conditions import degraded
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.inference.model import Model
from tdsv.io.audio import read_audio
from tdsv.systems.base import Enrolled, Probe
from tdsv.systems.quality import Quality

THRESHOLD = np.log(9.9)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([8000, 16000]), st.integers(0, 9000))
def test_a_condition_keeps_the_length_and_the_peak_and_repeats(condition, rate, length):
    samples = np.sin(np.arange(length) / 7, dtype="f4") * np.hanning(length).astype("f4") / 3
    copy = degraded(samples, rate, condition)
    assert copy.shape == samples.shape and np.array_equal(copy, degraded(samples, rate, condition))
    assert np.abs(copy).max(initial=0) == pytest.approx(np.abs(samples).max(initial=0), rel=0.05)


def sampled_trials(rng, measure, count=2000):
    """Classes and one measure, each unit of which raises everyone's voice score by 10."""
    kinds = rng.choice([GENUINE, SLY], count)
    voice = rng.normal(np.where(kinds == GENUINE, 8, -8), 4) + 10 * (measure - 0.1).clip(0)
    return np.column_stack([np.zeros(count), np.full(count, -30), -voice, -voice - 30, measure]), kinds


def test_the_cautious_ratio_takes_back_what_a_shared_condition_gives():
    rng, genders, fusion = np.random.default_rng(0), np.full(2000, ""), CautiousRatio()
    quiet, noisy, new = (sampled_trials(rng, rng.uniform(*span, 2000)) for span in ((0.05, 0.1), (0.1, 1.2), (0.9, 1)))
    fusion.train(*quiet, genders)
    fusion.train_on_noise(*noisy)
    assert 8 < fusion.weights[0] < 14
    plain, cautious = (
        ratio.apply(scores, genders) for ratio, scores in ((GenuineRatio(), new[0][:, :4]), (fusion, new[0]))
    )
    assert np.mean(plain[new[1] == SLY] > THRESHOLD) > 0.3 and np.mean(cautious[new[1] == SLY] > THRESHOLD) < 0.02
    assert np.mean(cautious[new[1] == GENUINE] > THRESHOLD) > 0.85
    assert (cautious <= plain).all() and np.array_equal(cautious[plain < 0], plain[plain < 0])
    assert fusion.apply(quiet[0], genders) == pytest.approx(GenuineRatio().apply(quiet[0][:, :4], genders), abs=0.4)
    assert fusion.adapted_to(new[0]).apply(new[0], genders) == pytest.approx(plain, abs=0.6)


def test_a_measure_that_dev_could_not_take_never_counts():
    rng, genders, fusion = np.random.default_rng(1), np.full(2000, ""), CautiousRatio(min_weights=(3,))
    fusion.train(*sampled_trials(rng, np.zeros(2000)), genders)
    scores = sampled_trials(rng, np.ones(2000))[0]
    assert np.array_equal(fusion.apply(scores, genders), GenuineRatio().apply(scores[:, :4], genders))


def test_the_measures_rise_with_a_shared_noise_and_with_likeness(default_run):
    exp, rng = Experiment(default_run("passphrase").exp), np.random.default_rng(0)
    model, data, system = Model(exp.root / "model"), exp.data("eval"), Quality(likeness=True)

    def measures(takes_noise, test_noise, keys):
        audio = [read_audio(data.sources[key], 8000) for key in keys]
        levels = [*[takes_noise] * (len(keys) - 1), test_noise]
        noisy = [
            (x + level * x.std() * rng.standard_normal(len(x))).astype("f4")
            for x, level in zip(audio, levels, strict=True)
        ]
        *takes, test = (model.utterance("", model.cepstra(samples)) for samples in noisy)
        models = system.stack([Enrolled(system.enroll([Enrolment("", takes, takes)])[0])])
        return system.score(models, [Probe(system.extract([test])[0])])[:, 0, 0]

    takes, *_, others = data.enroll.values()
    quiet, one_side, both = (measures(*noises, [*takes, others[0]]) for noises in ((0, 0), (0, 0.4), (0.4, 0.4)))
    assert both[0] > 1.3 * one_side[0] and one_side[0] >= quiet[0] and both[1] > max(one_side[1], 0.6)
    assert 0.2 < quiet[2] < 0.99 < measures(0, 0, [takes[0], takes[0], others[0]])[2]
    assert measures(0, 0, [takes[0], others[0]])[2] == 0


@pytest.mark.parametrize("task", ["digits", "passphrase"])
def test_a_default_run_trains_on_noisy_copies_and_reports_on_conditions(default_run, task):
    exp = Experiment(default_run(task).exp)
    train, noisy, trials = view(exp, "train"), exp.data("dev_noisy"), exp.trials("dev_noisy")
    copy = next(key for key in train.in_use if key.endswith("~noisy") and train.copies[key].parts == 1)
    original = view(exp, "train", as_recorded=True).utterances([train.copies[copy].original])[0].cepstra()
    assert (cepstra := train.utterances([copy])[0].cepstra()).shape == original.shape
    assert not np.allclose(cepstra, original, atol=0.1)
    for model, test in zip(trials.model, trials.test, strict=True):
        keys = trials.tests[test], *noisy.enroll[trials.models[model]]
        assert len({noisy.conditions[key] for key in keys}) == 1
    assert {source.location for source in noisy.sources.values()} <= {
        one.location for one in exp.data("dev").sources.values()
    }
    assert "hiss at 10 dB" in (exp.root / "report.html").read_text("utf-8")
    assert not any(row["system"].startswith("quality") for row in results(exp.root))
