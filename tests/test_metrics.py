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
from tdsv.backends.intervals import rate_interval, speaker_bootstrap
from tdsv.backends.metrics import DCF08, DCF10, Detection
from tdsv.config.settings import Settings
from tdsv.core.trials import CLASSES, NONTARGET, UNLABELLED, Trials
from tdsv.data.sets import DataSet
from tdsv.io.results import read_tsv
from tdsv.report.evaluation import write_results
from tdsv.report.scored_set import ScoredSet
from tdsv.report.summary import blind_spots, closing_table, where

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
    figures = speaker_bootstrap(*(np.tile(x, repeats) for x in (scores, is_target, claimed, actual)), 0, 100)
    return np.quantile([figures["eer"], figures["mindcf08"]], [0.025, 0.975], axis=1).T


@seeded(100)
@given(tied_scores, tied_scores, st.integers(-4, 8))
def test_resampling_one_speaker_gives_the_plain_figures(targets, nontargets, threshold):
    scores, speaker = np.float32([*targets, *nontargets]), np.zeros(len(targets) + len(nontargets), int)
    is_target = np.arange(len(scores)) < len(targets)
    figures = speaker_bootstrap(scores, is_target, speaker, speaker, threshold, 1)
    plain = Detection.of(scores[is_target], scores[~is_target]).figures(threshold)
    assert {name: values[0] for name, values in figures.items()} == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize(("speakers", "each", "rate"), [(2, 30, 0.01), (2, 500, 0.05), (10, 35, 0.002), (50, 20, 0.03)])
def test_rate_intervals_cover_the_true_rate_when_speakers_differ(speakers, each, rate):
    rng = np.random.default_rng(0)
    seen = rng.binomial(each, np.minimum(rng.exponential(rate, (1000, speakers)), 1)).mean(axis=1) / each
    low, high = np.transpose([rate_interval(one, speakers * each, speakers) for one in seen])
    assert np.mean((low <= rate) & (rate <= high)) > 0.93
    assert (low <= seen).all() and (seen < high).all()


def test_with_no_errors_the_bound_falls_with_speakers_to_the_binomial_one():
    assert [rate_interval(0, 1000, speakers)[1] for speakers in (1, 2, 1000)] == pytest.approx(
        [0.039, 0.01065, 0.0037], 1e-2
    )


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


def scored_set(name, by_class, relabel=np.asarray):
    """Four speakers enrol two phrases, and say those and a third. Every model meets every test.

    `by_class` holds what each score gives to the four classes.
    """
    genders = {"a": "m", "b": "m", "c": "f", "d": "f"}
    models, tests = ([speaker + phrase for speaker in genders for phrase in said] for said in ("xy", "xyz"))
    keys = [*tests, *(f"{model}-take" for model in models)]
    speakers, text = {key: key[0] for key in keys}, {key: (key[1],) for key in keys}
    data = DataSet({}, speakers, genders, {}, text, {}, {model: (f"{model}-take",) for model in models}, tests, {})
    kinds = np.array(
        [2 * (model[0] != test[0]) + (model[1] != test[1]) for model, test in product(models, tests)], "i1"
    )
    trials = Trials(models, tests, *np.divmod(np.arange(len(kinds)), len(tests)), relabel(kinds))
    scores = {system: np.float32(values)[kinds] for system, values in by_class.items()}
    return ScoredSet(name, data, trials, scores, trials.test > 0)


def results(folder, *sets):
    write_results(folder, sets, Settings("passphrase", {"results": {"resamples": 20}}), 0.5)
    return read_tsv(folder / "results.tsv")


def test_rows_set_genuine_trials_against_each_imposture_by_gender(tmp_path):
    rows = {(row["gender"], row["versus"]): row for row in results(tmp_path, scored_set("eval", {"s": [1, 1, 0, 2]}))}
    expected = {  # nontargets, EER, false accepts and unusable trials
        "playback": [16, 50, 100, 2],
        "playback-enrolled": [8, 50, 100, 2],
        "playback-unenrolled": [8, 50, 100, 1],
        "sly": [24, 0, 0, 4],
        "naive": [48, 100, 100, 4],
    }
    assert set(rows) == set(product(["all", "m", "f"], expected))
    for versus, figures in expected.items():
        assert [
            float(rows["all", versus][name]) for name in ("nontargets", "eer", "false_accept", "unusable")
        ] == figures
        assert (int(rows["f", versus]["targets"]), int(rows["f", versus]["nontargets"])) == (4, figures[0] / 2)
    assert rows["all", "sly"]["warning"].startswith("only 4 speakers")


def test_no_errors_from_a_few_speakers_give_a_wide_interval(tmp_path):
    for row in results(tmp_path, scored_set("eval", {"s": [1, 0, 0, 0]})):
        assert float(row["eer"]) == float(row["eer_low"]) == 0
        assert float(row["eer_high"]) > 30 and float(row["mindcf08_high"]) > 0.5


def test_class_rows_hold_the_multiclass_cllr(tmp_path):
    rows = results(tmp_path, scored_set("eval", {"c": np.log(1 + 2 * np.eye(4))}))  # half goes to the right class
    assert {(row["eer"], row["multiclass_cllr"]) for row in rows} == {("0.0000", "1.0000")}
    matrix = [[int(row[name]) for name in CLASSES] for row in where(read_tsv(tmp_path / "confusion.tsv"), gender="m")]
    assert matrix == np.diag([4, 8, 12, 24]).tolist()


def test_labels_alone_give_versus_all_and_no_labels_give_no_rows(tmp_path):
    labelled = scored_set("eval", {"s": [1, 0, 0, 0]}, lambda kinds: np.where(kinds > 0, NONTARGET, 0))
    assert {row["versus"] for row in results(tmp_path, labelled)} == {"all"}
    assert not results(tmp_path, scored_set("eval", {"s": [1, 0, 0, 0]}, lambda kinds: np.full_like(kinds, UNLABELLED)))


def test_closing_table_sets_dev_beside_eval_and_drops_only_rows_that_mean_nothing(tmp_path):
    scores = {"words": [1, 0, 1, 0], "broken": [0, 0, 0, 0], "final": [1, 1, 0, 0]}
    dev, test = (
        scored_set("dev", scores | {"overfit": [1, 0, 0, 0]}),
        scored_set("eval", scores | {"overfit": [1, 0, 1, 0]}),
    )
    text = closing_table(results(tmp_path, dev, test))
    eers = {(line[0], line[1]): line[2:4] for line in map(str.split, text.splitlines()) if line[1] in CLASSES}
    assert set(product(dev.scores, CLASSES[1:])) - eers.keys() == {("words", "sly")}
    assert eers["overfit", "sly"] == ["0.00", "50.00"]
    assert "Of women, it misses 0.00% and accepts 100.00% of playback, 0.00% of sly" in text


def test_text_checks_are_left_out_where_all_impostors_say_the_right_words():
    rows = [{"system": name, "versus": "sly", "gender": "all", "eer": "45"} for name in ("text", "prompt", "broken")]
    assert blind_spots(rows) == [("text", "sly"), ("prompt", "sly")]
