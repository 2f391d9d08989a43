"""Metrics against brute force, and the rows of results.tsv."""

from itertools import pairwise, product
from math import erfc, log, log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sampled import seeded
from tdsv.backends import metrics
from tdsv.backends.metrics import DCF08, DCF10, Detection
from tdsv.core.trials import NONTARGET, UNLABELLED, Trials
from tdsv.data.sets import DataSet
from tdsv.report.evaluation import COLUMNS, Evaluation

tied_scores = st.lists(st.integers(-4, 8) | st.floats(-30, 30, width=32), min_size=1, max_size=25)


def rates_at(threshold, targets, nontargets):
    return np.mean([score < threshold for score in targets]), np.mean([score >= threshold for score in nontargets])


@seeded(300)
@given(tied_scores, tied_scores, st.sampled_from([np.float32, np.float64]))
def test_detection_against_every_threshold(targets, nontargets, dtype):
    curve = [rates_at(threshold, targets, nontargets) for threshold in sorted({*targets, *nontargets, np.inf})]
    (miss, accept), (next_miss, next_accept) = next(pair for pair in pairwise(curve) if pair[1][0] >= pair[1][1])
    crossing = (accept - miss) / (accept - miss + next_miss - next_accept)

    detection = Detection.of(np.array(targets, dtype), np.array(nontargets, dtype))
    assert detection.eer == pytest.approx(100 * (miss + crossing * (next_miss - miss)), abs=1e-9)
    for cost in DCF08, DCF10:
        assert detection.min_dcf(cost) == pytest.approx(min(np.dot(rates, [1, cost]) for rates in curve))
        assert detection.actual_dcf(cost) == pytest.approx(np.dot(rates_at(log(cost), targets, nontargets), [1, cost]))
    bits = [np.mean([log2(1 + np.exp(sign * x)) for x in side]) for sign, side in ((-1, targets), (1, nontargets))]
    assert detection.cllr == pytest.approx(np.mean(bits), abs=1e-5)


@pytest.mark.parametrize(
    ("target", "nontarget", "figures"),
    [(1e4, -1e4, (0, 0, 0)), (0, 0, (50, 1, 1)), (-1e4, 1e4, (100, 1, 1e4 / log(2)))],
)
def test_perfect_useless_and_perverse_scores(target, nontarget, figures):
    detection = Detection.of(np.full(3, target, "f4"), np.full(5, nontarget, "f4"))
    assert (detection.eer, detection.min_dcf(DCF08), detection.cllr) == pytest.approx(figures)


def bootstrap(seed, speakers, repeats=1):
    """Speakers differ in how well they score. Targets are N(2, 1) over all speakers, and nontargets N(0, 1)."""
    rng = np.random.default_rng(seed)
    pairs = [(one, other) for one in range(speakers) for other in [*range(speakers), *[one] * 19]]
    claimed, actual = np.transpose(pairs)
    is_target = claimed == actual
    scores = np.where(is_target, rng.normal(rng.normal(2, 0.6, speakers)[claimed], 0.8), rng.normal(size=len(pairs)))
    return metrics.speaker_bootstrap(*(np.tile(x, repeats) for x in (scores, is_target, claimed, actual)), 100)


def test_bootstrap_intervals_cover_the_true_eer():
    true = 100 * erfc(0.5**0.5) / 2
    assert sum(low < true < high for low, high in (bootstrap(seed, 30)[0] for seed in range(50))) >= 43


def test_bootstrap_intervals_narrow_with_more_speakers_but_not_with_repeated_trials():
    few, many, repeated = (
        np.mean([np.diff(bootstrap(seed, *size)) for seed in range(8)], axis=0) for size in ((15,), (135,), (15, 9))
    )
    assert_allclose(many / few, 1 / 3, atol=0.15)
    assert_allclose(repeated / few, 1, atol=0.1)


def test_multiclass_cllr_weighs_the_classes_equally():
    posteriors = [[0.5, 0.2, 0.2, 0.1]] * 9 + [[0.25] * 4, [0.5, 0.25, 0.125, 0.125], [1e-9, 1e-9, 1e-9, 1]]
    kinds = np.array([0] * 9 + [1, 2, 3])
    assert metrics.multiclass_cllr(np.log(posteriors) - 500, kinds) == pytest.approx((1 + 2 + 3 + 0) / 4)
    assert metrics.multiclass_cllr(np.zeros((12, 4)), kinds) == pytest.approx(2)
    assert metrics.confusion(np.log(posteriors), kinds).tolist() == [
        [9, 0, 0, 0],
        [1, 0, 0, 0],
        [1, 0, 0, 0],
        [0, 0, 0, 1],
    ]


