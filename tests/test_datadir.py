import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from tdsv.core.trials import GENUINE, NAIVE, NONTARGET, PLAYBACK, SLY, UNLABELLED
from tdsv.data.datadir import read_corpus, read_scoring_dir
from tdsv.data.sources import content_digests, files_of
from tdsv.errors import TdsvError
from tdsv.io.audio import Source, read_audio
from tdsv.io.tables import write_tables

RATE = 8000
SAID = {"e1": "4 0 9", "e2": "4 0 9", "u1": "4 0 9", "u2": "9 0 4", "u3": "4 0 9", "u4": "9 0 4"}
SCRIPT = Path(__file__).parents[1] / "utils" / "validate_data_dir.py"


@pytest.fixture
def root(tmp_path):
    """Each set enrols one model from e1 and e2, and tests u1 to u4 against it: one of each class."""
    root = tmp_path / "my dätä"
    for number, name in enumerate(("train", "dev", "eval")):
        (root / "wav" / name).mkdir(parents=True)
        for level, key in enumerate(SAID, 1):
            soundfile.write(root / "wav" / name / f"{key}.wav", np.int16([level, -number] * (RATE // 2)), RATE)
        tables = {
            "wav.scp": {key: f"{root}/wav/{name}/{key}.wav" for key in SAID},
            "utt2spk": {key: name + ("B" if key > "u2" else "A") for key in SAID},
            "spk2gender": {name + "A": "f", name + "B": "m"},
            "utt2session": {key: key[0] for key in SAID},
            "text": SAID,
        }
        write_tables(root / name, tables)
        if name != "train":
            write_tables(root / name, {"enroll": {"m": "e1 e2"}, "prompts": {"u2": "4 0 9", "u4": "4 0 9"}})
            (root / name / "trials").write_text("m u1 target\nm u2 nontarget\nm u3 nontarget\nm u4 nontarget\n")
    return root


def edit(root, files, pattern, replacement):
    for path in root.glob(files):
        path.write_bytes(re.sub(pattern, replacement, path.read_text(), flags=re.M).encode())


def content(root):
    return repr(asdict(read_corpus(root, "digits", RATE)))


def kinds(root, task="digits"):
    return read_corpus(root, task, RATE).trials["eval"].kind.tolist()


@pytest.mark.parametrize("task", ["digits", "passphrase"])
def test_a_clean_corpus(root, task):
    corpus = read_corpus(root, task, RATE)
    dev, trials = corpus.sets["dev"], corpus.trials["dev"]
    assert corpus.vocabulary == ("0", "4", "9") and list(corpus.trials) == ["dev", "eval"]
    assert (dev.text["u2"], dev.words.get("u2")) == (tuple("904"), tuple("409") if task == "digits" else None)
    assert (dev.enroll, dev.genders) == ({"m": ("e1", "e2")}, {"devA": "f", "devB": "m"})
    assert trials.kind.tolist() == [GENUINE, PLAYBACK, SLY, NAIVE] and corpus.seconds["dev"]["u1"] == 1
    assert (trials.kind.dtype, trials.model.dtype, trials.test.dtype) == (np.int8, np.int32, np.int32)


ALL = "[tde]*/*"
HARMLESS = {
    "tabs": (ALL, r"^(\S+) ", "\\1\t"),
    "spaces": (ALL, r"^(\S+) (.*)", r"  \1   \2 "),
    "blank lines": (ALL, r"\n", "\n \n\n"),
    "CRLF": (ALL, r"\n", "\r\n"),
    "BOM": (ALL, r"\A", "\ufeff"),
    "no final newline": (ALL, r"\n\Z", ""),
    "order": ("*/[wusp]*[!v]", r"\A(.*\n)((?:.*\n)*)", r"\2\1"),
    "repeated line": ("*/utt2spk", r"^(u1.*\n)", r"\1\1"),
    "relative to the root": ("*/wav.scp", r" .*/wav/", " wav/"),
    "joined digits": (ALL, "4 0 9", "409"),
    "dashes": ("train/text", "4 0 9", "4-0-9"),
    "names": ("eval/*", "4 0 9", "FOUR zero nine"),
    "a full stop": ("*/text", r"^(u1.*)", r"\1."),
    "quotes and direction marks": ("*/prompts", "4 0 9", "\u200f« 4، 0、9 »\u200b"),
    "no labels": ("*/trials", r" \w*target", ""),
    "gender in full": ("*/spk2gender", " f", " Female"),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_untidy_tables_read_the_same(root, case):
    clean = content(root)
    edit(root, *HARMLESS[case])
    assert content(root) == clean


FAULTS = {
    "two values": ("dev/utt2spk", r"\Z", "e1 x\n", "dev/utt2spk:7: e1 has another value on line 1"),
    "extra field": ("dev/utt2spk", "u1 devA", "u1 dev A", "dev/utt2spk:3: cannot read 'u1 dev A'"),
    "unknown model": ("eval/trials", "m u2", "x u2", "eval/trials:2: model x is not in enroll"),
    "unknown test": ("eval/trials", "u2", "x", "eval/trials:2: utterance x is not in wav.scp"),
    "unknown take": ("eval/enroll", "e1", "x", "eval/enroll:1: utterance x is not in wav.scp"),
    "unknown prompted": ("eval/prompts", "u2", "x", "eval/prompts:1: utterance x is not in wav.scp"),
    "prompt word": ("eval/prompts", "u2 4", "u2 7", "eval/prompts:1: u2 has words that train lacks: 7"),
    "enrolment word": ("eval/text", "e1 4", "e1 oh", "eval/text:1: e1 has words that train lacks: oh"),
    "no words": ("train/text", "e1 .*", "e1", "train/text:1: e1 has no words"),
    "no prompt": ("eval/text", "u1 .*", "", "eval/text: u1 has no text"),
    "dev without truth": ("dev/text", "u2 .*", "", "dev/text: u2 has no text"),
    "dev without speaker": ("dev/utt2spk", "u2 .*", "", "dev/utt2spk: u2 has no speaker"),
    "take without speaker": ("eval/utt2spk", "e2 .*", "", "eval/utt2spk: e2 has no speaker"),
    "empty set": ("dev/*", ".*", "", "dev/wav.scp: is empty"),
    "no trials": ("dev/trials", ".*", "", "dev/trials: is empty"),
    "train in eval": ("eval/*", "evalB", "trainB", "eval/utt2spk:5: speaker trainB is also in"),
    "dev in eval": ("eval/*", "evalB", "devB", "speaker devB is also in"),
    "train in dev": ("dev/*", "devB", "trainB", "speaker trainB is also in"),
    "self-enrolled": ("eval/enroll", "e2", "u1", "eval/trials:1: trial m u1 tests audio that also enrols"),
    "self-enrolled by another id": ("eval/wav.scp", "u1.wav", "e1.wav", "trial m u1 tests audio that also enrols"),
    "one path in two sets": ("dev/wav.scp", "dev/u1", "train/./u3", "train/wav.scp:5: u3 has the same audio as u1"),
    "a take twice": ("eval/enroll", "e2", "e2 e1", "eval/enroll:1: model m has one take twice .e1 and e1"),
    "a take under two ids": ("eval/wav.scp", "e2.wav", "e1.wav", "model m has one take twice .e1 and e2"),
    "a prompted take": ("eval/enroll", "e2", "u2", "eval/prompts:1: u2 also enrols, so its prompt must be"),
    "two speakers": ("eval/enroll", "e2", "u3", "eval/enroll:1: model m has more than one speaker"),
    "false target": ("eval/trials", "u2 non", "u2 ", "trials:2: trial m u2 is labelled target, but .* is playback"),
    "false nontarget": ("dev/trials", "u1 ", "u1 non", "trials:1: trial m u1 is labelled nontarget, but .* genuine"),
    "false class": ("eval/trials", "u2 nontarget", "u2 IC", "trial m u2 is labelled sly, but .* is playback"),
    "no enroll": ("eval/enroll", ".*", "", "eval/trials:1: model m is no utterance, and there is no enroll"),
    "bad gender": ("dev/spk2gender", " f", " x", "spk2gender:1: speaker devA has the gender x"),
    "no gender": ("train/spk2gender", ".* m", "", "train/spk2gender: trainB has no gender"),
    "no audio": ("dev/wav.scp", "u1.wav", "gone.wav", "dev/wav.scp:3: u1: .*gone.wav: cannot be read"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_faults_are_refused_with_their_place(root, case):
    *change, message = FAULTS[case]
    edit(root, *change)
    with pytest.raises(TdsvError, match=f"{message}.*; "):
        content(root)


def test_all_faults_come_at_once(root):
    cases = "two values", "unknown model", "prompt word", "no words", "no audio", "no gender"
    edit(root, "train/utt2session", r"\Z", "".join(f"x{number} s\n" for number in range(200)))
    for case in cases:
        edit(root, *FAULTS[case][:3])
    with pytest.raises(TdsvError) as refusal:
        content(root)
    assert all(re.search(FAULTS[case][3], str(refusal.value)) for case in cases)
    assert "utt2session: ... and 150 more" in str(refusal.value)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["text", "trials"])
def test_other_encodings_are_refused(root, name, encoding):
    (root / "dev" / name).write_text("e1 zwölf\n", encoding)
    with pytest.raises(TdsvError, match=f"dev/{name}: is not UTF-8"):
        content(root)


def test_a_stale_spk2utt_is_refused(root):
    (root / "dev/spk2utt").write_text("devA e1 u3\n")
    with pytest.raises(TdsvError, match="spk2utt:1: utt2spk gives u3 to devB"):
        content(root)


def test_odd_ids_stay_text(root):
    odd = "=<script>'\"$(touch${IFS}x)"
    edit(root, "eval/*", "^m ", odd + " ")
    assert read_corpus(root, "digits", RATE).trials["eval"].models == [odd]


@pytest.mark.parametrize("task", ["digits", "passphrase"])
@pytest.mark.parametrize("blind", [("utt2spk", "^u.*", ""), ("utt2spk", r"^(u.) .*", r"\1 \1"), ("text", "^u.*", "")])
def test_eval_may_lack_the_truth(root, task, blind):
    edit(root, "eval/prompts", r"\Z", "u1 409\nu3 409\n")
    edit(root / "eval", *blind)
    assert kinds(root, task) == [GENUINE, NONTARGET, NONTARGET, NONTARGET]
    edit(root, "eval/trials", r" \w*target", "")
    assert kinds(root, task) == [UNLABELLED] * 4


def test_class_labels_stand_in_for_the_truth(root):
    (root / "eval/trials").write_text("m u1 TC\nm u2 TW\nm u3 IC\nm u4 IW\n")
    for name in "utt2spk", "text":
        edit(root / "eval", name, "^u.*", "")
    assert kinds(root, "passphrase") == [GENUINE, PLAYBACK, SLY, NAIVE]


def test_pairs_of_utterances_need_no_enroll(root):
    (root / "eval/enroll").unlink()
    (root / "eval/trials").write_text("1 e1 e2\n1 e2 u1\n0 u1 u2\n0 u3 e1\n")
    data = read_corpus(root, "passphrase", RATE).sets["eval"]
    assert kinds(root, "passphrase") == [GENUINE, GENUINE, PLAYBACK, SLY]
    assert data.enroll["e2"] == ("e2",) and data.pool_of("e1") != data.pool_of("e2")
    edit(root, "eval/trials", "e1 e2", "e1 e1")
    with pytest.raises(TdsvError, match="trial e1 e1 tests audio that also enrols"):
        kinds(root, "passphrase")


def test_eval_is_optional(root):
    shutil.rmtree(root / "eval")
    assert list(read_corpus(root, "digits", RATE).sets) == ["train", "dev"]


def test_a_test_may_say_unknown_words(root):
    edit(root, "eval/text", "9 0 4", "hello")
    assert kinds(root) == [GENUINE, PLAYBACK, SLY, NAIVE]


def test_pass_phrases_need_no_training_text_but_one_phrase_a_model(root):
    (root / "train/text").unlink()
    edit(root, "*/text", "4 0 9", "Sésame ouvre-toi")
    assert kinds(root, "passphrase") == [GENUINE, PLAYBACK, SLY, NAIVE]
    edit(root, "dev/text", "e2 S", "e2 X")
    with pytest.raises(TdsvError, match="model m has more than one text"):
        kinds(root, "passphrase")


def test_unreadable_audio_can_be_listed_instead(root):
    (root / "wav/eval/u1.wav").write_bytes(b"")
    corpus = read_corpus(root, "digits", RATE, skip_unreadable=True)
    assert list(unreadable := corpus.sets["eval"].unreadable) == ["u1"] and "is empty" in unreadable["u1"]
    assert list(corpus.seconds["eval"]) == ["e1", "e2", "u2", "u3", "u4"] and len(corpus.trials["eval"]) == 4


def test_scoring_gives_reasons_to_withhold_metrics(root):
    assert read_scoring_dir(root / "eval", "digits", RATE, tuple("049"))[2] == []
    edit(root, "eval/enroll", "e2", "u1")
    _, trials, reasons = read_scoring_dir(root / "eval", "digits", RATE, tuple("049"))
    assert len(trials) == 4 and len(reasons) == 1 and "also enrols" in reasons[0]


def test_a_pass_phrase_is_the_same_however_it_is_spaced(root):
    edit(root, "*/text", "4 0 9", "芝麻开门 c'est-moi")
    edit(root, "eval/text", "^u1 .*", "u1 「芝麻、开门。」C\u2019est moi")
    assert kinds(root, "passphrase") == [GENUINE, PLAYBACK, SLY, NAIVE]


def test_a_typing_mistake_in_train_is_refused_alone(root):
    edit(root, "train/text", " .*", " 409 409")
    edit(root, "train/text", "u1 409", "u1 4 zreo 9")
    with pytest.raises(TdsvError, match=r"^[^\n]*train/text:3: u1 has words that are too rare.*: zreo; [^\n]*$"):
        content(root)


@pytest.mark.parametrize("copy", [shutil.copy, os.link, os.symlink])
@pytest.mark.parametrize("form", ["{}", "cat '{}' |"])
@pytest.mark.parametrize(("original", "fault"), [("eval/e1", "also enrols"), ("train/u4", "u4 has the same audio")])
def test_a_copy_leaks_as_its_original_does(root, copy, form, original, fault):
    edit(root, "*/wav.scp", " (.*)", " " + form.format(r"\1"))
    (root / "wav/eval/u1.wav").unlink()
    copy(root / f"wav/{original}.wav", root / "wav/eval/u1.wav")
    with pytest.raises(TdsvError, match=fault):
        content(root)


def test_a_command_that_fails_in_two_sets_can_be_skipped(root):
    edit(root, "*/wav.scp", "^u3 .*", "u3 false |")
    assert len(read_corpus(root, "digits", RATE, skip_unreadable=True).sets) == 3
    edit(root, "*/wav.scp", "^u3 .*", f"u3 cat '{root}/wav/dev/u3.wav' |")
    with pytest.raises(TdsvError, match="u3 has the same audio"):
        read_corpus(root, "digits", RATE, skip_unreadable=True)


def test_equal_tests_and_equal_silences_are_no_leak(root):
    shutil.copy(root / "wav/eval/u3.wav", root / "wav/eval/u4.wav")
    for name in "train/u1", "eval/e1", "eval/u1":
        soundfile.write(root / f"wav/{name}.wav", np.zeros(RATE), RATE)
    assert kinds(root) == [GENUINE, PLAYBACK, SLY, NAIVE]


@pytest.mark.parametrize(
    ("times", "leaks"), [("0.1 0.2", True), ("0 -1", True), ("0.2 0.6", True), ("0.4 -1", False), ("0.5 0.6", False)]
)
def test_a_segment_leaks_if_it_lies_mostly_in_another(root, times, leaks):
    write_tables(root / "eval", {"segments": {key: f"{key} 0 0.5" for key in SAID} | {"u1": f"e1 {times}"}})
    assert bool(read_scoring_dir(root / "eval", "digits", RATE, tuple("049"))[2]) == leaks


def test_digests_follow_the_content_and_not_the_path(root):
    one, other = (str(root / f"wav/dev/{key}.wav") for key in ("u1", "u2"))
    copy = shutil.copy(one, root / "copy")
    sources = [Source(one), Source(other), Source(one, 0.5), Source(one, channel=1), Source(f"cat '{one}' |")]
    before = content_digests(dict(enumerate([*sources, Source(str(copy))])))
    assert len(set(before.values())) == 5 and before[0] == before[5]
    shutil.copy(root / "wav/dev/u3.wav", one)
    after = content_digests(dict(enumerate(sources)))
    assert [key for key in after if after[key] == before[key]] == [1]


@pytest.mark.parametrize(
    "options",
    [{}, {"write_function": "soundfile"}, {"write_function": "soundfile", "write_kwargs": {"format": "flac"}}],
)
def test_audio_in_an_archive(root, options):
    audio = {key: (RATE, soundfile.read(root / f"wav/dev/{key}.wav", dtype="int16")[0]) for key in SAID}
    kaldiio.save_ark(str(root / "wav.ark"), audio, scp=str(root / "dev/wav.scp"), **options)
    edit(root, "dev/wav.scp", " .*/", " ")
    sources = read_corpus(root, "digits", RATE).sets["dev"].sources
    assert all(np.array_equal(read_audio(sources[key], RATE) * 32768, audio[key][1]) for key in SAID)
    assert files_of(sources.values()) == [str(root / "wav.ark")]
    os.truncate(root / "wav.ark", (root / "wav.ark").stat().st_size - 2)
    edit(root, "dev/wav.scp", "^(e1.*)", r"\g<1>0")
    with pytest.raises(TdsvError, match=r"e1: .*no audio at that offset.*\n.*u4: .*is truncated"):
        content(root)


def test_relative_paths_and_commands_start_where_the_user_was(root, monkeypatch):
    monkeypatch.chdir(root / "wav/dev")
    shutil.copy("u1.wav", root / "dev")
    shutil.copy("u4.wav", root / "dev/only.wav")
    for old, new in ("u1", "u1.wav"), ("u2", "cat u2.wav |"), ("u4", "only.wav"):
        edit(root, "dev/wav.scp", f"^{old} .*", f"{old} {new}")
    dev = read_corpus(root, "digits", RATE).sets["dev"]
    shutil.copy("u3.wav", root / "u1.wav")
    with pytest.raises(TdsvError, match=r"dev/wav.scp:3: u1.wav could be .*wav/dev/u1.wav or .*dätä/u1.wav"):
        content(root)
    monkeypatch.chdir(root)
    assert [read_audio(source, RATE)[0] * 32768 for source in dev.sources.values()] == [1, 2, 3, 4, 5, 6]


def calls(root, segments):
    soundfile.write(root / "call.wav", np.int16([[100, 7], [-100, -900]] * RATE), RATE)
    tables = {
        "wav.scp": {"a": "call.wav", "b": "call.wav"},
        "reco2file_and_channel": {"a": "call A", "b": "call B"},
        "segments": segments,
        "utt2spk": dict.fromkeys(segments, "caller"),
    }
    write_tables(root / "ood", tables)
    return read_corpus(root, "digits", RATE, ood=root / "ood")


def test_segments_of_two_channel_calls(root):
    corpus = calls(root, {"x": "a 0.5 -1", "y": "b 1 2.5", "z": "a 0 0.25 1"})
    assert corpus.seconds["ood"] == {"x": 1.5, "y": 1, "z": 0.25}
    assert [read_audio(source, RATE)[0] * 32768 for source in corpus.sets["ood"].sources.values()] == [100, 7, 7]


@pytest.mark.parametrize("line", ["a 1 2.51", "a 1 0.5", "a 1 1", "a -1 1", "a 2.1 -1", "a 0 nan", "a 0,5 1", "c 0 1"])
def test_bad_segments_are_refused(root, line):
    with pytest.raises(TdsvError, match="ood/segments:1: "):
        calls(root, {"x": line})


def test_the_script(root):
    def run(*arguments):
        return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)

    assert run(root).stdout.count("4 trials (1 genuine, 1 playback, 1 sly, 1 naive)") == 2
    edit(root, "dev/wav.scp", "^u1 .*", "u1 false |")
    assert run(root / "dev").stdout.startswith("dev is valid: 6 utterances, 2 speakers")
    refused = run(root / "dev", "--decode")
    assert refused.returncode == 1 and "u1: false | failed" in refused.stderr and "Traceback" not in refused.stderr
