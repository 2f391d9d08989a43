"""`tdsv starter`: the pass-phrase model that ships in the package, which lacks only its encoder."""

import filecmp
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tdsv.errors import TdsvError
from tdsv.frontend.network import BANDS, Network
from tdsv.inference.model_files import ENCODER, ModelFiles, install_model, write_with_encoder
from tdsv.io.hub import encoder_file

SHIPPED = Path(__file__).resolve().parents[1] / "starter_model"
RESPONSE = "response.npy"  # of the encoder that the model was trained with
PROBE_FRAMES = 120
TOLERANCE = 0.01  # of the response's length; conversions of one checkpoint differ only by rounding


def write_starter(path: Path, encoder: str, shipped: Path = SHIPPED) -> bool:
    """False if `path` holds the starter already. It is then left as it is, with any calibration or threshold."""
    with suppress(TdsvError):
        if ModelFiles(path).fingerprint == json.loads((shipped / "model.json").read_bytes())["fingerprint"]:
            return False
    file = encoder_file(encoder)
    found, expected = _response(file), np.load(shipped / RESPONSE)
    if found.shape != expected.shape or not np.linalg.norm(found - expected) <= TOLERANCE * np.linalg.norm(expected):
        raise TdsvError(
            f"{file}: is not the encoder that the starter was trained with, 3D-Speaker's CAM++ for Chinese and "
            "English; give that one, or leave out --encoder to download it"
        )
    if os.path.lexists(path) and not path.is_dir():
        raise TdsvError(f"{path}: is not a folder; give a new one")
    path.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path) as scratch:
        write_with_encoder(Path(scratch), shipped, Network(str(file), int8=True))
        for new in sorted(Path(scratch).iterdir()):
            if (old := path / new.name).exists() and not filecmp.cmp(old, new, shallow=False):
                raise TdsvError(f"{old}: is of another model, or damaged, and is not replaced; give a new folder")
        install_model(Path(scratch), path)
    return True


def pack(model: Path, encoder: Path, shipped: Path) -> None:
    """Copy a model, with its encoder's response in place of the encoder."""
    shutil.copytree(model, shipped, ignore=shutil.ignore_patterns(ENCODER), dirs_exist_ok=True)
    np.save(shipped / RESPONSE, _response(encoder))


def _response(file: Path) -> np.ndarray:
    """What an encoder makes of fixed noise. Unlike a checksum, that is the same for every conversion of it."""
    probe = np.random.RandomState(0).standard_normal((PROBE_FRAMES, BANDS)).astype(np.float32)
    network = Network(str(file))
    embedding, frames = network.encode(probe)
    parts = embedding, frames.mean(axis=0).ravel()
    return np.concatenate([part / (np.linalg.norm(part) + 1e-12) for part in parts] + [[network.rate / 16000]])
