"""The digit recipe's steps beside Kaldi's i-vector system. From the UBM on, both sides read the same frames."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from shlex import quote

import numpy as np

from speed.bench import Bench, Result, require
from speed.runs import FRAMES_PER_HOUR, cost_of
from tdsv.core.utterance import MAIN
from tdsv.core.workload import spread
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.experiment.sets import view
from tdsv.io.archives import Archive, write_archive
from tdsv.io.dubm import read_dubm
from tdsv.io.tables import write_tables
from tdsv.models.gmm import Gmm
from tdsv.models.statistics import COMPONENT, COUNT

SETS, PEER_SETS = ("train", "dev", "eval"), ("train", "eval")  # Kaldi's system has no use for dev
RANK, PASSES = 100, 5
GET_POST = "gmm-global-get-post --n=20 --min-post=0.025"
# The one system that does an i-vector extractor's work: a subspace on the UBM's statistics, and its factors.
ONLY_Z_GLOBAL = (
    *("alignments=null", "statistics={tied: null, forced: null}"),
    "systems={gmm-ubm: null, z-forced: null, z-local: null, y-local: null}",
    "fusions={fusion-2: null, paper-fusion: null, final: {inputs: z-global}}",
)


def features(bench: Bench, data: Path, kind: str) -> Iterator[Result]:
    exp, _ = bench.run(kind, data, "--stop-stage", "0", "--set", f"frontend.kind={kind}")
    raw, deltas = (
        sum(column) for column in zip(*(_kaldi_features(bench, data, kind, name) for name in SETS), strict=True)
    )
    ours = bench.steps(exp, "make_features.py", "compute_vad.py")
    # Deltas are added inside later steps and start no process of their own, so the task's start-up is taken off.
    reading = bench.task("read_speech", exp.root, sys.maxsize) - bench.task("read_speech", exp.root, 1)
    yield Result(f"{kind.upper()} and VAD (stage 1)", raw, ours, _same_cepstra(bench, exp))
    yield Result(f"{kind.upper()}, VAD, deltas and normalisation", raw + deltas, ours + reading)


def first_stage(bench: Bench, data: Path) -> Iterator[Result]:
    """With all that run.sh adds to the steps. Kaldi's side has no VAD."""
    exp, _ = bench.run("first-stage", data, "--stop-stage", "0")
    kaldi = bench.shell(*(_kaldi_cepstra(data, "plp", name) for name in SETS))
    ours = bench.stage(exp, 1)
    yield Result(
        "`run.sh --stage 1 --stop-stage 1`, against `compute-plp-feats`", kaldi, ours, _same_cepstra(bench, exp)
    )


def _same_cepstra(bench: Bench, exp: Experiment) -> str:
    theirs, own = Archive(bench.folder / "eval.raw.scp"), exp.archive(paths.features("eval"), 1)
    gap = max(np.abs(theirs[key] - own[key]).max() for key in own)
    hours = (
        sum(len(matrix) for name in SETS for matrix in exp.archive(paths.features(name), 1).values()) / FRAMES_PER_HOUR
    )
    return require(gap < 0.02, f"{hours:.1f} hours; cepstra differ by at most {gap:.1e}")


def system(bench: Bench, repeated: Bench, data: Path, components: int, whole: bool) -> Iterator[Result]:
    """The UBM and statistics, and with `whole` the other steps and the whole run. `repeated` times the short row."""
    size = "--set", f"ubm.components={components}"
    exp, _ = bench.run("z-global", data, "--stop-stage", "2", *size, *(f"--set={line}" for line in ONLY_Z_GLOBAL))
    for name in SETS:
        utterances = view(exp, name).utterances(view(exp, name).in_use)
        write_archive(bench.folder / f"{name}.frames", ((item.key, item.speech()) for item in utterances))
    ubm = _ubm(bench, exp, components)
    yield ubm
    posteriors = {name: repeated.shell(f"{GET_POST} final.dubm ark:{name}.frames ark:{name}.post") for name in SETS}
    ours = repeated.steps(exp, "collect_statistics.py")
    work = f"Posteriors and statistics, {components} components"
    yield Result(work, sum(posteriors.values()), ours, _same_counts(bench, exp))
    if not whole:
        return

    extract = "ivector-extract --num-threads=1 final.ie ark:{0}.frames ark,s,cs:{0}.post ark:{0}.vectors"
    extractor, vectors = _kaldi_extractor(bench), {name: bench.shell(extract.format(name)) for name in SETS}
    ours = bench.steps(exp, "train_systems.py", "extract_factors.py")
    rank = exp.system("z-global", paths.EXTRACTOR, 5).jfa.channel.rank
    check = require(rank == RANK, f"rank {rank}, {PASSES} passes")
    yield Result("Subspace training and factor extraction", extractor + sum(vectors.values()), ours, check)

    peer = ubm.kaldi + extractor + _kaldi_plda(bench, exp)
    peer += sum(sum(_kaldi_features(bench, data, "plp", name)) + posteriors[name] + vectors[name] for name in PEER_SETS)
    whole_run = cost_of(bench, data, "digits", *size).cpu
    yield Result("The whole paper.yaml run, against one i-vector system", peer, whole_run)


