"""The encoders that `--encoder` knows by name. Each is downloaded once, into the user's cache."""

import os
from dataclasses import dataclass
from pathlib import Path

from tdsv.errors import TdsvError


@dataclass(frozen=True)
class HubFile:
    """A file on the Hugging Face hub, pinned to a revision and a checksum."""

    repository: str
    revision: str
    name: str
    sha256: str

    @property
    def url(self) -> str:
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        return f"{hub}/{self.repository}/resolve/{self.revision}/{self.name}"


ENCODERS = {
    "campplus": HubFile(
        "csukuangfj/speaker-embedding-models",
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    )
}


def encoder_file(name: str) -> Path:
    """The file for an `--encoder` option, which names one of ENCODERS or the user's own."""
    if name in ENCODERS:
        return _fetched(ENCODERS[name])
    if not os.path.isfile(name):
        raise TdsvError(f"--encoder {name}: no such file; give an ONNX file, or {' or '.join(ENCODERS)}")
    return Path(name).resolve()


def _fetched(file: HubFile) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(file.url, file.sha256, file.name, pooch.os_cache("tdsv"), progressbar=True))
    except (OSError, ValueError) as error:
        raise TdsvError(
            f"cannot download the encoder from {file.url}: {error}\n"
            "Fetch that file some other way, and give it as --encoder FILE.onnx"
        ) from None
