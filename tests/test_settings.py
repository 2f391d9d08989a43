"""Settings files and `--set`: how they combine, and what is refused."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampled import seeded
from tdsv.backends.cosine import Cosine
from tdsv.backends.jdb import FusedJdb
from tdsv.config import loading as config
from tdsv.config.building import TYPES, build, plain
from tdsv.config.checks import check_settings
from tdsv.config.loading import TASKS, resolve
from tdsv.config.settings import Settings
from tdsv.errors import TdsvError
from tdsv.experiment.dependencies import NAMED, SINGLE
from tdsv.parts import setting
from tdsv.systems.base import System

CONF = Path(__file__).resolve().parents[1] / "conf"
PAPER = CONF / "paper.yaml"


@dataclass
class UsersBackend(Cosine):
    gain: float = setting(1.0, 0, 10)


@dataclass
class UsersOtherTypes(Cosine):
    band: tuple[int, float] = (0, 1.0)
    taps: list[float] = field(default_factory=list)
    width: int | str = "auto"


def settings_of(*assignments, file=PAPER, task="digits", with_ood=False):
    """As a run does it, but with the papers' settings as the defaults."""
    settings = Settings(task, resolve(file, PAPER, task, with_ood, assignments))
    check_settings(settings, with_ood)
    json.dumps(settings.complete_tree(), allow_nan=False)
    return settings


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conf")

    def write(text, name="mine.yaml"):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return folder / name

    return write


@pytest.mark.parametrize("with_ood", [False, True])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["paper.yaml", "default.yaml"])
def test_our_own_files_are_valid_and_round_trip_with_every_default_written_out(name, task, with_ood):
    settings = settings_of(file=CONF / name, task=task, with_ood=with_ood)
    tree = settings.complete_tree()
    again = Settings(task, json.loads(json.dumps(tree)))
    assert again.complete_tree() == tree
    assert (again.systems, again.ubms, again.new_fusions()) == (settings.systems, settings.ubms, settings.new_fusions())
    assert set(tree) == set(config.SECTIONS)


def test_every_section_is_read_by_a_stage():
    assert {*NAMED, *SINGLE, "frontend", "ubm", "external", "fusions"} == set(config.SECTIONS)


@pytest.mark.parametrize("name", TYPES["System"])
def test_plain_is_the_inverse_of_build(name):
    system = build(System, {"type": name, "normalise": False}, "systems.s")
    assert plain(system)["type"] == name
    assert build(System, plain(system), "systems.s") == system


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("ubm.componets=4", "ubm.componets: no such setting; did you mean components?"),
        ("score_nrom.kind=I", "did you mean score_norm?"),
        ("frontend.kind=mfc", "did you mean mfcc?"),
        ("systems.z-local.type=jfaa", "did you mean jfa?"),
        ("systems.z-local.statistics=tide", "did you mean tied?"),
        ("systems.z-locl=null", "did you mean z-local?"),
        ("fusions.final.inputs=[paper-fuson]", "did you mean paper-fusion?"),
        ("ubm.components=many", "'many' is not a whole number"),
        ("ubm.components=1.5", "is not a whole number"),
        ("ubm.components=true", "is not a whole number"),
        ("ubm.components=1:30", "is not a whole number"),
        ("ubm.by_gender=1", "is not true or false"),
        ("ubm.map_relevance=.nan", "is not a number"),
        ("ubm.map_relevance=1,5", "is not a number"),
        ("ubm.components=0", "must be from 1 to 8192"),
        ("decision.miss_cost=-1", "must be at least"),
        ("systems.gmm-ubm.top=" + "9" * 30, "systems.gmm-ubm.top"),
        ("ubm=128", "expected `name: value` pairs"),
        ("fusions=5", "expected `name: value` pairs"),
        ("ubm.components", "write it as name=value"),
        ("ubm.components=", "write it as name=value"),
        ("ubm..components=4", "write it as name=value"),
        pytest.param("a." * 2000 + "a=1", "write it as name=value", id="endless name"),
        ("systems.a/b.type=jfa", "may hold only letters"),
        ("frontend.cepstra=40", "raise bands or lower cepstra"),
        ("ubm.by_gender=true", "needs one UBM for all"),
        ("systems.z-global.local=true", "needs statistics from an alignment"),
        ("systems.y-local.ood_statistics=ubm", "needs --ood-data"),
        ("fusions.paper-fusion.inputs=[final]", "feed on one another"),
        ("fusions.gmm-ubm.inputs=[z-local]", "two scores are called gmm-ubm"),
        ("fusions.final=null", "a fusion called final"),
        ("vad.type=collections:Counter", "must be a subclass"),
        ("vad.type=math:sqrt", "must be a subclass"),
        ("vad.type=no_such_module:Vad", "cannot import"),
        (f"systems.z-local.backend={{type: '{__name__}:UsersBackend', gain: 11}}", "must be from 0 to 10"),
    ],
)
def test_a_faulty_setting_is_refused(assignment, message):
    with pytest.raises(TdsvError) as refusal:
        settings_of(assignment)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ubm: {components: 4}\nubm: {iterations: 2}", "mine.yaml:2: ubm is given twice"),
        ("ubm:\n\tcomponents: 4", "mine.yaml:2:"),
        ("- ubm", "expected lines of `name: value`"),
        ("digits: 5", "expected lines of `name: value`"),
        ("digit: {ubm: {components: 4}}", "digit"),
        ("ubm: !!python/name:math.pi", "no tags"),
        ("ubm: &self {inner: *self}", "mine.yaml:1:"),
        ("ubm: {<<: {1: 2}}", "ubm.1: no such setting"),
        ("base: mine.yaml", "its own base"),
        ("base: absent.yaml", "absent.yaml: no such settings file"),
        pytest.param("base: " + "x" * 300, "no such settings file", id="endless base"),
        pytest.param("[" * 2000, "must be YAML", id="endless nesting"),
        ('ubm: "\\UFFFFFFFF"', "must be YAML"),
        ("# café".encode("latin-1") + b"\n", "in UTF-8"),
    ],
)
def test_a_faulty_file_is_refused(written, text, message):
    with pytest.raises(TdsvError) as refusal:
        settings_of(file=written(text))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "value"), [("064", 64), ("1e-2", 0.01), ("2.5E1", 25), (".5e1", 5), (" 1_000 ", 1000)]
)
def test_numbers_mean_what_they_look_like(text, value):
    assert settings_of(f"ubm.map_relevance={text}").ubms["main"].map_relevance == value


