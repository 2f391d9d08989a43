"""A pretrained speaker network in an ONNX file, cut in two where it pools its frames into one embedding."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from tdsv.errors import TdsvError

FRAMEWORKS = "3d-speaker", "wespeaker"
BANDS = 80
MAX_CUTS = 10  # tried, from the output back; only a few layers follow the pooling
REMEDY = "give a 3D-Speaker or WeSpeaker model as sherpa-onnx publishes them, or --encoder campplus"


class Network:
    """`encode` runs the whole network, and `pool` runs only the layers from its pooling on."""

    def __init__(self, path: str) -> None:
        import onnx

        try:
            model = onnx.load(path, format="protobuf", load_external_data=False)
            self.rate = _checked_rate({item.key: item.value for item in model.metadata_props})
            self._open(model)
        except Exception as error:  # protobuf's and onnxruntime's errors have no other common base
            cause = " ".join(str(error).split())[:300]
            raise TdsvError(f"{path}: cannot be used as a speaker encoder: {cause}; {REMEDY}") from None

    def encode(self, fbank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The embedding of (frames, bands), and the frames that were pooled for it, with time as their first axis."""
        embedding, frames = self._run(fbank, [self._output, self._cut])
        return embedding[0], np.moveaxis(frames, self._time_axis, 1)[0]

    def pool(self, windows: np.ndarray) -> np.ndarray:
        """(windows, dimension): an embedding for each of several equally long runs of `encode`'s frames."""
        return self._tail.run(None, {self._cut: np.moveaxis(windows, 1, self._time_axis)})[0]

    def _open(self, model: Any) -> None:
        """The pooling's input is the last tensor that all else follows from, and that grows with the recording."""
        from onnx import TensorProto, helper

        graph = model.graph
        self._input, self._output = graph.input[0].name, graph.output[0].name
        cuts = _cuts(graph.node, self._input, self._output)
        graph.output.extend(map(helper.make_empty_tensor_value_info, cuts))
        self._whole = _session(model)
        probe = np.random.default_rng(0).standard_normal((48, BANDS), np.float32)
        short, long = (self._run(probe[:frames], [self._output, *cuts]) for frames in (32, 48))
        if short[0].ndim != 2 or short[0].shape != long[0].shape:
            raise ValueError("it does not give one vector for a recording")
        self._cut, self._time_axis = next(
            (name, axis)
            for name, one, other in zip(cuts, short[1:], long[1:], strict=True)
            for axis in range(1, one.ndim)
            if one.shape[axis] != other.shape[axis]
        )
        nodes, needed = _makers(graph.node, self._cut, self._output)
        start = helper.make_tensor_value_info(self._cut, TensorProto.FLOAT, None)
        weights = [tensor for tensor in graph.initializer if tensor.name in needed]
        tail = helper.make_graph(nodes, "pooling", [start], graph.output[:1], weights)
        self._tail = _session(helper.make_model(tail, ir_version=model.ir_version, opset_imports=model.opset_import))

    def _run(self, fbank: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
        return self._whole.run(outputs, {self._input: fbank[None]})


@lru_cache(maxsize=4)
def network(path: str, checksum: str) -> Network:
    """A process opens each file once, and only if it is still the one that the settings were made with."""
    if file_checksum(path) != checksum:
        raise TdsvError(f"{path}: is not the encoder that this run or model was made with; restore that file")
    return Network(path)


def file_checksum(path: str) -> str:
    try:
        return xxhash.xxh3_128_hexdigest(Path(path).read_bytes())
    except OSError as error:
        raise TdsvError(f"{path}: the encoder cannot be read: {error.strerror}; restore the file") from None


def _checked_rate(metadata: dict[str, str]) -> int:
    if metadata.get("framework") not in FRAMEWORKS:
        raise ValueError(f"its metadata gives the framework as {metadata.get('framework', 'nothing')}")
    if metadata.get("feature_normalize_type") not in (None, "", "global-mean"):
        raise ValueError(f"it wants features normalised by {metadata['feature_normalize_type']}")
    if metadata.get("sample_rate") not in ("8000", "16000"):
        raise ValueError(f"its metadata gives the sample rate as {metadata.get('sample_rate', 'nothing')}")
    return int(metadata["sample_rate"])


def _session(model: Any) -> Any:
    """One thread, since the recipe runs a job on each core."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need no printing too
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _cuts(nodes: Sequence[Any], source: str, output: str) -> list[str]:
    """The last tensors through which every path from `source` to `output` runs, latest first, and then `source`."""
    varying = {source}
    for node in nodes:
        if varying.intersection(node.input):
            varying.update(node.output)
    cuts, waiting = list[str](), {output}
    for node in reversed(nodes):
        if waiting.intersection(node.output):
            waiting = waiting.difference(node.output) | varying.intersection(node.input)
            if len(waiting) == 1 and source not in waiting:
                cuts.extend(waiting)
    return [*cuts[:MAX_CUTS], source]


def _makers(nodes: Sequence[Any], source: str, output: str) -> tuple[list[Any], set[str]]:
    """The nodes that compute `output` from `source`, and the names of all that they read."""
    kept, needed = [], {output}
    for node in reversed(nodes):
        if needed.intersection(node.output) - {source}:
            kept.append(node)
            needed.update(node.input)
    return kept[::-1], needed
