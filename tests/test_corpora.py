"""Protocols, the output directory, the generated corpus and the dispatcher."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdsv.core.trials import CLASSES
from tdsv.corpora.preparation import prepare_once
from tdsv.corpora.protocol import Entry, Protocol, count_trials, split_speakers, write_corpus
from tdsv.corpora.recording import RATE, Handset, seeded
from tdsv.corpora.synthesiser import ROWS, Voice
from tdsv.corpora.synthetic import Shape, SyntheticCorpus, shape_of
from tdsv.data.datadir import read_corpus
from tdsv.errors import TdsvError

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "steps")}
TINY = Shape((2,) * 6, sessions=1, tests=2)


def run(script, *arguments):
    command = [sys.executable, ROOT / script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)


def classes(trials):
    return np.bincount(trials.kind, minlength=4).tolist()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes().replace(bytes(folder), b"") for path in files}


people = st.tuples(st.sampled_from(["m1", "m2", "f1"]), st.sampled_from("ab"), st.booleans())


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(people, min_size=1), st.lists(people, min_size=1), st.sampled_from(["digits", "passphrase"]))
def test_trials_and_their_counts_match_brute_force(tmp_path_factory, enrolled, tested, task):
    models = {f"e{i}": [Entry(f"e{i}", who, "x", (word,), who[0])] for i, (who, word, _) in enumerate(enrolled)}
    tests = [
        Entry(f"t{i}", who, "x", (word,), who[0], prompt=("c",) * wrong) for i, (who, word, wrong) in enumerate(tested)
    ]
    lines, counts = [], Counter()
    for name, [model] in models.items():
        for test in (test for test in tests if test.gender == model.gender):
            kind = 2 * (test.speaker != model.speaker) + bool(
                test.prompt if task == "digits" else test.words != model.words
            )
            lines.append(f"{name} {test.name} {'nontarget' if kind else 'target'}")
            counts[test.gender, CLASSES[kind]] += 1
    out, protocol = tmp_path_factory.mktemp("trials"), Protocol(tests, models, tests)
    write_corpus(out, {"dev": protocol}, task)
    assert (out / "dev/trials").read_text().splitlines() == sorted(lines)
    assert count_trials(protocol, task) == counts


def test_speakers_are_split_by_gender():
    genders = {f"{gender}{number}": gender for gender, count in (("m", 20), ("f", 6)) for number in range(count)}
    sizes = Counter(f"{speaker[0]} {role}" for speaker, role in split_speakers(genders, 0).items())
    assert sizes == {"m train": 8, "m dev": 6, "m eval": 6, "f train": 2, "f dev": 2, "f eval": 2}
    del genders["f0"]
    with pytest.raises(TdsvError, match="5 usable speakers of gender f are too few"):
        split_speakers(genders, 0)


def prepare(out, arguments, *names):
    """Prepare files of these names, and say whether they were written."""
    written = []

    def write(folder):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            written.append((folder / name).write_text("ours"))

    prepare_once(out, arguments, [name.partition("/")[0] for name in names], lambda: write)
    return bool(written)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def visible(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("[!.]*") if path.is_file()}


def test_an_output_is_made_once_and_only_our_own_files_are_replaced(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda nj: prepare(tmp_path, {"nj": nj}, "train/text", "wav/a/a.wav"), range(4))) == 1
    users = {"train/notes": "mine", "train/spk2gender": "mine", "wav/b/b.wav": "mine", "ood/text": "mine"}
    put(tmp_path, users)
    assert prepare(tmp_path, {"seed": 1}, "train/prompts")
    assert visible(tmp_path) == users | {"train/prompts": "ours"} and not (tmp_path / "wav/a").exists()
    for taken, name in ("ood", "ood/wav.scp"), ("spk2gender", "train/spk2gender"):
        with pytest.raises(TdsvError, match=f"{taken}: exists, and no preparer made it"):
            prepare(tmp_path, {"seed": 2}, name)
    assert visible(tmp_path) == users | {"train/prompts": "ours"}
    assert not prepare(tmp_path, {"seed": 1}, "train/prompts")


def test_a_directory_of_version_0_2_is_kept_and_loses_only_its_own_files(tmp_path):
    stamp = json.dumps({"out": str(tmp_path), "seed": 0, "version": "0.2.0"})
    made = {"train/wav.scp": f"a {tmp_path}/wav/s/a.wav\n", "train/enroll": "", "wav/s/a.wav": "", "synthetic": ""}
    users = {"train/notes": "mine", "wav/s/b.wav": "mine"}
    put(tmp_path, made | users | {".finished": stamp, ".made": "train\nwav\nsynthetic"})
    assert not prepare(tmp_path, {"seed": 0}, "train/text")
    assert prepare(tmp_path, {"seed": 1}, "train/text")
    assert visible(tmp_path) == users | {"train/text": "ours"}


def test_preparing_needs_no_flock(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    assert prepare(tmp_path, {}, "train/text")


def test_a_killed_preparer_leaves_nothing_finished_and_a_finished_one_is_not_touched(tmp_path):
    arguments = "synthetic", str(tmp_path), "--speakers", "12", "--sessions", "1", "--tests", "2"
    with subprocess.Popen([sys.executable, ROOT / "local/prepare.py", *arguments], env=ENVIRONMENT) as process:
        while not (tmp_path / ".unfinished/wav").exists():
            assert process.poll() is None
        process.send_signal(signal.SIGKILL)
    with pytest.raises(TdsvError):
        read_corpus(tmp_path, "digits", RATE)
    assert "eval: 4 speakers, 44 utterances, 12 models, 48 trials" in run("local/prepare.py", *arguments).stdout
    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert "already prepared" in run("local/prepare.py", *arguments, "--nj", 2).stdout
    assert times == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    corpus = read_corpus(tmp_path, "digits", RATE, ood=tmp_path / "ood")
    assert corpus.vocabulary == tuple("0123456789")
    assert classes(corpus.trials["eval"]) == [24, 0, 24, 0]
    assert len((tmp_path / "synthetic").read_text().splitlines()) == 1


def test_generated_pass_phrases_have_four_classes_and_do_not_depend_on_threads(tmp_path):
    for name, threads in ("one", 1), ("tw o", 2):
        (tmp_path / name).mkdir()
        SyntheticCorpus(tmp_path / name, "passphrase", TINY, 0).write(tmp_path / name, threads)
    assert contents(tmp_path / "one") == contents(tmp_path / "tw o")
    corpus = read_corpus(tmp_path / "tw o", "passphrase", RATE)
    sets = corpus.sets
    assert classes(corpus.trials["dev"]) == [4, 4, 4, 4]
    assert not set(sets["train"].text.values()) & set(sets["eval"].text.values())


def test_wrong_prompts_make_playback_trials(tmp_path):
    SyntheticCorpus(tmp_path, "digits", TINY, 1, wrong_prompts=True).write(tmp_path, 1)
    assert classes(read_corpus(tmp_path, "digits", RATE).trials["eval"]) == [12, 12, 12, 12]


def test_the_full_shape_is_rsr2015s(tmp_path):
    sets = SyntheticCorpus(tmp_path, "digits", shape_of("rsr2015", "digits"), 0).protocols()
    entries = [entry for role in ("train", "dev", "eval") for entry in sets[role].entries]
    assert (len(entries), len({entry.speaker for entry in entries})) == (35100, 300)
    assert len({test.words for test in sets["eval"].tests}) == 52
    assert sum(count_trials(sets[role], "digits").total() for role in ("dev", "eval")) == pytest.approx(1e6, rel=0.07)
    assert shape_of("rsr2015", "digits").with_speakers(30).shares == (5, 5, 5, 5, 5, 5)
    assert shape_of("rsr2015", "digits").with_speakers(300) == shape_of("rsr2015", "digits")


def test_a_vowel_has_its_speakers_pitch_and_first_formant():
    voice = Voice.draw(seeded(0), "m")
    samples = voice.say(["aaaaaaaa"], seeded(1))
    spectrum = np.abs(np.fft.rfft(samples, 4 * RATE)) ** 2
    period = 30 + np.fft.irfft(np.log(spectrum))[30:130].argmax()
    assert RATE / period == pytest.approx(voice.pitch, rel=0.2)
    assert np.convolve(spectrum, np.ones(800), "same").argmax() / 4 == pytest.approx(
        voice.targets[ROWS["a"], 0], rel=0.2
    )


def test_a_handset_adds_noise_at_its_snr():
    handset, speech = Handset.draw(seeded(0), snr=(20, 20)), seeded(1).standard_normal(4 * RATE)
    recorded = handset.record(np.concatenate([speech, np.zeros(4 * RATE)]), seeded(2))
    noise = recorded[-3 * RATE :].var()
    assert 10 * np.log10(recorded.var() / noise - 1) == pytest.approx(20, abs=0.5)


def test_names_are_dispatched(tmp_path):
    refused = run("local/prepare.py", "synthetik", tmp_path)
    assert (refused.returncode, refused.stderr) == (
        1,
        "error: no corpus is called synthetik; did you mean synthetic?\n",
    )
    (tmp_path / "local").mkdir()
    copy = shutil.copy(ROOT / "local/prepare.py", tmp_path / "local")
    (tmp_path / "local/mine.py").write_text("import sys; print(*sys.argv[1:])")
    assert run(copy, "mine", "out", "--task", "digits").stdout == "out --task digits\n"