def test_a_byte_order_mark_windows_line_ends_and_no_break_spaces_change_nothing(written):
    saved = written(b"\xef\xbb\xbf" + PAPER.read_bytes().replace(b"\n", b"\r\n").replace(b": ", b":\xc2\xa0").rstrip())
    assert settings_of(file=saved).tree == settings_of().tree


def test_a_file_without_a_final_score_is_laid_over_the_default(written):
    assert settings_of(file=written("")).tree == settings_of().tree
    assert settings_of(file=written("ubm: {components: 4}")).tree == settings_of("ubm.components=4").tree


def test_a_file_with_its_own_final_score_stands_alone(written):
    file = written("systems: {mine: gmm-ubm}\nfusions: {final: {inputs: mine}}")
    assert list(settings_of(file=file).systems) == ["mine"]


def test_base_then_file_then_task_then_ood_then_set(written):
    written("ubm: {components: 1, iterations: 11}", "first.yaml")
    file = written(
        "base: first.yaml\nubm: {components: 2}\ndigits: {ubm: {components: 3}, with_ood: {ubm: {components: 4}}}"
    )
    ubms = [
        settings_of(file=file, task="passphrase").ubms["main"],
        settings_of(file=file).ubms["main"],
        settings_of(file=file, with_ood=True).ubms["main"],
        settings_of("ubm.components=9", "ubm.components=5", file=file, with_ood=True).ubms["main"],
    ]
    assert [(ubm.components, ubm.iterations) for ubm in ubms] == [(2, 11), (3, 11), (4, 11), (5, 11)]


def test_out_of_domain_systems_come_with_the_data():
    assert settings_of(with_ood=True).systems.keys() - settings_of().systems.keys() == {"y-local-ood"}


def test_null_removes_a_part_or_restores_a_default():
    settings = settings_of("systems.gmm-ubm=null", "systems.y-local.factors=null")
    assert "gmm-ubm" not in settings.systems
    assert settings.systems["y-local"].factors == "z"


def test_another_type_drops_the_old_type_s_settings():
    assert settings_of("systems.y-local.type=gmm-ubm").systems["y-local"] == build(System, "gmm-ubm", "")


def test_a_part_given_by_its_type_alone_keeps_it_when_a_setting_changes():
    settings = settings_of("systems.z-local.also.fused.shrinkage=0.25")
    assert settings.systems["z-local"].also["fused"] == FusedJdb(shrinkage=0.25)


def test_a_user_s_class_is_named_by_its_module():
    tree = {"type": f"{__name__}:UsersBackend", "gain": 2.0}
    backend = settings_of(f"systems.z-local.backend={json.dumps(tree)}").systems["z-local"].backend
    assert (backend, plain(backend)) == (UsersBackend(2.0), tree)


def test_a_user_s_settings_may_be_of_any_plain_type():
    tree = {"band": [3, 4], "taps": [1, 0.5], "width": "wide"}
    assert build(UsersOtherTypes, tree, "mine") == UsersOtherTypes((3, 4.0), [1.0, 0.5], "wide")
    with pytest.raises(TdsvError, match=r"setting mine.taps: \[1, 'x'\] does not fit: Expected `float`"):
        build(UsersOtherTypes, {"taps": [1, "x"]}, "mine")


def test_costs_and_the_prior_give_bayes_threshold():
    settings = settings_of("decision={miss_cost: 10, false_accept_cost: 1, genuine_prior: 0.01}")
    assert settings.decision.threshold == pytest.approx(2.292535)


def dotted_names(tree):
    for name, value in tree.items():
        yield name
        yield from (f"{name}.{inner}" for inner in dotted_names(value if isinstance(value, dict) else {}))


NAMES = [*dotted_names(settings_of().complete_tree()), "audio.channel", "external.x", "external.x.scores", "ubms.x"]
words = st.sampled_from(sorted({word for name in NAMES for word in name.split(".")} | {*TASKS, "base", "with_ood"}))
scalars = st.sampled_from([None, True, 0, 1, 2, -1, 0.5, 200, 10**20, sys.float_info.max, "", "é"]) | words
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner), max_leaves=5)
marks = st.sampled_from([*"{}[],&*!|>?'\"\\#-\n\t", ": ", "\n  ", "<<: ", "&a ", "*a", "~", "1", "0x", "2001-13-01"])
texts = st.text() | st.lists(words | marks).map("".join) | values.map(json.dumps)


@seeded(300)
@given(texts | st.binary(), st.sampled_from(TASKS))
def test_any_file_gives_settings_or_a_plain_error(written, text, task):
    with suppress(TdsvError):
        assert settings_of(file=written(text), task=task).systems


@seeded(300)
@given(st.text() | st.builds("{}={}".format, st.sampled_from(NAMES), scalars.map(json.dumps) | texts))
def test_any_assignment_gives_settings_or_a_plain_error(assignment):
    with suppress(TdsvError):
        assert settings_of(assignment).systems
