"""Whole files, tables and trial lists."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.core.trials import GENUINE, NAIVE, NONTARGET, PLAYBACK, SLY, UNLABELLED
from tdsv.data.trial_list import read_trials
from tdsv.errors import TdsvError
from tdsv.io import tables
from tdsv.io.files import written_whole
from tdsv.io.tables import read_table, write_tables


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "new" / "file"
    with written_whole(path) as stream:
        stream.write("é")
        assert not path.exists()
    with pytest.raises(OSError), written_whole(path, "wb") as stream:
        stream.write(b"half")
        raise OSError("disk full")
    assert path.read_bytes() == "é".encode()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("permissions", "expected"), [(None, 0o640), (0o600, 0o600)])
def test_permissions(tmp_path, permissions, expected):
    before = os.umask(0o027)
    try:
        with written_whole(tmp_path / "file", permissions=permissions):
            pass
    finally:
        os.umask(before)
    assert (tmp_path / "file").stat().st_mode & 0o777 == expected


def test_written_tables_are_sorted_and_keep_inner_spaces(tmp_path):
    table = {"b": "/é/two  spaces.wav", "B": "cat x |"}
    write_tables(tmp_path, {"wav.scp": table})
    assert list(read_table(tmp_path / "wav.scp", []).items()) == sorted(table.items())
    with pytest.raises(TdsvError, match="cannot hold spaces"):
        write_tables(tmp_path, {"text": {"a b": "c"}})


def rows(path, content, models=("m", "n"), utterances=("u", "v")):
    path.write_text(content)
    faults = []
    trials, lines = read_trials(path, models, utterances, faults)
    columns = zip(lines, trials.model, trials.test, trials.kind, strict=True)
    return [(line, trials.models[m], trials.tests[t], kind) for line, m, t, kind in columns], faults


@pytest.mark.parametrize(
    "content", ["n v target\nm u nontarget", "n v tgt\nm u IMP\n", "1 n v\n0 m u\n", "n v 1\nm u 0", "1 n v\nm u imp"]
)
def test_forms_of_label(tmp_path, content):
    assert rows(tmp_path / "trials", content) == ([(1, "n", "v", GENUINE), (2, "m", "u", NONTARGET)], [])


@pytest.mark.parametrize(
    "content",
    [
        "model-id evaluation-file-id trial-type\nm u TC\nm v TW\nn u IC\nn v iw",
        "\nm,u,Y,N,N,N\r\nm,s1/v.sph,N,Y,N,N\nn,s1/u,N,N,Y,N\nn,v,N,N,N,Y",
    ],
)
def test_labels_that_give_the_class(tmp_path, content):
    expected = [(2, "m", "u", GENUINE), (3, "m", "v", PLAYBACK), (4, "n", "u", SLY), (5, "n", "v", NAIVE)]
    assert rows(tmp_path / "trials", content) == (expected, [])


def test_numeric_ids_are_not_taken_for_labels(tmp_path):
    ids = ("0", "1", "2")
    found, faults = rows(tmp_path / "trials", "1 0 target\n0 2 1\n1 2\n2 1 0\n", ids, ids)
    assert found == [(1, "1", "0", GENUINE), (2, "2", "1", NONTARGET), (3, "1", "2", UNLABELLED)]
    assert len(faults) == 1 and "trials:4: expected" in faults[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("m u\n\nx u", ":3: model x is not in enroll"),
        ("1 m x", ":1: utterance x is not in wav.scp"),
        ("m u maybe", ":1: expected"),
        ("m u target 3", ":1: expected"),
        ("m,u,Y,Y,N,N", ":1: expected"),
        ("m u TC\nm u TW", ":2: trial m u is also a target"),
        ("m", ":1: expected"),
        ("m u target\nm u imp", ":2: trial m u is also a target"),
        ("\n", ": is empty"),
        ("x u\n" * 1000, ": 1000 lines are faulty"),
    ],
)
def test_bad_trials(tmp_path, content, message):
    assert f"trials{message}" in rows(tmp_path / "trials", content)[1][-1]


LABELS = {"target": GENUINE, "imp": NONTARGET, "": UNLABELLED}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([None, ("m", "u", "target"), ("n", "u", "imp"), ("m", "v", "")])), st.integers(1, 40))
def test_blocks_do_not_change_trials(tmp_path_factory, lines, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "BLOCK_CHARACTERS", block)
        found, _ = rows(tmp_path_factory.getbasetemp() / "trials", "\r\n".join("\t".join(x or ()) for x in lines))
    assert found == [(number, *line[:2], LABELS[line[2]]) for number, line in enumerate(lines, 1) if line]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.binary()
    | st.text().map(str.encode)
    | st.lists(st.sampled_from([*"mu01 \n\r\t\x1c\x85\ufeff", " target", "m u"])).map(lambda x: "".join(x).encode())
)
def test_any_content_gives_a_result_or_a_refusal(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_bytes(content)
    faults = []
    try:
        table = read_table(path, [], "key value")
        trials, lines = read_trials(path, ["m"], ["u"], faults)
    except TdsvError as error:
        assert "UTF-8" in str(error)
    else:
        assert all(len(f"{key} {value}".split()) == 2 for key, value in table.items())
        assert (trials.models == ["m"] or faults) and (np.diff(lines) > 0).all()
