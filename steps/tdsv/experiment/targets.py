"""The targets of each stage: the files that it makes for one part and one set, and what those are made from."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tdsv.experiment import paths
from tdsv.io.records import Record, read_json
from tdsv.parts import MAIN

PICTURES = "det", "det-final", "calibration", "classes", "histograms", "alignment"
REPORT_FILES = "results.tsv", "confusion.tsv", "report.html", *(f"report/{name}.png" for name in PICTURES)
MODEL_FILES = "model/model.json", "model/parts.npz", "model/fusions.npz", "model/extras.npz", "model/encoder.zip"
OTHER_MODEL_FILES = "model/cohort-*.npz", f"{paths.NEW_MODEL}/*"


@dataclass(frozen=True)
class Target:
    """Files that are made, and go stale, together. Paths start at the exp directory."""

    outputs: tuple[str, ...]  # which a user may supply
    parts: tuple[str, ...] = ()  # of the settings, by dotted name
    inputs: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()  # further files, which only a run can make
    globs: tuple[str, ...] = ()  # for further files whose names are not known in advance

    @property
    def name(self) -> str:
        return (*self.outputs, *self.reserved)[0]

    @property
    def patterns(self) -> list[str]:
        """Globs for all its files."""
        arks = [f"{glob.escape(name.removesuffix('scp'))}*ark" for name in self.outputs if name.endswith(".scp")]
        return [*map(glob.escape, (*self.outputs, *self.reserved)), *arks, *self.globs]


def maker(stage: int, target: Target) -> str:
    """The target's name in the ledger."""
    return f"{stage}:{target.name}"


def score_target(scps: Iterable[str], parts: Iterable[str], inputs: Iterable[str]) -> Target:
    outputs = tuple(scps)
    arks = tuple(f"{scp.removesuffix('.scp')}.ark" for scp in outputs if scp.endswith(".scp"))
    return Target(outputs, tuple(parts), tuple(inputs), arks)