def test_cllr_min_undoes_a_scale_and_offsets():
    kinds = np.repeat(np.arange(4), [1000, 4000, 2000, 3000])
    calibrated = 2 * np.random.default_rng(0).normal(2 * np.eye(4)[kinds])
    distorted, best = 7 * calibrated + [9, -4, 0, 2], metrics.multiclass_cllr(calibrated, kinds)
    assert metrics.multiclass_cllr(distorted, kinds) > 2 * best
    assert best - 0.005 < metrics.multiclass_cllr_min(distorted, kinds) <= best


def test_class_sample_caps_each_class_and_skips_unlabelled_trials():
    kinds = np.repeat([UNLABELLED, 0, 2], [5, 3, 50])
    sample = metrics.class_sample(kinds, 10)
    assert kinds[np.unique(sample)].tolist() == [0] * 3 + [2] * 10


def evaluation(relabel=lambda kinds: kinds):
    """Four speakers enrol two phrases, and say those and a third. Every model meets every test."""
    genders = {"a": "m", "b": "m", "c": "f", "d": "f"}
    models, tests = ([speaker + phrase for speaker in genders for phrase in said] for said in ("xy", "xyz"))
    keys = [*tests, *(f"{model}-take" for model in models)]
    speakers, text = {key: key[0] for key in keys}, {key: (key[1],) for key in keys}
    data = DataSet({}, speakers, genders, {}, text, {}, {model: (f"{model}-take",) for model in models}, tests, {})
    kinds = np.array(
        [2 * (model[0] != test[0]) + (model[1] != test[1]) for model, test in product(models, tests)], "i1"
    )
    trials = Trials(models, tests, *np.divmod(np.arange(len(kinds)), len(tests)), relabel(kinds))
    return Evaluation("eval", data, trials, np.ones(len(kinds), bool), trials.test > 0, True, 0.5, 20), kinds


def test_rows_set_genuine_trials_against_each_imposture_by_gender():
    judged, kinds = evaluation()
    rows = {(row["gender"], row["versus"]): row for row in judged.rows("s", np.float32([1, 1, 0, 2])[kinds])}
    expected = {  # nontargets, EER, false accepts and unusable trials
        "playback": (16, 50, 100, 2),
        "playback-enrolled": (8, 50, 100, 2),
        "playback-unenrolled": (8, 50, 100, 1),
        "sly": (24, 0, 0, 4),
        "naive": (48, 100, 100, 4),
    }
    assert set(rows) == set(product(["all", "m", "f"], expected))
    for versus, figures in expected.items():
        assert tuple(rows["all", versus][name] for name in ("nontargets", "eer", "false_accept", "unusable")) == figures
        assert (rows["f", versus]["targets"], rows["f", versus]["nontargets"]) == (4, figures[0] / 2)
    assert rows["all", "sly"].keys() <= set(COLUMNS)
    assert rows["all", "sly"]["warning"].startswith("only 4 speakers")


def test_class_rows_hold_the_multiclass_cllr():
    judged, kinds = evaluation()
    loglikes = np.log(1 + 2 * np.eye(4, dtype="f4"))[kinds]  # the right class has half of the posterior
    assert {(row["eer"], round(row["multiclass_cllr"], 5)) for row in judged.rows("c", loglikes)} == {(0, 1)}
    assert dict(judged.confusions(loglikes))["m"].tolist() == np.diag([4, 8, 12, 24]).tolist()


def test_labels_alone_give_versus_all_and_no_labels_give_no_rows():
    judged, kinds = evaluation(lambda kinds: np.where(kinds > 0, NONTARGET, 0))
    assert {row["versus"] for row in judged.rows("s", -kinds.astype("f4"))} == {"all"}
    judged, kinds = evaluation(lambda kinds: np.full_like(kinds, UNLABELLED))
    assert not list(judged.rows("s", -kinds.astype("f4")))
