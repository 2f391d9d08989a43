"""The encoder, and whole verifications with it, beside sherpa-onnx's embedding of the same recordings."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import join

import numpy as np

from speed.bench import Bench, Result, require
from speed.sherpa import embedder
from tdsv import TdsvError, Verifier
from tdsv.core.trials import GENUINE
from tdsv.core.workload import spread
from tdsv.experiment import paths
from tdsv.experiment.directory import Experiment
from tdsv.frontend.encoder import VOICE
from tdsv.io.tables import write_tables
from tdsv.models.repeats import unit

SETS, MODELS, ATTEMPTS = ("train", "dev", "eval"), 20, 10  # attempts at each model
MIN_COSINE = 0.7  # sherpa-onnx also encodes the pauses, and does not fill the band that 8 kHz audio leaves empty


class BesideSherpa(Result):
    HEADING = Result.HEADING.replace("Kaldi", "sherpa-onnx")


def compare(bench: Bench, data: Path, task: str, encoder: Path) -> Iterator[Result]:
    options = "--config", "conf/default.yaml", "--task", task, "--encoder", str(encoder)
    exp, _ = bench.run(f"encoder-{task}", data, *options)
    theirs = {name: _sherpa(bench, exp, name, encoder) for name in SETS}

    scps = [exp.root / paths.features(name, "encoder") for name in SETS]
    step = [str(bench.recipe / "steps/make_features.py"), str(exp.root), "--missing-only", "--nj", "1"]
    ours = bench.shell(f"rm {join(map(str, scps))} && {join(step)}")
    yield BesideSherpa(f"{task}: the encoder's step", sum(theirs.values()), ours, _same_voices(bench, exp))

    score = "--model", str(exp.root / "model"), "--score", str(data / "eval"), "--exp", "scored", "--nj", "1"
    ours = bench.shell(f"rm -rf scored && {join([str(bench.recipe / 'run.sh'), *score])}")
    yield BesideSherpa(f"{task}: `--score`", theirs["eval"], ours, f"{len(exp.trials('eval')):,} trials")
    yield from _verifying(bench, exp, encoder)


def _sherpa(bench: Bench, exp: Experiment, name: str, encoder: Path) -> float:
    """Each file once, however many utterances name it."""
    write_tables(bench.folder, {"files": {key: file for file, key in _files(exp, name).items()}})
    return bench.shell(_sherpa_command(encoder, "files", f"{name}.embeddings"))


def _sherpa_command(*arguments: object) -> str:
    return join([sys.executable, "-P", str(Path(__file__).with_name("sherpa.py")), *map(str, arguments)])


def _files(exp: Experiment, name: str) -> dict[str, str]:
    return {source.location: key for key, source in exp.data(name).sources.items()}


def _same_voices(bench: Bench, exp: Experiment) -> str:
    theirs, own = np.load(bench.folder / "eval.embeddings.npz"), exp.archive(paths.features("eval", "encoder"), 1)
    pairs = unit(theirs["vectors"]), unit(np.array([own[key][VOICE].sum(axis=0) for key in theirs["keys"]]))
    cosine = np.median(np.vecdot(*pairs))
    count = sum(len(_files(exp, name)) for name in SETS)
    return require(cosine > MIN_COSINE, f"{count:,} files; the embeddings' median cosine is {cosine:.2f}")


def _verifying(bench: Bench, exp: Experiment, encoder: Path) -> Iterator[Result]:
    """The two sides take turns at each recording, and both read its file."""
    verifier, embed, data, trials = (
        Verifier(exp.root / "model"),
        embedder(encoder),
        exp.data("eval"),
        exp.trials("eval"),
    )
    attempts = []
    for model in spread(trials.models, MODELS):
        takes, own = data.enroll[model], (trials.model == trials.models.index(model)) & (trials.kind == GENUINE)
        texts = [" ".join(data.words[take]) for take in takes if take in data.words]
        with suppress(TdsvError):  # an enrolment may be refused
            speaker = verifier.enroll([data.sources[take].location for take in takes], texts)
            for test in spread([trials.tests[number] for number in trials.test[own]], ATTEMPTS):
                attempts.append((speaker, data.sources[test].location, " ".join(data.words.get(test, ())) or None))
    theirs, ours, scored = 0.0, 0.0, 0
    for speaker, file, prompt in attempts:
        start = time.process_time()
        embed(file)
        middle = time.process_time()
        scored += verifier.verify(speaker, file, prompt).kind is not None
        theirs, ours = theirs + middle - start, ours + time.process_time() - middle
    check = require(scored > 0.95 * len(attempts), f"{len(attempts)} attempts, of {1000 * ours / len(attempts):.1f} ms")
    yield BesideSherpa(f"{verifier.task}: `Verifier.verify`", theirs, ours, check)

    speaker.save(bench.folder / "speaker", overwrite=True)
    write_tables(bench.folder, {"files": {"one": file}})
    command = [sys.executable, "-m", "tdsv.cli", "verify", str(exp.root / "model"), "speaker", file, "--threshold=-99"]
    theirs = bench.shell(_sherpa_command(encoder, "files", "one"))
    ours = bench.shell(join([*command, *(["--prompt", prompt] if prompt else [])]))
    yield BesideSherpa(f"{verifier.task}: `tdsv verify`, from a cold process", theirs, ours)
