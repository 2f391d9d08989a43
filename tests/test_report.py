"""The report, and the comparison of two runs, on made-up sets whose scores are drawn at random."""

import base64
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

from tdsv.backends.metrics import Detection
from tdsv.config.settings import Settings
from tdsv.core.trials import GENUINE, NONTARGET, SLY, UNLABELLED, Trials
from tdsv.data.sets import DataSet
from tdsv.errors import TdsvError
from tdsv.io.audio import Source
from tdsv.io.results import read_tsv
from tdsv.report.alignment import alignment_picture, word_spans
from tdsv.report.canvas import drawable
from tdsv.report.comparison import metrics_table, settings_table
from tdsv.report.curves import costs, det_points
from tdsv.report.evaluation import write_results
from tdsv.report.page import write_report
from tdsv.report.scored_set import ScoredSet, SetOverview
from tdsv.report.summary import where
from tdsv.report.worst import highest, worst_speakers

pytestmark = pytest.mark.filterwarnings("error")
WORDS = ["<script>alert(1)</script>", r"$\nosuch{x}$", "'$(id)\"", "=1+1", "七"]
ODD_SYSTEM = r"_$\nosuch$<b>七"
seeded = settings(derandomize=True, deadline=None, max_examples=50)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def made_up(name, systems=("voice", "text", "classes", "final"), genders=True, relabel=np.asarray, speakers=4, seed=0):
    """Each speaker enrols the first of two texts, and has ten tests. The set's last test is unusable."""
    rng, texts = np.random.default_rng(seed), (tuple(WORDS), tuple(WORDS[::-1]))
    names = [f"{name}<i>{number:04}" for number in range(speakers)]
    said = {f"{who}-{take:04}": (who, take % 2) for who in names for take in range(11)}
    text = {key: texts[which] for key, (_, which) in said.items()}
    enroll = {who: (f"{who}-0000",) for who in names}
    keys = [key for key in said if not key.endswith("-0000")]
    sexes = {who: "mf"[number % 2] for number, who in enumerate(names) if genders}
    sources = {key: Source(f"/audio/{key}.wav", 1.5, 3) for key in said}
    data = DataSet(sources, {key: who for key, (who, _) in said.items()}, sexes, {}, text, text, enroll, keys, {})
    model, test = np.divmod(np.arange(speakers * len(keys), dtype=np.int32), len(keys))
    other, wrong = model != test // 10, test % 2 == 0
    trials = Trials(names, keys, model, test, relabel(2 * other + wrong).astype(np.int8))
    means = {"classes": 4 * np.eye(4)[2 * other + wrong]}
    scores = {key: rng.normal(means.get(key, 5.0 - 5 * other - 5 * wrong), 2).astype("f4") for key in systems}
    return ScoredSet(name, data, trials, scores, test < len(keys) - 1, synthetic=genders)


def reported(folder, *sets, **options):
    settings = Settings("digits", {"fusions": {}, "results": {"resamples": 20}})
    overviews = [SetOverview(one.name, one.data, {one.trials.tests[-1]: "no voiced frame"}) for one in sets]
    write_results(folder, sets, settings, 2.3)
    write_report(folder, sets, settings, 2.3, overviews, {"set": ["a=<script>"]}, WORDS, **options)
    return Page((folder / "report.html").read_text("utf-8")), {path.stem for path in folder.glob("report/*.png")}


def alignment(name, key):
    spans = word_spans(np.pad(np.repeat(np.arange(1, 11), 5), 5), 2, WORDS, WORDS)
    return alignment_picture(np.random.default_rng(0).normal(0, 0.1, 4920), 8000, {"forced": spans}, 0.025)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder, systems = tmp_path_factory.mktemp("exp"), ("s-ti", "s-td", ODD_SYSTEM, "voice", "text", "classes", "final")
    sets = made_up("dev", systems), made_up("eval", systems, seed=1)
    return folder, *reported(folder, *sets, draw_alignment=alignment, no_model="a step was swapped")


def test_page_holds_its_pictures_and_loads_nothing(full):
    folder, page, pictures = full
    assert pictures == {"det", "det-final", "calibration", "classes", "histograms", "alignment"}
    embedded = {base64.b64decode(source.split(",")[1]) for source in page.sources if not source.startswith("#")}
    assert embedded == {path.read_bytes() for path in folder.glob("report/*.png")}


def test_page_gives_the_figures_and_the_doubts(full):
    folder, page, _ = full
    rows = [row for row in read_tsv(folder / "results.tsv") if (row["system"], row["set"]) == ("final", "eval")]
    for row in rows[:3]:
        assert f"{row['versus']}, accepted{float(row['false_accept']):.2f}%" in page.text
        assert f"EER against {row['versus']}{float(row['eer']):.2f}%" in page.text
    for words in "SYNTHETIC", "only 4 speakers", "EER %, women", "eval<i>0003-0010no voiced frame", "step was swapped":
        assert words in page.text
    assert page.text.index("Every system on eval") < page.text.index("dev, which the fusions trained on")


def test_users_text_stays_text(full):
    _, page, _ = full
    assert not page.tags & {"script", "i"}
    assert " ".join(WORDS) in page.text and ODD_SYSTEM in page.text
    assert [drawable("семь"), drawable("七"), drawable("七", "#1")] == ["семь", r"\u4e03", "#1"]


def test_summary_gives_rates_by_gender_and_worst_cases_give_their_audio(full):
    folder, page, _ = full
    rows = where(read_tsv(folder / "results.tsv"), system="final", set="eval")
    for gender, people in ("m", "men"), ("f", "women"):
        own = where(rows, gender=gender)
        rates = [(own[0]["miss"], own[0]["targets"]), *((row["false_accept"], row["nontargets"]) for row in own)]
        assert f"{people} (2)" + "".join(f"{float(rate):.2f}% of {count}" for rate, count in rates) in page.text
    assert len(re.findall(r"/audio/eval<i>[-\d]+\.wav from 1.50 s to 3.00 s", page.text)) == 16


