"""The preparers of recorded corpora and the splitter, on generated trees of the same layouts."""

import json
import os
import re
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product

import numpy as np
import pytest
import soundfile

from tdsv.corpora.description import read_description
from tdsv.corpora.isolated import JoinedCorpus
from tdsv.corpora.protocol import Entry, count_trials, write_corpus
from tdsv.corpora.raw import downloaded
from tdsv.corpora.recording import RATE, seeded
from tdsv.corpora.rsr2015 import comparison, read_protocols
from tdsv.corpora.splitting import split
from tdsv.corpora.takes import find_takes, trimmed
from tdsv.data.datadir import read_corpus, read_data_dir
from tdsv.errors import TdsvError
from tdsv.io.tables import write_tables
from test_corpora import ROOT, classes, put, run

OWN = 'files: "{speaker}/{word}_{take}"\n'


def sound(path, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, seeded(0, *path.parts[-2:]).normal(0, 0.1, rate // 10), rate, **options)
    return path


def described(folder, text):
    (folder / "corpus.yaml").write_text(text)
    return read_description(folder / "corpus.yaml")


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    for speaker, word, take in product(range(6), ("red", "green", "blue", "grey"), range(5)):
        sound(folder / f"person {speaker}/{word}_{take}.wav", 16000)
    return folder


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.parametrize(
    ("task", "handsets", "expected"),
    [("digits", False, [4, 0, 4, 0]), ("digits", True, [36, 0, 36, 0]), ("passphrase", True, [8, 24, 8, 24])],
)
def test_isolated_words_make_a_corpus_whose_tests_share_no_take_with_enrolment(
    words, tmp_path, task, handsets, expected
):
    corpus = JoinedCorpus(replace(described(tmp_path, OWN), handsets=handsets), words, tmp_path / "out", task)
    corpus.write(tmp_path / "out", 2)
    assert classes(read_corpus(tmp_path / "out", task, RATE).trials["eval"]) == expected
    protocol = corpus.protocols["eval"]
    enrolled = {part.tobytes() for takes in protocol.models.values() for t in takes for part in corpus.parts[t.name]}
    tested = {part.tobytes() for test in protocol.tests for part in corpus.parts[test.name]}
    assert (len(enrolled), len(tested), len(enrolled & tested)) == (24, 16, 0)


def test_copied_silent_and_broken_takes_are_left_out_and_genders_are_read(words, tmp_path, capsys):
    folder = shutil.copytree(words, tmp_path / "words")
    shutil.copytree(folder / "person 0", folder / "twin")
    (folder / "person 1/red_0.wav").write_text("no audio")
    soundfile.write(folder / "person 2/red_0.wav", np.zeros(RATE), RATE)
    (folder / "meta.txt").write_text(json.dumps({f"person {n}": {"gender": "Female"} for n in range(6)}))
    corpus = JoinedCorpus(described(tmp_path, OWN + "genders: meta.txt"), folder, tmp_path / "out", "digits")
    assert corpus.genders == {f"person {number}": "f" for number in range(6)}
    assert "22 takes are left out" in capsys.readouterr().err


def test_trimming_keeps_the_word_and_drops_a_distant_click():
    samples = np.zeros(2 * RATE, np.float32)
    samples[100], samples[8000:12000] = 1, 0.1
    assert len(trimmed(samples, RATE)) == 4000 + 2 * 320


@pytest.mark.parametrize(
    ("name", "path", "speaker", "word"),
    [
        ("asc", "dataset/zero/00000001_NO_01.wav", "00000001", "zero"),
        ("dspspeech", "speech_data/16307130194/16307130194-12-16.wav", "16307130194", "speech"),
        ("dspspeech", "speech_data/01/01-08-01.flac", "01", "shanghai"),
        ("audiomnist", "data/60/9_60_49.wav", "60", "9"),
    ],
)
def test_shipped_descriptions_fit_the_published_layouts(tmp_path, name, path, speaker, word):
    description = read_description(ROOT / f"conf/corpora/{name}.yaml")
    [label] = find_takes(description, [tmp_path / "top" / path], tmp_path)[speaker]
    assert description.words[label] == word


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN + "handset: true", "handset: no such key; did you mean handsets"),
        (OWN + "takes: 3", "takes: give a whole number, 4 or more"),
        (OWN + "words: [yes, no]", "in quotes"),
        (OWN + "words: [red, pink]", "holds no take of pink"),
        (OWN + "words: {red: 10, blue: 11}", "would not read as separate words"),
        (OWN + "genders: {person 0: m}", "speaker person 1 has no gender"),
        ("words: [red]", "files: give a path"),
        ('files: "{speaker}/{word}+{take}"', "no audio file's path ends in"),
    ],
)
def test_bad_descriptions_are_refused(words, tmp_path, text, message):
    with pytest.raises(TdsvError, match=message):
        JoinedCorpus(described(tmp_path, text), words, tmp_path / "out", "digits")


