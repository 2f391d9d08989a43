"""Thresholds from measured error rates, and adapting a calibration to new speakers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampled import seeded
from tdsv.backends.error_rates import ErrorRates, Measurements, small_dev_margin
from tdsv.backends.fusion import GenuineRatio, LogisticClasses, fuse
from tdsv.config.settings import DecisionSettings
from tdsv.core.trials import GENUINE, NAIVE, PLAYBACK, SLY
from tdsv.errors import TdsvError
from tdsv.inference.recalibration import NewTrials, margin


def measured(speakers, each=5000, means=(6, -2, 0, -8), margin=0.0):
    kinds = np.repeat(np.arange(4), each)
    final = np.random.default_rng(0).normal(np.take(means, kinds))
    return Measurements("dev", speakers, margin, {"general": ErrorRates.of(final, kinds)}), final, kinds


@seeded(30)
@given(st.floats(-12, 12))
def test_recorded_rates_are_the_counted_ones(threshold):
    dev, final, kinds = measured(10)
    counted = [np.mean((final[kinds == kind] >= threshold) != (kind == GENUINE)) for kind in range(4)]
    assert list(dev.rates["general"].at(threshold).values()) == pytest.approx(counted, abs=0.002)


@pytest.mark.parametrize("worst", [PLAYBACK, SLY, NAIVE])
def test_the_threshold_holds_the_worst_class_with_a_margin_that_shrinks_as_dev_grows(worst):
    means, rates = np.where(np.arange(4) == worst, 0, [6, -3, -3, -3]), []
    for speakers in 8, 30, 1000:
        dev, final, kinds = measured(speakers, means=means)
        rates.append(
            100 * np.mean(final[kinds == worst] >= DecisionSettings(false_accept_percent=1).threshold_given(dev))
        )
    assert 0.1 < rates[0] < 0.4 < rates[1] < rates[2] < 0.9


def test_a_rate_that_dev_cannot_support_is_refused_with_one_that_it_can():
    dev = measured(8, each=300)[0]
    with pytest.raises(TdsvError, match=r"dev cannot support 0\.5: with 8 speakers and 300 .* room for 1\.85%"):
        dev.threshold_for(0.5)
    assert dev.threshold_for(1.85) > 2
    with pytest.raises(TdsvError, match=r"holding playback trials to that would reject \d+% of genuine"):
        measured(30, means=(6, 6, 0, 0))[0].threshold_for(1)


def test_a_small_dev_raises_the_threshold_and_a_model_without_measurements_keeps_bayes():
    margins = list(map(small_dev_margin, (1, 2, 4, 7, 8, 100)))
    assert margins[0] >= margins[1] == 3 > margins[2] > margins[3] > margins[4] == margins[5] == 0
    assert DecisionSettings().threshold_given(measured(2, margin=3)[0]) == pytest.approx(np.log(9.9) + 3)
    assert DecisionSettings().threshold_given(None) == pytest.approx(np.log(9.9))
    with pytest.raises(TdsvError, match="no error rates were recorded"):
        DecisionSettings(false_accept_percent=1).threshold_given(None)


def test_adapting_raises_the_threshold_until_few_sly_impostors_pass_within_limits():
    margins = [margin(measured(9, means=(9, -2, sly, -8))[0].rates, 9, 2.0) for sly in (-3, 0.2, 3)]
    assert margins == pytest.approx([1.5 / 3, 0.2 + 2.576 - 2, 3 / 3], abs=0.1)


def drawn(speakers, voice_shift, classes=(GENUINE, PLAYBACK, SLY, NAIVE), seed=0):
    """Trials whose voice scores are all too high by `voice_shift`, as one shared microphone makes them."""
    rng = np.random.default_rng(seed)
    kinds, claimed = rng.choice(classes, 8000), rng.integers(speakers, size=8000)
    actual = (claimed + (kinds >= SLY) * rng.integers(1, speakers, 8000)) % speakers
    scores = {"v": rng.normal(4.0 * (kinds < SLY) + voice_shift), "t": rng.normal(4.0 * (kinds % 2 == 0))}
    return NewTrials(scores | {"final": np.zeros(8000)}, kinds, np.full(8000, ""), claimed, actual)


@pytest.fixture(scope="module")
def fusions():
    dev, classes = drawn(30, 0), LogisticClasses(("v", "t"))
    classes.train(classes.columns(dev.scores), dev.kinds, dev.genders)
    return {"classes": classes, "final": GenuineRatio(("classes",))}


def accepted(final, trials):
    return [100 * np.mean(final[trials.kinds == kind] >= 2.3) for kind in (GENUINE, PLAYBACK, SLY)]


def accepted_under(fusions, voice_shift):
    test = drawn(30, voice_shift, seed=1)
    return accepted(fuse(fusions, test.scores, test.genders)["final"], test)


def test_adapting_undoes_a_shift_and_more_so_with_more_speakers(fusions):
    usual, shifted = accepted_under(fusions, 0), accepted_under(fusions, 1.5)
    few, many = (accepted_under(drawn(speakers, 1.5).adapt(fusions), 1.5) for speakers in (2, 50))
    assert shifted[2] > 15 and many[2] < few[2] < shifted[2] / 3
    assert many == pytest.approx(usual, abs=1.5)


def test_adapting_again_builds_on_the_first_time(fusions):
    once = drawn(50, 1.5).adapt(fusions)
    twice = drawn(5, 1.5, seed=2).adapt(once)
    assert list(twice) == ["classes-before-1", "classes-before-2", "classes", "final"]
    assert accepted_under(twice, 1.5) == pytest.approx(accepted_under(once, 1.5), abs=1.5)


def test_a_class_that_the_new_data_lacks_keeps_its_ratio(fusions):
    new = drawn(10, -1.5, (GENUINE, SLY))
    old, adapted = (fuse(one, new.scores, new.genders)["classes"] for one in (fusions, new.adapt(fusions)))
    moved = np.abs((adapted - adapted[:, :1]) - (old - old[:, :1])).mean(axis=0)
    assert moved[SLY] > 2 and moved[[PLAYBACK, NAIVE]].max() < 1e-4


def test_cross_validation_scores_a_trial_without_either_of_its_speakers(fusions):
    new = drawn(5, 1.5)
    first = new.cross_validated(fusions)
    row = np.flatnonzero((new.claimed == 0) & (new.actual == 1))[0]
    theirs = np.isin(new.claimed, (0, 1)) | np.isin(new.actual, (0, 1))
    new.scores["v"][theirs & (np.arange(8000) != row)] += 5
    second = new.cross_validated(fusions)
    assert first[row] == second[row] and (first != second)[~theirs].all()
    assert accepted(first, new)[2] < 3
