"""An exported model's folder: model.json, which says what the model is, and four files of arrays."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tdsv.backends.fusion import GENERAL, LONE, Fusion
from tdsv.errors import TdsvError
from tdsv.io import parameters
from tdsv.io.files import written_whole
from tdsv.io.settings import Settings
from tdsv.models.gender import GenderModel

MODEL_VERSION = 1
PARTS, COHORT, FUSIONS, EXTRAS = "parts.npz", "cohort.npz", "fusions.npz", "extras.npz"
ADJUSTABLE = "decision", "results"  # settings that a user may edit in model.json
Calibrations = dict[str, dict[str, Fusion]]
CohortTests = dict[str, dict[str, list[np.ndarray]]]  # by cohort and system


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


class ModelFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            header = json.loads((path / "model.json").read_bytes())
            if header["version"] > MODEL_VERSION:
                raise TdsvError(f"{path}: has model format {header['version']}; upgrade tdsv to use it")
            if header["seal"] != _seal(header, path):
                raise ValueError("its files do not belong together, or were changed")
        except (FileNotFoundError, NotADirectoryError):
            raise TdsvError(f"{path}: is no model; give the model folder of a finished run, EXP/model") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TdsvError(f"{path}: the model is damaged ({error}); copy or export it again") from None
        self.settings, self.vocabulary = Settings(header["task"], header["settings"]), tuple(header["vocabulary"])
        self.fingerprint: str = header["fingerprint"]
        self._calibrations: list[str] = header["calibrations"]

    def read_parts(self) -> tuple[Calibrations, Extras]:
        """Fills the settings' parts with what they learned, and returns the rest."""
        calibrations = {name: self.settings.new_fusions() for name in (GENERAL, LONE) if name in self._calibrations}
        parameters.load_learned(self.path / PARTS, "model", _parts(self.settings))
        parameters.load_learned(self.path / FUSIONS, "model", calibrations)
        return calibrations, parameters.load(self.path / EXTRAS, "model", Extras)

    def read_cohort_tests(self) -> CohortTests:
        return parameters.load(self.path / COHORT, "model", CohortTests)


def write_model(
    path: Path,
    settings: Settings,
    vocabulary: list[str],
    calibrations: Calibrations,
    extras: Extras,
    tests: CohortTests,
) -> None:
    for name, content in (PARTS, _parts(settings)), (COHORT, tests), (FUSIONS, calibrations), (EXTRAS, extras):
        parameters.save(path / name, "model", content)
    # Speaker files depend on all that comes before fusion, and so outlive a new calibration or new costs.
    enrolling = {name: tree for name, tree in settings.tree.items() if name not in (*ADJUSTABLE, "fusions")}
    header = {
        **{"format": "tdsv model", "version": MODEL_VERSION, "task": settings.task, "vocabulary": vocabulary},
        "fingerprint": _digest(
            [enrolling, vocabulary, *(parameters.checksum(path / name, "model") for name in (PARTS, COHORT))]
        ),
        **{"calibrations": list(calibrations), "settings": settings.tree},
    }
    with written_whole(path / "model.json") as stream:
        json.dump(header | {"seal": _seal(header, path)}, stream, indent=1)


def speaker_digest(speaker: str) -> str:
    """Lets `--score` notice a training speaker, without the model listing their names."""
    return _digest(speaker)[:16]


def _parts(settings: Settings) -> dict[str, Any]:
    return {"alignments": settings.alignments, "statistics": settings.statistics, "systems": settings.systems}


def _seal(header: dict[str, Any], path: Path) -> str:
    fixed = {name: tree for name, tree in header["settings"].items() if name not in ADJUSTABLE}
    files = [parameters.checksum(path / name, "model") for name in (PARTS, COHORT, FUSIONS, EXTRAS)]
    return _digest([header | {"settings": fixed, "seal": None}, files])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
