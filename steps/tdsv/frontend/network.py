"""A pretrained speaker network, in two parts: one gives frames, and the other pools them into an embedding."""

import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from tdsv.errors import TdsvError

FRAMEWORKS = "3d-speaker", "wespeaker"
BANDS = 80
PARTS = "frames.onnx", "pooling.onnx"
REMEDY = "give a 3D-Speaker or WeSpeaker model as sherpa-onnx publishes them, or --encoder campplus"


class Network:
    """Opens a user's ONNX file, or the zip that `save` wrote. That is far quicker, and is never rounded again."""

    def __init__(self, path: str, int8: bool = False) -> None:
        try:
            self._parts = _saved(path) if zipfile.is_zipfile(path) else _converted(path, int8)
            self._frames, self._pooling = map(session, self._parts)
            self.rate = _checked_rate(self._frames.get_modelmeta().custom_metadata_map)
        except Exception as error:  # protobuf's and onnxruntime's errors have no other common base
            cause = " ".join(str(error).split())[:300]
            raise TdsvError(f"{path}: cannot be used as a speaker encoder: {cause}; {REMEDY}") from None

    def encode(self, fbank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The embedding of (frames, bands), and the frames that were pooled for it, with time as their first axis."""
        frames = _run(self._frames, fbank[None])
        return self.pool(frames)[0], frames[0]

    def pool(self, windows: np.ndarray) -> np.ndarray:
        """(windows, dimension): an embedding for each of several equally long runs of `encode`'s frames."""
        return _run(self._pooling, windows)

    def save(self, path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in zip(PARTS, self._parts, strict=True):
                archive.writestr(zipfile.ZipInfo(name), content)  # with no date, so that checksums repeat


@lru_cache(maxsize=4)
def open_network(path: str, checksum: str, int8: bool) -> Network:
    """A process opens each file once, and only if it is still the one that the settings were made with."""
    if file_checksum(path) != checksum:
        raise TdsvError(f"{path}: is not the encoder that this run or model was made with; restore that file")
    return Network(path, int8)


def file_checksum(path: str) -> str:
    try:
        return xxhash.xxh3_128_hexdigest(Path(path).read_bytes())
    except OSError as error:
        raise TdsvError(f"{path}: the encoder cannot be read: {error.strerror}; restore the file") from None


def session(model: bytes, optimise: bool = True) -> Any:
    """One thread, since the recipe runs a job on each core."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need no printing too
    options.enable_mem_pattern = False  # which would be planned again for each length of recording
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _run(part: Any, values: np.ndarray) -> np.ndarray:
    return part.run(None, {part.get_inputs()[0].name: values})[0]


def _saved(path: str) -> list[bytes]:
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in PARTS]


def _converted(path: str, int8: bool) -> list[bytes]:
    import onnx

    from tdsv.frontend.campplus import with_int8
    from tdsv.frontend.graphs import cut_at_pooling

    whole = onnx.load(path, format="protobuf", load_external_data=False)
    _checked_rate({item.key: item.value for item in whole.metadata_props})
    frames, pooling = cut_at_pooling(whole)
    frames = with_int8(frames) if int8 else frames
    frames.metadata_props.extend(whole.metadata_props)
    return [frames.SerializeToString(), pooling.SerializeToString()]


def _checked_rate(metadata: dict[str, str]) -> int:
    if metadata.get("framework") not in FRAMEWORKS:
        raise ValueError(f"its metadata gives the framework as {metadata.get('framework', 'nothing')}")
    if metadata.get("feature_normalize_type") not in (None, "", "global-mean"):
        raise ValueError(f"it wants features normalised by {metadata['feature_normalize_type']}")
    if metadata.get("sample_rate") not in ("8000", "16000"):
        raise ValueError(f"its metadata gives the sample rate as {metadata.get('sample_rate', 'nothing')}")
    return int(metadata["sample_rate"])