class Targets:
    """Of a run, as `plan` records it. The stages after 0 depend on which sets that stage stored."""

    def __init__(self, run: Record) -> None:
        self.run, self.root, self.parts = run, Path(run["exp"]), run["parts"]
        self.sets = paths.SetNames(self.root, run["settings"])
        self.systems: dict[str, list[str]] = run["scores_by_system"]

    def of(self, stage: int) -> list[Target]:
        makers = self._data, self._features, self._ubms, self._alignments, self._statistics, self._extractors
        later = self._factors, self._raw_scores, self._scores, self._fusions, self._results
        return list((*makers, *later)[stage]())

    def before(self, stage: int) -> tuple[str, ...]:
        """The files of all earlier stages."""
        return tuple(name for n in range(stage) for one in self.of(n) for name in one.outputs or one.reserved)

    def _data(self) -> Iterator[Target]:
        names = "train", "dev", "eval", "ood", paths.WRONG_PROMPTS, paths.ONE_PHRASE, paths.NOISY_TRAIN, paths.NOISY_DEV
        files = {
            path(name)
            for name in (*names, paths.SCRAMBLED)
            for path in (paths.tables, paths.trials, paths.audio_digests)
        }
        data, ood = (self.run["options"][name] for name in ("data", "ood_data"))
        folders = [data, *(os.path.join(data, name) for name in ("train", "dev", "eval")), ood or data]
        tables = [entry.path for folder in folders if os.path.isdir(folder) for entry in os.scandir(folder)]
        tables = [file for file in (data, *tables) if os.path.isfile(file) and os.path.dirname(file) != str(self.root)]
        audio = read_json(self.root / paths.AUDIO_FILES).get("files", [])
        yield Target(
            (), ("audio", "task", "data", "noise"), (*tables, *audio), (paths.CORPUS, paths.AUDIO_FILES, *sorted(files))
        )

    def _features(self) -> Iterator[Target]:
        for name in self.sets.with_audio:
            for frontend in self._named("frontends"):
                extras = (paths.snr(name), paths.unreadable(name)) if frontend == MAIN else ()
                parts = "audio", f"frontends.{MAIN}", f"frontends.{frontend}"
                yield Target((paths.features(name, frontend), *extras), parts, (paths.audio_digests(name),))
            cepstra = paths.features(name, self.run["settings"]["vad"].get("frontend", MAIN))
            yield Target((paths.voicing(name),), ("vad",), (cepstra,))

    def _ubms(self) -> Iterator[Target]:
        for name in self.sets.with_audio:
            inputs = paths.features(name), paths.voicing(name), paths.unreadable(name)
            if name == "train" and self.run["settings"]["speech"].get("check_text"):
                yield Target((paths.screening(name),), self._used("speech"), (*inputs, paths.tables(name)))
            else:
                yield Target((paths.screening(name),), ("speech",), inputs)
        for ubm in self._named("ubms"):
            files = (*(paths.ubm(ubm, gender) for gender in paths.GENDERS), paths.ubm(ubm, model="ood"))
            yield Target(files, self._used(f"ubms.{ubm}"), self._training_inputs(f"ubms.{ubm}"))

    def _alignments(self) -> Iterator[Target]:
        for aligner in self._named("alignments"):
            part, model = f"alignments.{aligner}", paths.ALIGNER.format(aligner)
            yield self._trained(model, part)
            for name in "train", *self.sets.with_trials:
                yield self._applied([paths.alignments(name, aligner)], part, model, name)

    def _statistics(self) -> Iterator[Target]:
        for_ood = [system.get("ood_statistics") for system in self.run["settings"]["systems"].values()]
        for collector in self._named("statistics"):
            part, model = f"statistics.{collector}", paths.COLLECTOR.format(collector)
            yield self._trained(model, part)
            for name in "train", *self.sets.with_trials, *["ood"] * (collector in for_ood):
                yield self._applied([paths.statistics(name, collector)], part, model, name)

    def _extractors(self) -> Iterator[Target]:
        return (self._trained(paths.EXTRACTOR.format(system), f"systems.{system}") for system in self.systems)

    def _factors(self) -> Iterator[Target]:
        for system in self.systems:
            for name in "train", *self.sets.with_trials:
                files = paths.models(name, system), paths.factors(name, system)
                yield self._applied(files, f"systems.{system}", paths.EXTRACTOR.format(system), name)

    def _raw_scores(self) -> Iterator[Target]:
        for system, scores in self.systems.items():
            parts, scorer = self._used(f"scoring.{system}"), paths.SCORER.format(system)
            learned_from = *self._scored(system, "train"), *self._scored(system, "dev")
            yield Target((scorer,), parts, (paths.EXTRACTOR.format(system), *learned_from))
            for name in self.sets.with_trials:
                files = (paths.raw_scores(name, score) for score in scores)
                yield score_target(files, parts, (scorer, *self._scored(system, name)))

    def _scores(self) -> Iterator[Target]:
        for name in self.sets.with_trials:
            for system, scores in self.systems.items():
                inputs = [paths.SCORER.format(system), *(paths.raw_scores(name, score) for score in scores)]
                inputs += *self._scored(system, name), *self._scored(system, "train"), paths.tables("dev")
                parts = "score_norm", *self._used(f"scoring.{system}")
                yield score_target((paths.scores(name, score) for score in scores), parts, inputs)
            for system in self._named("external"):
                inputs = [*self.run["external_files"].values(), *self._inputs("vad", name), paths.trials(name)]
                inputs += *self._inputs("vad", "train"), paths.trials("dev")
                yield score_target([paths.scores(name, system)], (f"external.{system}", *self._used("vad")), inputs)

    def _fusions(self) -> Iterator[Target]:
        def inputs(name: str) -> list[str]:
            scores = (paths.scores(name, score) for score in self.run["system_scores"])
            return [*scores, *self._inputs("vad", name), paths.trials(name)]

        parts, models = ("fusions", *self._used("vad")), tuple(map(paths.FUSIONS.format, ("general", "one-phrase")))
        learned_from = tuple(file for name in self.sets.with_trials if name != "eval" for file in inputs(name))
        yield Target((*models, paths.MEASURED), parts, learned_from)
        for name in self.sets.evaluated:
            files = paths.score_lines(name), *(paths.scores(name, fusion) for fusion in self.run["fusions"])
            yield score_target(files, parts, (*models, *inputs(name)))

    def _results(self) -> Iterator[Target]:
        yield Target((), tuple(self.parts), self.before(10), (*REPORT_FILES, *MODEL_FILES), OTHER_MODEL_FILES)

    def _named(self, section: str) -> list[str]:
        return [part.partition(".")[2] for part in self.parts if part.startswith(f"{section}.")]

    def _used(self, part: str) -> tuple[str, ...]:
        """The part, those that it uses directly or not, and those that decide what an utterance of a set is."""
        used = {part, f"frontends.{MAIN}", "audio"}
        used |= set() if part.startswith(("frontends.", "ubms.")) else {"task", "speech", "protocol", "min_frames"}
        return tuple(sorted(used.union(*map(self._used, self.parts[part]["uses"]))))

    def _inputs(self, part: str, name: str) -> list[str]:
        """The files that the part may read for a set."""
        files = [paths.tables(name), paths.screening(name), paths.voicing(name), paths.snr(name)]
        if name == "train" and self.run["settings"]["protocol"]["crop"]:  # to the length of dev's tests
            files += paths.tables("dev"), paths.screening("dev")
        if name == "train" and paths.NOISY_TRAIN in self.sets.with_audio and not part.startswith("ubms."):
            files += self._inputs(part, paths.NOISY_TRAIN)
        itself = part.replace("scoring.", "systems.")
        for section, _, other in (used.partition(".") for used in self._used(part) if used != itself):
            if section == "frontends":
                files.append(paths.features(name, other))
            elif section == "ubms":
                files += *(paths.ubm(other, gender) for gender in paths.GENDERS), paths.ubm(other, model="ood")
            elif section == "alignments":
                files += paths.ALIGNER.format(other), paths.alignments(name, other)
            elif section == "statistics":
                files += paths.COLLECTOR.format(other), paths.statistics(name, other)
        return files

    def _training_inputs(self, part: str) -> tuple[str, ...]:
        return tuple(file for name in self.sets.training for file in self._inputs(part, name))

    def _trained(self, model: str, part: str) -> Target:
        return Target((model,), self._used(part), self._training_inputs(part))

    def _applied(self, files: Iterable[str], part: str, model: str, name: str) -> Target:
        return Target(tuple(files), self._used(part), (model, *self._inputs(part, name)))

    def _scored(self, system: str, name: str) -> list[str]:
        """What scoring reads of a set."""
        own = paths.models(name, system), paths.factors(name, system), paths.trials(name)
        return [*own, *self._inputs(f"scoring.{system}", name)]
