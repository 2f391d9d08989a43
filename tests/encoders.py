"""Tiny speaker networks in sherpa-onnx's forms. Their weights are random, but their layers are the usual ones."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DIMENSION = 24
METADATA = {"framework": "3d-speaker", "sample_rate": "16000", "feature_normalize_type": "global-mean"}


def write_encoder(path, kind="tdnn", seed=0, bands=80, **metadata):
    """A `tdnn` pools (batch, channels, time). A `resnet` pools (batch, channels, bands, time), with a frame every
    80 ms, and normalises its output. A `bypass` also pools its input, so no inner layer holds all that it uses.
    """
    rng, nodes, weights = np.random.default_rng(seed), [], []

    def layer(operator, *inputs, **attributes):
        names = []
        for item in inputs:
            if not isinstance(item, str):
                weights.append(numpy_helper.from_array(item, f"w{len(weights)}"))
            names.append(item if isinstance(item, str) else weights[-1].name)
        nodes.append(helper.make_node(operator, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def random(*shape):
        return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def mean(tensor):
        return layer("Flatten", layer("ReduceMean", tensor, axes=[-1]))

    fbank = layer("Transpose", "x", perm=[0, 2, 1])
    if kind == "resnet":
        image = layer("Unsqueeze", fbank, np.array([1]))
        frames, width = layer("Relu", layer("Conv", image, random(4, 1, 8, 8), strides=[8, 8])), 4 * bands // 8
    else:
        frames, width = layer("Relu", layer("Conv", fbank, random(64, bands, 5), strides=[2], pads=[2, 2])), 64
    centred = layer("Sub", frames, layer("ReduceMean", frames, axes=[-1]))
    pooled, width = [mean(frames), layer("Sqrt", mean(layer("Mul", centred, centred)))], 2 * width
    if kind == "bypass":
        pooled, width = [*pooled, mean(layer("Transpose", "x", perm=[0, 2, 1]))], width + bands
    output = layer("Gemm", layer("Concat", *pooled, axis=1), random(DIMENSION, width), transB=1)
    if kind == "resnet":
        output = layer("Div", output, layer("ReduceL2", output, axes=[1]))

    start = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", "T", bands])
    end = helper.make_tensor_value_info(output, TensorProto.FLOAT, ["N", DIMENSION])
    graph = helper.make_graph(nodes, kind, [start], [end], weights)
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {key: value for key, value in (METADATA | metadata).items() if value})
    onnx.save(model, path)
    return path
