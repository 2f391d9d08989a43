"""An exported model's folder: model.json, which says what the model is, and files of arrays."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tdsv.backends.error_rates import Measurements
from tdsv.backends.fusion import GENERAL, LONE, Calibrations
from tdsv.config.building import plain, with_encoder_file
from tdsv.config.settings import DecisionSettings, Settings
from tdsv.errors import TdsvError
from tdsv.frontend.encoder import Encoder
from tdsv.frontend.network import Network, file_checksum
from tdsv.io import parameters
from tdsv.io.files import written_whole
from tdsv.models.familiarity import Familiarity
from tdsv.models.gender import GenderModel

MODEL_VERSION = 2
PARTS, FUSIONS, EXTRAS, ENCODER = "parts.npz", "fusions.npz", "extras.npz", "encoder.zip"
ADJUSTABLE = "decision", "results"  # settings that a user may edit in model.json
CohortTests = Iterable[tuple[str, str, list[np.ndarray]]]  # a cohort, a system, and its matrices


@dataclass(frozen=True)
class Cohort:
    models: dict[str, list[np.ndarray]]  # by system
    strings: list[tuple[int, ...]]  # of its tests


@dataclass(frozen=True)
class Extras:
    """What a model holds besides its trained parts."""

    cohorts: dict[str, Cohort]
    cohort_of: dict[str, str]  # by claimed gender
    genders: tuple[str, ...]  # of train
    gender_model: GenderModel | None
    prompt_length: int
    trained_on: tuple[str, ...]  # `speaker_digest` of each speaker of train and dev
    measured: Measurements | None = None
    familiarity: Familiarity | None = None

    @property
    def generated(self) -> bool:
        """Whether the model learned from generated speech, and so enrols no real voice."""
        return bool(self.familiarity and self.familiarity.generated)


class ModelFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            header = json.loads((path / "model.json").read_bytes())
            if header["version"] > MODEL_VERSION:
                raise TdsvError(f"{path}: has model format {header['version']}; upgrade tdsv to use it")
            if header["seal"] != _seal(header):
                raise ValueError("model.json was changed")
            self._checksums: dict[str, str] = header["files"]
            for name in self._checksums:
                self._checked(name)
        except (FileNotFoundError, NotADirectoryError):
            raise TdsvError(f"{path}: is no model; give the model folder of a finished run, EXP/model") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TdsvError(f"{path}: the model is damaged ({error}); copy or export it again") from None
        tree = with_encoder_file(header["settings"], file=str(path.absolute() / ENCODER))
        self.settings, self.vocabulary = Settings(header["task"], tree), tuple(header["vocabulary"])
        self.fingerprint: str = header["fingerprint"]
        self._calibrations: list[str] = header["calibrations"]

    def read_parts(self) -> tuple[Calibrations, Extras]:
        """Fills the settings' parts with what they learned, and returns the rest."""
        calibrations = {name: self.settings.new_fusions() for name in (GENERAL, LONE) if name in self._calibrations}
        parameters.load_learned(self._checked(PARTS), "model", _parts(self.settings))
        parameters.load_learned(self._checked(FUSIONS), "model", calibrations)
        return calibrations, parameters.load(self._checked(EXTRAS), "model", Extras)

    def read_cohort_tests(self, cohort: str, system: str) -> list[np.ndarray]:
        """They are the bulk of a model, and only enrolment needs them."""
        values, shapes = parameters.load(self._checked(_cohort_file(cohort, system)), "model", list[np.ndarray])
        runs = np.split(values, shapes.prod(axis=1).cumsum()[:-1])
        return [run.reshape(shape) for run, shape in zip(runs, shapes, strict=True)]

    def essence(self) -> list[Any]:
        """The settings and arrays that a speaker file depends on, in a form that is the same in every version."""
        whole = with_encoder_file(self.settings.complete_tree(), file=ENCODER)
        tree = {name: value for name, value in whole.items() if name not in (*ADJUSTABLE, "fusions")}
        for section in "statistics", "systems":  # what a run stores changes no score
            tree[section] = {name: part | {"store": None} for name, part in tree[section].items()}
        files = [name for name in self._checksums if name.endswith(".npz") and name not in (FUSIONS, EXTRAS)]
        return [
            tree,
            self.vocabulary,
            [parameters.checksum(self.path / name, "model", arrays_only=True) for name in files],
        ]

    def _checked(self, name: str) -> Path:
        if _checksum(self.path / name) != self._checksums[name]:
            raise TdsvError(f"{self.path / name}: is damaged, or of another model; copy the model and load it again")
        return self.path / name


