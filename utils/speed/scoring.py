"""Scoring beside Kaldi's: a million trials of vectors, and HiLAM's state mixtures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from speed.bench import Bench, Result, require
from tdsv.backends.base import Pairs
from tdsv.backends.jdb import Jdb
from tdsv.experiment import paths
from tdsv.experiment.sets import view
from tdsv.experiment.trial_view import trial_view
from tdsv.io import parameters
from tdsv.io.archives import Archive, write_archive, write_scp
from tdsv.io.dubm import write_dubm
from tdsv.io.tables import write_tables
from tdsv.models.adaptation import shifted

SPEAKERS, TAKES, DIMENSION = 400, 6, 100


def vectors(bench: Bench) -> Iterator[Result]:
    """Vectors drawn about their speakers' own: 400 models against 2,500 tests."""
    rng, names = np.random.default_rng(0), [f"speaker{number:03d}" for number in range(SPEAKERS)]
    centres = rng.standard_normal((SPEAKERS, 1, DIMENSION), np.float32)
    train, unseen = (
        centres + 2 * rng.standard_normal((SPEAKERS, takes, DIMENSION), np.float32) for takes in (TAKES, 8)
    )
    archives = {
        "train": {f"{name}-{take}": train[i, take] for i, name in enumerate(names) for take in range(TAKES)},
        "models": dict(zip(names, unseen[:, 0], strict=True)),
        "tests": dict(
            [(f"{name}-{take}", unseen[i, take]) for i, name in enumerate(names) for take in range(1, 8)][:2500]
        ),
    }
    for name, entries in archives.items():
        write_scp(bench.folder / f"{name}.scp", write_archive(bench.folder / f"{name}.ark", entries.items()))
    write_tables(
        bench.folder, {"spk2utt": {name: " ".join(f"{name}-{take}" for take in range(TAKES)) for name in names}}
    )
    (bench.folder / "pairs").write_text("".join(f"{model} {test}\n" for model in names for test in archives["tests"]))
    bench.shell("ivector-compute-plda ark:spk2utt ark:train.ark plda")
    backend, same, folds = Jdb(), np.ones((1, TAKES - 1), bool), np.zeros(TAKES, int)
    backend.train(
        1, lambda _: (Pairs(own[:1, None], own[1:, None], same, ~same, folds, folds) for own in train), lambda _: ()
    )
    parameters.save(bench.folder / "jdb.npz", "part", backend)

    kaldi = bench.shell("ivector-plda-scoring plda ark:models.ark ark:tests.ark pairs theirs")
    ours = bench.task("score_vectors", "jdb.npz", "models.scp", "tests.scp", "pairs", "ours")
    scores = np.stack([np.loadtxt(bench.folder / name, usecols=2) for name in ("theirs", "ours")])
    agreement = float(np.min(np.corrcoef(scores)))
    check = require(agreement > 0.8, f"JDB and PLDA scores correlate at {agreement:.2f}")
    yield Result("A million trials of vectors to a text file", kaldi, ours, check)


def hilam(bench: Bench, data: Path) -> Iterator[Result]:
    """Kaldi evaluates one model's mixtures on that model's tests, and its time is scaled to all the trials."""
    exp, _ = bench.run("hilam", data, "--task", "passphrase", "--stop-stage", "6", "--set", "protocol.one_phrase=false")
    ours, part = bench.steps(exp, "score.py"), trial_view(exp, "eval")
    trials, model = part.trials, view(exp, "eval").models[0]
    rows = np.flatnonzero((trials.model == trials.models.index(model)) & part.usable)
    tests = view(exp, "eval").utterances([trials.tests[test] for test in trials.test[rows]])
    write_archive(bench.folder / "tests.frames", ((test.key, test.speech()) for test in tests))
    ubm = exp.system("s", paths.EXTRACTOR, 5).background.gmm(part.data.gender_of(model))
    shifts = exp.archive(paths.models("eval", "s"), 6)[model].reshape(-1, *ubm.means.shape)
    seconds = []
    for number, gmm in enumerate([ubm, *(shifted(ubm, layer) for layer in shifts)]):
        write_dubm(bench.folder / "state.dubm", gmm.weights, gmm.means, gmm.variances)
        seconds.append(
            bench.shell(f"gmm-global-get-frame-likes state.dubm ark:tests.frames ark,scp:{number}.ark,{number}.scp")
        )
    background, speaker = (Archive(bench.folder / f"{number}.scp") for number in (0, 1))
    exact = [(speaker[test.key] - background[test.key]).mean() for test in tests]
    agreement = np.corrcoef(exact, part.read(paths.raw_scores("eval", "s-ti"), 7)[rows])[0, 1]
    count = sum(len(exp.trials(name)) for name in exp.sets.with_trials)
    check = require(agreement > 0.99, f"{count:,} trials; S_ti correlates with Kaldi's at {agreement:.4f}")
    yield Result("HiLAM scoring, against the state mixtures alone", sum(seconds[2:]) * count / len(rows), ours, check)