def _kaldi_cepstra(data: Path, kind: str, name: str) -> str:
    options = "--sample-frequency=8000 --low-freq=20 --high-freq=3700 --num-ceps=20 --dither=0"
    options += " --lpc-order=19" * (kind == "plp")
    return f"compute-{kind}-feats {options} scp:{quote(str(data / name / 'wav.scp'))} ark,scp:{name}.raw,{name}.raw.scp"


def _kaldi_features(bench: Bench, data: Path, kind: str, name: str) -> tuple[float, float]:
    raw = bench.shell(
        _kaldi_cepstra(data, kind, name),
        f"compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:{name}.raw ark:{name}.vad",
    )
    normalise = "apply-cmvn-sliding --norm-vars=true --center=true --cmn-window=1000 ark:- ark:-"
    select = f"select-voiced-frames ark:- ark,s,cs:{name}.vad ark:{name}.feats"
    return raw, bench.shell(f"add-deltas ark:{name}.raw ark:- | {normalise} | {select}")


def _ubm(bench: Bench, exp: Experiment, components: int) -> Result:
    sizes = f"--num-gauss={components} --num-gauss-init={components // 2} --num-iters=20 --num-frames=5000000"
    kaldi = bench.shell(f"gmm-global-init-from-feats --num-threads=1 {sizes} ark:train.frames final.dubm")
    ours, train = bench.steps(exp, "train_ubm.py"), view(exp, "train")
    frames = np.vstack([item.speech() for item in train.utterances(train.in_use)])
    theirs, own = (
        Gmm(*read_dubm(folder / "final.dubm")).loglikes(frames).mean() for folder in (bench.folder, exp.root / "ubm")
    )
    check = require(own >= theirs, f"{len(frames):,} frames; log-likelihood {own:.3f}, against Kaldi's {theirs:.3f}")
    return Result(f"UBM training, {components} components", kaldi, ours, check)


def _same_counts(bench: Bench, exp: Experiment) -> str:
    """Under our UBM, Kaldi's posteriors must add up to the counts in our statistics."""
    sample = view(exp, "eval").utterances(spread(view(exp, "eval").in_use, 50))
    write_archive(bench.folder / "sample.frames", ((item.key, item.speech()) for item in sample))
    bench.shell(f"{GET_POST} {quote(str(exp.root / paths.ubm(MAIN)))} ark:sample.frames ark,t:sample.post")
    gap = frames = 0.0
    for item, line in zip(sample, (bench.folder / "sample.post").read_text("utf-8").splitlines(), strict=True):
        theirs = np.array([word for word in line.split()[1:] if word not in "[]"], float).reshape(-1, 2)
        own = item.statistics("ubm")[:, [COMPONENT, COUNT]]
        component, count = np.vstack([theirs, own * [1, -1]]).T
        gap, frames = gap + np.abs(np.bincount(component.astype(int), count)).sum(), frames + own[:, 1].sum()
    return require(gap < 0.01 * frames, f"counts differ by {100 * gap / frames:.2f}% of the frames")


def _kaldi_extractor(bench: Bench) -> float:
    commands = [
        "gmm-global-to-fgmm final.dubm final.ubm",
        f"ivector-extractor-init --ivector-dim={RANK} --use-weights=false final.ubm 0.ie",
    ]
    for before, after in pairwise([*range(PASSES), "final"]):
        accumulate = f"ivector-extractor-acc-stats --num-threads=1 --update-variances=false {before}.ie"
        commands += [
            f"{accumulate} ark:train.frames ark,s,cs:train.post acc",
            f"ivector-extractor-est --num-threads=1 {before}.ie acc {after}.ie",
        ]
    return bench.shell(*commands)


def _kaldi_plda(bench: Bench, exp: Experiment) -> float:
    train, trials, speakers = exp.data("train"), exp.trials("eval"), dict[str, str]()
    for key in view(exp, "train").in_use:
        speakers[train.speakers[key]] = f"{speakers.get(train.speakers[key], '')} {key}"
    models = {model: " ".join(takes) for model, takes in exp.data("eval").enroll.items()}
    write_tables(bench.folder, {"spk2utt": speakers, "enroll": models})
    pairs = (
        f"{trials.models[model]} {trials.tests[test]}\n" for model, test in zip(trials.model, trials.test, strict=True)
    )
    (bench.folder / "pairs").write_text("".join(pairs), "utf-8")
    centre = "ivector-subtract-global-mean mean ark:{0}.vectors ark:- | ivector-normalize-length ark:- ark:{0}.unit"
    return bench.shell(
        "ivector-mean ark:train.vectors mean",
        *map(centre.format, PEER_SETS),
        "ivector-compute-plda ark:spk2utt ark:train.unit plda",
        "ivector-mean ark:enroll ark:eval.unit ark:- ark,t:counts | ivector-normalize-length ark:- ark:models",
        "ivector-plda-scoring --num-utts=ark:counts plda ark:models ark:eval.unit pairs scores",
    )
