"""The report, on made-up experiments whose scores are drawn at random."""

import base64
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

from tdsv.backends.metrics import Detection
from tdsv.core.trials import GENUINE, NONTARGET, SLY, UNLABELLED, Trials
from tdsv.data.sets import DataSet, write_set
from tdsv.errors import TdsvError
from tdsv.experiment.directory import Experiment
from tdsv.experiment.results import compute_results
from tdsv.experiment.stamps import write_json
from tdsv.io.archives import write_archive, write_scp
from tdsv.io.audio import Source
from tdsv.io.results import read_tsv
from tdsv.io.scores import ScoreFiles
from tdsv.report.alignment import word_spans
from tdsv.report.canvas import drawable
from tdsv.report.curves import costs, det_points
from tdsv.report.markup import table
from tdsv.report.page import draw_alignment, write_report
from tdsv.report.worst import highest, worst_speakers

pytestmark = pytest.mark.filterwarnings("error")
CHECKOUT = Path(__file__).parents[1]
PNG = b"\x89PNG"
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


def store(scp, entries):
    write_scp(scp, write_archive(scp.with_suffix(".ark"), entries))


def make_set(root, name, systems, genders, relabel, speakers, tests):
    """Each speaker enrols the first of two texts. The set's last test is unusable."""
    rng, texts = np.random.default_rng(0), (tuple(WORDS), tuple(WORDS[::-1]))
    names = [f"{name}<i>{number:04}" for number in range(speakers)]
    said = {f"{who}-{take:04}": (who, take % 2) for who in names for take in range(tests + 1)}
    text = {key: texts[which] for key, (_, which) in said.items()}
    enroll = {who: (f"{who}-0000",) for who in names}
    keys = [key for key in said if not key.endswith("-0000")]
    sexes = {who: "mf"[number % 2] for number, who in enumerate(names) if genders}
    sources = dict.fromkeys(said, Source(str(root / "audio.wav")))
    data = DataSet(sources, {key: who for key, (who, _) in said.items()}, sexes, {}, text, text, enroll, keys, {})
    model, test = np.divmod(np.arange(speakers * len(keys), dtype=np.int32), len(keys))
    other, wrong = model != test // tests, (test % tests + 1) % 2 == 1
    trials = Trials(names, keys, model, test, relabel(2 * other + wrong).astype(np.int8))
    write_set(root / "sets" / name, data, trials)
    unusable = {keys[-1]: "no voiced frame"}
    write_json(root / "screen" / f"{name}.json", {"frames": dict.fromkeys(said, (60, 50)), "unusable": unusable})
    store(root / "feats" / name / "vad.scp", ((key, np.ones(60)) for key in said))
    paths = [np.pad(np.repeat(np.arange(1, 11).reshape(5, 2)[::step], 5), 5) for step in (1, -1)]
    store(root / "ali" / "forced" / f"{name}.scp", ((key, paths[which]) for key, (_, which) in said.items()))
    for system in systems:
        means = 4 * np.eye(4)[2 * other + wrong] if system == "classes" else 5.0 - 5 * other - 5 * wrong
        ScoreFiles(trials).write(root / "scores" / system / f"{name}.scp", rng.normal(means, 2))


def made_up(root, systems=("voice", "text", "classes", "final"), genders=True, relabel=np.asarray, size=(4, 10)):
    tree = {"alignments": {"forced": {"type": "word-hmm", "states": 2}}, "fusions": {}, "results": {"resamples": 20}}
    options = {"task": "digits", "ood_data": None, "set": ["a=<script>"]}
    run = {"exp": str(root), "options": options, "settings": tree, "system_scores": [], "fusions": list(systems)}
    write_json(root / "run.json", run)
    write_json(root / "sets" / "corpus.json", {"vocabulary": WORDS, "synthetic": genders})
    soundfile.write(root / "audio.wav", np.random.default_rng(0).normal(0, 0.1, 4920), 8000)
    make_set(root, "train", (), genders, np.asarray, 2, 2)
    make_set(root, "dev", systems, genders, np.asarray, *size)
    make_set(root, "eval", systems, genders, relabel, *size)
    compute_results(Experiment(root))
    return Experiment(root)


def reported(exp):
    write_report(exp)
    return Page((exp.root / "report.html").read_text("utf-8")), {path.stem for path in exp.root.glob("report/*.png")}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    exp = made_up(tmp_path_factory.mktemp("exp"), ("s-ti", "s-td", ODD_SYSTEM, "voice", "text", "classes", "final"))
    (exp.root / "report" / "log").mkdir(parents=True)
    (exp.root / "report/log/export_model.log").write_text("12:00 no model was written: a step was swapped\n")
    return exp, *reported(exp)


def test_page_holds_its_pictures_and_loads_nothing(full):
    exp, page, pictures = full
    assert pictures == {"det", "det-final", "calibration", "classes", "histograms", "alignment"}
    embedded = {base64.b64decode(source.split(",")[1]) for source in page.sources if not source.startswith("#")}
    assert embedded == {path.read_bytes() for path in exp.root.glob("report/*.png")}


def test_page_gives_the_figures_and_the_doubts(full):
    exp, page, _ = full
    rows = [row for row in read_tsv(exp.root / "results.tsv") if (row["system"], row["set"]) == ("final", "eval")]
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


@seeded
@given(st.text(st.sampled_from("<>&\"'/=$;#amplt 七"), min_size=1))
def test_any_cell_is_read_back(text):
    page = Page(table([text], [[text]]))
    assert page.text == 2 * text and page.tags == {"div", "table", "tr", "th", "td"}


def test_unlabelled_eval_falls_back_to_dev_and_missing_audio_is_skipped(tmp_path):
    exp = made_up(tmp_path, ["final"], genders=False, relabel=lambda kinds: np.full_like(kinds, UNLABELLED))
    (tmp_path / "report").mkdir()
    (tmp_path / "audio.wav").rename(tmp_path / "report" / "alignment.png")  # as if left by an earlier run
    page, pictures = reported(exp)
    assert pictures == {"det", "det-final", "calibration"}
    assert "these figures are dev's" in page.text
    assert "SYNTHETIC" not in page.text and "women" not in page.text


def test_labels_alone_give_one_imposture_and_classes_on_dev(tmp_path):
    page, _ = reported(made_up(tmp_path, relabel=lambda kinds: np.where(kinds == GENUINE, GENUINE, NONTARGET)))
    for words in "EER against nontargets", "Each score, on eval", "The classes of trial, on dev", "classes, on dev":
        assert words in page.text


def test_plot_alignment_is_quiet_without_a_writable_home(full, tmp_path):
    (tmp_path / "home").touch()  # a file, in which not even root can make a folder
    environment = {key: value for key, value in os.environ.items() if not re.match("XDG_|MPL", key)}
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(CHECKOUT / "steps")}
    command = [sys.executable, CHECKOUT / "utils/plot_alignment.py", full[0].root, "dev", "dev<i>0000-0001"]
    done = subprocess.run([*command, tmp_path / "a.png", "--alignment", "forced"], env=environment, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert (tmp_path / "a.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("evl", "x"), "did you mean eval"),
        (("dev", "x"), "x: is no utterance of dev"),
        (("dev", "dev<i>0003-0010"), "no voiced frame"),
        (("dev", "dev<i>0000-0001", ["force"]), "did you mean forced"),
    ],
)
def test_what_cannot_be_drawn_is_refused(full, arguments, message):
    with pytest.raises(TdsvError, match=message):
        draw_alignment(full[0], *arguments)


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
