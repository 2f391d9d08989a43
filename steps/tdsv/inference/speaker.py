"""An enrolled speaker, in a file or as bytes."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tdsv.errors import TdsvError
from tdsv.inference.arguments import BYTES, as_path, require
from tdsv.inference.model import Voiceprint
from tdsv.io import parameters


@dataclass(frozen=True, repr=False)
class Speaker:
    """An enrolled speaker: biometric data, valid for one model."""

    model: str
    phrases: dict[str, Voiceprint]
    takes: dict[str, list[dict[str, np.ndarray]]]  # each pass-phrase's cepstra, since a new phrase changes the others
    gender_lean: float  # the log-likelihood ratio of male against female, a frame

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the file whole, for its owner's eyes only."""
        path = as_path(path, "the speaker file")
        require(overwrite, int | np.bool_, "overwrite", "True or False")
        if os.path.lexists(path):
            if not overwrite:
                raise TdsvError(f"{path}: exists already; ask to overwrite it, or give another name")
            parameters.checksum(path, "speaker")  # which refuses to let it replace any other kind of file
        parameters.save(Path(os.path.realpath(path)), "speaker", self, permissions=0o600)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Speaker":
        return parameters.load(as_path(path, "the speaker file"), "speaker", cls)

    def to_bytes(self) -> bytes:
        """The content of the speaker file, for a database."""
        return parameters.to_bytes("speaker", self)

    @classmethod
    def from_bytes(cls, content: bytes | bytearray | memoryview) -> "Speaker":
        require(content, BYTES, "the stored speaker", "bytes")
        return parameters.load(bytes(content), "speaker", cls)
