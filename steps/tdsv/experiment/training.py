"""Stages 3 to 6: train each part on train, then apply it to every set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tdsv.core.utterance import Enrolment, TrainingData, Utterance
from tdsv.core.workload import batches
from tdsv.errors import TdsvError
from tdsv.experiment import paths
from tdsv.experiment.directory import Entries, Experiment
from tdsv.experiment.sets import view
from tdsv.experiment.ubms import load_ubms
from tdsv.models.aligner import Aligner
from tdsv.models.statistics import Collector

BLOCK, ENROLMENT_BLOCK = 128, 30
Block = tuple[str, Sequence[Utterance]]


def align(exp: Experiment) -> None:
    aligners, sets = _train(exp, exp.settings.alignments, paths.ALIGNER, stage=3), ["train", *exp.trial_sets]
    scps = [paths.alignments(name, aligner) for name in sets for aligner in aligners]
    for aligner in aligners:
        ours = [scp for name in sets if not exp.supplied(scp := paths.alignments(name, aligner))]
        if 0 < len(ours) < len(sets):
            raise TdsvError(
                f"{exp.root / ours[0]}: is missing, and our states would not match those of your other alignments; "
                f"supply {', '.join(ours)} too, remove stamps/3.started, and run again"
            )
    exp.write_archives(scps, _blocks(exp, sets, as_recorded=True), partial(_alignments, aligners))


def collect_statistics(exp: Experiment) -> None:
    collectors, sets = _train(exp, exp.settings.statistics, paths.COLLECTOR, stage=4), ["train", *exp.trial_sets]
    scps = [paths.statistics(name, collector) for name in sets for collector in collectors]
    exp.write_archives(scps, _blocks(exp, sets), partial(_statistics, collectors))
    if ood := _ood_collectors(exp, collectors):
        exp.write_archives(
            [paths.statistics("ood", name) for name in ood], _blocks(exp, ["ood"]), partial(_statistics, ood)
        )


def train_systems(exp: Experiment) -> None:
    _train(exp, exp.settings.systems, paths.EXTRACTOR, stage=5)


def extract_factors(exp: Experiment) -> None:
    scps: list[str] = []
    blocks: list[tuple[str, str, Sequence[Any]]] = []
    for system_name, system in exp.settings.systems.items():
        for name in "train", *exp.trial_sets:
            part = view(exp, name)
            scps.append(paths.models(name, system_name))
            blocks += [(system_name, scps[-1], block) for block in batches(part.enrolments(), ENROLMENT_BLOCK)]
            if system.stores_factors:
                scps.append(paths.factors(name, system_name))
                blocks += [(system_name, scps[-1], block) for block in batches(part.utterances(part.tests), BLOCK)]
    exp.write_archives(scps, blocks, partial(_factors, exp))


def _train(exp: Experiment, parts: Mapping[str, Any], pattern: str, stage: int) -> Mapping[str, Any]:
    if not parts:
        print("  nothing to do: the settings name none")
        return parts
    train, ood = (
        view(exp, name).utterances(view(exp, name).in_use, remember=True) if name in exp.audio_sets else []
        for name in ("train", "ood")
    )
    if not train:
        raise TdsvError("train: no utterance has speech enough for its text; lower the aligners' states")
    background = TrainingData(train, len(exp.corpus["vocabulary"]), ood, load_ubms(exp), map_jobs=exp.map_jobs)
    if stage > 3:
        background = replace(background, alignments=exp.load(exp.settings.alignments, paths.ALIGNER, 3))
    if stage > 4:
        background = replace(background, statistics=exp.load(exp.settings.statistics, paths.COLLECTOR, 4))
    for name, part in parts.items():
        if exp.supplied(pattern.format(name)):
            exp.load({name: part}, pattern, stage)
        else:
            part.train(background)
            exp.save(pattern.format(name), part)
    return parts


def _ood_collectors(exp: Experiment, collectors: Mapping[str, Any]) -> dict[str, Collector]:
    """The out-of-domain set's statistics come from its own UBM, before that was adapted to train."""
    names = {name for system in exp.settings.systems.values() if (name := getattr(system, "ood_statistics", None))}
    chosen = {name: replace(collectors[name]) for name in sorted(names)}
    for collector in chosen.values():
        ubm = exp.settings.ubms[collector.ubm]
        collector.gmm, collector.frontend = ubm.ood or ubm.gmm(), ubm.frontend
    return chosen


def _blocks(exp: Experiment, sets: Sequence[str], as_recorded: bool = False) -> list[Block]:
    parts = [view(exp, name, as_recorded) for name in sets]
    return [(part.name, block) for part in parts for block in batches(part.utterances(part.in_use), BLOCK)]


def _alignments(aligners: Mapping[str, Aligner], block: Block) -> Entries:
    for utterance in block[1]:
        for name, aligner in aligners.items():
            yield paths.alignments(block[0], name), utterance.key, aligner.align(utterance)


def _statistics(collectors: Mapping[str, Collector], block: Block) -> Entries:
    for utterance in block[1]:
        for name, collector in collectors.items():
            yield paths.statistics(block[0], name), utterance.key, collector.collect(utterance)


def _factors(exp: Experiment, block: tuple[str, str, Sequence[Any]]) -> Entries:
    name, scp, items = block
    system = exp.system(name, paths.EXTRACTOR, 5)
    matrices = system.enroll(items) if isinstance(items[0], Enrolment) else system.extract(items)
    for item, matrix in zip(items, matrices, strict=True):
        yield scp, item.key, matrix