def write_model(
    path: Path,
    settings: Settings,
    vocabulary: list[str],
    calibrations: Calibrations,
    extras: Extras,
    tests: CohortTests,
) -> None:
    def saved(name: str, content: Any) -> dict[str, str]:
        parameters.save(path / name, "model", content)
        return {name: parameters.checksum(path / name, "model")}

    files = saved(PARTS, _parts(settings))
    for encoder in settings.frontends.values():
        if isinstance(encoder, Encoder):
            encoder.network.save(path / ENCODER)
            files[ENCODER] = _checksum(path / ENCODER)
    stored = with_encoder_file(settings.tree, file=ENCODER, checksum=files.get(ENCODER, ""))
    for cohort, system, matrices in tests:
        joined = np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float32)
        files |= saved(_cohort_file(cohort, system), [joined, np.array([matrix.shape for matrix in matrices])])
    # Speaker files depend on all that comes before fusion, and so outlive a new calibration or new costs.
    enrolling = {name: tree for name, tree in stored.items() if name not in (*ADJUSTABLE, "fusions")}
    header = {
        "format": "tdsv model",
        "version": MODEL_VERSION,
        "task": settings.task,
        "speech": "generated" if extras.generated else "real",
        "vocabulary": vocabulary,
        "fingerprint": _digest([enrolling, vocabulary, files]),
        "calibrations": list(calibrations),
        "files": files | saved(FUSIONS, calibrations) | saved(EXTRAS, extras),
        "settings": stored,
    }
    _write_header(path, header)


def write_recalibrated(
    path: Path, old: ModelFiles, decision: DecisionSettings, calibrations: Calibrations, extras: Extras
) -> None:
    """A copy of a model with other fusions. It keeps the fingerprint, and so the speaker files."""
    header = json.loads((old.path / "model.json").read_bytes())
    for name, content in (FUSIONS, calibrations), (EXTRAS, extras):
        parameters.save(path / name, "model", content)
        header["files"][name] = parameters.checksum(path / name, "model")
    for name in header["files"].keys() - {FUSIONS, EXTRAS}:
        shutil.copyfile(old.path / name, path / name)
    header["settings"] |= {"decision": plain(decision), "fusions": plain(calibrations[GENERAL])}
    _write_header(path, header | {"version": MODEL_VERSION})


def write_with_encoder(path: Path, source: Path, encoder: Network) -> None:
    """A copy of a model with another conversion of its encoder. It keeps the fingerprint, and so the speaker files."""
    header = json.loads((source / "model.json").read_bytes())
    for name in header["files"].keys() - {ENCODER}:
        shutil.copyfile(source / name, path / name)
    encoder.save(path / ENCODER)
    header["files"][ENCODER] = checksum = _checksum(path / ENCODER)
    _write_header(path, header | {"settings": with_encoder_file(header["settings"], checksum=checksum)})


def install_model(new: Path, path: Path) -> None:
    """Move a model's files over those at `path`, and leave all else there, such as speaker files, as it is.

    An earlier version's fingerprint is kept if the model enrols as that one did, so that its speaker files stay valid.
    """
    header = json.loads((new / "model.json").read_bytes())
    with suppress(TdsvError):
        old = ModelFiles(path)
        if old.fingerprint != header["fingerprint"] and old.essence() == ModelFiles(new).essence():
            _write_header(new, header | {"fingerprint": old.fingerprint})
    path.mkdir(exist_ok=True)
    for name in *header["files"], "model.json":
        shutil.move(new / name, path / name)


def _write_header(path: Path, header: dict[str, Any]) -> None:
    with written_whole(path / "model.json") as stream:
        json.dump(header | {"seal": _seal(header)}, stream, indent=1)


def speaker_digest(speaker: str) -> str:
    """Lets `--score` notice a training speaker, without the model listing their names."""
    return _digest(speaker)[:16]


def _checksum(file: Path) -> str:
    return file_checksum(str(file)) if file.name == ENCODER else parameters.checksum(file, "model")


def _parts(settings: Settings) -> dict[str, Any]:
    return {"alignments": settings.alignments, "statistics": settings.statistics, "systems": settings.systems}


def _cohort_file(cohort: str, system: str) -> str:
    return f"cohort-{cohort or 'all'}-{system}.npz"


def _seal(header: dict[str, Any]) -> str:
    fixed = {name: tree for name, tree in header["settings"].items() if name not in ADJUSTABLE}
    return _digest(header | {"settings": fixed, "seal": None})


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
