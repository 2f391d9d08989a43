"""A sheet or one data directory, from its reading to the sets that are made of it."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile

from recipes import LEAN, results, sets, table
from tdsv.core.trials import GENUINE, PLAYBACK
from tdsv.corpora.protocol import Entry, count_trials
from tdsv.corpora.splitting import split
from tdsv.corpora.unsplit import Unsplit
from tdsv.data.datadir import read_corpus
from tdsv.data.sheet import likely_task
from tdsv.errors import TdsvError
from tdsv.io.tables import write_tables

RATE = 8000
NAMES = "Ann Lee", "José", "Zoë", "bo", "cy", "di", "ed"
SAID = "012", "120", "201", "021", "102", "210"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The text of a sheet whose paths are relative to the folder that is also given."""
    folder, rng = tmp_path_factory.mktemp("sheet"), np.random.default_rng(0)
    (folder / "my wav").mkdir()
    lines = ["path,speaker,text,session,gender"]
    for (who, name), (take, said) in product(enumerate(NAMES), enumerate(SAID)):
        soundfile.write(folder / f"my wav/{who}_{take}.wav", rng.normal(0, 0.1, RATE // 8), RATE)
        lines.append(f"my wav/{who}_{take}.wav,{name},{said},day {take // 3},{'f' if who < 3 else 'm'}")
    return folder, "\n".join(lines) + "\n"


@pytest.fixture
def sheet(clean):
    def sheet(change=str, task="digits", **options):
        content = change(clean[1])
        (clean[0] / "sheet.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Unsplit(clean[0] / "sheet.csv", task, RATE, **options)

    return sheet


def columns(*kept):
    return lambda text: "\n".join(",".join(line.split(",")[at] for at in kept) for line in text.splitlines())


def swap(old, new, count=1):
    return lambda text: text.replace(old, new, count)


def test_a_row_becomes_an_utterance(sheet, clean):
    location = f"{clean[0]}/my wav/0_0.wav"
    assert sheet().entries()[0] == Entry("ann_lee-0_0", "ann_lee", location, tuple("012"), "f", "ann_lee-day_0")


HARMLESS = {
    "semicolons": swap(",", ";", -1),
    "all quoted": lambda text: '"' + text.strip().replace(",", '";"').replace("\n", '"\n"') + '"',
    "tabs in UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "a title and empty rows": lambda text: "sep=,\nOur recordings; all,,\n" + text.replace("\n", ",\n,,,,\n\n"),
    "header in capitals": swap("path,speaker,text", ' Path ,"SPEAKER",Text'),
    "columns in another order": columns(4, 2, 1, 0, 3),
    "rows reversed, and the header twice": lambda text: "\n".join([text.split()[0], *text.splitlines()[::-1]]),
    "a name typed otherwise": lambda text: text.replace("Ann Lee", " ann\u00a0 LEE", 1).replace("é", "e\u0301", 1),
    "Windows paths": swap("/", "\\", -1),
    "guarded zeros": swap(",012,", ',"=""012""",'),
    "digits with commas": swap(",120,", ',"1, 2, 0.",'),
    "a row twice": lambda text: text + text.splitlines()[1],
    "gender in full, or given once": lambda text: text.replace(",f\n", ",\n", 2).replace(",m\n", ",Male\n"),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_untidy_sheets_read_the_same(sheet, case):
    assert sheet().entries() == sheet(HARMLESS[case]).entries()


FAULTS = {
    "no header": (swap("speaker", "who"), ": has no header with the columns path and speaker"),
    "a column twice": (swap("session", "text"), ":1: two columns are called text"),
    "a Windows code page": (lambda text: text.encode("cp1252"), ":8: is not UTF-8"),
    "a workbook": (lambda _: b"PK\3\4", ": is a workbook"),
    "a lost zero": (swap(",012,", ",12,"), ":2: 12 may have lost a leading zero"),
    "all zeros lost": (swap(",0", ",", -1), ":2: 12 may have lost"),
    "an exponent": (swap(",120,", ",1.2E+02,"), ":3: a spreadsheet has rewritten"),
    "a date": (swap(",120,", ",01/02/2000,"), ":3: a spreadsheet has rewritten"),
    "unquoted commas": (swap(",120,", ",1,2,0,"), ":3: has more cells than the header"),
    "an open quotation": (swap(",120,", ',"120,'), ":3: cannot be read"),
    "no speaker": (swap("Ann Lee", ""), ":2: has no speaker"),
    "no text": (swap(",120,", ",,"), ":3: ann_lee-0_1 has no text"),
    "no texts": (columns(0, 1), ": has no text, which digits need"),
    "a typing mistake": (swap(",120,", ",1 tow 0,"), ":3: .* too rare to learn.*: tow"),
    "two genders": (swap(",f\n", ",m\n"), ":3: ann_lee has another gender on line 2"),
    "one file, two speakers": (swap("1_0.wav", "0_0.wav"), ":8: my wav/0_0.wav is described otherwise on line 2"),
    "a missing file": (swap("0_1.wav", "gone.wav"), ":3: .*gone.wav: cannot be read"),
    "a command": (swap("0_1.wav", "x; touch ran |"), ":3: only wav.scp may run commands"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_faults_are_refused_at_their_row(sheet, case):
    change, message = FAULTS[case]
    with pytest.raises(TdsvError, match=rf"sheet\.csv{message}.*; "):
        sheet(change).entries()


def test_copies_and_unreadable_files_are_left_out(sheet, clean, capsys):
    shutil.copy(clean[0] / "my wav/0_0.wav", clean[0] / "copy.wav")
    more = sheet(lambda text: text + "copy.wav,Ann Lee,012\ngone.wav,bo,012", skip_unreadable=True).entries()
    assert more == sheet().entries() and "2 utterances are left out" in capsys.readouterr().err
    with pytest.raises(TdsvError, match=r"sheet\.csv:44: bo-copy has the audio of another speaker's ann_lee-0_0"):
        sheet(lambda text: text + "copy.wav,bo,012").entries()


@pytest.mark.parametrize(("with_eval", "sizes"), [(True, [3, 2, 2]), (False, [5, 2])])
def test_digit_sets_have_wrong_prompts(sheet, tmp_path, capsys, with_eval, sizes):
    sheet().write_sets(tmp_path, with_eval)
    corpus, said = read_corpus(tmp_path, "digits", RATE), capsys.readouterr()
    assert [len(set(data.speakers.values())) for data in corpus.sets.values()] == sizes
    assert all(np.bincount(trials.kind).tolist() == [6, 6, 6, 6] for trials in corpus.trials.values())
    assert "genders are not used" in said.out and "dev: 2 speakers" in said.out and not said.err


def test_one_directory_without_text_or_sessions(sheet, tmp_path, capsys):
    entries = sheet().entries()
    tables = {"wav.scp": {e.name: e.location for e in entries}, "utt2spk": {e.name: e.speaker for e in entries}}
    write_tables(tmp_path / "all", tables)
    Unsplit(tmp_path / "all", "passphrase", RATE).write_sets(tmp_path)
    assert np.bincount(read_corpus(tmp_path, "passphrase", RATE).trials["eval"].kind).tolist() == [6, 0, 6]
    assert "may share a session" in capsys.readouterr().err


def test_too_few_speakers_are_pointed_to_calibration_which_takes_them_all(sheet, tmp_path):
    few = sheet(lambda text: "\n".join(text.splitlines()[: 1 + 5 * len(SAID)]))
    with pytest.raises(TdsvError, match="--model MODEL --calibrate DATA --exp OUT"):
        few.write_sets(tmp_path)
    data, trials = few.one_set(tmp_path, tuple("0123456789"))
    assert len(data.enroll) == 5 and np.bincount(trials.kind)[[GENUINE, PLAYBACK]].tolist() == [15, 15]


def test_the_task_is_told_from_the_texts(sheet):
    def saying(*texts):
        return lambda _: "path,speaker,text\n" + "".join(f"x,{who},{text}\n" for who in "ab" for text in texts)

    for change in str, saying("one", "two", "one", "two"):
        assert likely_task(sheet(change).path) == "digits"
    for change in columns(0, 1), saying("open", "Open!", "shut"), saying("0409", "0409", "12", "12"):
        assert likely_task(sheet(change).path) == "passphrase"


def takes(speakers, phrases, each):
    shape = product(range(speakers), range(phrases), range(each))
    return [Entry(f"{who}-{said}-{take}", str(who), "x", (str(said),)) for who, said, take in shape]


def test_models_have_fewer_takes_if_speakers_can_spare_no_more():
    for each, enrolled in (2, 1), (3, 2), (4, 3), (9, 3):
        assert {len(own) for own in split(takes(6, 1, each), "passphrase", 0)["dev"].models.values()} == {enrolled}


@pytest.mark.parametrize(("speakers", "phrases"), [(2000, 1), (6, 400)])
def test_trials_grow_in_proportion_to_the_rows(speakers, phrases):
    dev = split(takes(speakers, phrases, 4), "passphrase", 0)["dev"]
    assert count_trials(dev, "passphrase").total() <= 200 * len(dev.tests)


def test_a_sheet_runs_to_a_model_that_learns_from_everyone(recipe, corpus, tmp_path):
    rows = ["Speaker;Path;Text"]
    for name in "train", "dev", "eval":
        paths, speakers, text = (table(corpus("digits") / name / file) for file in ("wav.scp", "utt2spk", "text"))
        rows += (f"{speakers[key]};{path};{text[key].replace(' ', '')}" for key, path in paths.items())
    (tmp_path / "all.csv").write_text("\n".join(rows), "utf-8")
    said = recipe("--data", tmp_path / "all.csv", "--exp", tmp_path / "exp", *LEAN, *sets("protocol.make_eval=false"))
    assert "train: 8 speakers" in said and "dev: 4 speakers" in said and "may share a session" in said
    assert {row["set"] for row in results(tmp_path / "exp")} == {"dev"} and (tmp_path / "exp/model/model.json").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.csv", "exp"]


def test_a_recording_that_was_left_out_is_taken_once_it_is_mended(recipe, corpus, tmp_path):
    rows = ["speaker,path,text"]
    for name in "train", "dev", "eval":
        paths, speakers, text = (table(corpus("passphrase") / name / file) for file in ("wav.scp", "utt2spk", "text"))
        rows += (f"{speakers[key]},{path},{text[key]}" for key, path in paths.items())
    good, take = Path(rows[-1].split(",")[1]), tmp_path / "take.wav"
    (tmp_path / "all.csv").write_text("\n".join(rows).replace(str(good), str(take)), "utf-8")
    take.write_text("no audio")
    command = ["--data", tmp_path / "all.csv", "--exp", tmp_path / "exp", *sets("audio.skip_unreadable=true")]
    assert "left out" in recipe(*command, "--stop-stage", 0)
    take.write_bytes(good.read_bytes())
    assert "left out" not in (said := recipe(*command, "--stop-stage", 0)) and "already done" not in said