def test_a_corpus_is_downloaded_once_with_a_progress_bar(words, tmp_path, server):
    shutil.make_archive(tmp_path / "words", "zip", words)
    described(tmp_path, f"{OWN}url: {server}/words.zip")
    assert "100%" in run("local/prepare.py", tmp_path / "corpus.yaml", tmp_path / "data/out").stderr
    assert classes(read_corpus(tmp_path / "data/out", "digits", RATE).trials["dev"]) == [4, 0, 4, 0]
    with pytest.raises(TdsvError, match="does not match"):
        downloaded(f"{server}/words.zip", "0" * 64, tmp_path / "other")
    (tmp_path / "words.zip").unlink()
    assert len(list(downloaded(f"{server}/words.zip", None, tmp_path / "data/downloads").rglob("*.wav"))) == 120
    for name, cause in ("words.zip", "404"), ("corpus.yaml", "not a zip file"):
        with pytest.raises(TdsvError, match=f"cannot download.*{cause}"):
            downloaded(f"{server}/{name}", None, tmp_path / "other")


def test_a_tar_file_is_downloaded_and_may_be_moved(words, tmp_path, server):
    archive = shutil.make_archive(tmp_path / "words", "gztar", words)
    downloaded(f"{server}/words.tar.gz", None, tmp_path / "here")
    os.remove(archive)
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert len(list(downloaded(f"{server}/words.tar.gz", None, moved).rglob("*.wav"))) == 120


@pytest.mark.parametrize("name", ["asc", "audiomnist", "dspspeech"])
def test_downloads_are_pinned_and_those_of_version_0_2_still_serve(tmp_path, monkeypatch, name):
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("downloads again"))
    url = read_description(ROOT / f"conf/corpora/{name}.yaml").url
    repository, _, revision = url.partition("/archive/")
    assert re.fullmatch(r"([0-9a-f]{40}|refs/tags/.+)\.zip", revision)
    stamp = {"out": "/elsewhere", "sha256": None, "url": f"{repository}/archive/HEAD.zip", "version": "0.2.0"}
    put(tmp_path, {"old/.finished": json.dumps(stamp), "old/.made": "corpus", "old/corpus/a.wav": ""})
    assert downloaded(url, None, tmp_path) == tmp_path / "old/corpus"


@pytest.mark.parametrize(
    ("task", "lists", "expected"),
    [
        ("digits", {"sets": "s0 dev\r\ns1 dev\r\ns2 eval\ns3 eval\nrare eval\ns4 train\n\n"}, [18, 0, 18, 0]),
        (
            "passphrase",
            {
                "validation_list.txt": "up/s0_nohash_0.wav\nup/s1_nohash_0.wav\n",
                "testing_list.txt": "up/s2_nohash_0.wav\nup/s3_nohash_1.wav\nup/rare_nohash_0.wav\n",
            },
            [4, 12, 4, 12],
        ),
    ],
)
def test_speech_commands_keeps_its_sets_its_rate_and_its_brief_speakers(tmp_path, task, lists, expected):
    takes = {f"s{number}": 4 for number in range(6)} | {"brief": 1, "rare": 1}
    for speaker, word in product(takes, ("zero", "one", "two", "three", "up")):
        for take in range(takes[speaker]):
            sound(tmp_path / f"raw/{word}/{speaker}_nohash_{take}.wav", 16000)
    put(tmp_path / "raw", lists)
    run("local/prepare.py", "speech-commands", tmp_path, "--corpus-dir", tmp_path / "raw", "--task", task)
    corpus = read_corpus(tmp_path, task, 16000)
    speakers = {name: set(data.speakers.values()) for name, data in corpus.sets.items()}
    assert speakers == {"train": {"s4", "s5", "brief"}, "dev": {"s0", "s1"}, "eval": {"s2", "s3"}}
    assert np.bincount(corpus.trials["eval"].kind, minlength=4).tolist() == expected
    assert [soundfile.info(path).samplerate for path in tmp_path.glob("wav/brief/*")] == [16000] * 2