def test_unlabelled_eval_falls_back_to_dev_and_missing_audio_is_skipped(tmp_path):
    def no_audio(name, key):
        raise FileNotFoundError(key)

    unlabelled = made_up("eval", ["final"], False, lambda kinds: np.full_like(kinds, UNLABELLED))
    page, pictures = reported(tmp_path, made_up("dev", ["final"], False), unlabelled, draw_alignment=no_audio)
    assert pictures == {"det", "det-final", "calibration"}
    assert "these figures are dev's" in page.text
    assert "SYNTHETIC" not in page.text and "women" not in page.text and "Alignment" not in page.text
    page, _ = reported(tmp_path / "scored", unlabelled)
    assert "No set has both target and nontarget trials" in page.text and "DET curves" not in page.text


def test_labels_alone_give_one_imposture_and_classes_on_dev(tmp_path):
    labelled = made_up("eval", relabel=lambda kinds: np.where(kinds == GENUINE, GENUINE, NONTARGET))
    page, _ = reported(tmp_path, made_up("dev"), labelled)
    for words in "EER against nontargets", "Each score, on eval", "The classes of trial, on dev", "classes, on dev":
        assert words in page.text


def compared(a, b):
    lines = metrics_table(a, b, "final", (0, 0)).splitlines()
    return next(line for line in lines if line.split()[:2] == ["sly", "EER"])


def test_a_paired_interval_finds_a_small_steady_gain_and_not_noise():
    a = made_up("eval", ["final"], speakers=20)
    better = replace(a, scores={"final": a.scores["final"] + np.float32(0.7) * (a.trials.kind == GENUINE)})
    assert compared(a, better).endswith("B is better") and compared(better, a).endswith("A is better")
    assert "better" not in compared(a, made_up("eval", ["final"], speakers=20, seed=1))
    assert compared(made_up("eval", speakers=2), made_up("eval", speakers=2, seed=1)).endswith("too few speakers")


def test_trials_are_matched_in_any_order_and_refused_if_they_differ():
    a = made_up("eval", ["final"])
    order = np.random.default_rng(0).permutation(len(a.trials))
    columns = {name: getattr(a.trials, name)[order] for name in ("model", "test", "kind")}
    shuffled = replace(a, trials=replace(a.trials, **columns), scores={"final": a.scores["final"][order]})
    assert compared(shuffled, a).endswith("+0.000  no spread seen")
    for other in made_up("eval", speakers=5), made_up("eval", relabel=lambda kinds: kinds[::-1]):
        with pytest.raises(TdsvError, match="the trials of eval differ"):
            compared(a, other)


def test_only_settings_that_differ_are_listed():
    a, b = {"ubm": {"components": 8, "iterations": 2}}, {"ubm": {"components": 4, "iterations": 2}, "x": {"type": "y"}}
    assert settings_table(a, b).split() == ["setting", "A", "B", "ubm.components", "8", "4", "x", "-", "y"]


def test_word_spans():
    def spans(path, states, words):
        return word_spans(np.array(path), states, words, "ab")

    assert spans([0, 3, 4, 4, 3, 4, 0, 1, 2], 2, "bba") == [("b", [(1, 4)]), ("b", [(4, 6)]), ("a", [(7, 9)])]
    assert spans([2, 0, 2, 1, 0], 1, "bba") == [("b b", [(0, 1), (2, 3)]), ("a", [(3, 4)])]
    assert spans([907, 12, 12, 345], 2, "ab") is None
    assert spans([0, 0], 2, "ab") is None


def test_det_of_two_unit_gaussians_is_a_straight_line():
    quantiles = ndtri((np.arange(50_000) + 0.5) / 50_000)
    false_accept, miss = det_points(Detection(quantiles + 3, quantiles))
    visible = (np.abs(miss) < 3) & (np.abs(false_accept) < 3)
    assert 100 < visible.sum() < 3000
    assert false_accept[visible] + miss[visible] == pytest.approx(-3, abs=0.01)


scores = st.lists(st.integers(-4, 4), min_size=1, max_size=12).map(lambda values: np.array(values, np.float32))


@seeded
@given(scores, scores, scores, st.floats(-5, 5))
def test_costs_against_brute_force(targets, sly, naive, log_odds):
    def cost(threshold):
        prior, false_accept = 1 / (1 + np.exp(-log_odds)), np.mean([(x >= threshold).mean() for x in (sly, naive)])
        return (prior * (targets < threshold).mean() + (1 - prior) * false_accept) / min(prior, 1 - prior)

    actual, least = costs([Detection.of(targets, sly), Detection.of(targets, naive)], np.array([log_odds]))
    assert [*actual, *least] == pytest.approx([cost(np.float64(-log_odds)), min(map(cost, range(-4, 6)))])


@seeded
@given(scores)
def test_highest_against_sorting(values):
    chosen = np.arange(len(values)) % 6 > 0
    assert highest(values, chosen).tolist() == sorted(np.flatnonzero(chosen), key=lambda row: -values[row])[:8]


def test_worst_speakers_pool_their_models():
    model, kind = np.array([0, 0, 1, 1, 2, 2, 3]), np.array([GENUINE, SLY] * 3 + [GENUINE])
    trials, accepted = Trials(list("wxyz"), ["t"], model, 0 * model, kind), np.array([0, 0, 1, 0, 0, 1, 1], bool)
    assert worst_speakers(trials, accepted, list("aabc")) == [("b", [1, 1, 1, 1]), ("a", [1, 2, 0, 2])]
