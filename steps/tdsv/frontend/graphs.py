"""Building ONNX graphs, and cutting a speaker network in two where it pools its frames into one embedding."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from tdsv.frontend.network import BANDS, session

MAX_CUTS = 10  # tried, from the output back; only a few layers follow the pooling


class Graph:
    """A graph from one float tensor to another, built node by node."""

    INPUT = "input"

    def __init__(self) -> None:
        self._nodes, self._constants = list[Any](), list[Any]()

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor's name, or else a constant. Returns the name of the output."""
        names = [item if isinstance(item, str) else self._constant(np.asarray(item)) for item in inputs]
        self._nodes.append(helper.make_node(operator, names, [f"t{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def model(self, output: str) -> Any:
        versions = [helper.make_opsetid("", 15), helper.make_opsetid("com.microsoft", 1)]
        return _model(self._nodes, self._constants, self.INPUT, output, ir_version=8, opset_imports=versions)

    def _constant(self, values: np.ndarray) -> str:
        values = values.astype(np.float32) if values.dtype == float else values
        self._constants.append(numpy_helper.from_array(values, f"c{len(self._constants)}"))
        return self._constants[-1].name


def cut_at_pooling(network: Any) -> tuple[Any, Any]:
    """The part that gives frames, and the part that pools them. Between the two, time is the axis after the batch.

    The pooling's input is the last tensor that all else follows from, and that grows with the recording.
    """
    graph = network.graph
    source, output = graph.input[0].name, graph.output[0].name
    cuts, probe = _cuts(graph.node, source, output), np.random.default_rng(0).standard_normal((48, BANDS), np.float32)
    short, long = run_once(network, cuts, [probe[:32], probe])
    if short[0].ndim != 2 or short[0].shape != long[0].shape:
        raise ValueError("it does not give one vector for a recording")
    cut, order = next(
        (name, [0, axis, *(other for other in range(1, one.ndim) if other != axis)])
        for name, one, longer in zip(cuts, short[1:], long[1:], strict=True)
        for axis in range(1, one.ndim)
        if one.shape[axis] != longer.shape[axis]
    )
    frames = f"{cut}/by time"
    to_frames = helper.make_node("Transpose", [cut], [frames], perm=order)
    from_frames = helper.make_node("Transpose", [frames], [cut], perm=np.argsort(order).tolist())
    return (
        _part(network, [*graph.node, to_frames], source, frames),
        _part(network, [from_frames, *(node for node in graph.node if cut not in node.output)], frames, output),
    )


def run_once(network: Any, watched: list[str], fbanks: list[np.ndarray]) -> list[list[np.ndarray]]:
    """For each filterbank, the network's output and then the watched tensors."""
    graph, opened = network.graph, ModelProto()
    opened.CopyFrom(network)
    opened.graph.output.extend(map(helper.make_empty_tensor_value_info, watched))
    runner = session(opened.SerializeToString(), optimise=False)
    return [runner.run([graph.output[0].name, *watched], {graph.input[0].name: one[None]}) for one in fbanks]


def _cuts(nodes: Sequence[Any], source: str, output: str) -> list[str]:
    """The last tensors through which every path from `source` to `output` runs, latest first, and then `source`."""
    varying = {source}
    for node in nodes:
        if varying.intersection(_inputs(node)):
            varying.update(node.output)
    cuts, waiting = list[str](), {output}
    for node in reversed(nodes):
        if waiting.intersection(node.output):
            waiting = waiting.difference(node.output) | varying.intersection(_inputs(node))
            if len(waiting) == 1 and source not in waiting:
                cuts.extend(waiting)
    return [*cuts[:MAX_CUTS], source]


def _part(network: Any, nodes: Sequence[Any], source: str, output: str) -> Any:
    """The nodes that compute `output` from `source`, with the weights that they read."""
    kept, needed = [], {output}
    for node in reversed(nodes):
        if needed.intersection(node.output) - {source}:
            kept.append(node)
            needed.update(_inputs(node))
    weights = [tensor for tensor in network.graph.initializer if tensor.name in needed]
    versions = {"ir_version": network.ir_version, "opset_imports": network.opset_import}
    return _model(kept[::-1], weights, source, output, functions=network.functions, **versions)


def _inputs(node: Any) -> Iterator[str]:
    """The branches of an If, and the body of a Loop, read tensors too."""
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from _inputs(inner)


def _model(nodes: list[Any], weights: list[Any], source: str, output: str, **options: Any) -> Any:
    start, end = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (source, output))
    return helper.make_model(helper.make_graph(nodes, output, [start], [end], weights), **options)