@pytest.fixture(scope="module")
def rsr2015(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rsr2015")
    for speaker in "m050", "f047", "m051", "m100", "f048", "m101", "f095", "f143":
        home = folder / "sph" / {"m": "male", "f": "female"}[speaker[0]] / speaker
        for session, sentence in product(range(1, 10), (1, 15, 16, 31, 61, 62, 63, 64, 73)):
            sound(home / f"{speaker}_{session:02}_{sentence:03}.sph", 16000, format="NIST")
    for missing in "f143_04_062", "f143_07_015", "m101_02_064":
        next(folder.rglob(f"{missing}.sph")).unlink()
    (folder / "infos").mkdir()
    for part, first, separator in (1, 1, ","), (2, 31, "\t"):
        lines = (f"{number:03}{separator}Well, it's phrase {number}.\r\n" for number in range(first, first + 30))
        (folder / f"infos/promptpart{part}.lst").write_text("".join(lines))
    lines = (
        f"{session:02},{sentence:03},{'-'.join(('0123456789' * 2)[session:][: 10 if sentence < 64 else 5])}\n"
        for session, sentence in product(range(1, 10), range(61, 74))
    )
    (folder / "infos/promptpart3.lst").write_text("".join(lines))
    return folder


def test_rsr2015_digits(rsr2015, tmp_path):
    printed = run("local/prepare.py", "rsr2015", tmp_path, "--corpus-dir", rsr2015).stdout
    assert "The trials of dev and eval differ from the paper's" in printed
    assert ["dev", "m", "genuine", "72", "5,134"] in [line.split() for line in printed.splitlines()]
    corpus = read_corpus(tmp_path, "digits", RATE)
    sets = corpus.sets
    assert set(sets["dev"].genders) == {"m051", "m100", "f048"}
    assert sets["train"].enroll["m050_04"] == ("m050_04_061", "m050_04_062", "m050_04_063")
    assert sets["eval"].text["m101_03_064"] == tuple("34567")
    assert classes(corpus.trials["eval"]) == [3 * 11 + 5 * 12, 0, 5 * 12, 0]


def test_rsr2015_pass_phrases(rsr2015, tmp_path):
    protocols = read_protocols(rsr2015, "passphrase")
    write_corpus(tmp_path, protocols, "passphrase")
    corpus = read_corpus(tmp_path, "passphrase", RATE)
    sets = corpus.sets
    assert {int(name[-3:]) for name in sets["train"].sources} == {31, 61, 62, 63, 64, 73}
    assert sets["dev"].enroll["m051_015"] == ("m051_01_015", "m051_04_015", "m051_07_015")
    assert "f143_015" not in sets["eval"].enroll
    assert classes(corpus.trials["dev"]) == [36, 72, 24, 48]
    assert ["eval", "f", "naive", "36", "2,933,184"] in [line.split() for line in comparison(protocols, "passphrase")]


def with_keys(rsr2015, folder, keys):
    folder.mkdir()
    for name in "sph", "infos":
        (folder / name).symlink_to(rsr2015 / name)
    put(folder / "key", keys)
    return folder


def test_rsr2015_digit_trials_come_from_the_key_files(rsr2015, tmp_path):
    def models(speaker):
        return f"{speaker}_04 " + ",".join(f"x/{speaker}/{speaker}_04_06{take}.sph" for take in (1, 2, 3)) + "\r\n"

    keys = {
        "part3/trn/3seq10_eval_m.trn": models("m101"),
        "part3/trn/3seq10_eval_f.trn": models("f095") + models("f143"),  # which lacks a recording
        "part3/ndx/seq5_testeval_m.ndx": "3-4-5-6-7,m101_04,m101/m101_03_064.sph,Y,N,N,N\n"
        "2-3-4-5-6,m101_04,m101/m101_02_064.sph,Y,N,N,N\n",  # is missing
        "part3/ndx/seq5_testeval_f.ndx": "2-3-4-5-6,f095_04,f143/f143_02_073.sph,N,N,Y,N\n"
        "9-9-9-9-9,f095_04,f095/f095_02_073.sph,N,Y,N,N\n2-3-4-5-6,f143_04,f143/f143_02_073.sph,Y,N,N,N\n",
    }
    raw, out = with_keys(rsr2015, tmp_path / "raw", keys), tmp_path / "out"
    printed = run("local/prepare.py", "rsr2015", out, "--corpus-dir", raw).stdout
    assert (out / "eval/trials").read_text() == "f095_04 f143_02_073 nontarget\nm101_04 m101_03_064 target\n"
    assert len(read_corpus(out, "digits", RATE).sets["eval"].sources) == 8
    assert ["eval", "f", "sly", "1", "248,852"] in [line.split() for line in printed.splitlines()]
    assert (out / "protocol").read_text().startswith("The trials of dev differ")
    for text, message in ("\nf095_04 f143_02_073\n", "ndx:2: expected a line such as"), ("", "ndx: lists no trial"):
        (raw / "key/part3/ndx/seq5_testeval_f.ndx").write_text(text)
        with pytest.raises(TdsvError, match=message):
            read_protocols(raw, "digits")


def test_rsr2015_pass_phrase_keys_are_cut_to_the_papers_fifteen_phrases(rsr2015, tmp_path):
    keys = {}
    for speaker in "m051", "f048":
        takes = {n: ",".join(f"x/{speaker}/{speaker}_0{s}_0{n}.sph" for s in (1, 4, 7)) for n in (15, 16)}
        keys[f"part1/trn/3sesspwd_dev_{speaker[0]}.trn"] = "".join(f"{speaker}_0{n} {takes[n]}\n" for n in takes)
        keys[f"part1/ndx/3sess-pwd_dev_{speaker[0]}.ndx"] = "".join(
            f"{speaker}_0{model},{speaker}/{speaker}_02_0{test}.sph,{'Y,N' if model == test else 'N,Y'},N,N\n"
            for model, test in product(takes, takes)
        )
    protocol = read_protocols(with_keys(rsr2015, tmp_path / "raw", keys), "passphrase")["dev"]
    assert set(protocol.models) == {"m051_015", "f048_015"}
    assert protocol.counts() == dict.fromkeys(product("mf", ("genuine", "playback")), 1)


def test_rsr2015_needs_its_prompts(tmp_path):
    with pytest.raises(TdsvError, match=r"holds no promptpart3\.lst"):
        read_protocols(tmp_path, "digits")
    (tmp_path / "promptpart3.lst").write_text("01,061,1-2-3\n")
    with pytest.raises(TdsvError, match="has no prompt for sentence 062"):
        read_protocols(tmp_path, "digits")


def test_an4(tmp_path):
    sound(tmp_path / "an4/wav/an4_clstk/fabc/an1-fabc-b.wav")
    sound(tmp_path / "an4/wav/an4test_clstk/mxyz2/cen2-mxyz2-b.flac")
    (tmp_path / "an4/etc").mkdir()
    (tmp_path / "an4/etc/an4_train.transcription").write_text("<s> A TWO </s> (an1-fabc-b)\n<s> B </s> (an9-fabc-b)\n")
    (tmp_path / "an4/etc/an4_test.transcription").write_text("SIX (cen2-mxyz2-b)\n")
    assert "2 of 3" in run("local/an4.py", tmp_path / "out", "--corpus-dir", tmp_path / "an4").stdout
    assert read_data_dir(tmp_path / "out", "ood", "digits", RATE).sets["ood"].genders == {"fabc": "f", "mxyz2": "m"}
    assert (tmp_path / "out/text").read_text() == "fabc-an1-fabc-b a two\nmxyz2-cen2-mxyz2-b six\n"


def spoken(texts, speakers=6, sessions=0):
    return [
        Entry(
            f"s{who}-{number}", f"s{who}", "x", tuple(text), session=f"s{who}-{number % sessions}" if sessions else ""
        )
        for who in range(speakers)
        for number, text in enumerate(texts)
    ]


def test_split_enrolments_cover_the_vocabulary_and_share_no_session_with_tests():
    sets = split(
        [*spoken(["12", "1", "1", "34", "2", "3", "5", "4", "5"], sessions=3), Entry("u", "rare", "x")], "digits", 0
    )
    assert "rare" in {entry.speaker for entry in sets["train"].entries}
    for takes in sets["eval"].models.values():
        assert [take.words for take in takes] == [("1", "2"), ("3", "4"), ("5",)]
        assert not {take.session for take in takes} & {test.session for test in sets["eval"].tests}
    assert count_trials(sets["eval"], "digits")["", "genuine"] == 12


def test_split_says_what_the_data_lacks():
    with pytest.raises(TdsvError, match=r"(?s)1 of 6 speakers are usable.*the rarest, x, is said by 1"):
        split([*spoken(["12"] * 2), Entry("u", "s0", "x", ("x",))], "digits", 0)
    with pytest.raises(TdsvError, match="5 usable speakers are too few"):
        split(spoken(["12"] * 4, speakers=5), "digits", 0)


@pytest.mark.parametrize(("task", "expected"), [("digits", [10, 0, 10, 0]), ("passphrase", [4, 4, 4, 4])])
def test_the_splitter_keeps_segments(tmp_path, task, expected):
    entries = spoken(["12", "21"] * 4)
    tables = {
        "wav.scp": {entry.speaker: str(sound(tmp_path / f"{entry.speaker}.wav")) for entry in entries},
        "segments": {entry.name: f"{entry.speaker} 0.0{entry.name[-1]} 0.0{entry.name[-1]}9" for entry in entries},
        "utt2spk": {entry.name: entry.speaker for entry in entries},
        "text": {entry.name: " ".join(entry.words) for entry in entries},
    }
    write_tables(tmp_path / "all", tables)
    assert run("utils/split_data_dir.py", tmp_path / "all", tmp_path, "--task", task).returncode == 0
    corpus = read_corpus(tmp_path, task, RATE)
    data = corpus.sets["eval"]
    assert classes(corpus.trials["eval"]) == expected
    assert all(source.start == int(name[-1]) / 100 for name, source in data.sources.items())
    assert "its own split" in run("utils/split_data_dir.py", tmp_path / "train", tmp_path).stderr
